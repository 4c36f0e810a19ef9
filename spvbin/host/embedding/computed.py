"""The function that fills in the push constants which the host computes, in C and in Rust."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from spvbin.abi.formulas import FUNCTIONS, INFIX, RELATIONS, Formula, quantities_in
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.types import F32
from spvbin.errors import SpvbinError

_INFIX = {name: f"({{}} {sign} {{}})" for name, sign in INFIX.items()}
C = {
    **_INFIX,
    **{name: f"(double)({{}} {sign} {{}})" for name, sign in RELATIONS.items()},
    **{name: f"{name}({{}})" for name in FUNCTIONS},
    "abs": "fabs({})",
    "pow": "pow({}, {})",
    "select": "({} != 0 ? {} : {})",
    "double": "(double){}",
    "constant": "({})",
}
RUST = {
    **_INFIX,
    **{name: f"f64::from(u8::from({{}} {sign} {{}}))" for name, sign in RELATIONS.items()},
    **{name: f"f64::{name}({{}})" for name in (*FUNCTIONS, "abs")},
    "log": "f64::ln({})",
    "pow": "f64::powf({}, {})",
    "select": "(if {} != 0.0 {{ {} }} else {{ {} }})",
    "double": "({} as f64)",
    "constant": "({}f64)",
}
"""How each language spells the operators, a member read as a double, and a constant."""

COMMENT = "Sets the computed members. Set the others first. These floats are given again, as doubles."


class ComputeFunction(NamedTuple):
    name: str
    formulas: Mapping[str, Formula]
    """By the member that each sets."""
    members: Mapping[int, str]
    doubles: Mapping[int, str]
    """The function's own parameter for each float that the formulas read."""

    @staticmethod
    def of(name: str, kernel: KernelDescription, members: Mapping[int, str]) -> ComputeFunction:
        formulas = {at: kernel.arguments[one.argument].formula for at, one in enumerate(kernel.quantities)}
        computed = {members[at]: formula for at, formula in formulas.items() if formula is not None}
        read = sorted({at for formula in computed.values() for at in quantities_in(formula)})
        if not members.keys() >= set(read):
            raise SpvbinError(f"a formula of `{kernel.name}` reads an image's size, which is not a push constant")
        doubles = {at: f"given_{members[at]}" for at in read if kernel.quantities[at].type == F32}
        return ComputeFunction(name, computed, members, doubles)

    def spelled(self, formula: Formula, language: Mapping[str, str], push: str) -> str:
        """`push` comes before a member's name."""
        if isinstance(formula, tuple):
            return language[formula[0]].format(*(self.spelled(operand, language, push) for operand in formula[1:]))
        if isinstance(formula, float):
            return language["constant"].format(repr(formula))
        return self.doubles.get(formula) or language["double"].format(push + self.members[formula])

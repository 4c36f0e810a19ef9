"""The arith dialect, and the casts of the index dialect."""

from __future__ import annotations

from spvbin.abi.types import INDEX, ScalarType, scalar_of
from spvbin.compiler.mlir.constraints import element_of, shape_of
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook
from spvbin.errors import SpvbinError

rules = RuleBook("arith")


@rules("constant")
def _constant(check: Checker) -> None:
    if getattr(type := element_of(check.op.result.type), "sign", ""):
        raise SpvbinError(f"an integer constant must be signless, not {type}")


def _scalars(check: Checker) -> tuple[ScalarType, ScalarType]:
    source, target = check.op.source.type, check.op.result.type
    if source.__class__ is not target.__class__ and shape_of(source) is not None:
        raise SpvbinError(f"it cannot turn {source} into {target}")
    return scalar_of(element_of(source)), scalar_of(element_of(target))


@rules("extf", "extsi", "extui", "truncf", "trunci", "scaling_extf", "scaling_truncf")
def _resize(check: Checker) -> None:
    source, target = _scalars(check)
    widens = "ext" in check.op.name
    if target.width <= source.width if widens else target.width >= source.width:
        raise SpvbinError(f"the result must be {'wider' if widens else 'narrower'} than {source}, but is {target}")


@rules("bitcast")
def _bitcast(check: Checker) -> None:
    source, target = _scalars(check)
    if source.width != target.width:
        raise SpvbinError(f"{source} and {target} differ in width")


@rules("index_cast", "index_castui")
def _index_cast(check: Checker) -> None:
    source, target = _scalars(check)
    if (source == INDEX) == (target == INDEX):
        raise SpvbinError(f"it casts to or from index, not from {source} to {target}")


rules |= dict.fromkeys(["index.casts", "index.castu"], rules["arith.index_cast"])

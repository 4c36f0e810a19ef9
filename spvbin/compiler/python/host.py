"""The values that follow from a call's arguments alone, and plain Python functions that compute them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from spvbin.abi.expr import AffineExpr, Atom, Division
from spvbin.abi.types import I1, FloatType, dtype_of, scalar_of
from spvbin.compiler.analysis.arithmetic import Memo
from spvbin.compiler.ir.accessors import sides_of
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import values_in

HostFunction: TypeAlias = Callable[[Sequence[Any], Sequence[int]], Any]
"""It takes an argument for each of the kernel's parameters, and the number of workgroups along each axis."""

# An integer is a signed Python int, a boolean 0 or 1, and a float NumPy's. `a`, `b` and `c` are the operands, `ua` and
# `ub` the same as unsigned. Nothing may raise, since the device need not reach the operation.
_FORMULAS = {
    **{
        f"{name}{type}": f"{{a}} {sign} {{b}}"
        for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*"))
        for type in "if"
    },
    **dict.fromkeys(("extsi", "trunci", "index_cast", "sitofp", "extf", "truncf"), "{a}"),
    **dict.fromkeys(("extui", "index_castui", "uitofp"), "{ua}"),
    **dict.fromkeys(("fptosi", "fptoui"), "int({a}) if np.isfinite({a}) else 0"),
    "andi": "{a} & {b}",
    "ori": "{a} | {b}",
    "xori": "{a} ^ {b}",
    "shli": "{a} << ({b} & 63)",
    "shrsi": "{a} >> ({b} & 63)",
    "shrui": "{ua} >> ({b} & 63)",
    "floordivsi": "{a} // ({b} or 1)",
    "divui": "{ua} // ({ub} or 1)",
    "remui": "{ua} % ({ub} or 1)",
    "minsi": "min({a}, {b})",
    "maxsi": "max({a}, {b})",
    "minui": "min({ua}, {ub})",
    "maxui": "max({ua}, {ub})",
    "absi": "abs({a})",
    "ipowi": "pow({a}, abs({b}), 2**64)",
    "select": "{b} if {a} else {c}",
    "divf": "{a} / {b}",
    "negf": "-{a}",
    "absf": "abs({a})",
    "erf": "math.erf({a})",
    "erfc": "math.erfc({a})",
    **{
        name: f"np.{function}({{a}}, {{b}})"
        for name, function in {"remf": "fmod", "powf": "power", "atan2": "atan2", "copysign": "copysign"}.items()
    },
    **{f"{name}imumf": f"np.{name}imum({{a}}, {{b}})" for name in ("min", "max")},
    **{f"{name}numf": f"np.f{name}({{a}}, {{b}})" for name in ("min", "max")},
    "roundeven": "np.rint({a})",
    **{
        name: f"np.{name}({{a}})"
        for family in (
            "sqrt cbrt exp exp2 expm1 log log2 log10 log1p floor ceil trunc isnan isinf isfinite",
            "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh",
        )
        for name in family.split()
    },
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_DIVISIONS = {"floordiv": "({} // {})", "ceildiv": "-(-{} // {})", "mod": "({} % {})"}


class HostValues:
    def __init__(self, positions: Mapping[Value, int]) -> None:
        self.positions = positions
        """Which of the call's arguments each of the function's own is."""
        self.known = Memo(operands_of, self._is_known)

    def is_quantity(self, value: Value) -> bool:
        """Whether it is an argument, a size or a number of workgroups itself."""
        if op := value.made_by("memref.dim"):
            return op.source in self.positions
        return value in self.positions or bool(value.made_by("gpu.grid_dim"))

    def _is_known(self, value: Value) -> bool:
        op = value.definition
        is_computed = op is not None and _formula(op) is not None and all(self.known[v] for v in operands_of(value))
        return is_computed or self.is_quantity(value)

    def test(self, facts: Sequence[AffineExpr]) -> HostFunction:
        """Whether all of these are at least zero."""
        return self._function(values_in(*facts), " and ".join(f"{_spelled(fact)} >= 0" for fact in facts) or "True")

    def compute(self, values: Sequence[Value]) -> HostFunction:
        return self._function(values, f"[{', '.join(map(_name, values))}]")

    def _function(self, values: Iterable[Value], result: str) -> HostFunction:
        """Its text is made of the formulas above and of numbers, with nothing from the user's source."""
        sources = Memo(operands_of, self._source).filled(values)
        body = "; ".join([*(f"{_name(value)} = {source}" for value, source in sources.items()), f"return {result}"])
        if any(isinstance(value.type, FloatType) for value in sources):
            body = f"with np.errstate(all='ignore'): {body}"
        scope: dict[str, Any] = {"np": np, "math": math, "inf": math.inf, "nan": math.nan}
        exec(f"def on_host(arguments, groups):\n {body}", scope)
        function: HostFunction = scope["on_host"]
        return function

    def _source(self, value: Value) -> str:
        op, type = value.definition, scalar_of(value.type)
        if op is None:
            source = f"{'' if isinstance(type, FloatType) else 'int'}(arguments[{self.positions[value]}])"
        elif op.name == "memref.dim":
            return f"arguments[{self.positions[op.source]}].shape[{constant_of(op.right)}]"
        elif op.name == "gpu.grid_dim":
            return f"groups[{'xyz'.index(op['dimension'])}]"
        else:
            names = dict(zip("abc", map(_name, operands_of(value)), strict=False))
            widths = dict(zip("abc", (scalar_of(operand.type).width for operand in operands_of(value)), strict=False))
            unsigned = {f"u{key}": f"({name} % 2**{widths[key]})" for key, name in names.items()}
            source = f"({str(_formula(op)).format(**names, **unsigned)})"
        if isinstance(type, FloatType):
            return f"np.{dtype_of(type)}({source})"
        return (
            f"int({source}) & 1"
            if type == I1
            else f"({source} + 2**{type.width - 1}) % 2**{type.width} - 2**{type.width - 1}"
        )


def _formula(op: Operation) -> str | None:
    dialect, _, name = op.name.partition(".")
    if op.name == "scf.if":
        return _FORMULAS["select"]
    if op.name == "arith.constant":
        return repr(constant_of(op.result))
    if op.name in ("arith.cmpi", "arith.cmpf"):
        sign = "u" if name == "cmpi" and op["predicate"][0] == "u" else ""
        return f"{{{sign}a}} {_RELATIONS[op['predicate'][-2:]]} {{{sign}b}}"
    return _FORMULAS.get(name) if dialect in ("arith", "math") else None


def operands_of(value: Value) -> Sequence[Value]:
    """A branch's result counts as a selection, whatever else the branch does."""
    if op := value.made_by("scf.if"):
        return op.condition, *sides_of(value)
    return op.operands if (op := value.definition) and _formula(op) else ()


def _name(value: Value) -> str:
    return f"v{value.serial}"


def _spelled(expr: AffineExpr) -> str:
    def factor(atom: Atom) -> str:
        if isinstance(atom, Division):
            return _DIVISIONS[atom.kind].format(_spelled(atom.dividend), _spelled(atom.divisor))
        assert isinstance(atom, Value)
        return _name(atom)

    terms = (" * ".join([str(coefficient), *map(factor, product)]) for product, coefficient in expr.terms.items())
    return f"({' + '.join(terms) or 0})"

"""Integer expressions for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from spvbin.abi.expr import Variable
from spvbin.abi.integers import Applied, IntegerExpr

_INFIX = {"add": "+", "sub": "-", "mul": "*", "floordiv": "floordiv", "ceildiv": "ceildiv", "mod": "mod"}
_INFIX |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}

_LONGEST_REPEATED = 24
"""In characters."""


class Speller:
    """Gives a short name to each long part that `expressions` repeat. The counters are `round0`, `round1` and so on."""

    def __init__(self, quantities: Sequence[str], expressions: Iterable[IntegerExpr] = ()) -> None:
        self._quantities = quantities
        self._uses = Counter[IntegerExpr]()
        self._names: dict[IntegerExpr, str] = {}
        self.definitions: dict[str, str] = {}
        """Those of the names that have been used."""
        self._count(expressions)

    def spell(self, expr: IntegerExpr) -> str:
        if isinstance(expr, Variable):
            return self._quantities[expr.position] if expr.kind == "s" else f"round{expr.position}"
        if not isinstance(expr, Applied) or expr in self._names:
            return self._names.get(expr, str(expr))
        operator, operands = _as_written(expr)
        if operator in _INFIX:
            text = f" {_INFIX[operator]} ".join(map(self._operand, operands))
        else:
            text = f"{operator}({', '.join(map(self.spell, operands))})"
        return self._name(expr, text) if self._uses[expr] > 1 and len(text) > _LONGEST_REPEATED else text

    def _operand(self, expr: IntegerExpr) -> str:
        text = self.spell(expr)
        return f"({text})" if isinstance(expr, Applied) and expr.operator in _INFIX and " " in text else text

    def _name(self, expr: Applied, text: str) -> str:
        name = f"n{len(self._names) + 1}"
        while name in self._quantities:
            name += "_"
        self._names[expr], self.definitions[name] = name, text
        return name

    def _count(self, expressions: Iterable[IntegerExpr]) -> None:
        for expr in expressions:
            self._uses[expr] += 1
            if self._uses[expr] == 1 and isinstance(expr, Applied):
                self._count(_as_written(expr).operands)


def _as_written(expr: Applied) -> Applied:
    """Expressions have no operator that rounds up, but several ways to say it."""
    match expr:
        case Applied("floordiv", (Applied("add", (dividend, int(less))), int(divisor))) if less == divisor - 1:
            return Applied("ceildiv", (dividend, divisor))
        case Applied("sub", (0, Applied("floordiv", (Applied("sub", (0, dividend)), by)))):
            return Applied("ceildiv", (dividend, by))
        case Applied("sub", (0, Applied("floordiv", (int(negated), by)))):
            return Applied("ceildiv", (-negated, by))
    return expr

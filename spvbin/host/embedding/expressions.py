"""The integer expressions of a description as C or Rust, in 64 bits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod
from typing import NamedTuple

from spvbin.abi.expr import Variable
from spvbin.abi.integers import Applied, IntegerExpr, apply

_LARGEST = 2**63 - 1
ARITHMETIC = {"add": "+", "sub": "-", "mul": "*"}
COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
"""These are helpers too, since compilers warn of a comparison that the operands' types decide."""


class Operand(NamedTuple):
    text: str
    magnitude: int
    """Its absolute value is no greater."""


class ExpressionWriter:
    """Arithmetic that cannot overflow is written infix. The rest calls helper functions.

    These saturate, except where only the low bits of the result are wanted.
    """

    def __init__(self, helper: str, definitions: Mapping[str, str]) -> None:
        """`helper` is the pattern of a helper's name. `definitions` has each helper, with `NAME` for its name."""
        self._helper, self._definitions = helper, definitions
        self._used: set[str] = set()

    def value(self, expr: IntegerExpr, variables: Mapping[Variable, Operand]) -> str:
        return self._operand(_folded(expr), variables, nested=False).text

    def call(self, helper: str, *operands: str) -> str:
        self._used.add(helper)
        return f"{self._helper.format(helper)}({', '.join(operands)})"

    def helpers(self) -> Iterator[str]:
        """The definitions of those called so far."""
        return (self._definitions[name].replace("NAME", self._helper.format(name)) for name in sorted(self._used))

    def _operand(
        self, expr: IntegerExpr, variables: Mapping[Variable, Operand], *, nested: bool, wraps: bool = False
    ) -> Operand:
        if isinstance(expr, Variable):
            return variables[expr]
        if isinstance(expr, int):
            number = max(-_LARGEST, min(expr, _LARGEST))
            return Operand(str(number), abs(number))
        is_arithmetic = expr.operator in ARITHMETIC
        wraps = wraps if is_arithmetic else expr.operator == "wrap"
        operands = (self._operand(one, variables, nested=is_arithmetic, wraps=wraps) for one in expr.operands)
        texts, sizes = zip(*operands, strict=True)
        if expr.operator == "wrap":
            return Operand(self.call("wrap", *texts), 2 ** (sizes[1] - 1))
        magnitude = prod(sizes) if expr.operator == "mul" else sum(sizes) if is_arithmetic else max(*sizes, 1)
        if not is_arithmetic or magnitude > _LARGEST:
            return Operand(self.call(f"wrapping_{expr.operator}" if wraps else expr.operator, *texts), magnitude)
        text = f" {ARITHMETIC[expr.operator]} ".join(texts)
        return Operand(f"({text})" if nested else text, magnitude)


def _folded(expr: IntegerExpr) -> IntegerExpr:
    """C would compute with two small literals in 32 bits."""
    return apply(expr.operator, *map(_folded, expr.operands)) if isinstance(expr, Applied) else expr

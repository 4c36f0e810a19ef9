"""Restates a number of workgroups in terms of what the host knows. It affects only speed, so it may guess."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.arithmetic import CASTS, CHOICES
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.views import size_asked_by
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import values_in
from spvbin.compiler.signature import host_symbols

_GUESS = 256
"""The number of groups along an axis whose length only the kernel can find out."""

_LARGE = 2**20
"""What every size is taken to be, to tell which side of a minimum or maximum wins."""

_MAX_FACTORS = 40
_MAX_DEPTH = 8

_DIVISIONS = ("divsi", "divui", "floordivsi", "ceildivsi", "ceildivui", "shrsi", "shrui")


class GridEstimator:
    def __init__(self, function: Operation, facts: Facts) -> None:
        self._facts = facts
        self._symbols = host_symbols(function)

    def grid(self, groups: Sequence[AffineExpr]) -> AffineMap:
        return AffineMap(0, len(self._symbols), (*groups, *[AffineExpr.of(1)] * (3 - len(groups))))

    def count(self, expr: AffineExpr) -> AffineExpr:
        found = self._estimate(expr, _MAX_DEPTH)
        return AffineExpr.of(_GUESS) if found is None else found

    def _estimate(self, expr: AffineExpr, depth: int) -> AffineExpr | None:
        known = {}
        for value in values_in(expr):
            if (found := self._value(value, depth - 1) if depth else None) is None:
                return None
            known[value] = found
        estimate = expr.substitute(known.__getitem__)
        return estimate if estimate.size <= _MAX_FACTORS else None

    def _value(self, value: Value, depth: int) -> AffineExpr | None:
        op = value.definition
        if op is None:
            return self._symbols.get(value)
        if size := size_asked_by(value):
            return self._symbols.get(size.atom)
        if (polynomial := self._facts.polynomial(value)).atom is not value:
            return self._estimate(polynomial, depth)
        name = op.name.removeprefix("arith.")
        if op.name not in CASTS and op.name not in CHOICES and name not in _DIVISIONS:
            return None
        parts = [self._estimate(self._facts.expanded(operand), depth) for operand in op.operands[-2:]]
        first, last = parts[0], parts[-1]
        if op.name in CASTS:
            return first
        if name in _DIVISIONS:
            # The host must not divide by a symbol, which may be zero. Too many groups cost little.
            divisor = max((last and last.constant) or 1, 1)
            return first and first.ceildiv(1 << min(divisor, 31) if name.startswith("shr") else divisor)
        if first is None or last is None:
            return last or first
        if name == "select":  # The usual case comes second, as in `i < 0 ? i + n : i`.
            return last
        return first if ((first - last).evaluate(lambda _: _LARGE) > 0) == name.startswith("max") else last

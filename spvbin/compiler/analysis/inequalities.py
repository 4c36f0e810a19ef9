"""Systems of linear inequalities over the integers, by Fourier-Motzkin elimination.

Each expression stands for `expression >= 0`, and a product of atoms counts as one more unknown. Elimination may
forget a constraint but never invents one, so "there is no solution" can be trusted and "there is one" cannot.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import gcd

from spvbin.abi.expr import AffineExpr, Product
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import values_in

_Row = dict[Product, int]

_MAX_SCALES = 4
_MAX_ROWS = 120
"""An elimination that would make more rows drops those of its unknown instead."""


def refutes(facts: Sequence[AffineExpr], equalities: Sequence[AffineExpr], varies: Callable[[Value], bool]) -> bool:
    """Whether it is proven that no integers make all of `facts` at least zero and all of `equalities` zero."""
    if _contradictory(facts, equalities):
        return True
    # For `i * n + j`, what is known of `i`, which varies, has to be known of `i * n`: multiply it by `n`.
    scales = _scales([*equalities, *facts], varies)
    positive = [s for s in scales if all(_contradictory([-1 - AffineExpr.of(v), *facts]) for v in values_in(s))]
    return bool(scales) and _contradictory(_scaled(facts, positive), _scaled(equalities, scales))


def _scales(exprs: Sequence[AffineExpr], varies: Callable[[Value], bool]) -> list[AffineExpr]:
    """Of each product, all but the one factor that varies. Those in which none does come last, less their newest."""
    products = [product for expr in exprs for product in expr.terms if len(product) > 1]
    pairs = [(product, tuple(a for a in product if isinstance(a, Value) and not varies(a))) for product in products]
    scales = [fixed for product, fixed in pairs if len(fixed) == len(product) - 1]
    scales += [fixed[:-1] for product, fixed in pairs if fixed == product]
    return [AffineExpr([(scale, 1)]) for scale in list(dict.fromkeys(scales))[:_MAX_SCALES]]


def _scaled(exprs: Sequence[AffineExpr], scales: Sequence[AffineExpr]) -> list[AffineExpr]:
    return [*exprs, *(expr * scale for expr in exprs if all(len(p) <= 1 for p in expr.terms) for scale in scales)]


def _contradictory(inequalities: Iterable[AffineExpr], equalities: Iterable[AffineExpr] = ()) -> bool:
    rows = [expr.terms for expr in inequalities]
    pending = [expr.terms for expr in equalities]
    while pending:
        zero = pending.pop()
        unit = next((unknown for unknown, factor in zero.items() if unknown and abs(factor) == 1), None)
        if unit is None:
            rows += [zero, _combine(zero, -1, {}, 0)]
        else:
            rows, pending = ([_substitute(row, unit, zero) for row in group] for group in (rows, pending))
    return any(row.get((), 0) < 0 for row in _eliminate(rows, lambda _: True))


def consequences(inequalities: Iterable[AffineExpr], drop: Callable[[Product], bool]) -> list[AffineExpr]:
    """Inequalities that follow from these, and have none of the unknowns that `drop` picks."""
    return [AffineExpr(row.items()) for row in _eliminate([expr.terms for expr in inequalities], drop)]


def _eliminate(rows: list[_Row], drop: Callable[[Product], bool]) -> list[_Row]:
    """The rows that are left, or just one false constant."""
    tightest: dict[frozenset[tuple[Product, int]], _Row] = {}  # Of those that differ only in their constant.
    while True:
        for row in rows:
            constant = row.get((), 0)
            if divisor := gcd(*(factor for unknown, factor in row.items() if unknown)):  # Round it to the integers.
                terms = {unknown: factor // divisor for unknown, factor in row.items() if unknown}
                if (key := frozenset(terms.items())) not in tightest or constant // divisor < tightest[key][()]:
                    tightest[key] = terms | {(): constant // divisor}
            elif constant < 0:
                return [row]
        factors: defaultdict[Product, list[int]] = defaultdict(list)
        for key in tightest:
            for unknown, factor in key:
                factors[unknown].append(factor)
        costs = {unknown: _cost(own) for unknown, own in factors.items() if drop(unknown)}
        if not costs:
            return list(tightest.values())
        # An unknown that is bounded on one side only can always be satisfied, so all those go at once.
        unknown = min(costs, key=costs.__getitem__)
        gone = {unknown, *(free for free, (_, pairs) in costs.items() if not pairs)}
        taken = [tightest.pop(key) for key, row in list(tightest.items()) if not gone.isdisjoint(row)]
        below, above = ([row for row in taken if row.get(unknown, 0) * sign > 0] for sign in (1, -1))
        is_small = len(tightest) + len(below) * len(above) <= _MAX_ROWS
        rows = [_combine(low, -high[unknown], high, low[unknown]) for low in below for high in above if is_small]


def _cost(factors: Sequence[int]) -> tuple[bool, int]:
    """Whether eliminating an unknown with these factors forgets that it is whole, and how many rows that makes."""
    below = sum(factor > 0 for factor in factors)
    return max(factors) > 1 and min(factors) < -1, below * (len(factors) - below)


def _substitute(row: _Row, unknown: Product, zero: _Row) -> _Row:
    return _combine(row, 1, zero, -row[unknown] * zero[unknown]) if unknown in row else row


def _combine(first: _Row, times: int, second: _Row, second_times: int) -> _Row:
    row = {unknown: factor * times for unknown, factor in first.items()}
    for unknown, factor in second.items():
        row[unknown] = row.get(unknown, 0) + factor * second_times
    return {unknown: factor for unknown, factor in row.items() if factor}

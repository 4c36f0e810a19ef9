"""Bounds the sizes of a temporary that depend on data, as those of `x[start:stop] * 2` may."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.facts import FAR_BOUND, LOOSE_BOUND, Facts
from spvbin.compiler.analysis.intervals import interval_of_expr
from spvbin.compiler.analysis.views import sizes_of
from spvbin.compiler.ir.accessors import ForLoop, sides_of
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import as_expr, replaced, slope, values_in

Known = Callable[[Value], bool]
"""Whether the host can compute a value before the dispatch."""

_CHOICES = "arith.select", "arith.minsi", "arith.maxsi", "scf.for"
_MOST_CHOICES = 8


def bounded_sizes(memory: Value, facts: Facts, known: Known) -> list[AffineExpr] | None:
    """Sizes of `known` values alone, which are never too small once they are raised to zero."""

    def bound(size: AffineExpr) -> AffineExpr | None:
        close = bound_within(size, LOOSE_BOUND)
        return bound_within(size, FAR_BOUND) if close is None else close

    def bound_within(size: AffineExpr, limit: int) -> AffineExpr | None:
        def direct(case: AffineExpr) -> AffineExpr | None:
            found = facts.upper_bound(_without_subtracted_products(case, facts, known), known)
            return None if found is None or found.offset > limit else found

        cases: dict[AffineExpr, None] = {}
        for case in _bounds_by_case(size, facts, known, direct, _MOST_CHOICES):
            if case is None:
                return None
            cases[case] = None
        found = [case for case in cases if case.constant is None or case.constant > 0] or [AffineExpr()]
        most = max(case.constant or 0 for case in found)
        candidates = [*found, *(case + most for case in found), sum(found, AffineExpr())]
        return next((one for one in candidates if all(one == it or facts.proves(one - it) for it in found)), None)

    with facts.at(memory):
        bounds = [bound(size.substitute(facts.unwrapped)) for size in sizes_of(memory)]
    return None if None in bounds else [one for one in bounds if one is not None]


def _without_subtracted_products(size: AffineExpr, facts: Facts, known: Known) -> AffineExpr:
    """`n - k * k` is at most `n`, though the facts tell nothing of a product."""
    for term in [AffineExpr([(product, factor)]) for product, factor in size.terms.items() if len(product) > 1]:
        if not all(map(known, values_in(term))) and interval_of_expr(term, facts.interval).high <= 0:
            size -= term
    return size


def _bounds_by_case(
    size: AffineExpr, facts: Facts, known: Known, direct: Callable[[AffineExpr], AffineExpr | None], depth: int
) -> list[AffineExpr | None]:
    """A bound for each way that the choices in it can go."""
    found = direct(size)
    chosen = next((value for value in values_in(size) if not known(value) and value.made_by(*_CHOICES)), None)
    if found is not None or not depth or not (chosen and (op := chosen.definition)):
        return [found]
    if op.name == "scf.for":
        ends = _ends_of_loop(op, chosen, facts, may_count=(slope(size, chosen) or 0) > 0)
        cases = (replaced(size, {chosen: end}) for end in ends)
        return [bound for case in cases for bound in _bounds_by_case(case, facts, known, direct, depth - 1)] or [None]
    bounds: list[AffineExpr | None] = []
    sides = [*map(facts.unwrapped, sides_of(chosen))]
    for is_first, (side, other) in (True, sides), (False, sides[::-1]):
        lead = side - other if op.name == "arith.maxsi" else other - side
        with facts.scope():
            if op.name == "arith.select":
                facts.assume_condition(op.condition, is_first)
            elif facts.proves(-lead - 1):
                continue
            else:
                facts.assume(lead)
            bounds += _bounds_by_case(replaced(size, {chosen: side}), facts, known, direct, depth - 1)
    return bounds


def _ends_of_loop(loop: Operation, result: Value, facts: Facts, *, may_count: bool) -> list[AffineExpr]:
    """What a loop can give, if it only chooses among values. If it counts iterations, the most that it can give."""
    parts, at = ForLoop.of(loop), loop.results.index(result)
    kept, initial = as_expr(parts.carried[at]), facts.unwrapped(parts.initial[at])
    sides = dict.fromkeys(map(facts.unwrapped, _sides(loop.body.terminator.operands[at])))
    updates = [side for side in sides if side != kept]
    if set(parts.carried).isdisjoint(values_in(*updates)):
        return [initial, *updates]
    counts = all(facts.proves(kept + 1 - update) for update in updates)
    return [initial, initial + facts.length(parts)] if may_count and counts else []


def _sides(value: Value) -> Iterator[Value]:
    """The values among which branches, selections, minima and maxima choose."""
    if not value.made_by("arith.select", "arith.minsi", "arith.maxsi", "scf.if"):
        yield value
        return
    for side in sides_of(value):
        yield from _sides(side)

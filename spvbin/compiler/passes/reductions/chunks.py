"""Chooses how a loop is cut into chunks. That follows from the sizes alone, so a result is the same on any grid."""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import inf
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.intervals import MAX_INDEX
from spvbin.compiler.analysis.nests import is_heavy, iterations
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Operation, Value, defined_in
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import compute, slope, values_in
from spvbin.compiler.passes.reductions.sharing import is_product, walks_own_rows
from spvbin.compiler.passes.tile.band import Band
from spvbin.compiler.passes.tile.references import references

Number = int | Value
"""A constant, or an `index` that is computed before the nest."""

_UNSPLIT_WORK = 2**14
"""So many iterations in all are not worth another dispatch."""
_LEAST_GAIN = 4
_FEW_PARTIALS = 2**22
_NEIGHBOURS = 32


class _Grain(NamedTuple):
    tasks: int
    """So many chunks, of all the points together, fill a large GPU."""
    most: int
    """The most chunks of one point."""
    unit: int
    """A chunk's length is a multiple of this."""
    is_outermost: bool = False


_BY_TEAMS = _Grain(2**11, 2**11, 4096)
_BY_INVOCATIONS = _Grain(2**19, 2**16, 64)
_SIDE_BY_SIDE = _Grain(2**19, 2**8, 64, is_outermost=True)
_BY_NARROW_TEAMS = _Grain(2**15, 2**11, 1)
"""For a loop around rows, which are mostly too short to keep a wide team busy."""
_OF_PRODUCTS = {
    512 * 512: _Grain(2**21, 2**9, 512, is_outermost=True),
    1024 * 1024: _Grain(2**22, 2**9, 512, is_outermost=True),
}
"""By the most results that a product may have."""


class Chunks(NamedTuple):
    iterations: Number
    length: Number
    number: Number
    room: Number
    """At least `number`, and known to the host."""
    are_outermost: bool
    """Whether the partial results of neighbouring points lie side by side, and not those of one point."""
    are_worthwhile: Number

    @property
    def leave_long_loops(self) -> bool:
        """Whether the stages have loops that may need splitting in turn."""
        are_many = isinstance(self.number, int) and self.number > _SIDE_BY_SIDE.most
        return self.length == 1 or (self.are_outermost and are_many)


class Sizes:
    """Arithmetic on lengths, which is done at once on constants and else emitted."""

    def __init__(self, emit: Emitter, facts: Facts, knows: Callable[[Value], bool]) -> None:
        """`knows` tells the values on which the size of a temporary may depend."""
        self.emit, self.facts, self._knows = emit, facts, knows
        self._own: set[Value] = set()

    def knows(self, *exprs: AffineExpr) -> bool:
        return all(value in self._own or self._knows(value) for value in values_in(*exprs))

    def room_for(self, lower: AffineExpr, upper: AffineExpr) -> Number | None:
        """A length that is known, and at least the span. The span itself may change from step to step."""
        if self.knows(lower, upper):
            return self.span(lower, upper)
        bound = self.facts.upper_bound(upper - lower, self._knows)
        return None if bound is None else self.span(AffineExpr(), bound)

    def value(self, number: Number) -> Value:
        return number if isinstance(number, Value) else self.emit.constant(number)

    def span(self, lower: AffineExpr, upper: AffineExpr) -> Number:
        if (length := (upper - lower).constant) is not None:
            return max(length, 0)
        first, end = compute(self.emit, lower), compute(self.emit, upper)
        span = self.emit.arith("subi", self.emit.arith("maxsi", end, first), first)
        self._own |= {span} if self.knows(lower, upper) else set()
        return span

    def __call__(self, name: str, left: Number, right: Number) -> Number:
        if isinstance(left, int) and isinstance(right, int):
            return _ON_CONSTANTS[name](left, right)
        if name == "minsi" and 0 in (left, right):  # No length is negative.
            return 0
        result = self.emit.arith(name, self.value(left), right)
        self._own |= {result} if self._own.issuperset(n for n in (left, right) if isinstance(n, Value)) else set()
        return result


_ON_CONSTANTS: dict[str, Callable[[int, int], int]] = {
    "minsi": min,
    "maxsi": max,
    "muli": operator.mul,
    "divsi": operator.floordiv,
    "ceildivsi": lambda left, right: -(-left // right),
}


def choose_chunks(loop: Operation, band: Band, sizes: Sizes) -> Chunks | None:
    """None where the band has enough points already, or little work."""
    parts, facts = ForLoop.of(loop), sizes.facts
    lower, upper = facts.unwrapped(parts.lower), facts.unwrapped(parts.upper)
    if not defined_in(band.body.operations).union(band.body.arguments).isdisjoint(values_in(lower, upper)):
        return None
    if not (grain := _grain(loop, band, facts)) or not band.points or band.points * iterations(loop) <= _UNSPLIT_WORK:
        return None
    if not _is_countable(loop, facts):
        return None
    most: Number = grain.tasks
    for axis in band.axes:
        if (points := sizes.room_for(axis.lower, axis.upper)) is None:
            return None
        most = sizes("divsi", most, sizes("maxsi", points, 1))
    total, is_known = sizes.span(lower, upper), sizes.knows(lower, upper)
    worth = sizes("minsi", sizes("divsi", most, _LEAST_GAIN), 1)
    if grain.unit == 1 and is_known and _has_few_iterations(loop, band, facts, (upper - lower).constant):
        return Chunks(total, 1, total, total, False, worth) if worth else None
    if band.axes:
        if (longest := sizes.room_for(lower, upper)) is None:
            return None
        worth = sizes("minsi", worth, sizes("divsi", longest, grain.unit * _LEAST_GAIN))
    most = sizes("maxsi", sizes("minsi", most, grain.most), _LEAST_GAIN)
    units = sizes("maxsi", sizes("ceildivsi", sizes("ceildivsi", total, most), grain.unit), 1)
    length = sizes("muli", units, grain.unit)
    count = sizes("minsi", sizes("ceildivsi", total, length), grain.most)  # It is never more, and so `Facts` knows.
    is_outermost = grain.is_outermost or (isinstance(count, int) and count < _NEIGHBOURS)
    return Chunks(total, length, count, count if is_known else most, is_outermost, worth) if worth else None


def _is_countable(loop: Operation, facts: Facts) -> bool:
    """Whether an index holds its number of iterations, as it does if each of them has an element of its own."""
    counter, lower, upper, *_ = ForLoop.of(loop)
    with facts.at(loop):
        if facts.proves(facts[lower]) or facts.proves(MAX_INDEX - facts[upper] + facts[lower]):
            return True
    certain = (r for r in references(loop.body, facts) if r.op in loop.body.operations)
    return any(slope(expr, counter) for reference in certain for expr in reference.coordinates)


def _grain(loop: Operation, band: Band, facts: Facts) -> _Grain | None:
    inner = [op for op in loop.body.walk() if op.name == "scf.for" and is_heavy(op)]
    if any(is_product(one, band, facts) for one in (loop, *inner)):
        return None if inner else next((grain for most, grain in _OF_PRODUCTS.items() if band.points <= most), None)
    if inner:
        by_teams = band.axes and any(walks_own_rows(one, band, facts) for one in inner)
        return _BY_NARROW_TEAMS if by_teams else _BY_INVOCATIONS._replace(unit=1)
    if any(op.name == "scf.while" for op in loop.body.walk()):  # Each iteration is worth an invocation.
        return _BY_INVOCATIONS._replace(unit=1)
    if walks_own_rows(loop, band, facts):
        return _BY_TEAMS
    is_streaming = any(r.runs_along(index) for r in references(loop.body, facts) for index in band.body.arguments)
    # Otherwise neighbouring invocations should be at the same iteration, where they read the same elements.
    return _BY_INVOCATIONS if is_streaming or band.points < _NEIGHBOURS else _SIDE_BY_SIDE


def _has_few_iterations(loop: Operation, band: Band, facts: Facts, trips: int | None) -> bool:
    """Whether there is room for a partial result of each: as there is if each has an element of some memref."""
    if band.points * (inf if trips is None else trips) <= _FEW_PARTIALS:
        return True
    indices = [*band.body.arguments, ForLoop.of(loop).counter]
    for reference in references(loop.body, facts):
        steps = [{index for index in indices if slope(expr, index) != 0} for expr in reference.coordinates]
        if all({index} in steps and any(slope(expr, index) for expr in reference.coordinates) for index in indices):
            return True
    return False

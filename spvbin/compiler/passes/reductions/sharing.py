"""Tells which loops a team of invocations can share, and which it should. `rounds` writes their code.

A loop can be shared if its iterations depend on each other only through accumulators. It is a *scan* if its effects
see one of them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import inf
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import INDEX, Type, scalar_of
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.accumulators import Accumulator, find_accumulators, observers
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.independence import conflict_in
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.effects import LOOPS
from spvbin.compiler.ir.indexing import as_expr, slope, values_in
from spvbin.compiler.passes.reductions import partials
from spvbin.compiler.passes.tile.band import Band, holder_of
from spvbin.compiler.passes.tile.references import by_contiguity, references

_WIDE_AXIS = 16


class SharedLoop(NamedTuple):
    loop: Operation
    accumulators: Sequence[Accumulator]
    is_scan: bool

    def length(self, facts: Facts) -> AffineExpr:
        parts = ForLoop.of(self.loop)
        return facts.expanded(parts.upper) - facts.expanded(parts.lower)

    def points(self, facts: Facts) -> float:
        """How many iterations it has. A number that is known only at run time counts as infinite."""
        return inf if (length := self.length(facts).constant) is None else length

    def exchanges(self) -> Iterator[list[Type]]:
        """The types of the values that a team combines for each accumulator."""
        for positions, rule, _ in self.accumulators:
            rank = [] if isinstance(rule, str) else [INDEX]
            yield [*(self.loop.results[at].type for at in positions), *rank]


def can_share(loop: Operation, memories: Memories) -> SharedLoop | None:
    if loop.name != "scf.for" or (accumulators := find_accumulators(loop, memories)) is None:
        return None
    is_scan = any(observers(loop.body, varying(loop.body, ForLoop.of(loop).carried)))
    if is_scan and not _can_run_twice(loop.body, memories):
        return None
    apart = [store for one in accumulators for store in _appends(loop, one, memories)] if is_scan else []
    return None if conflict_in(loop, memories, apart) else SharedLoop(loop, accumulators, is_scan)


def reads_along_rows(loop: Operation, facts: Facts) -> bool:
    """Whether successive iterations touch neighbouring elements."""
    return any(not r.depth and r.runs_along(ForLoop.of(loop).counter) for r in references(loop.body, facts))


def walks_own_rows(loop: Operation, band: Band, facts: Facts) -> bool:
    """Whether the band's points do better to share this loop than to run it side by side."""
    parts, indices = ForLoop.of(loop), band.body.arguments
    moving = [r for r in references(loop.body, facts) if not r.depth and r.follows(parts.counter)]
    if crosses_rows(loop, band, facts) or is_product(loop, band, facts):
        return False
    if moving and not {*indices}.isdisjoint(values_in(facts.length(parts))):
        return True  # A triangle has few points, and its loops cannot be cut into equal chunks.
    rows = [values_in(*r.coordinates) for r in moving if r.runs_along(parts.counter)]
    if not (rows and indices):
        return bool(rows)
    # Neighbours along a wide axis that all read the same row lose nothing by running side by side.
    fastest = by_contiguity(band.body, facts)[0]
    apart = [indices[fastest]] if (band.axes[fastest].extent or inf) >= _WIDE_AXIS else indices
    own = varying(band.body, apart) - {parts.counter}
    return any(not own.isdisjoint([parts.lower, *row]) for row in rows)


def crosses_rows(loop: Operation, band: Band, facts: Facts) -> bool:
    """Whether neighbouring points, at the same iteration, touch neighbouring elements."""
    moving = (r for r in references(loop.body, facts) if not r.depth and r.follows(ForLoop.of(loop).counter))
    return any(reference.runs_along(index) for reference in moving for index in band.body.arguments)


def is_product(loop: Operation, band: Band, facts: Facts) -> bool:
    """Whether two of its reads each ignore a wide axis that the other follows, so that a tile reuses both."""
    wide = [at for at, axis in zip(band.body.arguments, band.axes, strict=True) if (axis.extent or inf) >= _WIDE_AXIS]
    moving = (r for r in references(loop.body, facts) if r.follows(ForLoop.of(loop).counter))
    followed = {frozenset(filter(r.follows, wide)) for r in moving}
    return any(one - other and other - one for one, other in combinations(followed, 2))


def _can_run_twice(body: Block, memories: Memories) -> bool:
    """Whether the accumulators come out the same without the effects."""
    stripped = partials.without_effects(body)
    needed, _ = memories.touched(holder_of(stripped))
    written: set[Memory] = set()
    for op in body.walk():
        reads, writes = memories.touched(op) if op.name in LOOPS or not op.regions else (set(), set())
        written |= writes
        if reads & written & needed:
            return False
    return not partials.yields_from_effects(body)


def _appends(loop: Operation, accumulator: Accumulator, memories: Memories) -> list[Operation]:
    """The stores of `if c: out[k] = x; k += 1`, which never come to the same place twice."""
    at, facts = accumulator.positions[0], memories.facts
    count, block = ForLoop.of(loop).carried[at], loop.body
    if accumulator.rule != "addi" or scalar_of(count.type).width < 32:
        return []
    next = block.terminator.operands[at]
    while branch := next.made_by("scf.if"):
        sides = {inner.terminator.operands[branch.results.index(next)]: inner for inner in branch.blocks}
        if len(sides) != 2 or sides.pop(count, None) is None:
            return []
        ((next, block),) = sides.items()
    if facts.polynomial(next) != as_expr(count) + 1:
        return []
    local, inside = defined_in([loop]) - {count}, set(block.walk())

    def place(op: Operation) -> tuple[Value, int, AffineExpr] | None:
        if op.name == "memref.store" and op in inside and (memref := MemoryAccess.of(op).memref) not in local:
            for axis, expr in enumerate(map(facts.polynomial, MemoryAccess.of(op).indices)):
                if slope(expr, count) == 1 and local.isdisjoint(values_in(expr)) and memories.is_injective(memref):
                    return memref, axis, expr
        return None

    accesses = list(memories.accesses([loop]))
    rivals = {one.op: {place(other.op) for other in accesses if other.memories & one.memories} for one in accesses}
    return [op for op, places in rivals.items() if len(places) == 1 and None not in places]

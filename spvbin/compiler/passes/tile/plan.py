"""Takes a band through the transformations that give the code of one tile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.intervals import MAX_INDEX
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import slope
from spvbin.compiler.passes.tile.band import Axis, Band, paste
from spvbin.compiler.passes.tile.elements import LANES
from spvbin.compiler.passes.tile.interior import Assumption, interior
from spvbin.compiler.passes.tile.references import references, window_counters
from spvbin.compiler.passes.tile.registers import in_cells, in_registers
from spvbin.compiler.passes.tile.tiling import Tiling, choose_tiling
from spvbin.compiler.passes.tile.unroll import start_reads_early, unroll_inner_loops, unroll_short_loops
from spvbin.compiler.passes.tile.vectorize import Tile, can_vectorize, vectorize


class TilePlan(NamedTuple):
    band: Band
    facts: Facts
    tiling: Tiling
    point_body: Block
    tile_body: Block
    """Given a tile's first point, it does the work of all, provided that the assumptions hold for them."""
    assumptions: Sequence[Assumption] = ()

    @property
    def tile_counts(self) -> list[AffineExpr]:
        """About how many tiles have work along each axis."""
        lengths = (axis.busy or axis.upper - axis.lower for axis in self.band.axes)
        return list(map(AffineExpr.ceildiv, lengths, self.tiling.sizes))


def plan_tiles(band: Band, memories: Memories, vectorize: bool, workgroup_size: tuple[int, ...] | None) -> TilePlan:
    if vectorize and (plan := _vector_plan(band, memories, workgroup_size)):
        return plan
    band = in_cells(in_registers(band, band.body, memories), memories)
    tiling = choose_tiling(band, memories.facts, False, workgroup_size)
    return TilePlan(band, memories.facts, tiling, band.body, band.body)


def _vector_plan(band: Band, memories: Memories, workgroup_size: tuple[int, ...] | None) -> TilePlan | None:
    facts = memories.facts

    def walks_a_row(loop: Operation) -> bool:
        reads = (r for r in references(loop.body, facts) if r.is_buffer and not r.writes)
        return any(reference.runs_along(ForLoop.of(loop).counter) for reference in reads)

    band = band.with_body(unroll_short_loops(band.body, window_counters(band.body, facts)), facts)
    typical, _ = interior(band, set(band.body.arguments), facts)
    tiling = choose_tiling(in_registers(band, typical, memories), facts, True, workgroup_size)
    band = _align_stores(band, tiling, facts)
    body, assumptions = interior(band, set(_tile(band, tiling)), facts)
    inside = in_registers(band, body, memories)
    if not can_vectorize(inside.body, _tile(inside, tiling)):
        return None
    inside = inside.with_body(unroll_inner_loops(inside.body, LANES, walks_a_row), facts)
    inside = inside.with_body(vectorize(inside.body, _tile(inside, tiling), memories), facts)
    start_reads_early(inside.body)
    return TilePlan(band, facts, tiling, in_registers(band, band.body, memories).body, inside.body, assumptions)


def _tile(band: Band, tiling: Tiling) -> Tile:
    return {band.body.arguments[axis]: size for axis in reversed(tiling.order) if (size := tiling.sizes[axis]) > 1}


def _align_stores(band: Band, tiling: Tiling, facts: Facts) -> Band:
    """Renumber the points, so that a tile that starts at a multiple of four also stores there."""
    stores = [r.coordinates[-1] for r in references(band.body, facts) if r.writes and r.coordinates]
    shifts = [0] * len(band.axes)
    for axis in tiling.aligned:
        offsets = (last.offset for last in stores if slope(last, band.body.arguments[axis]) == 1)
        if shift := next(offsets, 0) % LANES:  # Either way will do, as long as that end of the axis does not overflow.
            lower, upper, *_ = band.axes[axis]
            goes_up, goes_down = facts.proves(MAX_INDEX - shift - upper), facts.proves(lower + MAX_INDEX - LANES)
            shifts[axis] = shift if goes_up else shift - LANES if goes_down else 0
    if not any(shifts):
        return band
    emit = Emitter(band.body.terminator.location, Block(Value(index.type) for index in band.body.arguments))
    paste(emit, band.body, [emit.arith("subi", *pair) for pair in zip(emit.block.arguments, shifts, strict=True)])
    emit.op("scf.yield")
    axes = tuple(Axis(a.lower + by, a.upper + by, a.busy, by) for a, by in zip(band.axes, shifts, strict=True))
    return Band(axes, emit.block).with_body(emit.block, facts)

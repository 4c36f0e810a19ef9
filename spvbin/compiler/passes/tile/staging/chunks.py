"""The loops over a workgroup's tiles, and over the chunks of steps in each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.effects import is_speculatable
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr, compute
from spvbin.compiler.passes.tile.band import Band, paste
from spvbin.compiler.passes.tile.contraction import Contraction
from spvbin.compiler.passes.tile.distribution import Side, distribute, group_workers
from spvbin.compiler.passes.tile.staging.panels import Panel
from spvbin.compiler.passes.tile.staging.shapes import TileShape
from spvbin.compiler.passes.tile.staging.workgroup_tile import (
    Numbering,
    TileSide,
    WorkgroupTile,
    barrier,
    repeat,
    split,
)
from spvbin.compiler.passes.tile.unroll import split_after_loads


class Sums(Protocol):
    """Keeps what the loops carry, for all of a tile's points."""

    def start(self) -> list[Value]: ...

    def advance(self, sums: Sequence[Value], steps: TileSide, count: Value | None) -> list[Value]:
        """By the chunk in the panels. Unless they pad it, `count` may say that it has fewer steps."""

    def finish(self, sums: Sequence[Value]) -> None: ...


Arrays = Sequence[Sequence[Value]]
"""The workgroup memory of each panel."""


class StagingPlan(NamedTuple):
    contraction: Contraction
    shape: TileShape
    panels: Sequence[Panel]
    sums: Callable[[WorkgroupTile, Arrays], Sums]


def emit_contraction(plan: StagingPlan, band: Band, point_body: Block, memories: Memories, emit: Emitter) -> None:
    """`point_body` serves for the tiles in which the contraction's assumptions fail."""
    contraction, shape = plan.contraction, plan.shape
    ends = {at: [compute(emit, axis.lower), compute(emit, axis.upper)] for at, axis in enumerate(band.axes)}
    groups, lengths = (contraction.rows.group, contraction.columns.group), (shape.rows, shape.columns)
    numberings = [Numbering(emit, group, ends) for group in groups]
    batches = [Numbering(emit, (at,), ends) for at in contraction.batch]

    def one_tile(firsts: Sequence[Value]) -> None:
        sides = list(map(TileSide, numberings, firsts, lengths, map(contraction.size, groups)))
        tile = WorkgroupTile(emit, contraction, memories, dict(zip(contraction.batch, firsts[2:], strict=True)), sides)
        holds = _assumptions_hold(tile, band)
        steps = _steps(tile, holds)
        staged, in_turn = partial(_staged, plan, tile, steps), partial(_point_by_point, tile, point_body, shape)
        emit.if_(emit.arith("andi", holds, emit.cmpi("ne", steps.count, 0)), staged, in_turn)

    sides: list[Side] = [
        (_ceiling(emit, numbering.count, length), partial(_times, emit, length))
        for numbering, length in zip(numberings, lengths, strict=True)
    ]
    sides += [(batch.count, partial(emit.arith, "addi", *batch.lowers.values())) for batch in batches]
    sides += [] if batches else [(emit.constant(1), lambda number: number)]
    dimensions = [[1], [0], range(len(sides) - 1, 1, -1)]
    distribute(emit, sides, dimensions, group_workers(emit), lambda firsts: one_tile(firsts[: 2 + len(batches)]))


def _ceiling(emit: Emitter, count: Value, length: int) -> Value:
    return split(emit, emit.arith("addi", count, length - 1), length)[0]


def _times(emit: Emitter, length: int, number: Value) -> Value:
    return emit.arith("muli", number, length)


def _assumptions_hold(tile: WorkgroupTile, band: Band) -> Value:
    """Throughout a box around the tile, in some of which each guard holds too."""
    emit, contraction = tile.emit, tile.contraction
    firsts, sizes = dict(tile.batch), dict.fromkeys(tile.batch, AffineExpr.of(1))
    for side in tile.rows, tile.columns:
        numbering = side.numbering
        firsts |= numbering.lowers
        sizes |= {at: as_expr(extent) for at, extent in numbering.extents.items()}
        if len(numbering.group) == 1:
            firsts |= numbering.indices(side.first)
            length = emit.arith("minui", emit.arith("subi", numbering.count, side.first), side.length)
            sizes[numbering.group[0]] = as_expr(length)
    indices = band.body.arguments
    box = {indices[at]: firsts[at] for at in firsts}, {indices[at]: sizes[at] for at in sizes}
    tests = [assumption.test(emit, *box) for assumption in contraction.assumptions]
    return emit.all_of(
        tests + [emit.arith("xori", guard.negated().test(emit, *box), 1) for guard in contraction.guards]
    )


def _steps(tile: WorkgroupTile, assumptions_hold: Value) -> Numbering:
    emit, bounds, group = tile.emit, tile.contraction.bounds, tile.contraction.steps
    find_ends = partial(paste, emit, bounds, tile.arguments(len(bounds.arguments)))
    if all(map(is_speculatable, bounds.operations[:-1])):
        ends = find_ends()
    else:
        ends = emit.if_(assumptions_hold, find_ends, lambda: [emit.constant(0)] * 2 * len(group))
    return Numbering(emit, group, {at: ends[2 * loop : 2 * loop + 2] for loop, at in enumerate(group)})


def _staged(plan: StagingPlan, tile: WorkgroupTile, steps: Numbering) -> None:
    """Two sets of panels would save a barrier, but without it NVIDIA's driver moves the loads down to their uses."""
    emit, (contraction, shape, panels, make_sums) = tile.emit, plan
    arrays = [[tile.memories.allocate(emit, type) for type in panel.types] for panel in panels]
    keeper, chunks = make_sums(tile, arrays), _ceiling(emit, steps.count, shape.depth)

    def steps_of(chunk: Value) -> TileSide:
        return TileSide(steps, _times(emit, shape.depth, chunk), shape.depth, contraction.size(steps.group))

    def refill(chunk: Value, meanwhile: Callable[[], list[Value]]) -> list[Value]:
        with emit.inside(Block()) as filling:
            for panel, side, memory in zip(panels, (tile.rows, tile.columns), arrays, strict=True):
                panel.fill(tile, side, steps_of(chunk), memory)
        loads, stores = split_after_loads(filling.operations)
        emit.block.operations += loads
        sums = meanwhile()
        barrier(emit)
        emit.block.operations += stores
        barrier(emit)
        return sums

    def one_chunk(chunk: Value, *sums: Value) -> list[Value]:
        # The last chunk is read twice, which costs less than a branch.
        following = emit.arith("minui", emit.arith("addi", chunk, 1), emit.arith("subi", chunks, 1))
        return refill(following, partial(keeper.advance, sums, steps_of(chunk), None))

    initial = refill(emit.constant(0), keeper.start)
    whole, rest = split(emit, steps.count, shape.depth)
    if steps_of(whole).is_full or panels[0].padding is not None:
        keeper.finish(repeat(emit, chunks, one_chunk, initial))
    else:
        keeper.finish(keeper.advance(repeat(emit, whole, one_chunk, initial), steps_of(whole), rest))


def _point_by_point(tile: WorkgroupTile, body: Block, shape: TileShape) -> None:
    emit = tile.emit

    def one_point(number: Value) -> None:
        row, column = split(emit, number, shape.columns)
        exists = emit.arith("andi", tile.rows.has(row), tile.columns.has(column))
        emit.if_(exists, lambda: paste(emit, body, tile.point(row, column)))

    points, invocations = map(emit.constant, (shape.rows * shape.columns, shape.invocations))
    emit.for_(tile.invocation, points, invocations, [], one_point)

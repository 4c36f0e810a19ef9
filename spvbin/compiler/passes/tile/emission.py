"""Emits a band: whole tiles as vector code, and the points that are left at its edges one an invocation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import compute
from spvbin.compiler.passes.tile.alignment import alignment_tests
from spvbin.compiler.passes.tile.band import Axis, paste
from spvbin.compiler.passes.tile.distribution import Side, Workers, distribute, in_one_line
from spvbin.compiler.passes.tile.elements import LANES
from spvbin.compiler.passes.tile.plan import TilePlan


def emit_tiles(emit: Emitter, plan: TilePlan, dimensions: Sequence[Sequence[int]], workers: Sequence[Workers]) -> None:
    tiling = plan.tiling
    spans = [_Span(emit, axis, tiling.sizes[at], at in tiling.aligned) for at, axis in enumerate(plan.band.axes)]
    distribute(emit, [span.tiles for span in spans], dimensions, workers, partial(_tile, emit, plan))

    def edge(axis: int) -> None:
        # The corners go with the first axis that has them.
        before, after = [span.tiled_points for span in spans[:axis]], [span.points for span in spans[axis + 1 :]]
        sides = [*before, spans[axis].loose_points, *after]
        line, active = in_one_line(emit, workers)
        emit.if_(active, lambda: distribute(emit, sides, [tiling.order], [line], partial(paste, emit, plan.point_body)))

    for axis, span in enumerate(spans):
        if tiling.sizes[axis] > 1:
            emit.if_(emit.cmpi("ne", span.loose_points[0], 0), partial(edge, axis))


def _tile(emit: Emitter, plan: TilePlan, first: Sequence[Value]) -> None:
    body, sizes, indices = plan.tile_body, plan.tiling.sizes, plan.band.body.arguments

    def at_once() -> None:
        tests = alignment_tests(emit, body, {body.arguments[axis] for axis in plan.tiling.aligned}, plan.facts)
        copy = partial(paste, emit, body, first)
        emit.if_(emit.all_of(tests), copy, copy if tests else None)

    def one_by_one(*lanes: Value) -> None:
        if len(lanes) == len(sizes):
            paste(emit, plan.point_body, [emit.arith("addi", *pair) for pair in zip(first, lanes, strict=True)])
        else:
            zero, size, one = map(emit.constant, (0, sizes[len(lanes)], 1))
            emit.for_(zero, size, one, [], partial(one_by_one, *lanes))

    starts, lengths = dict(zip(indices, first, strict=True)), dict(zip(indices, sizes, strict=True))
    tests = [assumption.test(emit, starts, lengths) for assumption in plan.assumptions]
    emit.if_(emit.all_of(tests), at_once, one_by_one if tests else None)


class _Span:
    """An axis as loose points, then whole tiles, then loose points. Its counts are unsigned, so none overflows."""

    def __init__(self, emit: Emitter, axis: Axis, size: int, aligned: bool) -> None:
        lower, first, end = (compute(emit, at) for at in (axis.lower, axis.lower - axis.shift, axis.upper - axis.shift))
        start = compute(emit, (axis.lower + LANES - 1) // LANES * LANES) if aligned else lower
        extent = emit.arith("subi", emit.arith("maxsi", end, first), first)
        head = emit.arith("minui", emit.arith("subi", start, lower), extent)
        tiles = emit.arith("divui", emit.arith("subi", extent, head), size)
        tiled = emit.arith("muli", tiles, size)

        def loose_point(number: Value) -> Value:
            after = emit.arith("addi", number, tiled)
            return emit.arith("addi", lower, emit.select(emit.cmpi("ult", number, head), number, after))

        self.points: Side = extent, partial(emit.arith, "addi", lower)
        self.tiles: Side = tiles, lambda number: emit.arith("addi", start, emit.arith("muli", number, size))
        self.tiled_points: Side = tiled, partial(emit.arith, "addi", start)
        self.loose_points: Side = emit.arith("subi", extent, tiled), loose_point

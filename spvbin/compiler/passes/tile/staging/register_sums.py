"""Sums in registers: each invocation has a few rows and columns of the tile, and takes the steps in their order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

from spvbin.abi.limits import DeviceLimits
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX, VectorType, size_bytes
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.ir.core import Block, Value, used_in
from spvbin.compiler.passes.tile.band import paste
from spvbin.compiler.passes.tile.contraction import Contraction
from spvbin.compiler.passes.tile.elements import LANES, read_row, write_row
from spvbin.compiler.passes.tile.staging.chunks import Arrays, StagingPlan
from spvbin.compiler.passes.tile.staging.panels import Panel, Reading, bytes_in
from spvbin.compiler.passes.tile.staging.shapes import TileShape, choose_shape
from spvbin.compiler.passes.tile.staging.workgroup_tile import TileSide, WorkgroupTile, lane_of, repeat, scaled, split
from spvbin.compiler.passes.tile.vectorize import can_vectorize, vectorize

_SHAPES = (
    TileShape(64, 128, (8, 8), 1.0),
    TileShape(128, 64, (8, 8), 0.97),
    TileShape(64, 64, (8, 4), 0.8),
    TileShape(128, 32, (8, 4), 0.7),
    TileShape(32, 128, (4, 8), 0.7),
    TileShape(32, 64, (4, 4), 0.68),
    TileShape(128, 16, (4, 4), 0.5),
    TileShape(16, 128, (4, 4), 0.5),
    TileShape(32, 32, (4, 4), 0.6),
)
_DEPTHS = {16: 1.0, 8: 0.93}
"""The efficiency of each. The lesser serves where operands have several values, or wide ones."""

_MAX_CARRIED_BYTES = 256
_MAX_LANE_OPERATIONS = 256
"""Bounds a step's operations, times an invocation's points, so that a chunk's code fits the instruction cache."""
_LONG_OPERATIONS = "arith.minimumf", "arith.maximumf", "arith.div", "arith.rem", "math."
"""Each counts as five."""
_NEIGHBOURS = 8, 4
"""The columns and rows of 32 neighbouring invocations. So arranged, they read the fewest different vectors."""


def in_register_tiles(contraction: Contraction, memories: Memories, device: DeviceLimits) -> StagingPlan | None:
    step, lanes = contraction.step, {Value(INDEX): LANES}
    inputs = step.arguments[len(contraction.dimensions) :]
    if device.is_cpu or not can_vectorize(step, lanes, inputs):
        return None
    readings = [Reading(contraction, operand, memories) for operand in (contraction.rows, contraction.columns)]

    def panels(shape: TileShape) -> list[Panel]:
        return [Panel(reading, width, shape) for reading, width in zip(readings, shape[:2], strict=True)]

    shape = choose_shape(contraction, _shapes(step), device, lambda one: sum(bytes_in(p.types) for p in panels(one)))
    if not shape:
        return None
    vector_step = vectorize(step, lanes, memories, inputs)
    return StagingPlan(contraction, shape, panels(shape), partial(_RegisterSums, shape, panels(shape), vector_step))


def _shapes(step: Block) -> Iterator[TileShape]:
    carried = sum(max(size_bytes(value.type), 4) for value in step.terminator.operands)
    operations = sum(5 if op.name.startswith(_LONG_OPERATIONS) else 1 for op in step.walk())
    most = min(_MAX_CARRIED_BYTES // carried, max(_MAX_LANE_OPERATIONS // operations, LANES**2))
    for shape in _SHAPES:
        for depth, efficiency in _DEPTHS.items() if shape.share[0] * shape.share[1] <= most else ():
            yield shape._replace(depth=depth, efficiency=shape.efficiency * efficiency)


class _RegisterSums:
    """An invocation's points are *quads*: four columns of a row. Each has a vector for each value that is carried."""

    def __init__(
        self, shape: TileShape, panels: Sequence[Panel], step: Block, tile: WorkgroupTile, arrays: Arrays
    ) -> None:
        self.shape, self.panels, self.step, self.tile, self.arrays = shape, panels, step, tile, arrays
        self.emit = emit = tile.emit
        self.types = [value.type for value in tile.contraction.step.terminator.operands]
        self.across = shape.share[1] // LANES
        self.quads = shape.share[0] * self.across
        width = min(_NEIGHBOURS[0], shape.sharers[1])
        rest, x = split(emit, tile.invocation, width)
        rest, y = split(emit, rest, _NEIGHBOURS[1])
        down, right = split(emit, rest, shape.sharers[1] // width)
        self.place = scaled(emit, down, _NEIGHBOURS[1], y), scaled(emit, right, width, x)

    def start(self) -> list[Value]:
        emit, initial = self.emit, self.tile.contraction.initial
        if used_in(initial.operations).isdisjoint(initial.arguments):
            scalars = paste(emit, initial, self.tile.arguments(len(initial.arguments)))
            return [self._broadcast(scalar) for scalar in scalars] * self.quads
        cells = self._allocate()

        def keep(quad: Value, values: Sequence[Value], lane: int | None) -> None:
            for cell, value in zip(cells, values, strict=True):
                if lane is None:
                    write_row(emit, value, [cell, quad, emit.constant(0)])
                else:
                    emit.op("memref.store", [value, cell, quad, emit.constant(lane)])

        def one_quad(quad: Value) -> None:
            self.tile.on_quad(
                initial, *self._points(quad), [], adjacent=self.panels[1].adjacent, then=partial(keep, quad)
            )

        repeat(emit, self.quads, one_quad)
        return [vector for quad in range(self.quads) for vector in self._read(cells, emit.constant(quad))]

    def advance(self, sums: Sequence[Value], steps: TileSide, count: Value | None) -> list[Value]:
        emit, shape, carried = self.emit, self.shape, len(self.types)

        def vectors(side: int, row: Value) -> Iterator[list[Value]]:
            for part in range(shape.share[side] // LANES):
                column = emit.arith("muli", self._vector_number(side, emit.constant(part)), LANES)
                yield [read_row(emit, [array, row, column]) for array in self.arrays[side]]

        def one_step(offset: Value, *sums: Value) -> list[Value]:
            indices = self.tile.arguments(len(self.tile.contraction.dimensions), steps.at(offset))
            lefts, rights, results = list(vectors(0, offset)), list(vectors(1, offset)), list[Value]()
            for vectors_of_rows, lane in product(lefts, range(LANES)):
                left = [self._broadcast(lane_of(emit, vector, lane)) for vector in vectors_of_rows]
                for right in rights:
                    own = sums[len(results) : len(results) + carried]
                    results += paste(emit, self.step, [*indices, *left, *right, *own])
            return results

        return repeat(emit, count or shape.depth, one_step, sums)

    def finish(self, sums: Sequence[Value]) -> None:
        """The sums go through private memory, so that `final` is written only once."""
        emit, cells, final = self.emit, self._allocate(), self.tile.contraction.final
        for number, vector in enumerate(sums):
            quad, which = divmod(number, len(cells))
            write_row(emit, vector, [cells[which], emit.constant(quad), emit.constant(0)])

        def one_quad(quad: Value) -> None:
            self.tile.on_quad(final, *self._points(quad), self._read(cells, quad), adjacent=self.panels[1].adjacent)

        repeat(emit, self.quads, one_quad)

    def _vector_number(self, side: int, part: Value) -> Value:
        """Where one of this invocation's vectors is in a panel's row. Its neighbours have the next ones."""
        return scaled(self.emit, part, self.shape.sharers[side], self.place[side])

    def _points(self, quad: Value) -> tuple[Value, list[Value]]:
        emit, (rows, columns) = self.emit, self.panels
        row, column_part = split(emit, quad, self.across)
        row_part, lane = split(emit, row, LANES)
        row = rows.point(emit, self._vector_number(0, row_part), lane)
        return row, columns.points(emit, self._vector_number(1, column_part))

    def _allocate(self) -> list[Value]:
        return [self.tile.memories.allocate(self.emit, MemRefType((self.quads, LANES), type)) for type in self.types]

    def _read(self, cells: Sequence[Value], quad: Value) -> list[Value]:
        return [read_row(self.emit, [cell, quad, self.emit.constant(0)]) for cell in cells]

    def _broadcast(self, scalar: Value) -> Value:
        return self.emit.value("vector.broadcast", [scalar], VectorType((LANES,), scalar.type))

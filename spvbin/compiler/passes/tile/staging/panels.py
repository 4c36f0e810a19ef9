"""An operand's values for one tile and one chunk of steps, in workgroup memory.

All the invocations fill a panel together, each a few patches of it, with neighbours reading neighbouring addresses.
Every access to it is a whole vector, so no two invocations ever write parts of one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import I1, FloatType, Type, VectorType, size_bytes
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.passes.tile.band import paste
from spvbin.compiler.passes.tile.contraction import Contraction, Group, Operand
from spvbin.compiler.passes.tile.elements import LANES, write_row
from spvbin.compiler.passes.tile.references import references
from spvbin.compiler.passes.tile.staging.shapes import TileShape
from spvbin.compiler.passes.tile.staging.workgroup_tile import TileSide, WorkgroupTile, lane_of, scaled, split
from spvbin.compiler.passes.tile.vectorize import can_vectorize, vectorize

_BANK_BYTES = 16
"""Rows that lie this much further apart than a power of two start in different banks."""


class Reading:
    """How an operand's loads move through memory."""

    def __init__(self, contraction: Contraction, operand: Operand, memories: Memories) -> None:
        body = operand.body
        reads = [reference for reference in references(body, memories.facts) if reference.is_buffer]

        def count(group: Group) -> int:
            return sum(read.runs_along(body.arguments[group[-1]]) for read in reads)

        def is_aligned(group: Group) -> bool:
            index, axis = body.arguments[group[-1]], contraction.dimensions[group[-1]]
            along = (read.is_aligned(index, axis.lower) for read in reads if read.runs_along(index))
            return (axis.extent or 1) % LANES == 0 and all(along) and can_vectorize(body, {index: LANES})

        self.operand = operand
        self.along_steps = count(contraction.steps) > count(operand.group)
        """Whether the next address belongs to the next step, rather than to the next point."""
        self.is_aligned = is_aligned(contraction.steps if self.along_steps else operand.group)
        """Whether four of those are one access."""
        self.has_quads = is_aligned(operand.group)
        """Whether an invocation loses nothing by taking four neighbouring points."""


class Panel:
    def __init__(
        self, reading: Reading, width: int, shape: TileShape, *, padding: float | None = None, natural: bool = False
    ) -> None:
        """Steps past the end get the value `padding`, if there is one.

        A row of the memory has all the points of one step. With `natural`, it runs as the operand's own rows do.
        """
        self.reading, self.width, self.shape, self.padding = reading, width, shape, padding
        self.rows_are_points = natural and reading.along_steps
        self.adjacent = natural or reading.has_quads
        """Whether a vector's four points are neighbours. Otherwise they lie a quarter of the tile apart."""
        self.patch = (1, LANES) if self.rows_are_points else (LANES, 1)
        """The points and the steps that an invocation takes at a time."""
        if reading.along_steps and reading.is_aligned and not natural:
            self.patch = LANES, min(max(width * shape.depth // LANES // shape.invocations, 1), LANES)
        rows, length = (width, shape.depth) if self.rows_are_points else (shape.depth, width)

        def array_of(type: Type) -> MemRefType:
            skew = max(_BANK_BYTES // _bytes(type), LANES) if natural or reading.along_steps else 0
            return MemRefType((rows, length + skew), type, memory_space=Space.WORKGROUP.value)

        self.types = [array_of(value.type) for value in reading.operand.body.terminator.operands]

    def point(self, emit: Emitter, vector: Value, lane: Value) -> Value:
        """The offset in the tile of the point that has a lane of a row's vector."""
        return scaled(emit, vector, LANES, lane) if self.adjacent else scaled(emit, lane, self.width // LANES, vector)

    def points(self, emit: Emitter, vector: Value) -> list[Value]:
        return [self.point(emit, vector, emit.constant(lane)) for lane in range(LANES)]

    def fill(self, tile: WorkgroupTile, side: TileSide, steps: TileSide, arrays: Sequence[Value]) -> None:
        emit, (points, depth), invocations = tile.emit, self.patch, self.shape.invocations
        across, down = self.width // points, self.shape.depth // depth
        for first in range(0, across * down, invocations):
            number, is_needed = emit.arith("addi", tile.invocation, first), emit.constant(1, I1)
            if across * down < invocations:
                number, is_needed = split(emit, number, across * down)[1], emit.cmpi("ult", number, across * down)
            place, step = split(emit, number, down) if self.reading.along_steps else split(emit, number, across)[::-1]
            step_offsets = [scaled(emit, step, depth, at) for at in range(depth)]
            point_offsets = [place] if self.rows_are_points else self.points(emit, place)
            values = self._read(tile, side, steps, point_offsets, step_offsets)
            if self.rows_are_points:
                rows = [(place, step_offsets[0], [values[0, at] for at in range(depth)])]
            else:
                column = emit.arith("muli", place, LANES)
                rows = [(row, column, [values[p, at] for p in range(points)]) for at, row in enumerate(step_offsets)]
            emit.if_(is_needed, partial(_write, emit, arrays, rows))

    def _read(
        self, tile: WorkgroupTile, side: TileSide, steps: TileSide, points: Sequence[Value], at: Sequence[Value]
    ) -> dict[tuple[int, int], list[Value]]:
        """The operand's values, for each point and step of a patch."""
        emit, reading, body = tile.emit, self.reading, self.reading.operand.body
        runs = (1, len(at)) if reading.along_steps else (len(points), 1)
        runs = runs if reading.is_aligned else (1, 1)
        if (lanes := max(runs)) > 1:
            fastest = (steps if reading.along_steps else side).numbering.group[-1]
            body = vectorize(body, {body.arguments[fastest]: lanes}, tile.memories)
        values = {}
        for point, step in product(range(0, len(points), runs[0]), range(0, len(at), runs[1])):
            indices = side.nearest(points[point], runs[0]), steps.nearest(at[step], runs[1])
            results = paste(emit, body, tile.arguments(len(body.arguments), *indices))
            for lane, (right, down) in enumerate(product(*map(range, runs))):
                scalars = [lane_of(emit, result, lane) for result in results] if lanes > 1 else results
                if self.padding is not None:
                    exists = steps.has(at[step])  # A run lies on one side of the end.
                    scalars = [emit.select(exists, scalar, self.padding) for scalar in scalars]
                values[point + right, step + down] = scalars
        return values


def _write(emit: Emitter, arrays: Sequence[Value], vectors: Sequence[tuple[Value, Value, list[list[Value]]]]) -> None:
    """Each vector is a row, a column, and the operand's values for each lane."""
    for row, column, lanes in vectors:
        for array, scalars in zip(arrays, zip(*lanes, strict=True), strict=True):
            vector = emit.value("vector.from_elements", scalars, VectorType((LANES,), scalars[0].type))
            write_row(emit, vector, [array, row, column])


def bytes_in(types: Sequence[MemRefType]) -> int:
    return sum((type.shape[0] or 0) * (type.shape[1] or 0) * _bytes(type.element) for type in types)


def _bytes(type: Type) -> int:
    """In workgroup memory, where a boolean or a narrow integer has a word."""
    return size_bytes(type) if isinstance(type, FloatType) else max(size_bytes(type), 4)

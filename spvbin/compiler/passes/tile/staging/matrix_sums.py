"""Sums in cooperative matrices: each subgroup has a few of them, for products of `f16`s that are added as `f32`s.

The hardware adds in an order of its own, so the sum must be free to have any. Every product is exact in `f32`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

from spvbin.abi.limits import DeviceLimits, MatrixShape
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import F16, F32, INDEX
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.ir.accessors import allows
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.spirv_types import CooperativeMatrixType
from spvbin.compiler.passes.tile.band import paste
from spvbin.compiler.passes.tile.contraction import Contraction, Operand
from spvbin.compiler.passes.tile.elements import LANES, read_row
from spvbin.compiler.passes.tile.staging.chunks import Arrays, StagingPlan
from spvbin.compiler.passes.tile.staging.panels import Panel, Reading, bytes_in
from spvbin.compiler.passes.tile.staging.shapes import TileShape, choose_shape
from spvbin.compiler.passes.tile.staging.workgroup_tile import TileSide, WorkgroupTile, barrier, repeat, scaled, split

_SHAPES = {
    (2, 2, 4, 4): 1.0,
    (2, 4, 4, 4): 0.9,
    (4, 2, 2, 4): 0.72,
    (2, 2, 4, 2): 0.6,
    (2, 2, 2, 2): 0.4,
    (2, 2, 1, 1): 0.15,
}
"""The efficiency of a tile of so many subgroups down and across, each with so many matrices down and across."""
_DEPTHS = {4: 1.0, 2: 0.9, 1: 0.7}
"""Likewise for the matrices along a chunk."""
_MAX_WORDS_AHEAD = 48
"""The registers that an invocation has to spare for the next chunk. Unless rows are aligned, a half takes one."""
_PADDINGS = -0.0, 0.0
"""Their product changes no sum, not even its sign."""


def on_matrices(contraction: Contraction, memories: Memories, device: DeviceLimits) -> StagingPlan | None:
    matrix, rows, columns = device.matrix_shape, _halves(contraction.rows), _halves(contraction.columns)
    if not (matrix and rows and columns and _adds_product(contraction)):
        return None
    contraction = contraction._replace(rows=rows, columns=columns, final=_adding_initial(contraction, memories))
    readings = [Reading(contraction, operand, memories) for operand in (rows, columns)]

    def panels(shape: TileShape) -> list[Panel]:
        sides = zip(readings, shape[:2], _PADDINGS, strict=True)
        return [Panel(reading, width, shape, padding=padding, natural=True) for reading, width, padding in sides]

    def bytes_of(shape: TileShape) -> int:
        return bytes_in([_outbox(shape, matrix), *(type for panel in panels(shape) for type in panel.types)])

    def has_registers(shape: TileShape) -> bool:
        words = (width / (2 if reading.is_aligned else 1) for reading, width in zip(readings, shape[:2], strict=True))
        return sum(words) * shape.depth <= _MAX_WORDS_AHEAD * shape.invocations

    shape = choose_shape(contraction, filter(has_registers, _shapes(matrix, device.subgroup_size)), device, bytes_of)
    return shape and StagingPlan(contraction, shape, panels(shape), partial(_MatrixSums, shape, matrix, panels(shape)))


def _halves(operand: Operand) -> Operand | None:
    """The operand before it is extended, if it is one `f16` that becomes an `f32`."""
    body = operand.body
    match body.terminator.operands:
        case [Value(definition=Operation(name="arith.extf", operands=[half])) as single] if (
            half.type == F16 and single.type == F32
        ):
            ending = Operation("scf.yield", body.terminator.location, [half])
            return operand._replace(body=Block(body.arguments, [*body.operations[:-1], ending]))
    return None


def _adds_product(contraction: Contraction) -> bool:
    *factors, carried = contraction.step.arguments[len(contraction.dimensions) :]
    match contraction.step.operations:
        case [Operation(name="arith.mulf") as times, Operation(name="arith.addf") as plus, ending]:
            is_sum = set(plus.operands) == {times.result, carried} and ending.operands == plus.results
            return is_sum and set(times.operands) == set(factors) and allows(plus, "reassoc")
    return False


def _adding_initial(contraction: Contraction, memories: Memories) -> Block:
    """`final` for sums that started from nothing."""
    final = contraction.final
    emit = Emitter(final.terminator.location, Block(Value(argument.type) for argument in final.arguments))
    *point, total = emit.block.arguments
    paste(emit, final, [*point, emit.arith("addf", *paste(emit, contraction.initial, point), total)])
    emit.op("scf.yield")
    memories.facts.read(emit.block.operations)
    return emit.block


def _shapes(matrix: MatrixShape, subgroup_size: int | None) -> Iterator[TileShape]:
    for ((down, across, rows, columns), speed), (deep, factor) in product(_SHAPES.items(), _DEPTHS.items()):
        share = rows * matrix.m, columns * matrix.n
        yield TileShape(down * share[0], across * share[1], share, speed * factor, deep * matrix.k, subgroup_size)


def _outbox(shape: TileShape, matrix: MatrixShape) -> MemRefType:
    """Where the sums become scalars again. Each subgroup has room for one matrix."""
    subgroups = shape.sharers[0] * shape.sharers[1]
    return MemRefType((subgroups * matrix.m, matrix.n + LANES), F32, memory_space=Space.WORKGROUP.value)


class _MatrixSums:
    def __init__(
        self, shape: TileShape, matrix: MatrixShape, panels: Sequence[Panel], tile: WorkgroupTile, arrays: Arrays
    ) -> None:
        self.shape, self.matrix, self.panels, self.tile, self.arrays = shape, matrix, panels, tile, arrays
        self.emit = tile.emit
        self.subgroup = self.emit.value("gpu.subgroup_id", [], INDEX)
        self.counts = shape.share[0] // matrix.m, shape.share[1] // matrix.n
        self.type = CooperativeMatrixType((matrix.m, matrix.n), F32, "Subgroup", "MatrixAcc")

    def start(self) -> list[Value]:
        zero = self.emit.value("spvbin.matrix_fill", [self.emit.constant(-0.0, F32)], self.type)
        return [zero] * (self.counts[0] * self.counts[1])

    def advance(self, sums: Sequence[Value], steps: TileSide, count: Value | None) -> list[Value]:
        emit, results = self.emit, list(sums)
        for step in range(0, self.shape.depth, self.matrix.k):
            lefts = [self._load(0, number, step) for number in range(self.counts[0])]
            for column in range(self.counts[1]):
                right = self._load(1, column, step)
                for row, left in enumerate(lefts):
                    at = row * self.counts[1] + column
                    results[at] = emit.value("spvbin.matrix_multiply_add", [left, right, results[at]], self.type)
        return results

    def finish(self, sums: Sequence[Value]) -> None:
        emit, tile, (m, n, _) = self.emit, self.tile, self.matrix
        outbox = tile.memories.allocate(emit, type := _outbox(self.shape, self.matrix))
        quads = n // LANES

        def hand_over(matrix: Value) -> None:
            emit.op("spvbin.matrix_store", [matrix, outbox, emit.arith("muli", self.subgroup, m), emit.constant(0)])

        def one_quad(round: Value, number: Value) -> None:
            line, quad = split(emit, number, quads)
            subgroup, row = split(emit, line, m)
            top, left = self._corner(subgroup)
            down, across = split(emit, round, self.counts[1])
            first = scaled(emit, quad, LANES, scaled(emit, across, n, left))
            columns = [emit.arith("addi", first, lane) for lane in range(LANES)]
            vector = read_row(emit, [outbox, line, emit.arith("muli", quad, LANES)])
            row = emit.arith("addi", row, scaled(emit, down, m, top))
            tile.on_quad(tile.contraction.final, row, columns, [vector], adjacent=True)

        def one_round(round: Value) -> None:
            for number, matrix in enumerate(sums):
                emit.if_(emit.cmpi("eq", round, number), partial(hand_over, matrix))
            barrier(emit)
            count, invocations = map(emit.constant, ((type.shape[0] or 0) * quads, self.shape.invocations))
            emit.for_(tile.invocation, count, invocations, [], partial(one_quad, round))
            barrier(emit)

        repeat(emit, len(sums), one_round)

    def _corner(self, subgroup: Value) -> list[Value]:
        """The first row and column of a subgroup's share."""
        places = split(self.emit, subgroup, self.shape.sharers[1])
        return [self.emit.arith("muli", place, size) for place, size in zip(places, self.shape.share, strict=True)]

    def _load(self, side: int, number: int, step: int) -> Value:
        emit, panel, (m, n, k) = self.emit, self.panels[side], self.matrix
        point = emit.arith("addi", self._corner(self.subgroup)[side], number * self.matrix[side])
        row, column = (point, emit.constant(step)) if panel.rows_are_points else (emit.constant(step), point)
        type = CooperativeMatrixType((k, n) if side else (m, k), F16, "Subgroup", "MatrixB" if side else "MatrixA")
        layout = {"transposed": True} if panel.rows_are_points == bool(side) else {}
        return emit.value("spvbin.matrix_load", [*self.arrays[side], row, column], type, **layout)

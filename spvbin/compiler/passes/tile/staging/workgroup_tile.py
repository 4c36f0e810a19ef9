"""The points of one workgroup's tile, by their rows and columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

from spvbin.abi.types import I1, INDEX, VectorType
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.private import UNROLL, WORKGROUP_ONLY
from spvbin.compiler.passes.tile.band import paste
from spvbin.compiler.passes.tile.contraction import Contraction, Group
from spvbin.compiler.passes.tile.elements import LANES
from spvbin.compiler.passes.tile.vectorize import can_vectorize, vectorize

Indices = dict[int, Value]
"""For some of a contraction's dimensions."""


class Numbering:
    """Numbers the points of a group of dimensions from zero. The numbers are unsigned."""

    def __init__(self, emit: Emitter, group: Group, ends: Mapping[int, Sequence[Value]]) -> None:
        self.emit, self.group = emit, group
        self.lowers = {at: ends[at][0] for at in group}
        self.extents = {at: emit.arith("subi", emit.arith("maxsi", *ends[at]), ends[at][0]) for at in group}
        self.count = reduce(partial(emit.arith, "muli"), self.extents.values())

    def indices(self, number: Value) -> Indices:
        emit, offsets = self.emit, {}
        for at in self.group[:0:-1]:
            rest = emit.arith("divui", number, self.extents[at])
            offsets[at], number = emit.arith("subi", number, emit.arith("muli", rest, self.extents[at])), rest
        return {at: emit.arith("addi", self.lowers[at], offsets.get(at, number)) for at in self.group}

    def clamped(self, number: Value, run: int = 1) -> Value:
        """`number`, unless that many from it on would pass the end."""
        return self.emit.arith("minui", number, self.emit.arith("subi", self.count, run))


class TileSide:
    """The rows or the columns of a tile, or the steps of a chunk."""

    def __init__(self, numbering: Numbering, first: Value, length: int, size: int | None) -> None:
        self.numbering, self.first, self.length = numbering, first, length
        self.is_full = size is not None and size % length == 0
        """Whether no tile reaches past the end."""

    def number(self, offset: Value) -> Value:
        return self.numbering.emit.arith("addi", self.first, offset)

    def has(self, offset: Value) -> Value:
        emit = self.numbering.emit
        return emit.constant(1, I1) if self.is_full else emit.cmpi("ult", self.number(offset), self.numbering.count)

    def at(self, offset: Value) -> Indices:
        return self.numbering.indices(self.number(offset))

    def nearest(self, offset: Value, run: int = 1) -> Indices:
        """Past the end, the last that exist stand in, so that whatever is read for them may be read."""
        number = self.number(offset)
        return self.numbering.indices(number if self.is_full else self.numbering.clamped(number, run))


class WorkgroupTile:
    def __init__(
        self, emit: Emitter, contraction: Contraction, memories: Memories, batch: Indices, sides: Sequence[TileSide]
    ) -> None:
        self.emit, self.contraction, self.memories, self.batch = emit, contraction, memories, batch
        self.rows, self.columns = sides
        self.invocation = emit.value("gpu.thread_id", [], INDEX, dimension="x")

    def arguments(self, count: int, *known: Indices) -> list[Value]:
        """The first `count` indices, for a block that uses only those of the batch and the known ones."""
        indices = reduce(dict.__or__, known, self.batch)
        return [indices.get(at) or self.emit.constant(0) for at in range(count)]

    def point(self, row: Value, column: Value) -> list[Value]:
        return self.arguments(self.contraction.steps[0], self.rows.at(row), self.columns.at(column))

    def on_quad(
        self,
        body: Block,
        row: Value,
        columns: Sequence[Value],
        vectors: Sequence[Value],
        *,
        adjacent: bool,
        then: Callable[[Sequence[Value], int | None], None] = lambda values, lane: None,
    ) -> None:
        """Run `body` for those of four points that exist, each with its lane of `vectors`.

        `then` is given what it yields, and the lane, or None if it yields vectors for all.
        """
        emit, contraction, rank = self.emit, self.contraction, self.contraction.steps[0]
        fastest = contraction.columns.group[-1]
        lanes, wide = {body.arguments[fastest]: LANES}, body.arguments[rank:]
        is_whole = adjacent and (contraction.dimensions[fastest].extent or 1) % LANES == 0

        def together() -> None:
            vector_body = vectorize(body, lanes, self.memories, wide)
            then(paste(emit, vector_body, [*self.point(row, columns[0]), *vectors]), None)

        def alone(lane: int) -> None:
            scalars = [lane_of(emit, vector, lane) for vector in vectors]
            then(paste(emit, body, [*self.point(row, columns[lane]), *scalars]), lane)

        def in_row() -> None:
            if is_whole and can_vectorize(body, lanes, wide):
                emit.if_(self.columns.has(columns[0]), together)
            else:
                for lane, column in enumerate(columns):
                    emit.if_(self.columns.has(column), partial(alone, lane))

        emit.if_(self.rows.has(row), in_row)


def lane_of(emit: Emitter, vector: Value, lane: int) -> Value:
    return emit.value("vector.extract", [vector], vector.typed(VectorType).element, static_position=(lane,))


def split(emit: Emitter, number: Value, radix: int) -> tuple[Value, Value]:
    """The quotient and the remainder by a power of two."""
    return emit.arith("shrui", number, radix.bit_length() - 1), emit.arith("andi", number, radix - 1)


def scaled(emit: Emitter, number: Value, factor: int, offset: Value | int = 0) -> Value:
    return emit.arith("addi", emit.arith("muli", number, factor), offset)


def repeat(
    emit: Emitter, count: Value | int, body: Callable[..., Sequence[Value] | None], carried: Sequence[Value] = ()
) -> list[Value]:
    """A loop from zero. If `count` is a number the driver is asked to unroll it, which it does faster than we would."""
    end = emit.constant(count) if isinstance(count, int) else count
    marks = {UNROLL: True} if isinstance(count, int) else {}
    return emit.for_(emit.constant(0), end, emit.constant(1), carried, body, marks)


def barrier(emit: Emitter) -> None:
    emit.op("gpu.barrier", **{WORKGROUP_ONLY: True})

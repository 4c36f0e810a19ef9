"""Emits a band as tiles: vector code for those inside, and scalar loops for those at an edge."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.passes.loops.accesses import Memories
from spvbin.compiler.passes.loops.alignment import Restatements
from spvbin.compiler.passes.loops.band import Axis, Band, holder_of
from spvbin.compiler.passes.loops.elements import LANES
from spvbin.compiler.passes.loops.integers import all_of, compute, slope
from spvbin.compiler.passes.loops.interior import Assumption, interior
from spvbin.compiler.passes.loops.launch import Workers, deal
from spvbin.compiler.passes.loops.references import references
from spvbin.compiler.passes.loops.registers import keep_in_registers
from spvbin.compiler.passes.loops.tiling import choose_tiling
from spvbin.compiler.passes.loops.unroll import unroll_inner_loops, unroll_short_loops
from spvbin.compiler.passes.loops.vectorize import Tile, can_vectorize, vectorize


class Tiles:
    def __init__(self, band: Band, memories: Memories, vectorize: bool, workgroup_size: tuple[int, ...] | None) -> None:
        self._memories, self._integers = memories, memories.integers
        self._band = self._in_registers(band)
        if vectorize:
            self._band = self._in_registers(self._with_body(self._band, unroll_short_loops(self._band.body)))
        self._assumptions: list[Assumption] = []
        self.tiling = choose_tiling(self._band, self._integers, vectorize, workgroup_size)
        self._fast = self._vector_body() if vectorize else None
        if self._fast is None:
            self.tiling = choose_tiling(self._band, self._integers, False, workgroup_size)

    @property
    def counts(self) -> list[AffineExpr]:
        """The number of tiles along each axis, if it is not empty."""
        ends = ((self._origin(at), axis.upper) for at, axis in enumerate(self._band.axes))
        return [(upper - origin).ceildiv(size) for (origin, upper), size in zip(ends, self.tiling.sizes, strict=True)]

    def emit(self, emit: Emitter, dimensions: Sequence[Sequence[int]], workers: Sequence[Workers]) -> None:
        sizes = self.tiling.sizes
        spans = [_Span(emit, axis, self._origin(at), sizes[at]) for at, axis in enumerate(self._band.axes)]

        def run_tile(numbers: Sequence[Value]) -> None:
            first = [span.start_of(number) for span, number in zip(spans, numbers, strict=True)]
            if (fast := self._fast) is None:
                return _paste(emit, self._band.body, first)
            starts = dict(zip(self._band.body.arguments, first, strict=True))
            tests = [span.is_whole(number) for span, number in zip(spans, numbers, strict=True)]
            tests += [
                assumed.test(emit, starts, dict(zip(starts, sizes, strict=True))) for assumed in self._assumptions
            ]
            emit.if_(all_of(emit, tests), lambda: run_whole(fast, first), lambda: run_points(numbers, first, []))

        def run_whole(body: Block, first: Sequence[Value]) -> None:
            aligned = Restatements(emit, body, {body.arguments[axis] for axis in self.tiling.aligned})
            plain = (lambda: _paste(emit, body, first)) if aligned.tests else None
            emit.if_(all_of(emit, aligned.tests), lambda: _paste(emit, body, first, aligned.values), plain)

        def run_points(numbers: Sequence[Value], first: Sequence[Value], point: list[Value]) -> None:
            if (at := len(point)) == len(spans):
                return _paste(emit, self._band.body, point)

            def run_lane(lane: Value) -> None:
                run_points(numbers, first, [*point, emit.arith("addi", first[at], lane)])

            emit.for_(*spans[at].lanes_of(numbers[at]), emit.constant(1), [], run_lane)

        deal(emit, [span.tile_count for span in spans], dimensions, workers, run_tile)

    def _origin(self, axis: int) -> AffineExpr:
        lower = self._band.axes[axis].lower
        return lower // LANES * LANES if axis in self.tiling.aligned else lower

    def _with_body(self, band: Band, body: Block) -> Band:
        return band.with_body(body, self._integers)

    def _in_registers(self, band: Band) -> Band:
        return self._with_body(band, keep_in_registers(band.body, self._memories))

    def _tile(self, band: Band) -> Tile:
        sizes = self.tiling.sizes
        return {band.body.arguments[axis]: sizes[axis] for axis in reversed(self.tiling.order) if sizes[axis] > 1}

    def _vector_body(self) -> Block | None:
        self._align_stores()
        body, self._assumptions = interior(self._band, set(self._tile(self._band)), self._integers)
        band = self._in_registers(self._with_body(self._band, body))
        if not can_vectorize(band.body, self._tile(band)):
            return None
        band = self._with_body(band, unroll_inner_loops(band.body, self.tiling.unroll, self._walks_a_row))
        return self._with_body(band, vectorize(band.body, self._tile(band), self._memories)).body

    def _walks_a_row(self, loop: Operation) -> bool:
        reads = (r for r in references(loop.body, self._integers) if r.is_buffer and not r.writes)
        return any(reference.runs_along(loop.body.arguments[0]) for reference in reads)

    def _align_stores(self) -> None:
        """Renumber the points, so that a tile that starts at a multiple of four also stores there."""
        band = self._band
        stores = [r.coordinates[-1] for r in references(band.body, self._integers) if r.writes and r.coordinates]
        shifts = [0] * len(band.axes)
        for axis in self.tiling.aligned:
            offsets = (last.terms.get((), 0) for last in stores if slope(last, band.body.arguments[axis]) == 1)
            shifts[axis] = next(offsets, 0) % LANES
        if any(shifts):
            emit = Emitter(band.body.terminator.location, Block(Value(index.type) for index in band.body.arguments))
            point = [emit.arith("subi", index, by) for index, by in zip(emit.block.arguments, shifts, strict=True)]
            _paste(emit, band.body, point)
            emit.op("scf.yield")
            axes = tuple(Axis(lower + by, upper + by) for (lower, upper), by in zip(band.axes, shifts, strict=True))
            self._band = self._with_body(Band(axes, emit.block), emit.block)


class _Span:
    """An axis cut into tiles. It counts from the origin, unsigned, so that nothing overflows near either end."""

    def __init__(self, emit: Emitter, axis: Axis, origin: AffineExpr, size: int) -> None:
        self._emit, self._size = emit, size
        lower, upper, self._origin = (compute(emit, expr) for expr in (*axis, origin))
        self._skipped = emit.arith("subi", lower, self._origin)
        self._length = emit.arith("subi", emit.arith("maxsi", upper, lower), self._origin)
        self.tile_count = emit.arith("ceildivui", self._length, size)
        self._ragged_start = (axis.lower - origin).constant != 0
        self._ragged_end = size > 1 and ((axis.upper - origin) % size).constant != 0

    def start_of(self, tile: Value) -> Value:
        return self._emit.arith("addi", self._origin, self._emit.arith("muli", tile, self._size))

    def is_whole(self, tile: Value) -> Value:
        emit, tests = self._emit, []
        if self._ragged_start:
            tests.append(emit.cmpi("uge", emit.arith("muli", tile, self._size), self._skipped))
        if self._ragged_end:
            tests.append(emit.cmpi("ult", tile, emit.arith("divui", self._length, self._size)))
        return all_of(emit, tests)

    def lanes_of(self, tile: Value) -> tuple[Value, Value]:
        """The range of the tile's lanes that lie on the axis."""
        emit, first, end = self._emit, self._emit.constant(0), self._emit.constant(self._size)
        if self._ragged_start:
            first = emit.select(emit.cmpi("eq", tile, 0), self._skipped, first)
        if self._ragged_end:
            end = emit.arith("minui", emit.arith("subi", self._length, emit.arith("muli", tile, self._size)), end)
        return first, end


def _paste(emit: Emitter, body: Block, point: Sequence[Value], restated: dict[Value, Value] | None = None) -> None:
    _Paster(emit, body, restated or {}).inline(body, point)


class _Paster(Rewriter):
    def __init__(self, emit: Emitter, body: Block, restated: dict[Value, Value]) -> None:
        super().__init__(holder_of(body))
        self.block, self.restated = emit.block, restated

    def __getitem__(self, old: Value) -> Value:
        return self.restated.get(old) or super().__getitem__(old)

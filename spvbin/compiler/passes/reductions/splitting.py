"""Spreads a loop that accumulates over the grid, where the points around it are too few to fill that.

    scf.for %p {                           scf.for %p, %chunk { %partial[%p, %chunk] = the sum over that chunk }
      %sum = scf.for %i { ... }     ->     scf.for %p {
      use(%sum)                              %sum = scf.for %chunk { ... %partial[%p, %chunk] }
    }                                        use(%sum)
                                           }

A scan takes three stages: each chunk's partial result, a scan of those, and each chunk again from its own start.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX, Type
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.accumulators import has_effect
from spvbin.compiler.analysis.dependence import COMMUTING
from spvbin.compiler.analysis.nests import is_heavy, iterations
from spvbin.compiler.analysis.uniformity import controls
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in, used_in
from spvbin.compiler.ir.effects import LOOPS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr, compute
from spvbin.compiler.ir.paths import Path, paths
from spvbin.compiler.ir.private import PARALLEL
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.cells import load_scalar, store_scalar, stored_type
from spvbin.compiler.passes.reductions import partials
from spvbin.compiler.passes.reductions.chunks import Chunks, Number, Sizes, choose_chunks
from spvbin.compiler.passes.reductions.promotion import with_carried_accumulators
from spvbin.compiler.passes.reductions.sharing import SharedLoop, can_share
from spvbin.compiler.passes.tile.band import Axis, Band, holder_of, paste

Stage = Callable[[Emitter], Sequence[Value]]
"""Emits some nests. Only those of a band without axes give values."""


class _Split(NamedTuple):
    shared: SharedLoop
    path: Path
    """It leads through branches alone."""
    needs: set[Operation]
    """What comes before the loop, and is repeated wherever a part of it runs."""
    chunks: Chunks


def split_loops(band: Band, memories: Memories, sizes: Sizes, enabled: Number = 1) -> Stage | None:
    """`sizes` gets the temporaries and their lengths, which are zero unless the nests are `enabled`."""
    if not any(map(is_heavy, band.body.operations)):
        return None
    band = with_carried_accumulators(source := band, memories)
    splits: dict[Operation, _Split] = {}
    for loop, path in paths(band.body, lambda op: op.name == "scf.if"):
        chunks = choose_chunks(loop, band, sizes) if loop.name == "scf.for" and is_heavy(loop) else None
        shared = chunks and can_share(loop, memories)
        if chunks and shared and (needs := _needs(path, shared, splits, memories)) is not None:
            splits[loop] = _Split(shared, path, needs, chunks)
    if not any(split.shared.accumulators for split in splits.values()):
        return None
    worth = reduce(partial(sizes, "maxsi"), (split.chunks.are_worthwhile for split in splits.values()))
    whole = source.with_body(source.body, memories.facts)
    stages = _Stager(band, splits, memories, sizes, sizes("minsi", worth, enabled)).stages()

    def emit_stages(emit: Emitter) -> Sequence[Value]:
        return [stage(emit) for stage in stages][-1]

    if isinstance(worth, int):
        return emit_stages
    return lambda emit: emit.if_(emit.cmpi("sgt", worth, 0), partial(emit_stages, emit), partial(as_loops, whole, emit))


def as_loops(band: Band, emit: Emitter) -> Sequence[Value]:
    """A copy of the band as a nest."""

    def nest(*point: Value) -> Sequence[Value]:
        if len(point) == len(band.axes):
            return paste(emit, band.body, point)
        lower, upper = ends[len(point)]
        emit.for_(lower, upper, emit.constant(1), [], partial(nest, *point))
        loop = emit.block.operations[-1]
        loop.attributes[PARALLEL], ForLoop.of(loop).counter.name = True, band.body.arguments[len(point)].name
        return []

    ends = [(compute(emit, axis.lower), compute(emit, axis.upper)) for axis in band.axes]
    return nest()


def _needs(
    path: Path, shared: SharedLoop, earlier: dict[Operation, _Split], memories: Memories
) -> set[Operation] | None:
    """None if the loop may not run ahead of the rest of the body, or needs too much of it."""
    loop, before = path[-1][1], [op for block, last in path for op in block.operations[: block.operations.index(last)]]
    wanted = used_in([loop]).union(*(op.operands for _, op in path))
    needs = set()
    for op in reversed(before):
        if not wanted.isdisjoint(op.results):
            needs.add(op)
            wanted |= {operand for inner in _unsplit([op], earlier) for operand in inner.operands}
    repeated = list(_unsplit(needs, earlier))
    if any(has_effect(op) or (op.name in LOOPS and is_heavy(op)) for op in repeated):
        return None
    own = defined_in([loop])
    if any(a.writes and a.memories & memories.private and a.origin not in own for a in memories.accesses([loop])):
        return None
    moved = _uses([*loop.walk(), *repeated], memories)
    early = _only_start(path, needs) if shared.is_scan else set()
    for memory, way in _uses(_unsplit((op for op in before if op not in early), earlier), memories):
        if any(memory == other and (way != its or way == "write") for other, its in moved):
            return None
    return needs


def _only_start(path: Path, needs: set[Operation]) -> set[Operation]:
    """What only gives a loop its initial values. A scan is done with those before its effects begin."""
    block, loop = path[-1]
    at = block.operations.index(loop)
    wanted = used_in([*loop.body.operations, *block.operations[at + 1 :]]).union(controls(loop))
    found = set()
    for op in reversed(block.operations[:at]):
        if op in needs and wanted.isdisjoint(op.results):
            found.add(op)
        else:
            wanted |= used_in([op])
    return found


def _unsplit(operations: Iterable[Operation], splits: dict[Operation, _Split]) -> Iterator[Operation]:
    for op in operations:
        if op not in splits:
            yield op
            yield from _unsplit((inner for block in op.blocks for inner in block.operations), splits)


def _uses(operations: Iterable[Operation], memories: Memories) -> set[tuple[Memory, str]]:
    """Each memory, with `read`, `write`, or the kind of an update that commutes with its like."""
    operations = list(operations)
    used = {operand for op in operations for operand in op.operands}
    uses = set()
    for op, memories_of, writes, *_ in memories.accesses(op for op in operations if not op.regions or has_effect(op)):
        commutes = op.get("kind") in COMMUTING and used.isdisjoint(op.results)
        uses |= {(memory, op["kind"] if commutes else "write" if writes else "read") for memory in memories_of}
    return uses


class _Table(NamedTuple):
    """Temporaries that hold a state for each point, or for each chunk of each point."""

    arrays: Sequence[Value]
    types: Sequence[Type]

    def load(self, emit: Emitter, place: Sequence[Value]) -> list[Value]:
        return [load_scalar(emit, type, array, *place) for array, type in zip(self.arrays, self.types, strict=True)]

    def store(self, emit: Emitter, place: Sequence[Value], state: Sequence[Value]) -> None:
        for array, value in zip(self.arrays, state, strict=False):
            store_scalar(emit, value, array, *place)


class _Copier(Rewriter):
    """Copies parts of a band's body, with something else in place of each loop that has been split."""

    def __init__(self, band: Band, replacements: dict[Operation, Callable[[_Copier], Sequence[Value]]]) -> None:
        super().__init__(holder_of(band.body))
        self.replacements = replacements
        self.block.arguments = [Value(INDEX, index.name) for index in band.body.arguments]
        self.bind(band.body.arguments, self.block.arguments)
        pairs = zip(self.block.arguments, band.axes, strict=True)
        self.place = [compute(self, as_expr(index) - axis.lower) for index, axis in pairs]

    def rewrite(self, op: Operation) -> Replacement:
        return self.replacements[op](self)[: len(op.results)] if op in self.replacements else self.copy(op).results

    def lead_up(self, path: Path, needs: set[Operation], then: Callable[[], None], *, runs: bool = False) -> None:
        """With `runs`, the loop at the end is known not to be empty. A test of that would hide a product."""
        (block, last), *rest = path
        self.visit(op for op in block.operations if op in needs)
        self.location = last.location
        if not rest:
            return then()
        condition, go_on = self[last.condition], partial(self.lead_up, tuple(rest), needs, then, runs=runs)
        if rest[0][0] is not last.body:
            self.if_(self.arith("xori", condition, 1), go_on)
        elif runs and _tests_entry(last, ForLoop.of(path[-1][1])):
            go_on()
        else:
            self.if_(condition, go_on)


def _tests_entry(branch: Operation, loop: ForLoop) -> bool:
    test = branch.condition.made_by("arith.cmpi")
    return test is not None and test["predicate"] == "slt" and test.operands == [loop.lower, loop.upper]


class _Stager:
    def __init__(
        self, band: Band, splits: dict[Operation, _Split], memories: Memories, sizes: Sizes, enabled: Number
    ) -> None:
        self.band, self.splits, self.memories, self.sizes, self.enabled = band, splits, memories, sizes, enabled
        self.replacements: dict[Operation, Callable[[_Copier], Sequence[Value]]] = {}
        self.goes_on = any(split.chunks.leave_long_loops for split in splits.values())

    def stages(self) -> list[Stage]:
        stages, last = [], list(self.splits)[-1]
        for loop, split in self.splits.items():
            stages += _LoopStager(self, split).stages(is_last=loop is last)
        rest = _Copier(self.band, self.replacements)
        rest.visit(self.band.body.operations)
        return [*stages, self.stage(rest, self.band.axes)]

    def stage(self, copier: _Copier, axes: Sequence[Axis]) -> Stage:
        band = Band(tuple(axes), copier.block).with_body(copier.block, self.memories.facts)
        further = split_loops(band, self.memories, self.sizes, self.enabled) if self.goes_on else None
        is_empty = band.axes and not any(
            iterations(op) or any(map(has_effect, op.walk())) for op in band.body.operations
        )
        return further or ((lambda _: []) if is_empty else partial(as_loops, band))

    def table(self, types: Sequence[Type], name: str, chunks: Chunks | None = None) -> _Table:
        sizes = self.sizes
        shape = [sizes.room_for(axis.lower, axis.upper) or 0 for axis in self.band.axes]
        if chunks:
            shape.insert(0 if chunks.are_outermost else len(shape), chunks.room)
        if shape and isinstance(self.enabled, Value):
            shape[0] = sizes("muli", shape[0], self.enabled)
        static = tuple(size if isinstance(size, int) else None for size in shape)
        dynamic = [size for size in shape if isinstance(size, Value)]
        arrays = [
            self.memories.allocate(sizes.emit, MemRefType(static, stored_type(type)), dynamic, scratch=True)
            for type in types
        ]
        for array in arrays:
            array.name = name
        return _Table(arrays, types)


class _LoopStager:
    def __init__(self, stager: _Stager, split: _Split) -> None:
        self.stager, self.split, self.chunks, self.sizes = stager, split, split.chunks, stager.sizes
        self.loop, self.parts = split.shared.loop, ForLoop.of(split.shared.loop)
        self.accumulators = partials.add_ranks(self.loop, split.shared.accumulators, lambda rule: rule.takes_ties)
        self.types = [argument.type for argument in self.loop.body.arguments[1:]]
        self.partials = stager.table(self.types, "partial_results", self.chunks)

    def stages(self, is_last: bool) -> list[Stage]:
        is_scan, body = self.split.shared.is_scan, self.loop.body
        stages = [self._for_chunks(partial(self._reduce_chunk, partials.without_effects(body) if is_scan else body))]
        if not self.types or (is_last and not is_scan):
            self.stager.replacements[self.loop] = self._total
            return stages
        totals = self.stager.table(self.types[: len(self.loop.results)], "totals")
        copier = _Copier(self.stager.band, self.stager.replacements)
        self._lead_up(copier, lambda: totals.store(copier, copier.place, self._total(copier)))
        stages.append(self.stager.stage(copier, self.stager.band.axes))
        stages += [self._for_chunks(self._finish_chunk)] if is_scan else []
        self.stager.replacements[self.loop] = lambda copier: totals.load(copier, copier.place)
        return stages

    def _lead_up(self, copier: _Copier, then: Callable[[], None], *, runs: bool = False) -> None:
        copier.lead_up(self.split.path, self.split.needs, then, runs=runs)
        copier.op("scf.yield")

    def _for_chunks(self, work: Callable[[_Copier, Value], None]) -> Stage:
        copier = _Copier(self.stager.band, self.stager.replacements)
        copier.block.arguments.insert(0, chunk := Value(INDEX, "chunk"))
        self._lead_up(copier, lambda: work(copier, chunk), runs=True)  # An empty loop has no chunk.
        return self.stager.stage(
            copier, [Axis(AffineExpr(), AffineExpr.of(self.chunks.number)), *self.stager.band.axes]
        )

    def _place(self, copier: _Copier, chunk: Value) -> list[Value]:
        return [chunk, *copier.place] if self.chunks.are_outermost else [*copier.place, chunk]

    def _initial(self, copier: _Copier) -> list[Value]:
        return partials.with_ranks(copier, [copier[value] for value in self.parts.initial], self.loop.body)

    def _reduce_chunk(self, body: Block, copier: _Copier, chunk: Value) -> None:
        start = partials.starting_state(copier, self.accumulators, self._initial(copier))
        self.partials.store(copier, self._place(copier, chunk), self._run_chunk(copier, body, chunk, start))

    def _finish_chunk(self, copier: _Copier, chunk: Value) -> None:
        self._run_chunk(copier, self.loop.body, chunk, self.partials.load(copier, self._place(copier, chunk)))

    def _run_chunk(self, copier: _Copier, body: Block, chunk: Value, state: Sequence[Value]) -> Sequence[Value]:
        total, length, *_ = self.chunks
        passed = copier.arith("muli", chunk, length)
        trips = copier.constant(length) if isinstance(length, int) else length
        if length != 1 and not (isinstance(total, int) and isinstance(length, int) and total % length == 0):
            left = copier.arith("subi", copier.constant(total) if isinstance(total, int) else total, passed)
            trips = copier.arith("minsi", trips, left)
        first = copier.arith("addi", copier[self.parts.lower], passed)

        def iterate(number: Value, *state: Value) -> Sequence[Value]:
            return copier.inline(body, [copier.arith("addi", first, number), *state])

        results = copier.for_(copier.constant(0), trips, copier.constant(1), state, iterate)
        partials.mark_like(copier.block.operations[-1], self.loop)
        return results

    def _total(self, copier: _Copier) -> Sequence[Value]:
        """A scan leaves, in place of each partial result, the total of those before it."""

        def add_chunk(chunk: Value, *total: Value) -> Sequence[Value]:
            part = self.partials.load(copier, place := self._place(copier, chunk))
            if self.split.shared.is_scan:
                self.partials.store(copier, place, total)
            return partials.by_accumulator(self.accumulators, partial(partials.combine_in_order, copier), total, part)

        count = copier.constant(count) if isinstance(count := self.chunks.number, int) else count
        return copier.for_(copier.constant(0), count, copier.constant(1), self._initial(copier), add_chunk)

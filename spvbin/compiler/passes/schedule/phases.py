"""Runs a function on one workgroup: parallel loops by all of its invocations, with barriers between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.ir.core import Operation, Value, defined_in
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.passes.schedule.parallel_axes import BRANCHES_AND_LOOPS, BandSearch, find_band, is_heavy
from spvbin.compiler.passes.schedule.reductions import Reduction, accumulate_in_cells, combine_cells
from spvbin.compiler.passes.tile.band import simplify_block
from spvbin.compiler.passes.tile.distribution import Workers

FEW_POINTS = 8
"""A loop with fewer, such as one over colour channels, gives way to wider ones inside it."""


class _SharedLoop(NamedTuple):
    setup: list[Operation]
    search: BandSearch
    reductions: Sequence[Reduction]


class Phases:
    """Splits operations into phases, of three kinds.

    A parallel loop is shared out. What else writes is left to one invocation, the leader. All the rest is repeated
    by everyone, so that all take the same branches and meet at the same barriers.
    """

    def __init__(self, operations: Sequence[Operation], memories: Memories) -> None:
        self.operations = operations
        self.memories = memories
        self.shared: dict[Operation, _SharedLoop] = {}
        self.holders: set[Operation] = set()
        """The loops and branches that have shared loops inside."""
        self.worthwhile = self._find_loops(operations) and self._can_share(operations)

    @property
    def width(self) -> float:
        """The most points that a shared loop has."""
        return max((loop.search.band.points for loop in self.shared.values()), default=0)

    def _find_loops(self, operations: Sequence[Operation]) -> bool:
        for op in filter(is_heavy, operations):
            shared = self._share(op) if op.name == "scf.for" else None
            narrow = not shared or shared.search.band.points < FEW_POINTS
            if narrow and op.name in BRANCHES_AND_LOOPS and sum(self._find_loops(b.operations) for b in op.blocks):
                self.holders.add(op)
            elif shared:
                self.shared[op] = shared
        return any(op in self.shared or op in self.holders for op in operations)

    def _share(self, loop: Operation) -> _SharedLoop | None:
        setup, operations, reductions = Emitter(loop.location), [loop], list[Reduction]()
        if loop.results:
            if not (found := accumulate_in_cells(loop, setup, self.memories)):
                return None
            operations, reductions = simplify_block(found[0]).operations[:-1], found[1]
            self.memories.facts.read(operations)
        search = find_band(operations, self.memories, setup)
        return _SharedLoop(setup.block.operations, search, reductions) if search.band.axes else None

    def _can_share(self, operations: Sequence[Operation]) -> bool:
        """Private memory cannot pass from phase to phase, and neither can the leader's memrefs."""
        for op in operations:
            if op in self.holders:
                if not all(self._can_share(block.operations) for block in op.blocks):
                    return False
            elif writes := [access for access in self.memories.accesses([op]) if access.writes]:
                own = defined_in([op])
                private = (self.memories.private & access.memories for access in writes if access.origin not in own)
                if any(private) or any(isinstance(result.type, MemRefType) for result in op.results):
                    return False
        return True


class PhaseEmitter:
    """Moves phases into `emit`, in place, with a barrier only where one depends on another since the last barrier."""

    def __init__(
        self, emit: Emitter, phases: Phases, workers: Workers, emit_band: Callable[[BandSearch], None]
    ) -> None:
        self._emit, self._phases, self._workers, self._emit_band = emit, phases, workers, emit_band
        self._since: set[tuple[Memory, bool, bool]] = set()
        """Each memory, whether it was written, and whether that was the leader's doing."""

    def run(self, operations: Sequence[Operation]) -> None:
        for op in operations:
            self._emit.location = op.location
            if op in self._phases.holders:
                self._enter(op)
                continue
            reads, writes = self._phases.memories.touched(op)
            shared = self._phases.shared.get(op)
            self._begin(reads, writes, by_leader=bool(writes) and not shared)
            if shared:
                self._share(shared)
            elif writes:
                self._leave_to_leader(op)
            else:
                self._emit.append(op)

    def _enter(self, holder: Operation) -> None:
        self._synchronize()
        for block in holder.blocks:
            *body, terminator = block.operations
            block.operations = []
            with self._emit.inside(block):
                self.run(body)
                self._synchronize()
                self._emit.append(terminator)
        self._emit.append(holder)

    def _share(self, loop: _SharedLoop) -> None:
        self._emit.block.operations += loop.setup
        self._emit_band(loop.search)
        for reduction in loop.reductions:
            combine_cells(self._emit, reduction)

    def _leave_to_leader(self, op: Operation) -> None:
        """Its results reach the others through workgroup memory."""
        emit, wanted = self._emit, op.results
        op.set_results([Value(result.type) for result in wanted])
        types = (MemRefType((), result.type, memory_space=Space.WORKGROUP.value) for result in wanted)
        cells = [emit.grouped("memref.alloc", [[], []], [type]).result for type in types]

        def run() -> None:
            for result, cell in zip(emit.append(op).results, cells, strict=True):
                emit.op("memref.store", [result, cell])

        emit.if_(emit.cmpi("eq", self._workers.number, 0), run)
        if cells:
            emit.op("gpu.barrier")
            self._since = {(cell, False, False) for cell in cells}
        for result, cell in zip(wanted, cells, strict=True):
            emit.op("memref.load", [cell]).set_results([result])

    def _begin(self, reads: set[Memory], writes: set[Memory], by_leader: bool) -> None:
        clashes = (was_leader for m, written, was_leader in self._since if m in writes or (written and m in reads))
        if not all(was_leader and by_leader for was_leader in clashes):
            self._synchronize()
        self._since.update((memory, memory in writes, by_leader) for memory in reads | writes)

    def _synchronize(self) -> None:
        if self._since:
            self._emit.op("gpu.barrier")
            self._since = set()

"""Runs a function on one workgroup: parallel loops by all of its invocations, with barriers between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import size_bytes
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.passes.loops.accesses import Memories, Memory, defined_in
from spvbin.compiler.passes.loops.axes import BRANCHES_AND_LOOPS, find_band, is_heavy
from spvbin.compiler.passes.loops.band import Band, give, tidy
from spvbin.compiler.passes.loops.launch import Workers
from spvbin.compiler.passes.loops.reductions import Reduction, accumulate_in_cells, combine, publish

FEW_POINTS = 8
"""A loop with fewer, such as one over colour channels, gives way to wider ones inside it."""

_MAX_REDUCTION_BYTES = 8192
"""Half of the workgroup memory that every Vulkan device has."""


class _SharedLoop(NamedTuple):
    setup: list[Operation]
    band: Band
    reductions: Sequence[Reduction]


class Phases:
    """Splits operations into phases, of three kinds.

    A parallel loop is shared out. What else writes is left to one invocation, the leader. All the rest is repeated
    by everyone, so that all take the same branches and meet at the same barriers.
    """

    def __init__(self, operations: Sequence[Operation], memories: Memories, invocations: int) -> None:
        self.operations = operations
        self.memories = memories
        self.shared: dict[Operation, _SharedLoop] = {}
        self.holders: set[Operation] = set()
        """The loops and branches that have shared loops inside."""
        self._spare_bytes = _MAX_REDUCTION_BYTES // invocations
        self.worthwhile = self._find_loops(operations) and self._can_share(operations)

    @property
    def width(self) -> float:
        """The most points that a shared loop has."""
        return max((loop.band.points for loop in self.shared.values()), default=0)

    def _find_loops(self, operations: Sequence[Operation]) -> bool:
        for op in filter(is_heavy, operations):
            shared = self._share(op) if op.name == "scf.for" else None
            narrow = not shared or shared.band.points < FEW_POINTS
            if narrow and op.name in BRANCHES_AND_LOOPS and sum(self._find_loops(b.operations) for b in op.blocks):
                self.holders.add(op)
            elif shared:
                self.shared[op] = shared
        return any(op in self.shared or op in self.holders for op in operations)

    def _share(self, loop: Operation) -> _SharedLoop | None:
        setup, operations, reductions = Emitter(loop.location), [loop], list[Reduction]()
        if loop.results:
            if not (found := accumulate_in_cells(loop, setup)):
                return None
            self._spare_bytes -= sum(size_bytes(result.type) for result in loop.results)
            if self._spare_bytes < 0:
                return None
            operations, reductions = tidy(found[0]).operations[:-1], found[1]
            self.memories.integers.read(operations)
            self.memories.note_written(reduction.cell for reduction in reductions)
        band = find_band(operations, self.memories, setup).band
        return _SharedLoop(setup.block.operations, band, reductions) if band.axes else None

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


class Schedule:
    """Moves phases into `emit`, with a barrier only where one depends on another since the last barrier."""

    def __init__(self, emit: Emitter, phases: Phases, workers: Workers, emit_band: Callable[[Band], None]) -> None:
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
        self._meet()
        for block in holder.blocks:
            *body, terminator = block.operations
            block.operations = []
            with self._emit.inside(block):
                self.run(body)
                self._meet()
                self._emit.append(terminator)
        self._emit.append(holder)

    def _share(self, loop: _SharedLoop) -> None:
        self._emit.block.operations += loop.setup
        self._emit_band(loop.band)
        parts = [publish(self._emit, reduction, self._workers) for reduction in loop.reductions]
        self._hand_over(parts)
        for reduction, memory in zip(loop.reductions, parts, strict=True):
            combine(self._emit, reduction, memory, self._workers)

    def _leave_to_leader(self, op: Operation) -> None:
        """Its results reach the others through workgroup memory."""
        emit, wanted = self._emit, op.results
        give(op, [Value(result.type) for result in wanted])
        types = (MemRefType((), result.type, memory_space=Space.WORKGROUP.value) for result in wanted)
        cells = [emit.grouped("memref.alloc", [[], []], [type]).result for type in types]

        def run() -> None:
            for result, cell in zip(emit.append(op).results, cells, strict=True):
                emit.op("memref.store", [result, cell])

        emit.if_(emit.cmpi("eq", self._workers.number, 0), run)
        self._hand_over(cells)
        for result, cell in zip(wanted, cells, strict=True):
            give(emit.op("memref.load", [cell]), [result])

    def _hand_over(self, memories: Sequence[Value]) -> None:
        """Workgroup memory has just been written, and everyone is about to read it."""
        if memories:
            self._emit.op("gpu.barrier")
            self._since = {(memory, False, False) for memory in memories}

    def _begin(self, reads: set[Memory], writes: set[Memory], by_leader: bool) -> None:
        clashes = (was_leader for m, written, was_leader in self._since if m in writes or (written and m in reads))
        if not all(was_leader and by_leader for was_leader in clashes):
            self._meet()
        self._since.update((memory, memory in writes, by_leader) for memory in reads | writes)

    def _meet(self) -> None:
        if self._since:
            self._emit.op("gpu.barrier")
            self._since = set()

"""Runs a function on one workgroup: parallel loops by all of its invocations, with barriers between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.passes.loops.accesses import Memories, Memory, defined_in
from spvbin.compiler.passes.loops.axes import BRANCHES_AND_LOOPS, find_band, is_heavy
from spvbin.compiler.passes.loops.band import Band


class Phases:
    """Splits operations into phases, of three kinds.

    A parallel loop is shared out. What else writes is left to one invocation, the leader. All the rest is repeated
    by everyone, so that all take the same branches and meet at the same barriers.
    """

    def __init__(self, operations: Sequence[Operation], memories: Memories) -> None:
        self._operations = operations
        self._memories = memories
        self._bands: dict[Operation, tuple[Block, Band]] = {}
        self._holders: set[Operation] = set()
        self.worthwhile = self._find_bands(operations) and self._can_share(operations)

    def _find_bands(self, operations: Sequence[Operation]) -> bool:
        for op in filter(is_heavy, operations):
            if op.name == "scf.for" and not op.results:
                setup = Emitter(op.location)
                band, _ = find_band([op], self._memories, setup)
                if band.axes:
                    self._bands[op] = setup.block, band
                    continue
            if op.name in BRANCHES_AND_LOOPS and sum(self._find_bands(block.operations) for block in op.blocks):
                self._holders.add(op)
        return any(op in self._bands or op in self._holders for op in operations)

    def _can_share(self, operations: Sequence[Operation]) -> bool:
        """Private memory cannot pass from phase to phase, and neither can the leader's memrefs."""
        for op in operations:
            if op in self._holders:
                if not all(self._can_share(block.operations) for block in op.blocks):
                    return False
            elif writes := [access for access in self._memories.accesses([op]) if access.writes]:
                own = defined_in([op])
                private = (self._memories.private.intersection(w.memories) for w in writes if w.origin not in own)
                if any(private) or any(isinstance(result.type, MemRefType) for result in op.results):
                    return False
        return True

    def emit(self, emit: Emitter, leader: Value, share: Callable[[Band], None]) -> None:
        """Move the operations into `emit`. `share` emits a band for the whole workgroup."""
        self._schedule(self._operations, _Barriers(emit), leader, share)

    def _schedule(
        self, operations: Sequence[Operation], barriers: _Barriers, leader: Value, share: Callable[[Band], None]
    ) -> None:
        emit = barriers.emit
        for op in operations:
            emit.location = op.location
            reads, writes = self._memories.touched(op)
            if op in self._holders:
                barriers.meet()
                for block in op.blocks:
                    *body, terminator = block.operations
                    block.operations = []
                    with emit.inside(block):
                        self._schedule(body, barriers, leader, share)
                        barriers.meet()
                        emit.append(terminator)
                emit.append(op)
            elif op in self._bands:
                barriers.before(reads, writes)
                setup, band = self._bands[op]
                emit.block.operations += setup.operations
                share(band)
            elif writes:
                barriers.before(reads, writes, by_leader=True)
                _leave_to_leader(op, barriers, leader)
            else:
                barriers.before(reads, writes)
                emit.append(op)


class _Barriers:
    """Emits a barrier only where a phase depends on one since the last barrier."""

    def __init__(self, emit: Emitter) -> None:
        self.emit = emit
        self._since: set[tuple[Memory, bool, bool]] = set()
        """Each memory, whether it was written, and whether that was the leader's doing."""

    def before(self, reads: set[Memory], writes: set[Memory], by_leader: bool = False) -> None:
        for memory, written, was_leader in self._since:
            if (memory in writes or (written and memory in reads)) and not (by_leader and was_leader):
                self.meet()
                break
        self._since.update((memory, memory in writes, by_leader) for memory in reads | writes)

    def meet(self) -> None:
        if self._since:
            self.emit.op("gpu.barrier")
            self._since = set()


def _leave_to_leader(op: Operation, barriers: _Barriers, leader: Value) -> None:
    """Its results reach the others through workgroup memory."""
    emit, wanted = barriers.emit, op.results
    op.results = [Value(result.type, definition=op) for result in wanted]
    types = (MemRefType((), result.type, memory_space=Space.WORKGROUP.value) for result in wanted)
    cells = [emit.grouped("memref.alloc", [[], []], [type]).result for type in types]

    def run() -> None:
        for result, cell in zip(emit.append(op).results, cells, strict=True):
            emit.op("memref.store", [result, cell])

    emit.if_(leader, run)
    if cells:
        barriers.meet()
        barriers.before(set(cells), set())
    for result, cell in zip(wanted, cells, strict=True):
        result.definition = emit.op("memref.load", [cell])
        result.definition.results = [result]

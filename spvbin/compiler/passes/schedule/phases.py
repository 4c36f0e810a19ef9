"""Runs code on one team: its parallel loops by all the invocations together, with barriers between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.ir.accessors import trip_count
from spvbin.compiler.ir.core import Operation, Value, defined_in
from spvbin.compiler.ir.effects import BRANCHES_AND_LOOPS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.passes.arithmetic.teams import Exchange, Team
from spvbin.compiler.passes.reductions.rounds import share
from spvbin.compiler.passes.reductions.sharing import SharedLoop, can_share, reads_along_rows
from spvbin.compiler.passes.schedule.parallel_axes import BandSearch, find_band
from spvbin.compiler.passes.tile.tiling import WORKGROUP_INVOCATIONS

FEW_POINTS = 8
"""A loop with fewer, such as one over colour channels, gives way to wider ones inside it."""


class _SharedBand(NamedTuple):
    setup: list[Operation]
    search: BandSearch


class Phases:
    """Splits operations into phases, of three kinds.

    A loop that is parallel, but for its accumulators, is shared out. What else writes is left to one invocation, the
    leader. All the rest is repeated by everyone, so that all take the same branches and meet at the same barriers.

    A parallel nest is shared as a band, unless it is `by_rows`: then the loops that walk along rows are.
    """

    def __init__(self, operations: Sequence[Operation], memories: Memories, *, by_rows: bool = False) -> None:
        self.operations, self.memories, self._by_rows = operations, memories, by_rows
        self.shared: dict[Operation, SharedLoop | _SharedBand] = {}
        self.holders: set[Operation] = set()
        """The loops and branches that have shared loops inside."""
        self.serial: set[Operation] = set()
        """The heavy operations that are neither."""
        self.worthwhile = self._find_loops(operations) and self._can_share(operations)

    @property
    def width(self) -> float:
        """The most points that a shared loop has."""
        return max(map(self._points, self.shared.values()), default=0)

    @property
    def exchange_bytes(self) -> int:
        """The most workgroup memory that each invocation needs, for partial results and for those of the leader."""
        loops = [loop for loop in self.shared.values() if isinstance(loop, SharedLoop)]
        blocks = [self.operations, *(block.operations for op in self.holders for block in op.blocks)]
        alone = (op for block in blocks for op in block if op not in self.shared and op not in self.holders)
        led = ([result.type for result in op.results] for op in alone if self.memories.touched(op)[1])
        return Exchange.bytes_for(chain(led, *(loop.exchanges() for loop in loops)))

    def _points(self, shared: SharedLoop | _SharedBand) -> float:
        return shared.points(self.memories.facts) if isinstance(shared, SharedLoop) else shared.search.band.points

    def _find_loops(self, operations: Sequence[Operation]) -> bool:
        for op in filter(is_heavy, operations):
            shared = self._share(op) if op.name == "scf.for" else None
            looks_inside = op.name in BRANCHES_AND_LOOPS and (not shared or self._gives_way(shared))
            if looks_inside and sum(self._find_loops(block.operations) for block in op.blocks):
                self.holders.add(op)
                continue
            self.serial.difference_update(op.walk())
            if shared:
                self.shared[op] = shared
            else:
                self.serial.add(op)
        return any(op in self.shared or op in self.holders for op in operations)

    def _share(self, loop: Operation) -> SharedLoop | _SharedBand | None:
        if loop.results or self._by_rows:
            return can_share(loop, self.memories)
        search = find_band([loop], self.memories, setup := Emitter(loop.location))
        return _SharedBand(setup.block.operations, search) if search.band.axes else None

    def _gives_way(self, shared: SharedLoop | _SharedBand) -> bool:
        """Whether the loops inside it are better to share."""
        if (points := self._points(shared)) < FEW_POINTS or isinstance(shared, _SharedBand):
            return points < FEW_POINTS
        inner = [op for op in shared.loop.body.walk() if op.name == "scf.for" and is_heavy(op)]
        if self._by_rows:
            return any(reads_along_rows(loop, self.memories.facts) for loop in inner)
        return points < WORKGROUP_INVOCATIONS and any((trip_count(loop) or points + 1) > points for loop in inner)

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
    """Moves phases to a team, in place, with a barrier only where one depends on another since the last barrier."""

    def __init__(
        self, team: Team, phases: Phases, emit_band: Callable[[BandSearch], None] | None = None, *, vectorize: bool
    ) -> None:
        self._emit, self._phases, self._team, self._emit_band = team.emit, phases, team, emit_band
        keep = emit_band is None and len(phases.shared) > 1
        self._share_loop = partial(share, team, memories=phases.memories, vectorize=vectorize, keep=keep)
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
            if isinstance(shared, SharedLoop):
                self._emit.alias(op.results, self._share_loop(shared))
            elif shared and self._emit_band:
                self._emit.block.operations += shared.setup
                self._emit_band(shared.search)
            elif writes:
                self._leave_to_leader(op)
            else:
                self._emit.append(op)

    def synchronize(self) -> None:
        if self._since:
            self._emit.op("gpu.barrier")
            self._since = set()

    def _enter(self, holder: Operation) -> None:
        self.synchronize()
        for block in holder.blocks:
            *body, terminator = block.operations
            block.operations = []
            with self._emit.inside(block):
                self.run(body)
                self.synchronize()
                self._emit.append(terminator)
        self._emit.append(holder)

    def _leave_to_leader(self, op: Operation) -> None:
        wanted, types = op.results, [result.type for result in op.results]
        op.set_results(map(Value, types))
        self._emit.alias(wanted, self._team.from_leader(lambda: self._emit.append(op).results, types))
        if wanted:
            self._since = set()

    def _begin(self, reads: set[Memory], writes: set[Memory], by_leader: bool) -> None:
        clashes = (was_leader for m, written, was_leader in self._since if m in writes or (written and m in reads))
        if not all(was_leader and by_leader for was_leader in clashes):
            self.synchronize()
        self._since.update((memory, memory in writes, by_leader) for memory in reads | writes)

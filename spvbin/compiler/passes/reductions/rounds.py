"""Lets a team of invocations share a loop whose iterations depend on each other only through accumulators.

    %sum = scf.for %i = 0 to %n {        %part = scf.for %round {
      yield %sum + %x[%i]         ->       yield %part + the four from %x[(%round * %width + %lane) * 4]
    }                                    }   // and then the elements that fill no round
                                         %sum = the team's total of %part

Each round of a scan runs twice: without the effects, for each lane's partial result, and with them, from the total of
all that comes before the lane.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

from spvbin.abi.types import I1
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.accumulators import IDEMPOTENT, Accumulator, Preference
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import LOOPS, READS
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.passes.arithmetic.teams import Team
from spvbin.compiler.passes.reductions import partials
from spvbin.compiler.passes.reductions.sharing import SharedLoop
from spvbin.compiler.passes.reductions.streams import Streams, find_streams, jam, misalignment
from spvbin.compiler.passes.tile.alignment import alignment_tests
from spvbin.compiler.passes.tile.band import paste, simplify_block
from spvbin.compiler.passes.tile.elements import LANES
from spvbin.compiler.passes.tile.references import references
from spvbin.compiler.passes.tile.unroll import split_after_loads

_IN_FLIGHT = 2
"""How many vectors of each stream an invocation asks for at once."""
_MAX_KEPT = 8
"""So many vectors of a row stay in an invocation's registers, for the loops that follow."""
_MAX_COPIED_OPERATIONS = 512
_FEW_ELEMENTS = 2048
"""A loop of unknown length that has no more, such as one over partial results, is not worth the code for vectors."""
_WIDE_TEAM = 16


def share(team: Team, shared: SharedLoop, memories: Memories, *, vectorize: bool, keep: bool) -> Sequence[Value]:
    """Emit the loop, which is used up, and return its results. With `keep`, other loops read the same rows."""
    return _Sharer(team, shared, memories).run(vectorize, keep)[: len(shared.loop.results)]


class _Sharer:
    """Its counts are unsigned, since a loop from a negative number may have more iterations than an index holds."""

    def __init__(self, team: Team, shared: SharedLoop, memories: Memories) -> None:
        self.team, self.emit, self.facts, self.memories = team, team.emit, memories.facts, memories
        self.is_scan, self.body, self.parts = shared.is_scan, shared.loop.body, ForLoop.of(shared.loop)
        self.length = shared.length(self.facts).constant
        self.is_short = self.length is None and self.facts.proves(_FEW_ELEMENTS - shared.length(self.facts))
        self.accumulators = partials.add_ranks(shared.loop, shared.accumulators, lambda _: True)
        self.initial = partials.with_ranks(self.emit, self.parts.initial, self.body)
        self.start = partials.starting_state(self.emit, self.accumulators, self.initial)
        self.lower = self.facts.expanded(self.parts.lower)
        # A team without work would race with the one whose point it repeats.
        self.active = team.active if memories.touched(shared.loop)[1] else self.emit.constant(True, I1)

    def run(self, vectorize: bool, keep: bool) -> Sequence[Value]:
        emit, (_, lower, upper, *_) = self.emit, self.parts
        length = emit.arith("subi", emit.arith("maxsi", upper, lower), lower)
        length = length if self.length is None else emit.constant(max(self.length, 0))
        state: Sequence[Value] = self.initial if self.is_scan else self.start
        room = _MAX_COPIED_OPERATIONS // sum(1 for _ in self.body.walk()) // LANES
        is_flat = all(op.name not in LOOPS for op in self.body.walk())
        streams = find_streams(self.body, self.memories) if vectorize and room and is_flat and not self.is_short else {}
        done = emit.constant(0)
        if streams:
            head = misalignment(self.body, streams, self.lower)
            if head:
                state = self._singly(done, done := emit.arith("minui", length, head), state)
            left = emit.arith("subi", length, done)
            passed, state = self._whole_rounds(streams, head, left, state, room, keep)
            done = emit.arith("addi", done, passed)
        state = self._singly(done, length, state)
        return state if self.is_scan else partials.by_accumulator(self.accumulators, self._total, state, self.initial)

    def _whole_rounds(
        self, streams: Streams, head: int, left: Value, state: Sequence[Value], room: int, keep: bool
    ) -> tuple[Value, Sequence[Value]]:
        """How many of the iterations that are `left` they take, and the state after them."""
        emit, passed = self.emit, self.emit.constant(0)
        count = LANES * min(_IN_FLIGHT, room) if self.is_scan else LANES
        body = self._jammed(streams, head, count)
        # Teams may differ in their alignment, so a scan tests that between its barriers.
        tests = [] if self.is_scan else self._alignment_tests(body)
        if not (self.is_scan or tests) and self._goes_side_by_side(streams, keep):
            body, count = self._jammed(streams, head, 1), 1
        only_streams = all(op in streams for op in self.body.walk() if op.name in READS)
        for copies in [1] if self.is_scan else self._unrolling(count, room, head, keep):
            span = emit.arith("muli", self.team.width, copies * count)
            rounds = emit.arith("divui", emit.arith("subi", left, passed), span)
            state = self._aligned(tests, partial(self._rounds, body, count, copies, passed, rounds, state))
            if only_streams and not tests and copies * count > _IN_FLIGHT * LANES:
                self._read_first(emit.block.operations[-1])
            passed = emit.arith("addi", passed, emit.arith("muli", rounds, span))
        return passed, state

    def _goes_side_by_side(self, streams: Streams, keep: bool) -> bool:
        """Whether neighbouring invocations do better on neighbouring elements, as where rows take no vectors.

        A narrow team that only reads its row once gains nothing by that.
        """
        rows = [one for one in references(self.body, self.facts) if one.op in streams and one.is_buffer]
        gains = keep or any(row.writes for row in rows) or (self.team.fixed_width or inf) >= _WIDE_TEAM
        return gains and not all(row.has_aligned_rows for row in rows)

    def _jammed(self, streams: Streams, head: int, count: int) -> Block:
        body = simplify_block(jam(self.body, streams, self.lower + head, count))
        self.facts.read(body.operations)
        return body

    def _unrolling(self, count: int, room: int, head: int, keep: bool) -> list[int]:
        """For each loop over whole rounds, how many times an invocation takes `count` iterations in one."""
        copies = min(_IN_FLIGHT, room) * LANES // count
        if self.length is None or self.team.fixed_width is None:
            return [copies]
        turns = max(self.length - head, 0) // (self.team.fixed_width * count)
        if turns * count <= min(_MAX_KEPT if keep else _IN_FLIGHT, room) * LANES:
            return [turns] if turns else []  # Equal loads in straight code become one.
        return [copies, turns % copies] if turns % copies else [copies]

    def _read_first(self, loop: Operation) -> None:
        """In place, start a round with its reads, so that they wait for memory together.

        NVIDIA's driver needs predicates both for selections and for its bounds checks. When they run short it moves
        each read down to its use, unless a barrier is in the way. Only a static length gives such a long round, so
        all the teams of a workgroup come to that barrier.
        """
        loads, rest = split_after_loads(loop.body.operations)
        selects = any(isinstance(accumulator.rule, Preference) for accumulator in self.accumulators)
        loop.body.operations = [*loads, *[Operation("gpu.barrier", loop.location)] * selects, *rest]

    def _alignment_tests(self, body: Block) -> list[Value]:
        return alignment_tests(self.emit, body, {body.arguments[0]}, self.facts)

    def _aligned(self, tests: Sequence[Value], run: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        """A copy of the code runs under the tests, where its vectors are known to start at multiples of four."""
        return self.emit.if_(self.emit.all_of(tests), run, run) if tests else run()

    def _rounds(
        self, body: Block, count: int, copies: int, passed: Value, rounds: Value, state: Sequence[Value]
    ) -> Sequence[Value]:
        """`body` runs `count` iterations, and everyone has work in each round."""
        emit, team = self.emit, self.team

        def one_round(round: Value, *state: Value) -> Sequence[Value]:
            for copy in range(copies):
                turn = emit.arith("addi", emit.arith("muli", round, copies), copy)
                place = emit.arith("addi", emit.arith("muli", turn, team.width), team.lane)
                first = emit.arith("addi", passed, emit.arith("muli", place, count))
                state = tuple(self._step(body, first, self.active, state))
            return state

        return emit.for_(emit.constant(0), rounds, emit.constant(1), state, one_round)

    def _singly(self, begin: Value, end: Value, state: Sequence[Value]) -> Sequence[Value]:
        """Of the iterations with these numbers, each invocation takes one at a time."""
        emit, team, count = self.emit, self.team, self.emit.arith("subi", end, begin)
        first = emit.arith("addi", self.parts.lower, begin)

        def one_round(round: Value, *state: Value) -> Sequence[Value]:
            number = emit.arith("addi", emit.arith("muli", round, team.width), team.lane)
            exists = emit.arith("andi", self.active, emit.cmpi("ult", number, count))
            return self._step(self.body, emit.arith("addi", first, number), exists, state)

        rounds = emit.arith("ceildivui", count, team.width)
        return emit.for_(emit.constant(0), rounds, emit.constant(1), state, one_round, {"unsignedCmp": True})

    def _step(self, body: Block, index: Value, exists: Value, state: Sequence[Value]) -> Sequence[Value]:
        if not self.is_scan:
            return self._where(exists, body, index, state)
        stripped = partials.without_effects(body)
        self.facts.read(stripped.operations)
        part = self._where(exists, stripped, index, self.start)
        after = list(state)

        def scan(accumulator: Accumulator, part: Sequence[Value], carry: Sequence[Value]) -> Sequence[Value]:
            before, total = self.team.scan(part, carry, partial(partials.combine, self.emit, accumulator))
            for at, value in zip(accumulator.positions, total, strict=True):
                after[at] = value
            return before

        self._where(exists, body, index, partials.by_accumulator(self.accumulators, scan, part, state))
        return after

    def _where(self, exists: Value, body: Block, index: Value, state: Sequence[Value]) -> Sequence[Value]:
        def step() -> Sequence[Value]:
            tests = self._alignment_tests(body) if self.is_scan else []
            return self._aligned(tests, partial(paste, self.emit, body, [index, *state]))

        return step() if constant_of(exists) else self.emit.if_(exists, step, lambda: state)

    def _total(self, accumulator: Accumulator, part: Sequence[Value], initial: Sequence[Value]) -> Sequence[Value]:
        combine = partial(partials.combine, self.emit, accumulator)
        total, rule = self.team.reduce(part, combine), accumulator.rule
        return combine(initial, total) if isinstance(rule, str) and rule not in IDEMPOTENT else total

"""Prepares a loop or a branch to be run by the host, with dispatches inside it. What it carried waits in cells.

    %r = scf.for %t iter_args(%s = %0) {          memref.store %0, %cell[]
      scf.yield step(%s)                    ->    scf.for %t { memref.store step(memref.load %cell[]), %cell[] }
    }                                             %r = memref.load %cell[]

A loop whose end the host cannot tell goes on while a flag is set. Where a round is too small to be worth its
dispatches, one workgroup runs many rounds instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import I1, I32, ScalarType
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.analysis.size_bounds import Known
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.effects import LOOPS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import compute
from spvbin.compiler.ir.private import NOTE
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.passes.cells import allocate_cell, load_scalar, store_scalar
from spvbin.compiler.passes.schedule.cost import SMALL_WORK
from spvbin.compiler.passes.schedule.temporaries import is_movable_allocation

ROUNDS_PER_DISPATCH = 256
"""With small rounds, this many stay far below a driver's watchdog."""

_UNCOUNTED_TRIPS = 16
"""What a `while` loop inside a round is taken to make."""


def has_small_rounds(loop: Operation, emit: Emitter, memories: Memories, known: Known) -> Value | bool:
    """Whether one workgroup can do each nest of a round in the time of a dispatch. A value is the host's test of it."""
    facts, local = memories.facts, defined_in([loop])

    def length(op: Operation) -> AffineExpr | None:
        if op.name != "scf.for":
            return AffineExpr.of(_UNCOUNTED_TRIPS)
        return facts.upper_bound(facts.length(ForLoop.of(op)), lambda value: value not in local and known(value))

    def nests(op: Operation) -> list[tuple[AffineExpr | None, ...]]:
        """The lengths of the loops on each way down."""
        own = (length(op),) if op.name in LOOPS and op is not loop else ()
        inside = [nest for block in op.blocks for inner in block.operations if inner.regions for nest in nests(inner)]
        return [own + nest for nest in inside or [()]]

    tests = []
    for nest in dict.fromkeys(nests(loop)):
        fixed, varying = 1, list[AffineExpr]()
        for trips in nest:
            if trips is None:
                return False
            if trips.constant is None:
                varying.append(trips)
            else:
                fixed *= trips.constant
        if fixed > SMALL_WORK:
            return False
        if varying:  # Each product is capped first, so that none overflows.
            limit = SMALL_WORK // max(fixed, 1)
            cap = partial(emit.arith, "minsi", emit.constant(limit + 1))
            sides = [emit.arith("maxsi", compute(emit, trips), 0) for trips in varying]
            work = reduce(lambda *pair: emit.arith("muli", cap(pair[0]), cap(pair[1])), sides)
            tests.append(emit.cmpi("sle", work, limit))
    return reduce(partial(emit.arith, "andi"), tests) if tests else True


class StepWriter(Rewriter):
    """Writes what replaces one operation. Each loop or branch that the host is to run has a `NOTE`."""

    def __init__(self, op: Operation, memories: Memories, known: Known, note: str) -> None:
        super().__init__(op)
        self.memories, self.known, self.note = memories, known, note
        self.batches: list[Operation] = []
        """The loops that one workgroup is to run."""
        self._hoisted: set[Operation] = set()

    @staticmethod
    def takes(op: Operation) -> bool:
        passed = (*op.results, *(argument for block in op.blocks for argument in block.arguments))
        return op.name in (*LOOPS, "scf.if") and all(isinstance(value.type, ScalarType) for value in passed)

    def write(self, small: Value | bool) -> list[Value]:
        """Returns the results. `small` is what `has_small_rounds` gave."""
        op = self.function
        results = self._cells(op.results)
        if op.name == "scf.if":
            self._branch(results)
        else:
            counted = op.name == "scf.for" and all(map(self.known, op.operands[:2]))
            loop = partial(self._counted if counted else self._flagged, results)
            if isinstance(small, bool):
                loop(small)
            else:
                self.if_(small, partial(loop, True), partial(loop, False))
                self._mark(f"one workgroup runs the rounds while no loop nest has more than {SMALL_WORK:,} iterations")
        return self._load(op.results, results)

    def visit(self, operations: Iterable[Operation]) -> None:
        super().visit([op for op in operations if op not in self._hoisted])

    def _cells(self, values: Sequence[Value]) -> list[Value]:
        return [allocate_cell(self, self.memories, value) for value in values]

    def _store(self, values: Sequence[Value], cells: Sequence[Value]) -> None:
        for value, cell in zip(values, cells, strict=True):
            store_scalar(self, value, cell)

    def _load(self, like: Sequence[Value], cells: Sequence[Value]) -> list[Value]:
        return [load_scalar(self, value.type, cell) for value, cell in zip(like, cells, strict=True)]

    def _mark(self, note: str) -> None:
        self.block.operations[-1].attributes[NOTE] = note

    def _branch(self, results: Sequence[Value]) -> None:
        arms = [lambda block=block: self._store(self.inline(block), results) for block in self.function.blocks]
        self.if_(self.function.condition, *arms)
        self._mark("")

    def _counted(self, cells: Sequence[Value], batched: bool) -> None:
        op = self.function
        loop = ForLoop.of(op)

        def round(counter: Value) -> None:
            self._store(self.inline(op.body, [counter, *self._load(loop.carried, cells)]), cells)

        def batch(number: Value) -> None:
            first = self.arith("addi", loop.lower, self.arith("muli", number, ROUNDS_PER_DISPATCH))
            count = self.arith("minsi", self.arith("subi", loop.upper, first), ROUNDS_PER_DISPATCH)
            self._batch(first, self.arith("addi", first, count), round)

        self._store(loop.initial, cells)
        if batched:
            trips = self.arith("subi", self.arith("maxsi", loop.upper, loop.lower), loop.lower)
            self.for_(self.constant(0), self.arith("ceildivsi", trips, ROUNDS_PER_DISPATCH), loop.step, [], batch)
        else:
            self.for_(loop.lower, loop.upper, loop.step, [], round)
        self._mark(self.note)

    def _flagged(self, results: Sequence[Value], batched: bool) -> None:
        """The cells of the results hold the state too: what each test passes on to the body."""
        op, is_while = self.function, self.function.name == "scf.while"
        (flag,) = self._cells([Value(I32, "go_on")])
        cells = results if is_while else [*self._cells(op.body.arguments[:1]), *results]

        def test(state: Sequence[Value]) -> Value:
            if is_while:
                goes_on, *state = self.inline(op.body, state)
            else:
                goes_on = self.cmpi("slt", state[0], ForLoop.of(op).upper)
            self._store([*state, goes_on], [*cells, flag])
            return goes_on

        def body() -> list[Value]:
            state = self._load(op.blocks[-1].arguments, cells)
            following = self.inline(op.blocks[-1], state)
            return following if is_while else [self.arith("addi", state[0], 1), *following]

        def body_then_test() -> None:
            test(body())

        def test_then_body() -> None:
            self.if_(test(self._load(op.body.arguments, waiting)), lambda: self._store(body(), waiting))
            if not batched and _has_work(op.blocks[1]):
                self._mark("")

        # With the test last, a round's scalar work is all in one place. But then the test's code is there twice.
        initial = op.operands if is_while else [op.operands[0], *ForLoop.of(op).initial]
        if is_while and _has_work(op.body):
            round, waiting = test_then_body, self._cells(op.body.arguments)
            self._store([*initial, self.constant(1, I1)], [*waiting, flag])
        else:
            round = body_then_test
            test(initial)

        def is_set() -> list[Value]:
            return [self.cmpi("ne", self.value("memref.load", [flag], I32), 0)]

        def round_if_set(_: Value) -> None:
            self.if_(is_set()[0], round)

        batch = partial(self._batch, self.constant(0), self.constant(ROUNDS_PER_DISPATCH), round_if_set)
        self.while_([], is_set, batch if batched else round)
        self._mark(self.note)

    def _batch(self, lower: Value, upper: Value, round: Callable[[Value], None]) -> None:
        """The round's temporaries come first, since its invocations are to share them."""
        local = defined_in([self.function])
        own = [op for block in self.function.blocks for op in block.operations if is_movable_allocation(op)]
        self.visit(hoisted := [op for op in own if local.isdisjoint(op.operands)])
        self._hoisted = set(hoisted)
        self.for_(lower, upper, self.constant(1), [], round)
        self._hoisted = set()
        self.batches.append(self.block.operations[-1])


def flag_of(loop: Operation) -> Value | None:
    """The cell by which a loop of steps goes on."""
    return loop.body.operations[0].source if loop.name == "scf.while" else None


def holds_launch(op: Operation) -> bool:
    return any(inner.name == "gpu.launch" for inner in op.walk())


def _has_work(block: Block) -> bool:
    return any(is_heavy(op) or holds_launch(op) for op in block.operations)

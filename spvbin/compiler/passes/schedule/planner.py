"""Decides what runs when: which loops the host runs, which are distributed or rewritten, and what is fused."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from math import inf
from typing import NamedTuple

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I1
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.compiler.ir.core import Operation, Value, used_in
from spvbin.compiler.ir.effects import ALLOCATIONS, LOOPS, is_pure
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.private import NOTE, SCRATCH
from spvbin.compiler.options import Options
from spvbin.compiler.passes.reductions.exposure import expose
from spvbin.compiler.passes.schedule.cells import store_scalar, stored_type
from spvbin.compiler.passes.schedule.cost import DEVICE_INVOCATIONS, DISPATCH, SMALL_WORK, Lengths
from spvbin.compiler.passes.schedule.diagnostics import explain
from spvbin.compiler.passes.schedule.fission import distribute_loop
from spvbin.compiler.passes.schedule.fusion import Group, fuse, with_fills_sunk
from spvbin.compiler.passes.schedule.parallel_axes import is_heavy
from spvbin.compiler.passes.schedule.pivots import split_at_pivots
from spvbin.compiler.passes.schedule.statements import Statements
from spvbin.compiler.passes.schedule.step_loops import (
    ROUNDS_PER_DISPATCH,
    StepWriter,
    flag_of,
    has_small_rounds,
    holds_launch,
)
from spvbin.compiler.passes.schedule.tasks import Task
from spvbin.compiler.passes.schedule.temporaries import is_plain

_LEAST_GAIN = 2
"""The estimates are rough, so a loop stays whole unless another way seems this much faster."""


class PlannedDispatch(NamedTuple):
    task: Task
    own: Sequence[Value]
    """The temporaries that nothing else uses."""
    is_expected: bool
    """Whether it is meant to have little parallelism, and so draws no warning."""


class PlannedControl(NamedTuple):
    """A loop or a branch with steps inside."""

    op: Operation
    bodies: Sequence[Sequence[PlannedStep]]
    time: float


PlannedStep = Operation | PlannedDispatch | PlannedControl
"""An operation is one that the host runs, or a launch that the source gave."""


class Planner:
    def __init__(self, function: Operation, options: Options) -> None:
        facts = Facts.of(function)
        self.options, self.memories, self.lengths = options, Memories(function, facts), Lengths(facts)
        self.host = HostIntegers(function, facts)
        self.cells: dict[Value, Value] = {}
        """Where each scalar waits that passes from one dispatch to another."""
        self.repeated: dict[Value, Operation] = {}
        """The operations that each dispatch repeats if it needs their results."""
        self._depth = 0
        self._counters: set[Value] = set()
        self._on_host = set(function.body.arguments)
        self._flags: set[Value | None] = set()
        self._batches: set[Operation] = set()
        self._pieces: set[Operation] = set()
        """The loops that come of distributing one, which has left nothing to cut."""
        self._splits: set[Operation] = set()
        self._controls: dict[Operation, PlannedControl] = {}
        self._tasks: dict[tuple[object, ...], Task] = {}
        self._rewritten: set[Operation] = set()
        """What `expose` gave."""

    def knows(self, value: Value) -> bool:
        """Whether the host has it at hand, and can compute it."""
        return value in self._on_host and self.host.knows(value, self._counters)

    def plan(self, operations: Sequence[Operation], *, may_expose: bool = True) -> list[PlannedStep]:
        steps: list[PlannedStep] = []
        work = self._refined(operations, steps, may_expose)
        memories = self.memories.within(work)
        statements = Statements(with_fills_sunk(work, memories), memories)
        self.repeated |= {value: statements.operations[at] for value, at in statements.repeated.items()}
        groups = list(self._groups(statements))

        # A temporary is a dispatch's own if nothing else of this block, the host included, so much as views it.
        temporaries = [op.result for op in steps if isinstance(op, Operation) and SCRATCH in op.attributes]
        users = [[op] for op in steps if isinstance(op, Operation) and op.name != "memref.dim"]
        users += [[one] if isinstance(one, Operation) else list(one.task.operations) for one in groups]
        uses = Counter(
            value for user in [*users, *self._repeated_for_steps(statements, groups)] for value in used_in(user)
        )
        for group in groups:
            if isinstance(group, Operation):
                steps.append(self._controls.get(group, group))
                continue
            steps += [cell for value in statements.escaping(group.positions) if (cell := self.cells[value].definition)]
            used, heavy = used_in(group.task.operations), list(filter(is_heavy, group.task.operations))
            own = [memory for memory in temporaries if memory in used and uses[memory] == 1]
            is_expected = not may_expose or all(op in self._batches or op in self._rewritten for op in heavy)
            steps.append(PlannedDispatch(group.task, own, is_expected))
        return steps

    def _repeated_for_steps(
        self, statements: Statements, groups: Iterable[Group | Operation]
    ) -> Iterator[list[Operation]]:
        return (statements.closure([], used_in([one])) for one in groups if isinstance(one, Operation))

    def _groups(self, statements: Statements) -> Iterator[Group | Operation]:
        operations = statements.operations

        def task_of(positions: Sequence[int], *, spread: bool = True) -> Task:
            return self._task(statements.closure(positions), statements.escaping(positions), spread)

        def is_light(part: Sequence[int]) -> bool:
            return not any(is_heavy(operations[at]) for at in part)

        def kind(part: Sequence[int]) -> str:
            op = operations[part[0]]
            if len(part) == 1 and (op in self._controls or op.name == "gpu.launch"):
                return "step"
            if launch := next((operations[at] for at in part if holds_launch(operations[at])), None):
                raise launch.error("a memref or a vector that the host cannot hold passes around this launch")
            return "batch" if op in self._batches else "work"

        parts = statements.parts()
        if self.options.one_dispatch and len(parts) > 1:
            parts = [list(chain(*parts))]
        for what, (*run,) in groupby(parts, kind):
            if what == "step":
                yield from (operations[at] for (at,) in run)
            elif what == "batch":
                yield from (Group(part, task_of(part, spread=False)) for part in run)
            else:
                # A dispatch that changes the flag by which it runs must have one invocation.
                signals = any(not self._flags.isdisjoint(operations[at].operands) for at in run[-1])
                tail = list(next(groupby(reversed(run), is_light))[1])[::-1] if signals else []
                yield from fuse(run[: len(run) - len(tail)], task_of, is_light)
                yield from [Group(at := list(chain(*tail)), task_of(at, spread=False))] if tail else ()

    def _task(self, operations: Sequence[Operation], escaping: Sequence[Value] = (), spread: bool = True) -> Task:
        if (key := (*operations, *escaping, spread)) not in self._tasks:
            stores = Emitter(operations[-1].location)
            for value in escaping:
                if value not in self.cells:
                    type = MemRefType((), stored_type(value.type))
                    self.cells[value] = self.memories.allocate(Emitter(stores.location), type, scratch=True)
                    self.cells[value].name = value.name
                store_scalar(stores, value, self.cells[value])
            operations = [*operations, *stores.block.operations]
            self._tasks[key] = Task(operations, self.memories, self.lengths, self.options, spread=spread)
        return self._tasks[key]

    def _refined(self, operations: Sequence[Operation], host: list[PlannedStep], may_expose: bool) -> list[Operation]:
        """The work, with each nest in its best form. What the host can do goes to `host`."""
        work = self.less_host_work(operations, host)
        statements = Statements(work, self.memories.within(work))
        alone = {work[part[0]] for part in statements.parts() if len(part) == 1}
        refined = []
        for op in work:
            refined += self._best_form(op, host, may_expose) if op in alone and op.regions else [op]
        return refined

    def less_host_work(self, operations: Sequence[Operation], host: list[PlannedStep]) -> list[Operation]:
        work = []
        for op in operations:
            if not (self._on_host.issuperset(op.operands) and (is_pure(op) or self._is_scratch(op))):
                work.append(op)
                continue
            if op.name in ALLOCATIONS:
                op.name, op.attributes[SCRATCH] = "memref.alloc", True
            host.append(op)
            self._on_host.update(op.results)
        return work

    def _is_scratch(self, op: Operation) -> bool:
        if SCRATCH in op.attributes or self.options.one_dispatch or not is_plain(op):
            return SCRATCH in op.attributes
        return all(map(self.knows, op.operands)) and None not in map(self.host.upper_bound, op.operands)

    def _best_form(self, op: Operation, host: list[PlannedStep], may_expose: bool) -> list[Operation]:
        if op in self._batches or op.name == "gpu.launch":
            return [op]
        if NOTE in op.attributes:
            self._controls[op] = self._control(op, may_expose)
            return [op]
        is_small = self.lengths.work([op], inf) <= SMALL_WORK
        # Where there are several dispatches anyway, a branch between nests would only be in their way.
        is_choice = op.name == "scf.if" and (self._depth or not may_expose) and not is_small
        if holds_launch(op) or is_choice:
            if not StepWriter.takes(op) or self.options.one_dispatch:
                return [op]
            return self._adopt(op, self._as_steps(op, "", False, may_expose), host)
        if is_small:
            return [op]
        task = self._task([op])
        if may_expose and (exposed := self._exposed(op, task)) is not None:
            self.memories.facts.read(exposed)
            refined = self._refined(exposed, host, may_expose=False)
            self._rewritten.update(refined)
            return refined
        least = DISPATCH + (task.time - DISPATCH) * task.parallelism / DEVICE_INVOCATIONS
        if self.options.one_dispatch or task.time <= least * _LEAST_GAIN or (op.name == "scf.for" and not may_expose):
            return [op]
        forms = [
            form for find in (self._distributed, self._split, self._stepped) if (form := find(op, task, may_expose))
        ]
        best = min(forms, key=lambda form: form.time, default=None)
        return self._adopt(op, best, host) if best and best.time * _LEAST_GAIN < task.time else [op]

    def _exposed(self, op: Operation, task: Task) -> list[Operation] | None:
        # Left whole, nests that walk the same rows can be fused.
        if task.search.tests or (task.band.points == inf and task.shares_rows):
            return None
        exposed = expose(op, task.band, task.memories, self.options, self.knows)
        return exposed and [*(task.prologue if task.band.axes else ()), *exposed]

    def _distributed(self, op: Operation, task: Task, may_expose: bool) -> _Form | None:
        emit = Emitter(op.location)
        if op in self._pieces or (results := distribute_loop(op, emit, self.memories, self.knows)) is None:
            return None
        self._pieces.update(emit.block.operations)
        return self._form(emit, results, may_expose)

    def _split(self, op: Operation, task: Task, may_expose: bool) -> _Form | None:
        emit = Emitter(op.location)
        if task.rank or op in self._splits or (results := split_at_pivots(op, emit, task.memories)) is None:
            return None
        self._splits.update(emit.block.operations)
        return self._form(emit, results, may_expose)

    def _stepped(self, op: Operation, task: Task, may_expose: bool) -> _Form | None:
        if not StepWriter.takes(op) or not any(is_heavy(inner) for block in op.blocks for inner in block.operations):
            return None
        note = explain(obstacle) if (obstacle := task.search.obstacle) else ""
        if op.name not in LOOPS:
            return self._as_steps(op, note, False, may_expose)
        test = Emitter(op.location)
        if (small := has_small_rounds(op, test, self.memories, self.knows)) is True:
            # Batches are no faster, but they keep each dispatch short.
            is_long = not task.rank and self.lengths.trips(op, inf) > 4 * ROUNDS_PER_DISPATCH
            return self._as_steps(op, note, True, may_expose)._replace(time=0) if is_long else None
        if self.lengths.trips(op) * DISPATCH * _LEAST_GAIN >= task.time:
            return None
        return self._as_steps(op, note, small, may_expose, test.block.operations)

    def _as_steps(
        self, op: Operation, note: str, small: Value | bool, may_expose: bool, test: Sequence[Operation] = ()
    ) -> _Form:
        writer = StepWriter(op, self.memories, self.knows, note)
        writer.block.operations += test
        results = writer.write(small)
        self._batches.update(writer.batches)
        return self._form(writer, results, may_expose)

    def _form(self, emit: Emitter, results: Sequence[Value], may_expose: bool) -> _Form:
        self.memories.facts.read(emit.block.operations)
        host: list[PlannedStep] = []
        work = self._refined(emit.block.operations, host, may_expose)
        times = (self._controls[op].time if op in self._controls else self._time_of(op) for op in work if op.regions)
        return _Form(host, work, results, sum(times))

    def _time_of(self, op: Operation) -> float:
        return DISPATCH if op.name == "gpu.launch" else self._task([op]).time if is_heavy(op) else 0

    def _adopt(self, op: Operation, form: _Form, host: list[PlannedStep]) -> list[Operation]:
        host += form.host
        copies = Emitter(op.location)
        for old, new in zip(op.results, form.results, strict=True):
            copies.op("arith.select", [copies.constant(1, I1), new, new]).set_results([old])
        return [*form.work, *copies.block.operations]

    def _control(self, op: Operation, may_expose: bool) -> PlannedControl:
        self._flags.add(flag_of(op))
        self._counters.update(op.body.arguments)
        self._on_host.update(op.body.arguments)
        blocks = op.blocks[op.name == "scf.while" :]
        self._depth += 1
        bodies = [self.plan(block.operations[:-1], may_expose=may_expose) for block in blocks]
        self._depth -= 1
        times = [sum(map(_time, body)) for body in bodies]
        # Of the two versions of a loop, the one for small rounds is cheap whenever it runs.
        is_versioned = any(inner in self._batches for inner in op.body.walk()) and op.name == "scf.if" and op[NOTE]
        time = times[-1] if is_versioned else sum(times) * (self.lengths.trips(op) if op.name in LOOPS else 1)
        return PlannedControl(op, bodies, time)


class _Form(NamedTuple):
    """What could replace an operation."""

    host: list[PlannedStep]
    work: list[Operation]
    results: Sequence[Value]
    time: float


def _time(step: PlannedStep) -> float:
    return 0 if isinstance(step, Operation) else step.time if isinstance(step, PlannedControl) else step.task.time

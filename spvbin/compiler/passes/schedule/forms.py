"""Gives each nest its fastest form: whole, as the stages of a reduction, distributed, split at pivots, or as steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import LOOPS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.private import NOTE
from spvbin.compiler.passes.reductions.searches import as_counted_loops
from spvbin.compiler.passes.schedule.cost import DEVICE_INVOCATIONS, DISPATCH, LONG_RUN, REUSE, SMALL_WORK
from spvbin.compiler.passes.schedule.diagnostics import explain
from spvbin.compiler.passes.schedule.exposure import expose
from spvbin.compiler.passes.schedule.fission import distribute_loop
from spvbin.compiler.passes.schedule.host_values import HostValues
from spvbin.compiler.passes.schedule.parallel_axes import Obstacle
from spvbin.compiler.passes.schedule.pivots import split_at_pivots
from spvbin.compiler.passes.schedule.plan import PlannedControl, PlannedStep, time_of
from spvbin.compiler.passes.schedule.statements import Statements
from spvbin.compiler.passes.schedule.step_loops import ROUNDS_PER_DISPATCH, StepWriter, has_small_rounds, holds_launch
from spvbin.compiler.passes.schedule.tasks import Task, Tasks

_LEAST_GAIN = 2
"""The estimates are rough, so a loop stays whole unless another way seems this much faster."""


class Form(NamedTuple):
    """What stands for some operations: the host's part, and the rest."""

    host: list[Operation]
    work: list[Operation]


class Forms:
    """`plan` gives the steps of each body of a loop or a branch that the host runs."""

    def __init__(self, tasks: Tasks, host: HostValues, plan: Callable[[Operation], list[list[PlannedStep]]]) -> None:
        self._tasks, self._host, self._plan = tasks, host, plan
        self._memories, self._lengths, self._options = tasks.memories, tasks.lengths, tasks.options
        self.controls: dict[Operation, PlannedControl] = {}
        """The loops and branches that the host runs."""
        self.batches: dict[Operation, Obstacle | None] = {}
        """The loops of small rounds that one workgroup runs. One that has another version has no obstacle."""
        self.stages: set[Operation] = set()
        """What reductions and scans have become."""
        self.in_stages = False
        """Whether the operations at hand are such."""
        self._depth = 0
        self._pieces: set[Operation] = set()
        """The loops that come of distributing one, which has left nothing to cut."""
        self._splits: set[Operation] = set()

    def refine(self, operations: Sequence[Operation]) -> Form:
        """The operations, with each nest in its best form."""
        host, rest = self._host.take(operations)
        parts = Statements(rest, self._memories.within(rest)).parts()
        alone = {rest[part[0]] for part in parts if len(part) == 1}
        work = []
        for op in rest:
            form = (op in alone and op.regions and self._best(op)) or Form([], [op])
            host += form.host
            work += form.work
        return Form(host, work)

    def _best(self, op: Operation) -> Form | None:
        """None if it stays as it is."""
        if op in self.batches or op.name == "gpu.launch":
            return None
        if NOTE in op.attributes:
            self._control(op)
            return None
        is_small = self._lengths.work([op], inf) <= SMALL_WORK
        # Where there are several dispatches anyway, a branch between nests would only be in their way.
        if holds_launch(op) or (op.name == "scf.if" and (self._depth or self.in_stages) and not is_small):
            may_step = StepWriter.takes(op) and not self._options.one_dispatch
            return self._adopt(op, self._as_steps(op, None, False)) if may_step else None
        if is_small:
            return None
        task = self._tasks.of([op])
        if not (self._depth or self._options.one_dispatch) and (counted := as_counted_loops(op, task.memories)):
            self._memories.facts.read(counted)
            return self.refine(counted)
        if not self.in_stages and (stages := self._as_stages(op, task)):
            return stages
        if self._options.one_dispatch or (self.in_stages and op.name == "scf.for"):
            return None
        return self._adopt(op, choice) if (choice := self._faster(op, task) or self._shortened(op, task)) else None

    def _as_stages(self, op: Operation, task: Task) -> Form | None:
        # Left whole, nests that walk the same rows can be fused.
        if task.search.tests or (task.band.points == inf and task.shares_rows):
            return None
        if not (exposed := expose(op, task.band, task.memories, self._options, self._host.is_fixed)):
            return None
        exposed = [*(task.prologue if task.band.axes else ()), *exposed]
        self._memories.facts.read(exposed)
        self.in_stages = True
        form = self.refine(exposed)
        self.in_stages = False
        self.stages.update(form.work)
        return form

    def _faster(self, op: Operation, task: Task) -> _Choice | None:
        to_beat = task.time / _LEAST_GAIN
        on_whole_device = (task.time - DISPATCH) * task.parallelism / DEVICE_INVOCATIONS
        if DISPATCH + on_whole_device < to_beat:
            ways = [self._distributed, self._split_at_pivots, self._stepped]
        else:
            may_hide_product = task.rank + task.inner_depth > 2 and not task.contraction
            ways = [self._distributed] * (may_hide_product and DISPATCH + on_whole_device / REUSE < to_beat)
        best = None
        for way in ways:
            if (choice := way(op, task, to_beat)) and choice.time < to_beat:
                best, to_beat = choice, choice.time
        return best

    def _distributed(self, op: Operation, task: Task, to_beat: float) -> _Choice | None:
        emit = Emitter(op.location)
        if op in self._pieces or (results := distribute_loop(op, emit, self._memories, self._host.is_fixed)) is None:
            return None
        self._pieces.update(emit.block.operations)
        choice = self._choice(emit, results)
        # What passes between the pieces has a place for each iteration, which must not be one for each step.
        passes_memory = any(one.name == "memref.alloc" for one in emit.block.operations)
        has_steps = any(one in self.controls and one not in self.stages for one in choice.form.work)
        return None if passes_memory and has_steps else choice

    def _split_at_pivots(self, op: Operation, task: Task, to_beat: float) -> _Choice | None:
        emit = Emitter(op.location)
        if task.rank or op in self._splits or (results := split_at_pivots(op, emit, task.memories)) is None:
            return None
        self._splits.update(emit.block.operations)
        return self._choice(emit, results)

    def _stepped(self, op: Operation, task: Task, to_beat: float) -> _Choice | None:
        if not _has_nests(op):
            return None
        if op.name not in LOOPS:
            return self._as_steps(op, task.search.obstacle, False)
        if self._lengths.trips(op) * DISPATCH >= to_beat:
            return None
        small = has_small_rounds(op, test := Emitter(op.location), self._memories, self._host.knows)
        return None if small is True else self._as_steps(op, task.search.obstacle, small, test.block.operations)

    def _shortened(self, op: Operation, task: Task) -> _Choice | None:
        """A long loop that stays in order. As steps it is no faster, but no dispatch comes near a watchdog."""
        if task.rank or op.name not in LOOPS or not _has_nests(op):
            return None
        small = has_small_rounds(op, test := Emitter(op.location), self._memories, self._host.knows)
        is_long = self._lengths.trips(op, inf) > 4 * ROUNDS_PER_DISPATCH if small is True else task.time > LONG_RUN
        return self._as_steps(op, task.search.obstacle, small, test.block.operations) if is_long else None

    def _as_steps(
        self, op: Operation, obstacle: Obstacle | None, small: Value | bool, test: Sequence[Operation] = ()
    ) -> _Choice:
        writer = StepWriter(op, self._memories, self._host.knows, explain(obstacle) if obstacle else "")
        writer.block.operations += test
        results = writer.write(small)
        self.batches |= dict.fromkeys(writer.batches, obstacle if small is True else None)
        return self._choice(writer, results)

    def _choice(self, emit: Emitter, results: Sequence[Value]) -> _Choice:
        self._memories.facts.read(emit.block.operations)
        form = self.refine(emit.block.operations)
        return _Choice(form, results, sum(map(self._time, form.work)))

    def _time(self, op: Operation) -> float:
        if op in self.controls:
            return self.controls[op].time
        return DISPATCH if op.name == "gpu.launch" else self._tasks.of([op]).time if is_heavy(op) else 0

    def _adopt(self, op: Operation, choice: _Choice) -> Form:
        (copies := Emitter(op.location)).alias(op.results, choice.results)
        return Form(choice.form.host, [*choice.form.work, *copies.block.operations])

    def _control(self, op: Operation) -> None:
        self._depth += 1
        bodies = self._plan(op)
        self._depth -= 1
        times = list(map(time_of, bodies))
        # Of the two versions of a loop, the one for small rounds is cheap whenever it runs.
        if op.name == "scf.if" and op[NOTE]:
            times = times[1:]
        rounds = self._lengths.trips(op) if op.name in LOOPS else 1
        self.controls[op] = PlannedControl(op, bodies, sum(times) * rounds)


class _Choice(NamedTuple):
    """A form that is not adopted yet."""

    form: Form
    results: Sequence[Value]
    time: float


def _has_nests(op: Operation) -> bool:
    """Whether the host could run it, and would have something to dispatch."""
    return StepWriter.takes(op) and any(is_heavy(inner) for block in op.blocks for inner in block.operations)

"""Writes a plan out as a host function: loops, branches and temporaries around one `gpu.launch` for each dispatch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I32
from spvbin.compiler.ir.accessors import GpuLaunch
from spvbin.compiler.ir.core import Block, Operation, Value, free_in
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import compute, values_in
from spvbin.compiler.ir.private import ANY_GRID, NOTE, SUBGROUP_SIZE
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.options import Options
from spvbin.compiler.passes.cells import load_scalar, store_scalar
from spvbin.compiler.passes.schedule.dispatch import DispatchCode, write_dispatch
from spvbin.compiler.passes.schedule.plan import PlannedControl, PlannedDispatch, PlannedStep
from spvbin.compiler.passes.schedule.planner import Planner
from spvbin.compiler.passes.schedule.siblings import join_reductions
from spvbin.compiler.passes.schedule.step_loops import flag_of
from spvbin.compiler.passes.simplify.dead_code import drop_dead_code
from spvbin.compiler.passes.tile.distribution import is_first_group

_GUESSED_GROUPS = {1: 1024, 2: 64, 3: 16}
"""Along each of so many dimensions, where only the device can tell the best number."""


def schedule(function: Operation, options: Options) -> Operation:
    """`function` is normalized. Its operations are moved and changed in place, so this works on a copy."""
    function = Rewriter(function).run()
    planner = Planner(function, options)
    join_reductions(function.body, planner.tasks.memories)
    writer = _HostWriter(function, planner)
    writer.write(planner.plan(function.body.operations[:-1]))
    writer.append(function.body.terminator)
    host = Operation(function.name, function.location, attributes=function.attributes, regions=[[writer.block]])
    drop_dead_code(host)
    return host


class _HostWriter(Emitter):
    def __init__(self, function: Operation, planner: Planner) -> None:
        super().__init__(function.location, Block(function.body.arguments))
        self.planner, self.host = planner, planner.host

    def write(self, steps: Sequence[PlannedStep], guards: Sequence[Value] = ()) -> None:
        """`guards` are the conditions around the steps that only the device knows, so each dispatch tests them."""
        guarded_flags = {flag_of(step.op) for step in steps if guards and isinstance(step, PlannedControl)}
        for step in steps:
            if isinstance(step, PlannedDispatch):
                self.location = step.task.location
                on_host, step.task.prologue = self.host.take(step.task.prologue)
                self.write(on_host)
                self.launch(write_dispatch(step, self, self.host.is_fixed), guards)
            elif isinstance(step, PlannedControl):
                self._control(step, guards)
            elif step.name == "gpu.launch":
                self._given_launch(step, guards)
            else:
                self.append(step)
                for flag in filter(guarded_flags.__contains__, step.results):
                    self._clear(flag)

    def _clear(self, flag: Value) -> None:
        """The dispatch that starts its loop may be skipped, and the loop must then make no round."""
        emit = Emitter(self.location)
        emit.if_(is_first_group(emit), lambda: store_scalar(emit, emit.constant(0, I32), flag))
        self.launch(DispatchCode(emit.block.operations, (1, 1, 1), [], "one invocation"), ())

    def _control(self, step: PlannedControl, guards: Sequence[Value]) -> None:
        op, bodies, _ = step
        self.location = op.location
        if op.name == "scf.if" and not self.host.decides(op.condition):
            for body, truth in zip(bodies, (1, 0), strict=False):
                self.write(body, [*guards, self._test(op.condition, truth)])
            return
        if flag_of(op):  # It is set only if the guards hold.
            guards = ()
        for block, body in zip(op.blocks[-len(bodies) :], bodies, strict=True):
            terminator, block.operations = block.terminator, []
            with self.inside(block):
                self.write(body, guards)
                self.append(terminator)
        self.append(op)

    def _test(self, condition: Value, truth: int) -> Value:
        """A comparison that each dispatch is to repeat."""
        value = (emit := Emitter(self.location)).cmpi("eq", condition, truth)
        self.planner.repeated |= {result: op for op in emit.block.operations for result in op.results}
        return value

    def launch(self, code: DispatchCode, guards: Sequence[Value]) -> None:
        groups = [self._count(count, len(code.groups)) for count in code.groups]
        groups += [self.constant(1)] * (3 - len(groups))
        marks = {ANY_GRID: True, NOTE: code.note} | ({SUBGROUP_SIZE: code.subgroup_size} if code.subgroup_size else {})
        launch = GpuLaunch(groups, [*map(self.constant, code.workgroup_size)])
        launch.emit(self, lambda *_: self._fill(self.block, code.operations, guards, code.local), **marks)

    def _count(self, groups: AffineExpr, rank: int) -> Value:
        """It affects only speed, so it may be a guess."""
        is_known = all(map(self.host.knows, values_in(groups)))
        return compute(self, groups) if is_known else self.constant(_GUESSED_GROUPS[rank])

    def _given_launch(self, op: Operation, guards: Sequence[Value]) -> None:
        if not all(map(self.host.knows, op.operands)):
            raise op.error("the sizes of a launch must follow from the arguments, and not from data")
        self.location = op.location
        (*operations, terminator), op.body.operations = op.body.operations, []
        self._fill(op.body, operations, guards, {})
        op.body.operations.append(terminator)
        self.append(op)

    def _fill(
        self, block: Block, operations: Sequence[Operation], guards: Sequence[Value], local: Mapping[Value, MemRefType]
    ) -> None:
        """The operations, after what fetches or recomputes the values that earlier dispatches left."""
        copier = Rewriter(Operation("gpu.launch", self.location), into=block)
        for memory, type in local.items():
            copier.bind([memory], [self.planner.tasks.memories.allocate(copier, type)])

        def fetch(values: Iterable[Value]) -> None:
            for value in values:
                if value in copier.values:
                    continue
                if cell := self.planner.tasks.cells.get(value):
                    copier.bind([value], [load_scalar(copier, value.type, cell)])
                elif op := self.planner.repeated.get(value):
                    fetch(free_in([op]))
                    copier.visit([op])

        def guarded(pending: Sequence[Value]) -> None:
            if pending:
                fetch(pending[:1])
                copier.if_(copier[pending[0]], partial(guarded, pending[1:]))
            else:
                fetch(free_in(operations))
                copier.visit(operations)

        guarded(guards)

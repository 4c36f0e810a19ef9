"""Decides what runs when, one block at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.ir.core import Operation, Value, used_in
from spvbin.compiler.ir.private import SCRATCH
from spvbin.compiler.options import Options
from spvbin.compiler.passes.schedule.forms import Forms
from spvbin.compiler.passes.schedule.fusion import Fuser, Group, with_fills_sunk
from spvbin.compiler.passes.schedule.host_values import HostValues
from spvbin.compiler.passes.schedule.plan import PlannedDispatch, PlannedStep
from spvbin.compiler.passes.schedule.statements import Statements
from spvbin.compiler.passes.schedule.step_loops import flag_of, holds_launch
from spvbin.compiler.passes.schedule.tasks import Tasks


class Planner:
    def __init__(self, function: Operation, options: Options) -> None:
        facts = Facts.of(function)
        self.tasks = Tasks(Memories(function, facts), options)
        self.host = HostValues(function, facts, has_scratch=not options.one_dispatch)
        self.repeated: dict[Value, Operation] = {}
        """The operations that each dispatch repeats if it needs their results."""
        self._forms = Forms(self.tasks, self.host, self._plan_bodies)

    def plan(self, operations: Sequence[Operation], flag: Value | None = None) -> list[PlannedStep]:
        """`flag` is that of the loop whose body these are, if it ends on data."""
        forms = self._forms
        host, work = forms.refine(operations)
        memories = self.tasks.memories.within(work)
        statements = Statements(with_fills_sunk(work, memories, flag), memories)
        self.repeated |= {value: statements.operations[at] for value, at in statements.repeated.items()}
        groups = list(self._groups(statements, flag))
        unshared = _unshared_temporaries(host, statements, groups)
        steps: list[PlannedStep] = [*host]
        for group in groups:
            if isinstance(group, Operation):
                steps.append(forms.controls.get(group, group))
                continue
            cells = (self.tasks.cells[value] for value in statements.escaping(group.positions))
            steps += [cell.definition for cell in cells if cell.definition]
            used, nests = used_in(group.task.operations), filter(is_heavy, group.task.operations)
            is_from_source = not forms.in_stages and not forms.stages.issuperset(nests)
            own = [memory for memory in unshared if memory in used]
            steps.append(PlannedDispatch(group.task, own, is_from_source, flag in used))
        return steps

    def _plan_bodies(self, op: Operation) -> list[list[PlannedStep]]:
        self.host.enter(op)
        return [self.plan(block.operations[:-1], flag_of(op)) for block in op.blocks[op.name == "scf.while" :]]

    def _groups(self, statements: Statements, flag: Value | None) -> Iterator[Group | Operation]:
        """The statements of each dispatch, and between them those that are steps themselves."""
        operations, forms, fuser = statements.operations, self._forms, Fuser(statements, self.tasks)

        def kind(part: Sequence[int]) -> str:
            op = operations[part[0]]
            if len(part) == 1 and (op in forms.controls or op.name == "gpu.launch"):
                return "step"
            if holder := next((operations[at] for at in part if holds_launch(operations[at])), None):
                raise holder.error("a memref or a vector that the host cannot hold passes around this launch")
            return "batch" if op in forms.batches else "work"

        parts = statements.parts()
        if self.tasks.options.one_dispatch and len(parts) > 1:
            parts = [list(chain(*parts))]
        for what, (*run,) in groupby(parts, kind):
            if what == "step":
                yield from (operations[at] for (at,) in run)
            elif what == "batch":
                yield from (fuser.on_one_workgroup(part, forms.batches[operations[part[0]]]) for part in run)
            else:
                yield from fuser.fuse(run, flag)


def _unshared_temporaries(
    host: Sequence[Operation], statements: Statements, groups: Sequence[Group | Operation]
) -> list[Value]:
    """Those that only one step of a block so much as views."""
    users = [[op] for op in host if op.name != "memref.dim"]
    for one in groups:
        if isinstance(one, Operation):
            users += [[one], statements.closure([], used_in([one]))]
        else:
            users.append(list(one.task.operations))
    uses = Counter(value for user in users for value in used_in(user))
    return [op.result for op in host if SCRATCH in op.attributes and uses[op.result] == 1]

"""The steps that the planner has settled on, before their code is written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.passes.schedule.cost import DISPATCH
from spvbin.compiler.passes.schedule.tasks import Task
from spvbin.compiler.passes.tile.tiling import WORKGROUP_INVOCATIONS


class PlannedDispatch(NamedTuple):
    task: Task
    own: Sequence[Value]
    """The temporaries that nothing else uses."""
    is_from_source: bool
    """False for the stages of a reduction, about whose loops there is nothing to tell the user."""
    sets_flag: bool
    """Whether it decides if the loop around it goes on."""

    @property
    def time(self) -> float:
        """A workgroup shares the last stage of a reduction, which the task takes for one invocation's work."""
        if self.is_from_source or self.task.rank:
            return self.task.time
        return DISPATCH + (self.task.time - DISPATCH) / WORKGROUP_INVOCATIONS


class PlannedControl(NamedTuple):
    """A loop or a branch with steps inside."""

    op: Operation
    bodies: Sequence[Sequence[PlannedStep]]
    time: float


PlannedStep = Operation | PlannedDispatch | PlannedControl
"""An operation is one that the host runs, or a launch that the source gave."""


def time_of(steps: Iterable[PlannedStep]) -> float:
    return sum(step.time for step in steps if not isinstance(step, Operation))

"""Tells the user why a loop was not spread over the grid."""

from __future__ import annotations

from math import inf

from spvbin.compiler.analysis.accesses import Access
from spvbin.compiler.analysis.dependence import Conflict
from spvbin.compiler.ir.accessors import ForLoop, accessed_memref
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.effects import ATOMICS
from spvbin.compiler.passes.schedule.cost import SMALL_WORK
from spvbin.compiler.passes.schedule.parallel_axes import Obstacle
from spvbin.compiler.passes.schedule.tasks import Task
from spvbin.errors import warn

_FEW_INVOCATIONS = 64
_FEW_FOR_A_NEST = 2**15
"""With fewer points than this, a whole nest of loops is too much for each."""


def warn_if_narrow(task: Task, obstacle: Obstacle, runs_on: str | None) -> None:
    """Warn where heavy work gets little parallelism. `runs_on` says what runs a task that is not on the grid."""
    lengths = task.lengths
    if runs_on:
        is_narrow = lengths.work(task.operations, inf) > SMALL_WORK * (16 if runs_on == "one workgroup" else 1)
    else:
        is_few = not task.rank or task.points < (_FEW_FOR_A_NEST if task.inner_depth > 1 else _FEW_INVOCATIONS)
        is_narrow = is_few and lengths.work(task.band.body.operations, inf) > SMALL_WORK
    if is_narrow:
        loop, cause = obstacle
        where = loop if isinstance(cause, str) else _in_source_order(cause)[1].op
        warn(f"{explain(obstacle)}; {runs_on or 'one invocation'} runs it", where.location)


def explain(obstacle: Obstacle) -> str:
    loop, cause = obstacle
    index = ForLoop.of(loop).counter.name if loop.name == "scf.for" else ""
    subject = f"the loop {f'over %{index} ' if index else ''}at {_place(loop)} is not spread over the grid"
    return f"{subject}: {cause if isinstance(cause, str) else _reason(cause)}"


def _reason(conflict: Conflict) -> str:
    first, second = _in_source_order(conflict)
    if not accessed_memref(second.op):
        return f"what is printed at {_place(second.op)} must come in order"
    if first.op is second.op:
        return f"{_describe(first)} may touch the same element in different iterations"
    return f"{_describe(first)} and {_describe(second)} may touch the same element"


def _in_source_order(conflict: Conflict) -> list[Access]:
    return sorted(conflict, key=lambda access: access.op.location.offset)


def _describe(access: Access) -> str:
    kind = "atomic update of" if access.op.name in ATOMICS else "store to" if access.writes else "load from"
    memory = f"%{access.origin.name}" if access.origin and access.origin.name else "memory"
    return f"the {kind} {memory} at {_place(access.op)}"


def _place(op: Operation) -> str:
    return f"line {op.location.line}"

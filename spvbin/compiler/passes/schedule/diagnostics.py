"""Tells the user why a loop was not spread over the grid."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from spvbin.compiler.analysis.accesses import Access
from spvbin.compiler.analysis.accumulators import find_accumulators, fold_between
from spvbin.compiler.analysis.dependence import Conflict
from spvbin.compiler.analysis.independence import conflict_in
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.ir.accessors import ForLoop, accessed_memref
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import ATOMICS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.passes.schedule.cost import SMALL_WORK
from spvbin.compiler.passes.schedule.parallel_axes import Obstacle, find_band, walks_memory
from spvbin.compiler.passes.schedule.phases import Phases
from spvbin.compiler.passes.schedule.tasks import Task
from spvbin.errors import warn

_FEW_INVOCATIONS = 64
_FEW_FOR_A_NEST = 2**15
"""With fewer points than this, a whole nest of loops is too much for each."""


class Shortfall(NamedTuple):
    """A loop of a dispatch that stays in order."""

    obstacle: Obstacle
    is_costly: bool
    """Whether that leaves heavy work with little parallelism."""
    runs_on: str = "one invocation"

    def warn(self) -> None:
        loop, cause = self.obstacle
        where = loop if isinstance(cause, str) else _in_source_order(cause)[1].op
        if self.is_costly:
            warn(f"{explain(self.obstacle)}; {self.runs_on} runs it", where.location)


def on_grid(task: Task) -> Shortfall | None:
    search = task.search
    if not (obstacle := search.obstacle or (task.inner_depth and not task.shares_rows and search.inner_obstacle)):
        return None
    is_few = task.points < (_FEW_FOR_A_NEST if task.inner_depth > 1 else _FEW_INVOCATIONS)
    runs_on = "each of a few invocations" if task.rank else "one invocation"
    return Shortfall(_sharpened(obstacle, task), is_few and _is_much(task.band.body.operations, task), runs_on)


def on_workgroup(task: Task, phases: Phases) -> Shortfall | None:
    if not (obstacle := task.search.obstacle or task.search.inner_obstacle):
        return None
    if _is_much(phases.serial, task) and (serial := _obstacle_among(phases.serial, task)):
        return Shortfall(_root_cause(serial, task), True)
    is_wide = any(_is_much([nest], task) for nest in phases.shared)
    is_costly = is_wide and task.lengths.work(task.operations, inf) > 16 * SMALL_WORK
    return Shortfall(_sharpened(obstacle, task), is_costly, "one workgroup")


def on_invocation(task: Task) -> Shortfall | None:
    obstacle = task.search.obstacle or task.search.inner_obstacle
    return obstacle and Shortfall(_root_cause(obstacle, task), _is_much(task.operations, task))


def _is_much(operations: Iterable[Operation], task: Task) -> bool:
    return task.lengths.work(operations, inf) > SMALL_WORK


def _obstacle_among(operations: Iterable[Operation], task: Task) -> Obstacle | None:
    """That of the largest nest."""
    nests = sorted(filter(is_heavy, operations), key=lambda op: (-task.lengths.work([op]), op.location.offset))
    return find_band(nests[:1], task.memories, Emitter(task.location)).obstacle if nests else None


def _root_cause(obstacle: Obstacle, task: Task) -> Obstacle:
    """Time steps and the like are meant to be in order. What matters is why the nests inside them are."""
    loop = obstacle.loop
    inside = (op for block in loop.blocks for op in block.operations)
    if not walks_memory(loop, task.memories.facts) and (inner := _obstacle_among(inside, task)):
        return _root_cause(inner, task)
    return _sharpened(obstacle, task)


def _sharpened(obstacle: Obstacle, task: Task) -> Obstacle:
    """The search for a band stops at any carried value, but accumulators alone would keep no loop in order."""
    loop = obstacle.loop
    if loop.name != "scf.for" or not loop.results:
        return obstacle
    pairs = list(zip(ForLoop.of(loop).carried, loop.body.terminator.operands, strict=True))
    if find_accumulators(loop, task.memories) is not None:
        return Obstacle(loop, conflict_in(loop, task.memories) or f"it accumulates {_name(pairs[0][0])}")
    start, end = next((pair for pair in pairs if not fold_between(loop.body, *pair)), pairs[0])
    if (update := end.made_by("arith.addf", "arith.mulf")) and start in update.operands and len(pairs) == 1:
        return Obstacle(loop, f"another order would round {_name(start)} differently, and its update is not `reassoc`")
    return Obstacle(loop, f"it carries {_name(start)} from each iteration to the next")


def explain(obstacle: Obstacle) -> str:
    loop, cause = obstacle
    index = ForLoop.of(loop).counter.name if loop.name == "scf.for" else ""
    subject = f"the loop {f'over %{index} ' if index.strip('_') else ''}at {_place(loop)} is not spread over the grid"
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


def _name(value: Value) -> str:
    return f"%{value.name}" if value.name else "a value"

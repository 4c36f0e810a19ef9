"""Groups neighbouring statements into dispatches: fused where that keeps their parallelism, and apart elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple, Protocol

from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.passes.schedule.cost import DISPATCH
from spvbin.compiler.passes.schedule.parallel_axes import is_heavy
from spvbin.compiler.passes.schedule.tasks import Task

_MOST_FUSED = 8
"""Each attempt analyses the whole group, so a limit keeps the time linear."""


class TaskOf(Protocol):
    def __call__(self, positions: Sequence[int], *, spread: bool = True) -> Task: ...


class Group(NamedTuple):
    positions: list[int]
    task: Task
    members: int = 1


def fuse(parts: Iterable[list[int]], task_of: TaskOf, is_light: Callable[[list[int]], bool]) -> list[Group]:
    """`parts` are runs of statements that stay together."""
    groups: list[Group] = []
    for light, run in groupby(parts, is_light):
        for positions in [list(chain(*run))] if light else run:
            group = Group(positions, task_of(positions))
            if groups and (fused := _fused(groups[-1], group, task_of)):
                groups[-1] = fused
            else:
                groups.append(group)
    return list(_with_minor_ones_joined(groups, task_of))


def _fused(first: Group, second: Group, task_of: TaskOf) -> Group | None:
    pair = first.task, second.task
    products = [task for task in pair if not task.is_small and task.is_contraction]
    if first.members == _MOST_FUSED or len(products) > 1 or any(task.inner_depth and not task.rank for task in pair):
        return None
    if not (rank := max(task.rank for task in pair)):
        return None
    fused = task_of(positions := first.positions + second.positions)
    if not fused.rank or fused.time > first.task.time + second.task.time:
        return None
    if fused.rank < rank and not (fused.is_small or (fused.shares_rows and fused.inner_depth == 1)):
        return None
    return Group(positions, fused, first.members + 1) if not products or fused.is_contraction else None


def _with_minor_ones_joined(groups: Iterable[Group], task_of: TaskOf) -> Iterator[Group]:
    """One workgroup runs the neighbours that are small or serial, with barriers between them."""
    for is_minor, (*run,) in groupby(groups, lambda group: not group.task.rank or group.task.is_small):
        if is_minor and len(run) > 1:
            positions = [at for group in run for at in group.positions]
            joined = task_of(positions, spread=False)
            tasks = sorted((group.task for group in run), key=lambda task: -task.time)
            joined.search = joined.search._replace(obstacle=tasks[0].search.obstacle)
            joined.time = DISPATCH + sum(task.time - DISPATCH for task in tasks)
            yield Group(positions, joined)
        else:
            yield from run


def with_fills_sunk(operations: Iterable[Operation], memories: Memories) -> list[Operation]:
    """Each nest that reads nothing waits for the first use of what it writes, with which it can most likely fuse."""
    ordered: list[Operation] = []
    waiting: dict[Memory, Operation] = {}
    for op in operations:
        reads, writes = memories.touched(op)
        ordered += [waiting.pop(memory) for memory in list(waiting) if memory in reads or memory in writes]
        if is_heavy(op) and not op.results and len(writes) == 1 and _only_stores(op):
            waiting[writes.pop()] = op
        else:
            ordered.append(op)
    return [*ordered, *waiting.values()]


def _only_stores(op: Operation) -> bool:
    return all(inner.name in ("scf.for", "scf.yield", "memref.store") for inner in op.walk())

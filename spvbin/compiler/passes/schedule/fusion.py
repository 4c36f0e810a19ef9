"""Groups neighbouring statements into dispatches: fused where that keeps their parallelism, and apart elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, product
from math import inf
from typing import NamedTuple

from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.ir.core import Operation, Value, used_in
from spvbin.compiler.ir.effects import ATOMICS
from spvbin.compiler.passes.schedule.cost import DISPATCH
from spvbin.compiler.passes.schedule.parallel_axes import Obstacle
from spvbin.compiler.passes.schedule.statements import Statements
from spvbin.compiler.passes.schedule.tasks import Task, Tasks
from spvbin.compiler.passes.tile.contraction import Contraction

_MOST_FUSED = 8
"""Each attempt analyses the whole group, so a limit keeps the time linear."""


class Group(NamedTuple):
    positions: list[int]
    task: Task
    members: int = 1
    """With the most, it takes in no other and joins none."""


class Fuser:
    def __init__(self, statements: Statements, tasks: Tasks) -> None:
        self._statements, self._tasks = statements, tasks

    def fuse(self, parts: Sequence[list[int]], flag: Value | None) -> list[Group]:
        """`parts` are runs of statements that stay together. `flag` is the cell by which their dispatches run."""
        # A fill belongs with the nest after it, which then has its first values without reading them.
        groups = self._merged(self._apart(parts, flag), self._only_fills)
        return list(self._with_minor_ones_joined(self._merged(groups, lambda _: True)))

    def on_one_workgroup(self, positions: list[int], obstacle: Obstacle | None) -> Group:
        task = self._task(positions, spread=False)
        task.stays_in_order(obstacle)
        return Group(positions, task, _MOST_FUSED)

    def _task(self, positions: Sequence[int], *, spread: bool = True) -> Task:
        statements = self._statements
        return self._tasks.of(statements.closure(positions), statements.escaping(positions), spread=spread)

    def _apart(self, parts: Sequence[list[int]], flag: Value | None) -> Iterator[Group]:
        operations = self._statements.operations
        for is_light, run in groupby(parts, lambda part: not any(is_heavy(operations[at]) for at in part)):
            for positions in [list(chain(*run))] if is_light else run:
                # Other workgroups might start after it has changed the flag.
                if flag and flag in used_in(operations[at] for at in positions):
                    yield self.on_one_workgroup(positions, None)
                else:
                    yield Group(positions, self._task(positions))

    def _merged(self, groups: Iterable[Group], may_grow: Callable[[Group], bool]) -> list[Group]:
        merged: list[Group] = []
        for group in groups:
            if merged and may_grow(merged[-1]) and (fused := self._fused(merged[-1], group)):
                merged[-1] = fused
            else:
                merged.append(group)
        return merged

    def _only_fills(self, group: Group) -> bool:
        return all(_is_fill(self._statements.operations[at]) for at in group.positions)

    def _fused(self, first: Group, second: Group) -> Group | None:
        pair, members = (first.task, second.task), first.members + second.members
        products = [task.contraction for task in pair if not task.is_small and task.contraction]
        if members > _MOST_FUSED or len(products) > 1 or any(one.inner_depth and not one.rank for one in pair):
            return None
        if not (rank := max(task.rank for task in pair)):
            return None
        fused = self._task(positions := first.positions + second.positions)
        if not fused.rank or fused.time > first.task.time + second.task.time:
            return None
        if fused.search.is_sparse and not (fused.is_small or _share_elements(*pair)):
            return None
        if fused.rank < rank and not (fused.is_small or (fused.shares_rows and fused.inner_depth == 1)):
            return None
        return Group(positions, fused, members) if all(_stays_staged(one, fused, pair) for one in products) else None

    def _with_minor_ones_joined(self, groups: Iterable[Group]) -> Iterator[Group]:
        """One workgroup runs the neighbours that are small or serial, with barriers between them."""
        for is_minor, (*run,) in groupby(groups, lambda group: not group.task.rank or group.task.is_small):
            if not is_minor or len(run) == 1:
                yield from run
                continue
            slowest = max((group.task for group in run), key=lambda task: task.time)
            joined = self.on_one_workgroup([at for group in run for at in group.positions], slowest.search.obstacle)
            joined.task.time = DISPATCH + sum(group.task.time - DISPATCH for group in run)
            yield joined


def _stays_staged(contraction: Contraction, fused: Task, pair: tuple[Task, Task]) -> bool:
    """Beside a longer nest, the tiles on a product's edge would run point by point, and take longer than all others."""
    if not fused.contraction:
        return False
    has_edge = len(fused.contraction.assumptions) > len(contraction.assumptions)
    return not has_edge or (fused.band.points == inf and _share_elements(*pair))


def _share_elements(first: Task, second: Task) -> bool:
    """Whether one writes what the other uses. Fused, they then have like shapes, whatever their bounds say."""
    ours, theirs = (
        [access for access in task.memories.accesses(task.operations) if access.op.name not in ATOMICS]
        for task in (first, second)
    )
    return any((one.writes or other.writes) and one.memories & other.memories for one, other in product(ours, theirs))


def with_fills_sunk(operations: Iterable[Operation], memories: Memories, flag: Value | None) -> list[Operation]:
    """Each nest that reads nothing waits for the first use of what it writes, with which it can most likely fuse.

    None waits past the store to the `flag` of the loop around it, as the last round runs no dispatch after that.
    """
    ordered: list[Operation] = []
    waiting: dict[Memory, Operation] = {}
    for op in operations:
        reads, writes = memories.touched(op)
        due = waiting.keys() if flag in op.operands else reads | writes
        ordered += [waiting.pop(memory) for memory in list(waiting) if memory in due]
        if len(writes) == 1 and _is_fill(op):
            waiting[writes.pop()] = op
        else:
            ordered.append(op)
    return [*ordered, *waiting.values()]


def _is_fill(op: Operation) -> bool:
    """Whether it is a nest that reads nothing, and computes only indices."""
    others = (inner for inner in op.walk() if inner.name not in ("scf.for", "scf.yield", "memref.store"))
    only_stores = all(inner.name.startswith("arith.") and inner.results[0].type == INDEX for inner in others)
    return only_stores and is_heavy(op) and not op.results

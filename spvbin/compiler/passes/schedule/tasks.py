"""A task: operations that are to be one dispatch, and how well they spread."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf

from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.nests import depth, is_heavy
from spvbin.compiler.ir.core import Operation, Value, yielding
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.options import Options
from spvbin.compiler.passes.cells import allocate_cell, store_scalar
from spvbin.compiler.passes.schedule.cost import DEVICE_INVOCATIONS, DISPATCH, REUSE, SMALL_WORK, Lengths
from spvbin.compiler.passes.schedule.parallel_axes import BandSearch, Obstacle, find_band
from spvbin.compiler.passes.schedule.prologue import split_prologue
from spvbin.compiler.passes.schedule.rows import shares_rows
from spvbin.compiler.passes.tile.band import Band
from spvbin.compiler.passes.tile.contraction import Contraction, find_contraction
from spvbin.compiler.passes.tile.tiling import WORKGROUP_INVOCATIONS


class Task:
    def __init__(
        self, operations: Sequence[Operation], memories: Memories, lengths: Lengths, options: Options, *, spread: bool
    ) -> None:
        """Without `spread` it is meant for one workgroup."""
        self.operations, self.lengths, self.options = operations, lengths, options
        self.memories = memories.within(operations)
        self.location = next(filter(is_heavy, operations), operations[-1]).location
        # Having every invocation fill the private memory is a last resort.
        for tables in (False, True) if self.memories.private and spread else (False,):
            self.prologue, work = split_prologue(operations, self.memories, tables=tables)
            setup = Emitter(self.location)
            whole = Band((), yielding(work, self.location))
            self.search = find_band(work, self.memories, setup) if spread else BandSearch(whole, None, None, work, ())
            self.prologue += setup.block.operations
            if self.search.band.axes:
                break

    @property
    def band(self) -> Band:
        return self.search.band

    @property
    def rank(self) -> int:
        """How many axes all of its work is spread over."""
        return 0 if self.search.obstacle else len(self.band.axes)

    @cached_property
    def inner_depth(self) -> int:
        """How deep the loops that one point runs are nested."""
        return max(map(depth, filter(is_heavy, self.band.body.operations)), default=0)

    @cached_property
    def shares_rows(self) -> bool:
        """Whether several invocations will run each point."""
        return self.rank > 0 and self.inner_depth > 0 and shares_rows(self.band, self.memories, self.options)

    @cached_property
    def contraction(self) -> Contraction | None:
        """There is one if its points have reads in common, as in a matrix product, which only this form can exploit."""
        return find_contraction(self.band, self.memories) if self.rank > 1 and self.inner_depth > 0 else None

    @property
    def points(self) -> float:
        return self.lengths.points(self.band) if self.rank else 1

    @property
    def is_small(self) -> bool:
        return self.lengths.work(self.operations, inf) <= SMALL_WORK

    @property
    def parallelism(self) -> float:
        return min(self.points * (WORKGROUP_INVOCATIONS if self.shares_rows else 1), DEVICE_INVOCATIONS)

    @cached_property
    def time(self) -> float:
        if not self.rank:
            return DISPATCH + self.lengths.work(self.operations)
        time = self.points * max(self.lengths.work(self.band.body.operations), 1) / self.parallelism
        return DISPATCH + (time / REUSE if time > DISPATCH and self.contraction else time)

    def stays_in_order(self, obstacle: Obstacle | None) -> None:
        """Say why a task that is meant for one workgroup is not spread."""
        self.search = self.search._replace(obstacle=obstacle)


class Tasks:
    """Makes each task once, since the search for its band is the scheduler's main cost."""

    def __init__(self, memories: Memories, options: Options) -> None:
        self.memories, self.lengths, self.options = memories, Lengths(memories.facts), options
        self.cells: dict[Value, Value] = {}
        """Where each scalar waits that passes from one dispatch to another."""
        self._made: dict[tuple[object, ...], Task] = {}

    def of(self, operations: Sequence[Operation], escaping: Sequence[Value] = (), *, spread: bool = True) -> Task:
        """It ends by storing the `escaping` values in their cells."""
        if (key := (*operations, *escaping, spread)) not in self._made:
            stores = Emitter(operations[-1].location)
            for value in escaping:
                if value not in self.cells:
                    self.cells[value] = allocate_cell(Emitter(stores.location), self.memories, value)
                store_scalar(stores, value, self.cells[value])
            operations = [*operations, *stores.block.operations]
            self._made[key] = Task(operations, self.memories, self.lengths, self.options, spread=spread)
        return self._made[key]

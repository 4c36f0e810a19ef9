"""The code of one task: on the grid, on one workgroup or on one invocation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.size_bounds import Known
from spvbin.compiler.ir.core import Block, Operation, Value, yielding
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.passes.arithmetic.teams import Exchange, Team
from spvbin.compiler.passes.reductions.promotion import carry_accumulators
from spvbin.compiler.passes.schedule import diagnostics
from spvbin.compiler.passes.schedule.layouts import choose_layout
from spvbin.compiler.passes.schedule.parallel_axes import BandSearch
from spvbin.compiler.passes.schedule.phases import FEW_POINTS, PhaseEmitter, Phases
from spvbin.compiler.passes.schedule.plan import PlannedDispatch
from spvbin.compiler.passes.schedule.tasks import Task
from spvbin.compiler.passes.schedule.temporaries import fit_to_band, hoist_large, on_chip, users_of
from spvbin.compiler.passes.tile.band import Band
from spvbin.compiler.passes.tile.distribution import is_first_group, local_workers
from spvbin.compiler.passes.tile.emission import emit_tiles
from spvbin.compiler.passes.tile.plan import plan_tiles
from spvbin.compiler.passes.tile.registers import in_registers
from spvbin.compiler.passes.tile.tiling import WORKGROUP_INVOCATIONS

Size = tuple[int, ...]


class DispatchCode(NamedTuple):
    operations: Sequence[Operation]
    workgroup_size: Size
    groups: Sequence[AffineExpr]
    note: str
    subgroup_size: int | None = None
    local: Mapping[Value, MemRefType] = {}
    """The temporaries that the dispatch is to allocate itself, with their new types."""


def write_dispatch(step: PlannedDispatch, host: Emitter, known: Known) -> DispatchCode:
    """`host` gets the temporaries that it turns out to need, in sizes that are `known`."""
    task, band = step.task, step.task.band
    writer = _DispatchWriter(task, step.own, host, None if task.options.one_dispatch else known)
    phases = writer.phases() if band.points < FEW_POINTS and not task.shares_rows else None
    if phases and (not band.axes or phases.width >= WORKGROUP_INVOCATIONS):
        shortfall = diagnostics.on_workgroup(task, phases) if step.is_from_source else None
        code = writer.on_workgroup(phases, sets_flag=step.sets_flag)
    elif band.axes and (spread := writer.on_grid()):
        code, shortfall = spread, diagnostics.on_grid(task) if step.is_from_source else None
    else:
        code, shortfall = writer.on_invocation(), diagnostics.on_invocation(task) if step.is_from_source else None
    if not shortfall:
        return code
    shortfall.warn()
    return code._replace(note=f"{code.note}; {diagnostics.explain(shortfall.obstacle)}")


class _DispatchWriter(Emitter):
    def __init__(self, task: Task, own: Sequence[Value], host: Emitter, known: Known | None) -> None:
        super().__init__(task.location, Block([], task.prologue))
        self.task, self.own, self.host, self.known = task, own, host, known
        self.options = task.options
        self.memories: Memories = task.memories
        self._serial: list[Operation] | None = None

    def on_grid(self) -> DispatchCode | None:
        search, rows = self.task.search, self.task.shares_rows
        own = [] if search.tests else [one for one in self.own if one not in users_of(self.task.prologue)]
        if not (band := fit_to_band(search.band, own, self.host, self.memories, self.known, shares_rows=rows)):
            return None
        self.memories = self.memories.within([*self.task.prologue, *band.body.operations])
        layout = choose_layout(band, self.memories, self.options)
        self._spread(search, layout.workgroup_size, lambda: layout.emit(self), self.serial_work)
        groups = layout.groups or [AffineExpr.of(1)]
        return DispatchCode(self.block.operations, layout.workgroup_size, groups, layout.note, layout.subgroup_size)

    def serial_work(self) -> list[Operation]:
        if self._serial is None:
            work = list(self.task.search.operations)
            work = hoist_large(work, self.host, self.memories, self.known) if self.known else work
            self.memories = self.memories.within([*self.task.prologue, *work])
            band = Band((), yielding(work, self.location))
            self._serial = in_registers(band, band.body, self.memories).body.operations[:-1]
        return self._serial

    def phases(self) -> Phases | None:
        band = Band((), yielding(self.serial_work(), self.location))
        phases = Phases(carry_accumulators(band, self.memories).body.operations[:-1], self.memories)
        return phases if phases.worthwhile else None

    def on_workgroup(self, phases: Phases, *, sets_flag: bool) -> DispatchCode:
        size = self.options.workgroup_size or (WORKGROUP_INVOCATIONS, 1, 1)
        workers, local = local_workers(self, size, 1), self._local(Space.WORKGROUP)

        def emit_band(search: BandSearch) -> None:
            plan = plan_tiles(search.band, self.memories, self.options.vectorize, size)
            tiles = partial(emit_tiles, self, plan, [plan.tiling.order], workers)
            self._spread(search, size, tiles, lambda: search.operations)

        team = Team(self, Exchange(self.block), workers[0].number, prod(size))
        emitter = PhaseEmitter(team, phases, emit_band, vectorize=self.options.vectorize)

        def run() -> None:
            if sets_flag:  # Every invocation has read it by then.
                self.op("gpu.barrier")
            emitter.run(phases.operations)

        self.if_(is_first_group(self), run)
        return DispatchCode(self.block.operations, size, [], "one workgroup", local=local)

    def on_invocation(self) -> DispatchCode:
        size, local = self.options.workgroup_size or (1, 1, 1), self._local(Space.BUFFER)
        self._in_order(self.serial_work(), size)
        return DispatchCode(self.block.operations, size, [], "one invocation", local=local)

    def _local(self, space: Space) -> dict[Value, MemRefType]:
        return on_chip(self.own, users_of(self.task.operations), space)

    def _spread(
        self, search: BandSearch, size: Size, emit_band: Callable[[], None], work: Callable[[], Sequence[Operation]]
    ) -> None:
        self.if_(self.all_of(search.tests), emit_band, (lambda: self._in_order(work(), size)) if search.tests else None)

    def _in_order(self, work: Sequence[Operation], size: Size) -> None:
        first = self.arith("andi", is_first_group(self), self.cmpi("eq", local_workers(self, size, 1)[0].number, 0))
        self.if_(first, lambda: self.block.operations.extend(work))

"""Chooses among the grid, one workgroup and one invocation, and builds the `gpu.func`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.core import Block, Operation
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.private import FIXED_BLOCK_SIZE, GRID
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.options import Options
from spvbin.compiler.passes.schedule.diagnostics import warn_of
from spvbin.compiler.passes.schedule.grid_size import GridEstimator
from spvbin.compiler.passes.schedule.layouts import choose_layout
from spvbin.compiler.passes.schedule.parallel_axes import BandSearch, find_band
from spvbin.compiler.passes.schedule.phases import FEW_POINTS, PhaseEmitter, Phases
from spvbin.compiler.passes.schedule.prologue import split_prologue
from spvbin.compiler.passes.simplify import simplify
from spvbin.compiler.passes.tile.band import Band
from spvbin.compiler.passes.tile.distribution import is_first_group, local_workers
from spvbin.compiler.passes.tile.emission import emit_tiles
from spvbin.compiler.passes.tile.plan import plan_tiles
from spvbin.compiler.passes.tile.registers import in_registers
from spvbin.compiler.passes.tile.tiling import WORKGROUP_INVOCATIONS

Size = tuple[int, ...]


def map_to_grid(function: Operation, options: Options) -> Operation:
    """`function` is normalized. Its operations are moved and changed in place, so this works on a copy."""
    function = Rewriter(function).run()
    mapper, workgroup_size = _Mapper(function, options), options.workgroup_size
    search = mapper.find_work(function.body)
    band, obstacle, inner_obstacle, work, _ = search
    group_size = workgroup_size or (WORKGROUP_INVOCATIONS, 1, 1)
    phases = mapper.find_phases(work) if band.points < FEW_POINTS else None
    groups: list[AffineExpr] = []
    if phases and (not band.axes or phases.width >= WORKGROUP_INVOCATIONS):
        size = mapper.on_workgroup(phases, group_size)
        obstacle, outcome = obstacle or inner_obstacle, "one workgroup runs the kernel"
    elif band.axes:
        size, groups = mapper.on_grid(search)
        outcome = "one invocation runs it"
    else:
        size = mapper.on_invocation(mapper.in_registers(work), workgroup_size or (1, 1, 1))
        outcome = "one invocation runs the kernel"
    if obstacle:
        warn_of(obstacle, outcome)

    mapper.location = function.body.terminator.location
    mapper.op("gpu.return")
    attributes = {name: value for name, value in function.attributes.items() if name != "sym_visibility"}
    attributes |= {
        "gpu.kernel": True,
        "known_block_size": size,
        FIXED_BLOCK_SIZE: True,
        GRID: mapper.estimates.grid(groups),
    }
    return simplify(Operation("gpu.func", function.location, attributes=attributes, regions=[[mapper.block]]))


class _Mapper(Emitter):
    def __init__(self, function: Operation, options: Options) -> None:
        super().__init__(function.location, Block(function.body.arguments))
        facts = Facts.of(function)
        self.memories = Memories(function, facts)
        self.estimates = GridEstimator(function, facts)
        self.options = options

    def find_work(self, body: Block) -> BandSearch:
        """Emit the prologue, and look for a band in the rest."""
        # Having every invocation fill the private memory is a last resort.
        for tables in (False, True) if self.memories.private else (False,):
            self.block.operations, work = split_prologue(body, self.memories, tables=tables)
            if (found := find_band(work, self.memories, self)).band.axes:
                break
        return found

    def find_phases(self, work: Sequence[Operation]) -> Phases | None:
        phases = Phases(self.in_registers(work), self.memories)
        return phases if phases.worthwhile else None

    def in_registers(self, work: Sequence[Operation]) -> list[Operation]:
        band = Band((), Block([], [*work, Operation("scf.yield", self.location)]))
        return in_registers(band, band.body, self.memories).body.operations[:-1]

    def on_grid(self, search: BandSearch) -> tuple[Size, list[AffineExpr]]:
        """Returns the workgroup size, and the best number of groups along each dimension that is used."""
        layout = choose_layout(search.band, self.memories, self.options)
        self.spread(search, layout.workgroup_size, lambda: layout.emit(self))
        return layout.workgroup_size, list(map(self.estimates.count, layout.groups))

    def on_workgroup(self, phases: Phases, size: Size) -> Size:
        workers = local_workers(self, size, 1)

        def emit_band(search: BandSearch) -> None:
            plan = plan_tiles(search.band, self.memories, self.options.vectorize, size)
            self.spread(search, size, lambda: emit_tiles(self, plan, [plan.tiling.order], workers))

        self.if_(is_first_group(self), lambda: PhaseEmitter(self, phases, workers[0], emit_band).run(phases.operations))
        return size

    def spread(self, search: BandSearch, size: Size, emit_band: Callable[[], None]) -> None:
        def in_order() -> None:
            self.on_invocation(search.operations, size)

        self.if_(self.all_of(search.tests), emit_band, in_order if search.tests else None)

    def on_invocation(self, work: Sequence[Operation], size: Size) -> Size:
        first = self.arith("andi", is_first_group(self), self.cmpi("eq", local_workers(self, size, 1)[0].number, 0))
        self.if_(first, lambda: self.block.operations.extend(work))
        return size

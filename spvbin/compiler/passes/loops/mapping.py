"""Chooses among the grid, one workgroup and one invocation, and builds the `gpu.func`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS, READS, is_pure
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.passes.loops.accesses import Memories, defined_in, used_in
from spvbin.compiler.passes.loops.axes import BRANCHES_AND_LOOPS, find_band, is_heavy
from spvbin.compiler.passes.loops.band import Band
from spvbin.compiler.passes.loops.grid import Estimates
from spvbin.compiler.passes.loops.integers import Integers
from spvbin.compiler.passes.loops.launch import grid_workers, is_first_group, local_workers
from spvbin.compiler.passes.loops.prepare import prepare
from spvbin.compiler.passes.loops.tiles import Tiles
from spvbin.compiler.passes.loops.tiling import WORKGROUP_INVOCATIONS
from spvbin.compiler.passes.loops.warning import warn_of
from spvbin.compiler.passes.loops.workgroup import Phases
from spvbin.compiler.passes.simplify import simplify

Size = tuple[int, ...]


def map_to_grid(function: Operation, *, vectorize: bool, workgroup_size: Size | None) -> Operation:
    function = prepare(function)
    mapper = _Mapper(function, vectorize)
    prologue, work = _split(function.body, mapper.memories)
    mapper.block.operations += prologue

    band, obstacle = find_band(work, mapper.memories, mapper)
    groups: list[AffineExpr] = []
    if band.axes:
        size, groups = mapper.on_grid(band, workgroup_size)
        outcome = "one invocation runs it"
    elif (phases := Phases(work, mapper.memories)).worthwhile:
        size = mapper.on_workgroup(phases, workgroup_size or (WORKGROUP_INVOCATIONS, 1, 1))
        outcome = "one workgroup runs the kernel"
    else:
        size = mapper.on_invocation(work, workgroup_size or (1, 1, 1))
        outcome = "one invocation runs the kernel"
    if obstacle:
        warn_of(obstacle, outcome)

    mapper.location = function.body.terminator.location
    mapper.op("gpu.return")
    attributes = {name: value for name, value in function.attributes.items() if name != "sym_visibility"}
    attributes |= {"gpu.kernel": True, "known_block_size": size, "spvbin.grid": mapper.estimates.grid(groups)}
    return simplify(Operation("gpu.func", function.location, attributes=attributes, regions=[[mapper.block]]))


class _Mapper(Emitter):
    def __init__(self, function: Operation, vectorize: bool) -> None:
        super().__init__(function.location, Block(function.body.arguments))
        integers = Integers()
        integers.read(function.body.operations)
        self.memories = Memories(function, integers)
        self.estimates = Estimates(function, integers)
        self.vectorize = vectorize

    def on_grid(self, band: Band, size: Size | None) -> tuple[Size, list[AffineExpr]]:
        """Returns the workgroup size, and the best number of groups along each dimension that is used."""
        tiles = Tiles(band, self.memories, self.vectorize, size)
        size, rank, dimensions = tiles.tiling.workgroup_size, tiles.tiling.rank, tiles.tiling.dimensions
        workers, active = grid_workers(self, size, rank)
        self.if_(active, lambda: tiles.emit(self, dimensions, workers))
        counts = [self.estimates.count(count) for count in tiles.counts]
        lengths = [size[0] * prod(size[rank:]), *size[1:rank]]
        tasks = (prod((counts[axis] for axis in axes), start=AffineExpr.of(1)) for axes in dimensions)
        return size, list(map(AffineExpr.ceildiv, tasks, lengths))

    def on_workgroup(self, phases: Phases, size: Size) -> Size:
        workers = local_workers(self, size, 1)
        leader = self.cmpi("eq", workers[0].number, 0)

        def share(band: Band) -> None:
            tiles = Tiles(band, self.memories, self.vectorize, size)
            tiles.emit(self, [tiles.tiling.order], workers)

        self.if_(is_first_group(self), lambda: phases.emit(self, leader, share))
        return size

    def on_invocation(self, work: Sequence[Operation], size: Size) -> Size:
        first = self.arith("andi", is_first_group(self), self.cmpi("eq", local_workers(self, size, 1)[0].number, 0))
        self.if_(first, lambda: self.block.operations.extend(work))
        return size


def _split(body: Block, memories: Memories) -> tuple[list[Operation], list[Operation]]:
    """The prologue, which every invocation may run first as it is cheap and sees nothing change, and the rest."""
    known: set[Value] = set(body.arguments)
    prologue, work = [], []
    for op in body.operations[:-1]:
        harmless = all(map(_is_harmless, op.walk())) and not any(memories.touched(op)) and not is_heavy(op)
        if harmless and known.issuperset(used_in([op]) - defined_in([op])):
            prologue.append(op)
            known.update(op.results)
        else:
            work.append(op)
    return prologue, work


def _is_harmless(op: Operation) -> bool:
    plain = op.name in READS or op.name in ALLOCATIONS or op.name in BRANCHES_AND_LOOPS or op.name == "scf.yield"
    return plain or is_pure(op)

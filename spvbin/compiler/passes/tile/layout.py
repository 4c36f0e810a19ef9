"""How a band meets the grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.options import Options
from spvbin.compiler.passes.tile.band import Band
from spvbin.compiler.passes.tile.distribution import grid_workers
from spvbin.compiler.passes.tile.emission import emit_tiles
from spvbin.compiler.passes.tile.plan import plan_tiles


class Layout(NamedTuple):
    workgroup_size: tuple[int, ...]
    groups: Sequence[AffineExpr]
    """The best number along each dimension that is used, in terms of what is known before the band starts."""
    note: str
    """What `--explain` says of it."""
    emit: Callable[[Emitter], None]
    """Writes the code, which every invocation enters, and which is right on any grid."""
    subgroup_size: int | None = None
    """What the code relies on, so that the pipeline must require it."""


def tile_per_invocation(band: Band, memories: Memories, options: Options) -> Layout:
    plan = plan_tiles(band, memories, options.vectorize, options.workgroup_size)
    size, rank, dimensions = plan.tiling.workgroup_size, plan.tiling.rank, plan.tiling.dimensions

    def emit(into: Emitter) -> None:
        workers, active = grid_workers(into, size, rank)
        into.if_(active, lambda: emit_tiles(into, plan, dimensions, workers))

    lengths = [size[0] * prod(size[rank:]), *size[1:rank]]
    tasks = (prod((plan.tile_counts[axis] for axis in axes), start=AffineExpr.of(1)) for axes in dimensions)
    note = f"a tile of {'x'.join(map(str, plan.tiling.sizes))} for each invocation"
    return Layout(size, list(map(AffineExpr.ceildiv, tasks, lengths)), note, emit)

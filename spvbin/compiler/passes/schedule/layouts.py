"""The ways to give a band to the grid, best first. Each gives None for a band that it does not suit."""

from __future__ import annotations

from collections.abc import Callable

from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.options import Options
from spvbin.compiler.passes.schedule.rows import team_per_point
from spvbin.compiler.passes.schedule.tables import with_local_tables
from spvbin.compiler.passes.tile.band import Band
from spvbin.compiler.passes.tile.layout import Layout, tile_per_invocation
from spvbin.compiler.passes.tile.staging import tile_per_workgroup

LAYOUTS: tuple[Callable[[Band, Memories, Options], Layout | None], ...] = (
    tile_per_workgroup,
    team_per_point,
    tile_per_invocation,
)


def choose_layout(band: Band, memories: Memories, options: Options) -> Layout:
    return with_local_tables(band, memories, options, _first_fit) or _first_fit(band, memories, options)


def _first_fit(band: Band, memories: Memories, options: Options) -> Layout:
    return next(layout for way in LAYOUTS if (layout := way(band, memories, options)))

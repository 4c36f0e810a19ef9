"""Chooses how a band meets the hardware."""

from __future__ import annotations

from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.passes.loops.accesses import Memories
from spvbin.compiler.passes.loops.band import Band

WORKGROUP_INVOCATIONS = 128
"""The most that every Vulkan device allows."""


class Tiling(NamedTuple):
    band: Band
    dimensions: tuple[tuple[int, ...], ...]
    workgroup_size: tuple[int, ...]

    @property
    def counts(self) -> list[AffineExpr]:
        return [axis.upper - axis.lower for axis in self.band.axes]


def choose_tiling(
    band: Band, memories: Memories, vectorize: bool, size: tuple[int, ...] | None, flat: bool = False
) -> Tiling:
    return Tiling(band, (tuple(reversed(range(len(band.axes)))),), size or (WORKGROUP_INVOCATIONS, 1, 1))

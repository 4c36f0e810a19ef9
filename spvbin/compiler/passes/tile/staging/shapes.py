"""Chooses the size of a workgroup's tile, and how much of each operand it holds at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from spvbin.abi.limits import DeviceLimits
from spvbin.compiler.passes.tile.contraction import Contraction

_MULTIPROCESSORS = 128
"""About what a large GPU has. Vulkan does not tell."""
_MULTIPROCESSOR_BYTES = 48 * 1024
"""The workgroup memory that NVIDIA's driver shares among all the workgroups on one of them."""
_ENOUGH_INVOCATIONS = 256
"""With fewer on a multiprocessor, it stands idle while they wait for memory or at a barrier."""
_TYPICAL_SIZE = 4096
_LEAST_STEPS = 16
_LEAST_SIDE = 4
_SMALL_RESULT = 256
"""With no more points, or fewer steps, rows or columns than the least, too little is read twice."""


class TileShape(NamedTuple):
    rows: int
    columns: int
    share: tuple[int, int]
    """The rows and columns of one invocation, or of one subgroup."""
    efficiency: float
    """Its speed when the device is full, relative to the best, as measured on an H100."""
    depth: int = 16
    """The steps in a chunk."""
    subgroup_size: int | None = None

    @property
    def sharers(self) -> tuple[int, int]:
        return self.rows // self.share[0], self.columns // self.share[1]

    @property
    def invocations(self) -> int:
        return self.sharers[0] * self.sharers[1] * (self.subgroup_size or 1)


def choose_shape(
    contraction: Contraction, shapes: Iterable[TileShape], device: DeviceLimits, bytes_of: Callable[[TileShape], int]
) -> TileShape | None:
    """The one that should take the least time, among those that fit the device."""
    groups = contraction.rows.group, contraction.columns.group, contraction.steps, contraction.batch
    rows, columns, steps, batch = (_TYPICAL_SIZE if size is None else size for size in map(contraction.size, groups))
    if steps < _LEAST_STEPS or min(rows, columns) < _LEAST_SIDE or rows * columns <= _SMALL_RESULT:
        return None

    def time(shape: TileShape) -> float:
        tiles = -(-rows // shape.rows) * -(-columns // shape.columns) * max(batch, 1)
        in_turn = -(-tiles // _MULTIPROCESSORS)
        at_once = min(in_turn, max(_MULTIPROCESSOR_BYTES // bytes_of(shape), 1))
        busy: float = min(at_once * shape.invocations / _ENOUGH_INVOCATIONS, 1) ** 0.6
        return in_turn * shape.rows * shape.columns / (shape.efficiency * busy)

    def fits(shape: TileShape) -> bool:
        has_subgroups = not shape.subgroup_size or shape.invocations <= shape.subgroup_size * device.subgroups
        has_invocations = shape.invocations <= min(device.invocations, device.workgroup_size[0])
        return has_subgroups and has_invocations and bytes_of(shape) <= device.workgroup_bytes

    return min(filter(fits, shapes), key=time, default=None)

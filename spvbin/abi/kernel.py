"""A kernel as its caller sees it: arguments, push constants and the launch grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import Variable
from spvbin.abi.memref import MemRefType, Parameter, Space
from spvbin.abi.types import I32, Type, size_bytes

MAX_GROUPS = 65535
"""Every Vulkan device takes this many workgroups along an axis."""

PORTABLE_PUSH_BYTES = 128


class Argument(NamedTuple):
    name: str
    type: Type
    slot: tuple[int, int] | None = None
    """A memref's descriptor set and binding."""
    written: bool = False
    """Whether the kernel may write it. That makes an image a storage image, and not a sampled one."""


class Quantity(NamedTuple):
    """A number that the caller supplies: a scalar argument, or what a memref argument's type leaves open."""

    name: str
    type: Type
    argument: int
    parameter: Parameter | None
    """Which number of a memref this is, or None for a scalar."""
    offset_bytes: int | None
    """Its place among the push constants. An image's size has none, as the kernel asks the image."""


class CertainAccess(NamedTuple):
    """An index that the kernel is certain to use, along one axis of a memref argument."""

    argument: int
    axis: int
    map: AffineMap
    """From the kernel's quantities to the index, and then to numbers that must all be positive for it to be used."""

    def reached(self, values: Sequence[float]) -> int | None:
        """The index, or None if these values skip the access, or make 32-bit arithmetic wrap around."""
        index, *spans = self.map.evaluate((), values)
        return int(index) if abs(index) < 2**31 and all(0 < span < 2**31 for span in spans) else None


@dataclass(frozen=True)
class KernelDescription:
    name: str
    arguments: tuple[Argument, ...]
    workgroup_size: tuple[int, int, int]
    grid: AffineMap | None = None
    """The best number of groups along x, y and z, before clamping. Its symbols are `quantities`."""
    accesses: tuple[CertainAccess, ...] = ()

    @cached_property
    def quantities(self) -> tuple[Quantity, ...]:
        found: list[Quantity] = []
        end = 0
        for position, (name, type, *_) in enumerate(self.arguments):
            memref = type if isinstance(type, MemRefType) else None
            for parameter in memref.parameters if memref else [None]:
                label, scalar = (f"{name}_{parameter}", I32) if parameter else (name, type)
                start = None
                if not memref or memref.space is not Space.IMAGE:
                    start = end + -end % size_bytes(scalar)
                    end = start + size_bytes(scalar)
                found.append(Quantity(label, scalar, position, parameter, start))
        return tuple(found)

    @property
    def push_bytes(self) -> int:
        """The size of the push-constant block, in whole words."""
        ends = (q.offset_bytes + size_bytes(q.type) for q in self.quantities if q.offset_bytes is not None)
        return -(-max(ends, default=0) // 4) * 4

    def groups(self, values: Sequence[float]) -> tuple[int, ...] | None:
        """The best grid for these values of `quantities`, or None where the caller must choose one."""
        if self.grid is None:
            return None
        used = {atom.position for axis in self.grid.results for atom in axis.atoms() if isinstance(atom, Variable)}
        symbols = [int(value) if position in used else 0 for position, value in enumerate(values)]
        return tuple(min(max(count, 1), MAX_GROUPS) for count in self.grid.evaluate((), symbols))

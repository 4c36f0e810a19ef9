"""Cutting a shape into a grid of slices, which are numbered in row-major order.

A sub-shape is aligned with a shape at the trailing dimensions, and has size 1 along any that it lacks.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from spvbin.errors import SpvbinError

__all__ = ["delinearize", "element_offsets", "shape_ratio", "slice_sizes", "slice_strides"]


def shape_ratio(shape: Sequence[int], sub_shape: Sequence[int]) -> tuple[int, ...] | None:
    """How many times `sub_shape` fits along each dimension of `shape`, or None if it does not divide it."""
    if len(sub_shape) > len(shape):
        return None
    pairs = list(zip(shape, _aligned(sub_shape, len(shape)), strict=True))
    return None if any(size % part for size, part in pairs) else tuple(size // part for size, part in pairs)


def slice_strides(shape: Sequence[int], sub_shape: Sequence[int]) -> tuple[int, ...]:
    """The strides of the grid of slices that covers `shape`, partial slices included."""
    counts = [-(-size // part) for size, part in zip(shape, _aligned(sub_shape, len(shape)), strict=True)]
    return tuple(prod(counts[axis + 1 :]) for axis in range(len(counts)))


def delinearize(number: int, strides: Sequence[int]) -> tuple[int, ...]:
    """The slice offsets of a slice: its coordinates in the grid that has these strides."""
    if number < 0 or min(strides, default=1) < 1:
        raise SpvbinError(f"a grid with the strides {tuple(strides)} has no slice {number}")
    offsets = []
    for stride in strides:
        offset, number = divmod(number, stride)
        offsets.append(offset)
    return tuple(offsets)


def element_offsets(sub_shape: Sequence[int], slice_offsets: Sequence[int]) -> tuple[int, ...]:
    """The position of a slice's first element."""
    parts = _aligned(sub_shape, len(slice_offsets))
    return tuple(part * offset for part, offset in zip(parts, slice_offsets, strict=True))


def slice_sizes(shape: Sequence[int], sub_shape: Sequence[int], offsets: Sequence[int]) -> tuple[int, ...]:
    """The shape of the slice whose first element is at `offsets`, clipped at the edge of `shape`."""
    if len(offsets) != len(shape) or not all(0 <= at < size for at, size in zip(offsets, shape, strict=True)):
        raise SpvbinError(f"{tuple(offsets)} is no position in the shape {tuple(shape)}")
    parts = _aligned(sub_shape, len(shape))
    return tuple(min(part, size - at) for size, part, at in zip(shape, parts, offsets, strict=True))


def _aligned(sub_shape: Sequence[int], rank: int) -> tuple[int, ...]:
    if len(sub_shape) > rank or min(sub_shape, default=1) < 1:
        raise SpvbinError(f"expected a sub-shape of positive sizes and rank {rank} or less, found {tuple(sub_shape)}")
    return (1,) * (rank - len(sub_shape)) + tuple(sub_shape)

"""The demands that slices and reshapes make of tensors and memrefs alike."""

from __future__ import annotations

from math import prod

from spvbin.abi.memref import MemRefType
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.constraints import compatible
from spvbin.compiler.mlir.rules.checker import Checker
from spvbin.errors import SpvbinError

Size = int | None
Shaped = MemRefType | TensorType


def product(*factors: Size) -> Size:
    known = [factor for factor in factors if factor is not None]
    return prod(known) if len(known) == len(factors) or 0 in known else None


def slice_lists(check: Checker, offset_count: int, rank: int) -> list[tuple[Size, ...]]:
    """The offsets, the sizes and the strides."""
    lists = [check.mixed(f"static_{name}", name) for name in ("offsets", "sizes", "strides")]
    for noun, found, wanted in zip(("offset", "size", "stride"), lists, (offset_count, rank, rank), strict=True):
        check.count(noun, found, wanted)
    if any(number is not None and number < 0 for number in lists[0] + lists[1]):
        raise SpvbinError("offsets and sizes cannot be negative")
    return lists


def slice_inside(check: Checker, whole: Shaped) -> list[tuple[Size, ...]]:
    """The lists of a slice that must stay inside `whole`."""
    lists = slice_lists(check, len(whole.shape), len(whole.shape))
    for axis, (extent, first, size, step) in enumerate(zip(whole.shape, *lists, strict=True)):
        if extent is not None and first is not None:
            last = first + (size - 1) * step if size and step is not None else first
            if (index := last if last < 0 else max(first, last)) not in range(extent):
                raise SpvbinError(f"the slice reaches index {index} of dimension {axis}, whose size is {extent}")
    return lists


def reassociation(check: Checker, wide: Shaped, narrow: Shaped) -> tuple[tuple[int, ...], ...]:
    """The dimensions of `wide` that make up each one of `narrow`."""
    groups: tuple[tuple[int, ...], ...] = check.op["reassociation"]
    check.count("reassociation group", groups, len(narrow.shape))
    if not groups:
        if set(wide.shape) - {1}:
            raise SpvbinError(f"only dimensions of size 1 go with rank 0, but there is {wide}")
    elif not all(groups) or [axis for group in groups for axis in group] != list(range(len(wide.shape))):
        raise SpvbinError(f"the groups must list the dimensions 0 to {len(wide.shape) - 1} in order")
    for group, size in zip(groups, narrow.shape, strict=True):
        sizes = [wide.shape[axis] for axis in group]
        if size != (None if None in sizes else product(*sizes)):
            raise SpvbinError(f"the dimensions {list(group)} of {wide} do not make one of size {size or '?'}")
    return groups


def check_output_shape(check: Checker, result: Shaped) -> None:
    if not compatible(check.mixed("static_output_shape", "output_shape"), result.shape):
        raise SpvbinError(f"output_shape does not match {result}")

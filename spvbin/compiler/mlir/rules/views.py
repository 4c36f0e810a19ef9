"""The memref operations that give another view of the same memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from spvbin.abi.memref import MemRefType, Strided
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.views import kept_axes
from spvbin.compiler.mlir.constraints import compatible
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook
from spvbin.compiler.mlir.rules.shapes import (
    Size,
    check_output_shape,
    product,
    reassociation,
    slice_inside,
    slice_lists,
)
from spvbin.errors import SpvbinError

rules = RuleBook("memref")


def check_same_memory(source: MemRefType, result: MemRefType) -> None:
    if (source.element, source.memory_space) != (result.element, result.memory_space):
        raise SpvbinError(f"{source} and {result} differ in element type or memory space")


def _layout(type: MemRefType) -> tuple[Size, ...]:
    """The offset, and then the strides."""
    strides, offset = type.strides_and_offset()
    return (offset, *strides)


def _viewed(source: MemRefType, shape: Sequence[Size], layout: Sequence[Size]) -> MemRefType:
    return MemRefType(tuple(shape), source.element, Strided(tuple(layout[1:]), layout[0]), (), source.memory_space)


@rules("cast")
def _cast(check: Checker) -> None:
    source, result = check.type("source"), check.type("dest")
    check_same_memory(source, result)
    if not compatible(source.shape, result.shape):
        raise SpvbinError(f"{source} and {result} differ in shape")
    if (source.strided, source.maps) != (result.strided, result.maps):
        # The stride of a dimension of size 1 is never used.
        pairs = zip((0, *source.shape), (0, *result.shape), _layout(source), _layout(result), strict=True)
        if not all(1 in sizes or compatible([first], [second]) for *sizes, first, second in pairs):
            raise SpvbinError(f"{source} and {result} differ in strides or offset")


@rules("memory_space_cast")
def _memory_space_cast(check: Checker) -> None:
    result = check.type("dest")
    check.match("its result", [result], [replace(check.type("source"), memory_space=result.memory_space)])


@rules("subview")
def _subview(check: Checker) -> None:
    source, result = check.type("source"), check.type("result")
    check_same_memory(source, result)
    offsets, sizes, steps = slice_inside(check, source)
    base, *strides = _layout(source)
    terms = [base, *map(product, offsets, strides)]
    offset = None if None in terms else sum(filter(None, terms))
    strides = list(map(product, steps, strides))
    kept = kept_axes(sizes, result.shape)
    # Which of several dimensions of size 1 are dropped shows only in the strides.
    axes = iter(zip(sizes, strides, strict=True))
    found_offset, *found_strides = _layout(result)
    if found_offset != offset or not all(axis in axes for axis in zip(result.shape, found_strides, strict=True)):
        raise SpvbinError(f"its result must be {_viewed(source, result.shape, [offset, *(strides[a] for a in kept)])}")


@rules("reinterpret_cast")
def _reinterpret_cast(check: Checker) -> None:
    source, result = check.type("source"), check.type("result")
    check_same_memory(source, result)
    offset, sizes, strides = slice_lists(check, 1, result.rank)
    pairs = zip(result.shape + _layout(result), sizes + offset + strides, strict=True)
    if any(found not in (None, wanted) for found, wanted in pairs):
        raise SpvbinError(f"its result must be {_viewed(source, sizes, offset + strides)}, or more dynamic than that")


@rules("transpose")
def _transpose(check: Checker) -> None:
    source, result, order = check.type("in"), check.type("result"), check.op["permutation"].permutation
    if order is None or len(order) != source.rank:
        raise SpvbinError(f"{check.op['permutation']} is no permutation of {source.rank} dimensions")
    check_same_memory(source, result)
    offset, *strides = _layout(source)
    wanted = _viewed(source, [source.shape[axis] for axis in order], [offset, *(strides[axis] for axis in order)])
    if (result.shape, _layout(result)) != (wanted.shape, _layout(wanted)):
        raise SpvbinError(f"its result must be {wanted}")


def _check_reshaped(source: MemRefType, result: MemRefType, strides: Sequence[Size]) -> None:
    if not (source.strided or source.maps):
        wanted = replace(result, strided=None, maps=())
    else:
        wanted = _viewed(source, result.shape, [_layout(source)[0], *strides])
    pairs = zip((0, *result.shape), _layout(result), _layout(wanted), strict=True)
    if not all(size == 1 or found == number for size, found, number in pairs):
        raise SpvbinError(f"its result must be {wanted}")


@rules("expand_shape")
def _expand_shape(check: Checker) -> None:
    source, result = check.type("src"), check.type("result")
    check_same_memory(source, result)
    groups = reassociation(check, result, source)
    check_output_shape(check, result)
    strides = [
        product(stride, *result.shape[axis + 1 : group[-1] + 1])
        for group, stride in zip(groups, _layout(source)[1:], strict=True)
        for axis in group
    ]
    _check_reshaped(source, result, strides or [1] * result.rank)


@rules("collapse_shape")
def _collapse_shape(check: Checker) -> None:
    source, result = check.type("src"), check.type("result")
    check_same_memory(source, result)
    strides, collapsed = _layout(source)[1:], []
    for group in reassociation(check, source, result):
        axes = [axis for axis in group if source.shape[axis] != 1] or [group[0]]
        for outer, inner in pairwise(axes):
            if not compatible([strides[outer]], [product(strides[inner], source.shape[inner])]):
                raise SpvbinError(f"the dimensions {list(group)} of {source} are not contiguous")
        # A dynamic last dimension might have size 1, and then its stride says nothing.
        collapsed.append(None if source.shape[axes[-1]] is None and axes[-1] != group[0] else strides[axes[-1]])
    _check_reshaped(source, result, collapsed)


@rules("extract_strided_metadata")
def _extract_strided_metadata(check: Checker) -> None:
    source = check.type("source")
    base = MemRefType((), source.element, memory_space=source.memory_space)
    check.match("its results", check.op.results, [base, *[INDEX] * (1 + 2 * source.rank)])


def _check_identity(*types: MemRefType) -> None:
    for type in types:
        if type.strided or type.maps:
            raise SpvbinError(f"{type} must have no layout")


@rules("view")
def _view(check: Checker) -> None:
    source, result = check.type("source"), check.type("result")
    _check_identity(source, result)
    check_same_memory(replace(source, element=result.element), result)
    check.count("dynamic size", check["sizes"], result.shape.count(None))


@rules("reshape")
def _reshape(check: Checker) -> None:
    source, result = check.type("source"), check.type("result")
    _check_identity(source, result)
    check_same_memory(source, result)
    if check.type("shape").shape != (result.rank,):
        raise SpvbinError(f"the shape operand must hold the {result.rank} sizes of {result}")

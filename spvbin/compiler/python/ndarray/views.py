"""The functions that give another view of an array, or tell its shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from spvbin.abi.expr import AffineExpr, Variable, dim
from spvbin.abi.memref import MemRefType, row_major
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.analysis.views import View, has_divisions
from spvbin.compiler.python import arrays, integers, memrefs, operators, sizes
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.ndarray import forms
from spvbin.compiler.python.ndarray.conversion import as_array, axes_of, axis_of, require_rank
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.sizes import Shape
from spvbin.compiler.python.values import ArrayView, Backing, Index, atom, is_numeric
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError


def transpose(w: Writer, a: object, axes: object = None) -> ArrayView:
    array = as_array(w, a)
    order = axes_of(w, axes, array.ndim)[:: -1 if axes is None else 1]
    if len(order) != array.ndim:
        raise w.refusal(ValueError("axes don't match array"))
    return replace(array, view=array.view.transposed(order))


def swapaxes(w: Writer, a: object, axis1: object, axis2: object) -> ArrayView:
    array = as_array(w, a)
    first, second = (axis_of(w, axis, array.ndim) for axis in (axis1, axis2))
    return transpose(w, array, tuple({first: second, second: first}.get(axis, axis) for axis in range(array.ndim)))


def moveaxis(w: Writer, a: object, source: object, destination: object) -> ArrayView:
    array = as_array(w, a)
    sources, places = (axes_of(w, axes, array.ndim) for axes in (source, destination))
    if len(sources) != len(places):
        raise w.refusal(ValueError("`source` and `destination` must have the same number of axes"))
    moved, others = dict(zip(places, sources, strict=True)), (a for a in range(array.ndim) if a not in sources)
    return transpose(w, array, tuple(moved[axis] if axis in moved else next(others) for axis in range(array.ndim)))


def expand_dims(w: Writer, a: object, axis: object) -> ArrayView:
    array = as_array(w, a)
    rank = array.ndim + (len(axis) if isinstance(axis, tuple) else 1)
    added, lengths = axes_of(w, axis, rank), iter(array.shape)
    shape = [1 if at in added else next(lengths) for at in range(rank)]
    return array.reindexed(shape, [dim(at) for at in range(rank) if at not in added])


def without_axes(array: ArrayView, axes: Sequence[int]) -> ArrayView:
    """At index 0 along them."""
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    indices = [dim(kept.index(axis)) if axis in kept else 0 for axis in range(array.ndim)]
    return array.reindexed([array.shape[axis] for axis in kept], indices)


def _squeeze(w: Writer, a: object, axis: object = None) -> ArrayView:
    array = as_array(w, a)
    axes = axes_of(w, axis, array.ndim)
    if axis is None:
        axes = [at for at in axes if sizes.is_one(w, array.shape[at])]
        others = (size for at, size in enumerate(array.shape) if at not in axes)
        purpose = Purpose.SHAPE if w.preconditions.has_values else Purpose.SPEED
        if not all(w.fits(n, Interval(2, MAX_INDEX), purpose) or w.fits(n, Interval(0, 0), purpose) for n in others):
            raise SpvbinError("the rank of this result depends on the sizes; give the `axis`")
    for at in axes:
        fits = sizes.require_equal(w, array.shape[at], 1, "cannot squeeze out an axis of size {}, which is not {}")
        array = arrays.guarded(w, array, fits)
    return without_axes(array, axes)


def flip(w: Writer, m: object, axis: object = None) -> ArrayView:
    array = as_array(w, m)
    axes, lengths = axes_of(w, axis, array.ndim), enumerate(array.view.sizes)
    return array.reindexed(array.shape, [size - 1 - dim(at) if at in axes else dim(at) for at, size in lengths])


def _broadcast_to(w: Writer, array: object, shape: object) -> ArrayView:
    given, lengths = as_array(w, array), sizes.of_new_array(w, shape)
    if given.ndim > len(lengths):
        raise w.refusal(ValueError("the array has more axes than the shape"))
    return replace(forms.stretched(w, given, lengths), is_writable=False)


def at_least(rank: int, w: Writer, a: object, /) -> ArrayView:
    array = as_array(w, a)
    return expand_dims(w, array, tuple(range(rank - array.ndim)))


def diagonal(w: Writer, a: object, offset: object = 0, axis1: object = 0, axis2: object = 1) -> ArrayView:
    array = moveaxis(w, a, (axis1, axis2), (-2, -1))
    shift = sizes.offset(w, offset)
    row, column = (integers.maximum(w, n, 0) for n in (integers.negate(w, shift), shift))
    corner = arrays.view(w, array, (..., slice(row, None), slice(column, None)))
    *others, height, width = corner.shape
    length = height if sizes.are_equal(w, height, width, Purpose.SPEED) else integers.minimum(w, height, width)
    indices = [*map(dim, range(len(others) + 1)), dim(len(others))]
    return replace(corner.reindexed([*others, length], indices), is_writable=False)


def reshape(w: Writer, a: object, /, shape: object, order: object = "C") -> ArrayView:
    """A view where NumPy gives one, and otherwise a copy."""
    require_row_major(order)
    result, joined = _reshaped(w, array := as_array(w, a), shape)
    if len(joined) < 2 or _are_adjacent(w, array, joined):
        return result
    return _copy_in_place_of_view(w, array, result)


def _copy_in_place_of_view(w: Writer, array: ArrayView, view: ArrayView) -> ArrayView:
    """If the array's strides are unknown, NumPy might not have copied, so a write to the copy could be lost."""
    is_known = all(_strides(w, array, memory) is not None for memory in array.memories)
    return replace(forms.copy(w, view), is_writable=is_known)


def _reshaped(w: Writer, array: ArrayView, shape: object) -> tuple[ArrayView, list[int]]:
    """A view, and those of the array's axes that it runs together."""
    old, new = sizes.settled(w, array.shape), _resolved(w, array, shape if isinstance(shape, tuple) else (shape,))
    olds, news = list(memrefs.long_axes(old)), list(memrefs.long_axes(new))
    indices = [AffineExpr()] * len(old)
    for end in 0, -1:  # Axes that stay as they are need no division.
        while olds and news and sizes.are_equal(w, old[olds[end]], new[news[end]], Purpose.SPEED):
            indices[olds.pop(end)] = dim(news.pop(end))
    position = row_major([*map(dim, news)], [atom(new[axis]) for axis in news])
    if olds and 0 not in old:
        joined = View(tuple(atom(old[axis]) for axis in olds), tuple(map(dim, range(len(olds)))))
        for axis, index in zip(olds, joined.collapsed([range(len(olds))]).at([position]), strict=True):
            indices[axis] = index
    problem = "cannot reshape an array of size {} into one of size {}"
    fits = sizes.require_equal(w, sizes.product(w, old), sizes.product(w, new), problem)
    return arrays.guarded(w, array.reindexed(new, indices), fits), olds


def _resolved(w: Writer, array: ArrayView, shape: Sequence[object]) -> Shape:
    """With the size that a -1 stands for."""
    is_open = [is_numeric(size) and size == -1 for size in shape]
    given = [1 if is_free else sizes.natural(w, size) for size, is_free in zip(shape, is_open, strict=True)]
    if sum(is_open) > 1:
        raise w.refusal(ValueError("can only specify one unknown dimension"))
    if any(is_open):
        rest, divisors = list(sizes.settled(w, array.shape)), []
        for size in (sizes.known(w, size) for size in given if size != 1):
            if not (w.ordered(1, size) or not w.checks):
                sizes.require(w, compare(w, "ne", size, 0), "the size that -1 stands for is ambiguous")
            if (same := next((at for at, own in enumerate(rest) if atom(own) == atom(size)), None)) is None:
                divisors.append(size)
            else:
                del rest[same]
        divisor = integers.maximum(w, sizes.product(w, divisors), 1)
        given[is_open.index(True)] = integers.floor_divide(w, sizes.product(w, rest), divisor)
    return sizes.settled(w, given)


def _strides(w: Writer, array: ArrayView, memory: Backing) -> list[AffineExpr] | None:
    """The steps through memory that NumPy's array would have, if they are known."""
    if odd := w.preconditions.odd_strides(memory.memref):
        address = sum((at * stride for at, stride in zip(array.view.place, odd, strict=True)), AffineExpr())
    elif memory.memref.typed(MemRefType).strided:
        return None
    else:
        address = row_major(array.view.place, ArrayView.whole(memory).view.sizes)
    address = sizes.canonical(w, address).simplify()
    return None if has_divisions(address) else [address.coefficient(Variable("d", a)) for a in range(array.ndim)]


def _are_adjacent(w: Writer, array: ArrayView, axes: Sequence[int], *, is_dense: bool = False) -> bool:
    """Whether NumPy could make one axis of them without a copy. If `is_dense`, that must have no gaps."""

    def holds_in(strides: list[AffineExpr] | None) -> bool:
        if strides is None or (is_dense and strides[axes[-1]].constant != 1):
            return False
        return all(sizes.is_zero(w, strides[a] - strides[b] * array.view.sizes[b]) for a, b in pairwise(axes))

    return all(holds_in(_strides(w, array, memory)) for memory in array.memories)


def is_contiguous(w: Writer, array: ArrayView) -> bool:
    axes = memrefs.long_axes(sizes.settled(w, array.shape))
    return not axes or _are_adjacent(w, array, axes, is_dense=True)


def flat(w: Writer, a: object) -> ArrayView:
    """For a caller that only reads it."""
    return _reshaped(w, as_array(w, a), -1)[0]


def _ravel(w: Writer, a: object, order: object = "C") -> ArrayView:
    require_row_major(order)
    line = flat(w, array := as_array(w, a))
    return line if is_contiguous(w, array) else _copy_in_place_of_view(w, array, line)


def _flatten(w: Writer, a: object, order: object = "C") -> ArrayView:
    require_row_major(order)
    return forms.copy(w, flat(w, a))


def require_row_major(order: object) -> None:
    if order != "C":
        raise SpvbinError('a kernel has only the order "C"; transpose the array')


def _size(w: Writer, a: object, axis: object = None) -> Index:
    shape = as_array(w, a).shape
    return sizes.product(w, [shape[at] for at in axes_of(w, axis, len(shape))])


def _matrix_transpose(w: Writer, x: object, /) -> ArrayView:
    return swapaxes(w, x, -1, -2)


def _flip_along(axis: int) -> Callable[..., ArrayView]:
    return lambda w, m: flip(w, require_rank(w, array := as_array(w, m), [max(array.ndim, axis + 1)]), axis)


FUNCTIONS: dict[object, Callable[..., object]] = {
    np.atleast_1d: lambda w, a, /: at_least(1, w, a),
    np.atleast_2d: lambda w, a, /: at_least(2, w, a),
    np.broadcast_to: _broadcast_to,
    np.diagonal: diagonal,
    np.expand_dims: expand_dims,
    np.flip: flip,
    np.fliplr: _flip_along(1),
    np.flipud: _flip_along(0),
    np.matrix_transpose: _matrix_transpose,
    np.moveaxis: moveaxis,
    np.ndim: lambda w, a: as_array(w, a).ndim,
    np.ravel: _ravel,
    np.reshape: reshape,
    np.shape: lambda w, a: as_array(w, a).shape,
    np.size: _size,
    np.squeeze: _squeeze,
    np.swapaxes: swapaxes,
    np.transpose: transpose,
}
METHODS: dict[str, Callable[..., object]] = {
    "diagonal": diagonal,
    "flatten": _flatten,
    "item": lambda w, a: operators.item(w, arrays.load(w, reshape(w, a, ()))),
    "ravel": _ravel,
    "reshape": lambda w, a, size, *more, order="C": reshape(w, a, (size, *more) if more else size, order),
    "squeeze": _squeeze,
    "swapaxes": swapaxes,
    "transpose": lambda w, a, axis=None, *more: transpose(w, a, (axis, *more) if more else axis),
}
ATTRIBUTES: dict[str, Callable[[Writer, ArrayView], object]] = {
    "T": transpose,
    "dtype": lambda w, array: array.kind.dtype,
    "itemsize": lambda w, array: array.kind.dtype.itemsize,
    "mT": _matrix_transpose,
    "ndim": lambda w, array: array.ndim,
    "real": lambda w, array: array,
    "shape": lambda w, array: array.shape,
    "size": _size,
}

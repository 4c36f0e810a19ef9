"""What a mask selects. Its size depends on data, so it never becomes an array: each use works on all the elements.

a[m] = b[m] * 2     ->    a[...] = np.where(m, b * 2, a)
a[m].mean()         ->    a.mean(where=m)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from spvbin.abi.types import I1
from spvbin.compiler.python import arrays, integers, operators, sizes
from spvbin.compiler.python.ndarray import elementwise, forms, reductions, views
from spvbin.compiler.python.ndarray.conversion import as_array, axes_of, operand, with_shape
from spvbin.compiler.python.ndarray.forms import Operand
from spvbin.compiler.python.values import SIZE_FROM_MASK, ArrayView, Integer, Selection, is_numeric, numpy_type, scalar
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

_OTHER_MASK = (
    "how many elements a mask selects depends on data, so these may not match; keep one mask in a variable and use "
    "it for both, or write np.where(mask, x, y)"
)


def select(w: Writer, array: ArrayView, parts: Sequence[object], mask: ArrayView, *, comes_first: bool) -> Selection:
    """`array[parts]`, where one part is the mask. NumPy puts its axis first if integers stand apart from it."""
    at = parts.index(mask)
    parts = arrays.spelled_out([*parts[:at], *[mask] * mask.ndim, *parts[at + 1 :]], array)
    whole = arrays.view(w, array, tuple(slice(None) if part is mask else part for part in parts))
    first = sum(not is_numeric(part) for part in parts[: parts.index(mask)])
    if comes_first:
        whole = views.moveaxis(w, whole, tuple(range(first, first + mask.ndim)), tuple(range(mask.ndim)))
        first = 0
    end = first + mask.ndim
    fitted = with_shape(w, mask, whole.shape[first:end], "the mask does not fit the array", IndexError)
    return Selection(whole, fitted, whole.ndim - end, _contents(w, mask))


def _contents(w: Writer, mask: ArrayView) -> object:
    """Equal for two masks only if their elements are."""
    memref = mask.memories[0].memref
    table = memref.made_by("memref.get_global")
    return table["name"] if table else (mask.choice, w.writes[I1], w.loop_start), mask.view


def copy(w: Writer, selection: Selection) -> Selection:
    return replace(selection, array=forms.copy(w, selection.array), mask=forms.copy(w, selection.mask))


def _whole_mask(w: Writer, selection: Selection) -> ArrayView:
    return forms.stretched(w, selection.mask, sizes.settled(w, selection.array.shape), selection.axes)


def _aligned(w: Writer, model: Selection, thing: object) -> Operand:
    """An operand that broadcasts against the model's whole array as it would against the selected part."""
    if isinstance(thing, Selection):
        if (thing.origin, thing.trailing_axes) != (model.origin, model.trailing_axes):
            raise SpvbinError(_OTHER_MASK)
        return thing.array
    given = operand(w, thing)
    if not isinstance(given, ArrayView) or (axis := given.ndim - 1 - model.trailing_axes) < 0:
        return given
    if not sizes.is_one(w, given.shape[axis]):
        raise SpvbinError("how many elements a mask selects depends on data; write np.where(mask, new, old)")
    return views.expand_dims(w, given, tuple(range(axis, axis + model.mask.ndim - 1)))


def assign(w: Writer, target: Selection, source: Operand | Selection) -> None:
    elementwise.map_where(w, target.array, _whole_mask(w, target), lambda new: new, _aligned(w, target, source))


def apply(w: Writer, function: object, compute: Callable[..., object], *operands: object) -> Selection:
    """An elementwise function, which `compute` carries out for all the elements, selected or not."""
    first = next(each for each in operands if isinstance(each, Selection))
    whole: list[Any] = [None if each is None else _aligned(w, first, each) for each in operands]
    result = compute(*elementwise.only_where(w, function, _whole_mask(w, first), whole))
    return replace(first, array=as_array(w, result))


def shape(w: Writer, selection: Selection) -> tuple[Integer, ...]:
    count = integers.of(w, scalar(reductions.count_set(w, selection.mask)))
    return (*selection.array.shape[: selection.axes.start], count, *selection.array.shape[selection.axes.stop :])


def _reduced(name: str, w: Writer, a: Selection, axis: object = None, **options: object) -> object:
    own = a.axes
    axes = axes_of(w, axis, a.ndim)
    if own.start not in axes or "where" in options or (options.get("keepdims") and len(own) > 1):
        raise SpvbinError(SIZE_FROM_MASK)
    others = (axis + (len(own) - 1) * (axis > own.start) for axis in axes if axis != own.start)
    if (extreme := _EXTREMES.get(name)) and "initial" not in options:
        is_any = operators.truth(w, reductions.reduced(np.logical_or, w, a.mask))
        w.require(is_any, ValueError, f"the mask selects nothing, which has no {extreme.__name__}")
        options["initial"] = a.array.kind.dtype.type(reductions.IDENTITIES[extreme](a.array.kind))
    return reductions.METHODS[name](w, a.array, (*own, *others), where=_whole_mask(w, a), **options)


_EXTREMES = {"max": np.maximum, "min": np.minimum}
_REDUCTIONS = "all", "any", "max", "mean", "min", "prod", "std", "sum", "var"

FUNCTIONS: dict[object, Callable[..., object]] = {
    **{getattr(np, name): partial(_reduced, name) for name in _REDUCTIONS},
    np.astype: lambda w, a, dtype, /: replace(a, array=forms.copy(w, a.array, numpy_type(dtype))),
    len: lambda w, a, /: shape(w, a)[0],
}
"""These take a selection first."""
ELEMENTWISE = frozenset([abs, np.clip, np.where])
"""These and the ufuncs give another selection."""
METHODS = {name: getattr(np, name) for name in (*_REDUCTIONS, "astype", "clip")}
ATTRIBUTES: dict[str, Callable[[Writer, Selection], object]] = {
    "dtype": lambda w, selection: selection.array.kind.dtype,
    "ndim": lambda w, selection: selection.ndim,
    "shape": shape,
    "size": lambda w, selection: reduce(partial(integers.multiply, w), shape(w, selection)),
}

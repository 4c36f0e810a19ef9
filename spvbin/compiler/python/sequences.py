"""What has a length and items: arrays, ranges, tuples and constant tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from spvbin.compiler.python import arrays, control, indices
from spvbin.compiler.python.values import (
    ArrayView,
    FrozenList,
    Index,
    LazySequence,
    Number,
    PythonRange,
    as_tuples,
    describe,
    is_constant,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError


def series(w: Writer, thing: object) -> LazySequence:
    match thing:
        case LazySequence():
            return thing
        case PythonRange(start, stop, step):
            return LazySequence(indices.count(w, start, stop, step), lambda at: _range_item(w, thing, at))
        case ArrayView(shape=(length, *_)):
            return LazySequence(length, lambda at: arrays.get(w, thing, at))
        case tuple() | np.ndarray(ndim=1 | 2 | 3 | 4):
            return LazySequence(len(thing), lambda at: _pick(w, as_tuples(thing), at))
    raise SpvbinError(f"expected a range, an array or a tuple, not {describe(thing)}")


def _range_item(w: Writer, bounds: PythonRange, at: Index) -> Index:
    item = indices.advance(w, bounds.start, bounds.step, at)
    if w.ordered(bounds.step, 0):
        w.order(bounds.stop, item, 1)
    elif w.ordered(0, bounds.step):
        w.order(item, bounds.stop, 1)
    return item


def _pick(w: Writer, items: Sequence[object], at: Index, first: int = 0) -> object:
    """The item at an index that is in bounds, by bisection."""
    if not items:
        raise SpvbinError("the tuple is empty")
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return control.choose(
        w,
        indices.less(w, at, first + half),
        lambda: _pick(w, items[:half], at, first),
        lambda: _pick(w, items[half:], at, first + half),
    )


def subscript(w: Writer, container: Any, key: Any) -> object:
    if isinstance(container, ArrayView):
        return arrays.get(w, container, key)
    if isinstance(container, PythonRange):
        items = series(w, container)
        at, _ = arrays.position(w, key, items.length, "a range")
        return indices.advance(w, container.start, container.step, at)
    if isinstance(container, Number | LazySequence):
        raise SpvbinError(f"{describe(container)} cannot be indexed in a kernel")
    if isinstance(key, FrozenList):
        raise SpvbinError("an index must be an integer or a slice, not a list; loop over the elements")
    if is_constant(key):
        try:
            return container[key]
        except (LookupError, TypeError, ValueError) as error:
            raise SpvbinError(f"{type(error).__name__}: {error}") from None
    parts = key if isinstance(key, tuple) and isinstance(container, np.ndarray) else (key,)
    for axis, part in enumerate(parts):
        if isinstance(part, slice) or not isinstance(container, tuple | np.ndarray):
            raise SpvbinError(f"{describe(container)} needs a constant subscript here; or pass an array as an argument")
        container = _pick(w, as_tuples(container), arrays.position(w, part, len(container), f"axis {axis}")[0])
    return container


def unpack(w: Writer, thing: object, count: int) -> list[object]:
    items = series(w, thing)
    if isinstance(thing, ArrayView):
        arrays.require_length(w, thing, count)
    elif items.length != count:
        raise SpvbinError(f"cannot unpack {describe(thing)} into {count} targets")
    return list(thing) if isinstance(thing, tuple) else [items.item(at) for at in range(count)]

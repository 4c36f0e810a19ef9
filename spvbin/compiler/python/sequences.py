"""What has a length and items: arrays, ranges, tuples, constant tables and iterators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.python import arrays, control, integers, ranges
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import INT, holding, hull
from spvbin.compiler.python.ndarray import indexing
from spvbin.compiler.python.ndarray.conversion import as_array
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.values import (
    ArrayView,
    FrozenList,
    Integer,
    LazySequence,
    Number,
    PythonRange,
    Selection,
    Variant,
    as_tuples,
    describe,
    is_constant,
    is_numeric,
    kind_of,
    span_of,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

_MOST_PICKED = 16


def items_of(w: Writer, thing: object) -> LazySequence:
    """An iterator is used up by this, since a kernel does not keep its place."""
    match thing:
        case LazySequence():
            if thing in w.used_iterators or (w.loop_start and thing.birth.key < w.loop_start.key):
                raise SpvbinError("this iterator may have been used already; make a new one here, as by calling zip()")
            w.used_iterators |= {thing}
            return thing
        case PythonRange():
            return LazySequence(ranges.length(w, thing), partial(ranges.item, w, thing))
        case ArrayView(shape=(length, *_)):
            return LazySequence(length, lambda at: indexing.get(w, thing, at))
        case tuple():
            return LazySequence(len(thing), lambda at: _pick(w, thing, at))
        case np.ndarray(shape=(length, *_)):
            return LazySequence(length, partial(subscript, w, thing))
    argument = thing.value.name if isinstance(thing, Number) and thing.value in w.positions else None
    hint = f", which is what the argument `{argument}` is" if argument else ""
    raise SpvbinError(f"expected a range, an array or a tuple, not {describe(thing)}{hint}")


def rounds_of(w: Writer, iterable: object, *, may_leave: bool) -> tuple[PythonRange, Callable[[Integer], object]]:
    """Bounds for `control.loop`, and what gives the item for each value of its counter."""
    if isinstance(iterable, PythonRange):
        start, stop = (integers.narrowed(w, w.exact(end), Purpose.LOOP) for end in (iterable.start, iterable.stop))
        iterable = PythonRange(start, stop, step := integers.narrowed(w, iterable.step, Purpose.LOOP))
        ends = hull(span_of(start), span_of(stop))
        is_narrow = INT.holds(ends) and kind_of(step) == INT
        if (step == 1 and holding(ends).holds(ends)) if may_leave else (is_narrow and w.ordered(1, step)):
            return iterable, lambda counter: counter
    items = items_of(w, iterable)
    length = integers.narrowed(w, items.length, Purpose.LOOP)
    # Only a loop that counts in 32 bits can be spread. One that is sure to be longer, or may end early, need not.
    if not (may_leave or w.preconditions.peek(compare(w, "gt", length, MAX_INDEX))):
        problem = "a loop whose length depends on data may have 2**31 - 1 rounds; write a `while` loop"
        length = integers.bounded(w, length, Interval(0, MAX_INDEX), problem)
    return PythonRange(0, length, 1), items.item


def _pick(w: Writer, items: Sequence[object], at: Integer, first: int = 0) -> object:
    """The item at an index that is in bounds, by bisection."""
    if not items:
        raise SpvbinError("the tuple is empty")
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return control.choose(
        w,
        compare(w, "lt", at, first + half),
        lambda: _pick(w, items[:half], at, first),
        lambda: _pick(w, items[half:], at, first + half),
    )


def _is_picked(table: NDArray[Any], key: object) -> bool:
    """An element of a short table is found by comparisons, which need no memory."""
    parts = arrays.parts_of(key)
    return table.size <= _MOST_PICKED and len(parts) == table.ndim and all(map(is_numeric, parts))


def subscript(w: Writer, container: Any, key: Any) -> object:
    if isinstance(container, np.ndarray) and not (is_constant(key) or _is_picked(container, key)):
        container = as_array(w, container)
    if isinstance(container, ArrayView):
        return indexing.get(w, container, key)
    if isinstance(container, PythonRange):
        length = integers.bounded(w, ranges.length(w, container), INT.span, "this range is too long to be indexed")
        at, _ = ranges.position(w, key, length, "a range")
        return integers.add(w, container.start, integers.multiply(w, at, container.step))
    if isinstance(container, Number | Variant | LazySequence | Selection):
        raise SpvbinError(f"{describe(container)} cannot be indexed in a kernel")
    if isinstance(key, FrozenList):
        if not isinstance(container, np.ndarray):
            raise SpvbinError(f"{describe(container)} takes an integer or a slice, not a list; make it an array")
        key = list(key)
    # An index past a tuple's end is a fault only if the kernel gets there.
    is_past_end = (
        type(key) is int and isinstance(container, tuple) and container and not -len(container) <= key < len(container)
    )
    if is_constant(key) and not (is_past_end and w.checks):
        try:
            return container[key]
        except (LookupError, TypeError, ValueError) as error:
            raise w.refusal(error) from None
    parts = key if isinstance(key, tuple) and isinstance(container, np.ndarray) else (key,)
    for axis, part in enumerate(parts):
        if isinstance(part, slice) or not isinstance(container, tuple | np.ndarray):
            raise SpvbinError(f"{describe(container)} needs a constant subscript here; or pass an array as an argument")
        container = _pick(w, as_tuples(container), ranges.position(w, part, len(container), f"axis {axis}")[0])
    return container


def unpack(w: Writer, thing: object, count: int) -> list[object]:
    items = items_of(w, thing)
    if isinstance(thing, ArrayView):
        items = items_of(w, indexing.with_length(w, thing, count))
    elif items.length != count:
        raise w.refusal(ValueError(f"cannot unpack {describe(thing)} into {count} targets"))
    items.finish(True)
    return list(thing) if isinstance(thing, tuple) else [items.item(at) for at in range(count)]

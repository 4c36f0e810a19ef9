"""Subscripts of arrays: views, loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from spvbin.abi.expr import dim
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX, Type, scalar_of
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.python import control, integers, operators, ranges
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import INT, Kind
from spvbin.compiler.python.merging import Variables
from spvbin.compiler.python.values import (
    ArrayView,
    Backing,
    FrozenList,
    Index,
    Integer,
    Number,
    PythonRange,
    Scalar,
    Truth,
    Variant,
    atom,
    cases_of,
    describe,
    is_numeric,
    kind_of,
    numeric,
    tuple_like,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError


def of_memref(w: Writer, memref: Value, kind: Kind, channels: int) -> ArrayView:
    shape: list[Index] = [
        Number(w.value("memref.dim", [memref, w.constant(axis)], INDEX), INT) if size is None else size
        for axis, size in enumerate(memref.typed(MemRefType).shape)
    ]
    return ArrayView.whole(Backing(memref, next(w.memory_numbers), kind, channels), shape + [channels] * (channels > 1))


def allocate(w: Writer, shape: object, kind: Kind, space: Space) -> ArrayView:
    sizes = [operators.integer(w, size) for size in (shape if isinstance(shape, tuple) else [shape])]
    static = tuple(size for size in sizes if isinstance(size, int) and 0 < size <= INT.span.high)
    if len(static) != len(sizes):
        raise SpvbinError("an array made in a kernel needs a constant, positive shape; or pass it in as an argument")
    shared = space is Space.WORKGROUP
    type = MemRefType(static, w.type_of(kind), memory_space=space.value if shared else "")
    memref = w.grouped("memref.alloc" if shared else "memref.alloca", [[], []], [type]).result
    return ArrayView.whole(Backing(memref, next(w.memory_numbers), kind), static)


def view(w: Writer, array: ArrayView, key: object) -> ArrayView:
    """`array[key]`, where an element is a view without axes."""
    offsets, kept, valid = [], {}, array.valid
    for axis, (part, size) in enumerate(zip(_spelled_out(key, array), array.shape, strict=True)):
        if isinstance(part, slice):
            start, step, length = ranges.sliced(w, part, size)
            kept[axis] = atom(length), atom(step)
        else:
            start, inside = ranges.position(w, part, size, f"axis {axis}")
            valid = w.both(valid, inside)
        offsets.append(atom(start))
    return replace(array, view=array.view.sliced(offsets, kept), valid=valid)


def _spelled_out(key: object, array: ArrayView) -> list[object]:
    """One integer or slice for each axis."""
    parts = list(key) if isinstance(key, tuple) and not isinstance(key, FrozenList) else [key]
    for part in parts:
        is_number = is_numeric(part) and not any(kind.is_bool for kind in cases_of(part))
        if not (is_number or isinstance(part, slice) or part is ...):
            raise SpvbinError(f"an index must be an integer or a slice, not {describe(part)}; loop over the elements")
    gap = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    before, after = parts[:gap], parts[gap + 1 :]
    spare = len(array.shape) - len(before) - len(after)
    if spare < 0:
        raise SpvbinError(f"too many indices for {describe(array)}")
    return [*before, *[slice(None)] * spare, *after]


def only_if(w: Writer, condition: Truth, thing: object) -> object:
    """The same, but no view in it reaches memory unless the condition holds."""
    if isinstance(thing, tuple) and condition is not True:
        return tuple_like(thing, (only_if(w, condition, item) for item in thing))
    return replace(thing, valid=w.both(thing.valid, condition)) if isinstance(thing, ArrayView) else thing


def if_valid(w: Writer, array: ArrayView, act: Callable[[ArrayView], None]) -> None:
    """Test once what each access to the view would."""
    control.branch(w, array.valid, lambda: act(replace(array, valid=True)), lambda: None)


def size(w: Writer, array: ArrayView) -> Index:
    product: Integer = 1
    for length in array.shape:
        product = integers.multiply(w, product, length)
    # A memref has no more scalars than an index can count.
    return (
        product
        if kind_of(product) == INT
        else integers.known_within(w, product, Interval(0, MAX_INDEX), w.expr(product))
    )


def transposed(array: ArrayView) -> ArrayView:
    return replace(array, view=array.view.transposed(range(len(array.shape))[::-1]))


def get(w: Writer, array: ArrayView, key: object) -> ArrayView | Number:
    found = view(w, array, key)
    keeps_view = key is ... or (isinstance(key, tuple) and any(part is ... for part in key))
    return found if found.shape or keeps_view else load(w, found)


def load(w: Writer, element: ArrayView) -> Number:
    def read(memory: Backing, place: list[Value]) -> Value:
        value = _load_texel(w, memory, place)
        if memory.channels > 1:
            value = w.value("vector.extract", [value, place[-1]], scalar_of(value.type), static_position=(None,))
        return _reinterpret(w, value, w.type_of(memory.kind))

    return _accessed(w, element, read)


def store(w: Writer, target: ArrayView, thing: object) -> None:
    """`target[...] = thing`, for a number, a view, or a tuple with one item for each index of the last axis."""
    if isinstance(thing, tuple) and len(target.shape) > _depth(thing):
        _for_each_index(w, target, lambda at: store(w, view(w, target, at), thing))
    elif isinstance(thing, tuple) and target.shape:
        _store_items(w, target, thing)
    else:
        source = operators.cast(w, thing, target.kind, assigning=True) if is_numeric(thing) else thing
        _broadcast(w, target, source, partial(_store_element, w))


def update(w: Writer, target: ArrayView, operand: object, combine: Callable[[Number, object], object]) -> None:
    """`target += operand` and its like, for a whole view."""

    def update_element(element: ArrayView, number: Scalar | Variant) -> None:
        result = numeric(combine(load(w, element), number))
        for kind in cases_of(result):
            if not np.can_cast(kind.dtype, target.kind.dtype, "same_kind"):
                raise SpvbinError(f"NumPy does not put {kind} into an array of {target.kind}; write a loop")
        _store_element(w, element, result)

    _broadcast(w, target, operand, update_element)


def _broadcast(
    w: Writer, target: ArrayView, source: object, act: Callable[[ArrayView, Scalar | Variant], None]
) -> None:
    """Call `act` on each element of the target, with the number that NumPy would pair it with."""

    def pair(into: ArrayView, part: ArrayView | Scalar | Variant) -> None:
        if not into.shape:
            act(into, load(w, part) if isinstance(part, ArrayView) else part)
        elif isinstance(part, ArrayView) and len(part.shape) == len(into.shape):
            last = integers.maximum(w, integers.subtract(w, part.shape[0], 1), 0)
            place = (
                (lambda at: at) if _are_equal(w, part.shape[0], into.shape[0]) else partial(integers.minimum, w, last)
            )
            _for_each_index(w, into, lambda at: pair(view(w, into, at), view(w, part, place(at))))
        else:
            _for_each_index(w, into, lambda at: pair(view(w, into, at), part))

    if isinstance(source, ArrayView) and len(source.shape) <= len(target.shape):
        if _may_overlap(target, source):
            raise SpvbinError("these two views may overlap; write a loop, in the order that you need")
        for length, needed in zip(reversed(source.shape), reversed(target.shape), strict=False):
            if not _are_equal(w, length, needed):
                fits = w.either(compare(w, "eq", length, 1), compare(w, "eq", length, needed))
                target = replace(
                    target, valid=w.both(target.valid, _require_shape(w, fits, "the shapes of these two arrays differ"))
                )
        pair(target, source)
    elif is_numeric(source):
        pair(target, source)
    else:
        raise SpvbinError(f"cannot assign {describe(source)} to {describe(target)}; write a loop over the elements")


def _are_equal(w: Writer, first: Index, second: Index) -> bool:
    difference = (atom(first) - atom(second)).substitute(w.facts.__getitem__)
    return w.preconditions.settle(difference, -difference)


def _require_shape(w: Writer, fits: Truth, problem: str) -> Truth:
    if fits is False:
        w.fail(ValueError, problem)
        return False
    return w.require(fits, ValueError, problem)


def require_length(w: Writer, array: ArrayView, length: int) -> Truth:
    size, problem = array.shape[0], f"the array must have a length of {length} here"
    return _are_equal(w, size, length) or _require_shape(w, compare(w, "eq", size, length), problem)


def _may_overlap(target: ArrayView, source: ArrayView) -> bool:
    """Views that lie alike along their axes, such as two rows, are the same or else apart."""

    def course(array: ArrayView) -> object:
        return array.view.sizes, [(axis, array.view.place[axis]) for axis in array.steps]

    return not set(target.memories).isdisjoint(source.memories) and course(target) != course(source)


def _for_each_index(w: Writer, array: ArrayView, act: Callable[[Index], None]) -> None:
    def body(at: Index, variables: Variables) -> Variables:
        act(at)
        return variables

    control.loop(w, {}, body, bounds=PythonRange(0, array.shape[0], 1))


def _depth(thing: object) -> int:
    """How many axes NumPy would find in it."""
    if isinstance(thing, ArrayView):
        raise SpvbinError("cannot assign a tuple of arrays; assign each in a statement of its own")
    return 1 + max(map(_depth, thing), default=0) if isinstance(thing, tuple) else 0


def _store_element(w: Writer, element: ArrayView, number: Scalar | Variant) -> None:
    stored = operators.cast(w, number, element.kind)

    def write(memory: Backing, place: list[Value]) -> None:
        value = _as_stored(w, memory, stored)
        if memory.channels > 1:
            texel = _load_texel(w, memory, place)
            value = w.value("vector.insert", [value, texel, place[-1]], texel.type, static_position=(None,))
        _store_texel(w, value, memory, place)

    _accessed(w, element, write)


def _store_items(w: Writer, target: ArrayView, items: Sequence[object]) -> None:
    if len(items) == 1:
        return store(w, target, items[0])
    numbers = [operators.cast(w, n, target.kind, assigning=True) if is_numeric(n) else n for n in items]
    target = replace(target, valid=w.both(target.valid, require_length(w, target, len(items))))

    def write(memory: Backing, place: list[Value]) -> None:
        lanes = [_as_stored(w, memory, operators.cast(w, numeric(number), target.kind)) for number in numbers]
        _store_texel(w, w.value("vector.from_elements", lanes, memory.memref.typed(MemRefType).element), memory, place)

    if target.channels > 1 and target.view.place[-1] == dim(0) and target.shape == (target.channels,):
        _accessed(w, target, write)
    else:
        for at, number in enumerate(numbers):
            store(w, view(w, target, at), number)
    return None


def atomic(w: Writer, element: ArrayView, name: str, operand: Scalar | Variant) -> Number:
    """`memref.atomic_rmw` of the kind `name`."""
    value = operators.cast(w, operand, element.kind).value

    def apply(memory: Backing, place: list[Value]) -> Value:
        return w.value("memref.atomic_rmw", [value, memory.memref, *place], kind=name)

    return _accessed(w, element, apply)


def compare_exchange(w: Writer, element: ArrayView, expected: Scalar | Variant, desired: Scalar | Variant) -> Number:
    old, new = (operators.cast(w, number, element.kind).value for number in (expected, desired))

    def exchange(memory: Backing, place: list[Value]) -> Value:
        body = w.region([new.type], lambda now: [w.select(w.cmpi("eq", now, old), new, now)], "memref.atomic_yield")
        return w.op("memref.generic_atomic_rmw", [memory.memref, *place], [new.type], [body]).result

    return _accessed(w, element, exchange)


def _accessed(w: Writer, element: ArrayView, access: Callable[[Backing, list[Value]], Value | None]) -> Number:
    """Do `access` at the element's indices. Where that is out of bounds or gives nothing, the result is zero."""

    def result(value: Value | None = None) -> Number:
        return Number(value or w.convert(False, element.kind), element.kind)

    def perform(memory: Backing, *others: Backing) -> Number:
        if others:
            is_meant = compare(w, "eq", element.choice, memory.number)
            return control.branch(w, is_meant, partial(perform, memory), partial(perform, *others))
        return result(access(memory, [materialize(w, at) for at in element.origin]))

    return control.branch(w, element.valid, partial(perform, *element.memories), result)


def _load_texel(w: Writer, memory: Backing, place: Sequence[Value]) -> Value:
    type = memory.memref.typed(MemRefType)
    return w.value("memref.load", [memory.memref, *place[: type.rank]], type.element)


def _store_texel(w: Writer, value: Value, memory: Backing, place: Sequence[Value]) -> None:
    w.op("memref.store", [value, memory.memref, *place[: memory.memref.typed(MemRefType).rank]])


def _as_stored(w: Writer, memory: Backing, number: Number) -> Value:
    return _reinterpret(w, number.value, scalar_of(memory.memref.typed(MemRefType).element))


def _reinterpret(w: Writer, value: Value, type: Type) -> Value:
    """An unsigned image's texels are `ui` types, which `arith` does not take."""
    return value if value.type == type else w.value("builtin.unrealized_conversion_cast", [value], type)

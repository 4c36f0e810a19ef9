"""Subscripts of arrays: views, loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from spvbin.abi.expr import dim
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX, Type, scalar_of
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.python import control, indices
from spvbin.compiler.python.values import (
    BOOL,
    INT,
    LARGEST_SIZE,
    ArrayView,
    Backing,
    FrozenList,
    Index,
    Kind,
    Number,
    PythonRange,
    Scalar,
    Truth,
    atom,
    describe,
    is_scalar,
    kind_of,
    scalar,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError


def of_memref(w: Writer, memref: Value, kind: Kind, channels: int) -> ArrayView:
    shape: list[Index] = []
    for axis, size in enumerate(memref.typed(MemRefType).shape):
        shape.append(Number(w.value("memref.dim", [memref, w.constant(axis)], INDEX), INT) if size is None else size)
        w.order(shape[-1], LARGEST_SIZE)
    return ArrayView.whole(Backing(memref, next(w.memory_numbers), kind, channels), shape + [channels] * (channels > 1))


def allocate(w: Writer, shape: object, kind: Kind, space: Space) -> ArrayView:
    sizes = [indices.index(w, size) for size in (shape if isinstance(shape, tuple) else [shape])]
    static = tuple(size for size in sizes if isinstance(size, int) and size > 0)
    if len(static) != len(sizes):
        raise SpvbinError("an array made in a kernel needs a constant, positive shape; or pass it in as an argument")
    shared = space is Space.WORKGROUP
    type = MemRefType(static, w.type_of(kind), memory_space=space.value if shared else "")
    memref = w.grouped("memref.alloc" if shared else "memref.alloca", [[], []], [type]).result
    return ArrayView.whole(Backing(memref, next(w.memory_numbers), kind), static)


def position(w: Writer, key: object, size: Index, subject: str) -> tuple[Index, Truth]:
    """Where an integer subscript points, and whether that is in bounds as far as the kernel checks."""
    written = indices.index(w, key, saturate=w.checks is not None)
    place = indices.choose(w, indices.less(w, written, 0), indices.add(w, written, size), written)
    if w.checks is None or (isinstance(place, int) and isinstance(size, int) and 0 <= place < size):
        return place, True
    return place, w.checks.bounds(w, place, written, size, subject)


def view(w: Writer, array: ArrayView, key: object) -> ArrayView:
    """`array[key]`, where an element is a view without axes."""
    offsets, kept, valid = [], {}, array.valid
    for axis, (part, size) in enumerate(zip(_spelled_out(key, array), array.shape, strict=True)):
        if isinstance(part, slice):
            start, step, length = _slice(w, part, size)
            kept[axis] = atom(length), atom(step)
        else:
            start, inside = position(w, part, size, f"axis {axis}")
            valid = w.both(valid, inside)
        offsets.append(atom(start))
    return replace(array, view=array.view.sliced(offsets, kept), valid=valid)


def _spelled_out(key: object, array: ArrayView) -> list[object]:
    """One integer or slice for each axis."""
    parts = list(key) if isinstance(key, tuple) and not isinstance(key, FrozenList) else [key]
    for part in parts:
        if not (isinstance(part, slice) or part is ... or (is_scalar(part) and not kind_of(part).is_bool)):
            raise SpvbinError(f"an index must be an integer or a slice, not {describe(part)}; loop over the elements")
    gap = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    before, after = parts[:gap], parts[gap + 1 :]
    spare = len(array.shape) - len(before) - len(after)
    if spare < 0:
        raise SpvbinError(f"too many indices for {describe(array)}")
    return [*before, *[slice(None)] * spare, *after]


def _slice(w: Writer, part: slice, size: Index) -> tuple[Index, Index, Index]:
    """The first index, the step and the length."""
    step = 1 if part.step is None else indices.index(w, part.step)
    backward = indices.less(w, step, 0)
    low = indices.choose(w, backward, -1, 0)
    high = indices.add(w, size, low)

    def clamped(bound: object, if_backward: Index, if_forward: Index) -> Index:
        if bound is None:
            return indices.choose(w, backward, if_backward, if_forward)
        at = indices.index(w, bound)
        from_end = indices.maximum(w, indices.add(w, at, size), low)
        return indices.choose(w, indices.less(w, at, 0), from_end, indices.minimum(w, at, high))

    start = clamped(part.start, high, low)
    length = indices.count(w, start, clamped(part.stop, low, high), step)
    # A start past the end leaves the slice empty, so indices may as well begin from the simpler, unclamped one.
    if backward is False and part.start is not None and w.ordered(0, given := indices.index(w, part.start)):
        start = given
    return start, step, length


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
        _broadcast(w, target, thing, partial(_store_element, w))


def update(w: Writer, target: ArrayView, operand: object, combine: Callable[[Number, Scalar], object]) -> None:
    """`target += operand` and its like, for a whole view."""

    def update_element(element: ArrayView, number: Scalar) -> None:
        result = scalar(combine(load(w, element), number))
        if not np.can_cast(kind_of(result).dtype, target.kind.dtype, "same_kind"):
            raise SpvbinError(f"NumPy does not put {kind_of(result)} into an array of {target.kind}; write a loop")
        _store_element(w, element, result)

    _broadcast(w, target, operand, update_element)


def _broadcast(w: Writer, target: ArrayView, source: object, act: Callable[[ArrayView, Scalar], None]) -> None:
    """Call `act` on each element of the target, with the number that NumPy would pair it with."""

    def pair(into: ArrayView, part: ArrayView | Scalar) -> None:
        if not into.shape:
            act(into, load(w, part) if isinstance(part, ArrayView) else part)
        elif isinstance(part, ArrayView) and len(part.shape) == len(into.shape):
            last = _last_to_broadcast(w, part.shape[0], into.shape[0])
            _for_each_index(w, into, lambda at: pair(view(w, into, at), view(w, part, indices.minimum(w, at, last))))
        else:
            _for_each_index(w, into, lambda at: pair(view(w, into, at), part))

    if isinstance(source, ArrayView) and len(source.shape) <= len(target.shape):
        if _may_overlap(target, source):
            raise SpvbinError("these two views may overlap; write a loop, in the order that you need")
        pair(target, source)
    elif is_scalar(source):
        pair(target, source)
    else:
        raise SpvbinError(f"cannot assign {describe(source)} to {describe(target)}; write a loop over the elements")


def _last_to_broadcast(w: Writer, length: Index, needed: Index) -> Index:
    """The last index of an axis that must have the needed length, or a length of 1."""
    problem = "the shapes of these two arrays differ"
    if isinstance(length, int) and isinstance(needed, int) and length not in (1, needed):
        raise SpvbinError(problem)
    if w.checks:
        given = w.convert(length, INT)
        fits = w.arith("ori", w.cmpi("eq", given, 1), w.cmpi("eq", given, w.convert(needed, INT)))
        w.checks.assertion(w, Number(fits, BOOL), problem)
    return indices.maximum(w, indices.subtract(w, length, 1), 0)


def _may_overlap(target: ArrayView, source: ArrayView) -> bool:
    """Views that lie alike along their axes, such as two rows, are the same or else apart."""

    def course(array: ArrayView) -> object:
        return array.view.sizes, [(axis, array.view.place[axis]) for axis in array.steps]

    return not set(target.memories).isdisjoint(source.memories) and course(target) != course(source)


def _for_each_index(w: Writer, array: ArrayView, act: Callable[[Index], None]) -> None:
    def body(at: Index, variables: control.Variables) -> control.Variables:
        act(at)
        return variables

    control.for_loop(w, PythonRange(0, array.shape[0], 1), {}, body)


def _depth(thing: object) -> int:
    """How many axes NumPy would find in it."""
    if isinstance(thing, ArrayView):
        raise SpvbinError("cannot assign a tuple of arrays; assign each in a statement of its own")
    return 1 + max(map(_depth, thing), default=0) if isinstance(thing, tuple) else 0


def _store_element(w: Writer, element: ArrayView, number: Scalar) -> None:
    def write(memory: Backing, place: list[Value]) -> None:
        value = _stored(w, memory, number)
        if memory.channels > 1:
            texel = _load_texel(w, memory, place)
            value = w.value("vector.insert", [value, texel, place[-1]], texel.type, static_position=(None,))
        _store_texel(w, value, memory, place)

    _accessed(w, element, write)


def _store_items(w: Writer, target: ArrayView, items: Sequence[object]) -> None:
    def write(memory: Backing, place: list[Value]) -> None:
        lanes = [_stored(w, memory, scalar(item)) for item in items]
        _store_texel(w, w.value("vector.from_elements", lanes, memory.memref.typed(MemRefType).element), memory, place)

    require_length(w, target, len(items))
    if target.channels > 1 and target.view.place[-1] == dim(0) and target.shape == (target.channels,):
        _accessed(w, target, write)
    else:
        for at, item in enumerate(items):
            store(w, view(w, target, at), item)


def require_length(w: Writer, array: ArrayView, length: int) -> None:
    size = array.shape[0]
    problem = f"the array must have a length of {length} here"
    if isinstance(size, int) and size != length:
        raise SpvbinError(f"{problem}, not {size}")
    if isinstance(size, Number) and w.checks:
        w.checks.assertion(w, Number(w.cmpi("eq", size.value, length), BOOL), problem)


def atomic(w: Writer, element: ArrayView, name: str, operand: Scalar) -> Number:
    """`memref.atomic_rmw` of the kind `name`."""
    value = w.convert(operand, element.kind)

    def apply(memory: Backing, place: list[Value]) -> Value:
        return w.value("memref.atomic_rmw", [value, memory.memref, *place], kind=name)

    return _accessed(w, element, apply)


def compare_exchange(w: Writer, element: ArrayView, expected: Scalar, desired: Scalar) -> Number:
    old, new = w.convert(expected, element.kind), w.convert(desired, element.kind)

    def exchange(memory: Backing, place: list[Value]) -> Value:
        body = w.region([new.type], lambda now: [w.select(w.cmpi("eq", now, old), new, now)], "memref.atomic_yield")
        return w.op("memref.generic_atomic_rmw", [memory.memref, *place], [new.type], [body]).result

    return _accessed(w, element, exchange)


def _accessed(w: Writer, element: ArrayView, access: Callable[[Backing, list[Value]], Value | None]) -> Number:
    """Do `access` at the element's indices. Where that is out of bounds or gives nothing, the result is zero."""
    kind = element.kind

    def perform(memory: Backing, *others: Backing) -> Number:
        if others:
            is_meant = Number(w.cmpi("eq", w.convert(element.choice, INT), memory.number), BOOL)
            return control.branch(w, is_meant, partial(perform, memory), partial(perform, *others))
        value = access(memory, [materialize(w, at) for at in element.origin])
        return Number(value, kind) if value else w.cast(False, kind)

    return control.branch(w, element.valid, partial(perform, *element.memories), lambda: w.cast(False, kind))


def _load_texel(w: Writer, memory: Backing, place: Sequence[Value]) -> Value:
    type = memory.memref.typed(MemRefType)
    return w.value("memref.load", [memory.memref, *place[: type.rank]], type.element)


def _store_texel(w: Writer, value: Value, memory: Backing, place: Sequence[Value]) -> None:
    w.op("memref.store", [value, memory.memref, *place[: memory.memref.typed(MemRefType).rank]])


def _stored(w: Writer, memory: Backing, number: Scalar) -> Value:
    return _reinterpret(w, w.convert(number, memory.kind), scalar_of(memory.memref.typed(MemRefType).element))


def _reinterpret(w: Writer, value: Value, type: Type) -> Value:
    """An unsigned image's texels are `ui` types, which `arith` does not take."""
    return value if value.type == type else w.value("builtin.unrealized_conversion_cast", [value], type)

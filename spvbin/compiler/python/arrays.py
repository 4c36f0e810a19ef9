"""Plain subscripts of arrays, and accesses to one element: loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from spvbin.abi.expr import AffineExpr, dim
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import Type, scalar_of
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.python import control, operators, ranges
from spvbin.compiler.python.checks import Refusal
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import Kind
from spvbin.compiler.python.values import (
    ArrayView,
    Backing,
    FrozenList,
    Index,
    Number,
    Scalar,
    Truth,
    Variant,
    atom,
    cases_of,
    describe,
    is_array,
    is_numeric,
    tuple_like,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError


def of_memref(w: Writer, memref: Value, kind: Kind, channels: int) -> ArrayView:
    shape = tuple(
        AffineExpr.of(w.dim(memref, axis) if size is None else size)
        for axis, size in enumerate(memref.typed(MemRefType).shape)
    )
    return ArrayView.whole(Backing(memref, next(w.memory_numbers), kind, shape, channels))


def view(w: Writer, array: ArrayView, key: object) -> ArrayView:
    """`array[key]` for integers, slices, None and `...`, where an element is a view without axes."""
    shape: list[Index] = []
    indices, valid, axes = [], array.valid, enumerate(array.shape)
    for part in spelled_out(parts_of(key), array):
        if part is None:
            shape.append(1)
            continue
        axis, size = next(axes)
        if isinstance(part, slice):
            start, step, length = ranges.sliced(w, part, size)
            indices.append(atom(start) + dim(len(shape)) * atom(step))
            shape.append(length)
        elif is_numeric(part) and not any(kind.is_bool for kind in cases_of(part)):
            start, inside = ranges.position(w, part, size, f"axis {axis}")
            valid = w.both(valid, inside)
            indices.append(atom(start))
        else:
            raise SpvbinError(f"an index must be an integer or a slice here, not {describe(part)}")
    return replace(array.reindexed(shape, indices), valid=valid)


def parts_of(key: object) -> list[object]:
    return list(key) if isinstance(key, tuple) and not isinstance(key, FrozenList) else [key]


def spelled_out(parts: Sequence[object], array: ArrayView) -> list[object]:
    """With a slice for each axis that the parts leave out."""
    gap = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    before, after = parts[:gap], parts[gap + 1 :]
    spare = array.ndim - sum(part is not None for part in (*before, *after))
    if spare < 0:
        raise Refusal(IndexError, f"too many indices for {describe(array)}")
    return [*before, *[slice(None)] * spare, *after]


def element_at(array: ArrayView, *indices: Index) -> ArrayView:
    """At indices that are known to be in bounds."""
    return array.reindexed([], [*map(atom, indices)])


def only_if(w: Writer, condition: Truth, thing: object) -> object:
    """The same, but no view in it reaches memory unless the condition holds."""
    if isinstance(thing, tuple) and condition is not True:
        return tuple_like(thing, (only_if(w, condition, item) for item in thing))
    return guarded(w, thing, condition) if isinstance(thing, ArrayView) else thing


def guarded(w: Writer, array: ArrayView, condition: Truth) -> ArrayView:
    return array if condition is True else replace(array, valid=w.both(array.valid, condition))


def writable(array: object) -> ArrayView:
    if isinstance(array, ArrayView) and array.is_writable:
        return array
    if is_array(array):
        raise SpvbinError("cannot change a constant or a read-only view; change a .copy(), or pass it as an argument")
    raise SpvbinError(f"cannot change {describe(array)}; pass an array as an argument, or make one with np.zeros()")


def if_valid(w: Writer, array: ArrayView, act: Callable[[ArrayView], None]) -> None:
    """Test once what each access to the view would."""
    control.branch(w, array.valid, lambda: act(replace(array, valid=True)), lambda: None)


def load(w: Writer, element: ArrayView) -> Number:
    def read(memory: Backing, place: list[Value]) -> Value:
        value = _load_texel(w, memory, place)
        if memory.channels > 1:
            value = w.value("vector.extract", [value, place[-1]], scalar_of(value.type), static_position=(None,))
        return reinterpret(w, value, w.type_of(memory.kind))

    return _accessed(w, element, read)


def store(w: Writer, element: ArrayView, number: Scalar | Variant) -> None:
    stored = operators.cast(w, number, element.kind, assigning=True)

    def write(memory: Backing, place: list[Value]) -> None:
        value = _as_stored(w, memory, stored)
        if memory.channels > 1:
            texel = _load_texel(w, memory, place)
            value = w.value("vector.insert", [value, texel, place[-1]], texel.type, static_position=(None,))
        _store_texel(w, value, memory, place)

    _accessed(w, element, write)


def store_texel(w: Writer, texel: ArrayView, channels: Sequence[Scalar | Variant]) -> None:
    def write(memory: Backing, place: list[Value]) -> None:
        lanes = [_as_stored(w, memory, operators.cast(w, number, texel.kind)) for number in channels]
        _store_texel(w, w.value("vector.from_elements", lanes, memory.memref.typed(MemRefType).element), memory, place)

    _accessed(w, texel, write)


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
    return reinterpret(w, number.value, scalar_of(memory.memref.typed(MemRefType).element))


def reinterpret(w: Writer, value: Value, type: Type) -> Value:
    """Unsigned texels and results are `ui` types, which `arith` does not take."""
    return value if value.type == type else w.value("builtin.unrealized_conversion_cast", [value], type)

"""What a kernel returns: the operands of its `func.return`, and how a call makes Python's objects of them again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import IntegerType, ScalarType
from spvbin.compiler.ir.core import Value
from spvbin.compiler.python import arrays, memrefs, operators, sizes
from spvbin.compiler.python.comparisons import is_single
from spvbin.compiler.python.kinds import FLOAT, SINGLE, Kind
from spvbin.compiler.python.ndarray import forms
from spvbin.compiler.python.ndarray.conversion import as_array, promoted
from spvbin.compiler.python.values import (
    SIZE_FROM_MASK,
    ArrayView,
    Backing,
    FrozenList,
    Number,
    Scalar,
    Selection,
    Variant,
    atom,
    describe,
    is_scalar,
    kind_of,
    tag_of,
    tuple_like,
    usable,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

Rebuild: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Any]
"""It takes the module's results and the call's arguments, and gives what CPython would have returned."""


class Results:
    def __init__(self, w: Writer, returned: object) -> None:
        self._w = w
        self.values: list[Value] = []
        self._arrays: dict[ArrayView, Rebuild] = {}
        self.rebuild = None if returned is None else self._add(usable(returned, "the result"))

    def _add(self, thing: object) -> Rebuild:
        w = self._w
        if isinstance(thing, tuple):
            parts = [*map(self._add, thing)]
            make = list if isinstance(thing, FrozenList) else partial(tuple_like, thing)
            return lambda *given: make(part(*given) for part in parts)
        if isinstance(thing, np.ndarray):
            thing = as_array(w, thing)
        if isinstance(thing, ArrayView):
            return self._arrays.get(thing) or self._arrays.setdefault(thing, self._array(thing))
        if isinstance(thing, Variant) and w.preconditions.is_call:
            tag, cases = self._add(thing.tag), {tag_of(kind): self._add(case) for kind, case in thing.cases.items()}
            return lambda *given: cases[tag(*given)](*given)
        if isinstance(thing, Variant):
            thing = operators.cast(w, thing, promoted(thing))
        if w.preconditions.is_call and (thing is None or isinstance(thing, str | int | float | np.generic)):
            return lambda *_: thing
        if isinstance(thing, Selection):
            raise SpvbinError(SIZE_FROM_MASK)
        if not is_scalar(thing):
            raise SpvbinError(f"a kernel returns numbers, arrays and tuples of them, not {describe(thing)}")
        return self._scalar(thing)

    def _taken(self, value: Value) -> Rebuild:
        at = len(self.values)
        self.values.append(value)
        return lambda results, _: results[at]

    def _scalar(self, number: Scalar) -> Rebuild:
        w, kind = self._w, kind_of(number)
        if isinstance(number, Number) and kind.weak and kind.is_integer:
            number = w.exact(number)
        is_narrow = kind == FLOAT and (w.python_float.width == 32 or (w.preconditions.is_call and is_single(w, number)))
        stored = SINGLE if is_narrow else Kind(kind.dtype)
        taken = self._taken(_with_sign(w, w.convert(number, stored), stored))
        return (lambda *given: taken(*given).item()) if kind.weak else taken

    def _array(self, array: ArrayView) -> Rebuild:
        w, (memory, *others) = self._w, array.memories
        is_whole = not others and array.valid is True and _is_all_of(w, array)
        if is_whole and w.preconditions.is_call and (position := w.positions.get(memory.memref)) is not None:
            return lambda _, arguments: arguments[position]
        shape = [sizes.known(w, size) for size in array.shape]
        if not all(isinstance(size, int) or w.host.known[size.value] for size in shape):
            raise SpvbinError(
                "the size of this result depends on data, or changes in a loop; return an array that is as large as "
                "it may get, and the number of elements that are in use"
            )
        is_new = is_whole and memory.memref.made_by("memref.alloc") and memory.memref not in self.values
        if is_new and array.kind.dtype.kind != "u":
            return self._taken(memory.memref)
        element = _type_with_sign(w, array.kind)
        result = memrefs.emit_allocation(w, shape, MemRefType((), element))
        if 0 not in shape:
            whole = Backing(result, next(w.memory_numbers), array.kind, tuple(map(atom, shape)))
            forms.map_into(w, ArrayView.whole(whole), lambda number: number, array)
        return self._taken(result)


def _is_all_of(w: Writer, array: ArrayView) -> bool:
    """Whether it is its memory as that is, axes of length 1 included."""
    own, whole = array.view, ArrayView.whole(array.memories[0]).view
    return own.place == whole.place and [*map(partial(sizes.canonical, w), own.sizes)] == [
        *map(partial(sizes.canonical, w), whole.sizes)
    ]


def _type_with_sign(w: Writer, kind: Kind) -> ScalarType:
    """A module's description tells an unsigned result by its type, which `arith` does not take."""
    return IntegerType(kind.width, "u") if kind.dtype.kind == "u" else w.type_of(kind)


def _with_sign(w: Writer, value: Value, kind: Kind) -> Value:
    return arrays.reinterpret(w, value, _type_with_sign(w, kind))

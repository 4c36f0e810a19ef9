"""Writes views of memrefs, with the types that MLIR wants them to have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Strided
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import materialize
from spvbin.errors import SpvbinError

Numbers = Sequence[int | Value]
"""Each is known when compiling, or else an `index`."""


def mixed_sizes(static: Sequence[int | None], dynamic: Sequence[Value]) -> list[int | Value]:
    operands = iter(dynamic)
    return [next(operands) if number is None else number for number in static]


def emit_subview(
    emit: Emitter, memref: Value, offsets: Numbers, sizes: Numbers, steps: Numbers, kept: Sequence[int] | None = None
) -> Value:
    """The axes that are not `kept` have size 1."""
    source, kept = memref.typed(MemRefType), range(len(sizes)) if kept is None else kept
    strides, start = source.strides_and_offset()
    terms = [start, *map(_product, _static(offsets), strides)]
    strides = tuple(_product(_static(steps)[axis], strides[axis]) for axis in kept)
    layout = Strided(strides, None if None in terms else sum(filter(None, terms)))
    type = replace(source, shape=tuple(_static(sizes)[axis] for axis in kept), strided=layout, maps=())
    return _strided_view(emit, "memref.subview", memref, type, offsets, sizes, steps)


def emit_reshape(emit: Emitter, memref: Value, sizes: Numbers) -> Value:
    """The elements of a row-major memref, in the same order."""
    exprs = [AffineExpr.of(size) for size in sizes]
    products = [prod(exprs[axis + 1 :], start=AffineExpr.of(1)) for axis in range(len(sizes))]
    strides = [materialize(emit, stride) if stride.constant is None else stride.constant for stride in products]
    type = with_shape(memref, _static(sizes))
    return _strided_view(emit, "memref.reinterpret_cast", memref, type, [0], sizes, strides)


def with_shape(memref: Value, shape: Sequence[int | None]) -> MemRefType:
    return replace(memref.typed(MemRefType), shape=tuple(shape))


def emit_cast(emit: Emitter, memref: Value, type: MemRefType) -> Value:
    """To a type that says more or less about the same sizes and strides."""
    if memref.type == type:
        return memref
    (strides, offset), (wanted, start) = memref.typed(MemRefType).strides_and_offset(), type.strides_and_offset()
    if any(None not in pair and pair[0] != pair[1] for pair in zip((offset, *strides), (start, *wanted), strict=True)):
        raise SpvbinError(f"this needs a new buffer, which is a {memref.type} and cannot stand for a {type}")
    return emit.value("memref.cast", [memref], type)


def _strided_view(emit: Emitter, name: str, memref: Value, type: MemRefType, *lists: Numbers) -> Value:
    dynamic = [[number for number in numbers if isinstance(number, Value)] for numbers in lists]
    static = dict(zip(("static_offsets", "static_sizes", "static_strides"), map(_static, lists), strict=True))
    return emit.grouped(name, [[memref], *dynamic], [type], **static).result


def _static(numbers: Numbers) -> tuple[int | None, ...]:
    return tuple(None if isinstance(number, Value) else number for number in numbers)


def _product(first: int | None, second: int | None) -> int | None:
    return 0 if 0 in (first, second) else None if first is None or second is None else first * second

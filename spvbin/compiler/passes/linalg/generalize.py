"""Turns every other linalg operation into `linalg.generic`, so that later passes know only that one.

    linalg.matvec ins(%a, %x) outs(%y)

becomes

    linalg.generic {indexing_maps = [(i, k) -> (i, k), (i, k) -> (k), (i, k) -> (i)],
                    iterator_types = ["parallel", "reduction"]} ins(%a, %x) outs(%y) { yield y + a * x }
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from spvbin.abi.types import INDEX
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import Body, Emitter
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules
from spvbin.compiler.ir.structured import (
    allocate,
    element_of,
    emit_copy,
    emit_elementwise,
    emit_generic,
    loop_index,
    shape_of,
)
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.linalg_loops import STRUCTURED, loop_nest, reduction_nest, split_operands

RULES = Rules[Rewriter, Replacement]()


def generalize(function: Operation) -> Operation:
    return Rewriter(function, RULES).run()


@RULES(*STRUCTURED - {"linalg.generic"})
def _structured(emit: Rewriter, op: Operation) -> Replacement:
    inputs, outputs = ([emit[value] for value in values] for values in split_operands(op))
    return emit_generic(emit, inputs, outputs, *loop_nest(op), lambda *each: emit.inline(op.body, each)).results


@RULES("linalg.softmax")
def _softmax(emit: Rewriter, op: Operation) -> Replacement:
    """`exp(x - max(x)) / sum(exp(x - max(x)))`. Taking the maximum away keeps the exponentials finite."""
    source, output = emit.operands(op)
    rank = len(shape_of(source.type))
    (each, row), along = reduction_nest(rank, [op["dimension"]])

    def written(generic: Operation) -> Value:
        return generic.result if generic.results else generic.operands[-1]

    def reduced(array: Value, combine: str, neutral: float) -> Value:
        empty = _temporary(emit, array, [axis for axis in range(rank) if axis != op["dimension"]])
        start = written(emit_copy(emit, emit.constant(neutral, element_of(array.type)), empty))
        return written(
            emit_generic(emit, [array], [start], [each, row], along, lambda x, y: [emit.arith(combine, y, x)])
        )

    def mapped(array: Value, by_row: Value, target: Value, body: Body) -> Operation:
        return emit_generic(emit, [array, by_row], [target], [each, row, each], ["parallel"] * rank, body)

    def exponential(element: Value, largest: Value, _: Value) -> list[Value]:
        return [emit.value("math.exp", [emit.arith("subf", element, largest)])]

    largest = reduced(source, "maximumf", -inf)
    powers = written(mapped(source, largest, _temporary(emit, source, range(rank)), exponential))
    total = reduced(powers, "addf", 0)
    return mapped(powers, total, output, lambda power, total, _: [emit.arith("divf", power, total)]).results


def _temporary(emit: Emitter, like: Value, axes: Sequence[int]) -> Value:
    """A new tensor or memref that has these dimensions of `like`."""
    sizes, element = [_size(emit, like, axis) for axis in axes], element_of(like.type)
    if not isinstance(like.type, TensorType):
        return allocate(emit, sizes, element)
    type = TensorType(tuple(like.type.shape[axis] for axis in axes), element)
    return emit.value("tensor.empty", [size for size in sizes if isinstance(size, Value)], type)


def _size(emit: Emitter, array: Value, axis: int) -> int | Value:
    if (size := shape_of(array.type)[axis]) is not None:
        return size
    name = "tensor.dim" if isinstance(array.type, TensorType) else "memref.dim"
    return emit.value(name, [array, emit.constant(axis)], INDEX)


def _tiles(emit: Rewriter, op: Operation) -> dict[int, Value | int]:
    """The size of the tiles along each tiled axis, in the order of the packed tensor's last axes."""
    sizes = op["static_inner_tiles"]
    dynamic = iter(emit.operands(op)[len(op.operands) - sizes.count(None) :])
    return {axis: size or next(dynamic) for axis, size in zip(op["inner_dims_pos"], sizes, strict=True)}


@RULES("linalg.pack")
def _pack(emit: Rewriter, op: Operation) -> Replacement:
    (source,), (target,), padding, _ = ([emit[value] for value in group] for group in op.groups)
    rank, tiles = len(shape_of(source.type)), _tiles(emit, op)
    order = list(op.get("outer_dims_perm") or range(rank))
    sizes = {axis: _size(emit, source, axis) for axis in tiles} if padding else {}

    def element(old: Value) -> list[Value]:
        indices = [loop_index(emit, order.index(axis)) for axis in range(rank)]
        for loop, (axis, tile) in enumerate(tiles.items(), rank):
            indices[axis] = emit.arith("addi", emit.arith("muli", indices[axis], tile), loop_index(emit, loop))

        def read() -> list[Value]:
            return [emit.value("tensor.extract", [source, *indices], old.type)]

        if not padding:
            return read()
        inside = emit.all_of([emit.cmpi("slt", indices[axis], size) for axis, size in sizes.items()])
        return emit.if_(inside, read, lambda: padding)

    return emit_elementwise(emit, [], [target], element).results


@RULES("linalg.unpack")
def _unpack(emit: Rewriter, op: Operation) -> Replacement:
    source, target, *_ = emit.operands(op)
    rank, tiles = len(shape_of(target.type)), _tiles(emit, op)

    def element(old: Value) -> list[Value]:
        indices = [loop_index(emit, axis) for axis in range(rank)]
        outer = [
            emit.arith("divui", indices[axis], tiles[axis]) if axis in tiles else indices[axis]
            for axis in op.get("outer_dims_perm") or range(rank)
        ]
        inner = [emit.arith("remui", indices[axis], tile) for axis, tile in tiles.items()]
        return [emit.value("tensor.extract", [source, *outer, *inner], old.type)]

    return emit_elementwise(emit, [], [target], element).results

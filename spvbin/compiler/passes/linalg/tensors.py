"""Bufferizes the operations that make tensors, take them apart and change their shapes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, product
from math import prod

from spvbin.abi.expr import AffineExpr, total
from spvbin.abi.memref import row_major
from spvbin.abi.types import FloatType
from spvbin.compiler.analysis.views import kept_axes
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import as_expr, materialize, to_index
from spvbin.compiler.ir.rewriter import Replacement
from spvbin.compiler.ir.structured import (
    element_of,
    emit_copy,
    emit_duplicate,
    emit_elementwise,
    emit_sizes,
    loop_index,
    shape_of,
)
from spvbin.compiler.ir.view_builders import emit_cast, emit_reshape, emit_subview, mixed_sizes, with_shape
from spvbin.compiler.passes.linalg.bufferize import RULES, Bufferizer, buffer_for


def bufferize(function: Operation, symbols: Sequence[str]) -> tuple[Operation, dict[str, Operation]]:
    """The function on memrefs, and the globals that hold its constants, under names other than `symbols`."""
    bufferizer = Bufferizer(function, symbols)
    return bufferizer.run(), bufferizer.globals


def _allocate(rw: Bufferizer, tensor: Value, dynamic_sizes: Sequence[Value]) -> Value:
    return rw.allocate(tensor, mixed_sizes(shape_of(tensor.type), [rw[size] for size in dynamic_sizes]))


def _size_exprs(rw: Bufferizer, tensor: Value) -> list[AffineExpr]:
    return [AffineExpr.of(size) for size in emit_sizes(rw, rw[tensor])]


def _number(rw: Bufferizer, expr: AffineExpr) -> int | Value:
    return materialize(rw, expr) if expr.constant is None else expr.constant


@RULES("tensor.empty", "ub.poison")
def _empty(rw: Bufferizer, op: Operation) -> Replacement:
    if not op.operands and None in shape_of(op.result.type):
        raise op.error(f"nothing gives the sizes of this {op.result.type}; use tensor.empty")
    return _allocate(rw, op.result, op.operands)


@RULES("bufferization.alloc_tensor")
def _alloc_tensor(rw: Bufferizer, op: Operation) -> Replacement:
    sizes, copied, _ = op.groups
    return rw.share(op.result, copied[0], rw[copied[0]]) if copied else _allocate(rw, op.result, sizes)


@RULES("arith.constant")
def _constant(rw: Bufferizer, op: Operation) -> Replacement:
    value, type = op["value"], buffer_for(op.result)
    if not isinstance(value, Constant):
        raise op.error("the elements of this constant cannot be read; write them as dense<...> or dense_resource<...>")
    if len(value.bits) <= 1:
        memref = _allocate(rw, op.result, [])
        if value.bits:
            emit_copy(rw, _scalar_constant(rw, value, 0), memref)
        return memref
    names = (f"{rw.function['sym_name']}_constant_{number}" for number in count(len(rw.globals)))
    name = next(name for name in names if name not in rw.symbols and name not in rw.globals)
    attributes = {"sym_name": name, "sym_visibility": "private", "type": type, "initial_value": value, "constant": True}
    rw.globals[name] = Operation("memref.global", op.location, attributes=attributes)
    return rw.value("memref.get_global", [], type, name=name)


def _scalar_constant(rw: Bufferizer, constant: Constant, place: int) -> Value:
    type, bits = element_of(constant.type), constant.bits[place % len(constant.bits)]
    return rw.value("arith.constant", [], type, value=Constant(type, (bits,)))


@RULES("tensor.splat")
def _splat(rw: Bufferizer, op: Operation) -> Replacement:
    emit_copy(rw, rw[op.source], memref := _allocate(rw, op.result, op.operands[1:]))
    return memref


@RULES("tensor.from_elements")
def _from_elements(rw: Bufferizer, op: Operation) -> Replacement:
    memref = _allocate(rw, op.result, [])
    places = product(*(range(size or 0) for size in shape_of(memref.type)))
    for element, indices in zip(rw.operands(op), places, strict=True):
        rw.op("memref.store", [element, memref, *map(rw.constant, indices)])
    return memref


@RULES("tensor.generate")
def _generate(rw: Bufferizer, op: Operation) -> Replacement:
    memref, axes = _allocate(rw, op.result, op.operands), range(len(op.body.arguments))
    emit_elementwise(rw, [], [memref], lambda _: rw.inline(op.body, [loop_index(rw, axis) for axis in axes]))
    return memref


@RULES("tensor.pad")
def _pad(rw: Bufferizer, op: Operation) -> Replacement:
    """One pass, which chooses at each element. A negative amount cuts elements off."""
    lows, highs = (rw.mixed(op[f"static_{side}"], op.groups[at]) for at, side in ((1, "low"), (2, "high")))
    sizes = _size_exprs(rw, op.source)
    memref = rw.allocate(op.result, [_number(rw, total(parts)) for parts in zip(lows, sizes, highs, strict=True)])

    def body(_: Value) -> list[Value]:
        indices = [loop_index(rw, axis) for axis in range(len(sizes))]
        inner = [materialize(rw, as_expr(index) - low) for index, low in zip(indices, lows, strict=True)]
        tests = [rw.cmpi("sge", index, 0) for index, low in zip(inner, lows, strict=True) if low.terms]
        ends = zip(inner, sizes, highs, strict=True)
        tests += [rw.cmpi("slt", index, materialize(rw, size)) for index, size, high in ends if high.terms]
        return rw.if_(rw.all_of(tests), lambda: [_load(rw, op.source, inner)], lambda: rw.inline(op.body, indices))

    emit_elementwise(rw, [], [memref], body)
    return memref


@RULES("tensor.concat")
def _concat(rw: Bufferizer, op: Operation) -> Replacement:
    axis, lengths = op["dim"], [_size_exprs(rw, part)[op["dim"]] for part in op.operands]
    sizes = emit_sizes(rw, rw[op.source])
    sizes[axis] = _number(rw, total(lengths))
    memref = rw.allocate(op.result, sizes)
    sizes, offsets, start = emit_sizes(rw, memref), list[int | Value]([0] * len(sizes)), AffineExpr()
    for part, length in zip(op.operands, lengths, strict=True):
        offsets[axis], sizes[axis], start = _number(rw, start), _number(rw, length), start + length
        if 0 not in sizes:
            emit_copy(rw, rw[part], emit_subview(rw, memref, offsets, sizes, [1] * len(sizes)))
    return memref


@RULES("tensor.dim")
def _dim(rw: Bufferizer, op: Operation) -> Replacement:
    return rw.value("memref.dim", rw.operands(op), op.result.type)


@RULES("tensor.rank")
def _rank(rw: Bufferizer, op: Operation) -> Replacement:
    return rw.constant(len(shape_of(op.source.type)))


@RULES("tensor.extract")
def _extract(rw: Bufferizer, op: Operation) -> Replacement:
    return _element(rw, op.source, rw.operands(op)[1:])


def _element(rw: Bufferizer, tensor: Value, indices: Sequence[Value]) -> Value:
    """Front ends compute shapes in small tensors. Their elements are taken from the source, for the host to know."""
    op, shape = tensor.definition, shape_of(tensor.type)
    if not op or None in shape or None in map(constant_of, indices):
        return _load(rw, tensor, indices)
    place = row_major(list(map(as_expr, indices)), [AffineExpr.of(size or 0) for size in shape]).offset
    if place not in range(prod(size or 0 for size in shape)):
        return _load(rw, tensor, indices)
    if op.name == "tensor.from_elements":
        return rw[op.operands[place]]
    if op.name == "arith.constant":
        return _scalar_constant(rw, op["value"], place)
    return _load(rw, tensor, indices)


def _load(rw: Bufferizer, tensor: Value, indices: Sequence[Value]) -> Value:
    return rw.value("memref.load", [rw[tensor], *indices], element_of(tensor.type))


@RULES("tensor.insert")
def _insert(rw: Bufferizer, op: Operation) -> Replacement:
    element, _, *indices = rw.operands(op)
    rw.op("memref.store", [element, target := rw.updated(op, op.operands[1]), *indices])
    return target


@RULES("tensor.extract_slice")
def _extract_slice(rw: Bufferizer, op: Operation) -> Replacement:
    return rw.share(op.result, op.source, _slice(rw, op, rw[op.source], op.result))


@RULES("tensor.insert_slice")
def _insert_slice(rw: Bufferizer, op: Operation) -> Replacement:
    part, whole = op.operands[:2]
    source = emit_duplicate(rw, rw[part]) if rw.overlap(part, whole) else rw[part]
    emit_copy(rw, source, _slice(rw, op, target := rw.updated(op, whole), part))
    return target


def _slice(rw: Bufferizer, op: Operation, memref: Value, part: Value) -> Value:
    lists = zip(("static_offsets", "static_sizes", "static_strides"), op.groups[-3:], strict=True)
    offsets, sizes, steps = (mixed_sizes(op[name], [rw[value] for value in dynamic]) for name, dynamic in lists)
    return emit_subview(rw, memref, offsets, sizes, steps, kept_axes(op["static_sizes"], shape_of(part.type)))


@RULES("tensor.cast")
def _cast(rw: Bufferizer, op: Operation) -> Replacement:
    type = with_shape(rw[op.source], shape_of(op.result.type))
    return rw.share(op.result, op.source, emit_cast(rw, rw[op.source], type))


@RULES("tensor.bitcast")
def _bitcast(rw: Bufferizer, op: Operation) -> Replacement:
    has_float = any(isinstance(element_of(value.type), FloatType) for value in (op.source, op.result))
    return rw.elementwise(op, "arith.bitcast" if has_float else "builtin.unrealized_conversion_cast")


@RULES("tensor.expand_shape", "tensor.collapse_shape")
def _regroup(rw: Bufferizer, op: Operation) -> Replacement:
    name, operands = op.name.replace("tensor", "memref"), [rw.contiguous(op.source), *rw.operands(op)[1:]]
    return rw.share(op.result, op.source, rw.value(name, operands, buffer_for(op.result), **op.attributes))


@RULES("tensor.reshape")
def _reshape(rw: Bufferizer, op: Operation) -> Replacement:
    sizes = [
        to_index(rw, _element(rw, op.operands[1], [rw.constant(axis)])) if size is None else size
        for axis, size in enumerate(shape_of(op.result.type))
    ]
    return rw.share(op.result, op.source, emit_reshape(rw, rw.contiguous(op.source), sizes))

"""Folds that follow from shapes: the lanes of native vectors, and sizes that are known."""

from __future__ import annotations

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import VectorType
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules

RULES: Rules[Rewriter, Replacement] = Rules()


@RULES("memref.dim")
def _dim(rw: Rewriter, op: Operation) -> Replacement:
    type, axis = op.source.type, constant_of(op.operands[-1])
    if isinstance(type, MemRefType) and axis in range(type.rank) and (size := type.shape[axis]) is not None:
        return rw.constant(size) if size < 2**31 else None
    return None


@RULES("gpu.block_dim", "gpu.thread_id")
def _workgroup_size(rw: Rewriter, op: Operation) -> Replacement:
    if not (sizes := rw.function.get("known_block_size")):
        return None
    size = sizes["xyz".index(op["dimension"])]
    return rw.constant(size) if op.name == "gpu.block_dim" else rw.constant(0) if size == 1 else None


@RULES("vector.broadcast")
def _broadcast(rw: Rewriter, op: Operation) -> Replacement:
    bits = _constant_bits(op.source)
    return _constant(rw, op.result, bits) if len(bits) == 1 else None


@RULES("vector.extract")
def _extract(rw: Rewriter, op: Operation) -> Replacement:
    vector, lane = op.source, _static_lane(op, op.source)
    if lane is None:
        return None
    if op["static_position"] != (lane,):
        return _lane_of(rw, vector, lane)
    if bits := _constant_bits(vector):
        return _constant(rw, op.result, (bits[lane % len(bits)],))
    match source := vector.definition:
        case Operation(name="vector.broadcast", operands=[scalar]) if scalar.type == op.result.type:
            return scalar
        case Operation(name="vector.from_elements"):
            return source.operands[lane]
        case Operation(name="vector.insert", operands=[scalar, *_]) if _static_lane(source, vector) == lane:
            return scalar
        case Operation(name="vector.shuffle", operands=[first, second]) if (picked := source["mask"][lane]) >= 0:
            split = first.typed(VectorType).count
            return _lane_of(rw, first, picked) if picked < split else _lane_of(rw, second, picked - split)
    return None


@RULES("vector.from_elements")
def _from_elements(rw: Rewriter, op: Operation) -> Replacement:
    if all(map(_constant_bits, op.operands)):
        return _constant(rw, op.result, tuple(_constant_bits(operand)[0] for operand in op.operands))
    if len(set(op.operands)) == 1:
        return rw.value("vector.broadcast", [op.source], op.result.type)
    picks = [pick for pick in map(_picked_lane, op.operands) if pick]
    sources = list(dict.fromkeys(vector for vector, _ in picks))
    if len(picks) < len(op.operands) or len(sources) > 2 or not _is_flat(op.result):
        return None
    split = sources[0].typed(VectorType).count
    mask = tuple(lane + split * sources.index(vector) for vector, lane in picks)
    return rw.value("vector.shuffle", [sources[0], sources[-1]], op.result.type, mask=mask)


@RULES("vector.shuffle")
def _shuffle(rw: Rewriter, op: Operation) -> Replacement:
    start = 0
    for vector in op.operands:
        end = start + vector.typed(VectorType).count
        if vector.type == op.result.type and _is_flat(vector) and op["mask"] == tuple(range(start, end)):
            return vector
        start = end
    return None


def _is_flat(vector: Value) -> bool:
    return isinstance(vector.type, VectorType) and len(vector.type.shape) == 1


def _static_lane(op: Operation, vector: Value) -> int | None:
    """The lane of a 1-D vector that an extract or insert names, if it is known and exists."""
    if not _is_flat(vector) or len(op["static_position"]) != 1:
        return None
    (lane,) = op["static_position"]
    lane = constant_of(op.operands[-1]) if lane is None else lane
    return lane if lane is not None and 0 <= lane < vector.typed(VectorType).count else None


def _picked_lane(scalar: Value) -> tuple[Value, int] | None:
    op = scalar.definition
    if op and op.name == "vector.extract" and (lane := _static_lane(op, op.source)) is not None:
        return op.source, lane
    return None


def _lane_of(rw: Rewriter, vector: Value, lane: int) -> Value:
    return rw.value("vector.extract", [vector], vector.typed(VectorType).element, static_position=(lane,))


def _constant_bits(value: Value) -> tuple[int, ...]:
    op = value.definition
    return op["value"].bits if op and op.name == "arith.constant" else ()


def _constant(rw: Rewriter, like: Value, bits: tuple[int, ...]) -> Value:
    value = Constant(like.type, bits[:1] if len(set(bits)) == 1 else bits)
    return rw.value("arith.constant", [], like.type, value=value)

"""The operations on native vectors that `passes.vectors` leaves."""

from __future__ import annotations

from spvbin import builder as spv
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering.context import Lowering, lowers
from spvbin.compiler.lowering.words import reinterpret


@lowers("vector.broadcast", "vector.from_elements")
def lower_construct(ctx: Lowering, op: Operation) -> spv.Value:
    type = ctx.type(op.result.type)
    return ctx.builder.construct(type, *ctx.operands(op) * (type.lanes // len(op.operands)))


@lowers("vector.extract")
def lower_extract(ctx: Lowering, op: Operation) -> spv.Value:
    (vector, *dynamic), (lane,) = ctx.operands(op), op["static_position"]
    if dynamic:
        return ctx.builder.op.VectorExtractDynamic(vector, *dynamic)
    return ctx.builder.extract(vector, lane) if 0 <= lane < vector.type.lanes else ctx.builder.undef(vector.type.scalar)


@lowers("vector.insert")
def lower_insert(ctx: Lowering, op: Operation) -> spv.Value:
    (scalar, vector, *dynamic), (lane,) = ctx.operands(op), op["static_position"]
    if dynamic:
        return ctx.builder.op.VectorInsertDynamic(vector, scalar, *dynamic)
    return ctx.builder.op.CompositeInsert(scalar, vector, lane) if 0 <= lane < vector.type.lanes else vector


@lowers("vector.shuffle")
def lower_shuffle(ctx: Lowering, op: Operation) -> spv.Value:
    # A negative lane is poison, which any lane will do for.
    return ctx.builder.op.VectorShuffle(*ctx.operands(op), *(max(lane, 0) for lane in op["mask"]))


@lowers("spvbin.bitcast")
def lower_bitcast(ctx: Lowering, op: Operation) -> spv.Value:
    (operand,) = op.operands
    return reinterpret(ctx, ctx[operand], operand.type, op.result.type)

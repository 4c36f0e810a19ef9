"""Cooperative matrices, which a subgroup loads from workgroup memory, multiplies, and stores there."""

from __future__ import annotations

from typing import Any

from spvbin import builder as spv
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.spirv_types import CooperativeMatrixType
from spvbin.compiler.lowering.arrays import FlatArray
from spvbin.compiler.lowering.context import Lowering, lowers
from spvbin.compiler.lowering.usage import accessed_type

_USES = {"MatrixA": 0, "MatrixB": 1, "MatrixAcc": 2}


@lowers("spvbin.matrix_fill")
def lower_matrix_fill(ctx: Lowering, op: Operation) -> spv.Value:
    return ctx.builder.op.CompositeConstruct(*ctx.operands(op), result_type=_type(ctx, op.result))


@lowers("spvbin.matrix_multiply_add")
def lower_matrix_multiply_add(ctx: Lowering, op: Operation) -> spv.Value:
    left, right, addend = ctx.operands(op)
    return ctx.builder.op.CooperativeMatrixMulAddKHR(left, right, addend, result_type=_type(ctx, op.result))


@lowers("spvbin.matrix_load")
def lower_matrix_load(ctx: Lowering, op: Operation) -> spv.Value:
    return ctx.builder.op.CooperativeMatrixLoadKHR(*_place(ctx, op), result_type=_type(ctx, op.result))


@lowers("spvbin.matrix_store")
def lower_matrix_store(ctx: Lowering, op: Operation) -> None:
    pointer, *layout = _place(ctx, op)
    ctx.builder.op.CooperativeMatrixStoreKHR(pointer, ctx[op.operands[0]], *layout)


def _type(ctx: Lowering, matrix: Value) -> spv.Type:
    type = matrix.typed(CooperativeMatrixType)
    element = ctx.type(type.element)
    return ctx.builder.declare_type("OpTypeCooperativeMatrixKHR", element, type.scope, *type.shape, _USES[type.use])


def _place(ctx: Lowering, op: Operation) -> list[Any]:
    """The operands that say where a matrix lies."""
    memref, (index,), _ = MemoryAccess.of(op)
    memory, builder = ctx.memories[memref], ctx.builder
    assert isinstance(memory, FlatArray)
    layout, stride = (builder.constant(builder.u32, n) for n in (int("transposed" in op.attributes), op["stride"]))
    return [memory.pointer(accessed_type(op), [ctx[index]]), layout, stride, "NonPrivatePointer"]

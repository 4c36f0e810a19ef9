"""The accesses that `passes.flatten` leaves."""

from __future__ import annotations

from spvbin import builder as spv
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.ir.accessors import parameter_of
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering.arrays import FlatArray
from spvbin.compiler.lowering.context import Lowering, lowers
from spvbin.compiler.lowering.images import ImageVariable

_ATOMICS = {
    "load": "AtomicLoad",
    "assign": "AtomicExchange",
    "compare_exchange": "AtomicCompareExchange",
    "addi": "AtomicIAdd",
    "andi": "AtomicAnd",
    "ori": "AtomicOr",
    "xori": "AtomicXor",
    "maxs": "AtomicSMax",
    "maxu": "AtomicUMax",
    "mins": "AtomicSMin",
    "minu": "AtomicUMin",
    "addf": "AtomicFAddEXT",
    "maxnumf": "AtomicFMaxEXT",
    "minnumf": "AtomicFMinEXT",
}


@lowers("spvbin.allocate")
def lower_allocate(ctx: Lowering, op: Operation) -> None:
    ctx.memories[op.result] = FlatArray.of_allocation(ctx, op, ctx.usages[op.result])


@lowers("spvbin.buffer")
def lower_buffer(ctx: Lowering, op: Operation) -> None:
    if op.result in ctx.usages:
        ctx.memories[op.result] = FlatArray.of_buffer(ctx, op, ctx.usages[op.result])


@lowers("spvbin.quantity")
def lower_quantity(ctx: Lowering, op: Operation) -> spv.Value:
    return ctx.quantities[op.source, parameter_of(op)]


@lowers("spvbin.image_size")
def lower_image_size(ctx: Lowering, op: Operation) -> list[spv.Value]:
    image = ctx.memories[op.source]
    assert isinstance(image, ImageVariable)
    return image.extent()


@lowers("spvbin.load")
def lower_load(ctx: Lowering, op: Operation) -> spv.Value:
    memory, *at = op.operands
    return ctx.memories[memory].load(op.result.type, [ctx[index] for index in at])


@lowers("spvbin.store")
def lower_store(ctx: Lowering, op: Operation) -> None:
    value, memory, *at = op.operands
    ctx.memories[memory].store(value.type, [ctx[index] for index in at], ctx[value])


@lowers("spvbin.atomic")
def lower_atomic(ctx: Lowering, op: Operation) -> spv.Value:
    memory, operands = ctx.memories[op.source], [ctx[operand] for operand in op.operands[1:]]
    rank = op.source.typed(MemRefType).rank if memory.space is Space.IMAGE else 1
    pointer = memory.pointer(op.result.type, operands[:rank])

    def as_type(value: spv.Value, type: spv.Type) -> spv.Value:  # An image's texels may be signed.
        return value if value.type is type else ctx.builder.op.Bitcast(value, result_type=type)

    scope = "Workgroup" if memory.space is Space.WORKGROUP else "QueueFamily" if ctx.explicit_sharing else "Device"
    orderings = ["Relaxed"] * (2 if op["kind"] == "compare_exchange" else 1)
    values = [as_type(value, pointer.type.element) for value in operands[rank:]]
    return as_type(ctx.builder.op[_ATOMICS[op["kind"]]](pointer, scope, *orderings, *values), ctx.type(op.result.type))

"""Operations that emit no instruction in the function."""

from __future__ import annotations

from spvbin import builder as spv
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering.context import Lowering, lowers


@lowers("ub.poison")
def lower_poison(ctx: Lowering, op: Operation) -> spv.Value:
    return ctx.builder.undef(ctx.type(op.result.type))


@lowers("builtin.unrealized_conversion_cast")
def lower_sign_cast(ctx: Lowering, op: Operation) -> list[spv.Value]:
    """`arith` takes only signless integers, so this is how `ui32` and `si32` values reach it."""
    operands = ctx.operands(op)
    if [operand.type for operand in operands] != [ctx.type(result.type) for result in op.results]:
        raise op.error("an unrealized cast is supported only where it changes nothing but the sign of an integer type")
    return operands

"""The `arith` operations that `expand_arith` leaves: each is one instruction."""

from __future__ import annotations

from spvbin.abi.types import I1, FloatType, VectorType, scalar_of
from spvbin.builder import Value
from spvbin.compiler.ir.accessors import allows
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import FAST_MATH, PRECISE
from spvbin.compiler.lowering import words, workarounds
from spvbin.compiler.lowering.context import Lowering, lowers

_INSTRUCTIONS = {
    "arith.addi": "OpIAdd",
    "arith.subi": "OpISub",
    "arith.muli": "OpIMul",
    "arith.shli": "OpShiftLeftLogical",
    "arith.shrui": "OpShiftRightLogical",
    "arith.shrsi": "OpShiftRightArithmetic",
    "arith.extf": "OpFConvert",
    "arith.truncf": "OpFConvert",
    "arith.sitofp": "OpConvertSToF",
    "arith.uitofp": "OpConvertUToF",
    "arith.fptosi": "OpConvertFToS",
    "arith.fptoui": "OpConvertFToU",
}
_DIVISIONS = {"arith.divsi": "SDiv", "arith.divui": "UDiv", "arith.remui": "UMod"}
_FLOAT_ARITHMETIC = {
    "arith.addf": "OpFAdd",
    "arith.subf": "OpFSub",
    "arith.mulf": "OpFMul",
    "arith.divf": "OpFDiv",
    "arith.remf": "OpFRem",
    "arith.negf": "OpFNegate",
}
_BITWISE_OR_LOGICAL = {
    "arith.andi": ("OpBitwiseAnd", "OpLogicalAnd"),
    "arith.ori": ("OpBitwiseOr", "OpLogicalOr"),
    "arith.xori": ("OpBitwiseXor", "OpLogicalNotEqual"),
}
_EXTREMES = {
    "arith.minsi": "SMin",
    "arith.maxsi": "SMax",
    "arith.minui": "UMin",
    "arith.maxui": "UMax",
    "arith.minnumf": "NMin",  # FMin and FMax are undefined for NaN.
    "arith.maxnumf": "NMax",
}
_RESIZES = {
    **dict.fromkeys(("arith.extsi", "arith.index_cast"), True),
    **dict.fromkeys(("arith.extui", "arith.index_castui", "arith.trunci"), False),
}
"""Whether each reads its operand as signed."""
_PRODUCTS = {"arith.mulsi_extended": "OpSMulExtended", "arith.mului_extended": "OpUMulExtended"}
_RELATIONS = {
    "eq": "Equal",
    "ne": "NotEqual",
    "lt": "LessThan",
    "le": "LessThanEqual",
    "gt": "GreaterThan",
    "ge": "GreaterThanEqual",
}


def float_widths(kernel: Operation) -> list[int]:
    """The widths of the floats that a kernel computes with."""
    types = {
        value.type.element if isinstance(value.type, VectorType) else value.type
        for op in kernel.walk()
        for value in op.results
    }
    return sorted(type.width for type in types if isinstance(type, FloatType))


def guard_rounding(ctx: Lowering, op: Operation, result: Value) -> Value:
    """Forbid the driver to fuse or reorder `op`, unless the source allows that and no expansion depends on it."""
    if op.get(PRECISE) or not (ctx.kernel.get(FAST_MATH) or allows(op, "reassoc")):
        ctx.builder.decorate(result, NoContraction=True)
    return result


@lowers("arith.constant")
def lower_constant(ctx: Lowering, op: Operation) -> Value:
    builder, type = ctx.builder, ctx.type(op.result.type)
    lanes = [
        builder.constant(type.scalar, bool(bits))
        if type.scalar.kind == "bool"
        else builder.constant_from_bits(type.scalar, bits)
        for bits in op["value"].bits
    ]
    return builder.constant(type, lanes if len(lanes) > 1 else lanes[0])


@lowers(*_INSTRUCTIONS)
def lower_instruction(ctx: Lowering, op: Operation) -> Value:
    if op.name == "arith.subi" and constant_of(op.left) == 0:
        return ctx.builder.op.SNegate(ctx[op.right])
    return ctx.builder.emit(_INSTRUCTIONS[op.name], *ctx.operands(op), result_type=ctx.type(op.result.type))


@lowers(*_DIVISIONS)
def lower_division(ctx: Lowering, op: Operation) -> Value:
    return workarounds.divide(ctx.builder, _DIVISIONS[op.name], *ctx.operands(op))


@lowers(*_FLOAT_ARITHMETIC)
def lower_float_arithmetic(ctx: Lowering, op: Operation) -> Value:
    return guard_rounding(ctx, op, ctx.builder.emit(_FLOAT_ARITHMETIC[op.name], *ctx.operands(op)))


@lowers(*_BITWISE_OR_LOGICAL)
def lower_bitwise(ctx: Lowering, op: Operation) -> Value:
    is_boolean = scalar_of(op.result.type) == I1
    if op.name == "arith.xori" and constant_of(op.right) == (1 if is_boolean else -1):
        return ~ctx[op.left]
    if op.name == "arith.andi" and constant_of(op.right) == 1 and ctx[op.left].type.scalar.width == 64:
        return workarounds.low_bit(ctx.builder, ctx[op.left])
    return ctx.builder.emit(_BITWISE_OR_LOGICAL[op.name][is_boolean], *ctx.operands(op))


@lowers(*_EXTREMES)
def lower_extreme(ctx: Lowering, op: Operation) -> Value:
    if op.name == "arith.maxui" and not ctx.facts.is_nonnegative(*op.operands):
        return workarounds.unsigned_maximum(ctx.builder, *ctx.operands(op))
    return workarounds.extreme(ctx.builder, _EXTREMES[op.name], *ctx.operands(op))


@lowers(*_RESIZES)
def lower_resize(ctx: Lowering, op: Operation) -> Value:
    (operand,) = op.operands
    return words.resize(ctx, ctx[operand], operand.type, op.result.type, signed=_RESIZES[op.name])


@lowers("arith.bitcast")
def lower_bitcast(ctx: Lowering, op: Operation) -> Value:
    (operand,) = op.operands
    return words.reinterpret(ctx, ctx[operand], operand.type, op.result.type)


@lowers(*_PRODUCTS)
def lower_extended_product(ctx: Lowering, op: Operation) -> list[Value]:
    halves = ctx.builder.emit(_PRODUCTS[op.name], *ctx.operands(op))
    return [ctx.builder.extract(halves, half) for half in (0, 1)]


@lowers("arith.cmpi")
def lower_cmpi(ctx: Lowering, op: Operation) -> Value:
    sign, relation = op["predicate"][:-2], op["predicate"][-2:]
    family = "Logical" if scalar_of(op.left.type) == I1 else sign.upper() or "I"
    return ctx.builder.op[family + _RELATIONS[relation]](*ctx.operands(op))


@lowers("arith.cmpf")
def lower_cmpf(ctx: Lowering, op: Operation) -> Value:
    family = "FOrd" if op["predicate"][0] == "o" else "FUnord"
    return ctx.builder.op[family + _RELATIONS[op["predicate"][1:]]](*ctx.operands(op))


@lowers("arith.select")
def lower_select(ctx: Lowering, op: Operation) -> Value:
    return ctx.builder.select(*ctx.operands(op))

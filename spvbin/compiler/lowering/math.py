"""The `math` operations that `expand_math` leaves, nearly all of them instructions of GLSL.std.450."""

from __future__ import annotations

from spvbin.builder import Value
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering import workarounds
from spvbin.compiler.lowering.arith import guard_rounding
from spvbin.compiler.lowering.context import Lowering, lowers

_GLSL = {
    "math.absf": "FAbs",
    "math.ceil": "Ceil",
    "math.floor": "Floor",
    "math.sqrt": "Sqrt",
    "math.rsqrt": "InverseSqrt",
    "math.exp": "Exp",
    "math.exp2": "Exp2",
    "math.log": "Log",
    "math.log2": "Log2",
    "math.sin": "Sin",
    "math.cos": "Cos",
    "math.tan": "Tan",
    "math.asin": "Asin",
    "math.acos": "Acos",
    "math.atan": "Atan",
}
_ROUNDINGS = {"math.trunc": "Trunc", "math.roundeven": "RoundEven"}
_CORE = {"math.isnan": "OpIsNan", "math.isinf": "OpIsInf", "math.ctpop": "OpBitCount"}


@lowers(*_GLSL)
def lower_glsl(ctx: Lowering, op: Operation) -> Value:
    return ctx.builder.glsl[_GLSL[op.name]](*ctx.operands(op))


@lowers(*_ROUNDINGS)
def lower_rounding(ctx: Lowering, op: Operation) -> Value:
    return workarounds.whole_number(ctx.builder, _ROUNDINGS[op.name], *ctx.operands(op))


@lowers("math.absi")
def lower_absi(ctx: Lowering, op: Operation) -> Value:
    return workarounds.magnitude(ctx.builder, *ctx.operands(op))


@lowers(*_CORE)
def lower_core(ctx: Lowering, op: Operation) -> Value:
    return ctx.builder.emit(_CORE[op.name], *ctx.operands(op), result_type=ctx.type(op.result.type))


@lowers("math.fma")
def lower_fma(ctx: Lowering, op: Operation) -> Value:
    return guard_rounding(ctx, op, ctx.builder.glsl.Fma(*ctx.operands(op)))


@lowers("math.ctlz")
def lower_ctlz(ctx: Lowering, op: Operation) -> Value:
    return 31 - ctx.builder.glsl.FindUMsb(*ctx.operands(op))  # Both searches give -1 if no bit is set.


@lowers("math.cttz")
def lower_cttz(ctx: Lowering, op: Operation) -> Value:
    return ctx.builder.glsl.UMin(ctx.builder.glsl.FindILsb(*ctx.operands(op)), 32)

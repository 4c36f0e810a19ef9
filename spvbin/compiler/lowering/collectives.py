"""Subgroup ids, and the operations across a subgroup that `expand_collectives` leaves."""

from __future__ import annotations

from spvbin.builder import Value
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering.context import Lowering, lowers

_BUILT_INS = {
    "gpu.lane_id": "SubgroupLocalInvocationId",
    "gpu.subgroup_id": "SubgroupId",
    "gpu.subgroup_size": "SubgroupSize",
    "gpu.num_subgroups": "NumSubgroups",
}
_INTEGER_REDUCTIONS = {
    "add": "IAdd",
    "mul": "IMul",
    "minsi": "SMin",
    "maxsi": "SMax",
    "minui": "UMin",
    "maxui": "UMax",
    "and": "BitwiseAnd",
    "or": "BitwiseOr",
    "xor": "BitwiseXor",
}
_FLOAT_REDUCTIONS = {"add": "FAdd", "mul": "FMul"}


@lowers(*_BUILT_INS)
def lower_subgroup_built_in(ctx: Lowering, op: Operation) -> Value:
    ctx.builder.require("GroupNonUniform")  # The grammar would also take older extensions, which few devices have.
    return ctx.builtin(_BUILT_INS[op.name])


@lowers("gpu.subgroup_reduce")
def lower_subgroup_reduce(ctx: Lowering, op: Operation) -> Value:
    (value,), size = ctx.operands(op), op.get("cluster_size")
    names = _FLOAT_REDUCTIONS if value.type.scalar.kind == "float" else _INTEGER_REDUCTIONS
    reduce = ctx.builder.op[f"GroupNonUniform{names[op['op']]}"]
    return reduce("Subgroup", "ClusteredReduce", value, size) if size else reduce("Subgroup", "Reduce", value)


@lowers("spvbin.shuffle")
def lower_shuffle(ctx: Lowering, op: Operation) -> Value:
    opname = "OpGroupNonUniformShuffleXor" if op["mode"] == "xor" else "OpGroupNonUniformShuffle"
    return ctx.builder.emit(opname, "Subgroup", *ctx.operands(op))


@lowers("gpu.subgroup_broadcast")
def lower_subgroup_broadcast(ctx: Lowering, op: Operation) -> Value:
    return ctx.builder.op.GroupNonUniformBroadcastFirst("Subgroup", *ctx.operands(op))

"""Invocation ids and barriers."""

from __future__ import annotations

from spvbin import builder as spv
from spvbin.abi.memref import Space
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.private import WORKGROUP_ONLY
from spvbin.compiler.lowering.context import Lowering, lowers

_IDS = {
    "gpu.global_id": "GlobalInvocationId",
    "gpu.thread_id": "LocalInvocationId",
    "gpu.block_id": "WorkgroupId",
    "gpu.grid_dim": "NumWorkgroups",
}
_FENCES = {Space.WORKGROUP: "WorkgroupMemory", Space.BUFFER: "UniformMemory", Space.IMAGE: "ImageMemory"}


@lowers(*_IDS)
def lower_id(ctx: Lowering, op: Operation) -> spv.Value:
    builder = ctx.builder
    return builder.load(builder.access_chain(builder.built_in(_IDS[op.name]), "xyz".index(op["dimension"])))


@lowers("gpu.barrier")
def lower_barrier(ctx: Lowering, op: Operation) -> None:
    # It orders all memory, but a fence where the kernel writes nothing only costs time.
    written = {memory.space for memory in ctx.memories.values() if memory.usage.is_written}
    written = set() if WORKGROUP_ONLY in op.attributes else written
    fences = [fence for space, fence in _FENCES.items() if space in written or space is Space.WORKGROUP]
    fences += ["MakeAvailable", "MakeVisible"] if ctx.explicit_sharing else []
    ctx.builder.op.ControlBarrier("Workgroup", "Workgroup", "|".join(["AcquireRelease", *fences]))

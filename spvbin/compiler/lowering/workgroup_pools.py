"""Lets the entry points of a module keep their workgroup memory in the same variables.

NVIDIA's driver (580) reserves every workgroup variable of a module for each entry point, used or not. A program
of two products would have half as many workgroups running at once, and one of ten would outgrow the device.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from spvbin import builder as spv
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.ir.core import Value
from spvbin.compiler.lowering.arrays import FlatArray
from spvbin.compiler.lowering.context import Lowering
from spvbin.errors import located

_ALIGNMENT_BYTES = 16
"""What a cooperative matrix may ask of its address."""


class _Need(NamedTuple):
    """All the arrays of one entry point that have one type of element, end to end."""

    ctx: Lowering
    element: spv.Type
    starts: dict[Value, int]
    length: int

    @property
    def size_bytes(self) -> int:
        return self.length * _bytes(self.element)


def pool_workgroup_memory(kernels: Sequence[Lowering]) -> None:
    """Fill in each kernel's `pooled`. None joins a pool that would take it past the device's limit."""
    needs = [need for ctx in kernels for need in _needs(ctx)] if len(kernels) > 1 else []
    taken: Counter[Lowering] = Counter()
    for need in needs:
        taken[need.ctx] += need.size_bytes
    # The padding between its arrays may be more than a kernel has room for.
    needs = [need for need in needs if taken[need.ctx] <= need.ctx.options.device.workgroup_bytes]
    pools: defaultdict[spv.Type, list[list[_Need]]] = defaultdict(list)
    for need in sorted(needs, key=lambda need: -need.size_bytes):
        room = need.ctx.options.device.workgroup_bytes - taken[need.ctx]
        for pool in pools[need.element]:
            if (growth := pool[0].size_bytes - need.size_bytes) <= room:
                taken[need.ctx] += growth
                pool.append(need)
                break
        else:
            pools[need.element].append([need])
    for largest, *others in (pool for of_type in pools.values() for pool in of_type if len(pool) > 1):
        builder = largest.ctx.builder
        variable = builder.variable(builder.array_type(largest.element, largest.length), "Workgroup", name="shared")
        for need in largest, *others:
            need.ctx.pooled |= {memref: (variable, start) for memref, start in need.starts.items()}


def _needs(ctx: Lowering) -> list[_Need]:
    needs: dict[spv.Type, _Need] = {}
    for op in ctx.kernel.walk():
        if op.name == "spvbin.allocate" and op.result.typed(MemRefType).space is Space.WORKGROUP:
            with located(op.location):
                _, element, length = FlatArray(ctx, Space.WORKGROUP, ctx.usages[op.result]).lay_out(op)
            need = needs.get(element) or _Need(ctx, element, {}, 0)
            start = need.length + -need.length % max(_ALIGNMENT_BYTES // _bytes(element), 1)
            needs[element] = _Need(ctx, element, need.starts | {op.result: start}, start + length)
    return list(needs.values())


def _bytes(type: spv.Type) -> int:
    """A boolean has a word, and a vector of three is spaced like one of four."""
    return (4 if type.scalar.kind == "bool" else type.scalar.width // 8) * (4 if type.lanes == 3 else type.lanes)

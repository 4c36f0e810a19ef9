"""Settles what becomes of the launches that a user wrote.

One whose threads cooperate, or whose blocks have a fixed size of several threads, stays a step of its own. Any other is
only a parallel loop nest, which the scheduler maps better than a block for each point would. So is one whose threads
do not cooperate if its grid depends on data, or under `one_dispatch`.
"""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.ir.accessors import ForLoop, GpuLaunch
from spvbin.compiler.ir.core import Operation, Value, defined_in, used_in
from spvbin.compiler.ir.effects import ALLOCATIONS, is_pure
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import ANY_GRID, SCRATCH
from spvbin.compiler.ir.rewriter import Replacement, Rewriter


def settle_launches(function: Operation, *, one_dispatch: bool) -> Operation:
    host, counters = HostIntegers(function), [ForLoop.of(op).counter for op in function.walk() if op.name == "scf.for"]

    def settle(rw: Rewriter, op: Operation) -> Replacement:
        has_known_grid = op.get(ANY_GRID) or all(host.knows(count, counters) for count in GpuLaunch.of(op).grid)
        return _launch(rw, op, may_be_step=has_known_grid and not one_dispatch)

    settled = Rewriter(function, {"gpu.launch": settle}).run()
    work = [op for op in settled.body.operations[:-1] if not is_pure(op)]
    origins = Origins(settled)
    for launch in (op for op in settled.walk() if op.name == "gpu.launch"):
        if one_dispatch and work != [launch]:
            raise launch.error("this launch needs a dispatch to itself, so with --one-dispatch it must be all there is")
        inside = defined_in([launch])
        for origin in origins.of(*(value for value in used_in([launch]) if isinstance(value.type, MemRefType))):
            if (allocation := origin.made_by(*ALLOCATIONS)) and origin not in inside:
                if origin.typed(MemRefType).space is Space.WORKGROUP:
                    raise allocation.error("workgroup memory lasts for one block; allocate it inside the launch")
                allocation.attributes[SCRATCH] = True
    return settled


def _launch(rw: Rewriter, op: Operation, *, may_be_step: bool) -> Replacement:
    launch = GpuLaunch.of(op)
    sizes = [constant_of(size) for size in launch.block_size]
    cooperation = next((inner for inner in op.body.walk() if _cooperates(inner)), None)
    is_fixed = all(size is not None and size > 0 for size in sizes)
    if cooperation and not is_fixed:
        raise op.error(
            f"the threads of this launch cooperate, on line {cooperation.location.line}, so it needs constant block "
            "sizes: Vulkan fixes them when compiling"
        )
    if cooperation or (is_fixed and may_be_step and (op.get(ANY_GRID) or sizes != [1, 1, 1])):
        return rw.copy(op).results
    grid, block = ([rw[size] for size in side] for side in (launch.grid, launch.block_size))

    def point(indices: Sequence[Value]) -> None:
        rw.inline(op.body, [*indices[:3], *indices[3:], *grid, *block])

    rw.for_each_point([*grid, *block], point)
    return None


def is_collective(op: Operation) -> bool:
    return op.name.startswith("gpu.") and op.name not in ("gpu.launch", "gpu.printf", "gpu.terminator")


def _cooperates(op: Operation) -> bool:
    memrefs = (value.type for value in op.operands if isinstance(value.type, MemRefType))
    return is_collective(op) or any(type.space is Space.WORKGROUP for type in memrefs)

"""Tells the user why a loop was not spread over the grid."""

from __future__ import annotations

from spvbin.compiler.analysis.accesses import Access
from spvbin.compiler.ir.accessors import ForLoop, accessed_memref
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.effects import ATOMICS
from spvbin.compiler.passes.schedule.parallel_axes import Obstacle
from spvbin.errors import warn


def warn_of(obstacle: Obstacle, outcome: str) -> None:
    loop, cause = obstacle
    index = ForLoop.of(loop).counter.name if loop.name == "scf.for" else ""
    subject = f"the loop {f'over %{index} ' if index else ''}at {_place(loop)} is not spread over the grid"
    if isinstance(cause, str):
        return warn(f"{subject}: {cause}; {outcome}", loop.location)
    first, second = sorted(cause, key=lambda access: access.op.location.offset)
    if not accessed_memref(second.op):
        reason = f"what is printed at {_place(second.op)} must come in order"
    elif first.op is second.op:
        reason = f"{_describe(first)} may touch the same element in different iterations"
    else:
        reason = f"{_describe(first)} and {_describe(second)} may touch the same element"
    warn(f"{subject}: {reason}; {outcome}", second.op.location)


def _describe(access: Access) -> str:
    kind = "atomic update of" if access.op.name in ATOMICS else "store to" if access.writes else "load from"
    memory = f"%{access.origin.name}" if access.origin and access.origin.name else "memory"
    return f"the {kind} {memory} at {_place(access.op)}"


def _place(op: Operation) -> str:
    return f"line {op.location.line}"

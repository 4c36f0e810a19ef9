"""Sets apart what every invocation may run first, for itself."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.nests import is_heavy, iterations
from spvbin.compiler.ir.core import Operation, Value, used_in
from spvbin.compiler.ir.effects import ALLOCATIONS, BRANCHES_AND_LOOPS, READS, WRITES, is_pure

_MAX_TABLE_ITERATIONS = 4096
_PLAIN = {*READS, *WRITES, *ALLOCATIONS, *BRANCHES_AND_LOOPS, "scf.yield"}


def split_prologue(
    operations: Sequence[Operation], memories: Memories, *, tables: bool
) -> tuple[list[Operation], list[Operation]]:
    """The prologue is cheap and sees nothing change. With `tables`, it also fills private memory."""
    unknown: set[Value] = set()
    untouched: set[Memory] = set(memories.private if tables else ())
    """The private memories that nothing outside the prologue has used so far."""
    prologue, work = [], []
    for op in operations:
        reads, writes = memories.touched(op)
        cheap = iterations(op) <= _MAX_TABLE_ITERATIONS if writes else not is_heavy(op)
        plain = all(inner.name in _PLAIN or is_pure(inner) for inner in op.walk())
        if cheap and plain and reads | writes <= untouched and unknown.isdisjoint(used_in([op])):
            prologue.append(op)
        else:
            work.append(op)
            unknown.update(op.results)
            untouched -= reads | writes
    return prologue, work

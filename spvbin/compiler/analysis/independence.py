"""Whether the iterations of one loop keep to their own elements of memory."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from spvbin.compiler.analysis.accesses import Access, Memories, is_private
from spvbin.compiler.analysis.dependence import Assignment, Conflict, Dependences
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Operation, defined_in, used_in
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.ir.private import PARALLEL


def conflict_in(loop: Operation, memories: Memories, ignored: Collection[Operation] = ()) -> Conflict | None:
    """Two accesses that different iterations of an `scf.for` may make to one element."""
    accesses = [access for access in shared_accesses([loop], memories) if access.op not in ignored]
    dependences = Dependences(memories.facts, defined_in([loop]), used_in([loop]))
    promise = loop if is_promised(loop, accesses, memories) else None
    return dependences.add(accesses, Assignment({ForLoop.of(loop).counter: as_expr(dependences.point)}, (), promise))


def is_promised(loop: Operation, accesses: Sequence[Access], memories: Memories) -> bool:
    """Whether the source declares it parallel. That leaves out the memory of one invocation or one workgroup."""
    written = (access.memories for access in accesses if access.writes)
    return PARALLEL in loop.attributes and all(map(memories.on_chip.isdisjoint, written))


def shared_accesses(operations: Sequence[Operation], memories: Memories) -> list[Access]:
    """The accesses in these operations, less those to the private memory that they allocate themselves."""
    accesses = list(memories.accesses(operations))
    own = defined_in(operations) if any(is_private(access.origin) for access in accesses) else set()
    return [access for access in accesses if not (access.origin in own and is_private(access.origin))]

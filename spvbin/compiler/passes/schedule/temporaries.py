"""Fits temporaries to the dispatch that uses them.

    %t = memref.alloc(%n, 8) {spvbin.scratch}          band (%i) {
    band (%i) { %t[%i, %j] = ...  use(%t[%i, %k]) }  ->  %t = memref.alloca(8)  %t[%j] = ...  use(%t[%k]) }

It also goes the other way: what is too large for one invocation gets a place for each point, in the scratch buffer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import inf, prod
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import size_bytes
from spvbin.compiler.analysis.accesses import Memories, is_private
from spvbin.compiler.analysis.size_bounds import Known, bounded_sizes
from spvbin.compiler.analysis.views import sizes_of
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in, yielding
from spvbin.compiler.ir.effects import ALLOCATIONS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr, compute, values_in
from spvbin.compiler.ir.private import PARALLEL
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.view_builders import emit_reshape, mixed_sizes
from spvbin.compiler.passes.cells import promote_cells
from spvbin.compiler.passes.tile.band import Band, holder_of

PRIVATE_BYTES = 16 * 1024
"""How much of what the source allocates inside a dispatch stays with each invocation."""
WORKGROUP_BYTES = 8 * 1024
"""Half of what every device has. The rest is left for reductions and tiles."""
_REGISTER_BYTES = 256


class Relocation(NamedTuple):
    """Where the elements of a temporary go."""

    memory: Value
    kept: Sequence[int] | None
    """The axes that remain. With None the temporary becomes a view of the start of `memory`, in its own shape."""
    leading: Sequence[AffineExpr] = ()
    """The indices that come before those."""


def is_movable_allocation(op: Operation) -> bool:
    """Whether it allocates memory that may as well lie in the scratch buffer."""
    type = op.result.typed(MemRefType) if op.name in ALLOCATIONS else None
    return type is not None and type == MemRefType(type.shape, type.element)


def static_bytes(type: MemRefType) -> float:
    return prod(inf if size is None else max(size, 1) for size in type.shape) * size_bytes(type.element)


def users_of(operations: Iterable[Operation]) -> defaultdict[Value, list[Operation]]:
    """By memref."""
    users: defaultdict[Value, list[Operation]] = defaultdict(list)
    for op in Block(operations=operations).walk():
        for operand in op.operands:
            users[operand] += [op] if isinstance(operand.type, MemRefType) else []
    return users


def takes_elements(users: Iterable[Operation]) -> bool:
    return all(op.name in ("memref.load", "memref.store") for op in users)


def allocate(
    emit: Emitter, memories: Memories, like: Value, sizes: Sequence[AffineExpr], *, scratch: bool = True
) -> Value:
    shape = tuple(None if size.constant is None else max(size.constant, 0) for size in sizes)
    dynamic = [emit.arith("maxsi", compute(emit, size), 0) for size in sizes if size.constant is None]
    memory = memories.allocate(emit, MemRefType(shape, like.typed(MemRefType).element), dynamic, scratch=scratch)
    memory.name = like.name
    return memory


class Relocator(Rewriter):
    def __init__(self, holder: Operation, relocations: Mapping[Value, Relocation]) -> None:
        super().__init__(holder)
        self.relocations = dict(relocations)

    def rewrite(self, op: Operation) -> Replacement:
        if op.name in ALLOCATIONS and op.result in self.relocations:
            memory, kept, _ = self.relocations[op.result]
            sizes = mixed_sizes(op.result.typed(MemRefType).shape, self.operands(op))
            return emit_reshape(self, memory, sizes) if kept is None else memory
        if not takes_elements([op]) or (access := MemoryAccess.of(op)).memref not in self.relocations:
            return self.copy(op).results
        memory, kept, leading = self.relocations[access.memref]
        if kept is None:
            return self.copy(op).results
        indices = [*(compute(self, at, self.__getitem__) for at in leading), *(self[access.indices[a]] for a in kept)]
        stored = [self[access.stored]] if access.stored else []
        return self.op(op.name, [*stored, memory, *indices], [result.type for result in op.results]).results


def fit_to_band(
    band: Band, own: Collection[Value], host: Emitter, memories: Memories, known: Known | None, *, shares_rows: bool
) -> Band | None:
    """`own` are the temporaries that nothing else uses. Without `known` there is no scratch buffer.

    Points are independent, so each can have its own copy of any temporary. None if one has no place.
    """
    facts, users, local = memories.facts, users_of(band.body.operations), defined_in(band.body.operations)
    inner = [op.result for op in band.body.walk() if is_movable_allocation(op) and is_private(op.result)]
    front, relocations, room = Emitter(host.location), dict[Value, Relocation](), float(PRIVATE_BYTES)

    def is_fixed(axis: int, accesses: Sequence[Operation]) -> bool:
        places = {facts.expanded(MemoryAccess.of(op).indices[axis]) for op in accesses}
        return len(places) <= 1 and local.isdisjoint(values_in(*places))

    for memory in (*own, *inner):
        type, is_inner = memory.typed(MemRefType), memory in local
        if not takes_elements(users[memory]):
            if known and is_inner and (room := room - static_bytes(type)) < 0:
                return None
            continue
        kept = [axis for axis in range(type.rank) if not is_fixed(axis, users[memory])]
        sizes = [sizes_of(memory)[axis] for axis in kept]
        with facts.at(memory):
            bounds = [size if size.constant else AffineExpr.of(facts.bounds(size).high) for size in sizes]
        size = static_bytes(MemRefType(tuple(bound.offset for bound in bounds), type.element))
        limit = room if is_inner else min(room, WORKGROUP_BYTES if shares_rows else _REGISTER_BYTES)
        if size <= limit or (not known and len(kept) < type.rank and size < static_bytes(type)):
            room -= size
            if not is_inner or len(kept) < type.rank or None in type.shape:
                relocations[memory] = Relocation(allocate(front, memories, memory, bounds, scratch=False), kept)
        elif known and is_inner:
            whole = bounded_sizes(memory, facts, known)
            extents = [facts.upper_bound(axis.upper - axis.lower, known) for axis in band.axes]
            if whole is None or None in extents:
                return None
            shape = [*filter(None, extents), *(whole[axis] for axis in kept)]
            point = [as_expr(index) - axis.lower for index, axis in zip(band.body.arguments, band.axes, strict=True)]
            relocations[memory] = Relocation(allocate(host, memories, memory, shape), kept, point)
    if not relocations:
        return band
    relocated = Relocator(holder_of(band.body), relocations).run()
    relocated.body.operations[:0] = front.block.operations
    return band.with_body(promote_cells(relocated).body, facts)


def hoist_large(operations: Sequence[Operation], host: Emitter, memories: Memories, known: Known) -> list[Operation]:
    """For work that runs in order: one place in the scratch buffer for each allocation that cannot be private."""
    users, relocations, room = users_of(operations), dict[Value, Relocation](), float(PRIVATE_BYTES)
    for op in Block(operations=operations).walk():
        if not (is_movable_allocation(op) and is_private(op.result)):
            continue
        type = op.result.typed(MemRefType)
        if static_bytes(type) <= room:
            room -= static_bytes(type)
            continue
        is_known = all(map(known, op.operands))
        if (sizes := sizes_of(op.result) if is_known else bounded_sizes(op.result, memories.facts, known)) is None:
            raise op.error(
                "this size depends on data, so the host cannot set aside the memory; "
                "allocate the most that may be needed, by a size that follows from the arguments"
            )
        kept = range(type.rank) if is_known or takes_elements(users[op.result]) else None
        relocations[op.result] = Relocation(allocate(host, memories, op.result, sizes), kept)
    if not relocations:
        return list(operations)
    block = yielding(operations, host.location)
    for op in (relocated := Relocator(holder_of(block), relocations).run()).walk():
        op.attributes.pop(PARALLEL, None)  # The promise was about iterations with memory of their own.
    memories.facts.read(relocated.body.operations)
    return relocated.body.operations[:-1]


def on_chip(own: Iterable[Value], users: Mapping[Value, Sequence[Operation]], space: Space) -> dict[Value, MemRefType]:
    """The types of those temporaries of one workgroup or one invocation that need no scratch buffer."""
    found, room = {}, float(WORKGROUP_BYTES if space is Space.WORKGROUP else PRIVATE_BYTES)
    for memory in own:
        type = memory.typed(MemRefType)
        if static_bytes(type) <= room and (space is not Space.WORKGROUP or takes_elements(users[memory])):
            room -= static_bytes(type)
            found[memory] = MemRefType(type.shape, type.element, memory_space=space.value)
    return found

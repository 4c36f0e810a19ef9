"""Makes atomic updates of those at places that the data chooses, so that iterations may come in any order.

    %old = memref.load %counts[%k]
    memref.store %old + %v, %counts[%k]      ->      memref.atomic_rmw addi %v, %counts[%k]

Only a sum of floats may show that order, and only where the source allows it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from spvbin.abi.limits import DeviceLimits
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import FloatType, IntegerType
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.accumulators import fold_between, observers
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess
from spvbin.compiler.ir.combining import atomic_kind, combiner, neutral
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in, used_in
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import values_in
from spvbin.compiler.ir.paths import Path, paths
from spvbin.compiler.ir.private import UNORDERED
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.tile.band import holder_of


def with_atomic_updates(body: Block, memories: Memories, device: DeviceLimits) -> Block | None:
    """A copy in which each table that is only updated, in one way, is updated atomically. None if there is none."""
    accesses: defaultdict[Memory, list[Operation]] = defaultdict(list)
    for access in memories.accesses(body.operations):
        for memory in access.memories:
            accesses[memory].append(access.op)
    path_to, used = dict(paths(body)), used_in(body.operations)
    kinds: dict[Operation, str] = {}
    for memory, operations in accesses.items():
        plain = [op for op in operations if op.name != "memref.atomic_rmw"]
        pairs = list(zip(plain[::2], plain[1::2], strict=False))
        if memory in memories.private or not pairs or len(plain) % 2:
            continue
        found = {_kind_of_update(path_to[load], path_to[store], operations) for load, store in pairs}
        found |= {combiner(op["kind"]) if op.result not in used else None for op in operations if op not in plain}
        kind, store = found.pop(), plain[-1]
        if not kind or found or kind == "mulf":  # A product would round differently from run to run.
            continue
        if _has_atomics(store, device) and _is_scattered(plain[1::2], body, kind, memories):
            kinds |= dict.fromkeys(plain, kind)
    return _Atomizer(body, kinds).run().body if kinds else None


def _kind_of_update(to_load: Path, to_store: Path, accesses: Sequence[Operation]) -> str | None:
    load, store = to_load[-1][1], to_store[-1][1]
    if (load.name, store.name, load.operands) != ("memref.load", "memref.store", store.operands[1:]):
        return None
    level = next(at for at, (one, other) in enumerate(zip(to_load, to_store, strict=False)) if one != other)
    block = to_load[level][0]
    holders = [op for path in (to_load, to_store) for _, op in path[level:-1]]
    if to_store[level][0] is not block or any(op.name != "scf.if" for op in holders):
        return None
    dependent = varying(block, [load.result])
    if list(observers(block, dependent)) != [store] or not dependent.isdisjoint(block.terminator.operands):
        return None
    # Where a branch skips the store, the element keeps what was loaded.
    effect, stored = Emitter(store.location), store.operands[0]
    for (_, branch), (side, _) in reversed(list(zip(to_store[level:], to_store[level + 1 :], strict=False))):
        sides = (stored, load.result) if side is branch.body else (load.result, stored)
        stored = effect.select(branch.condition, *sides)
    is_adjacent = accesses.index(store) == accesses.index(load) + 1
    return (
        fold_between(Block([], block.operations + effect.block.operations), load.result, stored)
        if is_adjacent
        else None
    )


def _has_atomics(store: Operation, device: DeviceLimits) -> bool:
    type = MemoryAccess.of(store).memref.typed(MemRefType)
    if type.space is not Space.BUFFER or not isinstance(type.element, IntegerType | FloatType):
        return False
    return type.element.width == 32 or (type.element.width == 64 and "Int64Atomics" not in device.missing_types)


def _is_scattered(stores: Sequence[Operation], body: Block, kind: str, memories: Memories) -> bool:
    """Whether a place is computed. Where loops' counters alone name it, a sum can have a fixed order instead."""
    counters = {ForLoop.of(op).counter for op in body.walk() if op.name == "scf.for"}
    moving = varying(body, counters) & defined_in(body.operations)
    places = [memories.facts.polynomial(index) for store in stores for index in MemoryAccess.of(store).indices]
    parts = [moving.intersection(values_in(place)) for place in places]
    return any(len(part) > 1 or not part <= counters for part in parts) or (kind != "addf" and len(stores) > 1)


class _Atomizer(Rewriter):
    """From the neutral number, the code of an update computes what it adds."""

    def __init__(self, body: Block, kinds: dict[Operation, str]) -> None:
        super().__init__(holder_of(body))
        self.kinds = kinds

    def rewrite(self, op: Operation) -> Replacement:
        if not (kind := self.kinds.get(op)):
            return self.copy(op).results
        if op.results:
            return self.constant(neutral(kind, op.result.type), op.result.type)
        operands: list[Value] = self.operands(op)
        self.value("memref.atomic_rmw", operands, kind=atomic_kind(kind), **{UNORDERED: True})
        return None

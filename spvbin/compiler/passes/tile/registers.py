"""Keeps elements out of memory while one point works on them.

Common subexpressions have been merged and invariant ones hoisted, so one element has one list of operands.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.accesses import Memories, is_private
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess, accessed_memref, trip_count
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.effects import LOOPS, READS
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.tile.band import Band, holder_of

Address = tuple[Value, ...]
"""A memref and its indices."""

_MAX_REMEMBERED = 64


def in_registers(band: Band, body: Block, memories: Memories, *, loops_run: bool = False) -> Band:
    """The band around `body`, whose loops now carry the elements that they update.

    Loads reuse what is at hand, too, and overwritten stores go. With `loops_run`, no loop may be empty.
    """
    body = band.with_body(body, memories.facts).body
    _promote_in(body, memories, loops_run)
    return band.with_body(_Forwarder(holder_of(body), memories).run().body, memories.facts)


def in_cells(band: Band, memories: Memories) -> Band:
    """What a point has stored and then updates in a loop, though not in every iteration, goes to private memory.

    Drivers keep that in registers. It comes last, as a body with such memory cannot be vectorized.
    """
    mover = _CellMover(holder_of(band.body), memories)
    body = mover.run().body
    return in_registers(band, body, memories) if mover.has_moved else band


def _element(op: Operation) -> Address | None:
    if op.name not in ("memref.load", "memref.store"):
        return None
    access = MemoryAccess.of(op)
    return access.memref, *access.indices


def _stored(store: Operation) -> Value:
    value = MemoryAccess.of(store).stored
    assert value
    return value


def _may_touch(op: Operation, element: Address, memories: Memories) -> bool:
    """Whether `op` itself, leaving aside what it holds, may access the element."""
    memref, other = accessed_memref(op), _element(op)
    if memref is None or memories.of(memref).isdisjoint(memories.of(element[0])):
        return False
    if other is None or not (memref is element[0] and memories.is_injective(memref)):
        return True
    return not are_apart(element, other, memories.facts)


def _is_disturbed(element: Address, operations: Sequence[Operation], memories: Memories, *, written: bool) -> bool:
    """Whether the operations may write the element or, if it is `written` elsewhere, read it."""
    return any(_may_touch(op, element, memories) for op in operations if written or op.name not in READS)


def are_apart(first: Address, second: Address, facts: Facts) -> bool:
    """Whether, along some axis, their indices differ in the 32 bits of their constants and in nothing else."""
    pairs = zip(map(facts.expanded, first[1:]), map(facts.expanded, second[1:]), strict=True)
    return any((a.offset - b.offset) % 2**32 and a.terms | {(): 0} == b.terms | {(): 0} for a, b in pairs)


def _promote_in(block: Block, memories: Memories, loops_run: bool) -> None:
    """Works in place, inner loops first."""
    operations: list[Operation] = []
    for op in block.operations:
        for inner in op.blocks:
            _promote_in(inner, memories, loops_run)
        elements = _promotable(op, memories) if op.name == "scf.for" else {}
        operations += _promote(op, elements, operations, loops_run) if elements else [op]
        if op.name == "scf.if":
            operations += _sink_stores(op)
    block.operations = operations


def _sink_stores(branch: Operation) -> list[Operation]:
    """Take out the stores that end both sides, which leaves a choice between values."""
    stores: list[Operation] = []
    while len(branch.blocks) == 2 and all(len(block.operations) > 1 for block in branch.blocks):
        first, second = (block.operations[-2] for block in branch.blocks)
        if not (first.name == second.name == "memref.store" and _element(first) == _element(second)):
            break
        for block in branch.blocks:
            block.terminator.operands.append(_stored(block.operations.pop(-2)))
        branch.set_results([*branch.results, Value(_stored(first).type)])
        first.operands = [branch.results[-1], *(_element(first) or ())]
        stores.insert(0, first)
    return stores


def _promotable(loop: Operation, memories: Memories) -> dict[Address, list[Operation]]:
    """The elements that every iteration accesses, and that nothing else in the loop may touch."""
    inside = defined_in([loop])
    groups: dict[Address, list[Operation]] = {}
    for op in loop.body.operations:
        if (element := _element(op)) and inside.isdisjoint(element) and len(groups) < _MAX_REMEMBERED:
            groups.setdefault(element, [])
        if element in groups:
            groups[element].append(op)
    accesses = [op for op in loop.walk() if accessed_memref(op)] if groups else []
    return {
        element: group
        for element, group in groups.items()
        if not _is_disturbed(element, [op for op in accesses if op not in group], memories, written=_has_store(group))
    }


def _has_store(group: Sequence[Operation]) -> bool:
    return any(op.name not in READS for op in group)


def _promote(
    loop: Operation, elements: dict[Address, list[Operation]], earlier: list[Operation], runs: bool
) -> list[Operation]:
    """What replaces the loop. It gives the same values as results."""
    promoter = _Promoter(loop, elements)
    parts = ForLoop.of(loop)
    owned = {_element(op) for op in earlier[-_MAX_REMEMBERED:] if op.name == "memref.store"}
    if runs or trip_count(loop) or owned.issuperset(elements):
        promoter.emit_loop()
        definition = next(op for op in promoter.block.operations if op.name == "scf.for")
    else:  # A loop that never runs says nothing about whether its elements exist.
        is_entered = promoter.cmpi("slt", parts.lower, parts.upper)
        promoter.if_(is_entered, promoter.emit_loop, (lambda: parts.initial) if parts.initial else None)
        definition = promoter.block.operations[-1]
    definition.set_results([*loop.results, *definition.results[len(loop.results) :]])
    return promoter.block.operations


class _Promoter(Rewriter):
    def __init__(self, loop: Operation, elements: dict[Address, list[Operation]]) -> None:
        super().__init__(loop)
        self.elements = elements
        self.accesses = {op: element for element, group in elements.items() for op in group}
        self.contents: dict[Address, Value] = {}

    def emit_loop(self) -> list[Value]:
        loop, count = self.function, len(self.function.results)
        for element in self.elements:
            self.contents[element] = self.value("memref.load", element, element[0].typed(MemRefType).element)
        updated = [element for element, group in self.elements.items() if _has_store(group)]

        def body(index: Value, *carried: Value) -> list[Value]:
            self.contents.update(zip(updated, carried[count:], strict=True))
            return self.inline(loop.body, [index, *carried[:count]]) + [self.contents[e] for e in updated]

        parts, contents = ForLoop.of(loop), [self.contents[element] for element in updated]
        results = self.for_(parts.lower, parts.upper, parts.step, [*parts.initial, *contents], body)
        self.block.operations[-1].attributes = loop.attributes
        for element, result in zip(updated, results[count:], strict=True):
            self.op("memref.store", [result, *element])
        return results[:count]

    def rewrite(self, op: Operation) -> Replacement:
        if op not in self.accesses:
            return self.copy(op).results
        if op.results:
            return self.contents[self.accesses[op]]
        self.contents[self.accesses[op]] = self[_stored(op)]
        return None


class _CellMover(Rewriter):
    def __init__(self, holder: Operation, memories: Memories) -> None:
        super().__init__(holder)
        self.memories, self.has_moved = memories, False
        self.owned: list[Address] = []
        """The elements that have been stored on every way here, so that one more store races with nothing."""
        self.cells: dict[Address, Value] = {}

    def copy_block(self, block: Block) -> Block:
        count, copy = len(self.owned), super().copy_block(block)
        del self.owned[count:]
        return copy

    def rewrite(self, op: Operation) -> Replacement:
        if (element := _element(op)) in self.cells:
            value = [] if op.results else [self[_stored(op)]]
            return self.op(op.name, [*value, self.cells[element]], [result.type for result in op.results]).results
        if element and not op.results and not is_private(element[0]) and len(self.owned) < _MAX_REMEMBERED:
            self.owned.append(element)
        moved = self._updated_in(op) if op.name in LOOPS and self.owned else []
        places = {element: [self[value] for value in element] for element in moved}
        for element, place in places.items():
            type = element[0].typed(MemRefType).element
            self.cells[element], self.has_moved = self.memories.allocate_cell(self, type), True
            self.op("memref.store", [self.value("memref.load", place, type), self.cells[element]])
        results = self.copy(op).results
        for element, place in places.items():
            cell = self.cells.pop(element)
            self.op("memref.store", [self.value("memref.load", [cell], cell.typed(MemRefType).element), *place])
        return results

    def _updated_in(self, loop: Operation) -> list[Address]:
        accesses = [op for op in loop.walk() if accessed_memref(op)]
        stored = {_element(op) for op in accesses if op.name == "memref.store"}.difference(self.cells)

        def is_alone(element: Address) -> bool:
            others = [op for op in accesses if _element(op) != element]
            return not _is_disturbed(element, others, self.memories, written=True)

        return [element for element in dict.fromkeys(self.owned) if element in stored and is_alone(element)]


class _Forwarder(Rewriter):
    def __init__(self, holder: Operation, memories: Memories) -> None:
        super().__init__(holder)
        self.memories = memories
        self.contents: dict[Address, Value] = {}
        self.unread: dict[Address, Operation] = {}
        """The stores of the current block that nothing has read yet."""

    def copy_block(self, block: Block) -> Block:
        outer = self.contents, self.unread
        self.contents, self.unread = dict(self.contents), {}
        copy = super().copy_block(block)
        self.contents, self.unread = outer
        return copy

    def rewrite(self, op: Operation) -> Replacement:
        element = _element(op)
        if op.results and element in self.contents:
            return self.contents[element]
        if not op.results and element in self.unread:
            self.block.operations.remove(self.unread.pop(element))
        if accesses := [inner for inner in op.walk() if accessed_memref(inner)]:
            is_disturbed = partial(_is_disturbed, operations=accesses, memories=self.memories)
            self.contents = {e: v for e, v in self.contents.items() if not is_disturbed(e, written=False)}
            self.unread = {e: store for e, store in self.unread.items() if not is_disturbed(e, written=True)}
        copy = self.copy(op)
        if element and len(self.contents) < _MAX_REMEMBERED:
            self.contents[element] = copy.result if op.results else _stored(copy)
            self.unread |= {} if op.results else {element: copy}
        return copy.results

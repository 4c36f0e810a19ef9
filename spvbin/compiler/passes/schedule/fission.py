"""Distributes a loop over the parts of its body, so that each can be spread in its own way.

scf.for %i { %x = A(%i)  B(%i, %x) }    ->    scf.for %i { %t[%i] = A(%i) }
                                              scf.for %i { B(%i, %t[%i]) }
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise
from math import prod

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.dependence import Assignment, Dependences
from spvbin.compiler.analysis.independence import is_promised
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.analysis.size_bounds import Known, bounded_sizes
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Operation, Value, defined_in, free_in, used_in, yielding
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.ir.private import SCRATCH
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.cells import load_scalar, store_scalar, stored_type
from spvbin.compiler.passes.schedule.parallel_axes import walks_memory
from spvbin.compiler.passes.schedule.statements import Statements
from spvbin.compiler.passes.schedule.temporaries import (
    Relocation,
    Relocator,
    allocate,
    is_movable_allocation,
    takes_elements,
    users_of,
)

_MOST_CUTS = 16
_MOST_ELEMENTS = 2**28
"""A temporary that would grow past this stays as it is, and its users stay together."""


def distribute_loop(op: Operation, emit: Emitter, memories: Memories, known: Known) -> list[Value] | None:
    """Emits two or more loops that do what `op` does, and returns its results. With None, `emit` is of no use."""
    if op.name != "scf.for":
        return None
    facts, loop = memories.facts, ForLoop.of(op)
    with facts.at(op):
        length = facts.upper_bound(facts.length(loop), known)
    if length is None:
        return None
    op = _InnerFirst(op, memories, known).run()
    facts.read([op])
    op = _with_rows(op, length, emit, memories, known) if walks_memory(op, facts) else op
    if any(SCRATCH in inner.attributes for inner in op.walk()):  # What passes between inner pieces has found no room.
        return None
    facts.read([*emit.block.operations, op])
    memories = memories.within([op])
    statements = Statements(op.body.operations[:-1], memories, op.body.terminator.operands)
    pieces = _pieces(op, statements, memories)
    return _emit_pieces(op, statements, pieces, length, emit, memories) if len(pieces) > 1 else None


class _InnerFirst(Rewriter):
    """Distributes the loops directly inside, where they have loops of their own or several outputs."""

    def __init__(self, loop: Operation, memories: Memories, known: Known) -> None:
        super().__init__(loop)
        self.memories, self.known = memories, known

    def rewrite(self, op: Operation) -> Replacement:
        if op.name == "scf.for" and op in self.function.body.operations and self._has_parts(op):
            emit = Emitter(op.location)
            if (results := distribute_loop(op, emit, self.memories, self.known)) is not None:
                self.visit(emit.block.operations)
                return [self[result] for result in results]
        return self.copy(op).results

    def _has_parts(self, loop: Operation) -> bool:
        _, written = self.memories.touched(loop)
        return any(map(is_heavy, loop.body.operations)) or len(written) + bool(loop.results) > 1


def _with_rows(op: Operation, length: AffineExpr, emit: Emitter, memories: Memories, known: Known) -> Operation:
    """The loop with each of its own temporaries as one row of a larger one."""
    loop, users, relocations = ForLoop.of(op), users_of([op]), dict[Value, Relocation]()
    for memory in (inner.result for inner in op.body.operations if is_movable_allocation(inner)):
        sizes = bounded_sizes(memory, memories.facts, known) if takes_elements(users[memory]) else None
        if sizes is not None and prod(size.constant or 1 for size in (length, *sizes)) <= _MOST_ELEMENTS:
            rows = allocate(emit, memories, memory, [length, *sizes])
            relocations[memory] = Relocation(rows, range(len(sizes)), [as_expr(loop.counter) - as_expr(loop.lower)])
    return Relocator(op, relocations).run()


def _pieces(op: Operation, statements: Statements, memories: Memories) -> list[list[int]]:
    """The statements of each loop. The last one carries all that `op` does."""
    loop, parts = ForLoop.of(op), statements.parts() + ([[]] if op.results else [])
    heavy = [any(is_heavy(statements.operations[at]) for at in part) for part in parts]
    promised = is_promised(op, list(memories.accesses([op])), memories)

    def may_cut(at: int) -> bool:
        first = statements.closure(chain(*parts[:at]))
        second = statements.closure(chain(*parts[at:]), op.body.terminator.operands)
        passed = statements.escaping(list(chain(*parts[:at])))
        if not used_in(first).isdisjoint(loop.carried) or any(isinstance(v.type, MemRefType) for v in passed):
            return False
        return promised or _runs_forward(op, first, second, memories)

    places = [at for at in range(1, len(parts)) if heavy[at - 1] or heavy[at] or not any(heavy)]
    cuts = list(filter(may_cut, places[:_MOST_CUTS]))
    if not any(heavy):  # A value that passes costs as much as the work itself.
        cuts = [at for at in cuts if not statements.escaping(list(chain(*parts[:at])))] or cuts
    return [list(chain(*parts[start:end])) for start, end in pairwise([0, *cuts, len(parts)])]


def _runs_forward(op: Operation, first: Sequence[Operation], second: Sequence[Operation], memories: Memories) -> bool:
    """Whether no iteration of `first` depends on an earlier iteration of `second`."""
    dependences = Dependences(memories.facts, defined_in([op]), used_in([op]), in_order=True)
    indices = {ForLoop.of(op).counter: as_expr(dependences.point)}
    sides = ((memories.accesses(side), Assignment(indices, (), number)) for number, side in enumerate((first, second)))
    return not any(dependences.add(*side) for side in sides)


def _emit_pieces(
    op: Operation,
    statements: Statements,
    pieces: Sequence[Sequence[int]],
    length: AffineExpr,
    emit: Emitter,
    memories: Memories,
) -> list[Value]:
    loop, arrays = ForLoop.of(op), dict[Value, Value]()

    def body(
        operations: Sequence[Operation], yielded: Sequence[Value], passed: Sequence[Value], *given: Value
    ) -> list[Value]:
        copier, row = Rewriter(op, into=emit.block), emit.arith("subi", given[0], loop.lower)
        copier.bind(op.body.arguments[: len(given)], given)
        block = yielding(operations, op.location, yielded)
        for value in filter(arrays.__contains__, free_in(block.operations)):
            copier.bind([value], [load_scalar(emit, value.type, arrays[value], row)])
        results = copier.inline(block)
        for value in passed:
            store_scalar(emit, copier[value], arrays[value], row)
        return results

    results: list[Value] = []
    for piece in pieces:
        is_last = piece is pieces[-1]
        yielded, passed = (op.body.terminator.operands, []) if is_last else ([], statements.escaping(piece))
        for value in passed:
            cell = Value(MemRefType((), stored_type(value.type)), value.name)
            arrays[value] = allocate(emit, memories, cell, [length])
        fill = partial(body, statements.closure(piece, yielded), yielded, passed)
        results = emit.for_(loop.lower, loop.upper, loop.step, loop.initial if is_last else [], fill, op.attributes)
    return results

"""Joins independent reductions over the same data, so that it is read once.

%low = scf.for %i { min(%x[%i]) }      ->    %low, %high = scf.for %i { min(%x[%i])  max(%x[%i]) }
%high = scf.for %i { max(%x[%i]) }
"""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.nests import depth, is_heavy
from spvbin.compiler.ir.accessors import ForLoop, accessed_memref
from spvbin.compiler.ir.core import Block, Operation, Value, used_in
from spvbin.compiler.ir.private import PARALLEL
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.passes.reductions.sharing import can_share

_MOST_RESULTS = 8


def join_reductions(block: Block, memories: Memories) -> None:
    """Works in place."""
    done: list[Operation] = []
    pending: list[Operation] = []  # The latest nest, and what has come since.
    for op in block.operations:
        if not is_heavy(op):
            (pending or done).append(op)
            continue
        if pending and _are_siblings(pending[0], op, memories):
            waiting = _waiting_for(pending[0], [*pending[1:], op], memories)
            if op not in waiting:
                done += [one for one in pending[1:] if one not in waiting]
                pending = [_joined(pending[0], op, memories), *waiting]
                continue
        done += pending
        pending = [op]
    block.operations = done + pending
    for op in block.operations:
        for inner in op.blocks if op.name != "gpu.launch" and is_heavy(op) else ():
            join_reductions(inner, memories)


def _are_siblings(first: Operation, second: Operation, memories: Memories) -> bool:
    def read_by(loop: Operation) -> set[Memory]:
        return {memory for op in loop.walk() if (memref := accessed_memref(op)) for memory in memories.of(memref)}

    def is_reduction(loop: Operation) -> bool:
        return (shared := can_share(loop, memories)) is not None and not shared.is_scan

    return (
        all(loop.name == "scf.for" and loop.results for loop in (first, second))
        and first.operands[:2] == second.operands[:2]
        and len(first.results) + len(second.results) <= _MOST_RESULTS
        and depth(first) == depth(second)
        and (PARALLEL in first.attributes) == (PARALLEL in second.attributes)
        and not read_by(first).isdisjoint(read_by(second))
        and all(map(is_reduction, (first, second)))
    )


def _waiting_for(first: Operation, following: Sequence[Operation], memories: Memories) -> list[Operation]:
    """Those that cannot move before `first`."""
    values, (reads, writes) = set(first.results), memories.touched(first)
    waiting = []
    for op in following:
        read, written = memories.touched(op)
        if written & (reads | writes) or read & writes or not values.isdisjoint(used_in([op])):
            waiting.append(op)
            values.update(op.results)
            reads, writes = reads | read, writes | written
    return waiting


def _joined(first: Operation, second: Operation, memories: Memories) -> Operation:
    one, other, copier = ForLoop.of(first), ForLoop.of(second), Rewriter(first)

    def body(counter: Value, *carried: Value) -> list[Value]:
        ours, theirs = carried[: len(one.carried)], carried[len(one.carried) :]
        return [*copier.inline(first.body, [counter, *ours]), *copier.inline(second.body, [counter, *theirs])]

    copier.for_(one.lower, one.upper, one.step, [*one.initial, *other.initial], body, first.attributes)
    (loop,) = copier.block.operations
    loop.set_results([*first.results, *second.results])
    with memories.facts.at(first):
        memories.facts.read([loop])
    return loop

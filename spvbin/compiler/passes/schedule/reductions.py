"""Lets a workgroup share a loop that only accumulates, where the order of accumulating may change.

Each invocation accumulates into a private cell, and then `gpu.all_reduce` combines the cells.
"""

from __future__ import annotations

from typing import NamedTuple

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I32, INDEX, ScalarType
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.dependence import COMMUTING
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.combining import combiner, neutral, untyped
from spvbin.compiler.ir.core import Block, Operation, Value, used_in
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import to_index
from spvbin.compiler.ir.private import PARALLEL, UNORDERED
from spvbin.compiler.ir.rewriter import Replacement, Rewriter

_EXACT = (*COMMUTING, "maximumf", "minimumf", "maxnumf", "minnumf")
_KINDS = {f"arith.{combiner(kind)}": kind for kind in (*_EXACT, "addf", "mulf")}

_Updates = dict[Operation, Value]
"""The operations that accumulate, each with the operand that is the total so far."""


class Reduction(NamedTuple):
    kind: str
    cell: Value
    initial: Value
    result: Value


def accumulate_in_cells(loop: Operation, emit: Emitter, memories: Memories) -> tuple[Block, list[Reduction]] | None:
    """The loop with unordered updates of cells, which `emit` gets, in place of all that it carries."""
    rewriter, parts, reductions = _Accumulator(loop), ForLoop.of(loop), []
    for at, (initial, carried, result) in enumerate(zip(parts.initial, parts.carried, loop.results, strict=True)):
        updates = _updates(loop.body, carried, at) or {}
        kind = _reorderable_kind(loop, updates)
        if kind is None or not isinstance(result.type, ScalarType):
            return None
        element = I32 if result.type == INDEX else result.type  # MLIR's atomics and reductions take no index.
        cell = memories.allocate_cell(emit, element)
        emit.op("memref.store", [emit.constant(neutral(kind, element), element), cell])
        reductions.append(Reduction(kind, cell, initial, result))
        rewriter.updates |= {op: (total, reductions[-1]) for op, total in updates.items()}
    rewriter.run()
    rewriter.op("scf.yield")
    return rewriter.block, reductions


def combine_cells(emit: Emitter, reduction: Reduction) -> None:
    """Give the loop's result its value."""
    part = emit.value("memref.load", [reduction.cell], reduction.cell.typed(MemRefType).element)
    total = emit.op("gpu.all_reduce", [part], [part.type], [[]], op=untyped(reduction.kind)).result
    operands = [reduction.initial, to_index(emit, total) if reduction.result.type == INDEX else total]
    emit.op(f"arith.{combiner(reduction.kind)}", operands).set_results([reduction.result])


def _reorderable_kind(loop: Operation, updates: _Updates) -> str | None:
    kinds = {_KINDS[op.name] for op in updates}
    permitted = PARALLEL in loop.attributes or all("reassoc" in op.get("fastmath", ()) for op in updates)
    return kinds.pop() if len(kinds) == 1 and (permitted or kinds.issubset(_EXACT)) else None


def _updates(block: Block, total: Value, at: int) -> _Updates | None:
    """How `total` becomes what the block yields at `at`, unless something else looks at it on the way."""
    found: _Updates = {}
    earlier: set[Value] = set()
    for op in block.operations[:-1]:
        used = used_in([op])
        if not earlier.isdisjoint(used):
            return None
        if total in used:
            if not (step := _step(op, total)):
                return None
            earlier.add(total)
            total, found = step[0], found | step[1]
    yielded = block.terminator.operands
    seen = [value for value in yielded if value is total or value in earlier]
    return found if yielded[at] is total and len(seen) == 1 else None


def _step(op: Operation, total: Value) -> tuple[Value, _Updates] | None:
    """The next total, and the updates that lead to it."""
    if op.name in _KINDS and op.operands.count(total) == 1:
        return op.result, {op: total}
    if op.name == "scf.for" and op.operands.count(total) == 1 and total not in used_in(op.body.operations):
        loop = ForLoop.of(op)
        for at in (at for at, initial in enumerate(loop.initial) if initial is total):
            if (found := _updates(op.body, loop.carried[at], at)) is not None:
                return op.results[at], found
    if op.name == "scf.if" and total not in op.operands:
        for at, result in enumerate(op.results):
            then, otherwise = (_updates(block, total, at) for block in op.blocks)
            if then is not None and otherwise is not None:
                return result, then | otherwise
    return None


class _Accumulator(Rewriter):
    def __init__(self, loop: Operation) -> None:
        super().__init__(loop)
        self.updates: dict[Operation, tuple[Value, Reduction]] = {}

    def rewrite(self, op: Operation) -> Replacement:
        if op not in self.updates:
            return self.copy(op).results
        total, reduction = self.updates[op]
        (term,) = (self[operand] for operand in op.operands if operand is not total)
        term = self.value("arith.index_cast", [term], I32) if term.type == INDEX else term
        self.op("memref.atomic_rmw", [term, reduction.cell], [term.type], kind=reduction.kind, **{UNORDERED: True})
        return self[total]

"""Lets a workgroup share a loop that only accumulates, where the order of accumulating may change.

Each invocation accumulates into a private cell, and then all of them combine the cells in the same order.
"""

from __future__ import annotations

from typing import NamedTuple

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import ScalarType
from spvbin.compiler.ir.combining import combiner, neutral
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.loops.accesses import used_in
from spvbin.compiler.passes.loops.band import give
from spvbin.compiler.passes.loops.dependence import COMMUTING, UNORDERED
from spvbin.compiler.passes.loops.launch import Workers

_EXACT = (*COMMUTING, "maximumf", "minimumf", "maxnumf", "minnumf")
_KINDS = {f"arith.{combiner(kind)}": kind for kind in (*_EXACT, "addf", "mulf")}

_Updates = dict[Operation, Value]
"""The operations that accumulate, each with the operand that is the total so far."""


class Reduction(NamedTuple):
    kind: str
    cell: Value
    initial: Value
    result: Value


def accumulate_in_cells(loop: Operation, emit: Emitter) -> tuple[Block, list[Reduction]] | None:
    """The loop with unordered updates of cells, which `emit` gets, in place of all that it carries."""
    rewriter, reductions = _Accumulator(loop), []
    for at, (initial, result) in enumerate(zip(loop.operands[3:], loop.results, strict=True)):
        updates = _updates(loop.body, loop.body.arguments[1 + at], at) or {}
        kind = _reorderable_kind(loop, updates)
        if kind is None or not isinstance(result.type, ScalarType):
            return None
        cell = emit.grouped("memref.alloca", [[], []], [MemRefType((), result.type)]).result
        emit.op("memref.store", [emit.constant(neutral(kind, result.type), result.type), cell])
        reductions.append(Reduction(kind, cell, initial, result))
        rewriter.updates |= {op: (total, reductions[-1]) for op, total in updates.items()}
    rewriter.run()
    rewriter.op("scf.yield")
    return rewriter.block, reductions


def publish(emit: Emitter, reduction: Reduction, workers: Workers) -> Value:
    """Put this invocation's part in workgroup memory, and return that memory."""
    type = MemRefType((constant_of(workers.total),), reduction.result.type, memory_space=Space.WORKGROUP.value)
    parts = emit.grouped("memref.alloc", [[], []], [type]).result
    emit.op("memref.store", [emit.value("memref.load", [reduction.cell], type.element), parts, workers.number])
    return parts


def combine(emit: Emitter, reduction: Reduction, parts: Value, workers: Workers) -> None:
    """Give the loop's result its value."""

    def add(index: Value, total: Value) -> list[Value]:
        part = emit.value("memref.load", [parts, index], total.type)
        return [emit.arith(combiner(reduction.kind), total, part)]

    emit.for_(emit.constant(0), workers.total, emit.constant(1), [reduction.initial], add)
    give(emit.block.operations[-1], [reduction.result])


def _reorderable_kind(loop: Operation, updates: _Updates) -> str | None:
    kinds = {_KINDS[op.name] for op in updates}
    permitted = "spvbin.parallel" in loop.attributes or all("reassoc" in op.get("fastmath", ()) for op in updates)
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
        at = op.operands.index(total) - 3
        found = _updates(op.body, op.body.arguments[1 + at], at) if at >= 0 else None
        return None if found is None else (op.results[at], found)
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
        self.op("memref.atomic_rmw", [term, reduction.cell], [term.type], kind=reduction.kind, **{UNORDERED: True})
        return self[total]

"""Scalars in memory and out of it. A *cell* is an allocation of rank 0.

%t = memref.alloca() : memref<f32>
scf.for %i { memref.store (memref.load %t[]) + %x, %t[] }    ->    scf.for %i iter_args(%t) { scf.yield %t + %x }
"""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import F32, I32, FloatType, ScalarType, Type, size_bytes
from spvbin.compiler.analysis.accesses import Memories, is_private
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in, used_in, yielding
from spvbin.compiler.ir.effects import ALLOCATIONS, BRANCHES_AND_LOOPS, LOOPS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.rewriter import Replacement, Rewriter


def stored_type(type: Type) -> Type:
    """A narrow scalar waits in a whole word, which needs no feature of the device."""
    return type if size_bytes(type) >= 4 else F32 if isinstance(type, FloatType) else I32


def allocate_cell(emit: Emitter, memories: Memories, like: Value) -> Value:
    """A place in the scratch buffer for such a scalar."""
    cell = memories.allocate(emit, MemRefType((), stored_type(like.type)), scratch=True)
    cell.name = like.name
    return cell


def store_scalar(emit: Emitter, value: Value, memory: Value, *indices: Value) -> None:
    if (type := stored_type(value.type)) != value.type:
        value = emit.value("arith.extf" if type == F32 else "arith.extui", [value], type)
    emit.op("memref.store", [value, memory, *indices])


def load_scalar(emit: Emitter, type: Type, memory: Value, *indices: Value) -> Value:
    value = emit.value("memref.load", [memory, *indices], stored_type(type))
    return value if value.type == type else emit.value(f"arith.trunc{'f' if value.type == F32 else 'i'}", [value], type)


def promote_cells(function: Operation) -> Operation:
    """Values take the place of the private cells that are only loaded and stored."""
    cells = {op.result for op in function.walk() if op.name in ALLOCATIONS and _is_private_cell(op.result)}
    for op in function.walk() if cells else ():
        if op.name not in ("memref.load", "memref.store"):
            cells -= set(op.operands) if op.name in BRANCHES_AND_LOOPS or op is function else used_in([op])
    return _CellPromoter(function, cells).run() if cells else function


def _is_private_cell(memory: Value) -> bool:
    type = memory.typed(MemRefType)
    return not type.rank and isinstance(type.element, ScalarType) and is_private(memory)


class _CellPromoter(Rewriter):
    def __init__(self, function: Operation, cells: set[Value]) -> None:
        super().__init__(function)
        self.cells = cells
        self.contents: dict[Value, Value] = {}

    def rewrite(self, op: Operation) -> Replacement:
        if op.name in BRANCHES_AND_LOOPS and (changed := self._changed_by(op)):
            return self._carry(op, changed)
        if not self.cells.isdisjoint(op.results):
            self.contents[op.result] = self.constant(0, op.result.typed(MemRefType).element)
            return None
        if self.cells.isdisjoint(op.operands):
            return self.copy(op).results
        cell, _, stored = MemoryAccess.of(op)
        if stored:
            self.contents[cell] = self[stored]
        return None if stored else self.contents[cell]

    def _changed_by(self, op: Operation) -> list[Value]:
        stored = (MemoryAccess.of(inner).memref for inner in op.walk() if inner.name == "memref.store")
        own = defined_in([op])
        return [cell for cell in dict.fromkeys(stored) if cell in self.cells and cell not in own]

    def _carry(self, op: Operation, cells: Sequence[Value]) -> Sequence[Value]:
        before, is_loop = [self.contents[cell] for cell in cells], op.name in LOOPS
        regions = []
        for region in op.regions:
            (block,) = region or [yielding([], op.location)]
            arguments, carried = [Value(one.type) for one in block.arguments], [Value(one.type) for one in before]
            self.contents |= zip(cells, carried if is_loop else before, strict=True)
            with self.inside(Block([*arguments, *(carried if is_loop else ())])) as copy:
                self.op(block.terminator.name, [*self.inline(block, arguments), *map(self.contents.__getitem__, cells)])
            regions.append([copy])
        operands = [*self.operands(op), *(before if is_loop else ())]
        results = self.op(
            op.name, operands, [one.type for one in (*op.results, *before)], regions, **op.attributes
        ).results
        self.contents |= zip(cells, results[len(op.results) :], strict=True)
        for cell in cells:
            self.contents[cell].name = cell.name
        return results[: len(op.results)]

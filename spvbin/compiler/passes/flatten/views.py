"""Operations that make a view or ask about one. They emit no access."""

from __future__ import annotations

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.views import REINDEXING
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.ir.rewriter import Replacement
from spvbin.compiler.passes.flatten.flattener import RULES, Flattener


@RULES("memref.alloc", "memref.alloca", "memref.dealloc", "memref.get_global")
def _declared_at_the_top(rw: Flattener, op: Operation) -> None:
    return None


@RULES("spvbin.buffer")
def _buffer(rw: Flattener, op: Operation) -> None:
    rw.declare_buffer(op)


@RULES("memref.assume_alignment", "memref.memory_space_cast")
def _same_view(rw: Flattener, op: Operation) -> None:
    rw.views.update(dict.fromkeys(op.results, rw.view(op.source)))


@RULES("memref.cast")
def _cast(rw: Flattener, op: Operation) -> None:
    rw.views[op.result] = rw.view(op.source).narrowed(op.result.typed(MemRefType))


@RULES(*REINDEXING)
def _reindex(rw: Flattener, op: Operation) -> None:
    rw.views[op.result] = rw.view(op.source).through(op, rw.mixed)


@RULES("memref.reinterpret_cast")
def _reinterpret_cast(rw: Flattener, op: Operation) -> None:
    rw.views[op.result] = rw.view(op.source).reinterpreted(op, rw.mixed)


@RULES("memref.extract_strided_metadata")
def _metadata(rw: Flattener, op: Operation) -> None:
    # Along an axis of size 1 any stride gives the same elements, and only the type says which it is.
    view = rw.view(op.source).narrowed(op.source.typed(MemRefType))
    offset, strides = view.offset_and_strides()
    rw.views[op.results[0]] = view.restrided(AffineExpr(), [], [])
    rw.bind(op.results[1:], [materialize(rw, number) for number in (offset, *view.sizes, *strides)])


@RULES("memref.dim")
def _dim(rw: Flattener, op: Operation) -> Replacement:
    sizes, axis = rw.view(op.source).sizes, rw[op.operands[-1]]
    fixed = constant_of(axis)
    if not sizes or (fixed is not None and fixed not in range(len(sizes))):
        raise op.error(f"a memref of rank {len(sizes)} has no dimension {fixed or 0}")
    size = materialize(rw, sizes[fixed or 0])
    for other in range(1, len(sizes)) if fixed is None else ():
        size = rw.select(rw.cmpi("eq", axis, other), materialize(rw, sizes[other]), size)
    return size


@RULES("memref.rank")
def _rank(rw: Flattener, op: Operation) -> Replacement:
    return rw.constant(len(rw.view(op.source).sizes))

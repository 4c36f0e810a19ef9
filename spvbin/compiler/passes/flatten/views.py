"""Operations that make a view or ask about one. They emit no access."""

from __future__ import annotations

from spvbin.abi.expr import AffineExpr, dim
from spvbin.abi.memref import MemRefType, row_major
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import kept_axes, materialize, offsets_sizes_strides
from spvbin.compiler.ir.rewriter import Replacement
from spvbin.compiler.passes.flatten.flattener import RULES, Flattener


@RULES("memref.alloc", "memref.alloca", "memref.dealloc", "memref.get_global")
def _declared_at_the_top(rw: Flattener, op: Operation) -> None:
    return None


@RULES("memref.assume_alignment", "memref.memory_space_cast")
def _same_view(rw: Flattener, op: Operation) -> None:
    rw.views.update(dict.fromkeys(op.results, rw.view(op.operands[0])))


@RULES("memref.cast")
def _cast(rw: Flattener, op: Operation) -> None:
    rw.views[op.result] = rw.view(op.operands[0]).narrowed(op.result.typed(MemRefType))


@RULES("memref.subview")
def _subview(rw: Flattener, op: Operation) -> None:
    offsets, sizes, steps = offsets_sizes_strides(op, rw.mixed)
    kept = kept_axes(op["static_sizes"], op.result.typed(MemRefType).shape)
    indices = [
        offset + dim(kept.index(axis)) * step if axis in kept else offset
        for axis, (offset, step) in enumerate(zip(offsets, steps, strict=True))
    ]
    rw.views[op.result] = rw.view(op.operands[0]).reindexed([sizes[axis] for axis in kept], indices)


@RULES("memref.reinterpret_cast")
def _reinterpret_cast(rw: Flattener, op: Operation) -> None:
    (offset,), sizes, strides = offsets_sizes_strides(op, rw.mixed)
    rw.views[op.result] = rw.view(op.operands[0]).restrided(offset, sizes, strides)


@RULES("memref.transpose")
def _transpose(rw: Flattener, op: Operation) -> None:
    view, permutation = rw.view(op.operands[0]), op["permutation"]
    rw.views[op.result] = view.reindexed(permutation.substitute(view.sizes), permutation.inverse().results)


@RULES("memref.expand_shape")
def _expand_shape(rw: Flattener, op: Operation) -> None:
    sizes = rw.mixed(op["static_output_shape"], op.operands[1:])
    indices = [row_major(list(map(dim, group)), [sizes[axis] for axis in group]) for group in op["reassociation"]]
    rw.views[op.result] = rw.view(op.operands[0]).reindexed(sizes, indices)


@RULES("memref.collapse_shape")
def _collapse_shape(rw: Flattener, op: Operation) -> None:
    view = rw.view(op.operands[0])
    sizes, indices = [], [AffineExpr()] * len(view.sizes)
    # Where the axes are contiguous, the quotients and remainders join up again into a plain stride.
    for result_axis, group in enumerate(op["reassociation"]):
        rest, size = dim(result_axis), AffineExpr.of(1)
        for axis in reversed(group):
            size *= view.sizes[axis]
            if axis == group[0]:
                indices[axis] = rest
            elif view.sizes[axis].constant != 0:
                rest, indices[axis] = rest // view.sizes[axis], rest % view.sizes[axis]
        sizes.append(size)
    rw.views[op.result] = view.reindexed(sizes, indices)


@RULES("memref.extract_strided_metadata")
def _metadata(rw: Flattener, op: Operation) -> None:
    # Along an axis of size 1 any stride gives the same elements, and only the type says which it is.
    view = rw.view(op.operands[0]).narrowed(op.operands[0].typed(MemRefType))
    offset, strides = view.offset_and_strides()
    rw.views[op.results[0]] = view.restrided(AffineExpr(), [], [])
    rw.bind(op.results[1:], [materialize(rw, number) for number in (offset, *view.sizes, *strides)])


@RULES("memref.dim")
def _dim(rw: Flattener, op: Operation) -> Replacement:
    sizes, axis = rw.view(op.operands[0]).sizes, rw[op.operands[1]]
    fixed = constant_of(axis)
    if not sizes or (fixed is not None and fixed not in range(len(sizes))):
        raise op.error(f"a memref of rank {len(sizes)} has no dimension {fixed or 0}")
    size = materialize(rw, sizes[fixed or 0])
    for other in range(1, len(sizes)) if fixed is None else ():
        size = rw.select(rw.cmpi("eq", axis, other), materialize(rw, sizes[other]), size)
    return size


@RULES("memref.rank")
def _rank(rw: Flattener, op: Operation) -> Replacement:
    return rw.constant(len(rw.view(op.operands[0]).sizes))

"""Follows an element through memref views, back towards the memory behind them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from spvbin.abi.expr import AffineExpr, total
from spvbin.abi.memref import MemRefType, row_major
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import kept_axes, mixed_list, offsets_sizes_strides

Indices = Sequence[AffineExpr]


def look_through(memref: Value, indices: Indices, *, divide: bool = False) -> tuple[Value, Indices]:
    """The same element in an earlier memref. Only with `divide` does that pass a `memref.collapse_shape`."""
    while (op := memref.definition) and op.name in _STEPS and isinstance(op.operands[0].type, MemRefType):
        earlier = _STEPS[op.name](op, indices) if divide or op.name != "memref.collapse_shape" else None
        if earlier is None:
            break
        memref, indices = op.operands[0], earlier
    return memref, indices


def flat_address(cast: Operation, indices: Indices) -> AffineExpr:
    """Where in its memory an element of a `memref.reinterpret_cast` lies."""
    (offset,), _, strides = offsets_sizes_strides(cast)
    return total([offset, *(index * stride for index, stride in zip(indices, strides, strict=True))])


def size_of(memref: Value, axis: int) -> AffineExpr | tuple[Value, int]:
    """A view's size if its operands tell, or else the earliest memref and axis that have the same one."""
    while (op := memref.definition) and op.name in _STEPS and isinstance(op.operands[0].type, MemRefType):
        if op.name == "memref.subview":
            return offsets_sizes_strides(op)[1][_kept(op)[axis]]
        if op.name == "memref.expand_shape":
            return _output_shape(op)[axis]
        if op.name == "memref.collapse_shape" or memref.typed(MemRefType).shape[axis] is not None:
            break
        memref, axis = op.operands[0], op["permutation"].permutation[axis] if op.name == "memref.transpose" else axis
    return memref, axis


def _output_shape(op: Operation) -> list[AffineExpr]:
    return mixed_list(op["static_output_shape"], op.operands[1:])


def _kept(subview: Operation) -> list[int]:
    return kept_axes(subview["static_sizes"], subview.result.typed(MemRefType).shape)


def _subview(op: Operation, indices: Indices) -> Indices:
    offsets, _, steps = offsets_sizes_strides(op)
    given = dict(zip(_kept(op), indices, strict=True))
    return [offset + steps[axis] * given.get(axis, 0) for axis, offset in enumerate(offsets)]


def _expand(op: Operation, indices: Indices) -> Indices:
    sizes = _output_shape(op)
    return [row_major([indices[at] for at in group], [sizes[at] for at in group]) for group in op["reassociation"]]


def _collapse(op: Operation, indices: Indices) -> Indices | None:
    shape = op.operands[0].typed(MemRefType).shape
    earlier = [AffineExpr()] * len(shape)
    for rest, group in zip(indices, op["reassociation"], strict=True):
        inner = [shape[axis] or 0 for axis in group[1:]]
        if 0 in inner:
            return None
        for at, axis in enumerate(group):
            earlier[axis] = rest // prod(inner[at:])
            rest -= earlier[axis] * prod(inner[at:])
    return earlier


_STEPS: dict[str, Callable[[Operation, Indices], Indices | None]] = {
    "memref.cast": lambda op, indices: indices,
    "memref.assume_alignment": lambda op, indices: indices,
    "memref.transpose": lambda op, indices: op["permutation"].inverse().substitute(indices),
    "memref.subview": _subview,
    "memref.expand_shape": _expand,
    "memref.collapse_shape": _collapse,
}

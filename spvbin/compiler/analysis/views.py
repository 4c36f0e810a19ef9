"""The one model of a view: a shape, and where in something else each of its elements lies."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from spvbin.abi.expr import AffineExpr, Division, Variable, dim, total
from spvbin.abi.memref import MemRefType, row_major
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import mixed_list
from spvbin.errors import SpvbinError

Exprs = Sequence[AffineExpr]
Mixed = Callable[[Sequence[int | None], Sequence[Value]], list[AffineExpr]]

REINDEXING = tuple(f"memref.{name}" for name in ("subview", "transpose", "expand_shape", "collapse_shape"))
"""The operations that `View.through` takes."""


@dataclass(frozen=True)
class View:
    sizes: tuple[AffineExpr, ...]
    place: tuple[AffineExpr, ...]
    """In terms of the indices `d0, d1, ...`: the indices into another memref, an address, or an image's x, y and z."""

    @staticmethod
    def whole(sizes: Exprs) -> View:
        return View(tuple(sizes), tuple(map(dim, range(len(sizes)))))

    @property
    def indices(self) -> tuple[AffineExpr, ...]:
        return tuple(map(dim, range(len(self.sizes))))

    def at(self, indices: Sequence[AffineExpr | int]) -> tuple[AffineExpr, ...]:
        return tuple(
            expr.substitute(lambda atom: indices[atom.position] if isinstance(atom, Variable) else atom).simplify()
            for expr in self.place
        )

    def reindexed(self, sizes: Exprs, old_indices: Exprs) -> Self:
        """A view of this one, given the old indices in terms of the new."""
        return replace(self, sizes=tuple(sizes), place=self.at(old_indices))

    def sliced(self, offsets: Exprs, kept: Mapping[int, tuple[AffineExpr, AffineExpr]]) -> Self:
        """`kept` has a size and a step for each axis that is not fixed at its offset."""
        steps = {axis: dim(position) * step for position, (axis, (_, step)) in enumerate(kept.items())}
        indices = [offset + steps.get(axis, 0) for axis, offset in enumerate(offsets)]
        return self.reindexed([size for size, _ in kept.values()], indices)

    def transposed(self, order: Sequence[int]) -> Self:
        """The view whose axis `i` is this one's `order[i]`."""
        return self.reindexed([self.sizes[axis] for axis in order], [dim(order.index(a)) for a in range(len(order))])

    def expanded(self, sizes: Exprs, groups: Sequence[Sequence[int]]) -> Self:
        indices = [row_major(list(map(dim, group)), [sizes[axis] for axis in group]) for group in groups]
        return self.reindexed(sizes, indices)

    def collapsed(self, groups: Sequence[Sequence[int]]) -> Self:
        """Where the axes are contiguous, the quotients and remainders join up again into a plain stride."""
        sizes, indices = [], [AffineExpr()] * len(self.sizes)
        for position, (first, *others) in enumerate(groups):
            rest, size = dim(position), self.sizes[first]
            for axis in reversed(others):
                size *= self.sizes[axis]
                if self.sizes[axis].constant != 0:
                    rest, indices[axis] = rest // self.sizes[axis], rest % self.sizes[axis]
            indices[first] = rest
            sizes.append(size)
        return self.reindexed(sizes, indices)

    def restrided(self, offset: AffineExpr, sizes: Exprs, strides: Exprs) -> Self:
        """Another view of the same memory, whose place is an address."""
        place = total([offset, *(dim(axis) * stride for axis, stride in enumerate(strides))])
        return replace(self, sizes=tuple(sizes), place=(place,))

    def reinterpreted(self, cast: Operation, mixed: Mixed = mixed_list) -> Self:
        (offset,), sizes, strides = _offsets_sizes_strides(cast, mixed)
        return self.restrided(offset, sizes, strides)

    def through(self, op: Operation, mixed: Mixed = mixed_list) -> Self:
        """The result of a `REINDEXING` operation on this view. A pass that is copying `op` gives its own `mixed`."""
        if op.name == "memref.transpose":
            return self.transposed(op["permutation"].permutation)
        if op.name == "memref.expand_shape":
            return self.expanded(mixed(op["static_output_shape"], op.operands[1:]), op["reassociation"])
        if op.name == "memref.collapse_shape":
            return self.collapsed(op["reassociation"])
        offsets, sizes, steps = _offsets_sizes_strides(op, mixed)
        kept = kept_axes(op["static_sizes"], op.result.typed(MemRefType).shape)
        return self.sliced(offsets, {axis: (sizes[axis], steps[axis]) for axis in kept})


class Extent(NamedTuple):
    """An atom that stands for a memref's dynamic size along an axis."""

    memref: Value
    axis: int

    @property
    def key(self) -> tuple[Any, ...]:
        return (*self.memref.key, self.axis)


def look_through(memref: Value, *, divide: bool = False) -> tuple[Value, View]:
    """The earliest memref that holds the same elements, and `memref` as a view of it.

    Only with `divide` does that pass a `memref.collapse_shape`, and then only one of constant inner sizes.
    """
    steps = []
    while (op := memref.made_by(*REINDEXING, "memref.cast", "memref.assume_alignment")) and _is_passed(op, divide):
        steps.append(op)
        memref = op.source
    view = View.whole(_own_sizes(memref))
    for op in reversed(steps):
        view = view.through(op) if op.name in REINDEXING else view
        view = replace(view, sizes=prefer_static(op.result.typed(MemRefType).shape, view.sizes))
    return memref, view


def sizes_of(memref: Value) -> tuple[AffineExpr, ...]:
    """In terms of the operands of views and allocations, and of `Extent`s."""
    return look_through(memref)[1].sizes


def size_asked_by(value: Value) -> AffineExpr | None:
    """For a result that is one of a memref's sizes, that size as `sizes_of` gives it."""
    op = value.made_by("memref.dim", "memref.extract_strided_metadata")
    if not op or not isinstance(op.source.type, MemRefType):
        return None
    axis = constant_of(op.operands[-1]) if op.name == "memref.dim" else op.results.index(value) - 2
    return dict(enumerate(sizes_of(op.source))).get(axis)


def unknowns_in(*sizes: AffineExpr) -> list[Value | Extent]:
    return [atom for size in sizes for atom in size.atoms() if isinstance(atom, Value | Extent)]


def has_divisions(*exprs: AffineExpr) -> bool:
    return any(isinstance(atom, Division) for expr in exprs for atom in expr.atoms())


def prefer_static(static: Sequence[int | None], known: Exprs) -> tuple[AffineExpr, ...]:
    return tuple(expr if number is None else AffineExpr.of(number) for number, expr in zip(static, known, strict=True))


def kept_axes(sizes: Sequence[int | None], shape: Sequence[int | None]) -> list[int]:
    """Which axes a rank-reducing subview keeps. Among unit axes any choice gives the same elements."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(axis)
    if len(kept) < len(shape) or any(size != 1 for axis, size in enumerate(sizes) if axis not in kept):
        raise SpvbinError("the result's shape must be the sizes of the subview, less some that are 1")
    return kept


def _own_sizes(memref: Value) -> Exprs:
    shape = memref.typed(MemRefType).shape
    if op := memref.made_by("memref.alloc", "memref.alloca"):
        return mixed_list(shape, op.operands)
    if op := memref.made_by("memref.reinterpret_cast"):
        return prefer_static(shape, _offsets_sizes_strides(op, mixed_list)[1])
    if op := memref.made_by("memref.collapse_shape"):
        return prefer_static(shape, View.whole(sizes_of(op.source)).through(op).sizes)
    if op := memref.made_by("memref.memory_space_cast"):
        return sizes_of(op.source)
    return [AffineExpr.of(Extent(memref, axis) if size is None else size) for axis, size in enumerate(shape)]


def _offsets_sizes_strides(op: Operation, mixed: Mixed) -> list[list[AffineExpr]]:
    names = ("static_offsets", "static_sizes", "static_strides")
    return [mixed(op[name], dynamic) for name, dynamic in zip(names, op.groups[1:], strict=True)]


def _is_passed(op: Operation, divide: bool) -> bool:
    if not isinstance(type := op.source.type, MemRefType):
        return False
    if op.name != "memref.collapse_shape":
        return True
    return divide and all(type.shape[axis] for _, *inner in op["reassociation"] for axis in inner)

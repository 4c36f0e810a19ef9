"""Arrays as memrefs: allocations, constant tables, and the subviews that `linalg` takes and that loops carry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from numpy.typing import NDArray

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Variable, dim
from spvbin.abi.memref import MemRefType, Space, Strided
from spvbin.compiler.analysis.views import View, has_divisions
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.ir.view_builders import emit_cast, emit_subview
from spvbin.compiler.python import sizes
from spvbin.compiler.python.kinds import INT, Kind
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.values import ArrayView, Backing, Index, Number, as_size, atom, numpy_type
from spvbin.compiler.python.writer import Writer

_CONTENTS = "contents"
"""Until there is a module to declare it in, a table stays with the `memref.get_global` that names it."""


class Window(NamedTuple):
    """A memref that has just the elements of a view."""

    memref: Value
    axes: tuple[int, ...]
    """For each of its axes, that of the view which runs along it. Those of length 1 have none."""


def long_axes(shape: Sequence[Index]) -> tuple[int, ...]:
    return tuple(axis for axis, size in enumerate(shape) if size != 1)


def as_array(w: Writer, memref: Value, kind: Kind, shape: Sequence[Index], *, is_merged: bool = False) -> ArrayView:
    """The whole of a memref that leaves out the axes of length 1."""
    axes = long_axes(shape)
    memory = Backing(memref, next(w.memory_numbers), kind, tuple(atom(shape[a]) for a in axes), is_merged=is_merged)
    return ArrayView((memory,), memory.number, View(tuple(map(atom, shape)), tuple(map(dim, axes))))


def allocate(w: Writer, shape: Sequence[Index], kind: Kind, space: Space = Space.BUFFER) -> ArrayView:
    shape = [sizes.known(w, size) for size in shape]
    type = MemRefType((), w.type_of(kind), memory_space=space.value)
    return as_array(w, emit_allocation(w, [size for size in shape if size != 1], type), kind, shape)


def emit_allocation(w: Writer, shape: Sequence[Index], like: MemRefType) -> Value:
    type = MemRefType(static_shape(shape), like.element, memory_space=like.memory_space)
    return w.grouped("memref.alloc", [[size.value for size in shape if isinstance(size, Number)], []], [type]).result


def static_shape(shape: Sequence[Index]) -> tuple[int | None, ...]:
    return tuple(None if isinstance(size, Number) else size for size in shape)


def of_constant(w: Writer, table: NDArray[Any]) -> ArrayView:
    kind = numpy_type(table.dtype.newbyteorder("="))
    if not table.size:
        return allocate(w, table.shape, kind)
    type = MemRefType(table.squeeze().shape, w.type_of(kind))
    contents = Constant.of(table.ravel().tolist(), TensorType(type.shape, type.element))
    name = f"table{w.tables.setdefault(contents, len(w.tables))}"
    array = as_array(w, w.value("memref.get_global", [], type, name=name, **{_CONTENTS: contents}), kind, table.shape)
    return replace(array, is_writable=False)


def declare_tables(module: Emitter, function: Operation) -> None:
    """Give each of the function's tables a `memref.global`."""
    declared = set()
    for op in (op for op in function.walk() if _CONTENTS in op.attributes):
        # The dot keeps this apart from any kernel's name.
        name = op.attributes["name"] = f"{function['sym_name']}.{op['name']}"
        contents = op.attributes.pop(_CONTENTS)
        if name not in declared:
            declared.add(name)
            facts = {"sym_visibility": "private", "type": op.result.type, "constant": True}
            module.op("memref.global", sym_name=name, initial_value=contents, **facts)


def _place(w: Writer, array: ArrayView) -> tuple[AffineExpr, ...]:
    return array.view.at([0 if sizes.known(w, size) == 1 else dim(axis) for axis, size in enumerate(array.shape)])


def _axes_in(place: AffineExpr) -> list[int]:
    return list(dict.fromkeys(atom.position for atom in place.atoms() if isinstance(atom, Variable)))


def is_strided(w: Writer, array: ArrayView) -> bool:
    """Whether it is a slice of an array that is no image, with its axes in any order."""
    place = _place(w, array)
    is_linear = all(len(axes := _axes_in(at)) <= 1 and not (axes and has_divisions(at)) for at in place)
    return is_linear and not array.is_image


def window(w: Writer, array: ArrayView, memory: Backing) -> Window:
    """For a view that `is_strided`, in one of its memories."""
    type, shape = memory.memref.typed(MemRefType), [sizes.known(w, size) for size in array.shape]
    place = _place(w, array)
    axes = [next(iter(_axes_in(at)), None) for at in place]
    kept = tuple(axis for axis in axes if axis is not None)
    if all(
        axis is not None and at == dim(axis) and _is_whole(w, shape[axis], extent, static)
        for axis, at, extent, static in zip(axes, place, memory.shape, type.shape, strict=True)
    ):
        return Window(memory.memref, kept)
    one = AffineExpr.of(1)
    lengths = [one if axis is None else atom(shape[axis]) for axis in axes]
    steps = [one if a is None else at.coefficient(Variable("d", a)) for a, at in zip(axes, place, strict=True)]
    offsets, counts, strides = (
        [materialize(w, expr) if expr.constant is None else expr.constant for expr in exprs]
        for exprs in (array.origin, lengths, steps)
    )
    moving = [own for own, axis in enumerate(axes) if axis is not None]
    return Window(emit_subview(w, memory.memref, offsets, counts, strides, moving), kept)


def _is_whole(w: Writer, length: Index, extent: AffineExpr, static: int | None) -> bool:
    """A length that is known shows in the type, by a subview if need be."""
    if isinstance(length, int) or static is not None:
        return length == static
    return atom(length) == atom(sizes.known(w, as_size(extent)))


def is_whole(w: Writer, array: ArrayView) -> bool:
    """Whether it is all of a row-major memory, in order."""
    shape = [sizes.known(w, size) for size in array.shape]
    axes = long_axes(shape)
    return _place(w, array) == tuple(map(dim, axes)) and all(
        not memory.memref.typed(MemRefType).strided
        and all(
            sizes.are_equal(w, shape[axis], as_size(extent), Purpose.SPEED)
            for axis, extent in zip(axes, memory.shape, strict=True)
        )
        for memory in array.memories
    )


def is_carriable(w: Writer, array: ArrayView) -> bool:
    """Whether one memref can stand for it: it is a slice, and no axis repeats elements or runs along a diagonal."""
    moving = sorted(axis for at in _place(w, array) for axis in _axes_in(at))
    return is_strided(w, array) and tuple(moving) == long_axes([sizes.known(w, size) for size in array.shape])


def as_memref(w: Writer, array: ArrayView, type: MemRefType) -> Value:
    """A view that `is_carriable`, as a memref of this type."""

    def in_memory(memory: Backing) -> Value:
        if not type.strided:
            return emit_cast(w, memory.memref, type)
        memref, axes = window(w, array, memory)
        if (order := sorted(range(len(axes)), key=axes.__getitem__)) != sorted(order):
            own = memref.typed(MemRefType)
            strides, offset = own.strides_and_offset()
            layout = Strided(tuple(strides[axis] for axis in order), offset)
            turned = replace(own, shape=tuple(own.shape[axis] for axis in order), strided=layout)
            memref = w.value("memref.transpose", [memref], turned, permutation=AffineMap.from_permutation(order))
        return emit_cast(w, memref, type)

    chosen = in_memory(array.memories[0])
    for other in array.memories[1:]:
        chosen = w.select(w.cmpi("eq", w.convert(array.choice, INT), other.number), in_memory(other), chosen)
    return chosen


def may_share_memory(first: ArrayView, second: ArrayView) -> bool:
    pairs = product(first.memories, second.memories)
    return any(a.memref is b.memref or max(a, b, key=lambda memory: memory.memref.key).is_merged for a, b in pairs)


def may_overlap(w: Writer, target: ArrayView, source: ArrayView) -> bool:
    """Whether writing one could change elements of the other that are still to be read. Both have one shape."""

    def course(array: ArrayView) -> object:
        return [(axis, at) for axis, at in enumerate(_place(w, array)) if _axes_in(at)]

    # Views that lie alike along their axes, such as two rows, are the same or else apart.
    memrefs = {memory.memref for memory in (*target.memories, *source.memories)}
    are_comparable = len(memrefs) == 1 or not any(memref.typed(MemRefType).strided for memref in memrefs)
    is_slice = all(len(_axes_in(at)) <= 1 for at in _place(w, target))
    lie_alike = are_comparable and course(target) == course(source) and (is_slice or target.view == source.view)
    return may_share_memory(target, source) and not lie_alike

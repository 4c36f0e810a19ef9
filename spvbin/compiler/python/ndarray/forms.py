"""The general forms that NumPy's functions are made of: a map and a fold, each of which is one `linalg.generic`.

A form has one loop for each axis of a shape. Its operands are numbers, counters, and arrays that have been stretched
to that shape, and its body is scalar arithmetic. Every result is a new allocation, which fusion removes if it can.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, dim
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.structured import element_of, loop_index
from spvbin.compiler.python import arrays, control, memrefs, operators, sizes
from spvbin.compiler.python.kinds import INT, Kind
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.sizes import Shape
from spvbin.compiler.python.values import ArrayView, Index, Number, Scalar, Variant, atom, kind_of, scalar
from spvbin.compiler.python.writer import Writer


class Counter(NamedTuple):
    """An operand that is the index along an axis."""

    axis: int


Operand: TypeAlias = ArrayView | Scalar | Variant
Body = Callable[..., Any]
"""It takes a number for each operand, and gives one."""


def shape_of(operand: object) -> Shape:
    return operand.shape if isinstance(operand, ArrayView) else ()


def counters(shape: Shape) -> list[Counter]:
    return [*map(Counter, range(len(shape)))]


def unwrapped(w: Writer, array: ArrayView) -> ArrayView | Number:
    """NumPy gives a scalar in place of a result that has no axes."""
    return array if array.ndim else arrays.load(w, array)


def stretched(
    w: Writer, array: ArrayView, shape: Shape, axes: Sequence[int] | None = None, *, is_open: bool = False
) -> ArrayView:
    """The array broadcast to a shape, with its own axes along `axes`, or else along the last ones.

    If `is_open`, nothing new is assumed about which axes have a length of 1.
    """
    purpose = Purpose.SPEED if is_open else Purpose.SHAPE
    axes = range(len(shape) - array.ndim, len(shape)) if axes is None else axes
    indices: list[AffineExpr | int] = []
    valid = array.valid
    for size, axis in zip(sizes.settled(w, array.shape), axes, strict=True):
        if size != 1 and axis >= 0 and sizes.are_equal(w, size, shape[axis], purpose):
            indices.append(dim(axis))
        elif sizes.is_one(w, size):
            indices.append(0)
        elif axis >= 0 and not is_open and sizes.insist_on_equal(w, size, shape[axis]):
            indices.append(dim(axis))
        else:
            valid = w.both(valid, sizes.require_broadcast(w, size, shape[axis] if axis >= 0 else 1))
            step = w.select(w.cmpi("eq", w.convert(size, INT), 1), w.constant(0), 1)
            indices.append(dim(axis) * AffineExpr.of(step) if axis >= 0 else 0)
    return replace(array.reindexed(shape, indices), valid=valid)


def broadcast(w: Writer, operands: Sequence[Any], shape: Shape | None = None) -> tuple[Shape, list[Any]]:
    shape = sizes.broadcast(w, *map(shape_of, operands)) if shape is None else sizes.settled(w, shape)
    return shape, [stretched(w, each, shape) if isinstance(each, ArrayView) else each for each in operands]


def tabulate(w: Writer, shape: Shape, body: Body, *operands: Operand | Counter) -> ArrayView:
    """A new array of this shape."""
    shape, stretched_operands = broadcast(w, operands, shape)
    nest = _Generic(w, shape, stretched_operands)
    with w.inside(nest.body):
        number = scalar(body(*nest.elements()))
    nest.emit(result := memrefs.allocate(w, shape, kind_of(number)), lambda _: number)
    return result


def elementwise(w: Writer, body: Body, *operands: Operand) -> ArrayView | Scalar | Variant:
    """A new array of the shape that the operands broadcast to, or a number if that has no axes."""
    if shape := sizes.broadcast(w, *map(shape_of, operands)):
        return tabulate(w, shape, body, *operands)
    numbers = [arrays.load(w, each) if isinstance(each, ArrayView) else each for each in operands]
    result: Scalar | Variant = body(*numbers)
    return result


def copy(w: Writer, array: ArrayView, kind: Kind | None = None) -> ArrayView:
    return tabulate(w, array.shape, lambda number: operators.cast(w, number, kind or array.kind), array)


def converted(w: Writer, array: ArrayView, kind: Kind) -> ArrayView:
    return array if array.kind == kind else copy(w, array, kind)


def map_into(w: Writer, target: ArrayView, body: Body, *operands: Operand | Counter) -> None:
    """Set each element of the target. All that the operands hold is read first, as in NumPy."""
    shape, inputs = broadcast(w, _with_open_source(w, target, operands), target.shape)
    target = stretched(w, target, shape)
    if any(isinstance(each, ArrayView) and memrefs.may_overlap(w, target, each) for each in inputs):
        result = tabulate(w, shape, lambda *elements: operators.cast(w, body(*elements), target.kind), *inputs)
        return map_into(w, target, lambda number: number, result)

    def store(into: ArrayView, *at: Index) -> None:
        number = body(*(element(w, each, at.__getitem__) for each in inputs))
        arrays.store(w, arrays.element_at(into, *at), operators.cast(w, number, into.kind))

    def unguarded(operand: Operand | Counter) -> Operand | Counter:
        """What is valid whenever the target is needs no test of its own."""
        if isinstance(operand, ArrayView) and operand.valid is target.valid:
            return replace(operand, valid=True)
        return operand

    def emit(into: ArrayView) -> None:
        if not ((axes := memrefs.long_axes(shape)) and _covers(w, [into], axes)):
            return control.for_each_index(w, shape, partial(store, into), is_parallel=not into.is_image)
        nest = _Generic(w, shape, [*map(unguarded, inputs)])
        w.writes[w.type_of(into.kind)] += 1
        return nest.emit(into, lambda _: operators.cast(w, body(*nest.elements()), into.kind))

    return arrays.if_valid(w, target, emit)


def _with_open_source(w: Writer, target: ArrayView, operands: Sequence[Operand | Counter]) -> list[Operand | Counter]:
    """A module that is built from annotations takes `a[:] = b` and `a *= b` for any argument `b` that broadcasts."""
    sources = [each for each in operands if isinstance(each, ArrayView) and each is not target]
    if w.preconditions.has_values or len(sources) != 1 or sources[0].memories[0].memref not in w.positions:
        return [*operands]
    source = stretched(w, sources[0], sizes.settled(w, target.shape), is_open=True)
    return [source if each is sources[0] else each for each in operands]


def fold(
    w: Writer, shape: Shape, axes: Collection[int], initial: Number, step: Body, *operands: Operand | Counter
) -> ArrayView:
    """Reduce these axes, to a length of 1. `step` takes the total so far before the operands' elements."""
    shape, inputs = broadcast(w, operands, shape)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    totals = tabulate(w, kept, lambda: initial)
    for at, each in enumerate(inputs):
        # Only a memref can give a loop its length.
        if isinstance(each, ArrayView) and not _covers(w, inputs, [axis for axis in axes if shape[axis] != 1]):
            inputs[at] = copy(w, each)
    nest = _Generic(w, shape, inputs, axes)
    nest.emit(stretched(w, totals, shape), lambda total: step(total, *nest.elements()))
    return totals


def _is_direct(w: Writer, operand: object) -> bool:
    """Whether it can be an operand of the generic. The body loads from any other array."""
    if not isinstance(operand, ArrayView):
        return False
    return operand.valid is True and len(operand.memories) == 1 and memrefs.is_strided(w, operand)


def _covers(w: Writer, operands: Sequence[Any], axes: Sequence[int]) -> bool:
    return set(axes) <= {axis for each in operands if _is_direct(w, each) for _, axis in each.steps}


def element(w: Writer, operand: Operand | Counter, index: Callable[[int], Index]) -> Scalar | Variant:
    if isinstance(operand, ArrayView):
        return arrays.load(w, arrays.element_at(operand, *map(index, range(operand.ndim))))
    return index(operand.axis) if isinstance(operand, Counter) else operand


class _Generic:
    def __init__(
        self, w: Writer, shape: Shape, operands: Sequence[Operand | Counter], reduced: Collection[int] = ()
    ) -> None:
        self._w, self._shape, self._operands, self._reduced = w, shape, operands, reduced
        self._loops = memrefs.long_axes(shape)
        self._is_empty = 0 in shape
        self._inputs = {
            at: memrefs.window(w, each, each.memories[0])
            for at, each in enumerate(operands)
            if isinstance(each, ArrayView) and _is_direct(w, each)
        }
        self.body = Block(Value(element_of(window.memref.type)) for window in self._inputs.values())

    def elements(self) -> list[Scalar | Variant]:
        given, index = dict(zip(self._inputs, self.body.arguments, strict=False)), cache(self._index)
        return [
            Number(given[at], each.kind)
            if isinstance(each, ArrayView) and at in given
            else element(self._w, each, index)
            for at, each in enumerate(self._operands)
        ]

    def _index(self, axis: int) -> Index:
        if axis not in self._loops:
            return 0
        size, value = self._shape[axis], loop_index(self._w, self._loops.index(axis))
        span = Interval(0, max(size - 1, 0) if isinstance(size, int) else MAX_INDEX - 1)
        return self._w.declare(Number(value, INT, span), atom(size) - 1 - AffineExpr.of(value))

    def emit(self, output: ArrayView, update: Callable[[Number], Scalar]) -> None:
        """`update` finishes the body, and gives the output's element from what that was."""
        w, kind = self._w, output.kind
        self.body.arguments.append(old := Value(element_of(output.memories[0].memref.type)))
        with w.inside(self.body):
            w.op("linalg.yield", [arrays.reinterpret(w, w.convert(update(Number(old, kind)), kind), old.type)])
        if self._is_empty:
            return
        result = memrefs.window(w, output, output.memories[0])
        maps = [
            AffineMap(len(self._loops), 0, tuple(dim(self._loops.index(axis)) for axis in window.axes))
            for window in (*self._inputs.values(), result)
        ]
        iterators = tuple("reduction" if axis in self._reduced else "parallel" for axis in self._loops)
        groups = [window.memref for window in self._inputs.values()], [result.memref]
        w.grouped("linalg.generic", groups, [], [[self.body]], indexing_maps=tuple(maps), iterator_types=iterators)

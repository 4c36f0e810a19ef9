"""Assignment to views, and subscripts that hold arrays: gathers, scatters and masks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spvbin.abi.expr import dim
from spvbin.abi.memref import row_major
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.ir.attributes import REASSOC
from spvbin.compiler.ir.indexing import materialize, values_in
from spvbin.compiler.python import arithmetic, arrays, control, integers, memrefs, operators, sizes
from spvbin.compiler.python.checks import Refusal
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import INT
from spvbin.compiler.python.ndarray import elementwise, forms, masks, ufuncs, views
from spvbin.compiler.python.ndarray.conversion import (
    as_array,
    axis_of,
    operand,
    promoted,
    require_castable,
    require_rank,
    with_shape,
)
from spvbin.compiler.python.ndarray.forms import Operand
from spvbin.compiler.python.sizes import Shape
from spvbin.compiler.python.values import (
    ArrayView,
    Index,
    Number,
    Scalar,
    Selection,
    atom,
    describe,
    is_array,
    is_numeric,
    numeric,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

_SHORT_SCATTER = 64


class Places(NamedTuple):
    """`array[indices]`, for arrays of integers."""

    array: ArrayView
    """A view whose first axes are those that the indices go along."""
    indices: list[Operand]
    """Each is a number, or has the result's shape."""
    shape: Shape
    others: list[int]
    """The result's axes that the array's remaining ones are."""

    def element(self, w: Writer, indices: Sequence[object], at: Sequence[Index]) -> ArrayView:
        return arrays.element_at(arrays.view(w, self.array, tuple(indices)), *(at[axis] for axis in self.others))

    def for_each_position(self, w: Writer, act: Callable[[tuple[object, ...], Number], object]) -> None:
        """Call `act` with the indices, and their `position`."""

        def visit(*at: Index) -> None:
            act(tuple(forms.element(w, each, at.__getitem__) for each in self.indices), self.position(w, at))

        control.for_each_index(w, [1 if axis in self.others else size for axis, size in enumerate(self.shape)], visit)

    def position(self, w: Writer, at: Sequence[Index]) -> Number:
        """Counts the indices in order."""
        axes = [axis for axis in range(len(self.shape)) if axis not in self.others]
        count = row_major([atom(at[axis]) for axis in axes], [atom(self.shape[axis]) for axis in axes])
        return Number(materialize(w, count), INT, Interval(0, MAX_INDEX))


def locate(w: Writer, array: ArrayView, key: object) -> ArrayView | Selection | Places:
    parts = [as_array(w, p) if is_array(p) or isinstance(p, tuple) else p for p in arrays.parts_of(key)]
    parts = [forms.unwrapped(w, part) if isinstance(part, ArrayView) else part for part in parts]
    given = [part for part in parts if isinstance(part, ArrayView)]
    if not given:
        return arrays.view(w, array, tuple(parts))
    is_index = [isinstance(part, ArrayView) or is_numeric(part) for part in parts]
    are_adjacent = all(is_index[is_index.index(True) : len(parts) - is_index[::-1].index(True)])
    if any(part.kind.is_bool for part in given):
        if len(given) > 1:
            raise SpvbinError("a subscript in a kernel may have one mask, and no other array; combine masks with `&`")
        return masks.select(w, array, parts, given[0], comes_first=not are_adjacent)
    if odd := [part for part in given if not part.kind.is_integer]:
        raise Refusal(IndexError, f"an array of {odd[0].kind} is no index; convert it with .astype(np.int32)")
    parts = arrays.spelled_out(parts, array)
    axes = [axis for axis, part in enumerate(parts) if isinstance(part, ArrayView) or is_numeric(part)]
    whole = arrays.view(w, array, tuple(slice(None) if at in axes else part for at, part in enumerate(parts)))
    whole = views.moveaxis(w, whole, tuple(axes), tuple(range(len(axes))))
    # The indices' axes take the place of those that they go along, or come first if anything lies between these.
    first, rest = axes[0] if are_adjacent else 0, sizes.settled(w, whole.shape[len(axes) :])
    common = sizes.broadcast(w, *(part.shape for part in given))
    shape, end = (*rest[:first], *common, *rest[first:]), first + len(common)
    indices = [
        forms.stretched(w, part, shape, range(end - part.ndim, end)) if isinstance(part, ArrayView) else numeric(part)
        for part in (parts[axis] for axis in axes)
    ]
    return Places(whole, indices, shape, [*range(first), *range(end, len(shape))])


def get(w: Writer, array: ArrayView, key: object) -> object:
    if isinstance(found := locate(w, array, key), ArrayView):
        return found if any(part is ... for part in arrays.parts_of(key)) else forms.unwrapped(w, found)
    return gather(w, found) if isinstance(found, Places) else masks.copy(w, found)


def gather(w: Writer, places: Places) -> ArrayView:
    count = len(places.indices)
    _check(w, places)

    def load(*numbers: Index) -> Scalar:
        return arrays.load(w, places.element(w, numbers[:count], numbers[count:]))

    with w.repeating_checks():
        return forms.tabulate(w, places.shape, load, *places.indices, *forms.counters(places.shape))


def _check(w: Writer, places: Places) -> None:
    """In a loop of its own, which leaves a gather free of effects, so that it can be fused."""
    if w.checks:
        places.for_each_position(w, lambda indices, _: arrays.view(w, places.array, indices))


def scatter(
    w: Writer, places: Places, source: Operand, act: Callable[[ArrayView, Any], None], *, only_last: bool = False
) -> None:
    """Call `act` on each place with the source's element, in order.

    With `only_last`, a place that is named several times gets just the last call, so the calls are independent.
    """

    def unaffected(each: Operand) -> Operand:
        if isinstance(each, ArrayView) and memrefs.may_share_memory(each, places.array):
            return forms.copy(w, each)
        return each

    _, (source, *indices) = forms.broadcast(w, [unaffected(each) for each in (source, *places.indices)], places.shape)
    places = places._replace(indices=indices)
    last = _last_writers(w, places) if only_last else None

    def visit(*at: Index) -> None:
        number, *indices = (forms.element(w, each, at.__getitem__) for each in (source, *places.indices))
        element = places.element(w, indices, at)
        if last:
            writer = arrays.load(w, arrays.view(w, last, tuple(indices)))
            element = arrays.guarded(w, element, compare(w, "eq", writer, places.position(w, at)))
        arrays.if_valid(w, element, lambda element: act(element, number))

    with w.repeating_checks() if only_last else nullcontext():
        control.for_each_index(w, places.shape, visit, is_parallel=only_last)


def _last_writers(w: Writer, places: Places) -> ArrayView:
    """For each place, the last position among the indices that names it."""
    last = forms.tabulate(w, places.array.shape[: len(places.indices)], lambda: np.int32(-1))
    places.for_each_position(w, lambda indices, at: arrays.atomic(w, arrays.view(w, last, indices), "maxs", at))
    return last


def _is_worth_spreading(w: Writer, places: Places) -> bool:
    """Whether finding the last writers beats a loop of plain stores, which the scheduler may keep in order."""
    lengths = [size for axis, size in enumerate(places.shape) if axis not in places.others]
    is_short = math.prod(size if isinstance(size, int) else math.inf for size in lengths) <= _SHORT_SCATTER
    differ = any(isinstance(each, ArrayView) and each.memories[0].is_progression for each in places.indices)
    if is_short or differ or w.workgroup_size:
        return False
    if not w.loop_start:
        return True
    # If each round has a target of its own, or writes little of it, the loop around is the one to spread.
    memref = places.array.memories[0].memref
    is_outer = memref in w.positions or memref.definition in w.top.operations
    is_shared = is_outer and all(w.host.known[value] for value in values_in(*places.array.view.place))
    targets = sizes.product(w, places.array.shape[: len(places.indices)])
    return is_shared and w.ordered(integers.floor_divide(w, targets, _SHORT_SCATTER), sizes.product(w, lengths))


def put(w: Writer, place: ArrayView | Selection | Places, thing: object) -> None:
    """An assignment to what `locate` found."""
    if isinstance(place, ArrayView):
        return assign(w, place, thing)
    target = arrays.writable(place.array)
    if isinstance(place, Selection):
        return masks.assign(w, place, thing if isinstance(thing, Selection) else _as_source(w, thing, target))

    def store(element: ArrayView, number: Scalar) -> None:
        arrays.store(w, element, arithmetic.cast(w, number, target.kind))

    return scatter(w, place, _as_source(w, thing, target), store, only_last=_is_worth_spreading(w, place))


def _as_source(w: Writer, thing: object, target: ArrayView) -> Operand:
    if is_numeric(thing):
        return operators.cast(w, thing, target.kind, assigning=True)
    return as_array(w, thing, target.kind if isinstance(thing, tuple) else None)


def assign(w: Writer, target: ArrayView, thing: object) -> None:
    """`target[...] = thing`."""
    arrays.writable(target)
    if isinstance(thing, tuple) and thing and all(map(is_numeric, thing)) and target.ndim:
        control.for_each_index(w, target.shape[:-1], partial(_store_items, w, target, thing))
    elif is_numeric(thing) and not target.ndim:
        arrays.store(w, target, thing)
    else:
        forms.map_into(w, target, lambda element: element, _as_source(w, thing, target))


def _store_items(w: Writer, target: ArrayView, items: Sequence[Scalar], *at: Index) -> None:
    """Into one row. They need no memory of their own, and a whole texel takes one write."""
    row = target.reindexed(target.shape[-1:], [*map(atom, at), dim(0)])
    if len(items) == 1:
        return assign(w, row, items[0])
    numbers = [operators.cast(w, number, row.kind, assigning=True) for number in items]
    row = with_length(w, row, len(items))
    if row.channels > 1 and row.view.place[-1] == dim(0) and len(items) == row.channels:
        return arrays.store_texel(w, row, numbers)
    for index, number in enumerate(numbers):
        arrays.store(w, arrays.element_at(row, index), number)
    return None


def with_length(w: Writer, array: ArrayView, length: int) -> ArrayView:
    return with_shape(w, array, (length, *array.shape[1:]), f"the array must have a length of {length} here")


def _at(ufunc: np.ufunc, w: Writer, a: object, indices: object, b: object = None, /) -> None:
    """Unlike `a[indices] += b`, this counts a place as often as it is named."""
    place = locate(w, arrays.writable(a), indices)
    if isinstance(place, Selection):
        return put(w, place, masks.apply(w, ufunc, partial(elementwise.apply, ufunc, w), place, b))
    array = place if isinstance(place, ArrayView) else place.array
    body, (_, term) = elementwise.prepared(w, ufunc, [array, operand(w, b)])
    if isinstance(place, ArrayView):
        return forms.map_into(w, array, body, array, term)

    def update(element: ArrayView, number: Scalar) -> None:
        new = arithmetic.cast(w, body(arrays.load(w, element), number), array.kind)
        if op := new.value.made_by("arith.addf", "arith.subf", "arith.mulf"):
            op.attributes["fastmath"] = REASSOC
        arrays.store(w, element, new)

    return scatter(w, place, term, update)


def _take(w: Writer, a: object, indices: object, axis: object = None) -> object:
    array = views.flat(w, a) if axis is None else as_array(w, a)
    before = (slice(None),) * axis_of(w, axis or 0, array.ndim)
    found = get(w, array, (*before, as_array(w, indices)))
    if isinstance(found, Selection):
        raise SpvbinError(f"np.take() needs integers, not {describe(indices)} of bools")
    return forms.copy(w, found) if isinstance(found, ArrayView) else found


def _copyto(w: Writer, dst: object, src: object, *, where: object = True) -> None:
    target = arrays.writable(dst)
    require_castable(promoted(operand(w, src), target), target.kind)
    elementwise.map_where(w, target, operand(w, where), lambda new: new, _as_source(w, src, target))


def _fill_diagonal(w: Writer, a: object, val: object) -> None:
    diagonal = views.diagonal(w, require_rank(w, arrays.writable(a), [2]))
    assign(w, replace(diagonal, is_writable=True), val)


FUNCTIONS: dict[object, Callable[..., object]] = {
    **{ufunc.at: partial(_at, ufunc) for ufunc in ufuncs.BODIES if ufunc in arithmetic.BINARY},
    np.copyto: _copyto,
    np.fill_diagonal: _fill_diagonal,
    np.take: _take,
}
METHODS: dict[str, Callable[..., object]] = {
    "fill": lambda w, array, value: assign(w, arrays.writable(array), numeric(value)),
    "take": _take,
}

"""Assignment to views, and subscripts that hold arrays: gathers, scatters and masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spvbin.abi.expr import dim
from spvbin.compiler.python import arithmetic, arrays, control, memrefs, operators, sizes
from spvbin.compiler.python.accumulators import REASSOC
from spvbin.compiler.python.ndarray import elementwise, forms, ufuncs, views
from spvbin.compiler.python.ndarray.conversion import as_array, axis_of, operand, require_rank, with_shape
from spvbin.compiler.python.ndarray.forms import Operand
from spvbin.compiler.python.sizes import Shape
from spvbin.compiler.python.values import (
    SIZE_FROM_MASK,
    ArrayView,
    Index,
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


def locate(w: Writer, array: ArrayView, key: object) -> ArrayView | Selection | Places:
    parts = [as_array(w, p) if is_array(p) or isinstance(p, tuple) else p for p in arrays.parts_of(key)]
    parts = [forms.unwrapped(w, part) if isinstance(part, ArrayView) else part for part in parts]
    given = [part for part in parts if isinstance(part, ArrayView)]
    if not given:
        return arrays.view(w, array, tuple(parts))
    if any(part.kind.is_bool for part in given):
        return _selection(w, array, parts, given)
    if odd := [part for part in given if not part.kind.is_integer]:
        raise SpvbinError(f"an array of {odd[0].kind} is no index; convert it with .astype(np.int32)")
    is_index = [isinstance(part, ArrayView) or is_numeric(part) for part in parts]
    are_adjacent = all(is_index[is_index.index(True) : len(parts) - is_index[::-1].index(True)])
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


def _selection(w: Writer, array: ArrayView, parts: list[object], given: list[ArrayView]) -> Selection:
    if len(given) > 1:
        raise SpvbinError("a subscript in a kernel may have one mask, and no other array; combine the masks with `&`")
    (mask,), at = given, parts.index(given[0])
    parts = arrays.spelled_out([*parts[:at], *[mask] * mask.ndim, *parts[at + 1 :]], array)
    whole = arrays.view(w, array, tuple(slice(None) if part is mask else part for part in parts))
    first = sum(not is_numeric(part) for part in parts[: parts.index(mask)])
    axes = range(first, first + mask.ndim)
    mask = with_shape(w, mask, whole.shape[first : axes.stop], "the mask does not fit the array", IndexError)
    return Selection(whole, forms.stretched(w, mask, sizes.settled(w, whole.shape), axes))


def get(w: Writer, array: ArrayView, key: object) -> object:
    if isinstance(found := locate(w, array, key), ArrayView):
        return found if any(part is ... for part in arrays.parts_of(key)) else forms.unwrapped(w, found)
    return gather(w, found) if isinstance(found, Places) else found


def gather(w: Writer, places: Places) -> ArrayView:
    count = len(places.indices)
    load = lambda *numbers: arrays.load(w, places.element(w, numbers[:count], numbers[count:]))  # noqa: E731
    return forms.tabulate(w, places.shape, load, *places.indices, *forms.counters(places.shape))


def scatter(w: Writer, places: Places, source: Operand, act: Callable[[ArrayView, Any], None]) -> None:
    """Call `act` on each place with the source's element, in order: of several writes to one place the last stays."""

    def unaffected(each: Operand) -> Operand:
        is_at_risk = isinstance(each, ArrayView) and memrefs.may_share_memory(each, places.array)
        return forms.copy(w, each) if isinstance(each, ArrayView) and is_at_risk else each

    _, operands = forms.broadcast(w, [unaffected(each) for each in (source, *places.indices)], places.shape)

    def visit(*at: Index) -> None:
        number, *indices = (forms.element(w, each, at.__getitem__) for each in operands)
        arrays.if_valid(w, places.element(w, indices, at), lambda element: act(element, number))

    control.for_each_index(w, places.shape, visit)


def put(w: Writer, place: ArrayView | Selection | Places, thing: object) -> None:
    """An assignment to what `locate` found."""
    if isinstance(place, ArrayView):
        return assign(w, place, thing)
    kind = arrays.writable(place.array).kind
    source = _as_source(w, thing.array if isinstance(thing, Selection) else thing, place.array)
    if isinstance(place, Places):
        store = lambda element, number: arrays.store(w, element, arithmetic.cast(w, number, kind))  # noqa: E731
        return scatter(w, place, source, store)
    if isinstance(source, ArrayView) and not isinstance(thing, Selection):
        # The source has the selection's shape, so its size along the mask's axes could match only by the data.
        last = max((axis for _, axis in place.mask.steps), default=-1)
        trailing = source.shape[: max(source.ndim - (place.array.ndim - 1 - last), 0)]
        if not all(sizes.is_one(w, size) for size in trailing):
            raise SpvbinError("how many elements a mask selects depends on data; write np.where(mask, new, old)")
    chosen = lambda is_set, new, old: elementwise.select(w, is_set, arithmetic.cast(w, new, kind), old)  # noqa: E731
    return forms.map_into(w, place.array, chosen, place.mask, source, place.array)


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
        return put(w, place, on_selections(w, partial(elementwise.apply, ufunc, w), place, b))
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


def on_selections(w: Writer, function: Callable[..., object], *operands: object) -> Selection:
    """An elementwise function is computed for all the elements, selected or not."""
    first = next(each for each in operands if isinstance(each, Selection))
    if not all(isinstance(each, Selection) or is_numeric(each) for each in operands):
        raise SpvbinError(SIZE_FROM_MASK)
    result = function(*(each.array if isinstance(each, Selection) else each for each in operands))
    return Selection(as_array(w, result), first.mask)


def _take(w: Writer, a: object, indices: object, axis: object = None) -> object:
    array = views.flat(w, a) if axis is None else as_array(w, a)
    before = (slice(None),) * axis_of(w, axis or 0, array.ndim)
    found = get(w, array, (*before, as_array(w, indices)))
    if isinstance(found, Selection):
        raise SpvbinError(f"np.take() needs integers, not {describe(indices)} of bools")
    return forms.copy(w, found) if isinstance(found, ArrayView) else found


def _copyto(w: Writer, dst: object, src: object, *, where: object = True) -> None:
    target = arrays.writable(dst)
    assign(w, target, src if where is True else elementwise.where(w, where, _as_source(w, src, target), target))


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

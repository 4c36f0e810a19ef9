"""The functions that make a new array from a shape, a formula or another array."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spvbin.compiler.python import arithmetic, floats, integers, memrefs, operators, ranges, sizes
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import Kind
from spvbin.compiler.python.ndarray import elementwise, forms, indexing, views
from spvbin.compiler.python.ndarray.conversion import as_array, constant, kind_or, operand, promoted, require_rank
from spvbin.compiler.python.ndarray.forms import Counter
from spvbin.compiler.python.values import (
    ArrayView,
    Index,
    Number,
    PythonRange,
    Scalar,
    is_array,
    is_constant,
    is_numeric,
    numeric,
    numpy_type,
    scalar,
)
from spvbin.compiler.python.writer import Writer

_DOUBLE = numpy_type(float)
_LARGEST_COMPUTED = 1024
"""NumPy itself computes a range of constant floats up to this length, which spares the device 64-bit arithmetic."""


def _empty(w: Writer, shape: object, dtype: object = None, order: object = "C") -> ArrayView:
    views.require_row_major(order)
    return memrefs.allocate(w, sizes.of_new_array(w, shape), kind_or(dtype, _DOUBLE))


def _full(w: Writer, shape: object, fill_value: object, dtype: object = None, order: object = "C") -> ArrayView:
    fill = operand(w, fill_value)
    return _filled(w, _empty(w, shape, kind_or(dtype, promoted(fill, is_weak=False)).dtype, order), fill)


def _filled(w: Writer, array: ArrayView, fill: object) -> ArrayView:
    value = operand(w, fill)
    indexing.assign(w, array, value if isinstance(value, ArrayView) else operators.cast(w, value, array.kind))
    return array


def _constant(number: int, w: Writer, shape: object, dtype: object = None, order: object = "C") -> ArrayView:
    return _filled(w, _empty(w, shape, dtype, order), number)


def _require_plain_order(order: object) -> None:
    """Every new array is row-major, even where "K" asks for the layout of another."""
    views.require_row_major("C" if order == "K" else order)


def _empty_like(
    w: Writer, prototype: object, /, dtype: object = None, order: object = "K", *, shape: object = None
) -> ArrayView:
    _require_plain_order(order)
    model = as_array(w, prototype)
    lengths = sizes.settled(w, model.shape) if shape is None else sizes.of_new_array(w, shape)
    return memrefs.allocate(w, lengths, kind_or(dtype, model.kind))


def _full_like(
    w: Writer, a: object, fill_value: object, dtype: object = None, order: object = "K", *, shape: object = None
) -> ArrayView:
    return _filled(w, _empty_like(w, a, dtype, order, shape=shape), fill_value)


def _constant_like(
    number: int, w: Writer, a: object, dtype: object = None, order: object = "K", *, shape: object = None
) -> ArrayView:
    return _full_like(w, a, number, dtype, order, shape=shape)


def _array(w: Writer, object: object, dtype: object = None, *, copy: object = True, order: object = "K") -> ArrayView:
    _require_plain_order(order)
    array = as_array(w, object, None if dtype is None else numpy_type(dtype))
    is_new = array is not object and array.is_writable
    return forms.copy(w, array) if constant(copy, "copy") and not is_new else array


def _asarray(w: Writer, a: object, dtype: object = None) -> ArrayView:
    return _array(w, a, dtype, copy=False)


def _ascontiguousarray(w: Writer, a: object, dtype: object = None) -> ArrayView:
    array = views.at_least(1, w, _asarray(w, a, dtype))
    return array if views.is_contiguous(w, array) else forms.copy(w, array)


def _copy(w: Writer, a: object, order: object = "C") -> ArrayView:
    _require_plain_order(order)
    return _array(w, a)


def _astype(w: Writer, x: object, dtype: object, *, copy: object = True) -> object:
    return _array(w, x, dtype, copy=copy)


def _computed(w: Writer, function: Callable[..., Any], length: Index, *arguments: Any) -> ArrayView | None:
    if isinstance(length, Number) or length > _LARGEST_COMPUTED or not is_constant(arguments):
        return None
    return _array(w, function(*arguments))


def _arange(w: Writer, start: object, stop: object = None, step: object = None, dtype: object = None) -> ArrayView:
    start, stop = (0, start) if stop is None else (start, stop)
    first, end, stride = (scalar(operators.by_value(w, n)) for n in (start, stop, 1 if step is None else step))
    own = promoted(first, end, stride, np.int64(0))
    kind = kind_or(dtype, own)
    if not own.is_float:
        low, high, by = (w.exact(integers.narrowed(w, integers.of(w, number))) for number in (first, end, stride))
        bounds = PythonRange(low, high, ranges.nonzero_step(w, by))
        shape = sizes.of_new_array(w, high if (low, by) == (0, 1) and w.ordered(0, high) else ranges.length(w, bounds))

        def item(at: Index) -> Number:
            return operators.cast(w, operators.cast(w, ranges.item(w, bounds, at), own), kind)

        array = forms.tabulate(w, shape, item, Counter(0))
        return replace(array, memories=(array.memories[0]._replace(is_progression=True),))
    rounds = _python(w, np.divide, _python(w, np.subtract, end, first), stride)
    if not (isinstance(rounds, Number) or np.isfinite(rounds)):
        raise w.refusal(ValueError("this range has no finite length"))
    count = floats.to_int(w, rounds, "ceil") if isinstance(rounds, Number) else int(np.ceil(rounds))
    shape = sizes.of_new_array(w, integers.maximum(w, integers.saturated(w, count), 0))
    if table := _computed(w, partial(np.arange, dtype=kind.dtype), shape[0], first, end, stride):
        return table
    # NumPy takes the step from the first two elements, as they are in the result's type.
    origin, second = (arithmetic.cast(w, n, kind) for n in (first, _python(w, np.add, first, stride)))
    return _progression(w, shape[0], origin, arithmetic.apply(w, np.subtract, second, origin, kind))


def _python(w: Writer, ufunc: np.ufunc, *operands: Scalar) -> Scalar:
    """The operator, on Python floats."""
    left, right = (floats.of(w, n) if isinstance(n, Number) else float(n) for n in operands)
    return scalar(operators.binary(w, ufunc, left, right))


def _progression(w: Writer, length: Index, first: Number, step: Number) -> ArrayView:
    def item(at: Index) -> Number:
        distance = arithmetic.apply(w, np.multiply, arithmetic.cast(w, at, step.kind), step, step.kind)
        return arithmetic.apply(w, np.add, distance, first, step.kind)

    return forms.tabulate(w, (length,), item, Counter(0))


def _linspace(
    w: Writer, start: object, stop: object, num: object = 50, endpoint: object = True, *, dtype: object = None
) -> ArrayView:
    (count,), is_closed = sizes.of_new_array(w, num), bool(constant(endpoint, "endpoint"))
    own = promoted(numeric(start), numeric(stop), 1.0)
    kind = kind_or(dtype, own)
    if table := _computed(w, partial(np.linspace, dtype=kind.dtype), count, start, stop, count, is_closed):
        return table
    first, last = (operators.cast(w, numeric(end), own) for end in (start, stop))
    intervals = integers.maximum(w, integers.subtract(w, count, int(is_closed)), 1)
    step = arithmetic.apply(w, np.divide, arithmetic.apply(w, np.subtract, last, first, own), intervals, own)

    def item(number: Number, at: Index) -> Number:
        number = elementwise.select(w, compare(w, "eq", at, intervals), last, number)
        return arithmetic.cast(w, scalar(elementwise.apply(np.floor, w, number)) if kind.is_integer else number, kind)

    return forms.tabulate(w, (count,), item, _progression(w, count, first, step), Counter(0))


def _band(w: Writer, relation: str, k: object) -> Callable[[Index, Index], Number]:
    """Tests how the column compares with the row plus `k`."""
    offset = sizes.offset(w, k)
    return lambda row, column: arithmetic.cast(
        w, compare(w, relation, integers.subtract(w, column, row), offset), arithmetic.NUMPY_BOOL
    )


def _ones_where(
    relation: str, w: Writer, N: object, M: object = None, k: object = 0, dtype: object = float
) -> ArrayView:
    test, kind = _band(w, relation, k), kind_or(dtype, _DOUBLE)
    shape = sizes.of_new_array(w, (N, N if M is None else M))
    return forms.tabulate(w, shape, lambda *at: arithmetic.cast(w, test(*at), kind), Counter(0), Counter(1))


def _kept_where(relation: str, w: Writer, m: object, k: object = 0) -> ArrayView:
    array, test = as_array(w, m), _band(w, relation, k)
    require_rank(w, array, [max(array.ndim, 1)])
    shape = array.shape * 2 if array.ndim == 1 else array.shape
    zero = arithmetic.cast(w, 0, array.kind)

    def kept(element: Number, *at: Index) -> Number:
        return elementwise.select(w, test(*at), element, zero)

    return forms.tabulate(w, shape, kept, array, *forms.counters(shape)[-2:])


def _diag(w: Writer, v: object, k: object = 0) -> ArrayView:
    if (array := require_rank(w, as_array(w, v), [1, 2])).ndim == 2:
        return views.diagonal(w, array, k)
    length = integers.add(w, array.shape[0], integers.absolute(w, sizes.offset(w, k)))
    result = _constant(0, w, (length, length), array.kind.dtype)
    diagonal = views.diagonal(w, result, k)
    forms.map_into(w, diagonal.reindexed(array.shape, diagonal.view.indices), lambda element: element, array)
    return result


def _meshgrid(w: Writer, *xi: object, indexing: object = "xy") -> tuple[ArrayView, ...]:
    if indexing not in ("xy", "ij"):
        raise w.refusal(ValueError('`indexing` must be "xy" or "ij"'))
    lines, axes = [views.flat(w, x) for x in xi], [*range(len(xi))]
    axes[:2] = axes[:2][:: -1 if indexing == "xy" else 1]
    shape = tuple(lines[axis].shape[0] for axis in axes)
    return tuple(forms.copy(w, forms.stretched(w, line, shape, [axis])) for line, axis in zip(lines, axes, strict=True))


def _result_type(w: Writer, *arrays_and_dtypes: object) -> np.dtype[Any]:
    things = (each if is_array(each) or is_numeric(each) else numpy_type(each) for each in arrays_and_dtypes)
    return promoted(*things).dtype


def scalar_type(kind: Kind, w: Writer, value: object, /) -> object:
    """`np.float32(value)` and its like."""
    return (
        forms.unwrapped(w, as_array(w, value, kind)) if isinstance(value, tuple) else elementwise.cast(w, value, kind)
    )


FUNCTIONS: dict[object, Callable[..., object]] = {
    **dict.fromkeys((np.empty, np.ndarray), _empty),
    np.arange: _arange,
    np.array: _array,
    np.asarray: _asarray,
    np.ascontiguousarray: _ascontiguousarray,
    np.astype: _astype,
    np.copy: _copy,
    np.diag: _diag,
    np.empty_like: _empty_like,
    np.eye: partial(_ones_where, "eq"),
    np.full: _full,
    np.full_like: _full_like,
    np.identity: lambda w, n, dtype=None: _ones_where("eq", w, n, dtype=dtype),
    np.linspace: _linspace,
    np.meshgrid: _meshgrid,
    np.ones: partial(_constant, 1),
    np.ones_like: partial(_constant_like, 1),
    np.promote_types: lambda w, type1, type2, /: _result_type(w, type1, type2),
    np.result_type: _result_type,
    np.tri: partial(_ones_where, "le"),
    np.tril: partial(_kept_where, "le"),
    np.triu: partial(_kept_where, "ge"),
    np.zeros: partial(_constant, 0),
    np.zeros_like: partial(_constant_like, 0),
}
METHODS: dict[str, Callable[..., object]] = {"astype": _astype, "copy": _copy}

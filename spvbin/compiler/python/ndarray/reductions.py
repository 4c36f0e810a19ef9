"""Sums and their like along axes, the statistics that are made of them, and scans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from spvbin.abi.memref import row_major
from spvbin.abi.types import scalar_of
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.ir.attributes import REASSOC
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.python import arithmetic, arrays, control, integers, memrefs, operators, sizes
from spvbin.compiler.python.arithmetic import NUMPY_BOOL
from spvbin.compiler.python.checks import Refusal
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import INT, SINGLE, Kind
from spvbin.compiler.python.merging import Variables
from spvbin.compiler.python.ndarray import elementwise, forms, views
from spvbin.compiler.python.ndarray.conversion import (
    INTP,
    as_array,
    axes_of,
    axis_of,
    constant,
    delivered,
    kind_or,
    promoted,
)
from spvbin.compiler.python.ndarray.elementwise import apply
from spvbin.compiler.python.ndarray.forms import Operand
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.values import (
    ArrayView,
    Index,
    Number,
    PythonRange,
    atom,
    is_numeric,
    numeric,
    numpy_type,
    scalar,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

_INT32, _UINT32, _DOUBLE = map(numpy_type, (np.int32, np.uint32, np.float64))

IDENTITIES: dict[np.ufunc, Callable[[Kind], float]] = {
    **dict.fromkeys((np.add, np.bitwise_or, np.bitwise_xor), lambda kind: 0),
    np.multiply: lambda kind: 1,
    np.bitwise_and: lambda kind: -1,
    np.maximum: lambda kind: -np.inf if kind.is_float else kind.span.low,
    np.minimum: lambda kind: np.inf if kind.is_float else kind.span.high,
    **dict.fromkeys((np.fmax, np.fmin), lambda kind: np.nan),
}
_ON_BOOLS: dict[np.ufunc, np.ufunc] = {
    **dict.fromkeys((np.add, np.maximum, np.fmax, np.logical_or), np.bitwise_or),
    **dict.fromkeys((np.multiply, np.minimum, np.fmin, np.logical_and), np.bitwise_and),
    np.logical_xor: np.bitwise_xor,
}
_ON_INTEGERS: dict[np.ufunc, np.ufunc] = {np.fmax: np.maximum, np.fmin: np.minimum}
_LOGICAL = np.logical_and, np.logical_or, np.logical_xor


def widened(kind: Kind) -> Kind:
    """A total has at least 32 bits. NumPy sums `float16` so too, and an integer's low bits come out the same."""
    if kind.width >= 32:
        return kind
    return SINGLE if kind.is_float else _INT32 if kind.is_signed else _UINT32


def _combiner(ufunc: np.ufunc, kind: Kind) -> np.ufunc:
    return ufunc if kind.is_float else (_ON_BOOLS if kind.is_bool else _ON_INTEGERS).get(ufunc, ufunc)


def total_of(
    w: Writer, ufunc: np.ufunc, kind: Kind, shape: sizes.Shape, axes: Sequence[int], term: forms.Body, *operands: Any
) -> ArrayView:
    """Combine the terms along axes, which stay with a length of 1. The result is `widened`."""
    ufunc = _combiner(ufunc, kind)
    wide = widened(kind)
    identity = abs(IDENTITIES[ufunc](wide)) if kind.is_bool else IDENTITIES[ufunc](wide)

    def step(total: Number, *elements: Number) -> Number:
        return _combined(w, ufunc, total, arithmetic.cast(w, term(*elements), wide))

    return forms.fold(w, shape, axes, Number(w.constant(identity, w.type_of(wide)), wide), step, *operands)


def _combined(w: Writer, ufunc: np.ufunc, total: Number, term: Number) -> Number:
    """In whichever order is quickest."""
    result = arithmetic.apply(w, ufunc, total, term, total.kind)
    if (update := result.value.made_by("arith.addf", "arith.mulf")) and scalar_of(update.result.type).width >= 32:
        update.attributes["fastmath"] = REASSOC
    return result


def _finished(w: Writer, totals: Operand, axes: Sequence[int], keepdims: object, out: object) -> Operand:
    if isinstance(totals, ArrayView):
        totals = forms.unwrapped(w, totals if constant(keepdims, "keepdims") else views.without_axes(totals, axes))
    return delivered(w, totals, out)


def _result_kind(ufunc: np.ufunc, own: Kind, dtype: object, out: object) -> Kind:
    if dtype is None and isinstance(out, ArrayView) and ufunc not in _LOGICAL:
        return promoted(own.dtype.type(0), out)
    try:
        return numpy_type(
            ufunc.reduce(np.zeros(1, own.dtype), dtype=None if dtype is None else numpy_type(dtype).dtype).dtype
        )
    except TypeError:
        raise Refusal(TypeError, f"NumPy has no {ufunc.__name__} for {own}; convert it with .astype()") from None


def _require_elements(w: Writer, array: ArrayView, axes: Sequence[int], name: str) -> None:
    for size in (array.shape[axis] for axis in axes):
        if not w.ordered(1, size):
            sizes.require(w, compare(w, "gt", size, 0), f"an axis of size 0 has no {name}")


def reduced(
    ufunc: np.ufunc,
    w: Writer,
    a: object,
    axis: object = None,
    dtype: object = None,
    out: object = None,
    keepdims: object = False,
    initial: object = None,
    where: object = True,
) -> Operand:
    is_plain = axis is None and initial is None and where is True and keepdims is False
    if isinstance(a, tuple) and a and all(map(is_numeric, a)) and is_plain:  # Such as a shape, which the host knows.
        kind = _result_kind(ufunc, promoted(*a, is_weak=False), dtype, out)
        numbers: list[Operand] = [operators.cast(w, numeric(item), kind) for item in a]
        return delivered(w, reduce(partial(apply, ufunc, w), numbers), out)
    array = as_array(w, a)
    axes, kind = axes_of(w, axis, array.ndim), _result_kind(ufunc, array.kind, dtype, out)
    if ufunc.identity is None and initial is None:
        if where is not True:
            raise w.refusal(ValueError(f"with `where`, {ufunc.__name__} needs `initial`"))
        _require_elements(w, array, axes, ufunc.__name__)
    if where is not True:
        neutral = elementwise.cast(w, initial if ufunc.identity is None else np.int8(ufunc.identity), kind)
        mask = forms.stretched(w, as_array(w, where), array.shape)
        array = as_array(w, elementwise.where(w, mask, elementwise.cast(w, array, kind), neutral))
    totals = total_of(w, ufunc, kind, array.shape, axes, lambda x: arithmetic.cast(w, x, kind), array)
    result: Operand = forms.converted(w, totals, kind)
    if initial is not None:
        result = apply(ufunc, w, result, elementwise.cast(w, initial, kind))
    return _finished(w, result, axes, keepdims, out)


def _without_dtype(ufunc: np.ufunc) -> Callable[..., Operand]:
    def handler(
        w: Writer,
        a: object,
        axis: object = None,
        out: object = None,
        keepdims: object = False,
        initial: object = None,
        where: object = True,
    ) -> Operand:
        return reduced(ufunc, w, a, axis, None, out, keepdims, initial, where)

    return handler


def _ufunc_reduce(ufunc: np.ufunc, w: Writer, array: object, axis: object = 0, *more: Any, **options: Any) -> Operand:
    return reduced(ufunc, w, array, axis, *more, **options)


def _position(
    ufunc: np.ufunc, w: Writer, a: object, axis: object = None, out: object = None, *, keepdims: object = False
) -> Operand:
    """The least index at which the extreme is. As two plain reductions, it can be computed in any order."""
    array = as_array(w, a)
    axes = axes_of(w, axis if axis is None else axis_of(w, axis, array.ndim), array.ndim)
    extreme = reduced(ufunc, w, array, tuple(axes), keepdims=True)
    count = sizes.product(w, [array.shape[axis] for axis in axes])

    def term(element: Number, best: Number, *at: Index) -> Number:
        place = materialize(w, row_major([*map(atom, at)], [array.view.sizes[axis] for axis in axes]))
        is_nan = apply(np.not_equal, w, element, element) if element.kind.is_float else np.False_
        is_found = apply(np.logical_or, w, apply(np.equal, w, element, best), is_nan)
        choices = (arithmetic.cast(w, index, _INT32) for index in (Number(place, INT), MAX_INDEX))
        return elementwise.select(w, is_found, *choices)

    places = total_of(w, np.minimum, _INT32, array.shape, axes, term, array, extreme, *map(forms.Counter, axes))
    found = _finished(w, places, axes, keepdims, None)
    if isinstance(found, Number):  # As an index, it then needs no 64-bit arithmetic.
        last = w.convert(Number(w.arith("maxsi", materialize(w, atom(count) - 1), 0), INT), _INT32)
        found = Number(w.arith("minsi", found.value, last), _INT32)  # So that later passes know a bound too.
        found = integers.known_within(w, found, Interval(0, MAX_INDEX))
        if isinstance(found, Number) and w.ordered(1, count):
            w.declare(found, atom(count) - 1 - atom(found))
    return delivered(w, elementwise.cast(w, found, INTP), out)


def count_set(w: Writer, mask: ArrayView, axis: object = None, keepdims: object = False) -> Operand:
    """In 32 bits if those are enough."""
    is_short = sizes.is_countable(w, [mask.shape[at] for at in axes_of(w, axis, mask.ndim)])
    return reduced(np.add, w, mask, axis, np.int32 if is_short else np.int64, keepdims=keepdims)


def _count(w: Writer, array: ArrayView, axis: object, keepdims: object, where: object, total: Operand) -> Operand:
    """How many elements go into each total, as a float that can divide it."""
    kind = promoted(total, 1.0)
    if where is not True:
        mask = forms.stretched(w, as_array(w, where), sizes.settled(w, array.shape))
        return elementwise.cast(w, count_set(w, mask, axis, keepdims), kind)
    lengths = (elementwise.cast(w, array.shape[at], kind) for at in axes_of(w, axis, array.ndim))
    return reduce(partial(apply, np.multiply, w), [elementwise.cast(w, 1, kind), *lengths])


def _sum_of(w: Writer, terms: object, axis: object, kind: Kind, keepdims: object, where: object) -> Operand:
    dtype = (widened(kind) if kind.is_float else kind).dtype
    return reduced(np.add, w, terms, axis, dtype, keepdims=keepdims, where=where)


def _mean(
    w: Writer,
    a: object,
    axis: object = None,
    dtype: object = None,
    out: object = None,
    keepdims: object = False,
    *,
    where: object = True,
) -> Operand:
    array = as_array(w, a)
    kind = kind_or(dtype, array.kind if array.kind.is_float else _DOUBLE)
    total = _sum_of(w, array, axis, kind, keepdims, where)
    mean = apply(np.divide, w, total, _count(w, array, axis, keepdims, where, total))
    return delivered(w, elementwise.cast(w, mean, kind), out)


def _variance(
    finish: np.ufunc,
    w: Writer,
    a: object,
    axis: object = None,
    dtype: object = None,
    out: object = None,
    ddof: object = 0,
    keepdims: object = False,
    *,
    where: object = True,
) -> Operand:
    """The variance, or a function of it."""
    array = as_array(w, a)
    kind = kind_or(dtype, array.kind if array.kind.is_float else _DOUBLE)
    deviations = apply(np.subtract, w, array, _mean(w, array, axis, kind.dtype, keepdims=True, where=where))
    total = _sum_of(w, apply(np.square, w, deviations), axis, kind, keepdims, where)
    count = _count(w, array, axis, keepdims, where, total)
    freedom = apply(np.maximum, w, apply(np.subtract, w, count, elementwise.cast(w, ddof, promoted(count))), 0)
    return delivered(w, elementwise.cast(w, apply(finish, w, apply(np.divide, w, total, freedom)), kind), out)


def _norm(w: Writer, x: object, ord: object = None, axis: object = None, keepdims: object = False) -> Operand:
    array = as_array(w, x)
    array = array if array.kind.is_float else forms.copy(w, array, _DOUBLE)
    axes, order = axes_of(w, axis, array.ndim), constant(ord, "ord")
    if order is None or (order, len(axes)) in ((2, 1), ("fro", 2)):
        return apply(np.sqrt, w, reduced(np.add, w, apply(np.square, w, array), axis, keepdims=keepdims))
    size = apply(np.absolute, w, array)
    if len(axes) == 2 and order in (1, -1, np.inf, -np.inf):
        summed, compared = axes[:: 1 if abs(order) == 1 else -1]
        sums = reduced(np.add, w, size, summed, keepdims=True)
        extreme = reduced(np.maximum if order > 0 else np.minimum, w, sums, compared, keepdims=True)
        return _finished(w, extreme, axes, keepdims, None)
    if len(axes) != 1 or isinstance(order, str):
        raise SpvbinError("a kernel has the norms of vectors, and of matrices those for 'fro', 1 and np.inf")
    if abs(order) == np.inf:
        ufunc, initial = (np.maximum, 0) if order > 0 else (np.minimum, None)
        return reduced(ufunc, w, size, axis, keepdims=keepdims, initial=initial)
    terms = size if order == 1 else apply(np.power, w, size, order) if order else apply(np.not_equal, w, array, 0)
    total = reduced(np.add, w, terms, axis, array.kind.dtype, keepdims=keepdims)
    return total if order in (0, 1) else apply(np.power, w, total, 1 / order)


def _scan(
    ufunc: np.ufunc, w: Writer, a: object, axis: object = None, dtype: object = None, out: object = None
) -> Operand:
    array = views.flat(w, a) if axis is None else as_array(w, a)
    along, kind = axis_of(w, axis or 0, array.ndim), _result_kind(ufunc, array.kind, dtype, out)
    ufunc = _combiner(ufunc, kind)
    result = memrefs.allocate(w, sizes.settled(w, array.shape), kind)
    source, target = (views.moveaxis(w, each, along, -1) for each in (array, result))

    def scan_row(*row: Index) -> None:
        def step(at: Index, state: Variables) -> Variables:
            term = arithmetic.cast(w, arrays.load(w, arrays.element_at(source, *row, at)), kind)
            total = arithmetic.cast(w, scalar(state["total"]), kind)
            arrays.store(w, arrays.element_at(target, *row, at), total := _combined(w, ufunc, total, term))
            return {"total": total}

        start = -0.0 if ufunc is np.add and kind.is_float else IDENTITIES[ufunc](kind)  # Then -0.0 stays as it is.
        identity = Number(w.constant(start, w.type_of(kind)), kind)
        control.loop(w, {"total": identity}, step, bounds=PythonRange(0, target.shape[-1], 1))

    control.for_each_index(w, target.shape[:-1], scan_row, is_parallel=True)
    return delivered(w, result, out)


def _accumulate(ufunc: np.ufunc, w: Writer, array: object, axis: object = 0, dtype: object = None) -> Operand:
    return _scan(ufunc, w, array, axis or 0, dtype)


def _count_nonzero(w: Writer, a: object, axis: object = None, *, keepdims: object = False) -> Operand:
    return elementwise.cast(w, count_set(w, as_array(w, a, NUMPY_BOOL), axis, keepdims), INTP)


def _ptp(w: Writer, a: object, axis: object = None, out: object = None, keepdims: object = False) -> Operand:
    ends = (reduced(ufunc, w, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return apply(np.subtract, w, *ends, out=out)


def _trace(
    w: Writer, a: object, offset: object = 0, axis1: object = 0, axis2: object = 1, dtype: object = None
) -> Operand:
    return reduced(np.add, w, views.diagonal(w, a, offset, axis1, axis2), -1, dtype)


def _allclose(w: Writer, a: object, b: object, rtol: object = 1e-5, atol: object = 1e-8) -> object:
    return operators.truth(w, reduced(np.logical_and, w, elementwise.isclose(w, a, b, rtol, atol)))


def _array_equal(w: Writer, a1: object, a2: object) -> object:
    first, second = as_array(w, a1), as_array(w, a2)
    pairs = zip(first.shape, second.shape, strict=False)
    tests = (sizes.are_equal(w, *pair, Purpose.SPEED) or compare(w, "eq", *pair) for pair in pairs)
    is_alike = first.ndim == second.ndim and reduce(w.both, [True, *tests])

    def compared() -> object:
        other = second.reindexed(first.shape, second.view.indices)
        return operators.truth(w, reduced(np.logical_and, w, apply(np.equal, w, first, other)))

    return control.choose(w, is_alike, compared, lambda: False)


METHODS: dict[str, Callable[..., object]] = {
    "all": _without_dtype(np.logical_and),
    "any": _without_dtype(np.logical_or),
    "argmax": partial(_position, np.maximum),
    "argmin": partial(_position, np.minimum),
    "cumprod": partial(_scan, np.multiply),
    "cumsum": partial(_scan, np.add),
    "max": _without_dtype(np.maximum),
    "mean": _mean,
    "min": _without_dtype(np.minimum),
    "prod": partial(reduced, np.multiply),
    "std": partial(_variance, np.sqrt),
    "sum": partial(reduced, np.add),
    "trace": _trace,
    "var": partial(_variance, np.positive),
}
FUNCTIONS: dict[object, Callable[..., object]] = {
    **{getattr(np, name): handler for name, handler in METHODS.items()},
    **{ufunc.reduce: partial(_ufunc_reduce, ufunc) for ufunc in (*IDENTITIES, *_LOGICAL)},
    **{ufunc.accumulate: partial(_accumulate, ufunc) for ufunc in (*IDENTITIES, *_LOGICAL)},
    np.allclose: _allclose,
    np.amax: METHODS["max"],
    np.amin: METHODS["min"],
    np.array_equal: _array_equal,
    np.count_nonzero: _count_nonzero,
    np.linalg.norm: _norm,
    np.nanmax: _without_dtype(np.fmax),
    np.nanmin: _without_dtype(np.fmin),
    np.ptp: _ptp,
}

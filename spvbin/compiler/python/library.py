"""The functions of Python, `math` and NumPy that a kernel may call. `prelude` and `explicit` have more."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from spvbin import gpu
from spvbin.abi.memref import Space
from spvbin.abi.types import I1
from spvbin.compiler.ir.terms import Term
from spvbin.compiler.python import arithmetic, arrays, control, explicit, floats, integers, operators, prelude, ranges
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import INT, SINGLE
from spvbin.compiler.python.sequences import items_of
from spvbin.compiler.python.values import (
    ArrayView,
    Integer,
    LazySequence,
    Number,
    Precision,
    PythonRange,
    Scalar,
    Truth,
    cases_of,
    kind_of,
    numeric,
    numpy_type,
    scalar,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

Handler = Callable[..., object]
"""It takes the writer, and then the arguments of the call."""

_PURE: list[object] = [abs, all, any, bool, divmod, float, int, max, min, pow, round, sum]
_PURE += [np.array, np.clip, np.dtype, np.finfo, np.iinfo]


def is_pure(function: object) -> bool:
    """Whether a call with constant arguments is a constant, which Python itself can compute."""
    is_type = isinstance(function, type) and issubclass(function, np.generic)
    owner = getattr(function, "__self__", None)
    is_listed = any(function is pure for pure in _PURE)
    return is_type or is_listed or owner is math or isinstance(owner, np.generic) or isinstance(function, np.ufunc)


def _require(w: Writer, holds: object, error: type[Exception], message: str) -> None:
    if w.checks:
        w.require(operators.truth(w, holds), error, message)


def _range(w: Writer, first: object, stop: object = None, step: object = 1, /) -> PythonRange:
    start, stop = (0, first) if stop is None else (first, stop)
    bounds = [w.exact(integers.narrowed(w, operators.integer(w, number))) for number in (start, stop, step)]
    return PythonRange(bounds[0], bounds[1], ranges.nonzero_step(w, bounds[2]))


def _prange(w: Writer, first: object, stop: object = None, step: object = 1, /) -> PythonRange:
    return replace(_range(w, first, stop, step), is_parallel=True)


def own_version(function: object) -> object:
    """Numba's `prange` is known by its name, so that Numba need not be imported."""
    package, name = str(getattr(function, "__module__", "")).partition(".")[0], getattr(function, "__name__", "")
    return gpu.prange if (package, name) == ("numba", "prange") else function


def _len(w: Writer, sized: object, /) -> Integer:
    if isinstance(sized, LazySequence):
        raise SpvbinError("an iterator has no len(); take that of what it runs over")
    return len(sized) if isinstance(sized, str | bytes | dict) else items_of(w, sized).length


def _enumerate(w: Writer, iterable: object, start: object = 0) -> LazySequence:
    items, first = items_of(w, iterable), operators.integer(w, start)
    return LazySequence(items.length, lambda at: (integers.add(w, at, first), items.item(at)), items.finish)


def _zip(w: Writer, first: object, /, *others: object, strict: object = False) -> LazySequence:
    columns = [items_of(w, iterable) for iterable in (first, *others)]

    def finish(is_exhausted: Truth) -> None:
        for column in columns if w.checks else ():
            column.finish(is_exhausted)
        for column in columns[1:] if w.checks and strict is not False else ():
            if not (w.ordered(columns[0].length, column.length) and w.ordered(column.length, columns[0].length)):
                is_noticed = w.both(is_exhausted, operators.truth(w, strict))
                is_uneven = w.both(is_noticed, compare(w, "ne", columns[0].length, column.length))
                w.require(w.negation(is_uneven), ValueError, "the arguments of zip() differ in length")

    length = reduce(partial(integers.minimum, w), (column.length for column in columns))
    return LazySequence(length, lambda at: tuple(column.item(at) for column in columns), finish)


def _reversed(w: Writer, sequence: object, /) -> LazySequence:
    if isinstance(sequence, LazySequence):
        raise SpvbinError("an iterator cannot be reversed; reverse what it runs over")
    items = items_of(w, sequence)
    return LazySequence(items.length, lambda at: items.item(ranges.from_end(w, items.length, at)))


def _extreme(ufunc: np.ufunc, w: Writer, first: object, /, *others: object) -> object:
    """Python keeps the earlier operand unless the later is strictly beyond it, so a NaN wins only from the front."""
    best: Any = numeric(first)
    for other in map(numeric, others):
        if {*cases_of(best), *cases_of(other)} == {INT}:
            best = (integers.minimum if ufunc is np.less else integers.maximum)(w, best, operators.integer(w, other))
        else:
            beyond = operators.truth(w, operators.binary(w, ufunc, other, best))
            best = control.choose(w, beyond, partial(numeric, other), partial(numeric, best))
    return best


def _empty(w: Writer, shape: object, dtype: object = float) -> ArrayView:
    return arrays.allocate(w, shape, numpy_type(dtype), Space.PRIVATE)


def _full(w: Writer, shape: object, fill_value: object, dtype: object = None) -> ArrayView:
    if dtype is None:
        kind = kind_of(scalar(fill_value)).python_type
        dtype = np.int64 if kind == INT else kind.dtype
    array = _empty(w, shape, dtype)
    arrays.store(w, array, operators.cast(w, numeric(fill_value), array.kind))
    return array


def _filled(number: int, w: Writer, shape: object, dtype: object = float) -> ArrayView:
    return _full(w, shape, number, dtype)


def _cast(dtype: object, w: Writer, number: object, /) -> Number:
    return operators.cast(w, numeric(number), numpy_type(dtype))


def _view(w: Writer, number: Number, dtype: object) -> Number:
    kind = numpy_type(dtype)
    if kind.width != number.kind.width or kind.is_bool or number.kind.is_bool:
        raise SpvbinError(f"view() needs two numeric types of one size, not {number.kind} and {kind}")
    type = w.type_of(kind)
    return Number(number.value if number.value.type == type else w.value("arith.bitcast", [number.value], type), kind)


def _item(w: Writer, number: Number) -> object:
    return (
        operators.truth(w, number)
        if number.kind.is_bool
        else (floats.of if number.kind.is_float else integers.of)(w, number)
    )


METHODS: dict[str, Handler] = {
    "astype": lambda w, number, dtype: _cast(dtype, w, number),
    "item": _item,
    "view": _view,
}
"""Those of a NumPy scalar. Each takes the writer, the scalar, and the arguments of the call."""


def _whole(rounding: str, w: Writer, number: Scalar, /) -> Integer:
    return floats.to_int(w, number, rounding) if kind_of(number).is_float else integers.of(w, number)


def _of_one(name: str, w: Writer, x: Scalar, /) -> Number:
    return floats.function(name, w, x)


def _of_two(name: str, w: Writer, x: Scalar, y: Scalar, /) -> Number:
    return floats.function(name, w, x, y)


def _log(w: Writer, x: Scalar, base: Scalar | None = None, /) -> Number:
    result = floats.function("log", w, x)
    return result if base is None else floats.binary(w, np.divide, result, floats.function("log", w, base))


def _hypot(w: Writer, *coordinates: Scalar) -> Number:
    return floats.computed(w, floats.hypot, *coordinates, needs=Precision.OPERAND)


def _ufunc(ufunc: np.ufunc, w: Writer, /, *operands: Scalar) -> Scalar:
    if len(operands) != ufunc.nin:
        raise SpvbinError(f"np.{ufunc.__name__}() takes {ufunc.nin} arguments here, and no `out`")
    kind = arithmetic.numpy_kind(ufunc, *operands)
    if ufunc in arithmetic.COMPARISONS:
        return arithmetic.compare(w, ufunc, operands[0], operands[1], kind)
    if ufunc in arithmetic.BINARY:
        return arithmetic.apply(w, ufunc, operands[0], operands[1], kind)
    first, *others = (arithmetic.cast(w, operand, kind) for operand in operands)
    if ufunc in arithmetic.UNARY:
        return arithmetic.unary(w, ufunc, first)
    if (name := _NUMPY_MATH[ufunc]).startswith("is"):
        value = first.value if kind.is_float else w.convert(first, SINGLE)
        return Number(w.value(f"math.{name}", [value], I1), arithmetic.NUMPY_BOOL)
    if not kind.is_float:  # Rounding leaves an integer as it is.
        return first
    return Number(Term(w, first.value).math(name, *(Term(w, other.value) for other in others)).value, kind)


_SAME_NAME = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
_CLASSES = "isnan isinf isfinite"
_NUMPY_MATH: dict[np.ufunc, str] = {
    **{getattr(np, name): name for name in f"{_SAME_NAME} {_CLASSES} atan2 log floor ceil trunc copysign".split()},
    np.fabs: "absf",
    np.rint: "roundeven",
}
_UFUNCS = [*_NUMPY_MATH, *arithmetic.UNARY, *arithmetic.BINARY, *arithmetic.COMPARISONS]

ON_SCALARS: dict[object, Handler] = {
    **{getattr(math, name): partial(_of_one, name) for name in f"{_SAME_NAME} erf erfc".split()},
    **{getattr(math, name): partial(_of_two, name) for name in ("atan2", "copysign", "fmod")},
    **{getattr(math, name): partial(floats.classify, name) for name in _CLASSES.split()},
    **{ufunc: partial(_ufunc, ufunc) for ufunc in _UFUNCS},
    **dict.fromkeys((int, math.trunc), partial(_whole, "trunc")),
    round: partial(_whole, "roundeven"),
    math.floor: partial(_whole, "floor"),
    math.ceil: partial(_whole, "ceil"),
    float: floats.of,
    abs: lambda w, number, /: arithmetic.unary(w, np.absolute, number),
    math.fabs: partial(_of_one, "absf"),
    math.hypot: _hypot,
    math.log: _log,
    math.pow: lambda w, x, y, /: floats.power(w, x, y, ValueError),
}
"""These take only numbers, each of one type."""
if hasattr(math, "fma"):  # Since Python 3.13.
    ON_SCALARS[math.fma] = lambda w, x, y, z, /: floats.function("fma", w, x, y, z)

HANDLERS: dict[object, Handler] = {
    **ON_SCALARS,
    **explicit.HANDLERS,
    **{method: method for method in METHODS.values()},  # A call reaches these as bound methods.
    **{np.dtype(code).type: partial(_cast, code) for code in "?bhilqBHILQefd"},
    prelude.require: _require,
    bool: operators.truth,
    len: _len,
    range: _range,
    gpu.prange: _prange,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    min: partial(_extreme, np.less),
    max: partial(_extreme, np.greater),
    np.empty: _empty,
    np.full: _full,
    np.zeros: partial(_filled, 0),
    np.ones: partial(_filled, 1),
}

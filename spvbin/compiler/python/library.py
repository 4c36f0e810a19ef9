"""The functions of Python and `math` that a kernel may call. `prelude`, `explicit` and `ndarray` have more."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from spvbin import gpu
from spvbin.compiler.python import control, explicit, floats, integers, ndarray, operators, prelude, ranges
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import INT
from spvbin.compiler.python.ndarray import creation, elementwise, reductions
from spvbin.compiler.python.ndarray.ufuncs import SAME_NAME
from spvbin.compiler.python.sequences import items_of
from spvbin.compiler.python.values import (
    FrozenList,
    Integer,
    LazySequence,
    Number,
    Precision,
    PythonRange,
    Scalar,
    Truth,
    cases_of,
    describe,
    is_array,
    kind_of,
    numeric,
    numpy_type,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

Handler = Callable[..., object]
"""It takes the writer, and then the arguments of the call."""

_PURE: list[object] = [abs, all, any, bool, divmod, float, int, max, min, pow, round, sum]
_PURE += [np.clip, np.dtype, np.finfo, np.iinfo, np.linalg.norm, np.result_type, np.round]
_PURE += [getattr(np, name) for name in reductions.METHODS]


def is_pure(function: object) -> bool:
    """Whether a call with constant arguments is a constant, which Python itself can compute."""
    is_type = isinstance(function, type) and issubclass(function, np.generic)
    owner = getattr(function, "__self__", None)
    is_listed = any(function is pure for pure in _PURE)
    is_listed |= isinstance(owner, np.ndarray) and getattr(function, "__name__", "") in reductions.METHODS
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


def _abs(w: Writer, x: object, /) -> object:
    return elementwise.apply(np.absolute, w, x) if is_array(x) else operators.unary(w, np.absolute, numeric(x))


def _view(w: Writer, number: Number, dtype: object) -> Number:
    kind = numpy_type(dtype)
    if kind.width != number.kind.width or kind.is_bool or number.kind.is_bool:
        raise SpvbinError(f"view() needs two numeric types of one size, not {number.kind} and {kind}")
    type = w.type_of(kind)
    return Number(number.value if number.value.type == type else w.value("arith.bitcast", [number.value], type), kind)


def _as_tuple(container: type[tuple[object, ...]], w: Writer, items: object = (), /) -> tuple[object, ...]:
    if not isinstance(items, tuple):
        raise SpvbinError(f"a kernel makes a tuple or a list only of another, not of {describe(items)}; write it out")
    return container(items)


METHODS: dict[str, Handler] = {
    **{name: handler for name, handler in ndarray.METHODS.items() if name not in ("dot", "squeeze", "transpose")},
    "astype": lambda w, number, dtype: operators.cast(w, number, numpy_type(dtype)),
    "copy": lambda w, number: number,
    "item": operators.item,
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


_CLASSES = "isnan isinf isfinite"

ON_SCALARS: dict[object, Handler] = {
    **{getattr(math, name): partial(_of_one, name) for name in f"{SAME_NAME} erf erfc".split()},
    **{getattr(math, name): partial(_of_two, name) for name in ("atan2", "copysign", "fmod")},
    **{getattr(math, name): partial(floats.classify, name) for name in _CLASSES.split()},
    **dict.fromkeys((int, math.trunc), partial(_whole, "trunc")),
    round: partial(_whole, "roundeven"),
    math.floor: partial(_whole, "floor"),
    math.ceil: partial(_whole, "ceil"),
    float: floats.of,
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
    **ndarray.FUNCTIONS,
    **{method: method for method in (*METHODS.values(), *ndarray.METHODS.values())},  # These come as bound methods.
    **{np.dtype(code).type: partial(creation.scalar_type, numpy_type(code)) for code in "?bhilqBHILQefd"},
    prelude.require: _require,
    abs: _abs,
    bool: operators.truth,
    len: _len,
    operator.index: operators.integer,
    list: partial(_as_tuple, FrozenList),
    tuple: partial(_as_tuple, tuple),
    range: _range,
    gpu.prange: _prange,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    min: partial(_extreme, np.less),
    max: partial(_extreme, np.greater),
}

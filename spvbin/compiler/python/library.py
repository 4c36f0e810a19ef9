"""The functions of Python, `math`, NumPy and `spvbin.gpu` that a kernel may call. `prelude` has some more."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from spvbin import gpu
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import I1, INDEX
from spvbin.compiler.python import arithmetic, arrays, control, indices, sequences
from spvbin.compiler.python.values import (
    BOOL,
    FLOAT,
    INT,
    LONG,
    ArrayView,
    Index,
    Kind,
    LazySequence,
    Number,
    PythonRange,
    Scalar,
    Truth,
    describe,
    kind_of,
    reach_of,
    scalar,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

Handler = TypeVar("Handler", bound=Callable[..., object])

HANDLERS: dict[object, Callable[..., object]] = {}
"""Each takes the writer, and then the arguments of the call."""

_PURE: list[object] = [abs, all, any, bool, divmod, float, int, max, min, pow, round, sum]
_PURE += [np.array, np.clip, np.dtype, np.finfo, np.iinfo]


def is_pure(function: object) -> bool:
    """Whether a call with constant arguments is a constant, which Python itself can compute."""
    is_type = isinstance(function, type) and issubclass(function, np.generic)
    owner = getattr(function, "__self__", None)
    is_listed = any(function is pure for pure in _PURE)
    return is_type or is_listed or owner is math or isinstance(owner, np.generic) or isinstance(function, np.ufunc)


def _implements(function: object) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS[function] = handler
        return handler

    return register


@_implements(range)
def _range(w: Writer, first: object, stop: object = None, step: object = 1, /) -> PythonRange:
    start, stop = (0, first) if stop is None else (first, stop)
    # A start far past the stop, as in `range(i * i, n, i)`, must not wrap around to before it.
    saturate = kind_of(scalar(start)) == LONG and kind_of(scalar(stop)) != LONG
    return PythonRange(indices.index(w, start, saturate=saturate), indices.index(w, stop), indices.index(w, step))


@_implements(len)
def _len(w: Writer, sized: object, /) -> Index:
    return len(sized) if isinstance(sized, str | bytes | dict) else sequences.series(w, sized).length


@_implements(enumerate)
def _enumerate(w: Writer, iterable: object, start: object = 0) -> LazySequence:
    items, first = sequences.series(w, iterable), indices.index(w, start)
    return LazySequence(items.length, lambda at: (indices.add(w, at, first), items.item(at)))


@_implements(zip)
def _zip(w: Writer, first: object, /, *others: object, strict: object = False) -> LazySequence:
    columns = [sequences.series(w, iterable) for iterable in (first, *others)]
    if w.checks and w.truth(strict) is True:
        for column in columns[1:]:
            same = w.cmpi("eq", w.convert(columns[0].length, INT), w.convert(column.length, INT))
            w.checks.assertion(w, Number(same, BOOL), "the arguments of zip() differ in length")
    length = reduce(partial(indices.minimum, w), (column.length for column in columns))
    return LazySequence(length, lambda at: tuple(column.item(at) for column in columns))


@_implements(reversed)
def _reversed(w: Writer, sequence: object, /) -> LazySequence:
    items = sequences.series(w, sequence)
    last = indices.subtract(w, items.length, 1)
    return LazySequence(items.length, lambda at: items.item(indices.subtract(w, last, at)))


@_implements(bool)
def _bool(w: Writer, thing: object, /) -> Truth:
    return w.truth(thing)


@_implements(float)
def _float(w: Writer, number: object, /) -> Number:
    return w.cast(scalar(number), FLOAT)


@_implements(math.trunc)
@_implements(int)
def _int(w: Writer, thing: object, /) -> Number:
    number = scalar(thing)
    kind = kind_of(number)
    if kind == LONG or kind.holds(indices.GREATEST + 1):
        return w.cast(number, LONG)
    if kind.is_float and w.widens:
        return replace(w.cast(number, LONG), low=w.convert(number, INT))
    result = w.cast(number, INT)
    if not (kind.is_signed or kind.is_float):
        w.order(0, result)
    return result if kind.is_float or kind == INT else replace(result, reach=reach_of(number))


def _rounded(name: str, w: Writer, thing: object, /) -> Number:
    kind = kind_of(number := scalar(thing))
    return _int(w, _math(name, w, kind, number) if kind.is_float else number)


def _extreme(ufunc: np.ufunc, w: Writer, first: object, /, *others: object) -> object:
    """Python keeps the earlier operand unless the later is strictly beyond it, so a NaN wins only from the front."""
    best: Any = scalar(first)
    for other in map(scalar, others):
        if kind_of(best) == kind_of(other) == INT:
            extreme = indices.minimum if ufunc is np.less else indices.maximum
            reach = max(reach_of(best), reach_of(other))
            best = extreme(w, indices.index(w, best), indices.index(w, other))
            best = replace(best, reach=reach) if isinstance(best, Number) else best
        else:
            beyond = arithmetic.compare(w, ufunc, other, best)
            best = control.choose(w, beyond, partial(scalar, other), partial(scalar, best))
    return best


def _math(name: str, w: Writer, kind: Kind, *operands: Scalar) -> Number:
    values = [w.convert(operand, kind) for operand in operands]
    if name in ("isnan", "isinf", "isfinite"):
        return Number(w.value(f"math.{name}", values, I1), Kind(BOOL.dtype, kind.weak))
    return Number(w.arith("remf", *values) if name == "fmod" else w.value(f"math.{name}", values), kind)


def _math_function(name: str, w: Writer, x: object, /) -> Number:
    return _math(name, w, FLOAT, scalar(x))


def _math_function_of_two(name: str, w: Writer, x: object, y: object, /) -> Number:
    return _math(name, w, FLOAT, scalar(x), scalar(y))


@_implements(math.log)
def _log(w: Writer, x: object, base: object = None, /) -> Number:
    result = _math_function("log", w, x)
    return result if base is None else arithmetic.binary(w, np.divide, result, _math_function("log", w, base))


def _ufunc(ufunc: np.ufunc, w: Writer, /, *arguments: object) -> Number:
    if len(arguments) != ufunc.nin:
        raise SpvbinError(f"np.{ufunc.__name__}() takes {ufunc.nin} arguments here, and no `out`")
    operands = [scalar(argument) for argument in arguments]
    if ufunc in arithmetic.COMPARISONS:
        return w.cast(arithmetic.compare(w, ufunc, *operands), Kind(BOOL.dtype))
    kind = arithmetic.numpy_kind(ufunc, *operands)
    if ufunc in arithmetic.UNARY:
        return arithmetic.unary(w, ufunc, w.cast(operands[0], kind))
    if ufunc in arithmetic.BINARY:
        return arithmetic.apply(w, ufunc, operands[0], operands[1], kind)
    if ufunc in (np.floor, np.ceil, np.trunc) and not kind.is_float:
        return w.cast(operands[0], kind)
    return _math(_NUMPY_MATH[ufunc], w, kind if kind.is_float else Kind.of(np.float32), *operands)


def _cast(dtype: type, w: Writer, number: object, /) -> Number:
    return w.cast(scalar(number), Kind.of(dtype))


def _view(w: Writer, number: Number, dtype: object) -> Number:
    kind = Kind.of(dtype)
    if kind.dtype.itemsize != number.kind.dtype.itemsize or kind.is_bool or number.kind.is_bool:
        raise SpvbinError(f"view() needs two numeric types of one size, not {number.kind} and {kind}")
    type = w.type_of(kind)
    return Number(number.value if number.value.type == type else w.value("arith.bitcast", [number.value], type), kind)


METHODS: dict[str, Callable[..., object]] = {
    "astype": lambda w, number, dtype: w.cast(number, Kind.of(dtype)),
    "item": lambda w, number: HANDLERS[{"b": bool, "f": float}.get(number.kind.dtype.kind, int)](w, number),
    "view": _view,
}
"""Those of a NumPy scalar. Each takes the writer, the scalar, and the arguments of the call."""


@_implements(np.empty)
def _empty(w: Writer, shape: object, dtype: object = float) -> ArrayView:
    return arrays.allocate(w, shape, Kind.of(dtype), Space.PRIVATE)


@_implements(np.full)
def _full(w: Writer, shape: object, fill_value: object, dtype: object = None) -> ArrayView:
    kind = kind_of(scalar(fill_value))
    array = _empty(w, shape, (np.int64 if kind == INT else kind.dtype) if dtype is None else dtype)
    arrays.store(w, array, fill_value)
    return array


def _filled(number: int, w: Writer, shape: object, dtype: object = float) -> ArrayView:
    return _full(w, shape, number, dtype)


def _workgroup_size(w: Writer) -> tuple[int, int, int]:
    if w.workgroup_size is None:
        raise SpvbinError("this is for the explicit style; write @spvbin.kernel(workgroup_size=64), with your size")
    return w.workgroup_size


def _axis(w: Writer, axis: object) -> int:
    _workgroup_size(w)
    if not (isinstance(axis, int) and 0 <= axis < 3):
        raise SpvbinError("the axis must be a constant: 0, 1 or 2")
    return axis


def _grid_number(name: str, least: int, w: Writer, axis: object = 0) -> Number:
    number = Number(w.value(name, [], INDEX, dimension="xyz"[_axis(w, axis)]), INT)
    w.order(least, number)
    return number


@_implements(gpu.local_id)
def _local_id(w: Writer, axis: object = 0) -> Number:
    number = _grid_number("gpu.thread_id", 0, w, axis)
    w.order(number, _group_size(w, axis), 1)
    return number


@_implements(gpu.group_size)
def _group_size(w: Writer, axis: object = 0) -> int:
    return _workgroup_size(w)[_axis(w, axis)]


@_implements(gpu.shared)
def _shared(w: Writer, shape: object, dtype: object) -> ArrayView:
    _workgroup_size(w)
    return arrays.allocate(w, shape, Kind.of(dtype), Space.WORKGROUP)


@_implements(gpu.barrier)
def _barrier(w: Writer) -> None:
    _workgroup_size(w)
    w.op("gpu.barrier")


def _atomic_element(w: Writer, array: object, index: object, *, floats: bool) -> ArrayView:
    if not isinstance(array, ArrayView) or any(m.memref.typed(MemRefType).space is Space.IMAGE for m in array.memories):
        raise SpvbinError("an atomic takes an array that is no image, an index and a value: (counts, i, 1)")
    kind = array.kind
    if kind.dtype.itemsize < 4 or (kind.is_float and not floats):
        raise SpvbinError(f"this atomic needs 32-bit or 64-bit {'numbers' if floats else 'integers'}, not {kind}")
    element = arrays.view(w, array, index)
    if element.shape:
        raise SpvbinError(f"the index must pick one element of {describe(array)}; give a tuple of integers")
    return element


def _atomic(names: dict[str, str], w: Writer, array: object, index: object, value: object) -> Number:
    element = _atomic_element(w, array, index, floats="f" in names)
    return arrays.atomic(w, element, names[element.kind.dtype.kind], scalar(value))


@_implements(gpu.atomic_compare_exchange)
def _compare_exchange(w: Writer, array: object, index: object, expected: object, value: object) -> Number:
    return arrays.compare_exchange(w, _atomic_element(w, array, index, floats=False), scalar(expected), scalar(value))


_SAME_NAME = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh isnan isinf isfinite"
_INVERSES = "asin acos atan asinh acosh atanh"
_NUMPY_MATH: dict[np.ufunc, str] = {
    **{getattr(np, name): name for name in f"{_SAME_NAME} {_INVERSES} atan2 log floor ceil trunc copysign".split()},
    np.fabs: "absf",
    np.rint: "roundeven",
}
_UFUNCS = [*_NUMPY_MATH, *arithmetic.UNARY, *arithmetic.BINARY, *arithmetic.COMPARISONS]
_ATOMICS: dict[object, dict[str, str]] = {
    gpu.atomic_add: {"i": "addi", "u": "addi", "f": "addf"},
    gpu.atomic_min: {"i": "mins", "u": "minu", "f": "minimumf"},
    gpu.atomic_max: {"i": "maxs", "u": "maxu", "f": "maximumf"},
    gpu.atomic_and: dict.fromkeys("iu", "andi"),
    gpu.atomic_or: dict.fromkeys("iu", "ori"),
    gpu.atomic_xor: dict.fromkeys("iu", "xori"),
    gpu.atomic_exchange: dict.fromkeys("iuf", "assign"),
}
"""MLIR's name for each, by the kind of dtype."""

HANDLERS |= {
    **{method: method for method in METHODS.values()},  # A call reaches these as bound methods.
    **{getattr(math, name): partial(_math_function, name) for name in f"{_SAME_NAME} {_INVERSES} erf erfc".split()},
    **{getattr(math, name): partial(_math_function_of_two, name) for name in ("atan2", "copysign", "fmod")},
    **{ufunc: partial(_ufunc, ufunc) for ufunc in _UFUNCS},
    **{np.dtype(code).type: partial(_cast, np.dtype(code).type) for code in "?bhilqBHILQefd"},
    **{function: partial(_atomic, names) for function, names in _ATOMICS.items()},
    abs: lambda w, number, /: arithmetic.unary(w, np.absolute, w.cast(scalar(number), kind_of(number))),
    min: partial(_extreme, np.less),
    max: partial(_extreme, np.greater),
    round: partial(_rounded, "roundeven"),
    math.floor: partial(_rounded, "floor"),
    math.ceil: partial(_rounded, "ceil"),
    math.fabs: partial(_math_function, "absf"),
    math.pow: lambda w, x, y, /: arithmetic.apply(w, np.power, scalar(x), scalar(y), FLOAT),
    np.zeros: partial(_filled, 0),
    np.ones: partial(_filled, 1),
    gpu.global_id: partial(_grid_number, "gpu.global_id", 0),
    gpu.group_id: partial(_grid_number, "gpu.block_id", 0),
    gpu.group_count: partial(_grid_number, "gpu.grid_dim", 1),
}
if hasattr(math, "fma"):  # Since Python 3.13.
    HANDLERS[math.fma] = lambda w, x, y, z, /: _math("fma", w, FLOAT, scalar(x), scalar(y), scalar(z))

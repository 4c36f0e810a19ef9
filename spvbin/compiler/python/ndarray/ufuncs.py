"""What NumPy's ufuncs do to one element."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from spvbin.abi.types import I1
from spvbin.compiler.ir.terms import Term, where
from spvbin.compiler.python import arithmetic
from spvbin.compiler.python.arithmetic import NUMPY_BOOL
from spvbin.compiler.python.kinds import SINGLE, Kind
from spvbin.compiler.python.values import Number, Scalar
from spvbin.compiler.python.writer import Writer

_CLASSES = "isnan isinf isfinite"
SAME_NAME = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
"""The functions that NumPy, `math` and MLIR all call by these names."""


def _math(name: str) -> Callable[..., Term]:
    return lambda x, *others: x.math(name, *others)


def _scaled(factor: float) -> Callable[..., Term]:
    return lambda x: x * factor


def _sign(x: Term) -> Term:
    return where(x > 0, 1, where(x < 0, -1, where(x.is_nan, x, 0)))


def _logaddexp(x: Term, y: Term) -> Term:
    return where(x.equals(y), x + math.log(2), x.arith("maximumf", y) + (-abs(x - y)).math("exp").math("log1p"))


_ON_FLOATS: dict[np.ufunc, Callable[..., Term]] = {
    **{getattr(np, name): _math(name) for name in f"{SAME_NAME} atan2 log floor ceil trunc copysign".split()},
    **dict.fromkeys((np.degrees, np.rad2deg), _scaled(180 / math.pi)),
    **dict.fromkeys((np.radians, np.deg2rad), _scaled(math.pi / 180)),
    np.fabs: _math("absf"),
    np.rint: _math("roundeven"),
    np.float_power: _math("powf"),
    np.heaviside: lambda x, at_zero: where(x.equals(0), at_zero, _sign(x).arith("maximumf", 0)),
    np.logaddexp: _logaddexp,
}


def _float_function(ufunc: np.ufunc, w: Writer, kind: Kind, *operands: Scalar) -> Scalar:
    numbers = [arithmetic.cast(w, operand, kind) for operand in operands]
    if not kind.is_float:  # Rounding leaves an integer as it is.
        return numbers[0]
    return Number(_ON_FLOATS[ufunc](*(Term(w, number.value) for number in numbers)).value, kind)


def _classify(name: str, w: Writer, kind: Kind, x: Scalar) -> Scalar:
    return Number(w.value(f"math.{name}", [w.convert(x, kind if kind.is_float else SINGLE)], I1), NUMPY_BOOL)


def _binary(ufunc: np.ufunc, w: Writer, kind: Kind, x: Scalar, y: Scalar) -> Scalar:
    return (arithmetic.compare if ufunc in arithmetic.COMPARISONS else arithmetic.apply)(w, ufunc, x, y, kind)


def _unary(ufunc: np.ufunc, w: Writer, kind: Kind, x: Scalar) -> Scalar:
    return arithmetic.unary(w, ufunc, arithmetic.cast(w, x, kind))


def _logical(ufunc: np.ufunc, w: Writer, kind: Kind, *operands: Scalar) -> Scalar:
    return BODIES[ufunc](w, NUMPY_BOOL, *operands)


def _signum(w: Writer, kind: Kind, x: Scalar) -> Scalar:
    term = Term(w, arithmetic.cast(w, x, kind).value)
    if kind.is_float:
        return Number(_sign(term).value, kind)
    return Number((term.arith("minsi", 1).arith("maxsi", -1) if kind.is_signed else term.arith("minui", 1)).value, kind)


def _reciprocal(w: Writer, kind: Kind, x: Scalar) -> Scalar:
    term = Term(w, arithmetic.cast(w, x, kind).value)
    is_unit = (abs(term) if kind.is_signed else term).equals(1)
    return Number((1 / term if kind.is_float else where(is_unit, term, 0)).value, kind)


_LOGICAL = {
    np.logical_and: np.bitwise_and,
    np.logical_or: np.bitwise_or,
    np.logical_xor: np.bitwise_xor,
    np.logical_not: np.invert,
}

BODIES: dict[np.ufunc, Callable[..., Scalar]] = {
    **{ufunc: partial(_float_function, ufunc) for ufunc in _ON_FLOATS},
    **{getattr(np, name): partial(_classify, name) for name in _CLASSES.split()},
    **{ufunc: partial(_binary, ufunc) for ufunc in (*arithmetic.BINARY, *arithmetic.COMPARISONS)},
    **{ufunc: partial(_unary, ufunc) for ufunc in arithmetic.UNARY},
    **{ufunc: partial(_logical, bitwise) for ufunc, bitwise in _LOGICAL.items()},
    np.conjugate: lambda w, kind, x: arithmetic.cast(w, x, kind),
    np.reciprocal: _reciprocal,
    np.sign: _signum,
    np.signbit: lambda w, kind, x: Number(Term(w, w.convert(x, kind)).sign_bit.value, NUMPY_BOOL),
    np.square: lambda w, kind, x: arithmetic.apply(w, np.multiply, x, x, kind),
}
"""Each takes the writer, the type to compute in, and the operands."""

BY_VALUE = frozenset([*arithmetic.COMPARISONS, *_LOGICAL])
"""These take any Python int, whether or not the other operand's type holds it."""

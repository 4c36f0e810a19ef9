"""Python's floats, which are doubles, and the operations that they share with NumPy's.

One operation on numbers that a `float32` holds is also done in `float32`. If its result goes straight into a `float32`,
the two agree to its rounding, and the double is dead code.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from spvbin.abi.types import F32, I1, I32, I64, INDEX
from spvbin.compiler.analysis.intervals import Interval
from spvbin.compiler.ir.terms import Term, where
from spvbin.compiler.python.comparisons import SINGLE_INTEGERS, compare, exact_single
from spvbin.compiler.python.integers import HUGE, SATURATION
from spvbin.compiler.python.kinds import BOOL, FLOAT, INT, LONG, SINGLE, around_zero
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.values import (
    Number,
    Precision,
    Saturated,
    Scalar,
    Single,
    Truth,
    kind_of,
    overflow_of,
)
from spvbin.compiler.python.writer import Writer

Formula = Callable[..., Term]

_DOMAIN_ERROR = ValueError, "math domain error"
_RANGE_ERROR = OverflowError, "math range error"
_LARGEST_EXPONENT = 709.782712893384

_OUTSIDE: dict[str, tuple[str, float]] = {
    **dict.fromkeys(("log", "log2", "log10"), ("le", 0)),
    "sqrt": ("lt", 0),
    "log1p": ("le", -1),
    "acosh": ("lt", 1),
}
_SIZE_OUTSIDE: dict[str, tuple[str, float]] = {
    **dict.fromkeys(("sin", "cos", "tan"), ("eq", math.inf)),
    **dict.fromkeys(("asin", "acos"), ("gt", 1)),
    "atanh": ("ge", 1),
}
"""How an operand, or its size, compares with a number if it is outside a function's domain."""
_GREATEST = {
    **dict.fromkeys(("exp", "expm1"), _LARGEST_EXPONENT),
    **dict.fromkeys(("sinh", "cosh"), 710.4758600739439),
    "exp2": math.nextafter(1024, 0),
}
"""A greater operand overflows."""
_EXACT = ("absf", "copysign", "fmod")


def _whole_and_rest(a: Term, b: Term) -> tuple[Term, Term]:
    """The quotient is found from the exact remainder, because `floor(a / b)` makes 10 of `1.0 // 0.1`."""
    rest = a.arith("remf", b)
    adjust = ((rest < 0) ^ (b < 0)) & rest.compare("une", 0)
    quotient = (a - rest) / b
    quotient = where(adjust, quotient - 1, quotient)
    whole = quotient.math("floor")
    whole = where(quotient - whole > 0.5, whole + 1, whole).math("copysign", a / b)
    return where(b.equals(0), a / b, whole), where(adjust, rest + b, rest).math("copysign", b)


def _power(a: Term, b: Term) -> Term:
    if b.constant == 0.5:
        return where(a.equals(-math.inf), math.inf, abs(a.math("sqrt")))
    return a * a if b.constant == 2 else a.math("powf", b)


def hypot(*coordinates: Term) -> Term:
    """Scaled by a power of two, which keeps the squares in range and loses nothing."""
    largest = reduce(lambda a, b: a.arith("maxnumf", b), map(abs, coordinates))
    far = 2.0 ** {16: 6, 32: 80, 64: 600}[largest.width]
    scale = where(largest > math.sqrt(far), 1 / far, where(largest < 1 / math.sqrt(far), far, largest.like(1)))
    total = reduce(lambda a, b: a + b, ((x * scale) * (x * scale) for x in coordinates))
    return where(largest.equals(math.inf), largest, total.math("sqrt") / scale)


OPERATIONS: dict[np.ufunc, Formula] = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.divide: lambda a, b: a / b,
    np.floor_divide: lambda a, b: _whole_and_rest(a, b)[0],
    np.remainder: lambda a, b: _whole_and_rest(a, b)[1],
    np.power: _power,
    np.minimum: lambda a, b: a.arith("minimumf", b),
    np.maximum: lambda a, b: a.arith("maximumf", b),
    np.fmin: lambda a, b: a.arith("minnumf", b),
    np.fmax: lambda a, b: a.arith("maxnumf", b),
    np.fmod: lambda a, b: a.arith("remf", b),
    np.hypot: lambda a, b: hypot(a.widened(), b.widened()).to(a.scalar),
}


def of(w: Writer, number: Scalar) -> Number:
    """`float(number)`."""
    if isinstance(number, Number) and number.kind == FLOAT:
        return number
    value, single = w.convert(number, FLOAT), None
    if exact := exact_single(w, number):
        single = Single(exact, Precision.EXACT)
    elif not kind_of(number).is_float and isinstance(number, Number):
        is_exact = w.fits(number, SINGLE_INTEGERS, Purpose.SPEED)
        single = Single(w.convert(number, SINGLE), Precision.EXACT if is_exact else Precision.OPERAND)
    elif not isinstance(number, Number) and 2.0**-100 < abs(float(number)) < 2.0**100:
        single = Single(w.convert(number, SINGLE), Precision.OPERAND)
    return Number(value, FLOAT, single=None if value.type == F32 else single)


def computed(
    w: Writer, formula: Formula, *operands: Scalar, needs: Precision = Precision.EXACT, is_exact: bool = False
) -> Number:
    """A formula on Python floats. It is also done in `float32` if the operands have the precision that it `needs`."""
    numbers = [of(w, operand) for operand in operands]
    value = formula(*(Term(w, number.value) for number in numbers)).value
    needs = Precision.EXACT if w.is_strict and needs is Precision.OPERAND else needs
    singles = [number.single for number in numbers if number.single and number.single.precision >= needs]
    if len(singles) < len(numbers) or (w.preconditions.is_call and w.host.known[value] and not is_exact):
        return Number(value, FLOAT)
    precision = min(single.precision for single in singles) if is_exact else Precision.RESULT
    return Number(value, FLOAT, single=Single(formula(*(Term(w, single.value) for single in singles)).value, precision))


def negate(w: Writer, number: Scalar) -> Number:
    return computed(w, Term.__neg__, number, needs=Precision.RESULT, is_exact=True)


def absolute(w: Writer, number: Scalar) -> Number:
    return computed(w, abs, number, needs=Precision.RESULT, is_exact=True)


def binary(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar) -> Number:
    if ufunc is np.power:
        return power(w, left, right, ZeroDivisionError)
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        if right == 0:
            w.fail(ZeroDivisionError, "division by zero")
        elif w.checks and not (kind_of(right).is_integer and w.ordered(1, right)):
            w.require(compare(w, "ne", right, 0), ZeroDivisionError, "division by zero")
    # A rounded operand does no harm unless digits cancel, and an int that was rounded is far from a small constant.
    is_benign = ufunc in (np.multiply, np.divide) or (
        ufunc in (np.add, np.subtract) and (_is_offset(left, right) or _is_offset(right, left))
    )
    return computed(w, OPERATIONS[ufunc], left, right, needs=Precision.OPERAND if is_benign else Precision.EXACT)


def _is_offset(constant: Scalar, integer: Scalar) -> bool:
    is_small = isinstance(constant, float) and abs(constant) < 2**22 and float(np.float32(constant)) == constant
    return is_small and kind_of(integer).is_integer


def power(w: Writer, base: Scalar, exponent: Scalar, error_at_zero: type[Exception]) -> Number:
    result = computed(w, _power, base, exponent)
    if not w.checks:
        return result
    is_finite = w.both(classify("isfinite", w, base), classify("isfinite", w, exponent))
    at_pole = w.both(compare(w, "eq", base, 0), compare(w, "lt", exponent, 0))
    _forbid(w, w.both(is_finite, at_pole), error_at_zero, "zero has no negative power")
    if kind_of(exponent).is_float:
        whole = computed(w, lambda x: x.math("trunc"), exponent, is_exact=True)
        is_fraction = compare(w, "ne", whole, exponent) if isinstance(exponent, Number) else bool(exponent % 1)
        is_complex = w.both(compare(w, "lt", base, 0), is_fraction)
        _forbid(w, w.both(is_finite, is_complex), ValueError, "a negative number has no fractional power")
    is_narrow = exact_single(w, base) or (kind_of(base).is_integer and not overflow_of(base))
    if isinstance(exponent, Number) or not (0 <= exponent <= 1 or (is_narrow and abs(float(exponent)) <= 6)):
        _forbid(w, w.both(is_finite, classify("isinf", w, result)), *_RANGE_ERROR)
    return result


def _forbid(w: Writer, fault: Truth, error: type[Exception], message: str) -> None:
    w.require(w.negation(fault), error, message)


def classify(name: str, w: Writer, number: Scalar) -> Truth:
    """`math.isnan`, `isinf` or `isfinite`."""
    if not (isinstance(number, Number) and number.kind.is_float):
        return bool(getattr(math, name)(0 if isinstance(number, Number | int) else number))
    return Number(w.value(f"math.{name}", [exact_single(w, number) or number.value], I1), BOOL)


def function(name: str, w: Writer, *operands: Scalar) -> Number:
    """One of the `math` module's, by its name in MLIR."""
    if w.checks:
        _check_operands(name, w, *operands)
    formula: Formula = OPERATIONS[np.fmod] if name == "fmod" else lambda x, *others: x.math(name, *others)
    needs = Precision.OPERAND if name in ("sqrt", "cbrt") else Precision.EXACT
    return computed(w, formula, *operands, needs=needs, is_exact=name in _EXACT)


def _check_operands(name: str, w: Writer, x: Scalar, *others: Scalar) -> None:
    def size() -> Scalar:
        return absolute(w, x) if isinstance(x, Number) else abs(float(x))

    if name in _OUTSIDE:
        relation, edge = _OUTSIDE[name]
        if not (kind_of(x).is_integer and w.ordered(int(edge), x, relation == "le")):
            _forbid(w, compare(w, relation, x, edge), *_DOMAIN_ERROR)
    elif name in _SIZE_OUTSIDE:
        relation, edge = _SIZE_OUTSIDE[name]
        _forbid(w, classify("isinf", w, x) if edge == math.inf else compare(w, relation, size(), edge), *_DOMAIN_ERROR)
    elif name in _GREATEST and not (kind_of(x).is_integer and name[0] == "e" and w.ordered(x, int(_GREATEST[name]))):
        is_large = compare(w, "gt", x if name.startswith("exp") else size(), _GREATEST[name])
        _forbid(w, w.both(is_large, classify("isfinite", w, x)), *_RANGE_ERROR)
    elif name == "fmod":
        is_nan = w.either(*map(partial(classify, "isnan", w), (x, *others)))
        is_undefined = w.either(classify("isinf", w, x), compare(w, "eq", others[0], 0))
        _forbid(w, w.both(is_undefined, w.negation(is_nan)), *_DOMAIN_ERROR)


def require_finite(w: Writer, number: Scalar) -> None:
    _forbid(w, classify("isnan", w, number), ValueError, "cannot convert float NaN to integer")
    _forbid(w, classify("isinf", w, number), OverflowError, "cannot convert float infinity to integer")


def to_int(w: Writer, number: Scalar, rounding: str) -> Number:
    """`rounding` is the name of a `math` operation, such as `floor`."""
    require_finite(w, number)
    whole = Term(w, exact_single(w, number) or w.convert(number, FLOAT)).math(rounding)
    single = Single(whole.value, Precision.EXACT) if whole.scalar == F32 else None
    near = whole.arith("maxnumf", -SATURATION).arith("minnumf", SATURATION).to(I32, signed=True).to(INDEX)
    saturated = Saturated(
        w.declare(Number(w.arith("ori", near.value, 0), INT, around_zero(SATURATION))).value, SATURATION
    )
    overflow = ~((whole >= -(2.0**63)) & (whole < 2.0**63))
    value, low = _low_bits(whole, 64).to(I64, signed=True), _low_bits(whole, 32).to(I32, signed=True).to(INDEX)
    return Number(value.value, LONG, HUGE, overflow.value, low.value, saturated=saturated, single=single)


def _low_bits(whole: Term, width: int) -> Term:
    """The signed integer of this width that is congruent to a whole float. Every step is exact."""
    rest = whole - (whole * 2.0**-width).math("roundeven") * 2.0**width
    return where(rest >= 2.0 ** (width - 1), -rest, rest)


def has_whole_part_within(w: Writer, number: Scalar, limits: Interval) -> Truth:
    return w.both(compare(w, "gt", number, limits.low - 1), compare(w, "lt", number, limits.high + 1))

"""Python's operators on scalars, with NumPy 2's promotion and its results at the edges."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spvbin.abi.types import I1, I32, scalar_of
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.terms import Term
from spvbin.compiler.python.indices import GREATEST, LEAST
from spvbin.compiler.python.values import (
    BOOL,
    FLOAT,
    INT,
    LARGEST_SIZE,
    LONG,
    MODEST,
    Kind,
    Number,
    Scalar,
    kind_of,
    reach_of,
    widest,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

_SMALL_STEP = 16
"""Adding no more than this to a modest number leaves it modest, so that a counter keeps to 32 bits."""

_LONGEST_PRODUCT = 32

_BITWISE: dict[np.ufunc, str] = {np.bitwise_and: "andi", np.bitwise_or: "ori", np.bitwise_xor: "xori"}
_MODULAR: dict[np.ufunc, str] = {np.add: "addi", np.subtract: "subi", np.multiply: "muli", **_BITWISE}
"""The low bits of these depend only on the low bits of their operands."""
_ON_BOOLS: dict[np.ufunc, str] = {np.add: "ori", np.multiply: "andi", np.maximum: "ori", np.minimum: "andi", **_BITWISE}
_ON_FLOATS = {
    np.add: "addf",
    np.subtract: "subf",
    np.multiply: "mulf",
    np.divide: "divf",
    np.minimum: "minimumf",
    np.maximum: "maximumf",
    np.fmin: "minnumf",
    np.fmax: "maxnumf",
    np.fmod: "remf",
}
UNARY = [np.negative, np.positive, np.invert, np.absolute]
COMPARISONS: dict[np.ufunc, str] = {
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
}


def numpy_kind(ufunc: np.ufunc, *operands: Scalar) -> Kind:
    """The type in which NumPy computes this."""
    kinds = [kind_of(operand) for operand in operands]
    given = [float if kind == FLOAT else int if kind in (INT, LONG) else kind.dtype for kind in kinds]
    try:
        return Kind(ufunc.resolve_dtypes((*given, None))[0])
    except TypeError:
        raise SpvbinError(
            f"NumPy has no {ufunc.__name__} for {' and '.join(map(str, kinds))}; convert with int() first"
        ) from None


def binary(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar) -> Number:
    """The operator that `ufunc` implements in NumPy."""
    kinds = kind_of(left), kind_of(right)
    if not all(kind.weak for kind in kinds):
        return apply(w, ufunc, left, right, numpy_kind(ufunc, left, right))
    if ufunc in (np.divide, np.floor_divide, np.remainder) and right == 0:
        raise SpvbinError("division by zero")
    if FLOAT in kinds or ufunc is np.divide or (ufunc is np.power and _is_reciprocal(w, right)):
        numpy_kind(ufunc, left, right)
        return apply(w, ufunc, left, right, FLOAT)
    if kinds == (BOOL, BOOL) and ufunc in _BITWISE:
        return apply(w, ufunc, left, right, BOOL)
    return _on_python_ints(w, ufunc, left, right)


def _is_reciprocal(w: Writer, power: Scalar) -> bool:
    """Whether a Python int to this power is a float, or at least may be taken for one."""
    if not isinstance(power, Number):
        return bool(power < 0)
    return power.kind == INT and w.ordered(power, 0) and not w.ordered(0, power)


def apply(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar, kind: Kind) -> Number:
    a, b = w.convert(left, kind), w.convert(right, kind)
    if kind.is_float:
        return Number(_on_floats(w, ufunc, a, b), kind)
    if kind.is_bool:
        return Number(w.arith(_ON_BOOLS[ufunc], a, b), kind)
    if ufunc in _MODULAR:
        has_low = kind != INT and kind.dtype.itemsize >= 4 and _has_low(left) and _has_low(right)
        low = w.arith(_MODULAR[ufunc], *_ints(w, left, right)) if has_low else None
        return Number(w.arith(_MODULAR[ufunc], a, b), kind, low)
    return Number(_ON_INTEGERS[ufunc](w, a, b, kind.is_signed), kind)


def _on_python_ints(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar) -> Number:
    if ufunc is np.left_shift and isinstance(right, int) and 0 <= right < 31:
        ufunc, right = np.multiply, 1 << right
    reach = _reach(ufunc, left, right)
    widens = w.widens and reach > GREATEST and not _surely_fits(w, ufunc, left, right)
    kind = widest([kind_of(left), kind_of(right), LONG if widens else INT])
    if kind == INT and ufunc in (np.floor_divide, np.remainder) and _natural(w, left) and _natural(w, right):
        a, b = _ints(w, left, right)
        result = Number(w.arith("remui" if ufunc is np.remainder else "divui", a, b), INT)
        if ufunc is np.floor_divide:
            w.order(Number(w.arith("muli", result.value, b), INT), Number(a, INT))
    else:
        result = apply(w, ufunc, left, right, kind)
    if kind == LONG and ufunc is np.left_shift:
        result = replace(result, low=_shift(w, "shli", *_ints(w, left, right)))
    if (bound := _bound(w, ufunc, left, right)) is not None:
        result = w.cast(result, INT)
        w.order(0, result)
        w.order(result, bound, int(ufunc is np.remainder))
        reach = min(reach, reach_of(bound))
    return replace(result, reach=min(reach, GREATEST))


def _reach(ufunc: np.ufunc, left: Scalar, right: Scalar) -> int:
    """How large the result of two INTs is expected to be."""
    a, b = reach_of(left), reach_of(right)
    match ufunc:
        case np.add | np.subtract:
            return max(a, b) if min(a, b) <= _SMALL_STEP and MODEST <= max(a, b) < LARGEST_SIZE else a + b
        case np.multiply:
            return a * b
        case np.power | np.left_shift:
            return GREATEST + 1
        case np.floor_divide:
            return a if isinstance(right, Number) else -(-a // b)
        case np.right_shift:
            return a if isinstance(right, Number) else -(-a >> b)
        case np.remainder:
            return b
    return max(a, b) if max(a, b) == MODEST else 2 ** max(a, b).bit_length() - 1


def _surely_fits(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar) -> bool:
    if ufunc not in _MODULAR or LONG in map(kind_of, (left, right)):
        return False
    result = Number(w.arith(_MODULAR[ufunc], *_ints(w, left, right)), INT)
    return w.ordered(LEAST, result) and w.ordered(result, GREATEST)


def _has_low(integer: Scalar) -> bool:
    """Whether its low half is at hand as an `index`, about which more can be proved."""
    return not isinstance(integer, Number) or integer.kind.weak or integer.low is not None


def _ints(w: Writer, left: Scalar, right: Scalar) -> list[Value]:
    """The low halves."""
    return [w.convert(n, INT) if isinstance(n, Number) else w.constant(int(n)) for n in (left, right)]


def _natural(w: Writer, number: Scalar) -> bool:
    """Whether this is an INT that cannot be negative."""
    return isinstance(number, Number | int) and kind_of(number) == INT and w.ordered(0, number)


def _bound(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar) -> Number | int | None:
    """An INT such that the result lies between zero and it."""
    limits: dict[np.ufunc, list[Scalar]] = {
        np.remainder: [right],
        np.bitwise_and: [right, left],
        np.floor_divide: [left] if _natural(w, right) else [],
        np.right_shift: [left],
    }
    return next((n for n in limits.get(ufunc, []) if isinstance(n, Number | int) and _natural(w, n)), None)


def _divisor(w: Writer, b: Value, signed: bool) -> tuple[Value, Value | None]:
    """`b`, but 1 where SPIR-V may leave the division undefined, and whether that is so."""
    if (constant_of(b) or 0) > 0:
        return b, None
    risky = w.cmpi("ule", w.arith("addi", b, 1), 1) if signed else w.cmpi("eq", b, 0)
    return w.select(risky, w.constant(1, b.type), b), risky


def _floor_divide(w: Writer, a: Value, b: Value, signed: bool) -> Value:
    divisor, risky = _divisor(w, b, signed)
    quotient = w.arith("floordivsi" if signed else "divui", a, divisor)
    # NumPy gives 0 for a divisor of 0 and negates for -1, as multiplying does.
    return w.select(risky, w.arith("muli", a, b), quotient) if risky else quotient


def _remainder(w: Writer, a: Value, b: Value, signed: bool) -> Value:
    divisor, risky = _divisor(w, b, signed)
    if not risky and constant_of(b).bit_count() == 1:
        return w.arith("andi", a, constant_of(b) - 1)
    if not signed:
        return w.arith("remui", a, divisor)
    return w.arith("subi", a, w.arith("muli", w.arith("floordivsi", a, divisor), divisor))


def _shift(w: Writer, name: str, a: Value, b: Value) -> Value:
    """In NumPy a count that is negative or too large shifts everything out."""
    last = scalar_of(a.type).width - 1
    if constant_of(b) in range(last + 1):
        return w.arith(name, a, b)
    shifted = w.arith(name, a, w.arith("minui", b, last))
    return shifted if name == "shrsi" else w.select(w.cmpi("ule", b, last), shifted, 0)


def _power(w: Writer, base: Value, exponent: Value, signed: bool) -> Value:
    if signed and (constant_of(exponent) or 0) < 0:
        raise SpvbinError("an integer has no negative power; convert it to a float first")
    if not signed:  # `math.ipowi` reads the top bit as a sign. Moving it down one leaves the power's low bits alone.
        sign_bit, bits = 2 ** scalar_of(base.type).width // 2, Term(w, exponent)
        exponent = (bits & sign_bit - 1 | bits >> 1 & sign_bit // 2).value
    return w.value("math.ipowi", [base, exponent])


def _by_sign(if_signed: str, if_unsigned: str) -> Callable[[Writer, Value, Value, bool], Value]:
    return lambda w, a, b, signed: w.arith(if_signed if signed else if_unsigned, a, b)


_ON_INTEGERS: dict[np.ufunc, Callable[[Writer, Value, Value, bool], Value]] = {
    np.floor_divide: _floor_divide,
    np.remainder: _remainder,
    np.fmod: lambda w, a, b, signed: w.arith("remsi" if signed else "remui", a, _divisor(w, b, signed)[0]),
    np.left_shift: lambda w, a, b, signed: _shift(w, "shli", a, b),
    np.right_shift: lambda w, a, b, signed: _shift(w, "shrsi" if signed else "shrui", a, b),
    np.power: _power,
    **dict.fromkeys([np.minimum, np.fmin], _by_sign("minsi", "minui")),
    **dict.fromkeys([np.maximum, np.fmax], _by_sign("maxsi", "maxui")),
}

BINARY = {*_MODULAR, *_ON_INTEGERS, *_ON_FLOATS}


def _on_floats(w: Writer, ufunc: np.ufunc, a: Value, b: Value) -> Value:
    if ufunc in _ON_FLOATS:
        return w.arith(_ON_FLOATS[ufunc], a, b)
    if ufunc is not np.power:
        return _float_divmod(w, a, b)[ufunc is np.remainder]
    power = constant_of(b)
    if power == 2:
        return w.arith("mulf", a, a)
    if power in range(-_LONGEST_PRODUCT, _LONGEST_PRODUCT + 1):
        return w.value("math.fpowi", [a, w.constant(power, I32)])
    return w.value("math.sqrt", [a]) if power == 0.5 else w.value("math.powf", [a, b])


def _float_divmod(w: Writer, a: Value, b: Value) -> tuple[Value, Value]:
    """The quotient is found from the exact remainder, because `floor(a / b)` makes 10 of `1.0 // 0.1`."""
    rest = w.arith("remf", a, b)
    quotient = w.value("math.roundeven", [w.arith("divf", w.arith("subf", a, rest), b)])
    opposed = w.arith("xori", w.cmpf("olt", rest, 0), w.cmpf("olt", b, 0))
    adjust = w.arith("andi", opposed, w.cmpf("une", rest, 0))
    rest = w.value("math.copysign", [w.select(adjust, w.arith("addf", rest, b), rest), b])
    return w.select(adjust, w.arith("subf", quotient, 1), quotient), rest


def compare(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar) -> Number:
    kinds = kind_of(left), kind_of(right)
    weak = all(kind.weak for kind in kinds)
    name = COMPARISONS[ufunc]
    if any(kind.is_float for kind in kinds):
        kind = FLOAT if weak else numpy_kind(ufunc, left, right)
        value = w.cmpf("une" if name == "ne" else f"o{name}", w.convert(left, kind), w.convert(right, kind))
    else:
        value = _compare_integers(w, ufunc, left, right)
    return Number(value, Kind(BOOL.dtype, weak))


def _compare_integers(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar) -> Value:
    """Integers compare by value, whatever their types."""
    (low, high), (other_low, other_high) = _span(left), _span(right)
    if high < other_low or other_high < low:
        return w.constant(bool(ufunc(0, 1) if high < other_low else ufunc(1, 0)), I1)
    kinds = [kind_of(operand) for operand in (left, right) if isinstance(operand, Number)]
    least, greatest = min(low, other_low), max(high, other_high)
    kind = next((k for k in (*kinds, INT, LONG) if k.holds(least) and k.holds(greatest)), Kind.of(np.uint64))
    name = COMPARISONS[ufunc]
    predicate = name if name in ("eq", "ne") else ("s" if kind.is_signed else "u") + name
    a, b = w.convert(left, kind), w.convert(right, kind)
    result = w.cmpi(predicate, a, b)
    if kind.holds(least):
        return result
    # No type holds both a uint64 and a negative number.
    signed, outcome = (a, ufunc(0, 1)) if low < 0 else (b, ufunc(1, 0))
    return w.select(w.cmpi("sge", signed, 0), result, bool(outcome))


def _span(integer: Scalar) -> tuple[int, int]:
    if not isinstance(integer, Number):
        return int(integer), int(integer)
    return (0, 1) if integer.kind.is_bool else (np.iinfo(integer.kind.dtype).min, np.iinfo(integer.kind.dtype).max)


def unary(w: Writer, ufunc: np.ufunc, operand: Number) -> Number:
    """`-`, `+`, `~` or `abs`."""
    kind = numpy_kind(ufunc, 0 if operand.kind == BOOL else operand)
    number = w.cast(operand, widest([operand.kind, INT]) if operand.kind.weak else kind)
    if ufunc is np.positive or (ufunc is np.absolute and not (kind.is_signed or kind.is_float)):
        return number
    if kind.is_float:
        return Number(w.value("arith.negf" if ufunc is np.negative else "math.absf", [number.value]), number.kind)
    if ufunc is np.invert:
        return Number(w.arith("xori", number.value, -1), number.kind, reach=number.reach)
    if number.kind == INT and number.reach >= GREATEST and w.widens:  # The least integer has no opposite.
        number = w.cast(number, LONG)
    if ufunc is np.negative:
        return binary(w, np.subtract, 0, number)
    result = Number(w.value("math.absi", [number.value]), number.kind, reach=number.reach)
    if result.kind == INT:
        w.order(0, result)
    return result

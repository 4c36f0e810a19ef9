"""Operators on scalars of known types: NumPy 2's promotion, its conversions, and its results at the edges."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from spvbin.compiler.ir.terms import Term, where
from spvbin.compiler.python import comparisons, floats, integers
from spvbin.compiler.python.checks import Refusal
from spvbin.compiler.python.kinds import BOOL, FLOAT, INT, Kind, clipped
from spvbin.compiler.python.values import Integer, Number, Scalar, Truth, kind_of, span_of
from spvbin.compiler.python.writer import Writer

NUMPY_BOOL = Kind(BOOL.dtype)

UNARY = [np.negative, np.positive, np.invert, np.absolute]
COMPARISONS: dict[np.ufunc, str] = {
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
}

_BITWISE: dict[np.ufunc, str] = {np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor"}
_ON_BOOLS: dict[np.ufunc, str] = {
    **dict.fromkeys((np.add, np.maximum, np.fmax), "or"),
    **dict.fromkeys((np.multiply, np.minimum, np.fmin), "and"),
    **_BITWISE,
}
_ON_PYTHON_INTS: dict[np.ufunc, Callable[[Writer, Integer, Integer], Integer]] = {
    np.add: integers.add,
    np.subtract: integers.subtract,
    np.multiply: integers.multiply,
    np.floor_divide: integers.floor_divide,
    np.remainder: integers.remainder,
    np.left_shift: integers.shift_left,
    np.right_shift: integers.shift_right,
    np.power: integers.power,
    **{ufunc: partial(integers.bitwise, name) for ufunc, name in _BITWISE.items()},
}


def numpy_kind(ufunc: np.ufunc, *operands: Scalar) -> Kind:
    """The type in which NumPy computes this."""
    kinds = [kind_of(operand).python_type for operand in operands]
    given = [float if kind == FLOAT else int if kind == INT else kind.dtype for kind in kinds]
    try:
        found = ufunc.resolve_dtypes((*given, None))[0]
    except TypeError:
        raise Refusal(
            TypeError, f"NumPy has no {ufunc.__name__} for {' and '.join(map(str, kinds))}; convert with int() first"
        ) from None
    return Kind(np.dtype(found.name if found.kind in "biuf" else np.int64))


def operator_kind(ufunc: np.ufunc, left: Scalar, right: Scalar) -> Kind:
    """The type in which the operator that `ufunc` stands for is computed, with INT for any Python int."""
    kinds = kind_of(left), kind_of(right)
    if not all(kind.weak for kind in kinds):
        return numpy_kind(ufunc, left, right)
    if FLOAT in kinds or ufunc is np.divide:
        numpy_kind(ufunc, left, right)
        return FLOAT
    return BOOL if kinds == (BOOL, BOOL) and ufunc in _BITWISE else INT


def cast(w: Writer, number: Scalar, kind: Kind, *, assigning: bool = False) -> Number:
    """`np.int8(number)` or its like. A Python number must fit, and a NumPy one too if it is assigned to signed."""
    source = kind_of(number)
    if isinstance(number, Number) and source == kind:
        return number
    if kind.is_integer and (source.weak or (assigning and kind.is_signed)) and not _is_held(w, number, kind):
        return Number(w.constant(0, w.type_of(kind)), kind)
    value = w.convert(number, kind)
    if source.is_integer and INT.holds(span := span_of(number)) and kind.holds(span) and _is_traced(number):
        return Number(value, kind, span, low=w.convert(number, INT))
    return Number(value, kind)


def _is_held(w: Writer, number: Scalar, kind: Kind) -> bool:
    """Check that an integer type holds it. False if it never does."""
    if isinstance(number, Number) and not w.checks:
        return True
    if kind_of(number).is_float:
        w.require(w.negation(floats.classify("isnan", w, number)), ValueError, "cannot convert float NaN to integer")
        fits = floats.has_whole_part_within(w, number, kind.span)
    else:
        fits = comparisons.is_within(w, integers.of(w, number), kind.span)
    wider = "np.uint64, or a float" if kind.width == 64 else "a wider type, such as np.int64"
    shown = (
        "this number" if isinstance(number, Number) or (isinstance(number, int) and abs(number) > 2**128) else number
    )
    problem = f"{shown} does not fit in {kind.dtype}; convert the operands to {wider}"
    if fits is False:
        w.fail(OverflowError, problem)
    else:
        w.require(fits, OverflowError, problem)
    return fits is not False


def _is_traced(integer: Scalar) -> bool:
    """Whether it comes from counters, sizes and arguments, about which much can be proved."""
    return not isinstance(integer, Number) or integer.kind == INT or (not integer.kind.weak and bool(integer.low))


def binary(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar) -> Scalar:
    """The operator that `ufunc` stands for. The power of a Python int must not be negative."""
    kind = operator_kind(ufunc, left, right)
    if ufunc in COMPARISONS:
        return compare(w, ufunc, left, right, kind)
    if kind == FLOAT:
        return floats.binary(w, ufunc, left, right)
    if kind == INT:
        return _ON_PYTHON_INTS[ufunc](w, integers.of(w, left), integers.of(w, right))
    return apply(w, ufunc, left, right, kind)


def compare(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar, kind: Kind) -> Scalar:
    """NumPy compares integers by value too, but first converts both sides if one is a float."""
    truth: Truth
    if kind.is_float and not kind.weak:
        truth = comparisons.compare_floats(w, COMPARISONS[ufunc], w.convert(left, kind), w.convert(right, kind))
    else:
        truth = comparisons.compare(w, COMPARISONS[ufunc], left, right)
    if kind.weak:
        return truth
    return Number(truth.value, NUMPY_BOOL) if isinstance(truth, Number) else np.bool(truth)


def apply(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar, kind: Kind) -> Number:
    """NumPy's own operation, in this type."""
    first, second = cast(w, left, kind), cast(w, right, kind)
    a, b = Term(w, first.value), Term(w, second.value)
    if kind.is_float:
        return Number(floats.OPERATIONS[ufunc](a, b).value, kind)
    if kind.is_bool:
        return Number(a.arith(f"{_ON_BOOLS[ufunc]}i", b).value, kind)
    if first.low and second.low and (traced := _without_wrapping(w, ufunc, first, second)):
        return traced
    if ufunc is np.power and kind.is_signed:
        problem = "an integer has no negative power; convert it to a float first"
        if (is_natural := comparisons.compare(w, "ge", second, 0)) is False:
            w.fail(ValueError, problem)
        elif w.checks and not w.ordered(0, right):
            w.require(is_natural, ValueError, problem)
    return Number(_ON_INTEGERS[ufunc](a, b, kind.is_signed).value, kind)


def _without_wrapping(w: Writer, ufunc: np.ufunc, first: Number, second: Number) -> Number | None:
    """Where the result fits, it is that of Python's ints, and so can be a subscript that needs no check."""
    a, b = integers.of(w, first), integers.of(w, second)
    if ufunc in (np.add, np.subtract, np.multiply) or (ufunc in (np.floor_divide, np.remainder) and w.ordered(1, b)):
        result = _ON_PYTHON_INTS[ufunc](w, a, b)
        if kind_of(result) == INT and w.fits(result, first.kind.span):
            span = clipped(span_of(result), first.kind.span)
            return Number(w.convert(result, first.kind), first.kind, span, low=w.convert(result, INT))
    return None


def _divisor(b: Term, signed: bool) -> tuple[Term, Term | None]:
    """`b`, but 1 where SPIR-V may leave the division undefined, and whether that is so."""
    if (b.constant or 0) > 0:
        return b, None
    risky = (b + 1).compare("ule", 1) if signed else b.equals(0)
    return where(risky, 1, b), risky


def _floor_divide(a: Term, b: Term, signed: bool) -> Term:
    divisor, risky = _divisor(b, signed)
    quotient = a.arith("floordivsi" if signed else "divui", divisor)
    # NumPy gives 0 for a divisor of 0 and negates for -1, as multiplying does.
    return where(risky, a * b, quotient) if risky else quotient


def _remainder(a: Term, b: Term, signed: bool) -> Term:
    divisor, risky = _divisor(b, signed)
    if not risky and b.constant.bit_count() == 1:
        return a & int(b.constant) - 1
    return a - a.arith("floordivsi", divisor) * divisor if signed else a.arith("remui", divisor)


def _shift(name: str, a: Term, b: Term) -> Term:
    """In NumPy a count that is negative or too large shifts everything out."""
    if b.constant in range(a.width):
        return a.arith(name, b)
    shifted = a.arith(name, b.arith("minui", a.width - 1))
    return shifted if name == "shrsi" else where(b.compare("ult", a.width), shifted, 0)


def _power(base: Term, exponent: Term, signed: bool) -> Term:
    # `math.ipowi` reads the top bit as a sign. Moving that bit down by one leaves the power's low bits as they are.
    sign_bit = 2**base.width // 2
    return base.math("ipowi", exponent if signed else exponent & sign_bit - 1 | exponent >> 1 & sign_bit // 2)


def _by_sign(if_signed: str, if_unsigned: str) -> Callable[[Term, Term, bool], Term]:
    return lambda a, b, signed: a.arith(if_signed if signed else if_unsigned, b)


_ON_INTEGERS: dict[np.ufunc, Callable[[Term, Term, bool], Term]] = {
    **{
        ufunc: _by_sign(f"{name}i", f"{name}i")
        for ufunc, name in {np.add: "add", np.subtract: "sub", np.multiply: "mul", **_BITWISE}.items()
    },
    np.floor_divide: _floor_divide,
    np.remainder: _remainder,
    np.fmod: lambda a, b, signed: a.arith("remsi" if signed else "remui", _divisor(b, signed)[0]),
    np.left_shift: lambda a, b, signed: _shift("shli", a, b),
    np.right_shift: lambda a, b, signed: _shift("shrsi" if signed else "shrui", a, b),
    np.power: _power,
    **dict.fromkeys([np.minimum, np.fmin], _by_sign("minsi", "minui")),
    **dict.fromkeys([np.maximum, np.fmax], _by_sign("maxsi", "maxui")),
}

BINARY = {*_ON_INTEGERS, *floats.OPERATIONS}

_PYTHON_UNARY: dict[tuple[np.ufunc, Kind], Callable[..., Scalar]] = {
    (np.negative, INT): integers.negate,
    (np.invert, INT): integers.invert,
    (np.absolute, INT): integers.absolute,
    (np.negative, FLOAT): floats.negate,
    (np.absolute, FLOAT): floats.absolute,
}


def unary(w: Writer, ufunc: np.ufunc, operand: Scalar) -> Scalar:
    """`-`, `+`, `~` or `abs`."""
    operand = integers.of(w, operand) if kind_of(operand) == BOOL else operand
    kind = numpy_kind(ufunc, operand)
    if kind_of(operand).weak:
        return operand if ufunc is np.positive else _PYTHON_UNARY[ufunc, kind_of(operand).python_type](w, operand)
    number = cast(w, operand, kind)
    if ufunc is np.positive or (ufunc is np.absolute and not (kind.is_signed or kind.is_float)):
        return number
    if ufunc is np.negative and kind.is_integer:
        return apply(w, np.subtract, 0, number, kind)
    term = Term(w, number.value)
    return Number((-term if ufunc is np.negative else ~term if ufunc is np.invert else abs(term)).value, kind)

"""Python's ints, which are exact.

A result has 32 bits if its span, a proof or a precondition shows that it fits, and otherwise 64. If it may pass those
too, it carries a flag, and a use that needs more than its low bits raises OverflowError.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import F32, INDEX
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.terms import Term, where
from spvbin.compiler.python.comparisons import compare, is_within
from spvbin.compiler.python.kinds import BOOL, INT, LONG, SINGLE, UINT, ULONG, Kind, around_zero, clipped, holding, hull
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.values import (
    Drift,
    Index,
    Integer,
    Number,
    Saturated,
    Scalar,
    Truth,
    kind_of,
    saturated_of,
    span_of,
)
from spvbin.compiler.python.writer import PAST_64_BITS, Writer

HUGE = around_zero(2**200)
"""Spans grow no further. Their ends then only tell that 64 bits may be too few."""
SATURATION = 2**30

_NO_WRAP = frozenset({"nsw"})
_MAX_FACTORS = 24
_LARGEST_SHIFT = 200
_NEARBY = around_zero(2**27)
"""What may be added to a saturated int."""


def of(w: Writer, number: Scalar) -> Integer:
    """`int(number)`, for a bool or an integer."""
    if not isinstance(number, Number):
        return int(number)
    if number.kind.weak and number.kind.is_integer:
        return number
    kind = holding(span := span_of(number))
    return Number(w.convert(number, kind), kind, span)


def known_within(w: Writer, number: Integer, span: Interval, expr: AffineExpr | None = None) -> Integer:
    """The int in this span that has the same low bits, in the narrowest kind. `expr` is what it equals."""
    if not isinstance(number, Number):
        return number
    kind = holding(span)
    # The facts would read the arithmetic that gave these bits as if it had not wrapped around. `| 0` hides it.
    result = Number(w.arith("ori", w.convert(number, kind), 0), kind, span, drifts=number.drifts)
    if expr is None or not kind.is_signed:
        return w.declare(replace(result, expr=expr))
    return w.declare(result, (zero := expr - AffineExpr.of(result.value)), -zero)


def narrowed(w: Writer, number: Integer, purpose: Purpose = Purpose.WIDTH) -> Integer:
    """As an INT, if it can be shown to be one."""
    if not isinstance(number, Number) or number.kind == INT:
        return number
    if number.saturated:
        near, limits = Number(number.saturated.value, INT), around_zero(number.saturated.limit - 1)
        if w.fits(near, limits):
            return replace(near, known_span=clipped(span_of(number), limits))
    if w.fits(number, INT.span, purpose):
        return known_within(w, number, clipped(span_of(number), INT.span), w.expr(number))
    return number


def bounded(w: Writer, number: Integer, limits: Interval, problem: str) -> Integer:
    """An int that must be within the limits, or else raise OverflowError."""
    if not isinstance(number, Number):
        if not limits.holds(span_of(number)):
            w.fail(OverflowError, problem)
        return clipped(span_of(number), limits).low
    if limits.holds(span_of(number := _number(w.exact(number)))):
        return number
    passed = w.require(is_within(w, number, limits), OverflowError, problem) if w.checks else True
    span = clipped(span_of(number), limits)
    if passed is False:
        return span.low
    number = w.confined(number, span, passed)
    return number if holding(span) == number.kind else known_within(w, number, span)


def saturated(w: Writer, number: Integer, size: Index = MAX_INDEX) -> Index:
    """An INT that equals it, unless both are further from zero than `size`, on the same side."""
    if isinstance(number, Number) and number.saturated and w.fits(size, around_zero(number.saturated.limit - 1)):
        return Number(number.saturated.value, INT)
    return maximum(w, minimum(w, narrowed(w, number), MAX_INDEX), INT.span.low)


def add(w: Writer, a: Integer, b: Integer) -> Integer:
    return a if b == 0 else b if a == 0 else _ring(w, "add", a, b)


def subtract(w: Writer, a: Integer, b: Integer) -> Integer:
    return a if b == 0 else _ring(w, "sub", a, b)


def multiply(w: Writer, a: Integer, b: Integer) -> Integer:
    return 0 if 0 in (a, b) else a if b == 1 else b if a == 1 else _ring(w, "mul", a, b)


def negate(w: Writer, a: Integer) -> Integer:
    return _ring(w, "sub", 0, a)


def invert(w: Writer, a: Integer) -> Integer:
    return _ring(w, "sub", -1, a)


def absolute(w: Writer, a: Integer) -> Integer:
    if not isinstance(a, Number) or w.ordered(0, a, by_proof=True):
        return a if isinstance(a, Number) else abs(a)
    low, high = span_of(a := _number(w.exact(a)))
    span = Interval(max(0, low, -high), max(-low, high))
    if w.fits(a, around_zero(a.kind.span.high)):
        span = clipped(span, a.kind.span)
    return known_within(w, Number(w.value("math.absi", [a.value]), UINT if a.kind == INT else ULONG), span)


def _ring(w: Writer, name: str, a: Integer, b: Integer) -> Integer:
    """A sum, a difference or a product."""
    function = getattr(operator, name)
    if isinstance(a, int) and isinstance(b, int):
        return int(function(a, b))
    a, b = (narrowed(w, n) if saturated_of(n) else n for n in (a, b))
    for total, term in [(a, b)] * (name != "mul") + [(b, a)] * (name == "add"):
        if isinstance(total, Number) and total.high:
            term = term if name == "add" else negate(w, term)
            value, high = halves(w, term)
            return long_sum(w, w.arith("addi", total.value, value), w.arith("addi", total.high, high))
    ends = [function(x, y) for x in _unbounded(a) for y in _unbounded(b)]
    span = clipped(Interval(min(ends), max(ends)), HUGE)
    if a is b and name == "mul":
        span = Interval(max(span.low, 0), span.high)
    x, y = w.expr(a), w.expr(b)
    expr = None if x is None or y is None or x.size * y.size > _MAX_FACTORS else function(x, y)
    kinds = {kind_of(a), kind_of(b)}
    if kinds == {INT} and w.lies_within(expr, span, INT.span):
        value = w.value(f"arith.{name}i", [w.convert(a, INT), w.convert(b, INT)], overflowFlags=_NO_WRAP)
        # A variable that a loop counts down keeps its sign only if its span shows that.
        is_natural = span_of(a).low >= 0 > span.low and getattr(a, "drifts", None) and w.facts.proves(w.facts[value])
        result = Number(value, INT, clipped(span, Interval(0, MAX_INDEX) if is_natural else INT.span))
    else:
        w.costs += 1
        if span.low < 0 <= span.high and name == "mul" and expr is not None and w.facts.proves(expr):
            span = Interval(0, span.high)  # A loop's bound is positive inside the loop, which its span does not show.
        if not LONG.holds(span) and w.lies_within(expr, span, LONG.span):
            span = clipped(span, LONG.span)
        # A sum keeps to the signed kind if it can, so that a counter does not leave it after one step.
        is_unsigned = span.low >= 0 and (ULONG in kinds or (name == "mul" and ULONG.holds(span)))
        kind = ULONG if is_unsigned and not LONG.holds(span) else LONG
        result = _wrapping(w, f"{name}i", a, b, span, kind, expr, function)
    return replace(result, drifts=_drifts(name, a, b), saturated=_near_sum(w, name, a, b) if result.overflow else None)


def _unbounded(number: Integer) -> list[int]:
    """The ends of its span, where one that has stopped growing may be far greater still."""
    low, high = span_of(number)
    return [low << 800 if low == HUGE.low else low, high << 800 if high == HUGE.high else high]


def halves(w: Writer, number: Integer) -> tuple[Value, Value]:
    """The `value` and the `high` of a long sum that equals it."""
    if isinstance(number, Number) and number.high:
        return number.value, number.high
    value = w.convert(bounded(w, number, LONG.span, PAST_64_BITS), LONG)
    return value, w.arith("shrsi", value, 32)


def long_sum(w: Writer, value: Value, high: Value) -> Number:
    """The sum of the terms' low halves is what `high` leaves of `value`. Together they give the true high half."""
    wrapped, upper = Term(w, value), Term(w, high)
    overflow = (upper + (wrapped - (upper << 32) >> 32)).compare("ne", wrapped.arith("shrsi", 32))
    return Number(value, LONG, HUGE, overflow.value, high=high)


def _wrapping(
    w: Writer,
    name: str,
    a: Integer,
    b: Integer,
    span: Interval,
    kind: Kind,
    expr: AffineExpr | None = None,
    estimate: Callable[[Term, Term], Term] | None = None,
) -> Number:
    """An operation whose low bits follow from those of its operands. `kind` is for a result that needs 64."""
    low = w.arith(name, w.convert(a, INT), w.convert(b, INT))
    if holding(span).width == 32:
        return _number(known_within(w, Number(low, INT), span, expr))
    operands = [w.convert(n, kind) for n in (a, b)]
    if expr is not None and all(LONG.holds(each) for each in (span, span_of(a), span_of(b))):
        return Number(w.value(f"arith.{name}", operands, overflowFlags=_NO_WRAP), kind, span, low=low)
    result = Number(w.arith(name, *operands), kind, span, low=low)
    if kind.holds(span):
        return replace(_number(known_within(w, result, span)), low=low)
    if estimate:
        overflow = _differs(w, result, estimate(_rough(w, a), _rough(w, b)))
    else:  # Bitwise operations combine the signs as they do every other bit.
        signs = [w.convert(compare(w, "lt", _as_stored(n), 0), BOOL) for n in (a, b, result)]
        overflow = w.arith("xori", w.arith(name, signs[0], signs[1]), signs[2])
    return replace(result, overflow=w.convert(_any_overflow(w, Number(overflow, BOOL), a, b), BOOL))


def _as_stored(number: Integer) -> Integer:
    return Number(number.value, number.kind) if isinstance(number, Number) else number


def _rough(w: Writer, number: Integer) -> Term:
    if not isinstance(number, Number):
        return Term(w, w.constant(float(clipped(span_of(number), around_zero(2**100)).low), F32))
    return Term(w, w.convert(_as_stored(number), SINGLE))


def _differs(w: Writer, result: Number, estimate: Term) -> Value:
    """A result that has wrapped around is off by at least 2**64, which even a `float32` shows."""
    return (~(abs(estimate - _rough(w, result)) < 2.0**62)).value


def _any_overflow(w: Writer, found: Truth, *operands: Integer) -> Truth:
    for operand in operands:
        if isinstance(operand, Number) and operand.overflow:
            found = w.either(found, Number(operand.overflow, BOOL))
    return found


def _drifts(name: str, a: Integer, b: Integer) -> dict[Value, Drift]:
    """A drift always includes zero."""
    found = {}
    for base, other in [(b, a)] * (name == "add") + [(a, b)] * (name != "mul"):
        low, high = span_of(other) if name == "add" else (-end for end in reversed(span_of(other)))
        for head, drift in base.drifts.items() if isinstance(base, Number) else ():
            found[head] = Drift(drift.low + min(low, 0), drift.high + max(high, 0))
    return found


def _near_sum(w: Writer, name: str, a: Integer, b: Integer) -> Saturated | None:
    for base, other in (a, b), (b, a):
        if name != "mul" and isinstance(base, Number) and base.saturated and w.fits(other, _NEARBY):
            limit = base.saturated.limit - max(map(abs, clipped(span_of(other), _NEARBY)))
            operands = [base.saturated.value, w.convert(other, INT)][:: 1 if base is a else -1]
            if limit >= SATURATION // 2:
                return Saturated(w.value(f"arith.{name}i", operands, overflowFlags=_NO_WRAP), limit)
    return None


def bitwise(name: str, w: Writer, a: Integer, b: Integer) -> Integer:
    """`name` is `and`, `or` or `xor`."""
    if isinstance(a, int) and isinstance(b, int):
        return int(getattr(operator, f"__{name}__")(a, b))
    spans = span_of(a), span_of(b)
    size = 2 ** max((end if end >= 0 else ~end).bit_length() for span in spans for end in span)
    masks = [span.high for span in spans if span.low >= 0]
    span = Interval(0, min(masks)) if name == "and" and masks else Interval(0 if len(masks) == 2 else -size, size - 1)
    if kind_of(a) == kind_of(b) == INT:
        result = Number(w.arith(f"{name}i", w.convert(a, INT), w.convert(b, INT)), INT, span)
        limits = [w.expr(n) for n in (a, b) if name == "and" and span_of(n).low >= 0]
        return w.declare(result, *(limit - AffineExpr.of(result.value) for limit in limits if limit is not None))
    return _wrapping(w, f"{name}i", a, b, span, ULONG if span.low >= 0 and not LONG.holds(span) else LONG)


def _shift_count(w: Writer, count: Integer) -> Integer:
    if isinstance(count, int) and count < 0:
        w.fail(ValueError, "negative shift count")
    elif not w.ordered(0, count):
        w.require(compare(w, "ge", count, 0), ValueError, "negative shift count")
    return maximum(w, minimum(w, narrowed(w, count), _LARGEST_SHIFT), 0)


def shift_left(w: Writer, a: Integer, count: Integer) -> Integer:
    if not isinstance(count := _shift_count(w, count), Number):
        return multiply(w, a, 1 << count)
    least, most = span_of(count)
    most = min(most, 30) if w.ordered(count, 30) else most
    span, bits = Interval(2**least, 2**most), Term(w, count.value)
    low = where(bits < 32, bits.like(1) << (bits & 31), 0).value
    if most < 32:
        return multiply(w, a, known_within(w, Number(low, INT), span))
    wide = Term(w, w.convert(count, LONG))
    value, overflow = where(bits < 64, wide.like(1) << (wide & 63), 0).value, (bits > 63).value if most > 63 else None
    return multiply(w, a, w.declare(Number(value, ULONG if most >= 63 else LONG, span, overflow, low)))


def shift_right(w: Writer, a: Integer, count: Integer) -> Integer:
    count = _shift_count(w, count)
    if isinstance(a, int) and isinstance(count, int):
        return a >> count
    a = _storable(w, a)
    kind, ends = kind_of(a), [x >> y for x in span_of(a) for y in span_of(count)]
    value = w.convert(a, kind)
    value = w.arith("shrsi" if kind.is_signed else "shrui", value, w.convert(minimum(w, count, kind.width - 1), kind))
    if not kind.is_signed:
        value = w.select(w.convert(compare(w, "lt", count, kind.width), BOOL), value, 0)
    divisor = 1 << count if isinstance(count, int) else None
    return _quotient(w, Number(value, kind, Interval(min(ends), max(ends))), a, divisor)


def _quotient(w: Writer, result: Number, dividend: Integer, divisor: Integer | None) -> Integer:
    """Tell the facts of a quotient by a positive number."""
    result = _number(result if holding(span_of(result)) == result.kind else known_within(w, result, span_of(result)))
    whole, quotient = w.expr(dividend), AffineExpr.of(result.value)
    facts = [whole - quotient] if whole is not None and span_of(dividend).low >= 0 else []
    if whole is not None and isinstance(divisor, int):
        facts = [whole - quotient * divisor, quotient * divisor + divisor - 1 - whole]
    return w.declare(result, *facts)


def _storable(w: Writer, number: Integer) -> Integer:
    """With all of its bits in `value`."""
    if isinstance(number, Number):
        return w.exact(narrowed(w, number) if number.saturated else number)
    return bounded(w, number, hull(LONG.span, ULONG.span), PAST_64_BITS)


def _in_common(w: Writer, a: Integer, b: Integer) -> tuple[Integer, Integer, Kind]:
    """Both operands, and one kind that holds them."""
    a, b = _storable(w, a), _storable(w, b)
    if not (kind := holding(hull(span_of(a), span_of(b)))).holds(hull(span_of(a), span_of(b))):
        a, b = (bounded(w, n, LONG.span, "this int needs 64 bits and a sign; mask the other operand") for n in (a, b))
    return a, b, kind


def _natural(w: Writer, number: Integer, least: int) -> Integer:
    """The same, with a span that starts at `least` if that is certain."""
    if isinstance(number, Number) and span_of(number).low < least and w.ordered(least, number):
        return replace(number, known_span=clipped(span_of(number), Interval(least, HUGE.high)))
    return number


def _divisor(w: Writer, b: Integer) -> Integer:
    """Not zero, even after a fault."""
    problem = "integer division or modulo by zero"
    if b == 0:
        w.fail(ZeroDivisionError, problem)
    if not isinstance(b, Number):
        return b or 1
    if span_of(b := _natural(w, _storable(w, b), 1)).low > 0:
        return b
    if (passed := w.require(compare(w, "ne", b, 0), ZeroDivisionError, problem)) is not True:
        b = choose(w, passed, b, 1)
    low, high = span_of(b)
    return replace(b, known_span=Interval(1, max(high, 1))) if isinstance(b, Number) and low == 0 else b


def floor_divide(w: Writer, a: Integer, b: Integer) -> Integer:
    if (b := _divisor(w, b)) in (1, -1):
        return a if b == 1 else negate(w, a)
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    a, b, kind = _in_common(w, _natural(w, a, 0), b)
    (low, high), by = span_of(a), span_of(b)
    ends = [x // y for x in (low, high) for y in {*by, 1, -1} if y and by.low <= y <= by.high]
    span, dividend = Interval(min(ends), max(ends)), w.convert(a, kind)
    if by.low > 0:
        value = w.arith("divui" if low >= 0 else "floordivsi", dividend, w.convert(b, kind))
        return _quotient(w, Number(value, kind, span), a, b)
    # The least integer over -1 does not fit, and SPIR-V leaves it undefined.
    is_safe = kind.holds(span) or w.fits(a, around_zero(kind.span.high)) or compare(w, "ne", b, -1)
    value = w.arith("floordivsi", dividend, w.convert(choose(w, is_safe, b, 1), kind))
    quotient = known_within(w, Number(value, kind), clipped(span, kind.span))
    return quotient if is_safe is True else choose(w, is_safe, quotient, negate(w, a))


def remainder(w: Writer, a: Integer, b: Integer) -> Integer:
    if isinstance(b, int) and b > 0 and b.bit_count() == 1:
        return bitwise("and", w, a, b - 1)
    b = _divisor(w, b)
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    a, b, kind = _in_common(w, _natural(w, a, 0), b)
    (low, high), by = span_of(a), span_of(b)
    span, dividend = Interval(min(by.low + 1, 0), max(by.high - 1, 0)), w.convert(a, kind)
    if low >= 0 and by.low > 0:
        result = Number(w.arith("remui", dividend, w.convert(b, kind)), kind, Interval(0, min(span.high, high)))
    else:
        divisor = w.convert(choose(w, compare(w, "ne", b, -1), b, 1), kind)
        whole = w.arith("muli", w.arith("floordivsi", dividend, divisor), divisor)
        result = Number(w.arith("ori", w.arith("subi", dividend, whole), 0), kind, span)
    result = result if holding(span_of(result)) == kind else _number(known_within(w, result, span_of(result)))
    limit = w.expr(b) if by.low > 0 else None
    return w.declare(result, *[] if limit is None else [limit - 1 - AffineExpr.of(result.value)])


def power(w: Writer, base: Integer, exponent: Integer) -> Integer:
    """For an exponent that is not negative."""
    if isinstance(exponent, int):
        result: Integer = 1
        for bit in f"{exponent:b}":
            result = multiply(w, result, result)
            result = multiply(w, result, base) if bit == "1" else result
        return result
    if isinstance(base, int) and base > 1 and base.bit_count() == 1:
        return shift_left(w, 1, multiply(w, maximum(w, exponent, 0), base.bit_length() - 1))
    exponent = bounded(w, exponent, LONG.span, "this exponent is too large")
    most = max(1, *map(abs, span_of(base))) ** min(max(span_of(exponent).high, 0), _LARGEST_SHIFT)
    span = clipped(Interval(0 if span_of(base).low >= 0 else -most, most), HUGE)
    kind = holding(span)
    low = w.value("math.ipowi", [w.convert(n, INT) for n in (base, exponent)]) if kind_of(exponent) == INT else None
    wide = Number(w.value("math.ipowi", [w.convert(n, LONG) for n in (base, exponent)]), LONG, span, low=low)
    if kind.holds(span):
        return known_within(w, wide, span)
    overflow = Number(_differs(w, wide, _rough(w, base).math("powf", _rough(w, exponent))), BOOL)
    return replace(wide, overflow=w.convert(_any_overflow(w, overflow, base), BOOL))


def choose(w: Writer, condition: Truth, if_true: Integer, if_false: Integer) -> Integer:
    if not isinstance(condition, Number):
        return if_true if condition else if_false
    span = hull(span_of(if_true), span_of(if_false))
    kind, overflow = holding(span), None
    value, low = (w.select(condition.value, w.convert(if_true, k), w.convert(if_false, k)) for k in (kind, INT))
    if not kind.holds(span):
        flags = (w.convert(w.negation(_fits_long(w, side)), BOOL) for side in (if_true, if_false))
        overflow = w.select(condition.value, *flags)
    return w.declare(Number(value, kind, span, overflow, None if value.type == INDEX else low))


def _fits_long(w: Writer, number: Integer) -> Truth:
    return w.both(w.negation(_any_overflow(w, False, number)), is_within(w, _as_stored(number), LONG.span))


def minimum(w: Writer, a: Integer, b: Integer) -> Integer:
    return _extreme(w, min, a, b)


def maximum(w: Writer, a: Integer, b: Integer) -> Integer:
    return _extreme(w, max, a, b)


def _extreme(w: Writer, pick: Callable[..., int], a: Integer, b: Integer) -> Integer:
    name, span = pick.__name__, Interval(*map(pick, span_of(a), span_of(b)))
    for small, large in (a, b), (b, a):
        if w.ordered(small, large, by_proof=True):
            winner = small if pick is min else large
            return replace(winner, known_span=span) if isinstance(winner, Number) and winner.kind == INT else winner
    for base, other in (a, b), (b, a):
        if isinstance(base, Number) and (near := base.saturated) and w.fits(other, around_zero(near.limit - 1)):
            value = w.arith(f"{name}si", near.value, w.convert(other, INT))
            ends = clipped(span_of(other), around_zero(near.limit - 1))
            span = Interval(*map(pick, span_of(base), ends))
            if around_zero(near.limit - 1).holds(span):
                return w.declare(Number(value, INT, span))
            is_taken = compare(w, "lt" if pick is min else "gt", base, other)
            result = _number(choose(w, is_taken, base, other))
            return replace(result, known_span=span, saturated=Saturated(value, near.limit))
    a, b = (w.exact(n) for n in (a, b))
    both, span = hull(span_of(a), span_of(b)), Interval(*map(pick, span_of(a), span_of(b)))
    if not (kind := holding(both)).holds(both) or kind.width > max(kind_of(a).width, kind_of(b).width):
        is_first = w.convert(compare(w, "lt" if pick is min else "gt", a, b), BOOL)
        kind = holding(span)
        value = w.select(is_first, w.convert(a, kind), w.convert(b, kind))
    else:
        value = w.arith(f"{name}{'s' if kind.is_signed else 'u'}i", w.convert(a, kind), w.convert(b, kind))
    result = Number(value, kind, span)
    return w.declare(result) if holding(span) == kind else known_within(w, result, span, w.expr(result))


def _number(integer: Integer) -> Number:
    assert isinstance(integer, Number)
    return integer

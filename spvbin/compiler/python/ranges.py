"""Ranges, slices and subscripts, with any Python ints for their bounds."""

from __future__ import annotations

from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.python import integers, operators
from spvbin.compiler.python.comparisons import compare, is_within
from spvbin.compiler.python.integers import add, choose, floor_divide, known_within, maximum, minimum, subtract
from spvbin.compiler.python.kinds import BOOL, INT, UINT, ULONG, around_zero, clipped, holding, hull
from spvbin.compiler.python.recomputing import steps_to
from spvbin.compiler.python.values import (
    Index,
    Integer,
    Number,
    PythonRange,
    Truth,
    kind_of,
    saturated_of,
    span_of,
)
from spvbin.compiler.python.writer import Writer

_NEARBY = around_zero(2**26)
_PIECEWISE_LINEAR = {f"arith.{name}" for name in ("addi", "subi", "minsi", "maxsi", "cmpi", "select")}


def nonzero_step(w: Writer, step: Integer) -> Integer:
    """It is 1 after a fault."""
    problem = "the step must not be zero"
    if step == 0:
        w.fail(ValueError, problem)
    if not isinstance(step, Number):
        return step or 1
    if w.ordered(1, step) or w.ordered(step, -1):
        return step
    w.require(is_nonzero := compare(w, "ne", step, 0), ValueError, problem)
    return choose(w, is_nonzero, step, 1)


def _is_negative(w: Writer, number: Integer) -> Truth:
    return not w.ordered(0, number) and (w.ordered(number, -1) or compare(w, "lt", number, 0))


def length(w: Writer, bounds: PythonRange) -> Integer:
    backward = _is_negative(w, bounds.step)
    low, high = choose(w, backward, bounds.stop, bounds.start), choose(w, backward, bounds.start, bounds.stop)
    stride = maximum(w, bounds.step if backward is False else integers.absolute(w, bounds.step), 1)
    if kind_of(distance := subtract(w, high, low)) == INT or not isinstance(distance, Number):
        distance = maximum(w, distance, 0)
    else:  # Once it cannot be negative, it needs no more bits than the ends have.
        low, high = w.exact(low), w.exact(high)
        span = Interval(0, max(0, span_of(high).high - span_of(low).low))
        distance = subtract(w, maximum(w, high, low), low)
        distance = known_within(w, distance, span) if ULONG.holds(span) else maximum(w, distance, 0)
    if stride == 1:
        return distance
    if kind_of(rounded_up := add(w, distance, subtract(w, stride, 1))) == INT:
        return floor_divide(w, rounded_up, stride)
    span = Interval(0, span_of(distance).high)
    before_last = known_within(w, subtract(w, maximum(w, distance, 1), 1), span)
    return known_within(
        w, add(w, floor_divide(w, before_last, stride), integers.of(w, compare(w, "gt", distance, 0))), span
    )


def item(w: Writer, bounds: PythonRange, at: Integer) -> Integer:
    """`at` must be less than the length. The result is then between the ends, whatever the steps to it need."""
    found = add(w, bounds.start, integers.multiply(w, at, bounds.step))
    if not isinstance(found, Number):
        return found
    (start, stop), backward = map(span_of, (bounds.start, bounds.stop)), _is_negative(w, bounds.step)
    forwards = Interval(start.low, max(start.low, stop.high - 1))
    backwards = Interval(min(stop.low + 1, start.high), start.high)
    span = hull(forwards, backwards) if isinstance(backward, Number) else backwards if backward else forwards
    if found.kind != INT and holding(span := clipped(span_of(found), span)).holds(span):
        found = known_within(w, found, span, w.expr(found))
    own, end = w.expr(found), w.expr(bounds.stop)
    if own is not None and end is not None and not isinstance(backward, Number):
        w.facts.assume((own - end if backward else end - own) - 1)
    return found


def position(w: Writer, key: object, size: Index, subject: str) -> tuple[Index, Truth]:
    """Where an integer subscript points, and whether that is in bounds as far as the kernel checks."""
    written = operators.integer(w, key)
    limit = near.limit if (near := saturated_of(written)) else MAX_INDEX
    if w.checks:
        written = integers.saturated(w, written, size) if near else w.exact(written)
    if w.preconditions.is_call:
        written = integers.narrowed(w, written)
    low = written if kind_of(written) == INT else Number(w.convert(written, INT), INT)
    if isinstance(from_end := _is_negative(w, written), Number):
        # An index that is in bounds is the sum of products that gives its low bits, even if that might need more.
        is_natural = isinstance(low, Number) and not w.checks and w.facts.proves(w.facts.index_polynomial(low.value))
        from_end = False if is_natural else compare(w, "lt", low, 0)
    place = low if from_end is False else choose(w, from_end, _counted_back(w, low, size), low)
    if not w.checks or _is_inside(w, low if kind_of(written) == UINT else written, size, from_end):
        return place, True
    inside: Truth = Number(w.cmpi("ult", w.convert(place, INT), w.convert(size, INT)), BOOL)
    if kind_of(written).width > 32:
        inside = w.both(inside, is_within(w, written, INT.span))
    problem = f"index {{}} is out of bounds for {subject} with size {{}}"
    shown = (w.convert(number, INT) for number in (integers.saturated(w, written), size))
    return place, w.require(inside, IndexError, problem, *shown, limit=limit)


def _counted_back(w: Writer, at: Index, size: Index) -> Index:
    """`at + size`, which fits if `at` is negative."""
    if isinstance(at, int) and isinstance(size, int):
        return at + size
    return Number(w.arith("addi", w.convert(at, INT), w.convert(size, INT)), INT)


def _is_inside(w: Writer, written: Integer, size: Index, from_end: Truth) -> bool:
    least = 0 if from_end is False else integers.negate(w, size)
    return w.ordered(written, size, 1) and w.ordered(least, written)


def sliced(w: Writer, part: slice, size: Index) -> tuple[Index, Index, Index]:
    """The first index, the step and the length."""
    first, stop, step = (
        None if bound is None else integers.saturated(w, operators.integer(w, bound), size)
        for bound in (part.start, part.stop, part.step)
    )
    step = 1 if step is None else nonzero_step(w, step)
    backward = _is_negative(w, step)
    low = choose(w, backward, -1, 0)
    high = add(w, size, low)
    # A start past the end and a stop before the beginning leave the slice empty, clamped or not.
    is_plain = backward is False and all(at is None or _NEARBY.holds(span_of(at)) for at in (first, stop))

    def clamped(at: Index | None, if_backward: Index, if_forward: Index, *, is_start: bool) -> Index:
        if at is None:
            return choose(w, backward, if_backward, if_forward)
        if (from_end := _is_negative(w, at)) is False:
            return at if (is_plain and is_start) or w.ordered(at, high) else minimum(w, at, high)
        back = add(w, at if from_end is True else minimum(w, at, 0), size)
        back = back if (is_plain and not is_start) or w.ordered(low, back) else maximum(w, back, low)
        return choose(w, from_end, integers.narrowed(w, back), minimum(w, at, high))

    start, end = clamped(first, high, low, is_start=True), clamped(stop, low, high, is_start=False)
    if step == 1 and w.ordered(start, end):
        count = integers.narrowed(w, subtract(w, end, start))
    else:
        count = length(w, PythonRange(start, end, step))
    if step == 1 and first is not None and stop is not None and not w.preconditions.is_call:
        count = _at_most_one(w, count, first, stop)
    if backward is False and first is not None and w.ordered(0, first):
        start = first
    count = count if kind_of(count) == INT else known_within(w, count, Interval(0, MAX_INDEX))
    return start, step, _at_most_all(w, count, size)


def _at_most_all(w: Writer, count: Index, size: Index) -> Index:
    """Shows that a slice is no longer than its axis, so that the host can set memory aside for a copy of it.

    A proof here would not be enough: later passes bound only what is linear in the counters.
    """

    def is_linear(op: Operation) -> bool:
        factors = op.operands if op.name == "arith.muli" else op.operands[1:]
        return op.name in _PIECEWISE_LINEAR or any(w.host.known[factor] for factor in factors)

    if not isinstance(count, Number):
        return count
    steps = steps_to(count.value, lambda value: value in w.counters or w.host.known[value])
    if steps is not None and all(map(is_linear, steps)):
        return count
    return w.declare(Number(w.arith("minsi", count.value, w.convert(size, INT)), INT, span_of(count)))


def _at_most_one(w: Writer, count: Integer, first: Index, stop: Index) -> Integer:
    """Shows that `x[k:k + 1]` has no more than one element, whatever the sign of `k`, and so is meant to broadcast."""
    low, high = w.expr(first), w.expr(stop)
    return minimum(w, count, 1) if low is not None and high is not None and (high - low).constant == 1 else count


def from_end(w: Writer, length: Integer, at: Integer) -> Integer:
    """`length - 1 - at`, where `at` is less than the length."""
    found = subtract(w, subtract(w, length, 1), at)
    span = Interval(0, max(0, span_of(length).high - 1))
    return found if kind_of(found) == INT or not ULONG.holds(span) else known_within(w, found, span, w.expr(found))

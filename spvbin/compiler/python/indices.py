"""Arithmetic on INTs that emits nothing where the answer is known, and records what it tells about signs."""

from __future__ import annotations

import operator
from typing import SupportsIndex

from spvbin.compiler.python.values import BOOL, INT, Index, Kind, Number, Truth, describe, is_scalar, kind_of
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

LEAST, GREATEST = -(2**31), 2**31 - 1

_FOLDS = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}


def index(w: Writer, thing: object, *, saturate: bool = False) -> Index:
    """An integer as an INT. One that is too large loses its high bits, or with `saturate` becomes the nearest."""
    if not isinstance(thing, Number):
        if is_scalar(thing) and isinstance(thing, SupportsIndex) and not kind_of(thing).is_float:
            return min(max(int(thing), LEAST), GREATEST)
    elif thing.kind.is_integer or thing.kind == BOOL:
        return _narrow(w, thing, saturate)
    advice = "; divide with //, or convert with int()" if is_scalar(thing) else ""
    raise SpvbinError(f"expected an integer, not {describe(thing)}{advice}")


def _narrow(w: Writer, number: Number, saturate: bool) -> Number:
    kind = number.kind
    if saturate and kind.holds(GREATEST + 1):
        value = w.arith("minsi" if kind.is_signed else "minui", number.value, GREATEST)
        number = Number(w.arith("maxsi", value, LEAST) if kind.is_signed else value, Kind(kind.dtype))
    result = w.cast(number, INT)
    if not kind.is_signed:
        w.order(0, result)
    return result


def emit(w: Writer, name: str, left: Index, right: Index) -> Number:
    return Number(w.arith(name, w.convert(left, INT), w.convert(right, INT)), INT)


def _ring(w: Writer, name: str, left: Index, right: Index) -> Index:
    if isinstance(left, int) and isinstance(right, int):
        return (int(_FOLDS[name](left, right)) - LEAST) % 2**32 + LEAST
    return emit(w, name, left, right)


def add(w: Writer, left: Index, right: Index) -> Index:
    return left if right == 0 else right if left == 0 else _ring(w, "addi", left, right)


def subtract(w: Writer, left: Index, right: Index) -> Index:
    return left if right == 0 else _ring(w, "subi", left, right)


def multiply(w: Writer, left: Index, right: Index) -> Index:
    if 0 in (left, right):
        return 0
    return left if right == 1 else right if left == 1 else _ring(w, "muli", left, right)


def less(w: Writer, left: Index, right: Index) -> Truth:
    if w.ordered(left, right, 1):
        return True
    if w.ordered(right, left):
        return False
    return Number(w.cmpi("slt", w.convert(left, INT), w.convert(right, INT)), BOOL)


def choose(w: Writer, condition: Truth, if_true: Index, if_false: Index) -> Index:
    if not isinstance(condition, Number):
        return if_true if condition else if_false
    return Number(w.select(condition.value, w.convert(if_true, INT), w.convert(if_false, INT)), INT)


def minimum(w: Writer, left: Index, right: Index) -> Index:
    for small, large in (left, right), (right, left):
        if w.ordered(small, large):
            return small
    result = emit(w, "minsi", left, right)
    w.order(result, left)
    w.order(result, right)
    if w.ordered(0, left) and w.ordered(0, right):
        w.order(0, result)
    return result


def maximum(w: Writer, left: Index, right: Index) -> Index:
    for small, large in (left, right), (right, left):
        if w.ordered(small, large):
            return large
    result = emit(w, "maxsi", left, right)
    w.order(left, result)
    w.order(right, result)
    return result


def count(w: Writer, start: Index, stop: Index, step: Index) -> Index:
    """The length of a range. A step that is zero only at run time gives 0."""
    if step == 0:
        raise SpvbinError("the step must not be zero")
    if isinstance(step, Number):
        stuck = Number(w.cmpi("eq", step.value, 0), BOOL)
        steps = emit(w, "ceildivsi", choose(w, stuck, 0, subtract(w, stop, start)), choose(w, stuck, 1, step))
        return maximum(w, steps, 0)
    distance = maximum(w, subtract(w, stop, start) if step > 0 else subtract(w, start, stop), 0)
    if isinstance(distance, int):
        return -(-distance // abs(step))
    if abs(step) == 1:
        return distance
    steps = emit(w, "divui", add(w, distance, abs(step) - 1), abs(step))
    w.order(0, steps)
    return steps


def advance(w: Writer, start: Index, step: Index, times: Index) -> Index:
    """`start + step * times`."""
    if isinstance(step, int) and step < 0:
        return subtract(w, start, multiply(w, times, -step))
    return add(w, start, multiply(w, times, step))

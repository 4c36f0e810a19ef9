"""Compares numbers by value, as Python does, in the narrowest type that gives the right answer."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from spvbin.abi.types import F32, I64, dtype_of
from spvbin.compiler.analysis.intervals import Interval
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.terms import Term, where
from spvbin.compiler.python.kinds import BOOL, FLOAT, INT, SINGLE, UINT, ULONG, around_zero, holding, hull
from spvbin.compiler.python.values import Number, Precision, Scalar, Truth, kind_of, saturated_of, span_of
from spvbin.compiler.python.writer import Writer

SINGLE_INTEGERS = around_zero(2**24)
"""A `float32` holds each of these."""
_DOUBLE_INTEGERS = around_zero(2**53)
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def compare(w: Writer, relation: str, left: Scalar, right: Scalar) -> Truth:
    """`relation` is the name of an operator, such as `lt`."""
    if not isinstance(left, Number):
        if isinstance(right, Number):
            return compare(w, _MIRRORED[relation], right, left)
        return bool(getattr(operator, relation)(_plain(left), _plain(right)))
    if not isinstance(right, Number) and (left.kind.is_float or left.single):
        found = _with_constant(w, relation, exact_single(w, left) or left.value, _plain(right))
        if found is not None:
            return found
    is_real = left.kind.is_float or kind_of(right).is_float
    if (is_real or (left.single and getattr(right, "single", None))) and is_single(w, left) and is_single(w, right):
        return compare_floats(w, relation, w.convert(left, SINGLE), w.convert(right, SINGLE))
    return _as_doubles(w, relation, left, right) if is_real else _as_integers(w, relation, left, right)


def is_within(w: Writer, integer: Scalar, limits: Interval) -> Truth:
    return w.fits(integer, limits) or w.both(
        compare(w, "ge", integer, limits.low), compare(w, "le", integer, limits.high)
    )


def compare_floats(w: Writer, relation: str, left: Value, right: Value | float) -> Number:
    return Number(w.cmpf("une" if relation == "ne" else f"o{relation}", left, right), BOOL)


def is_single(w: Writer, number: Scalar) -> bool:
    """Whether a `float32` that equals it is at hand."""
    if not isinstance(number, Number):
        return _neighbours(_plain(number), np.float32) == (_plain(number),) * 2
    if number.single:
        return number.single.precision is Precision.EXACT
    return w.type_of(number.kind).width <= 32 if number.kind.is_float else SINGLE_INTEGERS.holds(span_of(number))


def exact_single(w: Writer, number: Scalar) -> Value | None:
    return w.convert(number, SINGLE) if is_single(w, number) else None


def _plain(constant: Any) -> float:
    number: float = constant.item() if isinstance(constant, np.generic) else constant
    return number


def _neighbours(number: float, type: Any) -> tuple[float, float]:
    """The floats of this type that are next below and next above it. They are the same if it is one of them."""
    with np.errstate(all="ignore"):
        near = type(number if isinstance(number, float) or abs(number) < 2**1023 else np.inf if number > 0 else -np.inf)
        below = np.nextafter(near, type(-np.inf)) if float(near) > number else near
        return float(below), float(np.nextafter(near, type(np.inf)) if float(near) < number else near)


def _with_constant(w: Writer, relation: str, value: Value, constant: float) -> Truth | None:
    type = np.dtype(dtype_of(value.type)).type
    below, above = _neighbours(constant, type)
    if value.type == F32 and 0 < abs(constant) < float(np.finfo(type).tiny):  # The device might take it for zero.
        return None
    if relation in ("eq", "ne") and below != above:
        return relation == "ne"
    return compare_floats(w, relation, value, above if relation in ("lt", "ge") else below)


def _as_doubles(w: Writer, relation: str, left: Number, right: Scalar) -> Truth:
    if not left.kind.is_float and isinstance(right, Number):
        return _as_doubles(w, _MIRRORED[relation], right, left)
    if not left.kind.is_float:  # An int, and a float constant.
        whole = _whole_bound(relation, _plain(right))
        return whole if isinstance(whole, bool) else _as_integers(w, relation, left, whole)
    a, b = w.convert(left, FLOAT), w.convert(right, FLOAT)
    result = compare_floats(w, relation, a, b)
    if kind_of(right).is_float or _DOUBLE_INTEGERS.holds(span_of(right)) or w.python_float == F32:
        return result
    # The int may have been rounded to the float. Only then does it take integers to tell them apart.
    kind, real = kind_of(right), Term(w, a)
    whole_part = Number(real.to(I64, signed=kind.is_signed).value, kind)
    tied = Term(w, w.convert(_as_integers(w, relation, whole_part, right), BOOL))
    tied = where(real >= float(kind.span.high), getattr(operator, relation)(1, 0), tied)
    return Number(w.select(w.cmpf("oeq", a, b), tied.value, result.value), BOOL)


def _whole_bound(relation: str, constant: float) -> int | bool:
    """An int that all others compare with as they do with the constant, or else the one result."""
    if not np.isfinite(constant) or (relation in ("eq", "ne") and constant % 1):
        return bool(getattr(operator, relation)(0, constant))
    return int(np.ceil(constant) if relation in ("lt", "ge") else np.floor(constant))


def _as_integers(w: Writer, relation: str, left: Scalar, right: Scalar) -> Truth:
    test: Callable[[int, int], bool] = getattr(operator, relation)
    for number, other, name in (left, right, relation), (right, left, _MIRRORED[relation]):
        if (near := saturated_of(number)) and w.fits(other, around_zero(near.limit - 1)):
            return _as_integers(w, name, Number(near.value, INT), other)
    left, right = (w.exact(n) if isinstance(n, Number) else n for n in (left, right))
    first, second = span_of(left), span_of(right)
    outcomes = {test(-1, 0)} if first.low < second.high else set()
    outcomes |= {test(1, 0)} if first.high > second.low else set()
    outcomes |= {test(0, 0)} if first.low <= second.high and second.low <= first.high else set()
    if len(outcomes) == 1:
        return outcomes.pop()
    both = hull(first, second)
    own = [n.kind for n in (left, right) if isinstance(n, Number) and n.kind.holds(both)]
    # Without casts, later passes can see a minimum or a maximum in a selection by this comparison.
    kind = min([*own, holding(both)], key=lambda kind: (kind.width, kind not in own, kind != INT))
    if all(INT.holds(span) or UINT.holds(span) for span in (first, second)) and not INT.holds(both):
        kind = UINT
    elif not kind.holds(both):
        kind = ULONG
    predicate = relation if relation in ("eq", "ne") else ("s" if kind.is_signed else "u") + relation
    a, b = w.convert(left, kind), w.convert(right, kind)
    result = w.cmpi(predicate, a, b)
    if not kind.holds(both):  # One side may be negative, and the other has no room for a sign.
        signed, outcome = (a, test(-1, 0)) if first.low < 0 else (b, test(1, 0))
        result = w.select(w.cmpi("sge", signed, 0), result, outcome)
    return Number(result, BOOL)

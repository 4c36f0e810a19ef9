"""Operations on any number. One whose type depends on the path is taken apart, if its types need different code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from spvbin.compiler.python import arithmetic, control, floats, integers
from spvbin.compiler.python.checks import Refusal
from spvbin.compiler.python.comparisons import compare, is_single
from spvbin.compiler.python.kinds import BOOL, FLOAT, INT, Kind
from spvbin.compiler.python.values import (
    ArrayView,
    Integer,
    LazySequence,
    Number,
    PythonRange,
    Scalar,
    Selection,
    Truth,
    Variant,
    cases_of,
    describe,
    is_numeric,
    is_scalar,
    kind_of,
    scalar,
    tag_of,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

IN_PYTHON: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.invert: operator.invert,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}
"""The operator that each ufunc stands for."""


def in_each_case(w: Writer, function: Callable[..., object], operands: Sequence[object]) -> Any:
    """Call `function` with no `Variant` among the operands."""
    variant = next((operand for operand in operands if isinstance(operand, Variant)), None)
    if variant is None:
        return function(*operands)

    def among(kind: Kind, *others: Kind) -> object:
        own = partial(in_each_case, w, function, [variant.cases[kind] if n is variant else n for n in operands])
        if not others:
            return own()
        return control.choose(w, compare(w, "eq", variant.tag, tag_of(kind)), own, partial(among, *others))

    was_speculating, w.is_speculating = w.is_speculating, True
    result = among(*variant.cases)
    w.is_speculating = was_speculating
    return result


def by_value(w: Writer, thing: object) -> object:
    """For a use to which only the value matters, the case that equals a variant whatever its type, if there is one."""

    def equals(kind: Kind, case: Scalar) -> bool:
        return not kind.is_float or kind_of(case) == kind or (kind.width >= 32 and is_single(w, case))

    if not isinstance(thing, Variant):
        return thing
    whole = (
        kind for kind in thing.cases if kind in thing.filled and all(equals(kind, n) for n in thing.cases.values())
    )
    return next((thing.cases[kind] for kind in whole), thing)


def as_numpy_scalar(w: Writer, thing: object, attribute: str) -> object:
    """A variant that is asked for what only NumPy's scalars have, if it can be just one of those."""
    match [kind for kind in thing.cases if not kind.weak] if isinstance(thing, Variant) else []:
        case [kind] if isinstance(thing, Variant):
            w.require(compare(w, "eq", thing.tag, tag_of(kind)), AttributeError, f"a Python number has no .{attribute}")
            return arithmetic.cast(w, thing.cases[kind], kind)
    return thing


def truth(w: Writer, thing: object) -> Truth:
    if isinstance(thing := by_value(w, thing), Variant):
        found: Truth = in_each_case(w, partial(truth, w), [thing])
        return found
    if isinstance(thing, Number):
        if thing.kind.is_bool:
            return thing if thing.kind == BOOL else Number(thing.value, BOOL)
        return compare(w, "ne", thing, 0)
    if isinstance(thing, ArrayView | Selection | PythonRange | LazySequence) or (
        hasattr(thing, "__array__") and not is_scalar(thing)
    ):
        problem = f"{describe(thing)} is neither true nor false; test an element, its len(), .any() or .all()"
        raise Refusal(ValueError, problem)
    return bool(thing)


def integer(w: Writer, thing: object) -> Integer:
    """`operator.index(thing)`."""
    if is_numeric(thing) and all(kind.is_integer or kind == BOOL for kind in cases_of(thing)):
        found: Integer = in_each_case(w, partial(integers.of, w), [by_value(w, thing)])
        return found
    advice = "; divide with //, or convert with int()" if is_numeric(thing) else ""
    raise SpvbinError(f"expected an integer, not {describe(thing)}{advice}")


def item(w: Writer, number: Number) -> object:
    """A NumPy scalar as Python's own."""
    convert = truth if number.kind.is_bool else floats.of if number.kind.is_float else integers.of
    return convert(w, number)


def cast(w: Writer, number: Scalar | Variant, kind: Kind, *, assigning: bool = False) -> Number:
    given: object = number
    if isinstance(number, Variant) and kind in number.filled:
        given = number.cases[kind]
    elif kind.is_float or (assigning and kind.is_signed):  # Elsewhere only Python's numbers must fit.
        given = by_value(w, number)
    found: Number = in_each_case(w, lambda case: arithmetic.cast(w, case, kind, assigning=assigning), [given])
    return found


def unary(w: Writer, ufunc: np.ufunc, operand: Scalar | Variant) -> object:
    return in_each_case(w, partial(arithmetic.unary, w, ufunc), [operand])


def binary(w: Writer, ufunc: np.ufunc, left: Scalar | Variant, right: Scalar | Variant) -> object:
    if isinstance(left, Variant) or isinstance(right, Variant):
        pairs = product(cases_of(left).values(), cases_of(right).values())
        kind, *others = {arithmetic.operator_kind(ufunc, *pair) for pair in pairs}
        if not others and (kind != FLOAT or ufunc is not np.power):
            left, right = (n.cases[kind] if isinstance(n, Variant) and kind in n.filled else n for n in (left, right))
    return in_each_case(w, partial(_binary, w, ufunc), [left, right])


def _binary(w: Writer, ufunc: np.ufunc, left: Scalar, right: Scalar) -> object:
    if not (isinstance(left, Number) or isinstance(right, Number)):  # A variant's case may stay a constant.
        with suppress(ArithmeticError, ValueError, TypeError), np.errstate(all="ignore"):
            return scalar(IN_PYTHON[ufunc](left, right))
    if ufunc is not np.power or arithmetic.operator_kind(ufunc, left, right) != INT or w.ordered(0, right):
        return arithmetic.binary(w, ufunc, left, right)
    # A Python int to a negative power is a float.
    whole, real = partial(arithmetic.binary, w, ufunc, left, right), partial(floats.binary, w, ufunc, left, right)
    return control.choose(w, w.ordered(right, 0, 1) or compare(w, "lt", right, 0), real, whole)

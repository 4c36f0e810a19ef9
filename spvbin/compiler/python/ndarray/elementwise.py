"""Ufuncs and their like, on numbers and on arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.python import arithmetic, arrays, control, operators
from spvbin.compiler.python.arithmetic import NUMPY_BOOL
from spvbin.compiler.python.checks import Refusal
from spvbin.compiler.python.kinds import Kind
from spvbin.compiler.python.ndarray import forms, ufuncs, views
from spvbin.compiler.python.ndarray.conversion import (
    as_array,
    delivered,
    operand,
    promoted,
    require_castable,
    whole_constant,
)
from spvbin.compiler.python.ndarray.forms import Operand
from spvbin.compiler.python.values import ArrayView, Index, Number, Scalar, cases_of, kind_of, numpy_type
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

_POWERS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
"""What `**` does to an array of floats. Other arrays are only squared, and only by the int."""


def apply(
    ufunc: np.ufunc, w: Writer, /, *arguments: object, out: object = None, where: object = True, dtype: object = None
) -> Operand:
    if len(arguments) == ufunc.nin + 1 and out is None:
        out = arguments[-1]
    elif len(arguments) != ufunc.nin:
        raise SpvbinError(f"np.{ufunc.__name__}() takes {ufunc.nin} operands")
    operands = [operand(w, argument) for argument in arguments[: ufunc.nin]]
    if out is None and where is not True:
        raise SpvbinError("without `out`, `where` leaves elements undefined; pass `out`, or write np.where()")
    if out is None and dtype is None and not any(isinstance(each, ArrayView) for each in operands):
        result: Operand = operators.in_each_case(w, partial(_on_scalars, ufunc, w), operands)
        return result
    if where is not True:
        operands = only_where(w, ufunc, operand(w, where), operands)
    body, operands = prepared(w, ufunc, operands, dtype)
    if out is None:
        return forms.elementwise(w, body, *operands)
    target = arrays.writable(out[0] if isinstance(out, tuple) and len(out) == 1 else out)

    def castable(*elements: Scalar) -> Number:
        require_castable(kind_of(number := body(*elements)), target.kind)
        return arithmetic.cast(w, number, target.kind)

    map_where(w, target, operand(w, where), castable, *operands)
    return target


def only_where(w: Writer, function: object, mask: Operand, operands: list[Operand]) -> list[Operand]:
    """Operands that raise nothing at the elements that the mask leaves out, as an integer's negative power would."""
    exponent = operands[-1]
    if function is np.power and isinstance(exponent, ArrayView) and exponent.kind.is_signed:
        return [operands[0], where(w, mask, exponent, 0)]
    return operands


def map_where(w: Writer, target: ArrayView, mask: Operand, body: forms.Body, *operands: Operand) -> None:
    """Set the elements of the target that the mask selects."""

    def converted(*elements: Scalar) -> Number:
        return operators.cast(w, body(*elements), target.kind)

    def chosen(is_set: Scalar, old: Number, *elements: Scalar) -> Number:
        return select(w, is_set, converted(*elements), old)

    if mask is True:
        return forms.map_into(w, target, body, *operands)
    if not w.is_concurrent:
        return forms.map_into(w, target, chosen, mask, target, *operands)
    # Writing back what an element held could undo another invocation's write.
    new = forms.tabulate(w, target.shape, converted, *operands)
    flags = forms.tabulate(w, target.shape, lambda is_set: operators.cast(w, is_set, NUMPY_BOOL), mask)

    def store(*at: Index) -> None:
        is_set, number = (arrays.load(w, arrays.element_at(each, *at)) for each in (flags, new))
        arrays.store(w, arrays.guarded(w, arrays.element_at(target, *at), operators.truth(w, is_set)), number)

    return control.for_each_index(w, new.shape, store)


def _on_scalars(ufunc: np.ufunc, w: Writer, *numbers: Scalar) -> Scalar:
    return _body(ufunc, numbers)(w, arithmetic.numpy_kind(ufunc, *numbers), *numbers)


def _body(ufunc: np.ufunc, operands: Sequence[Operand]) -> Callable[..., Scalar]:
    has_one_exponent = ufunc is np.power and not isinstance(operands[-1], ArrayView)
    return _power_by_number if has_one_exponent else ufuncs.BODIES[ufunc]


def _power_by_number(w: Writer, kind: Kind, base: Scalar, exponent: Scalar) -> Scalar:
    """For 0.5, NumPy takes the square root of singles and doubles. That differs from a power at -inf and -0.0."""
    power = arithmetic.apply(w, np.power, base, exponent, kind)
    if not kind.is_float or kind.width < 32 or constant_of(w.convert(exponent, kind)) not in (None, 0.5):
        return power
    root = arithmetic.cast(w, ufuncs.BODIES[np.sqrt](w, kind, base), kind)
    return select(w, arithmetic.compare(w, np.equal, exponent, 0.5, kind), root, power)


def prepared(
    w: Writer, ufunc: np.ufunc, operands: list[Operand], dtype: object = None
) -> tuple[Callable[..., Scalar], list[Operand]]:
    """The ufunc's body, and the operands with each number converted, and checked, once for all the elements."""
    samples = [[e.kind.dtype.type(0)] if isinstance(e, ArrayView) else cases_of(e).values() for e in operands]
    kind, *others = {arithmetic.numpy_kind(ufunc, *case) for case in product(*samples)}
    if dtype is not None:
        kind = numpy_type(dtype)
        if kind != arithmetic.numpy_kind(ufunc, *[kind.dtype.type(0)] * ufunc.nin):
            raise Refusal(TypeError, f"NumPy has no {ufunc.__name__} in {kind}; convert the result with .astype()")
        for array in (each for each in operands if isinstance(each, ArrayView) and ufunc not in ufuncs.BY_VALUE):
            require_castable(array.kind, kind)
    elif others:
        raise SpvbinError("the result's dtype depends on the path taken; convert the number, as with np.float32()")
    if ufunc in ufuncs.BY_VALUE and not (kind.is_float and ufunc in arithmetic.COMPARISONS):
        return lambda *numbers: operators.in_each_case(w, partial(ufuncs.BODIES[ufunc], w, kind), numbers), operands
    numbers = [each if isinstance(each, ArrayView) else operators.cast(w, each, kind) for each in operands]
    return partial(_body(ufunc, numbers), w, kind), [*numbers]


def operate(w: Writer, ufunc: np.ufunc, first: object, *rest: object, out: object = None) -> Operand:
    """The operator that the ufunc stands for."""
    if ufunc is np.power and isinstance(first, ArrayView):
        (exponent,) = rest
        is_plain = type(exponent) in (int, float) if first.kind.is_float else type(exponent) is int and exponent == 2
        if is_plain and exponent in _POWERS:
            return apply(_POWERS[exponent], w, first, out=out)
    return apply(ufunc, w, first, *rest, out=out)


def select(w: Writer, condition: Any, if_true: Number, if_false: Number) -> Number:
    return Number(w.select(operators.cast(w, condition, NUMPY_BOOL).value, if_true.value, if_false.value), if_true.kind)


def cast(w: Writer, thing: object, kind: Kind) -> Operand:
    """`np.float32(thing)` and its like."""
    given = operand(w, thing)
    if isinstance(given, ArrayView):
        return forms.unwrapped(w, forms.converted(w, given, kind))
    return operators.cast(w, given, kind)


def where(w: Writer, condition: object, x: object = None, y: object = None, /) -> Operand:
    if x is None or y is None:
        raise SpvbinError("the size of np.where(condition) depends on data; write np.where(condition, x, y), or a loop")
    chooser, *choices = (operand(w, each) for each in (condition, x, y))
    kind = promoted(*choices)
    choices = [each if isinstance(each, ArrayView) else operators.cast(w, each, kind) for each in choices]

    def chosen(is_met: Scalar, *both: Scalar) -> Number:
        return select(w, is_met, *(operators.cast(w, number, kind) for number in both))

    return forms.elementwise(w, chosen, chooser, *choices)


def _clip(
    w: Writer,
    a: object,
    a_min: object = None,
    a_max: object = None,
    out: object = None,
    *,
    min: object = None,
    max: object = None,
) -> Operand:
    result = operand(w, a)
    kind = promoted(result, *(operand(w, bound) for bound in (a_min, a_max, min, max) if bound is not None))
    result = forms.converted(w, result, kind) if isinstance(result, ArrayView) else result
    for ufunc, *given in (np.maximum, a_min, min), (np.minimum, a_max, max):
        for bound in (bound for bound in given if bound is not None):
            if kind.is_integer and type(bound) is int:  # One that no element can pass need not fit their type.
                limit = kind.span.high if ufunc is np.minimum else kind.span.low
                bound = int(ufunc(bound, limit, dtype=object))
            result = apply(ufunc, w, result, bound)
    return delivered(w, apply(np.positive, w, result) if result is a else result, out, casts_freely=False)


def _round(w: Writer, a: object, decimals: object = 0, out: object = None) -> Operand:
    given, places = operand(w, a), whole_constant(w, decimals, "decimals")
    kind = promoted(given)
    if places < 0 or (places and kind.is_float):
        there, back = (np.multiply, np.divide)[:: 1 if places > 0 else -1]
        scale = 10.0 ** abs(places)
        result = cast(w, apply(back, w, apply(np.rint, w, apply(there, w, given, scale)), scale), kind)
    else:
        result = apply(np.positive if kind.is_integer else np.rint, w, given)
    return delivered(w, result, out, casts_freely=False)


def isclose(w: Writer, a: object, b: object, rtol: object = 1e-5, atol: object = 1e-8) -> Operand:
    b = cast(w, b, promoted(operand(w, b), 1.0)) if isinstance(b, ArrayView) else b
    distance = apply(np.absolute, w, apply(np.subtract, w, a, b))
    allowed = apply(np.add, w, atol, apply(np.multiply, w, rtol, apply(np.absolute, w, b)))
    is_near = apply(np.logical_and, w, apply(np.less_equal, w, distance, allowed), apply(np.isfinite, w, b))
    return apply(np.logical_or, w, is_near, apply(np.equal, w, a, b))


def _nan_to_num(w: Writer, x: object, *, nan: object = 0.0, posinf: object = None, neginf: object = None) -> Operand:
    result = given = operand(w, x)
    if not (kind := promoted(given)).is_float:
        return apply(np.maximum, w, given, given)
    most = np.finfo(kind.dtype).max
    for infinity, replacement, default in (np.inf, posinf, most), (-np.inf, neginf, -most):
        replacement = cast(w, default if replacement is None else replacement, kind)
        result = where(w, apply(np.equal, w, given, infinity), replacement, result)
    return where(w, apply(np.isnan, w, given), cast(w, nan, kind), result)


def outer(ufunc: np.ufunc, w: Writer, a: object, b: object, /, *, out: object = None) -> Operand:
    first, second = as_array(w, a), as_array(w, b)
    return apply(ufunc, w, views.expand_dims(w, first, tuple(range(-second.ndim, 0))), second, out=out)


FUNCTIONS: dict[object, Callable[..., object]] = {
    **{ufunc: partial(apply, ufunc) for ufunc in ufuncs.BODIES},
    **{ufunc.outer: partial(outer, ufunc) for ufunc in ufuncs.BODIES if ufunc.nin == 2},
    **dict.fromkeys((np.round, np.around), _round),
    np.clip: _clip,
    np.isclose: isclose,
    np.nan_to_num: _nan_to_num,
    np.where: where,
}
METHODS: dict[str, Callable[..., object]] = {"clip": _clip, "round": _round}

"""What NumPy makes of its functions' arguments: arrays, dtypes and axes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from spvbin.compiler.python import arrays, integers, memrefs, operators, sizes
from spvbin.compiler.python.checks import Refusal
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import BOOL, FLOAT, INT, Kind
from spvbin.compiler.python.ndarray import forms
from spvbin.compiler.python.ndarray.forms import Operand
from spvbin.compiler.python.sizes import Shape
from spvbin.compiler.python.values import (
    ArrayView,
    Number,
    PythonRange,
    cases_of,
    describe,
    is_constant,
    is_numeric,
    numeric,
    numpy_type,
)
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

INTP = numpy_type(np.intp)

_MOST_STORED = 16
"""A list with more constants than this is a table."""


def operand(w: Writer, thing: object) -> Operand:
    """A number stays as it is, so that Python's own give way to the arrays that they meet."""
    return thing if is_numeric(thing) else as_array(w, thing)


def as_array(w: Writer, thing: object, kind: Kind | None = None) -> ArrayView:
    """`np.asarray`."""
    if isinstance(thing, np.ndarray):
        thing = memrefs.of_constant(w, thing)
    if isinstance(thing, ArrayView):
        return forms.converted(w, thing, kind or thing.kind)
    if isinstance(thing, PythonRange):
        raise SpvbinError("a range is no array in a kernel; write np.arange()")
    leaves = [*_leaves(thing)]
    if is_constant(thing) and len(leaves) > _MOST_STORED:
        try:
            return forms.copy(w, memrefs.of_constant(w, np.array(thing, kind and kind.dtype)))
        except (ValueError, OverflowError) as error:
            raise w.refusal(error) from None
    kinds = [leaf if isinstance(leaf, ArrayView | np.ndarray) else numeric(leaf) for leaf in leaves]
    result = memrefs.allocate(w, _nested_shape(thing), kind or promoted(*kinds, is_weak=False))
    _fill(w, result, thing)
    return result


def _leaves(thing: object) -> Iterator[object]:
    if isinstance(thing, tuple):
        yield from (leaf for item in thing for leaf in _leaves(item))
    else:
        yield thing


def _nested_shape(thing: object) -> Shape:
    if not isinstance(thing, tuple):
        return getattr(thing, "shape", ())
    return (len(thing), *(_nested_shape(thing[0]) if thing else ()))


def _fill(w: Writer, part: ArrayView, thing: object) -> None:
    problem = "the items of this sequence differ in shape"
    if len(_nested_shape(thing)) != part.ndim or (isinstance(thing, tuple) and len(thing) != part.shape[0]):
        raise w.refusal(ValueError(problem))
    if isinstance(thing, tuple):
        for at, item in enumerate(thing):
            _fill(w, arrays.view(w, part, at), item)
    elif is_numeric(thing):
        arrays.store(w, part, thing)
    else:
        forms.map_into(w, part, lambda element: element, with_shape(w, as_array(w, thing), part.shape, problem))


def with_shape(
    w: Writer, array: ArrayView, shape: Shape, problem: str, error: type[Exception] = ValueError
) -> ArrayView:
    """An array that must have these sizes, with no broadcasting."""
    for own, wanted in zip(array.shape, shape, strict=True):
        fits = sizes.require_equal(w, own, wanted, problem + ": a size of {} is not {}", error)
        array = arrays.guarded(w, array, fits)
    return array.reindexed(shape, array.view.indices)


def promoted(*things: Any, is_weak: bool = True) -> Kind:
    """`np.result_type`. Unless `is_weak`, Python's numbers count as the arrays that NumPy would make of them."""

    def samples(thing: Any) -> list[Any]:
        if not is_numeric(thing):
            return [thing.kind.dtype if isinstance(thing, ArrayView) else thing.dtype]
        python = [0.0 if kind == FLOAT else 0 if kind == INT else kind.dtype for kind in cases_of(thing)]
        return python if is_weak else [np.result_type(sample) for sample in python]

    # A number whose type depends on the path is most often a sum that began as Python's 0.
    return numpy_type(np.result_type(*(sample for thing in things for sample in samples(thing))) if things else float)


def kind_or(dtype: object, default: Kind) -> Kind:
    return default if dtype is None else numpy_type(dtype)


def constant(thing: object, name: str) -> Any:
    if not is_constant(thing):
        raise SpvbinError(f"`{name}` must be a constant here; write it out, or take it from a closure")
    return thing


def whole_constant(w: Writer, thing: object, name: str) -> int:
    """An int that the code depends on. A call is compiled again for each value that an argument gives it."""
    number = integers.narrowed(w, operators.integer(w, thing))
    if isinstance(number, Number) and isinstance(now := w.preconditions.peek_number(number), int):
        number = now if w.preconditions.decide(w.convert(compare(w, "eq", number, now), BOOL)) else number
    return int(constant(number, name))


def axis_of(w: Writer, axis: object, rank: int) -> int:
    number = whole_constant(w, axis, "axis")
    if not -rank <= number < rank:
        raise Refusal(np.exceptions.AxisError, f"axis {number} is out of bounds for an array of dimension {rank}")
    return number % rank


def axes_of(w: Writer, axes: object, rank: int) -> list[int]:
    """None stands for all."""
    given = range(rank) if axes is None else axes if isinstance(axes, tuple) else [axes]
    if len(set(found := [axis_of(w, axis, rank) for axis in given])) < len(found):
        raise w.refusal(ValueError("repeated axis"))
    return found


def require_rank(w: Writer, array: ArrayView, ranks: Sequence[int]) -> ArrayView:
    if array.ndim not in ranks:
        raise w.refusal(ValueError(f"expected a {' or '.join(f'{n}-D' for n in ranks)} array, not {describe(array)}"))
    return array


def require_castable(kind: Kind, target: Kind) -> None:
    if not np.can_cast(kind.dtype, target.dtype, "same_kind"):
        raise Refusal(TypeError, f"NumPy does not put {kind} into an array of {target}; convert it with .astype()")


def delivered(w: Writer, result: Operand, out: object, *, casts_freely: bool = True) -> Operand:
    """The result of a function that takes `out`, and does not broadcast to it."""
    if out is None:
        return result
    target = require_rank(w, arrays.writable(out), [len(forms.shape_of(result))])
    if not casts_freely:
        require_castable(promoted(result), target.kind)
    if isinstance(result, ArrayView):
        result = with_shape(w, result, target.shape, "`out` has the wrong shape")
    forms.map_into(w, target, lambda element: element, result)
    return target

"""The functions that make a new array of others' parts: side by side, repeated, rolled or padded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from spvbin.abi.expr import AffineExpr, dim
from spvbin.compiler.python import arrays, control, integers, memrefs, operators, sizes
from spvbin.compiler.python.comparisons import compare
from spvbin.compiler.python.kinds import INT
from spvbin.compiler.python.ndarray import elementwise, forms, indexing, views
from spvbin.compiler.python.ndarray.conversion import (
    as_array,
    axis_of,
    delivered,
    kind_or,
    promoted,
    require_castable,
    require_rank,
    whole_constant,
    with_shape,
)
from spvbin.compiler.python.ndarray.forms import Operand
from spvbin.compiler.python.sizes import Shape
from spvbin.compiler.python.values import ArrayView, Index, Integer, Number, atom, describe, is_numeric
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError


def _parts(w: Writer, sequence: object) -> list[ArrayView]:
    if not (isinstance(sequence, tuple) and sequence):
        raise SpvbinError(f"expected a tuple or a list of arrays, not {describe(sequence)}")
    return [as_array(w, part) for part in sequence]


def _with_length(shape: Shape, axis: int, length: Index) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _section(array: ArrayView, axis: int, start: Integer, length: Index) -> ArrayView:
    """A slice that is known to be in bounds."""
    indices = [index + atom(start) * (at == axis) for at, index in enumerate(array.view.indices)]
    return array.reindexed(_with_length(array.shape, axis, length), indices)


def _joined(w: Writer, parts: Sequence[ArrayView], axis: object, dtype: object) -> ArrayView:
    first, along = parts[0], axis_of(w, axis, parts[0].ndim)
    lengths = [sizes.settled(w, require_rank(w, part, [first.ndim]).shape)[along] for part in parts]
    starts: list[Index] = [0]
    for length in lengths:
        starts.append(sizes.natural(w, integers.add(w, starts[-1], length)))
    result = memrefs.allocate(w, _with_length(first.shape, along, starts[-1]), kind_or(dtype, promoted(*parts)))
    for part, start, length in zip(parts, starts, lengths, strict=False):
        require_castable(part.kind, result.kind)
        target = _section(result, along, start, length)
        indexing.assign(w, target, with_shape(w, part, target.shape, "these arrays do not fit side by side"))
    return result


def _concatenate(
    w: Writer, arrays: object, /, axis: object = 0, out: object = None, *, dtype: object = None
) -> Operand:
    parts = _parts(w, arrays)
    parts = [views.flat(w, part) for part in parts] if axis is None else parts
    return delivered(w, _joined(w, parts, axis or 0, dtype), out, casts_freely=False)


def stack(w: Writer, arrays: object, axis: object = 0, out: object = None, *, dtype: object = None) -> Operand:
    parts = [views.expand_dims(w, part, axis) for part in _parts(w, arrays)]
    return _concatenate(w, tuple(parts), axis, out, dtype=dtype)


def _hstack(w: Writer, tup: object, *, dtype: object = None) -> ArrayView:
    parts = [views.at_least(1, w, part) for part in _parts(w, tup)]
    return _joined(w, parts, min(parts[0].ndim - 1, 1), dtype)


def _vstack(w: Writer, tup: object, *, dtype: object = None) -> ArrayView:
    return _joined(w, [views.at_least(2, w, part) for part in _parts(w, tup)], 0, dtype)


def _column_stack(w: Writer, tup: object) -> ArrayView:
    columns = [part if part.ndim > 1 else views.reshape(w, part, (-1, 1)) for part in _parts(w, tup)]
    return _joined(w, columns, 1, None)


def _gathered(w: Writer, array: ArrayView, axis: int, length: Integer, index: AffineExpr) -> ArrayView:
    """With this index along an axis, in terms of the result's."""
    indices = [index if at == axis else own for at, own in enumerate(array.view.indices)]
    return forms.copy(w, array.reindexed(_with_length(array.shape, axis, sizes.of_new_array(w, length)[0]), indices))


def _repeat(w: Writer, a: object, repeats: object, axis: object = None) -> ArrayView:
    if not is_numeric(repeats):
        raise SpvbinError("with several counts, the result's size depends on data; give one count, or write a loop")
    array = views.flat(w, a) if axis is None else as_array(w, a)
    along, count = axis_of(w, axis or 0, array.ndim), sizes.natural(w, repeats)
    size = sizes.known(w, array.shape[along])
    index = AffineExpr() if size == 1 else dim(along) // atom(count or 1)
    return _gathered(w, array, along, integers.multiply(w, size, count), index)


def _tile(w: Writer, A: object, reps: object) -> ArrayView:
    counts = [sizes.natural(w, count) for count in (reps if isinstance(reps, tuple) else [reps])]
    array = views.at_least(len(counts), w, A)
    for axis, count in enumerate(counts, array.ndim - len(counts)):
        size = sizes.known(w, array.shape[axis])
        array = _gathered(w, array, axis, integers.multiply(w, size, count), dim(axis) % atom(size or 1))
    return array


def _roll(w: Writer, a: object, shift: object, axis: object = None) -> ArrayView:
    array = as_array(w, a)
    shifts, axes = (each if isinstance(each, tuple) else (each,) for each in (shift, axis))
    if axis is None:
        total = reduce(partial(integers.add, w), [0, *(sizes.offset(w, each) for each in shifts)])
        return views.reshape(w, _roll(w, views.flat(w, array), total, 0), array.shape)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise w.refusal(ValueError("`shift` and `axis` differ in length"))
    for step in range(max(len(shifts), len(axes))):
        along = axis_of(w, axes[step % len(axes)], array.ndim)
        size = array.shape[along]
        moved = integers.remainder(w, sizes.offset(w, shifts[step % len(shifts)]), integers.maximum(w, size, 1))
        array = forms.tabulate(w, array.shape, partial(_rolled, w, array, along, moved), *forms.counters(array.shape))
    return array


def _rolled(w: Writer, array: ArrayView, axis: int, shift: Index, *at: Index) -> object:
    back = w.arith("subi", *(w.convert(number, INT) for number in (at[axis], shift)))
    wrapped = w.select(w.cmpi("slt", back, 0), w.arith("addi", back, w.convert(array.shape[axis], INT)), back)
    return arrays.load(w, arrays.element_at(array, *_with_length(at, axis, Number(wrapped, INT))))


def _diff(w: Writer, a: object, n: object = 1, axis: object = -1) -> ArrayView:
    array = as_array(w, a)
    before = (slice(None),) * axis_of(w, axis, array.ndim)
    for _ in range(whole_constant(w, sizes.natural(w, n, "the order must not be negative"), "n")):
        later, earlier = (arrays.view(w, array, (*before, part)) for part in (slice(1, None), slice(-1)))
        array = as_array(w, elementwise.apply(np.not_equal if array.kind.is_bool else np.subtract, w, later, earlier))
    return array


def _pad(
    w: Writer, array: object, pad_width: object, mode: object = "constant", *, constant_values: object = 0
) -> ArrayView:
    source = as_array(w, array)
    if mode not in ("constant", "edge") or not is_numeric(constant_values):
        raise SpvbinError('a kernel pads with one constant, or in the mode "edge"; assign to the borders of np.empty()')
    is_nested = isinstance(pad_width, tuple) and any(isinstance(each, tuple) for each in pad_width)
    widths = pad_width if isinstance(pad_width, tuple) and is_nested else (pad_width,)
    pairs = [pair if isinstance(pair, tuple) else (pair,) for pair in widths * (source.ndim // len(widths))]
    if len(widths) not in (1, source.ndim) or any(len(pair) not in (1, 2) for pair in pairs):
        raise w.refusal(ValueError("`pad_width` must have one pair, or one for each axis"))
    margins = [(sizes.natural(w, pair[0]), sizes.natural(w, pair[-1])) for pair in pairs]
    lengths = (integers.add(w, n, integers.add(w, *both)) for n, both in zip(source.shape, margins, strict=True))
    shape, fill = sizes.of_new_array(w, tuple(lengths)), operators.cast(w, constant_values, source.kind)
    for size, both in zip(source.shape, margins, strict=True):
        if mode == "edge" and not w.ordered(1, size):
            fits = w.either(compare(w, "gt", size, 0), compare(w, "eq", integers.add(w, *both), 0))
            source = arrays.guarded(w, source, sizes.require(w, fits, "cannot extend an empty axis by its edge"))

    def item(*at: Index) -> object:
        places = [integers.subtract(w, index, before) for index, (before, _) in zip(at, margins, strict=True)]
        ends = [*zip(places, source.shape, strict=True)]
        if mode == "edge":
            places = [integers.maximum(w, integers.minimum(w, p, integers.subtract(w, n, 1)), 0) for p, n in ends]
        tests = (w.both(compare(w, "ge", place, 0), compare(w, "lt", place, size)) for place, size in ends)
        is_inside = mode == "edge" or reduce(w.both, [True, *tests])
        return control.choose(w, is_inside, lambda: arrays.load(w, arrays.element_at(source, *places)), lambda: fill)

    return forms.tabulate(w, shape, item, *forms.counters(shape))


FUNCTIONS: dict[object, Callable[..., object]] = {
    np.append: lambda w, arr, values, axis=None: _concatenate(w, (arr, values), axis),
    np.column_stack: _column_stack,
    np.concatenate: _concatenate,
    np.diff: _diff,
    np.hstack: _hstack,
    np.pad: _pad,
    np.repeat: _repeat,
    np.roll: _roll,
    np.stack: stack,
    np.tile: _tile,
    np.vstack: _vstack,
}
METHODS: dict[str, Callable[..., object]] = {"repeat": _repeat}

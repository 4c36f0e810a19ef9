"""Matrix products and their like. Each is a contraction: operands with a letter for each axis, as in `np.einsum`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from spvbin.abi.expr import dim
from spvbin.compiler.python import arithmetic, arrays, sizes
from spvbin.compiler.python.ndarray import elementwise, forms, joining, reductions, views
from spvbin.compiler.python.ndarray.conversion import as_array, axes_of, delivered, promoted, whole_constant, with_shape
from spvbin.compiler.python.ndarray.forms import Operand
from spvbin.compiler.python.values import ArrayView, Index, Number, describe
from spvbin.compiler.python.writer import Writer
from spvbin.errors import SpvbinError

Labels = Sequence[Hashable]


def contract(w: Writer, result: Labels, *terms: tuple[ArrayView, Labels]) -> Operand:
    """The sum of the operands' products over the labels that the result lacks. Only the result's axes broadcast."""
    lengths: dict[Hashable, list[Index]] = {label: [] for label in result}
    for array, labels in terms:
        for label, size in zip(labels, sizes.settled(w, array.shape), strict=True):
            lengths.setdefault(label, []).append(size)
    shape = tuple(sizes.broadcast(w, *zip(some))[0] if at in result else some[0] for at, some in lengths.items())
    order, operands = [*lengths], []
    for array, labels in terms:
        axes = [*map(order.index, labels)]
        for size, axis in zip(array.shape, axes, strict=True):
            if axis >= len(result):
                problem = "the axes that this product sums over differ in size: {} and {}"
                array = arrays.guarded(w, array, sizes.require_equal(w, shape[axis], size, problem))
        own = [shape[axis] if axis >= len(result) else size for size, axis in zip(array.shape, axes, strict=True)]
        operands.append(forms.stretched(w, array.reindexed(own, [*map(dim, range(array.ndim))]), shape, axes))
    kind, summed = promoted(*operands), range(len(result), len(shape))

    def product(*elements: Number) -> Number:
        wide = reductions.widened(kind)
        factors = (arithmetic.cast(w, arithmetic.cast(w, element, kind), wide) for element in elements)
        return reduce(lambda a, b: arithmetic.apply(w, np.multiply, a, b, wide), factors)

    totals = reductions.total_of(w, np.add, kind, shape, summed, product, *operands)
    return forms.unwrapped(w, views.without_axes(forms.converted(w, totals, kind), summed))


def matmul(w: Writer, x1: object, x2: object, /, out: object = None) -> Operand:
    a, b = as_array(w, x1), as_array(w, x2)
    if not (a.ndim and b.ndim):
        raise w.refusal(ValueError("a matrix product takes no scalar; write `*`"))
    left: Labels = [*range(-a.ndim, -2), "row", "inner"][-a.ndim :]
    right: Labels = [*range(-b.ndim, -2), "inner", "column"][: b.ndim]
    result = [*range(-max(a.ndim, b.ndim), -2), *(label for label in ("row", "column") if label in (*left, *right))]
    product = contract(w, result, (a, left), (b, right))
    if isinstance(product, ArrayView) and isinstance(out, ArrayView) and min(a.ndim, b.ndim, out.ndim) >= 2:
        product = forms.stretched(w, product, (*out.shape[:-2], *product.shape[-2:]))  # The batch axes broadcast.
    return delivered(w, product, out, casts_freely=False)


def _tensordot(w: Writer, a: object, b: object, axes: Any = 2) -> Operand:
    first, second = as_array(w, a), as_array(w, b)
    if not isinstance(axes, tuple):
        count = whole_constant(w, axes, "axes")
        axes = tuple(range(-count, 0)), tuple(range(count))
    summed = [axes_of(w, own, array.ndim) for own, array in zip(axes, (first, second), strict=False)]
    if len(axes) != 2 or len(summed[0]) != len(summed[1]):
        raise w.refusal(ValueError("`axes` must name as many axes of one array as of the other"))
    left, right = (
        [own.index(axis) if axis in own else (side, axis) for axis in range(array.ndim)]
        for side, (own, array) in enumerate(zip(summed, (first, second), strict=True))
    )
    return contract(w, [label for label in left + right if isinstance(label, tuple)], (first, left), (second, right))


def _inner_product(w: Writer, a: object, b: object, axis: int) -> Operand:
    """Over the last axis of one and this of the other."""
    first, second = as_array(w, a), as_array(w, b)
    if not (first.ndim and second.ndim):
        return elementwise.apply(np.multiply, w, first, second)
    return _tensordot(w, first, second, (-1, max(axis, -second.ndim)))


def _dot(w: Writer, a: object, b: object, out: object = None) -> Operand:
    result = _inner_product(w, a, b, -2)
    if isinstance(out, ArrayView) and out.kind != promoted(result):
        raise w.refusal(ValueError(f"`out` must have the result's dtype, {promoted(result)}"))
    return delivered(w, result, out)


def _vecdot(w: Writer, x1: object, x2: object, /, *, axis: object = -1) -> Operand:
    a, b = (views.moveaxis(w, x, axis, -1) for x in (x1, x2))
    return contract(w, range(-max(a.ndim, b.ndim), -1), (a, range(-a.ndim, 0)), (b, range(-b.ndim, 0)))


def _outer(w: Writer, a: object, b: object, out: object = None) -> Operand:
    return elementwise.outer(np.multiply, w, views.flat(w, a), views.flat(w, b), out=out)


def _cross(w: Writer, a: object, b: object) -> ArrayView:
    def components(vectors: object) -> list[ArrayView]:
        array = views.at_least(1, w, vectors)
        array = with_shape(w, array, (*array.shape[:-1], 3), "a kernel's cross product takes vectors of 3")
        return [arrays.view(w, array, (..., at)) for at in range(3)]

    def term(i: int, j: int) -> Operand:
        return elementwise.apply(np.multiply, w, left[i], right[j])

    left, right = components(a), components(b)
    parts = tuple(elementwise.apply(np.subtract, w, term(i, j), term(j, i)) for i, j in ((1, 2), (2, 0), (0, 1)))
    return as_array(w, joining.stack(w, parts, -1))


def _einsum(
    w: Writer, subscripts: object, /, *operands: object, out: object = None, optimize: object = False
) -> Operand:
    if not isinstance(subscripts, str):
        raise SpvbinError(f'np.einsum() takes text such as "ij,jk->ik" first, not {describe(subscripts)}')
    given = [as_array(w, operand) for operand in operands]
    try:
        np.einsum(subscripts, *(np.zeros((1,) * array.ndim) for array in given))
    except ValueError as error:
        raise w.refusal(error) from None
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")

    def labels(text: str, spare: int) -> Labels:
        before, _, after = text.partition("...")
        return [*before, *range(-spare, 0), *after]

    spares = [a.ndim - len(text.replace("...", "")) for a, text in zip(given, inputs.split(","), strict=True)]
    terms = [*zip(given, map(labels, inputs.split(","), spares), strict=True)]
    single = sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1)
    result = labels(output if arrow else "..." + "".join(single), max(spares))
    while len(terms) > 2:  # Pair by pair, a chain of products takes far fewer operations.
        first, second, *terms = terms
        needed = {*result, *(label for _, later in terms for label in later)}
        kept = [label for label in dict.fromkeys([*first[1], *second[1]]) if label in needed]
        kind = promoted(*given)
        pair = ((forms.converted(w, array, kind), own) for array, own in (first, second))
        terms.insert(0, (as_array(w, contract(w, kept, *pair)), kept))
    return delivered(w, contract(w, result, *terms), out, casts_freely=False)


FUNCTIONS: dict[object, Callable[..., object]] = {
    np.cross: _cross,
    np.dot: _dot,
    np.einsum: _einsum,
    np.inner: lambda w, a, b, /: _inner_product(w, a, b, -1),
    np.matmul: matmul,
    np.outer: _outer,
    np.tensordot: _tensordot,
    np.vdot: lambda w, a, b, /: matmul(w, views.flat(w, a), views.flat(w, b)),
    np.vecdot: _vecdot,
}
METHODS: dict[str, Callable[..., object]] = {"dot": _dot}

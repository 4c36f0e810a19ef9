"""Reductions, scans and products. Terms join the accumulator one by one, in row-major order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from math import prod

from spvbin.abi.types import FloatType, ScalarType
from spvbin.compiler.ir.combining import combiner, neutral
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.private import STRICT_FLOAT
from spvbin.compiler.passes.vectors.lanes import NATIVE_LANES, Lanes, shape_of
from spvbin.compiler.passes.vectors.unroller import RULES, Unroller
from spvbin.errors import SpvbinError

MAX_PRODUCTS = 65536


class Combiner:
    """An operation's combining kind, on one element type."""

    def __init__(self, u: Unroller, op: Operation, element: ScalarType) -> None:
        self.u, self.element = u, element
        kind = op.get("kind", "add")
        self.name, self.neutral = combiner(kind, element), neutral(kind, element)
        flags = op.get("fastmath", frozenset())
        if u.mask:
            flags -= {"nnan", "ninf"}  # The neutral number may be either.
        self.attributes = {"fastmath": flags} if flags and isinstance(element, FloatType) else {}
        self.keeps_order = self.name in ("addf", "mulf") and "reassoc" not in flags

    def __call__(self, left: Lanes, right: Lanes) -> Lanes:
        return self.u.map(f"arith.{self.name}", left, right, **self.attributes)

    def masked(self, terms: Lanes) -> Lanes:
        if not (mask := self.u.mask):
            return terms
        return self.u.choose(self.u.lanes(mask), terms, self.u.constants(terms.shape, [self.neutral], self.element))

    def total(self, terms: Lanes, start: Sequence[Lanes]) -> Lanes:
        """Every lane of `terms` combined into a scalar, after `start` if there is one."""
        lanes = terms.flat
        if not self.keeps_order:
            whole = [Lanes((NATIVE_LANES,), piece) for piece in terms.pieces() if len(piece) == NATIVE_LANES]
            lanes = tuple(lane for piece in terms.pieces() if len(piece) < NATIVE_LANES for lane in piece)
            lanes = reduce(self, whole).flat + lanes if whole else lanes
        return reduce(self, [*start, *(Lanes((), [lane]) for lane in lanes)])

    def add_product(self, accumulator: Lanes | None, left: Lanes, right: Lanes) -> Lanes:
        if accumulator and self.name == "addf" and not self.u.function.get(STRICT_FLOAT):
            return self.u.map("math.fma", left, right, accumulator)
        product = self.u.map("arith.mulf" if isinstance(self.element, FloatType) else "arith.muli", left, right)
        return self(accumulator, product) if accumulator else product


@RULES("vector.reduction")
def unroll_reduction(u: Unroller, op: Operation) -> Lanes:
    terms, *start = map(u.lanes, op.operands)
    combine = Combiner(u, op, terms.element)
    return combine.total(combine.masked(terms), start)


@RULES("vector.multi_reduction")
def unroll_multi_reduction(u: Unroller, op: Operation) -> Lanes:
    terms, start = map(u.lanes, op.operands)
    combine = Combiner(u, op, terms.element)
    terms = combine.masked(terms)
    reduced = sorted(op["reduction_dims"])
    kept = [axis for axis in range(len(terms.shape)) if axis not in reduced]
    if len(terms.shape) - 1 not in reduced:
        return reduce(combine, terms.transpose(reduced + kept).rows(len(reduced)), start)
    rows = zip(terms.transpose(kept + reduced).rows(len(kept)), start.rows(len(kept)), strict=True)
    return Lanes(start.shape, (combine.total(row, [first]).flat[0] for row, first in rows))


@RULES("vector.scan")
def unroll_scan(u: Unroller, op: Operation) -> list[Lanes]:
    """As in MLIR's own lowering, only an exclusive scan uses the initial value."""
    source, initial = map(u.lanes, op.operands)
    along = op["reduction_dim"]
    order = [along, *(axis for axis in range(len(source.shape)) if axis != along)]
    terms = source.transpose(order).rows()
    totals = list(accumulate(terms if op.get("inclusive") else [initial, *terms[:-1]], Combiner(u, op, source.element)))
    return [Lanes.stack(totals).spread(source.shape, order), totals[-1]]


@RULES("vector.outerproduct")
def unroll_outer_product(u: Unroller, op: Operation) -> Lanes:
    left, right, *start = map(u.lanes, op.operands)
    shape = shape_of(op.result.type)
    accumulator = start[0] if start else None
    result = Combiner(u, op, left.element).add_product(accumulator, left.spread(shape, [0]), right.broadcast(shape))
    return u.choose(u.lanes(u.mask), result, accumulator) if u.mask and accumulator else result


@RULES("vector.contract")
def unroll_contract(u: Unroller, op: Operation) -> Lanes:
    """One outer product, in the shape of the result, for each position in the reduced dimensions."""
    left, right, accumulator = map(u.lanes, op.operands)
    left_dims, right_dims, kept = (map.projection for map in op["indexing_maps"])
    sizes = dict(zip(left_dims + right_dims, left.shape + right.shape, strict=True))
    if (products := prod(sizes.values())) > MAX_PRODUCTS:
        raise op.error(f"this contraction has {products} products, and the limit is {MAX_PRODUCTS}; loop over tiles")
    reduced = sorted(sizes.keys() - kept)
    order = [*reduced, *kept]

    def steps(lanes: Lanes, dims: Sequence[int]) -> list[Lanes]:
        return lanes.spread(tuple(sizes[dim] for dim in order), [order.index(dim) for dim in dims]).rows(len(reduced))

    element = accumulator.element
    combine = Combiner(u, op, element)
    factors = zip(steps(_widen(u, left, element), left_dims), steps(_widen(u, right, element), right_dims), strict=True)
    masks = steps(u.lanes(u.mask), range(len(order))) if u.mask else None
    for step, (lefts, rights) in enumerate(factors):
        result = combine.add_product(accumulator, lefts, rights)
        accumulator = u.choose(masks[step], result, accumulator) if masks else result
    return accumulator


def _widen(u: Unroller, lanes: Lanes, element: ScalarType) -> Lanes:
    if lanes.element == element:
        return lanes
    if type(lanes.element) is not type(element) or lanes.element.width >= element.width:
        raise SpvbinError(f"products of {lanes.element} cannot be promoted to {element}; convert the operands first")
    return u.map("arith.extf" if isinstance(element, FloatType) else "arith.extsi", lanes, element=element)

"""Specializes a band for its interior, where the comparisons of its indices all come out one way.

That removes boundary tests, clamps and the guards of fused nests, which would otherwise differ between lanes.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import I1, I32, INDEX
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.intervals import Interval
from spvbin.compiler.analysis.views import has_divisions
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr, compute, replaced, slope, values_in
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.tile.band import Band, holder_of

_TYPICAL_SIZE = 1024
_MAX_SLOPE = 2**16

Sizes = Mapping[Value, int | AffineExpr]


class Order(NamedTuple):
    """`greater > lesser`, or `>=`. Both sides are kept because their difference could overflow."""

    greater: AffineExpr
    lesser: AffineExpr
    strict: bool

    def negated(self) -> Order:
        return Order(self.lesser, self.greater, not self.strict)

    def test(self, emit: Emitter, first: Mapping[Value, Value], sizes: Sizes) -> Value:
        """Whether it holds throughout the tile that starts at `first`, which is so if it does at the worst corner."""
        corner = _lowest_corner(self.greater - self.lesser, first, sizes)
        greater, lesser = (compute(emit, replaced(side, corner)) for side in (self.greater, self.lesser))
        return emit.cmpi("sgt" if self.strict else "sge", greater, lesser)


class NoWrap(NamedTuple):
    """`expr` does not wrap around from one point of the tile to another, so that its corners speak for all."""

    expr: AffineExpr

    def test(self, emit: Emitter, first: Mapping[Value, Value], sizes: Sizes) -> Value:
        corners = (_lowest_corner(self.expr * sign, first, sizes) for sign in (1, -1))
        return emit.cmpi("sle", *(compute(emit, replaced(self.expr, corner)) for corner in corners))


class Unequal(NamedTuple):
    """A whole tile lies on one side or the other of where the two are equal."""

    left: AffineExpr
    right: AffineExpr

    def test(self, emit: Emitter, first: Mapping[Value, Value], sizes: Sizes) -> Value:
        above = Order(self.left, self.right, True)
        below = Order(self.right, self.left, True)
        return emit.arith("ori", above.test(emit, first, sizes), below.test(emit, first, sizes))


Assumption = Order | NoWrap | Unequal


def _lowest_corner(expr: AffineExpr, first: Mapping[Value, Value], sizes: Sizes) -> dict[Value, AffineExpr]:
    falls = {index: (slope(expr, index) or 0) < 0 for index in first}
    return {index: as_expr(start) + (sizes[index] - 1) * falls[index] for index, start in first.items()}


def interior(band: Band, tiled: set[Value], facts: Facts) -> tuple[Block, list[Assumption]]:
    """A body for the points that satisfy the assumptions, which are in terms of the arguments of `band.body`."""
    specializer = _Specializer(band, tiled, facts)
    return specializer.run().body, list(specializer.assumptions)


class _Specializer(Rewriter):
    def __init__(self, band: Band, tiled: set[Value], facts: Facts) -> None:
        super().__init__(holder_of(band.body))
        self.tiled, self.facts = tiled, facts
        self.inner = defined_in(band.body.operations)
        self.assumptions: dict[Assumption, None] = {}
        self.chosen: dict[Value, AffineExpr] = {}
        lowers, uppers = values_in(*(a.lower for a in band.axes)), values_in(*(a.upper for a in band.axes))
        self.typical = dict.fromkeys(lowers, 0) | dict.fromkeys(uppers, _TYPICAL_SIZE)
        for index, axis in zip(band.body.arguments, band.axes, strict=True):
            self.typical[index] = (axis.lower + axis.upper).evaluate(self.typical.__getitem__) // 2

    def rewrite(self, op: Operation) -> Replacement:
        if op.name not in ("arith.cmpi", "arith.minsi", "arith.maxsi") or op.left.type not in (INDEX, I32):
            return self.copy(op).results
        sides = [self.facts.expanded(operand) for operand in op.operands]
        # A dividend must be exact, and what was chosen may have wrapped around before the tile.
        left, right = (side if has_divisions(side) else replaced(side, self.chosen) for side in sides)
        if not self._is_predictable(op, left, right):
            return self.copy(op).results
        for side in left, right:  # What is known under a branch need not hold at the corners of the tile.
            if not self.tiled.isdisjoint(values_in(side)) and not self.facts.fits(side, Interval.of(INDEX)):
                self.assumptions[NoWrap(side)] = None
        return self._compare(op, left, right) if op.name == "arith.cmpi" else self._choose(op, left, right)

    def _is_predictable(self, op: Operation, left: AffineExpr, right: AffineExpr) -> bool:
        values = values_in(left, right)
        slopes = (slope(side, index) for side in (left, right) for index in self.tiled)
        linear = all(step is not None and abs(step) <= _MAX_SLOPE for step in slopes)
        # A test that is the same throughout a tile costs little, but a clamp hides which element is meant.
        wanted = self.tiled if op.name == "arith.cmpi" else set(self.function.body.arguments)
        signed = not op.get("predicate", "").startswith("u")
        return signed and linear and self.inner.isdisjoint(values) and not wanted.isdisjoint(values)

    def _choose(self, op: Operation, left: AffineExpr, right: AffineExpr) -> Value:
        sides = (left, right) if op.name == "arith.maxsi" else (right, left)
        winner = 0 if self._settle(Order(*sides, False)) else 1
        self.chosen[op.result] = (left, right)[winner]
        return self[op.operands[winner]]

    def _compare(self, op: Operation, left: AffineExpr, right: AffineExpr) -> Value:
        predicate = op["predicate"]
        if predicate in ("eq", "ne"):
            self.assumptions[Unequal(left, right)] = None
            return self.constant(predicate == "ne", I1)
        sides = (left, right) if predicate[1] == "g" else (right, left)
        return self.constant(self._settle(Order(*sides, predicate.endswith("t"))), I1)

    def _settle(self, assumption: Order) -> bool:
        likely = self._is_likely(assumption)
        self.assumptions[assumption if likely else assumption.negated()] = None
        return likely

    def _is_likely(self, assumption: Order) -> bool:
        """Whether it holds in the middle of the band. In doubt it does, as that side of a guard has the work."""
        margin = assumption.greater - assumption.lesser

        def typical(value: Value, otherwise: int) -> int:
            return self.typical.get(value, _TYPICAL_SIZE if value.made_by("memref.dim") else otherwise)

        return any(margin.evaluate(partial(typical, otherwise=guess)) >= -1 for guess in (0, _TYPICAL_SIZE))

"""Specializes a band for its interior, where the comparisons of its indices all come out one way.

That removes boundary tests, clamps and the guards of fused nests, which would otherwise differ between lanes.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import I1, I32, I64, INDEX
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.loops.accesses import defined_in
from spvbin.compiler.passes.loops.band import Band, holder_of
from spvbin.compiler.passes.loops.integers import Integers, compute, made_by, replaced, slope, values_in

_TYPICAL_SIZE = 1024


class Assumption(NamedTuple):
    """`greater > lesser`, or `>=`. Both sides are kept because their difference could overflow."""

    greater: AffineExpr
    lesser: AffineExpr
    strict: bool

    def negated(self) -> Assumption:
        return Assumption(self.lesser, self.greater, not self.strict)

    def test(self, emit: Emitter, first: Mapping[Value, Value], sizes: Mapping[Value, int]) -> Value:
        """Whether it holds throughout the tile that starts at `first`, which is so if it does at the worst corner."""
        falls = {index: (slope(self.greater - self.lesser, index) or 0) < 0 for index in first}
        corner = {index: as_expr(start) + (sizes[index] - 1) * falls[index] for index, start in first.items()}
        greater, lesser = (compute(emit, replaced(side, corner)) for side in (self.greater, self.lesser))
        return emit.cmpi("sgt" if self.strict else "sge", greater, lesser)


def interior(band: Band, tiled: set[Value], integers: Integers) -> tuple[Block, list[Assumption]]:
    """A body for the points that satisfy the assumptions, which are in terms of the arguments of `band.body`."""
    specializer = _Specializer(band, tiled, integers)
    return specializer.run().body, list(specializer.assumptions)


class _Specializer(Rewriter):
    def __init__(self, band: Band, tiled: set[Value], integers: Integers) -> None:
        super().__init__(holder_of(band.body))
        self.tiled, self.integers = tiled, integers
        self.inner = defined_in(band.body.operations)
        self.assumptions: dict[Assumption, None] = {}
        self.chosen: dict[Value, AffineExpr] = {}
        lowers, uppers = values_in(*(a.lower for a in band.axes)), values_in(*(a.upper for a in band.axes))
        self.typical = dict.fromkeys(lowers, 0) | dict.fromkeys(uppers, _TYPICAL_SIZE)
        for index, axis in zip(band.body.arguments, band.axes, strict=True):
            self.typical[index] = (axis.lower + axis.upper).evaluate(self.typical.__getitem__) // 2

    def rewrite(self, op: Operation) -> Replacement:
        if op.name in ("arith.cmpi", "arith.minsi", "arith.maxsi") and op.operands[0].type in (INDEX, I32):
            left, right = (replaced(self.integers.exact(operand), self.chosen) for operand in op.operands)
            if self._is_predictable(op, left, right):
                return self._compare(op, left, right) if op.name == "arith.cmpi" else self._choose(op, left, right)
        return self.copy(op).results

    def _is_predictable(self, op: Operation, left: AffineExpr, right: AffineExpr) -> bool:
        values = values_in(left, right)
        linear = all(slope(side, index) is not None for side in (left, right) for index in self.tiled)
        # A test that is the same throughout a tile costs little, but a clamp hides which element is meant.
        wanted = self.tiled if op.name == "arith.cmpi" else set(self.function.body.arguments)
        signed = not op.get("predicate", "").startswith("u")
        narrow = all(value.type != I64 for value in values)
        return signed and narrow and linear and self.inner.isdisjoint(values) and not wanted.isdisjoint(values)

    def _choose(self, op: Operation, left: AffineExpr, right: AffineExpr) -> Value:
        sides = (left, right) if op.name == "arith.maxsi" else (right, left)
        winner = 0 if self._settle(Assumption(*sides, False)) else 1
        self.chosen[op.result] = (left, right)[winner]
        return self[op.operands[winner]]

    def _compare(self, op: Operation, left: AffineExpr, right: AffineExpr) -> Value:
        predicate = op["predicate"]
        if predicate in ("eq", "ne"):
            above, below = Assumption(left, right, True), Assumption(right, left, True)
            self.assumptions[above if self._is_likely(above) else below] = None
            return self.constant(predicate == "ne", I1)
        sides = (left, right) if predicate[1] == "g" else (right, left)
        return self.constant(self._settle(Assumption(*sides, predicate.endswith("t"))), I1)

    def _settle(self, assumption: Assumption) -> bool:
        likely = self._is_likely(assumption)
        self.assumptions[assumption if likely else assumption.negated()] = None
        return likely

    def _is_likely(self, assumption: Assumption) -> bool:
        """Whether it holds in the middle of the band. In doubt it does, as that side of a guard has the work."""
        margin = assumption.greater - assumption.lesser

        def typical(value: Value, otherwise: int) -> int:
            return self.typical.get(value, _TYPICAL_SIZE if made_by(value, "memref.dim") else otherwise)

        return any(margin.evaluate(partial(typical, otherwise=guess)) >= -1 for guess in (0, _TYPICAL_SIZE))

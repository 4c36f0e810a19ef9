"""Rough times, by which the scheduler compares its choices. The unit is one iteration of one invocation."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.facts import LOOSE_BOUND, Facts
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.effects import LOOPS
from spvbin.compiler.passes.tile.band import Band

DISPATCH = 32
"""What one more dispatch costs, with its barrier."""
DEVICE_INVOCATIONS = 2**18
"""About as many as a large GPU runs at once."""
SMALL_WORK = 4096
"""One workgroup does this many iterations in about the time of a dispatch."""
LONG_RUN = 2**22
"""One invocation takes some tenths of a second for this many iterations."""
REUSE = 8
"""How much faster an iteration of a matrix product is, as its reads serve a whole tile."""
TYPICAL_LENGTH = 1024
"""Stands for a length that only a run can tell."""


class Lengths:
    """Counts iterations. Each method takes the number that stands for an unknown length."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._bounds: dict[AffineExpr, int | None] = {}

    def trips(self, loop: Operation, unknown: float = TYPICAL_LENGTH) -> float:
        if loop.name != "scf.for":
            return unknown
        return self._length(self._facts.length(ForLoop.of(loop)), unknown)

    def points(self, band: Band, unknown: float = TYPICAL_LENGTH) -> float:
        return prod(max(self._length(axis.upper - axis.lower, unknown), 1) for axis in band.axes)

    def work(self, operations: Iterable[Operation], unknown: float = TYPICAL_LENGTH) -> float:
        """How many iterations the innermost loops make together."""
        total = 0.0
        for op in (op for op in operations if op.regions):
            inside = sum(self.work(block.operations, unknown) for block in op.blocks)
            total += max(self.trips(op, unknown), 1) * max(inside, 1) if op.name in LOOPS else inside
        return total

    def _length(self, expr: AffineExpr, unknown: float) -> float:
        if expr not in self._bounds:
            high = self._facts.bounds(expr).high
            self._bounds[expr] = high if expr.constant is not None or high <= LOOSE_BOUND else None
        return unknown if (bound := self._bounds[expr]) is None else bound

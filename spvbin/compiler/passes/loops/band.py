"""A band: the form that code takes once its parallel loops have been drawn out."""

from __future__ import annotations

from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.ir.core import Block, Operation
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.passes.loops.integers import Integers
from spvbin.compiler.passes.simplify import simplify


class Axis(NamedTuple):
    """A half-open range, whose ends are known before the band starts."""

    lower: AffineExpr
    upper: AffineExpr

    @property
    def extent(self) -> int | None:
        return (self.upper - self.lower).constant


class Band(NamedTuple):
    """`body` runs once for each point of a box, in any order. Its arguments are the point."""

    axes: tuple[Axis, ...]
    body: Block

    def with_body(self, body: Block, integers: Integers) -> Band:
        """The band around another body, which is simplified and made known to `integers`."""
        body = simplify(holder_of(body)).body
        for (lower, upper), index in zip(self.axes, body.arguments, strict=True):
            integers.assume(index, as_expr(index) - lower, upper - 1 - as_expr(index))
        integers.read(body.operations)
        return Band(self.axes, body)


def holder_of(block: Block) -> Operation:
    """Wrap a block, for the passes that take an operation."""
    return Operation("scf.execute_region", block.terminator.location, regions=[[block]])

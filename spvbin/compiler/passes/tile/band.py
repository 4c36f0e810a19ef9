"""A band: the form that code takes once its parallel loops have been drawn out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.passes.simplify import simplify


class Axis(NamedTuple):
    """A half-open range, whose ends are known before the band starts."""

    lower: AffineExpr
    upper: AffineExpr
    busy: AffineExpr | None = None
    """Where nests of different lengths share it, about how much of it has most of the work."""
    shift: int = 0
    """What renumbering the points has added to both ends. If the range is empty, that may have overflowed."""

    @property
    def extent(self) -> int | None:
        return (self.upper - self.lower).constant


class Band(NamedTuple):
    """`body` runs once for each point of a box, in any order. Its arguments are the point."""

    axes: tuple[Axis, ...]
    body: Block

    @property
    def points(self) -> float:
        """How many there are. A number that is known only at run time counts as infinite."""
        extents = [math.inf if axis.extent is None else axis.extent for axis in self.axes]
        return math.prod(extents) if all(extent > 0 for extent in extents) else 0

    def with_body(self, body: Block, facts: Facts) -> Band:
        """The band around another body, which is simplified and made known to `facts`."""
        body = simplify_block(body)
        for axis, index in zip(self.axes, body.arguments, strict=True):
            facts.declare(index, as_expr(index) - axis.lower, axis.upper - 1 - as_expr(index))
        facts.read(body.operations)
        return Band(self.axes, body)


def holder_of(block: Block) -> Operation:
    """Wrap a block, for the passes that take an operation."""
    return Operation("scf.execute_region", block.terminator.location, regions=[[block]])


def simplify_block(block: Block) -> Block:
    return simplify(holder_of(block)).body


def paste(emit: Emitter, body: Block, point: Sequence[Value]) -> list[Value]:
    """Emit a copy of `body` at `point`, and return what it yields."""
    return Rewriter(holder_of(body), into=emit.block).inline(body, point)

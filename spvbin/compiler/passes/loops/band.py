"""A band: the form that code takes once its parallel loops have been drawn out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.passes.loops.integers import Integers
from spvbin.compiler.passes.simplify import simplify


class Axis(NamedTuple):
    """A half-open range, whose ends are known before the band starts."""

    lower: AffineExpr
    upper: AffineExpr
    busy: AffineExpr | None = None
    """Where nests of different lengths share it, about how much of it has most of the work."""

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

    def with_body(self, body: Block, integers: Integers) -> Band:
        """The band around another body, which is simplified and made known to `integers`."""
        body = tidy(body)
        for axis, index in zip(self.axes, body.arguments, strict=True):
            integers.assume(index, as_expr(index) - axis.lower, axis.upper - 1 - as_expr(index))
        integers.read(body.operations)
        return Band(self.axes, body)


def holder_of(block: Block) -> Operation:
    """Wrap a block, for the passes that take an operation."""
    return Operation("scf.execute_region", block.terminator.location, regions=[[block]])


def tidy(block: Block) -> Block:
    return simplify(holder_of(block)).body


def give(op: Operation, results: list[Value]) -> None:
    """Make `op` the definition of these values, whose uses then need no rewriting."""
    op.results = results
    for result in results:
        result.definition = op


def paste(emit: Emitter, body: Block, point: Sequence[Value], restated: Mapping[Value, Value] | None = None) -> None:
    """Emit a copy of `body` at `point`, which uses `restated[value]` wherever there is one."""
    _Paster(emit, body, restated or {}).inline(body, point)


class _Paster(Rewriter):
    def __init__(self, emit: Emitter, body: Block, restated: Mapping[Value, Value]) -> None:
        super().__init__(holder_of(body))
        self.block, self.restated = emit.block, restated

    def __getitem__(self, old: Value) -> Value:
        return self.restated.get(old) or super().__getitem__(old)

"""The shape of a loop nest: how deep it is, and how many iterations it makes."""

from __future__ import annotations

from math import inf

from spvbin.compiler.ir.accessors import trip_count
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.effects import LOOPS

_CHEAP_ITERATIONS = 16


def is_heavy(op: Operation) -> bool:
    """Whether it holds more iterations than are worth repeating at every point."""
    return iterations(op) > _CHEAP_ITERATIONS


def iterations(op: Operation) -> float:
    """At most how many iterations the innermost loops in it make together."""
    inside = sum(map(iterations, _nested(op)))
    if op.name not in LOOPS:
        return inside
    if (count := trip_count(op)) is None:
        return inf
    return count * max(inside, 1) if count else 0


def depth(op: Operation) -> int:
    """How deep its loops are nested."""
    return (op.name in LOOPS) + max(map(depth, _nested(op)), default=0)


def _nested(op: Operation) -> list[Operation]:
    return [inner for block in op.blocks for inner in block.operations if inner.regions]

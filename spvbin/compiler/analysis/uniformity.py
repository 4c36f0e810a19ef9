"""Which values differ from one invocation, or one point of a band, to the next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import flows


def varying(body: Block, seeds: Iterable[Value]) -> set[Value]:
    """The seeds, and every value that is computed from them or chosen by them."""
    followers: defaultdict[Value, list[Value]] = defaultdict(list)
    for op in body.walk():
        given = [*op.results, *(argument for block in op.blocks for argument in block.arguments)]
        for operand in controls(op):
            followers[operand] += given
        for sources, targets in flows(op) if op.regions else ():
            for source, at in sources:
                followers[source.operands[at]] += targets
    found = set(seeds)
    pending = list(found)
    while pending:
        pending += (new := set(followers[pending.pop()]) - found)
        found |= new
    return found


def controls(op: Operation) -> list[Value]:
    """The operands on which all of an operation's results depend."""
    if op.name == "scf.while":
        return [op.body.terminator.condition]
    if op.name == "scf.for":
        return [(loop := ForLoop.of(op)).lower, loop.upper, loop.step]
    return op.operands

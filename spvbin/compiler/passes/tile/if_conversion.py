"""Turns the branches in a band's inner loops into selections, as far as they only read.

    scf.if %inside {                                %a = scf.if %inside { memref.load %image[%y - 1] }
      %a = memref.load %image[%y - 1]       ->      %b = memref.load %weights[%k]
      %b = memref.load %weights[%k]                 arith.select %inside, %sum + %a * %b, %sum
      scf.yield %sum + %a * %b
    } else { scf.yield %sum }

A load keeps a branch of its own unless it is proven to be in bounds without one.
"""

from __future__ import annotations

from spvbin.compiler.analysis.accesses import is_in_bounds
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.effects import is_speculatable
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.tile.band import holder_of


def convert_branches(body: Block, facts: Facts) -> Block | None:
    """None if it has no such branch."""
    loops = (op for op in body.walk() if op.name == "scf.for")
    branches = {op for loop in loops for op in loop.walk() if op.name == "scf.if" and _only_reads(op)}
    return _Converter(body, branches, facts).run().body if branches else None


def _only_reads(branch: Operation) -> bool:
    return all(op.name in ("scf.if", "scf.yield", "memref.load") or is_speculatable(op) for op in branch.walk())


class _Converter(Rewriter):
    def __init__(self, body: Block, branches: set[Operation], facts: Facts) -> None:
        super().__init__(holder_of(body))
        self.branches, self.facts = branches, facts
        self.path: list[tuple[Operation, Value]] = []
        """The branches around the operation in hand, each with the condition of this side."""

    def rewrite(self, op: Operation) -> Replacement:
        if op in self.branches:
            condition, sides = self[op.condition], []
            for block, taken in zip(op.blocks, (condition, self.arith("xori", condition, 1)), strict=False):
                self.path.append((op, taken))
                sides.append(self.inline(block))
                self.path.pop()
            return [self.select(condition, *pair) for pair in zip(*sides, strict=True)]
        if op.name == "memref.load" and self.path and not self._is_in_bounds(op):
            reached = self.all_of(taken for _, taken in self.path)
            return self.if_(
                reached, lambda: self.copy(op).results, lambda: [self.value("ub.poison", [], op.result.type)]
            )
        return self.copy(op).results

    def _is_in_bounds(self, load: Operation) -> bool:
        """Only an index from outside the branches is judged: what is known of the others may rest on a condition."""
        outermost = self.path[0][0]
        return defined_in([outermost]).isdisjoint(load.operands) and is_in_bounds(load, outermost, self.facts)

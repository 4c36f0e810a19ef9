"""Splits a loop at a *pivot*: the one iteration that writes what all the others read.

    scf.for %i = 0 to %n {                      scf.for %i = 0 to %k { ... }
      %a[%i] = min(%a[%i], %a[%k] + 1)    ->    scf.if 0 <= %k < %n { ... }
    }                                           scf.for %i = %k + 1 to %n { ... }

The order of the iterations stays, so this is always right. Each of the three may then be parallel.
"""

from __future__ import annotations

from itertools import product

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr, compute, slope, values_in
from spvbin.compiler.ir.rewriter import Replacement, Rewriter

_MOST_PIVOTS = 2
"""Each makes three copies of the code."""
_MOST_ACCESSES = 32


def split_at_pivots(nest: Operation, emit: Emitter, memories: Memories) -> list[Value] | None:
    """Emits the nest with its loops split, and returns its results."""
    loops = (op for op in nest.walk() if op.name == "scf.for" and is_heavy(op))
    local = defined_in([nest])
    pivots = {loop: pivot for loop in loops if (pivot := _pivot(loop, local, memories)) is not None}
    if not 0 < len(pivots) <= _MOST_PIVOTS:
        return None
    splitter = _Splitter(nest, pivots, emit.block)
    splitter.visit([nest])
    return [splitter[result] for result in nest.results]


def _pivot(op: Operation, local: set[Value], memories: Memories) -> AffineExpr | None:
    facts, loop = memories.facts, ForLoop.of(op)
    accesses = [access for access in memories.accesses([op]) if access.frame][:_MOST_ACCESSES]
    for write, read in product(accesses, accesses):
        if not write.writes or read.writes or write.frame != read.frame:
            continue
        for moving, fixed in zip(write.coordinates, read.coordinates, strict=True):
            pivot = fixed - moving + as_expr(loop.counter)
            if slope(moving, loop.counter) == 1 and local.isdisjoint(values_in(pivot, fixed)):
                with facts.at(write.op):
                    distance = as_expr(loop.counter) - pivot
                    is_avoided = not {distance, -distance}.isdisjoint(write.nonzero)
                    if not (is_avoided or facts.proves(distance - 1) or facts.proves(-distance - 1)):
                        return pivot
    return None


class _Splitter(Rewriter):
    def __init__(self, nest: Operation, pivots: dict[Operation, AffineExpr], into: Block) -> None:
        super().__init__(nest, into=into)
        self.pivots = pivots

    def rewrite(self, op: Operation) -> Replacement:
        if op not in self.pivots:
            return self.copy(op).results
        loop, pivot = ForLoop.of(op, self.operands(op)), compute(self, self.pivots[op])
        carried = loop.initial

        def body(*arguments: Value) -> list[Value]:
            return self.inline(op.body, arguments)

        def run(lower: Value, upper: Value) -> list[Value]:
            return self.for_(lower, upper, loop.step, carried, body)

        carried = run(loop.lower, self.arith("minsi", pivot, loop.upper))
        is_inside = self.all_of([self.cmpi("sle", loop.lower, pivot), self.cmpi("slt", pivot, loop.upper)])
        carried = self.if_(is_inside, lambda: body(pivot, *carried), (lambda: carried) if carried else None)
        return run(self.arith("maxsi", self.arith("addi", pivot, 1), loop.lower), loop.upper)

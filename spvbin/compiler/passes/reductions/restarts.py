"""Restates an extreme that starts afresh at each NaN, as `top = max(x[i], top)` does in Python, as two plain ones.

There a NaN replaces any number, and the next element replaces the NaN. So only what follows the last NaN counts.

    %top = scf.for %i = 0 to %n {           %top, %last = scf.for %i = 0 to %n { the same, passing over each NaN }
      %top > %x[%i] ? %top : %x[%i]   ->    %top = scf.for %i = %last to %n { likewise }   // empty without a NaN
    }
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.reductions.partials import mark_like, rank_of, without_effects, yields_from_effects
from spvbin.compiler.passes.tile.band import Band, holder_of, paste

_ORDERS = ("lt", "le", "gt", "ge")


class _Extreme(NamedTuple):
    position: int
    choice: Operation
    new: Value


def with_nan_restarts(band: Band, memories: Memories) -> Band:
    loops = (op for op in band.body.walk() if op.name == "scf.for" and op.results and is_heavy(op))
    found = {loop: extremes for loop in loops if (extremes := list(_extremes(loop, memories)))}
    return band.with_body(_Restarter(band.body, found).run().body, memories.facts) if found else band


def _extremes(loop: Operation, memories: Memories) -> Iterator[_Extreme]:
    body, carried = loop.body, ForLoop.of(loop).carried
    for position, (kept, yielded) in enumerate(zip(carried, body.terminator.operands, strict=True)):
        choice = yielded.made_by("arith.select")
        test = choice and choice.condition.made_by("arith.cmpf")
        if not (choice and test and test["predicate"][1:] in _ORDERS and kept in test.operands):
            continue
        new, at_nan = test.operands[test.left is kept], choice.operands[1 if test["predicate"][0] == "u" else 2]
        if at_nan is not new or kept not in choice.operands or new in varying(body, carried):
            continue
        seen = {kept, test.result, yielded}
        uses = sum(operand in seen for op in body.walk() for operand in op.operands)
        if uses == 4 and _can_run_again(loop, new, memories):  # Only the test, the choice and the yield see it.
            yield _Extreme(position, choice, new)


def _can_run_again(loop: Operation, new: Value, memories: Memories) -> bool:
    body = Block(loop.body.arguments, [*loop.body.operations[:-1], Operation("scf.yield", loop.location, [new])])
    needed, _ = memories.touched(holder_of(without_effects(body)))
    return needed.isdisjoint(memories.touched(loop)[1]) and not yields_from_effects(body)


class _Restarter(Rewriter):
    def __init__(self, body: Block, found: dict[Operation, list[_Extreme]]) -> None:
        super().__init__(holder_of(body))
        self.found = found
        self.extremes = {extreme.choice: extreme for extremes in found.values() for extreme in extremes}

    def rewrite(self, op: Operation) -> Replacement:
        if op in self.found:
            return self._loop(op, self.found[op])
        if not (extreme := self.extremes.get(op)):
            return self.copy(op).results
        condition, *sides = self.operands(op)
        new = self[extreme.new]
        takes_new = condition if sides[0] is new else self.arith("xori", condition, 1)
        return self.select(self.arith("andi", takes_new, self.cmpf("ord", new, new)), new, sides[sides[0] is new])

    def _loop(self, op: Operation, extremes: Sequence[_Extreme]) -> Sequence[Value]:
        parts, count = ForLoop.of(op, self.operands(op)), len(op.results)

        def body(counter: Value, *state: Value) -> list[Value]:
            yielded = self.inline(op.body, [counter, *state[:count]])
            are_nan = (self.cmpf("uno", self[extreme.new], self[extreme.new]) for extreme in extremes)
            ranks = (self.select(is_nan, rank_of(self, counter, parts.lower), 0) for is_nan in are_nan)
            return [*yielded, *(self.arith("maxui", *pair) for pair in zip(state[count:], ranks, strict=True))]

        none = [self.constant(0)] * len(extremes)
        results = list(self.for_(parts.lower, parts.upper, parts.step, [*parts.initial, *none], body))
        mark_like(first := self.block.operations[-1], op)
        for extreme, last in zip(extremes, results[count:], strict=True):
            if "nnan" not in (extreme.choice.condition.definition or op).get("fastmath", ()):
                results[extreme.position] = self._from_last_nan(first, extreme.position, last)
        return results[:count]

    def _from_last_nan(self, loop: Operation, position: int, last: Value) -> Value:
        parts, total, body = ForLoop.of(loop), loop.results[position], without_effects(loop.body)

        def again(counter: Value, kept: Value) -> list[Value]:
            state = [*parts.initial[:position], kept, *parts.initial[position + 1 :]]
            return [paste(self, body, [counter, *state])[position]]

        is_found = self.cmpi("ne", last, 0)
        lower = self.select(is_found, self.arith("addi", parts.lower, self.arith("subi", last, 1)), parts.upper)
        start = self.select(is_found, self.constant(float("nan"), total.type), total)
        return self.for_(lower, parts.upper, parts.step, [start], again)[0]

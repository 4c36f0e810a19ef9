"""Restates an extreme that starts afresh at each NaN, as `top = max(x[i], top)` does in Python, as two plain ones.

There a NaN replaces any number, and the next element replaces the NaN. So only what follows the last NaN counts.

    %top = scf.for %i = 0 to %n {           %top, %last = scf.for %i = 0 to %n { the same, passing over each NaN }
      %top > %x[%i] ? %top : %x[%i]   ->    %top = scf.for %i = %last to %n { likewise }   // empty without a NaN
    }

A nest has no one counter to start again from. It first keeps any NaN that it meets, and runs again only if it met one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop, allows
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.reductions.partials import mark_like, rank_of, without_effects, yields_from_effects
from spvbin.compiler.passes.tile.band import Band, holder_of, paste

_ORDERS = ("lt", "le", "gt", "ge")


class _Extreme(NamedTuple):
    position: int
    choice: Operation
    new: Value


_Extremes = dict[Operation, list[_Extreme]]


def with_nan_restarts(band: Band, memories: Memories) -> Band:
    found = _extremes_by_loop(band.body, memories)
    if found and (nests := _nests(band.body, found, memories)):
        band = band.with_body(_NestRepeater(band.body, nests).run().body, memories.facts)
        found = _extremes_by_loop(band.body, memories)
    return band.with_body(_Restarter(band.body, found).run().body, memories.facts) if found else band


def _carrying_loops(body: Block) -> Iterator[Operation]:
    return (op for op in body.walk() if op.name == "scf.for" and op.results and is_heavy(op))


def _extremes_by_loop(body: Block, memories: Memories) -> _Extremes:
    return {loop: extremes for loop in _carrying_loops(body) if (extremes := list(_extremes(loop, memories)))}


def _nests(body: Block, found: _Extremes, memories: Memories) -> _Extremes:
    """The outermost loops that do nothing with a value but pass it through the extreme of a loop inside them."""
    passed = {loop.results[one.position]: one for loop, extremes in found.items() for one in extremes}
    outermost: dict[Operation, tuple[Operation, _Extreme]] = {}
    for loop in reversed(list(_carrying_loops(body))):
        uses = Counter(operand for op in loop.body.walk() for operand in op.operands)
        for position, (kept, end) in enumerate(
            zip(ForLoop.of(loop).carried, loop.body.terminator.operands, strict=True)
        ):
            if not ((inner := end.made_by("scf.for")) and (extreme := passed.get(end))):
                continue
            is_passed = ForLoop.of(inner).initial[extreme.position] is kept and uses[kept] == uses[end] == 1
            is_alone = varying(loop.body, set(ForLoop.of(loop).carried) - {kept}).isdisjoint([end])
            if is_passed and is_alone and _can_run_again(loop, end, memories):
                passed[loop.results[position]] = extreme = extreme._replace(position=position)
                outermost[extreme.choice] = loop, extreme
    nests: _Extremes = {}
    for loop, extreme in outermost.values():
        nests.setdefault(loop, []).append(extreme)
    return nests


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


class _NestRepeater(Rewriter):
    def __init__(self, body: Block, nests: _Extremes) -> None:
        super().__init__(holder_of(body))
        self.nests = nests
        self.extremes = {extreme.choice: extreme for extremes in nests.values() for extreme in extremes}

    def rewrite(self, op: Operation) -> Replacement:
        if extreme := self.extremes.get(op):
            _, *sides = self.operands(op)
            kept = sides[sides[0] is self[extreme.new]]
            takes_new = self.arith("andi", _takes_new(self, extreme), self.cmpf("ord", kept, kept))
            return self.select(takes_new, self[extreme.new], kept)
        results = list(self.copy(op).results)
        for extreme in self.nests.get(op, ()):
            if _may_meet_nan(extreme):
                results[extreme.position] = self._again_if_nan(op, extreme.position, results[extreme.position])
        return results

    def _again_if_nan(self, op: Operation, position: int, total: Value) -> Value:
        plain = Rewriter(op)
        plain.values = dict(self.values)
        loop = plain.run()
        parts, is_nan = ForLoop.of(loop), self.cmpf("uno", total, total)
        lower, start = (
            self.select(is_nan, parts.lower, parts.upper),
            self.select(is_nan, parts.initial[position], total),
        )
        return _run_again(self, loop, position, lower, start)


class _Restarter(Rewriter):
    def __init__(self, body: Block, found: _Extremes) -> None:
        super().__init__(holder_of(body))
        self.found = found
        self.extremes = {extreme.choice: extreme for extremes in found.values() for extreme in extremes}

    def rewrite(self, op: Operation) -> Replacement:
        if op in self.found:
            return self._loop(op, self.found[op])
        if not (extreme := self.extremes.get(op)):
            return self.copy(op).results
        _, *sides = self.operands(op)
        new = self[extreme.new]
        takes_new = self.arith("andi", _takes_new(self, extreme), self.cmpf("ord", new, new))
        return self.select(takes_new, new, sides[sides[0] is new])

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
            if _may_meet_nan(extreme):
                results[extreme.position] = self._from_last_nan(first, extreme.position, last)
        return results[:count]

    def _from_last_nan(self, loop: Operation, position: int, last: Value) -> Value:
        parts, total = ForLoop.of(loop), loop.results[position]
        is_found = self.cmpi("ne", last, 0)
        lower = self.select(is_found, self.arith("addi", parts.lower, self.arith("subi", last, 1)), parts.upper)
        start = self.select(is_found, self.constant(float("nan"), total.type), total)
        return _run_again(self, loop, position, lower, start)


def _may_meet_nan(extreme: _Extreme) -> bool:
    return not allows(extreme.choice.condition.definition or extreme.choice, "nnan")


def _takes_new(rewriter: Rewriter, extreme: _Extreme) -> Value:
    condition, then, _ = extreme.choice.operands
    return rewriter[condition] if then is extreme.new else rewriter.arith("xori", rewriter[condition], 1)


def _run_again(emit: Emitter, loop: Operation, position: int, lower: Value, start: Value) -> Value:
    """The part of a loop that computes one of its results, from another iteration and another value on."""
    parts, body = ForLoop.of(loop), without_effects(loop.body)

    def again(counter: Value, kept: Value) -> list[Value]:
        state = [*parts.initial[:position], kept, *parts.initial[position + 1 :]]
        return [paste(emit, body, [counter, *state])[position]]

    return emit.for_(lower, parts.upper, parts.step, [start], again)[0]

"""Lets a loop that remembers only the place of its best element carry that element too, which makes it a selection.

scf.for %i iter_args(%best) {                     scf.for %i iter_args(%best, %key = %x[the first %best]) {
  %better = %x[%i] < %x[%best]            ->        %better = %x[%i] < %key
  yield select %better, %i, %best                   yield select %better, %i, %best;  select %better, %x[%i], %key
}                                                 }
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from spvbin.abi.types import I1
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.accumulators import are_alike
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.reductions.partials import mark_like
from spvbin.compiler.passes.tile.band import Band, holder_of


class _Place(NamedTuple):
    """A carried value that each iteration keeps, or replaces with `new`."""

    loop: Operation
    kept: Value
    initial: Value
    new: Value
    choice: Operation


class _Key(NamedTuple):
    place: _Place
    kept: Value
    new: Value
    recipe: Sequence[Operation]
    """Computes `kept` from the place."""


def with_carried_keys(band: Band, memories: Memories) -> Band:
    facts = memories.facts
    if truths := {test: truth for place in _places(band.body) for test, truth in _decided_checks(place, facts)}:
        band = band.with_body(_Rewriter(band.body, truths, ()).run().body, facts)
    keys = [key for place in _places(band.body) for key in _keys(place, memories)]
    return band.with_body(_Rewriter(band.body, {}, keys).run().body, facts) if keys else band


def _places(body: Block) -> Iterator[_Place]:
    for loop in (op for op in body.walk() if op.name == "scf.for" and op.results):
        parts = ForLoop.of(loop)
        for kept, initial, yielded in zip(parts.carried, parts.initial, loop.body.terminator.operands, strict=True):
            if (choice := yielded.made_by("arith.select")) and kept in (sides := choice.operands[1:]):
                yield _Place(loop, kept, initial, sides[sides[0] is kept], choice)


def _decided_checks(place: _Place, facts: Facts) -> Iterator[tuple[Operation, bool]]:
    """The tests that the place is in bounds, where all the values that it can take are."""
    parts, local = ForLoop.of(place.loop), defined_in([place.loop])
    for test in place.loop.body.operations:
        if test.get("predicate") not in ("ult", "uge") or test.name != "arith.cmpi":
            continue
        if test.left is place.kept and test.right not in local:
            with facts.at(test):
                facts.assume(facts[parts.upper] - 1 - facts[parts.lower])
                values, last = (facts[place.initial], facts[place.new]), facts[test.right] - 1
                is_inside = all(facts.proves(value) and facts.proves(last - value) for value in values)
            yield from [(test, test["predicate"] == "ult")] if is_inside else ()


def _keys(place: _Place, memories: Memories) -> Iterator[_Key]:
    if not (test := place.choice.condition.made_by("arith.cmpi", "arith.cmpf")):
        return
    body, (_, written) = place.loop.body, memories.touched(place.loop)
    follow_place = varying(body, [place.kept])
    moving = varying(body, [value for value in body.arguments if value is not place.kept])

    def is_unchanged(memref: Value) -> bool:
        return written.isdisjoint(memories.of(memref))

    for kept, new in test.operands, test.operands[::-1]:
        if kept is place.kept or kept not in follow_place or kept in moving or new in follow_place:
            continue
        recipe = _recipe(kept, body)
        is_steady = all(not op.regions and written.isdisjoint(memories.touched(op)[0]) for op in recipe)
        if is_steady and are_alike(kept, new, is_unchanged, {place.kept: place.new}):
            yield _Key(place, kept, new, recipe)


def _recipe(value: Value, body: Block) -> list[Operation]:
    wanted, recipe = {value}, []
    for op in reversed(body.operations):
        if not wanted.isdisjoint(op.results):
            recipe.append(op)
            wanted.update(op.operands)
    return recipe[::-1]


class _Rewriter(Rewriter):
    def __init__(self, body: Block, truths: dict[Operation, bool], keys: Sequence[_Key]) -> None:
        super().__init__(holder_of(body))
        self.truths, self.keys = truths, keys
        self.carried: dict[Operation | None, Value] = {}

    def rewrite(self, op: Operation) -> Replacement:
        if op in self.truths:
            return self.constant(self.truths[op], I1)
        if keys := [key for key in self.keys if key.place.loop is op]:
            return self._loop(op, keys)
        return self.carried.get(op) or self.copy(op).results

    def _loop(self, op: Operation, keys: Sequence[_Key]) -> Sequence[Value]:
        parts, count = ForLoop.of(op, self.operands(op)), len(op.results)

        def body(counter: Value, *state: Value) -> list[Value]:
            self.carried.update(zip((key.kept.definition for key in keys), state[count:], strict=True))
            return [*self.inline(op.body, [counter, *state[:count]]), *map(self._next, keys)]

        runs = self.cmpi("slt", parts.lower, parts.upper)
        firsts = [self.if_(runs, partial(self._first, key), partial(self._unused, key))[0] for key in keys]
        results = self.for_(parts.lower, parts.upper, parts.step, [*parts.initial, *firsts], body)
        mark_like(self.block.operations[-1], op)
        return results[:count]

    def _first(self, key: _Key) -> list[Value]:
        self.values[key.place.kept] = self[key.place.initial]
        self.visit(key.recipe)
        return [self[key.kept]]

    def _unused(self, key: _Key) -> list[Value]:
        return [self.constant(0, key.kept.type)]

    def _next(self, key: _Key) -> Value:
        condition, *sides = key.place.choice.operands
        return self.select(self[condition], *(self[key.kept if side is key.place.kept else key.new] for side in sides))

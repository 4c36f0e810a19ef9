"""Lets a loop that remembers only the place of its best element carry that element too, which makes it a selection.

scf.for %i iter_args(%best) {                     scf.for %i iter_args(%best, %key = %x[the first %best]) {
  %better = %x[%i] < %x[%best]            ->        %better = %x[%i] < %key
  yield select %better, %i, %best                   yield select %better, %i, %best;  select %better, %x[%i], %key
}                                                 }

Front ends' arg-maxima carry the best element already, but update it by a rule of its own. The place gets a copy of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from spvbin.abi.types import I1, I32, I64
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.accumulators import are_alike, observers, preference_in
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop, allows
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in, leading_to
from spvbin.compiler.ir.effects import is_pure
from spvbin.compiler.ir.emitter import constant_of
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
    """Computes `kept` from the place. Empty if the loop carries `kept`."""


def with_carried_keys(band: Band, memories: Memories) -> Band:
    facts = memories.facts
    decided = (chain(_decided_checks(place, facts), _decided_ties(place)) for place in _places(band.body))
    if truths := dict(chain(*decided)):
        band = band.with_body(_Rewriter(band.body, truths, ()).run().body, facts)
    keys = [key for place in _places(band.body) for key in chain(_keys(place, memories), _copies(place))]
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


def _decided_ties(place: _Place) -> Iterator[tuple[Operation, bool]]:
    """The tests of which place is earlier. The kept one is, unless they are equal, and then either will do."""
    parts, body, cast = ForLoop.of(place.loop), place.loop.body, place.new.made_by("arith.index_cast")
    is_counter = place.new is parts.counter or (cast and cast.source is parts.counter and place.new.type in (I32, I64))
    if not is_counter or constant_of(place.initial) != 0 or constant_of(parts.lower) != 0:
        return
    for test in (op for op in body.operations if op.name == "arith.cmpi" and {*op.operands} == {place.kept, place.new}):
        follow = varying(body, test.results)
        only_chooses = follow.intersection(body.terminator.operands) == {place.choice.result}
        if test["predicate"] not in ("eq", "ne") and only_chooses and not any(observers(body, follow)):
            yield test, (test["predicate"][1] == "l") == (test.left is place.kept)


def _copies(place: _Place) -> Iterator[_Key]:
    """The carried extreme by which the place is chosen, if a key that follows the place would compare as it does."""
    body = place.loop.body
    for kept, yielded in zip(ForLoop.of(place.loop).carried, body.terminator.operands, strict=True):
        update = yielded.made_by("arith.select", "arith.maximumf", "arith.minimumf")
        if (
            not update
            or kept is place.kept
            or kept not in update.operands[-2:]
            or place.choice.condition in update.operands
        ):
            continue
        new = update.operands[-1 if update.operands[-2] is kept else -2]
        if not (ours := preference_in(body, place.choice, new, kept, taken=place.new)) or ours.while_kept:
            continue
        if update.name == "arith.select":
            theirs = preference_in(body, update, new, kept, taken=new)
            agree = theirs and theirs._replace(equal=ours.equal, both_are_nan=ours.both_are_nan) == ours
        else:  # Passing over each NaN gives what the source would if they came last.
            is_free = allows(update, "reassoc") and not (ours.new_is_nan or ours.kept_is_nan)
            agree = is_free and ours.greater == (update.name == "arith.maximumf")
        if agree and new not in varying(body, body.arguments[1:]) and _can_repeat(place.choice.condition, new, body):
            yield _Key(place, kept, new, ())


def _can_repeat(condition: Value, new: Value, body: Block) -> bool:
    return all(is_pure(op) for op in leading_to([condition], body.operations, given=[new]))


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
        recipe = leading_to([kept], body.operations)
        is_steady = all(not op.regions and written.isdisjoint(memories.touched(op)[0]) for op in recipe)
        if is_steady and are_alike(kept, new, is_unchanged, {place.kept: place.new}):
            yield _Key(place, kept, new, recipe)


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
            held = list(zip(keys, state[count:], strict=True))
            self.carried.update((key.kept.definition, value) for key, value in held if key.recipe)
            yielded = self.inline(op.body, [counter, *state[:count]])
            for key, value in held:
                if not key.recipe:  # Choose again, by the copy.
                    self.values[key.kept] = value
                    chosen = key.place.choice.result
                    self.visit(leading_to([chosen], op.body.operations, given=[key.new, key.place.new]))
                    yielded[parts.carried.index(key.place.kept)] = self[chosen]
                yielded.append(self._next(key))
            return yielded

        runs = self.cmpi("slt", parts.lower, parts.upper)
        firsts = [
            self.if_(runs, partial(self._first, key), partial(self._unused, key))[0]
            if key.recipe
            else parts.initial[parts.carried.index(key.kept)]
            for key in keys
        ]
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

"""Finds what the variables are at the head of a loop: their types, and the spans of the Python ints among them.

The body is translated under a guess, and again under a wider one, until what comes out of it is within what went in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.intervals import Interval, interval_of_expr
from spvbin.compiler.ir.core import Value
from spvbin.compiler.python import integers
from spvbin.compiler.python.kinds import INT, LONG, UINT, ULONG, clipped, holding, hull
from spvbin.compiler.python.merging import (
    INSIDE,
    Merger,
    Variables,
    VariableState,
    VariantPattern,
    filled_in,
    leaves,
    outline,
    stored_span,
)
from spvbin.compiler.python.preconditions import Purpose
from spvbin.compiler.python.slots import MISSING, NumberSlot, Path, Slot
from spvbin.compiler.python.values import UNBOUND, Drift, MaybeBound, Number, Precision, Scalar, Variant, span_of
from spvbin.compiler.python.writer import Writer

_WIDENINGS = [Interval(0, INT.span.high), INT.span, UINT.span, Interval(0, LONG.span.high), LONG.span, ULONG.span]
_MAX_STEPS = 3
"""How many guesses at its step a variable gets."""


class _Invariant(NamedTuple):
    span: Interval
    step: Drift | None = None
    """For a variable that is only added to, what one round may add. The number of rounds then bounds it."""
    steps_tried: int = 0


class LoopMerger(Merger):
    is_loop = True

    def __init__(self, w: Writer, initial: Variables, rounds: Callable[[], AffineExpr | None]) -> None:
        """`rounds` gives a number that is not negative, and that the loop's rounds do not exceed."""
        super().__init__(w)
        self._place, self._rounds = w.location, cache(rounds)
        self._invariants: dict[Path, _Invariant] = {}
        self._heads: dict[Number, Path] = {}
        self._current_heads: dict[Path, Value] = {}
        self._is_tightened = False
        self.initial = _with_unbound_as_flags(initial)
        self._seen = [self.initial]
        self.current = self.pattern(self._seen)
        # An outer loop translates this one again and again. Starting from the last answer keeps that from compounding.
        for slot, first in self._ints(self.current, self.initial):
            if guess := w.drift_guesses.get((self._place, slot.path)):
                self._invariants[slot.path] = self._accumulating(first, guess, 0) or self._invariants[slot.path]
        self.current = self.pattern(self._seen)

    def variable(self, candidates: Sequence[object], name: str) -> object:
        if all(candidate is MISSING or getattr(candidate, "thing", None) is MISSING for candidate in candidates):
            return UNBOUND
        return super().variable(candidates, name)

    def is_known(self, number: Scalar, path: Path) -> bool:
        """Getting back what stood for a variable at the head of the loop tells nothing new."""
        own = self._heads.get(number) if isinstance(number, Number) else None
        return own is not None and own[: len(path)] == path and own[len(path) : len(path) + 1] in ((), (INSIDE,))

    def scalar(self, options: list[Scalar], path: Path) -> Scalar | NumberSlot:
        # A number that a loop assigns is taken to change, which saves translating the body once more to find out.
        return super().scalar(options, path) if INSIDE in path else self.slot(options, path)

    def precision(self, options: Sequence[Scalar | NumberSlot]) -> Precision | None:
        """A rounded copy that is carried along would hide that the loop is a reduction."""
        return Precision.EXACT if super().precision(options) is Precision.EXACT else None

    def int_slot(self, options: list[Scalar], path: Path) -> NumberSlot:
        if path not in self._invariants:
            is_long_sum = any(isinstance(number, Number) and number.high for number in options)
            first_guess = integers.HUGE if is_long_sum else _widened(hull(*map(stored_span, options)))
            self._invariants[path] = _Invariant(first_guess)
        kind = holding(span := self._invariants[path].span)
        if span == integers.HUGE:
            return NumberSlot(path, kind, span, is_long_sum=True)
        return NumberSlot(path, kind, span, has_low=kind.width > 32 and not self.w.checks)

    def enter(self) -> Variables:
        """The variables at the head, as new arguments of the current block."""
        firsts = dict(self._ints(self.current, self.initial))

        def argument(slot: Slot) -> object:
            self.w.block.arguments += (values := [Value(type) for type in slot.types(self.w)])
            if not isinstance(slot, NumberSlot):
                return slot.receive(self.w, iter(values))
            if len(slot.path) == 1 and str(slot.path[0]).isidentifier():
                values[0].name = str(slot.path[0])
            number = self._receive(slot, iter(values), firsts.get(slot), rounds_to_come=1)
            number = replace(number, drifts={**number.drifts, number.value: Drift()}) if slot.span else number
            self._heads[number], self._current_heads[slot.path] = slot.path, number.value
            return number

        self._current_heads = {}
        variables: Variables = filled_in(self.current, argument)
        return variables

    def revise(self, latest: Variables, *, was_costly: bool) -> bool:
        """Take in what a round gave, and tell whether the body must be translated again."""
        self._seen.append(_with_unbound_as_flags({name: self._news(name, thing) for name, thing in latest.items()}))
        before, invariants = outline(self.current), dict(self._invariants)
        ends = list(self._ends(self.pattern(self._seen)))
        for slot, first, last in ends:
            self._invariants[slot.path] = self._covering(slot.path, first, last)
        self.current = self.pattern(self._seen)
        if outline(self.current) != before or self._invariants != invariants:
            return True
        if was_costly and not self._is_tightened:
            self._is_tightened = True
            for slot, first, last in ends:
                reached, (span, step, _) = self._reached(slot, first, last), self._invariants[slot.path]
                if not (step or slot.is_long_sum) and reached.high - reached.low < (span.high - span.low) // 2:
                    self._invariants[slot.path] = _Invariant(reached, None, _MAX_STEPS)
            self.current = self.pattern(self._seen)
        return self._invariants != invariants

    def _news(self, name: str, thing: object) -> object:
        """A variable that turns out to have several types may stay a constant in its first, as `total = 0.0` does."""
        if isinstance(slot := self.current.get(name), NumberSlot) and isinstance(thing, Variant):
            others = {kind: case for kind, case in thing.cases.items() if kind != slot.kind.python_type}
            news = Variant(thing.tag, others)
            if isinstance(self.pattern([self.initial.get(name, MISSING), news], (name,)), VariantPattern):
                return news
        return thing

    def yielded(self) -> list[Value]:
        """What the last round that was translated hands to the next."""
        values = []
        for slot, last in leaves(self.current, self._seen[-1]):
            if (
                isinstance(slot, NumberSlot)
                and slot.span
                and self._invariants[slot.path].step
                and isinstance(last, Number)
            ):
                last = integers.known_within(self.w, last, slot.span) if not slot.span.holds(span_of(last)) else last
            values += slot.send(self.w, last)
        return values

    def leave(self, results: Sequence[Value]) -> Variables:
        """The variables after the loop."""
        supply, ends = iter(results), {slot: pair for slot, *pair in self._ends(self.current)}

        def result(slot: Slot) -> object:
            if not (isinstance(slot, NumberSlot) and slot in ends):
                return slot.receive(self.w, supply)
            return self._receive(replace(slot, span=self._reached(slot, *ends[slot])), supply, ends[slot][0], 0)

        variables: Variables = filled_in(self.current, result)
        return variables

    def _receive(self, slot: NumberSlot, supply: Iterator[Value], first: Any, rounds_to_come: int) -> Number:
        number = slot.receive(self.w, supply)
        if not (slot.span and (step := self._invariants[slot.path].step)):
            return number
        start, rounds, itself = self.w.expr(first), self._rounds(), AffineExpr.of(number.value)
        assert start is not None and rounds is not None
        low, high = (end * (rounds - rounds_to_come) for end in step)
        self.w.declare(number, itself - start - low, start + high - itself)
        outer = first.drifts if isinstance(first, Number) else {}
        return replace(number, drifts={head: Drift(d.low + low, d.high + high) for head, d in outer.items()})

    def _ints(self, pattern: object, state: Variables) -> Iterator[tuple[NumberSlot, Any]]:
        return ((slot, leaf) for slot, leaf in leaves(pattern, state) if isinstance(slot, NumberSlot) and slot.span)

    def _ends(self, pattern: object) -> Iterator[tuple[NumberSlot, Any, Any]]:
        """Each Python int, as it is before the loop and after the latest round."""
        pairs = zip(self._ints(pattern, self.initial), self._ints(pattern, self._seen[-1]), strict=True)
        return ((slot, first, last) for (slot, first), (_, last) in pairs)

    def _reached(self, slot: NumberSlot, *ends: Any) -> Interval:
        assert slot.span
        zero = clipped(Interval(0, 0), slot.span)
        return clipped(hull(*(zero if end is MISSING else span_of(end) for end in ends)), slot.span)

    def _covering(self, path: Path, first: Any, last: Any) -> _Invariant:
        span, step, tried = invariant = self._invariants[path]
        if span == integers.HUGE or (last is MISSING and not step):
            return invariant
        if isinstance(last, Number) and last.high:
            return _Invariant(integers.HUGE)
        head = self._current_heads.get(path)
        drift = last.drifts.get(head) if isinstance(last, Number) and head else None
        proves = self.w.facts.proves
        if step and drift and proves(step.high - drift.high) and proves(drift.low - step.low):
            return invariant
        # A span that is the widest of its sign holds all that does not raise.
        if not step and span.holds(span_of(last) if drift and tried < _MAX_STEPS else stored_span(last)):
            return invariant
        if drift and tried < _MAX_STEPS and (found := self._accumulating(first, drift, tried + 1)):
            self.w.drift_guesses[self._place, path] = drift
            return found
        if drift and self._is_long_sum(first, last):
            return _Invariant(integers.HUGE)
        wider = _widened(hull(span, span if last is MISSING else stored_span(last)))
        return invariant if wider == span and not step else _Invariant(wider, None, _MAX_STEPS if step else tried)

    def _is_long_sum(self, first: Any, last: Number) -> bool:
        """Whether it is a sum that may overflow. A check at each step would keep the loop from being a reduction."""
        may_overflow = last.overflow is not None and last.kind == LONG and first is not MISSING
        return may_overflow and self.w.checks is not None and self._rounds() is not None

    def _accumulating(self, first: Any, step: Drift, tried: int) -> _Invariant | None:
        w = self.w
        if first is MISSING or (start := w.expr(first)) is None or (rounds := self._rounds()) is None:
            return None
        if not (w.facts.proves(step.high) and w.facts.proves(-step.low)):
            return None
        fall, rise = (interval_of_expr(end * rounds, w.facts.interval) for end in step)
        span = Interval(span_of(first).low + min(fall.low, 0), span_of(first).high + max(rise.high, 0))
        for kind in INT, LONG:
            goals = kind.span.high - start - step.high * rounds, start + step.low * rounds - kind.span.low
            if w.preconditions.settle(*goals, purpose=Purpose.WIDTH):
                span = clipped(span, kind.span)  # The facts cannot speak of a UINT.
                return _Invariant(span._replace(high=2**32) if holding(span) == UINT else span, step, tried)
        return None


def _widened(span: Interval) -> Interval:
    return next((wider for wider in _WIDENINGS if wider.holds(span)), LONG.span)


def _with_unbound_as_flags(variables: Variables) -> VariableState:
    return VariableState({n: MaybeBound(False, MISSING) if v is UNBOUND else v for n, v in variables.items()})

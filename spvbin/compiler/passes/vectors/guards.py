"""Accesses whose lanes happen only on conditions: the whole under one test, then each piece, then each lane."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import I1, INDEX
from spvbin.compiler.ir.core import Value
from spvbin.compiler.passes.vectors.lanes import Lane, Lanes, lanes_of
from spvbin.compiler.passes.vectors.unroller import Unroller

Guard = dict[Lane, int]
"""Holds if each scalar is greater than its number: an index as signed, and an `i1` as 0 or 1.

Where a guard may be None, that is one that never holds.
"""

_MAX_BRANCHING_LANES = 64
"""With more guarded lanes than this, an access that does not fit as a whole is a loop."""
_MAX_STRAIGHT_LANES = 256
"""With more than this, it is a loop even where it fits."""

Run = range
"""The row-major numbers of lanes that one instruction can access together."""


def exceeding(u: Unroller, value: Value, expr: AffineExpr, numbers: Iterable[int]) -> list[Guard | None]:
    """For each number, the guard that `value` is greater. `expr` describes the value to the facts."""
    (least, greatest), divisor = u.facts.bounds(expr), u.facts.divisor(expr)
    # A multiple of 4 exceeds 0, 1, 2 and 3 together. Rounding makes those guards equal, so their lanes stay together.
    step = divisor & -divisor or 1
    return [{} if least > n else None if greatest <= n else {Lane(value): n - n % step} for n in numbers]


def all_of(guards: Iterable[Guard | None]) -> Guard | None:
    merged: Guard = {}
    for guard in guards:
        if guard is None:
            return None
        for lane, number in guard.items():
            merged[lane] = max(number, merged.get(lane, number))
    return merged


def given(guard: Guard | None, known: Guard | None) -> Guard | None:
    """What is left to test of `guard` once `known` holds."""
    if guard is None or known is None:
        return guard
    return {lane: number for lane, number in guard.items() if lane not in known or number > known[lane]}


class GuardedAccess:
    """Emits `access` for the lanes whose guards hold. For a load, the others come from `fallback`."""

    def __init__(
        self,
        u: Unroller,
        guards: Sequence[Guard | None],
        access: Callable[[Run], Value | None],
        fallback: Lanes | None,
    ) -> None:
        self.u = u
        self.guards = guards
        self.access = access
        self.fallback = fallback

    def emit(self, runs: Sequence[Run], in_loop: Callable[[], list[Value]] | None) -> list[Lane]:
        """Access the lanes of `runs`, and return those of the result. `in_loop` does the same with less code."""
        live = [part for run in runs for part in self._live_parts(run)]
        # Bounds seldom fail, so they are worth one test for the whole vector. Nothing says that of a computed mask.
        together = all(lane.value.type == INDEX for lane in self._guard(live))
        if in_loop and sum(map(bool, self.guards)) > _MAX_BRANCHING_LANES:
            if together and None not in self.guards and len(self.guards) <= _MAX_STRAIGHT_LANES:
                pieces = self.u.if_(self._test(self._guard(runs)), partial(self._whole, runs), in_loop)
            else:
                pieces = in_loop()
            return [lane for piece in pieces for lane in lanes_of(piece)]
        lanes = list(self.fallback.flat if self.fallback else ())
        for group in [live] if together else [[run] for run in live]:
            for run, value in zip(group, self._attempt(group), strict=False):
                lanes[run.start : run.stop] = lanes_of(value)
        return lanes

    def _live_parts(self, run: Run) -> Iterator[Run]:
        for live, numbers in groupby(run, lambda number: self.guards[number] is not None):
            if live:
                part = list(numbers)
                yield range(part[0], part[-1] + 1)

    def _guard(self, runs: Sequence[Run]) -> Guard:
        return all_of(self.guards[number] for run in runs for number in run) or {}

    def _attempt(self, runs: Sequence[Run], failed: Guard | None = None) -> list[Value]:
        """For a load, a value for each run. `failed` is a guard that is known not to hold."""
        guard = self._guard(runs)

        def in_parts() -> list[Value]:
            if len(runs) > 1:
                return [value for run in runs for value in self._attempt([run], guard)]
            return self._by_lane(runs[0], guard)

        if not guard:
            return self._whole(runs)
        if guard == failed:
            return in_parts()
        has_else = self.fallback or any(self.guards[number] != guard for run in runs for number in run)
        return self.u.if_(self._test(guard), partial(self._whole, runs), in_parts if has_else else None)

    def _whole(self, runs: Sequence[Run]) -> list[Value]:
        return [value for run in runs if (value := self.access(run)) is not None]

    def _by_lane(self, run: Run, failed: Guard) -> list[Value]:
        piece: list[Lane] = []
        for number in run:
            if self.guards[number] != failed:
                piece += map(Lane, self._attempt([range(number, number + 1)]))
            elif self.fallback:
                piece.append(self.fallback.flat[number])
        return [self.u.pack(tuple(piece))] if piece else []

    def _test(self, guard: Guard) -> Value:
        scalars = ((self.u.pack((lane,)), number) for lane, number in guard.items())
        tests = [value if value.type == I1 else self.u.cmpi("sgt", value, number) for value, number in scalars]
        return self.u.all_of(tests)

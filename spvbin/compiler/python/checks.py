"""The faults that only the device can find. A kernel notes them in one more array, and the call raises the first.

Every entry of that record starts as the greatest unsigned number, and a fault lowers it atomically. So faults may come
in any order, and a check never keeps a loop from being spread.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I1, I32
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.private import UNORDERED
from spvbin.compiler.ir.terms import Term
from spvbin.errors import Location, SourceError, SpvbinError

_CLEAN = 2**32 - 1
_POLLED_ROUNDS = 64
_MAX_LOOPS = 8
"""The rounds of loops that lie deeper than this do not count towards which fault is the first."""


class BoundsError(SourceError, IndexError):
    pass


class FailedAssertionError(SourceError, AssertionError):
    pass


class BadValueError(SourceError, ValueError):
    pass


class DivisionError(SourceError, ZeroDivisionError):
    pass


class TooLargeError(SourceError, OverflowError):
    pass


class MissingAttributeError(SourceError, AttributeError):
    pass


class UnboundError(SourceError, UnboundLocalError):
    pass


class BadTypeError(SourceError, TypeError):
    pass


class BadAxisError(SourceError, np.exceptions.AxisError):
    pass


class Refusal(SpvbinError):
    """For source that makes CPython raise `error` whatever the data. The expression that it passes gives it a place."""

    def __init__(self, error: type[Exception], problem: str) -> None:
        super().__init__(problem)
        self.error = error


_CLASSES = BoundsError, FailedAssertionError, BadValueError, DivisionError, TooLargeError, BadTypeError, BadAxisError
ERRORS = {error.__bases__[1]: error for error in (*_CLASSES, MissingAttributeError, UnboundError)}
"""What a kernel raises in place of each of CPython's exceptions."""


class _CheckSite(NamedTuple):
    """Its entries in the record are the outermost loop's round, all the rounds packed together, and what it shows."""

    location: Location
    error: type[Exception]
    message: str
    """It has a `{}` for each number that it shows."""
    limit: int
    """A number that is shown stands for any beyond it if it is this far from zero."""
    entries: range
    steps: tuple[int, ...]
    """The loops around it and then the check itself, numbered in the order that Python comes to them."""

    def moment(self, outermost: int, packed: int) -> list[int]:
        """Of two faults, Python would have raised the one for which this is less."""
        *loops, check = self.steps
        moment, bits = [], 32 // max(len(loops), 1)
        for depth, loop in enumerate(loops):
            round = packed >> bits * (len(loops) - 1 - depth) & 2**bits - 1
            moment += [loop, round if depth else outermost]
        return [*moment, check]


class Checks:
    def __init__(self) -> None:
        self.record = Value(MemRefType((None,), I32), "faults")
        """Its first entry tells whether there was any fault at all."""
        self._sites: list[_CheckSite] = []
        self._size = 1
        self._steps = count()
        self._loops: list[tuple[int, Value]] = []
        self._switches: list[Value] = []

    @property
    def any_made(self) -> bool:
        return bool(self._sites)

    @contextmanager
    def in_loop(self, round: Value) -> Iterator[None]:
        """`round` is an unsigned `index` that grows from each round to the next."""
        self._loops.append((next(self._steps), round))
        try:
            yield
        finally:
            self._loops.pop()

    def report(self, emit: Emitter, error: type[Exception], message: str, shown: Sequence[Value], limit: int) -> None:
        loops = self._loops[:_MAX_LOOPS]
        rounds = [Term(emit, round) for _, round in loops] or [Term(emit, emit.constant(0))]
        packed, bits = rounds[0].like(0), 32 // len(rounds)
        for round in rounds if len(rounds) > 1 else ():
            packed = packed << bits | round.arith("minui", 2**bits - 2)
        entries = range(self._size, self._size + 2 + len(shown))
        steps = *(step for step, _ in loops), next(self._steps)
        self._sites.append(_CheckSite(emit.location, error, message, limit, entries, steps))
        self._size = entries.stop
        self._lower(emit, 0, emit.constant(0, I32))
        for entry, number in enumerate([rounds[0].value, packed.value, *shown], entries.start):
            self._lower(emit, entry, Term(emit, number).to(I32).value)

    def may_go_on(self, emit: Emitter, round: Value, *, together: bool) -> Value:
        """After a fault, a loop may be waiting for what never comes, so it looks at the record now and then.

        All of a workgroup must leave a loop that has a barrier `together`.
        """

        def poll() -> list[Value]:
            state = self._lower(emit, 0, emit.constant(_CLEAN, I32), **{UNORDERED: True})
            if together:
                state = emit.op("gpu.all_reduce", [state], [I32], [[]], op="minui", uniform=True).result
            return [emit.cmpi("ne", state, 0)]

        self._switches.append(switch := emit.constant(True, I1))
        is_due = emit.cmpi("eq", emit.arith("andi", round, _POLLED_ROUNDS - 1), _POLLED_ROUNDS - 1)
        return emit.if_(emit.arith("andi", switch, is_due), poll, lambda: [emit.constant(True, I1)])[0]

    def finish(self, body: Block) -> None:
        """If no check is left in the kernel, its loops have nothing to look for."""
        if not any(self.record in op.operands and UNORDERED not in op.attributes for op in body.walk()):
            for switch in self._switches:
                assert switch.definition
                switch.definition.attributes["value"] = Constant.of(False, I1)

    def _lower(self, emit: Emitter, entry: int, number: Value, **attributes: bool) -> Value:
        return emit.value("memref.atomic_rmw", [number, self.record, emit.constant(entry)], kind="minu", **attributes)

    def new_record(self) -> NDArray[np.int32]:
        return np.full(self._size, -1, np.int32)

    def raise_first(self, record: NDArray[np.int32]) -> None:
        if record[0]:
            return
        rounds = {site: record.view(np.uint32)[site.entries][:2].tolist() for site in self._sites}
        first = min((site for site in rounds if rounds[site][1] != _CLEAN), key=lambda site: site.moment(*rounds[site]))
        shown = [f"{n} or beyond" if abs(n) >= first.limit else n for n in record[first.entries][2:].tolist()]
        raise ERRORS[first.error](first.message.format(*shown) if shown else first.message, first.location)


class BuiltChecks(Checks):
    """Those of a module, which no Python calls. Each is a `cf.assert`, whose message an application can look up."""

    def __init__(self) -> None:
        super().__init__()
        self._any_made = False

    @property
    def any_made(self) -> bool:
        return self._any_made

    def report(self, emit: Emitter, error: type[Exception], message: str, shown: Sequence[Value], limit: int) -> None:
        place = f"{PurePath(emit.location.source.name).name}:{emit.location.line}"
        problem = message.format(*"?" * len(shown)) if shown else message
        emit.op("cf.assert", [emit.constant(False, I1)], msg=f"{place}: {error.__name__}: {problem}")
        self._any_made = True

    def may_go_on(self, emit: Emitter, round: Value, *, together: bool) -> Value:
        return emit.constant(True, I1)

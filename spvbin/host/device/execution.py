"""Running a launch's steps, in batches that end long before a driver's watchdog would reset the device."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from struct import pack
from time import perf_counter

from spvbin.abi.integers import evaluate
from spvbin.abi.program import DispatchStep, LoopStep, WhileStep
from spvbin.host.device.commands import Commands, Span
from spvbin.host.device.launch import Dispatch, FixedStep, Launch, LaunchStep
from spvbin.host.device.memory import HostBuffer
from spvbin.host.device.recording import KEPT_BATCHES, Batch, Recording

BATCH_SECONDS = 0.2
_BATCH_DISPATCHES = 512
_UNTIMED_DISPATCHES = 4
"""So many fill a batch if nothing is known of their time."""
_FASTEST_GROWTH = 8
"""From one batch to the next: a loop's first rounds may be its lightest."""
_LEAST_AHEAD = 16
"""Before the host looks at a loop's flag it records so many dispatches, or half as many as the loop has made."""


class _Pacer:
    """Estimates the seconds that a dispatch of each entry point takes, from the batches that have run."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}

    def seconds(self, entry: str) -> float:
        return self._seconds.get(entry, BATCH_SECONDS / (_UNTIMED_DISPATCHES + 0.5))

    def observe(self, dispatches: Sequence[Dispatch], seconds: float) -> None:
        counts = Counter([step.entry for step, _ in dispatches])
        expected = sum(self.seconds(entry) * count for entry, count in counts.items())
        for entry in counts:
            self._seconds[entry] = self.seconds(entry) * max(seconds / expected, 1 / _FASTEST_GROWTH)


class _FaultError(Exception):
    """A kernel has noted a fault, so its loops may never end."""


class Execution:
    """One run of a launch. Each batch is recorded while the one before it runs.

    `flags` is where the host reads the words that end loops. Without `transfers`, only the dispatches are run.
    """

    def __init__(self, recording: Recording, launch: Launch, flags: HostBuffer, transfers: bool = True) -> None:
        self._recording, self._launch, self._flags, self._transfers = recording, launch, flags, transfers
        self._queue = recording.device.queue
        self._pacer = None if recording.quick_work == launch.work else _Pacer()
        self._pending: list[Dispatch] = []
        self._pending_seconds = 0.0
        self._dispatch_count = 0
        """Of those that have been submitted."""
        self._submitted: deque[tuple[Batch, Commands]] = deque(maxlen=KEPT_BATCHES + 1)
        self._running_since: float | None = None
        self._depends_on_data = False
        self._start = perf_counter()
        self.seconds = 0.0

    def run(self) -> None:
        recording, launch, is_paced = self._recording, self._launch, bool(self._pacer)
        recording.start(launch.push)
        recording.quick_work = None
        with suppress(_FaultError):
            self._walk(launch.steps, launch.push, (), ())
        self._submit(is_last=True)
        self._wait()
        self.seconds = perf_counter() - self._start
        if self.seconds < BATCH_SECONDS or self._dispatch_count == 1:
            recording.quick_work = launch.work
            # A paced run has more batches than the next one needs.
            if self._transfers and self._is_known() and not (is_paced and len(self._submitted) > 1):
                recording.replay = [commands for _, commands in self._submitted]

    def dispatches(self) -> list[Dispatch] | None:
        """After a run, all that it dispatched, if every run would do the same and one batch may hold it."""
        if self._recording.quick_work is None or not self._is_known():
            return None
        return [dispatch for batch, _ in self._submitted for dispatch in batch.dispatches]

    def _is_known(self) -> bool:
        return not self._depends_on_data and len(self._submitted) <= KEPT_BATCHES

    def _walk(self, steps: Sequence[LaunchStep], push: bytes, counters: Sequence[int], flags: Sequence[int]) -> None:
        """`push` ends with the counters of the loops around the steps, and `flags` are those loops' offsets."""
        for step in steps:
            if type(step) is FixedStep:
                self._add(step, push)
            elif type(step) is DispatchStep:
                self._add(FixedStep.of(step, self._launch.quantities, counters), push)
            elif type(step) is LoopStep:
                # If no step reads the counter, the batches of a long loop are all alike, and are recorded once.
                is_read = len(push) < self._recording.pipelines.push_bytes
                for counter in range(evaluate(step.rounds, self._launch.quantities, counters)):
                    inner = push + pack("I", counter % 2**32) if is_read else push
                    self._walk(step.steps, inner, (*counters, counter), flags)
            elif type(step) is WhileStep:
                self._walk_while(step.steps, push, counters, (*flags, step.flag_offset))

    def _walk_while(
        self, steps: Sequence[LaunchStep], push: bytes, counters: Sequence[int], flags: Sequence[int]
    ) -> None:
        """Rounds past the end do nothing, and cost less than waiting for the device after each round would."""
        first = self._dispatch_count + len(self._pending)
        while True:
            made = self._dispatch_count + len(self._pending)
            ahead = min(max((made - first) // 2, _LEAST_AHEAD), _BATCH_DISPATCHES // 2)
            for _ in range(ahead):
                self._walk(steps, push, counters, flags)
                if self._dispatch_count + len(self._pending) - made >= ahead:
                    break
            if not self._are_set(flags):
                return

    def _are_set(self, flags: Sequence[int]) -> bool:
        """Whether all these flags are, once the device has caught up."""
        launch, spans = self._launch, self._recording.spans
        self._depends_on_data = True
        if not (scratch := launch.scratch and spans.get(launch.scratch.slot)):
            return False
        words = [Span(scratch.buffer, scratch.offset_bytes + offset, 4) for offset in flags]
        sentinels = {spans[slot]._replace(size_bytes=4): clean for slot, clean in launch.sentinels if slot in spans}
        words += sentinels
        self._submit(copies=tuple((word, self._flags.span(4, 4 * at)) for at, word in enumerate(words)))
        self._wait()
        values = self._flags.data.view("int32")[: len(words)].tolist()
        if values[len(flags) :] != [*sentinels.values()]:
            raise _FaultError
        return all(values[: len(flags)])

    def _add(self, step: FixedStep, push: bytes) -> None:
        seconds = self._pacer.seconds(step.entry) if self._pacer else 0
        is_full = self._pending_seconds + seconds > BATCH_SECONDS or len(self._pending) == _BATCH_DISPATCHES
        if is_full and self._pending:
            self._submit()
        self._pending.append((step, push))
        self._pending_seconds += seconds

    def _submit(self, copies: tuple[tuple[Span, Span], ...] = (), is_last: bool = False) -> None:
        transfers = self._transfers
        batch = Batch(transfers and not self._submitted, tuple(self._pending), copies, transfers and is_last)
        commands = self._recording.commands(batch)
        self._wait()
        self._running_since = perf_counter()
        self._queue.submit(commands.submission)
        self._submitted.append((batch, commands))
        self._dispatch_count += len(self._pending)
        self._pending, self._pending_seconds = [], 0.0

    def _wait(self) -> None:
        if self._running_since is None:
            return
        self._queue.wait()
        now = perf_counter()
        if not self._pacer and now - self._start > BATCH_SECONDS:
            self._pacer = _Pacer()  # It is not as quick as it was last time.
        if self._pacer:
            self._pacer.observe(self._submitted[-1][0].dispatches, now - self._running_since)
        self._running_since = None

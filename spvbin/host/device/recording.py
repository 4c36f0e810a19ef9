"""The descriptors of some operands, and the command buffers that have been recorded with them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from spvbin.host.device.commands import Commands, Span
from spvbin.host.device.launch import Dispatch
from spvbin.host.device.logical import Owner
from spvbin.host.device.pipeline import Pipelines
from spvbin.host.device.routes import Route
from spvbin.host.interface import Slot

KEPT_BATCHES = 32


class Batch(NamedTuple):
    """What one submission does, in this order."""

    uploads: bool = False
    dispatches: tuple[Dispatch, ...] = ()
    copies: tuple[tuple[Span, Span], ...] = ()
    downloads: bool = False


class Recording(Owner):
    def __init__(self, pipelines: Pipelines, routes: Sequence[Route], resources: dict[Slot, list[Any]]) -> None:
        super().__init__(pipelines.device)
        self.pipelines = pipelines
        self.sets = pipelines.descriptor_sets(self, resources)
        self.spans = {route.operand.slot: route.spans[-1] for route in routes}
        """Where the module finds each buffer."""
        self.sent = [route for route in routes if route.from_host and route.operand.read]
        self.received = [route for route in routes if route.from_host and route.operand.written]
        self._uploads = [hop for route in routes if route.operand.read for hop in route.hops()]
        self._downloads = [hop for route in routes if route.operand.written for hop in reversed(route.hops())]
        # The copies of one route depend on each other.
        self._ordered = any(len(route.hops()) > 1 for route in routes)
        self._recorded: dict[Batch, Commands] = {}
        """The last used comes last."""
        self._unused: list[Commands] = []
        self.push: bytes | None = None
        self.quick_work: object = None
        """The `work` of the last launch, if that was too short to need pacing."""
        self.replay: Sequence[Commands] = ()
        """All that launch's submissions, if running them again gives the same."""

    def start(self, push: bytes) -> None:
        """Prepare for a launch that is not replayed. Other push constants make all the commands so far useless."""
        self.replay = ()
        if push != self.push:
            stale, self._recorded, self.push = self._recorded, {}, push
            self._unused += stale.values()

    def commands(self, batch: Batch) -> Commands:
        """They are good until `KEPT_BATCHES` others have been asked for."""
        commands = self._recorded.pop(batch, None)
        if commands is None:
            if len(self._recorded) >= KEPT_BATCHES:
                self._unused.append(self._recorded.pop(next(iter(self._recorded))))
            commands = self._unused.pop() if self._unused else Commands(self.device)
            self._record(commands, batch)
        self._recorded[batch] = commands
        return commands

    def _record(self, commands: Commands, batch: Batch) -> None:
        commands.begin()
        for at, (span, target) in enumerate(self._uploads if batch.uploads else (), 1):
            target.upload(commands, span)
            if self._ordered or at == len(self._uploads):
                commands.barrier()
        self.pipelines.bind(commands, self.sets)
        self.pipelines.dispatch(commands, batch.dispatches)
        if batch.copies:
            commands.barrier()
        for source, destination in batch.copies:
            commands.copy(source, destination)
        for at, (span, target) in enumerate(self._downloads if batch.downloads else ()):
            if self._ordered or not at:
                commands.barrier()
            target.download(commands, span)
        commands.end()

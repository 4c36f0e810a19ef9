"""Moving a launch's arrays to the device, running its steps, and moving the results back."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from spvbin.abi.scanner import MAX_NESTING
from spvbin.errors import SpvbinError
from spvbin.host.device.api import WHOLE_SIZE, vk
from spvbin.host.device.array_likes import AnyArray
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.executable import Executable
from spvbin.host.device.execution import BATCH_SECONDS, Execution
from spvbin.host.device.launch import FixedStep, Launch, check_arrays
from spvbin.host.device.logical import LogicalDevice
from spvbin.host.device.loop_cap import LoopProbe
from spvbin.host.device.memory import Buffer, HostBuffer
from spvbin.host.device.pool import Loan
from spvbin.host.device.recording import Batch, Recording
from spvbin.host.device.routes import Router
from spvbin.host.device.timing import median_seconds
from spvbin.host.device.transfers import Transfers
from spvbin.host.interface import Slot

_KEPT_RECORDINGS = 128


class Launcher:
    def __init__(self, device: LogicalDevice, transfers: Transfers) -> None:
        self._device = device
        self._transfers = transfers
        self._router = Router(device, transfers)
        self._recordings: dict[object, Recording] = {}
        self._scratch: Loan | None = None
        """That of the launch in progress."""

    def run(self, executable: Executable, launch: Launch, results: Sequence[AnyArray]) -> None:
        """`results` are filled."""
        router = self._router
        try:
            recording, arrays = self._prepare(executable, launch, results)
            for route in recording.sent:
                router.send(route, arrays[route.position])
            if executable.probe_slot:
                with self._probe.watching():
                    self._execute(recording, launch)
            else:
                self._execute(recording, launch)
            for route in recording.received:
                router.receive(route, arrays[route.position])
        finally:
            router.single_use, self._scratch = [], None

    def time(self, executable: Executable, launch: Launch, results: Sequence[AnyArray], seconds: float) -> float:
        if not self._device.hardware.timestamp_bits:
            raise SpvbinError(f"{self._device.hardware.name} has no timer for compute work")
        try:
            recording, arrays = self._prepare(executable, launch, results)
            with self._probe.watching():
                return self._time(recording, launch, arrays, seconds)
        finally:
            self._router.single_use, self._scratch = [], None

    def _execute(self, recording: Recording, launch: Launch) -> None:
        if recording.replay and recording.push == launch.push and recording.quick_work == launch.work:
            start = perf_counter()
            for commands in recording.replay:
                commands.run()
            if perf_counter() - start > BATCH_SECONDS:
                recording.quick_work = None
        elif len(launch.steps) == 1 and type(step := launch.steps[0]) is FixedStep:  # There is nothing to pace.
            recording.start(launch.push)
            commands = recording.commands(Batch(True, ((step, launch.push),), (), True))
            recording.quick_work, recording.replay = launch.work, [commands]
            commands.run()
        else:
            Execution(recording, launch, self._flags).run()

    def _time(self, recording: Recording, launch: Launch, arrays: Sequence[Any], seconds: float) -> float:
        """The first run only warms the driver and the caches. What takes several submissions is timed by the host."""
        times: list[float] = []
        while len(times) < 2 or sum(times[1:]) < seconds:
            for route in recording.sent:
                self._router.send(route, arrays[route.position])
            recording.start(launch.push)
            recording.commands(Batch(uploads=True)).run()
            (execution := Execution(recording, launch, self._flags, transfers=False)).run()
            if (dispatches := execution.dispatches()) is not None:
                return median_seconds(recording, dispatches, execution.seconds, seconds)
            times.append(execution.seconds)
        return median(times[1:])

    def _prepare(self, executable: Executable, launch: Launch, results: Sequence[Any]) -> tuple[Recording, list[Any]]:
        """The recording for a launch, and the array or the buffer of each of its operands."""
        arrays = [*launch.arrays, *results]
        identities: list[object] = [array._identity if type(array) is DeviceArray else None for array in arrays]
        if scratch := launch.scratch:
            self._device.hardware.within("maxStorageBufferRange", scratch.range_bytes, f"{scratch.name}, in bytes,")
            self._scratch = Loan(self._device, scratch.range_bytes)
            arrays.append(self._scratch.buffer)
            identities.append(self._scratch.buffer.serial)
        key = executable, launch.operands, launch.results, launch.scratch, *identities
        recording = self._recordings.get(key)
        if recording is None or None in identities:
            check_arrays(launch, only_on_host=recording is not None)  # Of device arrays, the key tells all.
        return recording or self._record(executable, launch, arrays, key), arrays

    def _record(self, executable: Executable, launch: Launch, arrays: list[Any], key: object) -> Recording:
        """Give each operand that the code uses a place on the device, and point descriptors there."""
        router, replacements = self._router, self._router.replacements
        operands = [*launch.operands, *launch.results, *filter(None, [launch.scratch])]
        pipelines = executable.pipelines(operands)
        try:
            routes = [
                router.route(position, operand, array, pipelines.descriptors[operand.slot].type)
                for position, (operand, array) in enumerate(zip(operands, arrays, strict=True))
                if operand.slot in pipelines.descriptors
            ]
        finally:
            if router.replacements != replacements:
                self._recordings.clear()
        resources: dict[Slot, list[Any]] = {slot: [] for slot in pipelines.descriptors}
        for route in routes:
            resources[route.operand.slot].append(router.resource(route))
        for slot, (type, length) in pipelines.descriptors.items():
            if type == "SAMPLER":
                resources[slot] = [vk.VkDescriptorImageInfo(sampler=router.sampler)] * length
            elif slot == executable.probe_slot:
                resources[slot] = [_whole(self._probe)]
            elif slot == executable.constants_slot:
                resources[slot] = [_whole(executable.constants(self._transfers))]
        recording = Recording(pipelines, routes, resources)
        rearranges = any(route.from_host and not isinstance(arrays[route.position], np.ndarray) for route in routes)
        if not (router.single_use or rearranges):
            if len(self._recordings) >= _KEPT_RECORDINGS:
                del self._recordings[next(iter(self._recordings))]
            self._recordings[key] = recording
        return recording

    @cached_property
    def _flags(self) -> HostBuffer:
        """Has a word for each loop around a dispatch, and for each sentinel."""
        return HostBuffer(self._device, 4 * (MAX_NESTING + 3))

    @cached_property
    def _probe(self) -> LoopProbe:
        return LoopProbe(self._device)


def _whole(buffer: Buffer) -> Any:
    return vk.VkDescriptorBufferInfo(buffer=buffer.handle, range=WHOLE_SIZE)

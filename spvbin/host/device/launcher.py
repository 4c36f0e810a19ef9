"""Moving a launch's arrays to the device, dispatching, and moving the results back."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple, TypeVar

import numpy as np

from spvbin.errors import SpvbinError, warn
from spvbin.host.device.api import WHOLE_SIZE, Handle, vk
from spvbin.host.device.array_likes import AnyArray
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.commands import Commands, Span
from spvbin.host.device.executable import Executable
from spvbin.host.device.launch import Dispatch, Launch, Operand, check_arrays
from spvbin.host.device.logical import LogicalDevice, Owner
from spvbin.host.device.loop_cap import LoopProbe
from spvbin.host.device.memory import Buffer, HostBuffer, TexelBuffer, Texture
from spvbin.host.device.pipeline import Pipelines
from spvbin.host.device.placement import Array
from spvbin.host.device.transfers import CHUNK_BYTES, Transfers
from spvbin.host.interface import Slot

_KEPT_BYTES = 64 << 20
"""Buffers up to this size are kept for the next launch."""
_KEPT_RECORDINGS = 128

# One submission stays well under the time after which a driver resets the GPU.
_BATCH_SECONDS, _BATCH_LAUNCHES = 0.25, 4096

_Buffer = TypeVar("_Buffer", bound=Buffer)


class _Route(NamedTuple):
    """The way of an operand's bytes to the module, and back if it writes them."""

    position: int
    operand: Operand
    spans: list[Span]
    """Where the bytes lie when the commands start, and each buffer that those copy them to."""
    image: Texture | TexelBuffer | None
    """What the module sees in place of the last span."""
    from_host: bool
    staging: Array | None
    """The first span, if the host can write it directly."""

    def hops(self) -> list[tuple[Span, Span | Texture | TexelBuffer]]:
        return list(zip(self.spans, [*self.spans[1:], *filter(None, [self.image])], strict=False))


class _Recording(Commands):
    """The descriptors and commands for some operands. Only the commands change with the grid and the push constants."""

    def __init__(self, pipelines: Pipelines, routes: Sequence[_Route], resources: dict[Slot, list[Any]]) -> None:
        super().__init__(pipelines.device)
        self.pipelines = pipelines
        self.sets = pipelines.descriptor_sets(self, resources)
        self.host_routes = [route for route in routes if route.from_host]
        self._uploads = [hop for route in routes for hop in route.hops()]
        self._downloads = [hop for route in routes if route.operand.written for hop in reversed(route.hops())]
        # The copies of one route depend on each other.
        self._ordered = any(len(route.hops()) > 1 for route in routes)
        self.dispatches: Sequence[Dispatch] | None = None

    def record(self, dispatches: Sequence[Dispatch]) -> None:
        self.dispatches = None
        self.begin()
        if self._uploads:
            self.record_uploads()
        self.pipelines.bind(self, self.sets)
        self.pipelines.dispatch(self, dispatches)
        for at, (span, target) in enumerate(self._downloads):
            if self._ordered or not at:
                self.barrier()
            target.download(self, span)
        self.end()
        self.dispatches = dispatches

    def record_uploads(self) -> None:
        for at, (span, target) in enumerate(self._uploads, 1):
            target.upload(self, span)
            if self._ordered or at == len(self._uploads):
                self.barrier()


class Launcher(Owner):
    def __init__(self, device: LogicalDevice, transfers: Transfers) -> None:
        super().__init__(device)
        self._transfers = transfers
        self._recordings: dict[object, _Recording] = {}
        self._scratch: dict[tuple[type[Buffer], int, int], Any] = {}
        self._single_use: list[Owner] = []
        """What only the launch in progress may use."""

    def run(self, executable: Executable, launch: Launch) -> None:
        identities = [array._identity if type(array) is DeviceArray else None for array in launch.arrays]
        key = executable, launch.operands, *identities
        recording = self._recordings.get(key)
        if recording is None or None in identities:  # Of device arrays alone, the key tells all that is checked.
            check_arrays(launch)
        try:
            if recording is None:
                recording = self._prepare(executable, launch, key)
            if recording.dispatches != launch.dispatches:
                recording.record(launch.dispatches)
            for route in recording.host_routes:
                self._send(route, launch.arrays[route.position])
            self._execute(executable, recording)
            for route in recording.host_routes:
                if route.operand.written:
                    self._receive(route, launch.arrays[route.position])
        finally:
            self._single_use = []

    def time(self, executable: Executable, launch: Launch, seconds: float) -> float:
        if not self.device.hardware.timestamp_bits:
            raise SpvbinError(f"{self.device.hardware.name} has no timer for compute work")
        check_arrays(launch)
        try:
            recording = self._prepare(executable, launch, None)
            for route in recording.host_routes:
                self._send(route, launch.arrays[route.position])
            recording.begin()
            recording.record_uploads()
            recording.end()
            recording.run()
            # The first launch warms the driver and the caches, and only tells how many more there is time for.
            estimate, times = self._timed_batch(executable, recording, launch, 1)[0], list[float]()
            while not times or (sum(times) < seconds and len(times) < 64 * _BATCH_LAUNCHES):
                room = min(seconds - sum(times), _BATCH_SECONDS) / max(estimate, 1e-6)
                times += self._timed_batch(executable, recording, launch, min(max(int(room), 0) + 1, _BATCH_LAUNCHES))
                estimate = median(times)
            return estimate
        finally:
            self._single_use = []

    def _timed_batch(self, executable: Executable, recording: _Recording, launch: Launch, count: int) -> list[float]:
        owner, hardware = Owner(self.device), self.device.hardware
        info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=count + 1)
        stamps = owner.create(vk.vkCreateQueryPool, vk.vkDestroyQueryPool, info)
        recording.begin()
        vk.vkCmdResetQueryPool(recording.handle, stamps, 0, count + 1)
        recording.pipelines.bind(recording, recording.sets)
        for stamp in range(count + 1):
            if stamp:
                recording.pipelines.dispatch(recording, launch.dispatches)
            recording.barrier()
            vk.vkCmdWriteTimestamp(recording.handle, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, stamp)
        recording.end()
        self._execute(executable, recording)
        ticks, flags = np.zeros(count + 1, np.uint64), vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        vk.vkGetQueryPoolResults(self.device.handle, stamps, 0, count + 1, ticks.nbytes, ticks.ctypes.data, 8, flags)
        steps = np.diff(ticks) & np.uint64(2**hardware.timestamp_bits - 1)
        return [step * hardware.limits.timestampPeriod * 1e-9 for step in steps.tolist()]

    def _execute(self, executable: Executable, recording: _Recording) -> None:
        if executable.probe_slot:
            self._probe.run(recording)
        else:
            recording.run()

    def _send(self, route: _Route, array: AnyArray) -> None:
        if route.staging is None:
            self._transfers.store(np.asarray(array), route.operand.placement, route.spans[0])
        else:
            route.operand.placement.pack(np.asarray(array), route.staging)

    def _receive(self, route: _Route, array: AnyArray) -> None:
        placement = route.operand.placement
        if route.staging is not None:
            array[...] = placement.load(route.staging)
        elif isinstance(array, np.ndarray):
            self._transfers.load(array, placement, route.spans[0])
        else:
            self._transfers.load(values := np.empty(array.shape, array.dtype), placement, route.spans[0])
            array[...] = values

    def _prepare(self, executable: Executable, launch: Launch, key: object) -> _Recording:
        """Give each operand that the code uses a place on the device, and point descriptors there."""
        pipelines = executable.pipelines(launch.operands)
        routes = [
            self._route(position, operand, array, pipelines.descriptors[operand.slot].type)
            for position, (operand, array) in enumerate(zip(launch.operands, launch.arrays, strict=True))
            if operand.slot in pipelines.descriptors
        ]
        resources: dict[Slot, list[Any]] = {slot: [] for slot in pipelines.descriptors}
        for route in routes:
            resources[route.operand.slot].append(self._resource(route))
        for slot, (type, length) in pipelines.descriptors.items():
            if type == "SAMPLER":
                resources[slot] = [vk.VkDescriptorImageInfo(sampler=self._sampler)] * length
            elif slot == executable.probe_slot:
                resources[slot] = [vk.VkDescriptorBufferInfo(buffer=self._probe.handle, range=WHOLE_SIZE)]
        recording = _Recording(pipelines, routes, resources)
        rearranges = any(isinstance(launch.arrays[route.position], DeviceArray) for route in recording.host_routes)
        if key and not (self._single_use or rearranges):
            if len(self._recordings) >= _KEPT_RECORDINGS:
                del self._recordings[next(iter(self._recordings))]
            self._recordings[key] = recording
        return recording

    def _route(self, position: int, operand: Operand, array: AnyArray, descriptor_type: str) -> _Route:
        size_bytes, hardware = operand.placement.size_bytes, self.device.hardware
        kind = "Storage" if descriptor_type == "STORAGE_BUFFER" else "Uniform"
        image = self._image(operand, descriptor_type)
        if not image:
            hardware.within(f"max{kind}BufferRange", operand.range_bytes, f"{operand.name}, in bytes,")
        resident, staging = self._resident(operand, array), None
        if resident:
            spans = [resident]
        elif size_bytes > CHUNK_BYTES:
            spans = [self._buffer(Buffer, position, 0, size_bytes).span(size_bytes)]
        else:
            buffer = self._buffer(HostBuffer, position, 0, size_bytes)
            spans, staging = [buffer.span(size_bytes)], buffer.data
        # No texel has more than 32 bytes, and a copy to an image must start at a whole one.
        alignment = 32 if image else max(getattr(hardware.limits, f"min{kind}BufferOffsetAlignment"), 4)
        is_slow = staging is not None and not image  # A shader would read it across the bus.
        if spans[0].offset_bytes % alignment or operand.reads_padding or is_slow:
            length = operand.range_bytes if operand.reads_padding else size_bytes
            spans.append(self._buffer(Buffer, position, 1, length).span(length))
        return _Route(position, operand, spans, image, not resident, staging)

    def _image(self, operand: Operand, descriptor_type: str) -> Texture | TexelBuffer | None:
        image: Texture | TexelBuffer
        if not operand.texels:
            return None
        if descriptor_type.endswith("BUFFER"):
            image = TexelBuffer(self.device, operand.texels, operand.range_bytes, descriptor_type, operand.name)
        else:
            image = Texture(self.device, operand.texels, descriptor_type, operand.name)
        self._single_use.append(image)
        return image

    def _resident(self, operand: Operand, array: AnyArray) -> Span | None:
        if not isinstance(array, DeviceArray):
            return None
        if array._buffer.device is not self.device:
            raise SpvbinError(f"{operand.name} is on another device")
        if (shift := array._form.shift_bytes(operand.placement)) is None:
            warn(
                f"{operand.name} is a device array in another layout than the module takes, so it is rearranged on "
                "the host. To avoid that, make it with `device.array(values, type=...)` or use dynamic strides"
            )
            return None
        return array._buffer.span(operand.placement.size_bytes, shift)

    def _buffer(self, kind: type[_Buffer], position: int, stop: int, size_bytes: int) -> _Buffer:
        """A buffer for one stop on an operand's route. Launches share it, unless it is large."""
        key, buffer = (kind, position, stop), None
        if size_bytes > _KEPT_BYTES:
            self._single_use.append(buffer := kind(self.device, size_bytes))
        elif (buffer := self._scratch.get(key)) is None or buffer.size_bytes < size_bytes:
            if buffer:
                self._recordings.clear()  # Some of them point at it.
            buffer = self._scratch[key] = kind(self.device, 1 << max(size_bytes - 1, 4095).bit_length())
        return buffer

    def _resource(self, route: _Route) -> Any:
        if isinstance(route.image, TexelBuffer):
            return route.image.view
        if route.image:
            layout = vk.VK_IMAGE_LAYOUT_GENERAL
            return vk.VkDescriptorImageInfo(sampler=self._sampler, imageView=route.image.view, imageLayout=layout)
        (buffer, offset_bytes, _), range_bytes = route.spans[-1], route.operand.range_bytes
        if range_bytes:
            return vk.VkDescriptorBufferInfo(buffer=buffer, offset=offset_bytes, range=range_bytes)
        if "nullDescriptor" not in self.device.hardware.features:
            raise SpvbinError(f"{route.operand.name} is empty, but on this device the shader would see one byte of it")
        return vk.VkDescriptorBufferInfo(range=WHOLE_SIZE)

    @cached_property
    def _sampler(self) -> Handle:
        edge = dict.fromkeys([f"addressMode{axis}" for axis in "UVW"], vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE)
        return self.create(vk.vkCreateSampler, vk.vkDestroySampler, vk.VkSamplerCreateInfo(**edge))

    @cached_property
    def _probe(self) -> LoopProbe:
        return LoopProbe(self.device)

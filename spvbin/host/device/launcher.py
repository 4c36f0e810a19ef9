"""Moving a call's arrays to the device, dispatching, and moving the results back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple, TypeVar

import numpy as np

from spvbin.errors import SpvbinError, warn
from spvbin.host.device.api import Handle, vulkan
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.call import Call, Operand
from spvbin.host.device.context import Context, Owner
from spvbin.host.device.memory import Buffer, Image, Span, Staging, TexelBuffer, whole_words
from spvbin.host.device.pipeline import Pipeline

_KEPT_BYTES = 64 << 20
"""Buffers up to this size are kept for the next launch."""

# One submission stays well under the time after which a driver resets the GPU.
_BATCH_SECONDS, _BATCH_DISPATCHES = 0.25, 4096

_Bound = Span | Image | TexelBuffer
_Buffer = TypeVar("_Buffer", bound=Buffer)


class _Route(NamedTuple):
    """An operand's bytes lie in `home`, and the module sees them in `bound`. The two may be the same."""

    operand: Operand
    home: Span
    bound: _Bound


class Launcher(Owner):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        edge = dict.fromkeys([f"addressMode{axis}" for axis in "UVW"], vulkan().VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE)
        self._sampler = self.create("Sampler", **edge)
        self._staging: dict[int, Staging] = {}
        self._local: dict[int, Buffer] = {}

    def run(self, pipeline: Pipeline, call: Call) -> None:
        with self._routes(pipeline, call) as routes:
            written = [route for route in routes if route.operand.written]
            with self.context.recording() as commands:
                _upload(commands, routes)
                self.context.barrier()
                pipeline.bind(commands, call.push)
                vulkan().lib.vkCmdDispatch(commands, *call.groups)
                self.context.barrier()
                for _, home, bound in written:
                    if bound is not home:
                        bound.download(commands, home)
            for operand, home, _ in written:
                if isinstance(home.buffer, Staging):
                    operand.array[...] = operand.placement.load(home.buffer.data)

    def time(self, pipeline: Pipeline, call: Call, seconds: float) -> float:
        if not self.context.timestamp_bits:
            raise SpvbinError(f"{self.context.hardware.name} has no timer for compute work")
        with self._routes(pipeline, call) as routes:
            with self.context.recording() as commands:
                _upload(commands, routes)
            # The first dispatch warms the driver and the caches, and only tells how many more there is time for.
            estimate, times = self._timed_batch(pipeline, call, 1)[0], list[float]()
            while not times or (sum(times) < seconds and len(times) < 64 * _BATCH_DISPATCHES):
                room = min(seconds - sum(times), _BATCH_SECONDS) / max(estimate, 1e-6)
                times += self._timed_batch(pipeline, call, min(max(int(room), 0) + 1, _BATCH_DISPATCHES))
                estimate = median(times)
            return estimate

    def _timed_batch(self, pipeline: Pipeline, call: Call, count: int) -> list[float]:
        vk, owner = vulkan(), Owner(self.context)
        stamps = owner.create("QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=count + 1)
        with self.context.recording() as commands:
            vk.lib.vkCmdResetQueryPool(commands, stamps, 0, count + 1)
            pipeline.bind(commands, call.push)
            for stamp in range(count + 1):
                if stamp:
                    vk.lib.vkCmdDispatch(commands, *call.groups)
                self.context.barrier()
                vk.lib.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, stamp)
        ticks, flags = np.zeros(count + 1, np.uint64), vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        memory = vk.ffi.from_buffer(ticks)
        vk.vkGetQueryPoolResults(self.context.handle, stamps, 0, count + 1, ticks.nbytes, memory, 8, flags)
        owner.release()
        steps = np.diff(ticks) & np.uint64(2**self.context.timestamp_bits - 1)
        return [step * self.context.hardware.limits.timestampPeriod * 1e-9 for step in steps.tolist()]

    @contextmanager
    def _routes(self, pipeline: Pipeline, call: Call) -> Iterator[list[_Route]]:
        """Give each operand that the code uses a place on the device, and point the descriptors there."""
        for axis, count in enumerate(call.groups):
            what = f"the number of workgroups along {'xyz'[axis]}"
            self.context.hardware.within("maxComputeWorkGroupCount", count, what, axis)
        used = [operand for operand in call.operands if operand.slot in pipeline.descriptors]
        try:
            routes = [
                self._route(at, operand, pipeline.descriptors[operand.slot][0]) for at, operand in enumerate(used)
            ]
            for slot, (_, count) in pipeline.descriptors.items():
                bound = [route.bound for route in routes if route.operand.slot == slot]
                pipeline.point(slot, [self._descriptor(one) for one in bound] or [(self._sampler,)] * count)
            yield routes
        finally:
            for buffers in (self._staging, self._local):
                for at in [at for at, buffer in buffers.items() if buffer.size_bytes > _KEPT_BYTES]:
                    del buffers[at]

    def _descriptor(self, bound: _Bound) -> object:
        if isinstance(bound, Span):
            return bound.buffer.handle, 0, whole_words(bound.size_bytes)
        return (self._sampler, bound.view, vulkan().VK_IMAGE_LAYOUT_GENERAL) if isinstance(bound, Image) else bound.view

    def _route(self, at: int, operand: Operand, descriptor_type: str) -> _Route:
        size_bytes = operand.placement.size_bytes
        bound: _Bound | None = None
        if not operand.texels:
            limit = "maxStorageBufferRange" if descriptor_type == "STORAGE_BUFFER" else "maxUniformBufferRange"
            self.context.hardware.within(limit, whole_words(size_bytes), f"{operand.name}, in bytes,")
        elif descriptor_type.endswith("BUFFER"):
            bound = TexelBuffer(self.context, operand.texels, size_bytes, descriptor_type, operand.name)
        else:
            bound = Image(self.context, operand.texels, descriptor_type, operand.name)
        home = self._resident(operand) or self._staged(at, operand)
        if not (bound or home.offset_bytes or isinstance(home.buffer, Staging)):
            return _Route(operand, home, home)
        return _Route(operand, home, bound or Span(self._scratch(self._local, Buffer, at, size_bytes), 0, size_bytes))

    def _resident(self, operand: Operand) -> Span | None:
        if not isinstance(operand.array, DeviceArray):
            return None
        if operand.array._buffer.context is not self.context:
            raise SpvbinError(f"{operand.name} is on another device")
        if not (span := operand.array._span(operand.placement)):
            warn(
                f"{operand.name} is a device array in another layout than the module takes, so it is rearranged on "
                "the host. To avoid that, make it with `device.array(values, type=...)` or use dynamic strides"
            )
        return span

    def _staged(self, at: int, operand: Operand) -> Span:
        staging = self._scratch(self._staging, Staging, at, operand.placement.size_bytes)
        operand.placement.pack(np.asarray(operand.array), staging.data)
        return Span(staging, 0, operand.placement.size_bytes)

    def _scratch(self, buffers: dict[int, _Buffer], kind: type[_Buffer], at: int, size_bytes: int) -> _Buffer:
        if at not in buffers or buffers[at].size_bytes < size_bytes:
            buffers.pop(at, None)
            buffers[at] = kind(self.context, size_bytes)
        return buffers[at]


def _upload(commands: Handle, routes: list[_Route]) -> None:
    for _, home, bound in routes:
        if bound is not home:
            bound.upload(commands, home)

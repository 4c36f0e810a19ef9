"""Giving each operand of a launch a place on the device, and moving its elements there and back."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from spvbin.errors import SpvbinError, warn
from spvbin.host.device.api import WHOLE_SIZE, Handle, vk
from spvbin.host.device.array_likes import AnyArray
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.commands import Span
from spvbin.host.device.launch import Operand
from spvbin.host.device.logical import LogicalDevice, Owner
from spvbin.host.device.memory import Buffer, HostBuffer, TexelBuffer, Texture
from spvbin.host.device.placement import Array
from spvbin.host.device.pool import Loan
from spvbin.host.device.transfers import CHUNK_BYTES, Transfers

_KEPT_BYTES = 64 << 20
"""Buffers up to this size are kept for the same stop of the next launch."""


class Route(NamedTuple):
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


class Router(Owner):
    def __init__(self, device: LogicalDevice, transfers: Transfers) -> None:
        super().__init__(device)
        self._transfers = transfers
        self._stops: dict[tuple[type[Buffer], int, int], Any] = {}
        self.single_use: list[object] = []
        """What only the launch in progress may use."""
        self.replacements = 0
        """How often a stop's buffer has been replaced, which ends all earlier routes."""

    def route(self, position: int, operand: Operand, array: AnyArray | Buffer, descriptor_type: str) -> Route:
        size_bytes, hardware = operand.placement.size_bytes, self.device.hardware
        kind = "Storage" if descriptor_type == "STORAGE_BUFFER" else "Uniform"
        image = self._image(operand, descriptor_type)
        if not image:
            hardware.within(f"max{kind}BufferRange", operand.range_bytes, f"{operand.name}, in bytes,")
        resident, staging = self._resident(operand, array), None
        if resident:
            spans = [resident]
        elif size_bytes > CHUNK_BYTES:
            spans = [self._stop(Buffer, position, 0, size_bytes).span(size_bytes)]
        else:
            buffer = self._stop(HostBuffer, position, 0, size_bytes)
            spans, staging = [buffer.span(size_bytes)], buffer.data
        # No texel has more than 32 bytes, and a copy to an image must start at a whole one.
        alignment = 32 if image else max(getattr(hardware.limits, f"min{kind}BufferOffsetAlignment"), 4)
        # A shader would reach staging memory across the bus. To store one number, that is quicker than a copy.
        is_slow = staging is not None and not image and (operand.read or not operand.is_scalar)
        if spans[0].offset_bytes % alignment or operand.reads_padding or is_slow:
            length = operand.range_bytes if operand.reads_padding else size_bytes
            spans.append(self._stop(Buffer, position, 1, length).span(length))
        return Route(position, operand, spans, image, not resident, staging)

    def resource(self, route: Route) -> Any:
        """What the operand's descriptor holds."""
        if isinstance(route.image, TexelBuffer):
            return route.image.view
        if route.image:
            layout = vk.VK_IMAGE_LAYOUT_GENERAL
            return vk.VkDescriptorImageInfo(sampler=self.sampler, imageView=route.image.view, imageLayout=layout)
        (buffer, offset_bytes, _), range_bytes = route.spans[-1], route.operand.range_bytes
        if range_bytes:
            return vk.VkDescriptorBufferInfo(buffer=buffer, offset=offset_bytes, range=range_bytes)
        if "nullDescriptor" not in self.device.hardware.features:
            raise SpvbinError(f"{route.operand.name} is empty, but on this device the shader would see one byte of it")
        return vk.VkDescriptorBufferInfo(range=WHOLE_SIZE)

    def send(self, route: Route, array: AnyArray) -> None:
        if route.staging is None:
            self._transfers.store(np.asarray(array), route.operand.placement, route.spans[0])
        else:
            route.operand.placement.pack(np.asarray(array), route.staging)

    def receive(self, route: Route, array: AnyArray) -> None:
        placement = route.operand.placement
        if route.staging is not None:
            array[...] = placement.load(route.staging)
        elif isinstance(array, np.ndarray):
            self._transfers.load(array, placement, route.spans[0])
        else:
            self._transfers.load(values := np.empty(array.shape, array.dtype), placement, route.spans[0])
            array[...] = values

    @cached_property
    def sampler(self) -> Handle:
        edge = dict.fromkeys([f"addressMode{axis}" for axis in "UVW"], vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE)
        return self.create(vk.vkCreateSampler, vk.vkDestroySampler, vk.VkSamplerCreateInfo(**edge))

    def _image(self, operand: Operand, descriptor_type: str) -> Texture | TexelBuffer | None:
        image: Texture | TexelBuffer
        if not operand.texels:
            return None
        if descriptor_type.endswith("BUFFER"):
            image = TexelBuffer(self.device, operand.texels, operand.range_bytes, descriptor_type, operand.name)
        else:
            image = Texture(self.device, operand.texels, descriptor_type, operand.name)
        self.single_use.append(image)
        return image

    def _resident(self, operand: Operand, array: AnyArray | Buffer) -> Span | None:
        if isinstance(array, Buffer):
            return array.span(operand.placement.size_bytes)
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

    def _stop(self, kind: type[Buffer], position: int, stop: int, size_bytes: int) -> Any:
        """A buffer for one stop on an operand's route. Launches share it, unless it is large."""
        if size_bytes > _KEPT_BYTES:
            self.single_use.append(loan := Loan(self.device, size_bytes))
            return loan.buffer
        if (buffer := self._stops.get(key := (kind, position, stop))) is None or buffer.size_bytes < size_bytes:
            self.replacements += buffer is not None
            buffer = self._stops[key] = kind(self.device, 1 << max(size_bytes - 1, 4095).bit_length())
        return buffer

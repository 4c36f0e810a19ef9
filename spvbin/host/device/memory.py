"""Buffers and images."""

from __future__ import annotations

import ctypes
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from spvbin.errors import SpvbinError
from spvbin.host.device.api import Handle, VulkanError, fetch, vk
from spvbin.host.device.commands import Commands, Span
from spvbin.host.device.hardware import Hardware
from spvbin.host.device.logical import LogicalDevice, Owner
from spvbin.host.device.placement import Array

# VkMemoryPropertyFlags, best first. Reading memory that the host does not cache is very slow.
_DEVICE_LOCAL, _VISIBLE_AND_COHERENT, _CACHED = 1, 2 | 4, 8
_ON_DEVICE = (_DEVICE_LOCAL, 0)
_ON_HOST = (_VISIBLE_AND_COHERENT | _CACHED, _VISIBLE_AND_COHERENT)


def whole_words(size_bytes: int) -> int:
    """Kernels may update narrow elements a word at a time, and Vulkan has no empty buffers."""
    return max(-(-size_bytes // 4) * 4, 4)


class Buffer(Owner):
    """A buffer in the device's own memory."""

    _placements: tuple[int, ...] = _ON_DEVICE

    def __init__(self, device: LogicalDevice, size_bytes: int, usage: int = 0) -> None:
        super().__init__(device)
        self.size_bytes = whole_words(size_bytes)
        if self.size_bytes > (most := device.hardware.properties["maxMemoryAllocationSize"]):
            raise SpvbinError(f"{device.hardware.name} allocates at most {most:,} bytes at once, not {size_bytes:,}")
        usage = usage or vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        usage |= vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        info = vk.VkBufferCreateInfo(size=self.size_bytes, usage=usage)
        self.handle = self.create(vk.vkCreateBuffer, vk.vkDestroyBuffer, info)
        needs = fetch(vk.vkGetBufferMemoryRequirements, device.handle, self.handle)
        self._memory = _allocate(self, needs, self._placements)
        vk.vkBindBufferMemory(device.handle, self.handle, self._memory, 0)

    def span(self, size_bytes: int, offset_bytes: int = 0) -> Span:
        return Span(self.handle, offset_bytes, size_bytes)

    @cached_property
    def shadow(self) -> Array:
        """As much host memory, which is never touched, so that NumPy can work out views and overlaps for us."""
        return np.empty(self.size_bytes, np.uint8)


class HostBuffer(Buffer):
    """A buffer that the host can read and write as the bytes `data`."""

    _placements = _ON_HOST

    def __init__(self, device: LogicalDevice, size_bytes: int) -> None:
        super().__init__(device, size_bytes)
        address = fetch(vk.vkMapMemory, device.handle, self._memory, 0, self.size_bytes, 0)
        self.data = np.ctypeslib.as_array((ctypes.c_uint8 * self.size_bytes).from_address(address))


class Texels(NamedTuple):
    """The form of an image."""

    format: str
    """A VkFormat's name."""
    extent: tuple[int, ...]
    """Width first."""
    layers: int | None = None
    """How many an array image has."""


class TexelBuffer(Buffer):
    def __init__(self, device: LogicalDevice, texels: Texels, size_bytes: int, descriptor_type: str, name: str) -> None:
        _check_format(device.hardware, texels, descriptor_type, name)
        device.hardware.within("maxTexelBufferElements", texels.extent[0], f"the length of {name}")
        stores = descriptor_type == "STORAGE_TEXEL_BUFFER"
        usage = vk.VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT if stores else vk.VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT
        super().__init__(device, size_bytes, usage)
        info = vk.VkBufferViewCreateInfo(buffer=self.handle, format=getattr(vk, texels.format), range=size_bytes)
        self.view = self.create(vk.vkCreateBufferView, vk.vkDestroyBufferView, info)

    def upload(self, commands: Commands, source: Span) -> None:
        commands.copy(source, self.span(self.size_bytes))

    def download(self, commands: Commands, target: Span) -> None:
        commands.copy(self.span(self.size_bytes), target)


class Texture(Owner):
    """An image with one level."""

    def __init__(self, device: LogicalDevice, texels: Texels, descriptor_type: str, name: str) -> None:
        super().__init__(device)
        self._layers = texels.layers or 1
        _check_format(device.hardware, texels, descriptor_type, name)
        within = device.hardware.within
        within(f"maxImageDimension{len(texels.extent)}D", max(texels.extent), f"the longest side of {name}")
        within("maxImageArrayLayers", self._layers, f"the number of layers of {name}")
        type, format = len(texels.extent) - 1, getattr(vk, texels.format)  # 1D, 2D and 3D are 0, 1 and 2.
        width, height, depth = (*texels.extent, 1, 1)[:3]
        self._extent = vk.VkExtent3D(width=width, height=height, depth=depth)
        colour = vk.VK_IMAGE_ASPECT_COLOR_BIT
        self._whole = vk.VkImageSubresourceRange(aspectMask=colour, levelCount=1, layerCount=self._layers)
        usage = vk.VK_IMAGE_USAGE_STORAGE_BIT if descriptor_type == "STORAGE_IMAGE" else vk.VK_IMAGE_USAGE_SAMPLED_BIT
        info = vk.VkImageCreateInfo(
            imageType=type,
            format=format,
            extent=self._extent,
            mipLevels=1,
            arrayLayers=self._layers,
            samples=1,
            usage=usage | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT,
        )
        self._handle = self.create(vk.vkCreateImage, vk.vkDestroyImage, info)
        memory = _allocate(self, fetch(vk.vkGetImageMemoryRequirements, device.handle, self._handle), _ON_DEVICE)
        vk.vkBindImageMemory(device.handle, self._handle, memory, 0)
        type += vk.VK_IMAGE_VIEW_TYPE_1D_ARRAY if texels.layers else 0
        info = vk.VkImageViewCreateInfo(image=self._handle, viewType=type, format=format, subresourceRange=self._whole)
        self.view = self.create(vk.vkCreateImageView, vk.vkDestroyImageView, info)

    def upload(self, commands: Commands, source: Span) -> None:
        general, transfer = vk.VK_IMAGE_LAYOUT_GENERAL, vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        transition = vk.VkImageMemoryBarrier(
            dstAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT,
            newLayout=general,
            image=self._handle,
            subresourceRange=self._whole,
        )
        vk.vkCmdPipelineBarrier(commands.handle, transfer, transfer, 0, 0, None, 0, None, 1, transition)
        vk.vkCmdCopyBufferToImage(commands.handle, source.buffer, self._handle, general, 1, self._region(source))

    def download(self, commands: Commands, target: Span) -> None:
        general = vk.VK_IMAGE_LAYOUT_GENERAL
        vk.vkCmdCopyImageToBuffer(commands.handle, self._handle, general, target.buffer, 1, self._region(target))

    def _region(self, span: Span) -> Any:
        layers = vk.VkImageSubresourceLayers(aspectMask=vk.VK_IMAGE_ASPECT_COLOR_BIT, layerCount=self._layers)
        return vk.VkBufferImageCopy(bufferOffset=span.offset_bytes, imageSubresource=layers, imageExtent=self._extent)


def _check_format(hardware: Hardware, texels: Texels, descriptor_type: str, name: str) -> None:
    if 0 in (*texels.extent, texels.layers):
        raise SpvbinError(f"{name} is empty, and an image cannot be")
    properties = fetch(vk.vkGetPhysicalDeviceFormatProperties, hardware.handle, getattr(vk, texels.format))
    use = descriptor_type.replace("COMBINED_IMAGE_SAMPLER", "SAMPLED_IMAGE")
    offered = properties.bufferFeatures if use.endswith("BUFFER") else properties.optimalTilingFeatures
    if not offered & getattr(vk, f"VK_FORMAT_FEATURE_{use}_BIT"):
        kind = use.lower().replace("_", " ")
        raise SpvbinError(f"{name} is a {kind} of {texels.format}, which {hardware.name} does not offer")


def _allocate(owner: Owner, needs: Any, placements: tuple[int, ...]) -> Handle:
    """Memory of its own for a buffer or an image with these VkMemoryRequirements."""
    device, hardware = owner.device, owner.device.hardware
    if len(device.allocations) >= hardware.limits.maxMemoryAllocationCount:  # Some drivers allow only 4,096.
        device.spare.clear()
    hardware.within("maxMemoryAllocationCount", len(device.allocations) + 1, "the number of allocations on the device")
    allowed = [at for at in range(hardware.memory.memoryTypeCount) if needs.memoryTypeBits >> at & 1]
    types = hardware.memory.memoryTypes
    index = next(at for flags in placements for at in allowed if types[at].propertyFlags & flags == flags)
    info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index)
    try:
        memory = owner.create(vk.vkAllocateMemory, vk.vkFreeMemory, info)
    except VulkanError as error:
        if "OUT_OF" not in error.result:
            raise
        device.spare.clear()
        memory = owner.create(vk.vkAllocateMemory, vk.vkFreeMemory, info)
    device.allocations.add(memory)
    owner.at_end(partial(device.allocations.discard, memory))
    return memory

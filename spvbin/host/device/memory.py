"""Buffers and images."""

from __future__ import annotations

from typing import NamedTuple

from spvbin.errors import SpvbinError
from spvbin.host.device.api import Handle, vulkan
from spvbin.host.device.context import Context, Owner

# VkMemoryPropertyFlags, best first. Reading memory that the host does not cache is very slow.
_DEVICE_LOCAL, _VISIBLE_AND_COHERENT, _CACHED = 1, 2 | 4, 8
_ON_DEVICE = (_DEVICE_LOCAL, 0)
_ON_HOST = (_VISIBLE_AND_COHERENT | _CACHED, _VISIBLE_AND_COHERENT)


def whole_words(size_bytes: int) -> int:
    """Kernels may read narrow elements a word at a time, and Vulkan has no empty buffers."""
    return max(-(-size_bytes // 4) * 4, 4)


class Buffer(Owner):
    """A buffer in the device's own memory."""

    _placements: tuple[int, ...] = _ON_DEVICE
    _uses: tuple[str, ...] = ("TRANSFER_SRC", "TRANSFER_DST", "STORAGE_BUFFER", "UNIFORM_BUFFER")

    def __init__(self, context: Context, size_bytes: int) -> None:
        super().__init__(context)
        self.size_bytes = whole_words(size_bytes)
        if self.size_bytes > (most := context.hardware.max_allocation_bytes):
            raise SpvbinError(f"{context.hardware.name} allocates at most {most:,} bytes at once, not {size_bytes:,}")
        usage = sum(getattr(vulkan(), f"VK_BUFFER_USAGE_{use}_BIT") for use in self._uses)
        self.handle = self.create("Buffer", size=self.size_bytes, usage=usage)
        self._memory = _back(self, "Buffer", self.handle, self._placements)


class Staging(Buffer):
    """A buffer that the host can read and write as `data`."""

    _placements = _ON_HOST
    _uses = Buffer._uses[:2]

    def __init__(self, context: Context, size_bytes: int) -> None:
        super().__init__(context, size_bytes)
        self.data = memoryview(vulkan().vkMapMemory(context.handle, self._memory, 0, self.size_bytes, 0))


class Span(NamedTuple):
    """Some bytes of a buffer."""

    buffer: Buffer
    offset_bytes: int
    size_bytes: int

    def upload(self, commands: Handle, source: Span) -> None:
        source.download(commands, self)

    def download(self, commands: Handle, target: Span) -> None:
        if self.size_bytes:
            region = [(self.offset_bytes, target.offset_bytes, self.size_bytes)]
            vulkan().lib.vkCmdCopyBuffer(commands, self.buffer.handle, target.buffer.handle, 1, region)


class Texels(NamedTuple):
    """The form of an image."""

    format: str
    """A VkFormat's name."""
    extent: tuple[int, ...]
    """Width first."""
    layers: int | None = None
    """How many an array image has."""


class TexelBuffer(Buffer):
    _uses = ("TRANSFER_SRC", "TRANSFER_DST", "STORAGE_TEXEL_BUFFER", "UNIFORM_TEXEL_BUFFER")

    def __init__(self, context: Context, texels: Texels, size_bytes: int, descriptor_type: str, name: str) -> None:
        _check_format(context, texels, descriptor_type, name)
        context.hardware.within("maxTexelBufferElements", texels.extent[0], f"the length of {name}")
        super().__init__(context, size_bytes)
        self.view = self.create(
            "BufferView", buffer=self.handle, format=getattr(vulkan(), texels.format), range=size_bytes
        )

    def upload(self, commands: Handle, source: Span) -> None:
        Span(self, 0, source.size_bytes).upload(commands, source)

    def download(self, commands: Handle, target: Span) -> None:
        Span(self, 0, target.size_bytes).download(commands, target)


class Image(Owner):
    def __init__(self, context: Context, texels: Texels, descriptor_type: str, name: str) -> None:
        super().__init__(context)
        vk = vulkan()
        self._texels = texels
        _check_format(context, texels, descriptor_type, name)
        within = context.hardware.within
        within(f"maxImageDimension{len(texels.extent)}D", max(texels.extent), f"the longest side of {name}")
        within("maxImageArrayLayers", texels.layers or 1, f"the number of layers of {name}")
        type, format = len(texels.extent) - 1, getattr(vk, texels.format)  # 1D, 2D and 3D are 0, 1 and 2.
        self._extent = vk.VkExtent3D(*(*texels.extent, 1, 1)[:3])
        self._whole = vk.VkImageSubresourceRange(vk.VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, texels.layers or 1)
        usage = vk.VK_IMAGE_USAGE_STORAGE_BIT if descriptor_type == "STORAGE_IMAGE" else vk.VK_IMAGE_USAGE_SAMPLED_BIT
        self._handle = self.create(
            "Image",
            imageType=type,
            format=format,
            extent=self._extent,
            mipLevels=1,
            arrayLayers=texels.layers or 1,
            samples=1,
            usage=usage | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT,
        )
        _back(self, "Image", self._handle, _ON_DEVICE)
        view_type = type + (vk.VK_IMAGE_VIEW_TYPE_1D_ARRAY if texels.layers else 0)
        self.view = self.create(
            "ImageView", image=self._handle, viewType=view_type, format=format, subresourceRange=self._whole
        )

    def upload(self, commands: Handle, source: Span) -> None:
        vk = vulkan()
        general, transfer = vk.VK_IMAGE_LAYOUT_GENERAL, vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        transition = vk.VkImageMemoryBarrier(
            dstAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT,
            newLayout=general,
            image=self._handle,
            subresourceRange=self._whole,
        )
        vk.vkCmdPipelineBarrier(commands, transfer, transfer, 0, 0, None, 0, None, 1, [transition])
        vk.vkCmdCopyBufferToImage(commands, source.buffer.handle, self._handle, general, 1, [self._region(source)])

    def download(self, commands: Handle, target: Span) -> None:
        vk = vulkan()
        general = vk.VK_IMAGE_LAYOUT_GENERAL
        vk.vkCmdCopyImageToBuffer(commands, self._handle, general, target.buffer.handle, 1, [self._region(target)])

    def _region(self, span: Span) -> Handle:
        vk = vulkan()
        layers = vk.VkImageSubresourceLayers(vk.VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, self._texels.layers or 1)
        return vk.VkBufferImageCopy(bufferOffset=span.offset_bytes, imageSubresource=layers, imageExtent=self._extent)


def _check_format(context: Context, texels: Texels, descriptor_type: str, name: str) -> None:
    vk, hardware = vulkan(), context.hardware
    if 0 in (*texels.extent, texels.layers):
        raise SpvbinError(f"{name} is empty, and an image cannot be")
    properties = vk.vkGetPhysicalDeviceFormatProperties(hardware.handle, getattr(vk, texels.format))
    use = descriptor_type.replace("COMBINED_IMAGE_SAMPLER", "SAMPLED_IMAGE")
    offered = properties.bufferFeatures if use.endswith("BUFFER") else properties.optimalTilingFeatures
    if not offered & getattr(vk, f"VK_FORMAT_FEATURE_{use}_BIT"):
        kind = use.lower().replace("_", " ")
        raise SpvbinError(f"{name} is a {kind} of {texels.format}, which {hardware.name} does not offer")


def _back(owner: Owner, kind: str, handle: Handle, placements: tuple[int, ...]) -> Handle:
    """Give a buffer or an image memory of its own."""
    vk, context = vulkan(), owner.context
    # Some drivers allow only 4,096. An owner has one allocation at most.
    context.hardware.within("maxMemoryAllocationCount", len(context.owners), "the number of objects on the device")
    needs = getattr(vk, f"vkGet{kind}MemoryRequirements")(context.handle, handle)
    allowed = [at for at in range(context.memory.memoryTypeCount) if needs.memoryTypeBits >> at & 1]
    types = context.memory.memoryTypes
    index = next(at for flags in placements for at in allowed if types[at].propertyFlags & flags == flags)
    wish = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index)
    memory = owner.adopt(vk.vkAllocateMemory(context.handle, wish, None), "vkFreeMemory")
    getattr(vk, f"vkBind{kind}Memory")(context.handle, handle, memory, 0)
    return memory

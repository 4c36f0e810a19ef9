"""Command buffers."""

from __future__ import annotations

import ctypes
from functools import partial
from typing import NamedTuple

from spvbin.host.device.api import Handle, fetch, vk
from spvbin.host.device.logical import LogicalDevice, Owner


class Span(NamedTuple):
    """Some bytes of a buffer. It does not keep the buffer alive."""

    buffer: Handle
    offset_bytes: int
    size_bytes: int

    def upload(self, commands: Commands, source: Span) -> None:
        """Fill it from `source`. If that is shorter, as by less than a word it may be, the rest is zero."""
        if source.size_bytes < self.size_bytes:
            commands.clear(Span(self.buffer, self.offset_bytes + source.size_bytes // 4 * 4, 4))
            commands.barrier()
        commands.copy(source, self)

    def download(self, commands: Commands, target: Span) -> None:
        commands.copy(self, target)


class Commands(Owner):
    """A command buffer that can be submitted many times, and recorded anew."""

    def __init__(self, device: LogicalDevice) -> None:
        super().__init__(device)
        pool = device.queue.command_pool
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self.handle = ctypes.c_void_p(fetch(vk.vkAllocateCommandBuffers, device.handle, info))
        self.at_end(partial(vk.vkFreeCommandBuffers, device.handle, pool, 1, self.handle))
        self.submission = vk.VkSubmitInfo(pCommandBuffers=[self.handle])
        self._begin = vk.VkCommandBufferBeginInfo()
        access = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
        memory = vk.VkMemoryBarrier(srcAccessMask=access, dstAccessMask=access | vk.VK_ACCESS_HOST_READ_BIT)
        stages = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        self._barrier = self.handle, stages, stages | vk.VK_PIPELINE_STAGE_HOST_BIT, 0, 1, memory, 0, None, 0, None
        written, compute = vk.VK_ACCESS_SHADER_WRITE_BIT, vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
        memory = vk.VkMemoryBarrier(srcAccessMask=written, dstAccessMask=written | vk.VK_ACCESS_SHADER_READ_BIT)
        self.compute_barrier = self.handle, compute, compute, 0, 1, memory, 0, None, 0, None
        """The arguments of a barrier between two dispatches."""
        self._is_recording = False

    def begin(self) -> None:
        if self._is_recording:  # An exception cut the last recording short.
            vk.vkResetCommandBuffer(self.handle, 0)
        self._is_recording = True
        vk.vkBeginCommandBuffer(self.handle, self._begin)

    def end(self) -> None:
        """Whatever comes after these commands sees their results."""
        self.barrier()
        vk.vkEndCommandBuffer(self.handle)
        self._is_recording = False

    def run(self) -> None:
        self.device.queue.submit(self.submission)
        self.device.queue.wait()

    def barrier(self) -> None:
        """Let later commands, and the host, see all that earlier ones wrote."""
        vk.vkCmdPipelineBarrier(*self._barrier)

    def copy(self, source: Span, target: Span) -> None:
        """As many bytes as both have."""
        if size := min(source.size_bytes, target.size_bytes):
            region = vk.VkBufferCopy(srcOffset=source.offset_bytes, dstOffset=target.offset_bytes, size=size)
            vk.vkCmdCopyBuffer(self.handle, source.buffer, target.buffer, 1, region)

    def clear(self, words: Span) -> None:
        vk.vkCmdFillBuffer(self.handle, *words, 0)

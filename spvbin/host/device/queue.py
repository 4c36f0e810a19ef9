"""Submitting commands, and waiting for them in a way that Ctrl-C can interrupt."""

from __future__ import annotations

import ctypes
import threading

from spvbin.host.device.api import Handle, Structure, fail, fetch, vk
from spvbin.host.device.hardware import Hardware

_POLLS = 5000
"""Being woken takes longer than a small kernel does, so a wait starts with a few milliseconds of polling."""
_SLEEP_NANOSECONDS = 50_000_000
"""Python handles signals between sleeps."""
_DRAIN_NANOSECONDS = 1_000_000_000

exiting = threading.Event()


def stop_if_exiting() -> None:
    """End a daemon thread, silently, once the process is on its way out."""
    if exiting.is_set() and threading.current_thread() is not threading.main_thread():
        raise SystemExit


class Queue:
    """Runs one submission at a time."""

    def __init__(self, device: Handle, hardware: Hardware) -> None:
        self._device = device
        self._handle = fetch(vk.vkGetDeviceQueue, device, hardware.queue_family, 0)
        self._polls = range(0 if hardware.is_cpu else _POLLS)  # There, polling would take a core from the kernel.
        self._fence_status = vk.unchecked("vkGetFenceStatus")
        self._fence = self._new_fence()
        self._drain_fence: ctypes.c_uint64 | None = None
        flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        info = vk.VkCommandPoolCreateInfo(flags=flags, queueFamilyIndex=hardware.queue_family)
        self.command_pool: Handle = fetch(vk.vkCreateCommandPool, device, info, None)
        self.busy = False
        """Whether the device may be at work. Nothing may be freed or changed until it is not."""

    def submit(self, info: Structure) -> None:
        vk.vkResetFences(self._device, 1, self._fence)
        self.busy = True
        vk.vkQueueSubmit(self._handle, 1, info, self._fence)

    def wait(self) -> None:
        """Return when the last submission has run."""
        if not self.busy:
            return
        status = not_ready = vk.VK_NOT_READY
        for _ in self._polls:
            if (status := self._fence_status(self._device, self._fence)) != not_ready:
                break
        if status < 0:
            fail(status, "vkGetFenceStatus")
        while status and (status := vk.vkWaitForFences(self._device, 1, self._fence, True, _SLEEP_NANOSECONDS)):
            stop_if_exiting()
        self.busy = False

    def drain(self) -> bool:
        """After an exception, whether the device is idle or becomes so within a moment."""
        if not self.busy:
            return True
        # The exception may have come before the submission or after it, so its own fence tells nothing.
        if self._drain_fence is None:
            vk.vkQueueSubmit(self._handle, 0, None, fence := self._new_fence())
            self._drain_fence = fence
        if vk.vkWaitForFences(self._device, 1, self._drain_fence, True, _DRAIN_NANOSECONDS) == vk.VK_TIMEOUT:
            return False
        fence, self._drain_fence, self.busy = self._drain_fence, None, False
        vk.vkDestroyFence(self._device, fence, None)
        return True

    def destroy(self) -> None:
        vk.vkDestroyCommandPool(self._device, self.command_pool, None)
        for fence in filter(None, [self._fence, self._drain_fence]):
            vk.vkDestroyFence(self._device, fence, None)

    def _new_fence(self) -> ctypes.c_uint64:
        return ctypes.c_uint64(fetch(vk.vkCreateFence, self._device, vk.VkFenceCreateInfo(), None))

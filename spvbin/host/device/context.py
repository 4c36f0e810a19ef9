"""An open Vulkan device, its queue, and the lifetimes of the objects made on it."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from spvbin.errors import SpvbinError
from spvbin.host.device.api import INSTALL_A_DRIVER, Handle, reporting_failure, vulkan
from spvbin.host.device.hardware import NEWEST_VERSION, OLDEST_VERSION, Hardware, choose, version_name

_PORTABILITY = "VK_KHR_portability_enumeration"


class Context:
    def __init__(self, wanted: str | int | None) -> None:
        vk = vulkan()
        self.lock = threading.RLock()
        self.owners: set[weakref.finalize[[], Owner]] = set()
        cleanup = ExitStack()
        self._finalizer = weakref.finalize(self, cleanup.close)
        with reporting_failure("open a device"):
            instance, version = _open_instance()
            cleanup.callback(vk.vkDestroyInstance, instance, None)
            self.hardware = Hardware(choose(instance, wanted), version)
            self.memory = vk.vkGetPhysicalDeviceMemoryProperties(self.hardware.handle)
            families = vk.vkGetPhysicalDeviceQueueFamilyProperties(self.hardware.handle)
            family = next(at for at, one in enumerate(families) if one.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
            self.timestamp_bits: int = families[family].timestampValidBits
            self.handle = _open_device(self.hardware, family)
            cleanup.callback(vk.vkDestroyDevice, self.handle, None)
            self._queue = vk.vkGetDeviceQueue(self.handle, family, 0)
            self._pool = vk.vkCreateCommandPool(self.handle, vk.VkCommandPoolCreateInfo(queueFamilyIndex=family), None)
            cleanup.callback(vk.vkDestroyCommandPool, self.handle, self._pool, None)
            wish = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
            self._commands = vk.vkAllocateCommandBuffers(self.handle, wish)[0]
        # Every launch uses these, and making a structure costs more than a call.
        self._begin = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
        self._submit = vk.VkSubmitInfo(pCommandBuffers=[self._commands])
        access = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
        self._barrier = vk.VkMemoryBarrier(srcAccessMask=access, dstAccessMask=access | vk.VK_ACCESS_HOST_READ_BIT)

    def close(self) -> None:
        with self.lock:
            for release in list(self.owners):
                release()
            self._finalizer()

    @contextmanager
    def working(self, doing: str) -> Iterator[None]:
        """Have the device to oneself."""
        with self.lock, reporting_failure(doing):
            if not self._finalizer.alive:
                raise SpvbinError("the device is closed")
            yield

    @contextmanager
    def recording(self) -> Iterator[Handle]:
        """A command buffer. When the block ends, its commands have run and their results can be seen."""
        vk = vulkan()
        _check(vk.lib.vkResetCommandPool(self.handle, self._pool, 0))
        _check(vk.lib.vkBeginCommandBuffer(self._commands, vk.ffi.addressof(self._begin)))
        yield self._commands
        self.barrier()
        _check(vk.lib.vkEndCommandBuffer(self._commands))
        try:
            _check(vk.lib.vkQueueSubmit(self._queue, 1, vk.ffi.addressof(self._submit), vk.ffi.NULL))
        finally:  # Even after Ctrl-C, nothing may be freed while the device works on it.
            _check(vk.lib.vkQueueWaitIdle(self._queue))

    def barrier(self) -> None:
        """Let later commands, and the host, see all that earlier ones wrote."""
        vk = vulkan()
        stages, none = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, vk.ffi.NULL
        later, barrier = stages | vk.VK_PIPELINE_STAGE_HOST_BIT, vk.ffi.addressof(self._barrier)
        vk.lib.vkCmdPipelineBarrier(self._commands, stages, later, 0, 1, barrier, 0, none, 0, none)


class Owner:
    """Holds Vulkan objects, and destroys them when it is released or collected, or when its device closes."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._cleanup = cleanup = ExitStack()

        def destroy() -> None:
            context.owners.discard(release)
            cleanup.close()

        self.release = release = weakref.finalize(self, destroy)
        context.owners.add(release)

    def create(self, kind: str, **fields: Any) -> Handle:
        """Call `vkCreate<kind>` with these fields in its `CreateInfo`."""
        vk = vulkan()
        info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        return self.adopt(getattr(vk, f"vkCreate{kind}")(self.context.handle, info, None), f"vkDestroy{kind}")

    def adopt(self, handle: Handle, destroyer: str) -> Handle:
        self._cleanup.callback(getattr(vulkan().lib, destroyer), self.context.handle, handle, vulkan().ffi.NULL)
        return handle


def _check(result: int) -> None:
    if result:
        raise vulkan().exception_codes.get(result, vulkan().VkError)


def _open_instance() -> tuple[Handle, str]:
    vk = vulkan()
    number = vk.ffi.new("uint32_t*")
    vk.lib.vkEnumerateInstanceVersion(number)
    if version_name(number[0]) < OLDEST_VERSION:
        raise SpvbinError(f"the Vulkan loader is older than {OLDEST_VERSION}; {INSTALL_A_DRIVER}")
    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(*map(int, NEWEST_VERSION.split(".")), 0))
    # Drivers that translate to another API, as on macOS, show themselves only when asked.
    portable = any(one.extensionName == _PORTABILITY for one in vk.vkEnumerateInstanceExtensionProperties(None))
    fields = {"flags": 1, "ppEnabledExtensionNames": [_PORTABILITY]} if portable else {}
    try:
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application, **fields), None)
    except vk.VkErrorIncompatibleDriver:
        raise SpvbinError(f"there is no Vulkan driver; {INSTALL_A_DRIVER}") from None
    return instance, version_name(number[0])


def _open_device(hardware: Hardware, family: int) -> Handle:
    vk = vulkan()
    queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, queueCount=1, pQueuePriorities=[1.0])
    info = vk.VkDeviceCreateInfo(
        pNext=hardware.feature_chain[0], pQueueCreateInfos=[queue], ppEnabledExtensionNames=hardware.extensions or None
    )
    return vk.vkCreateDevice(hardware.handle, info, None)

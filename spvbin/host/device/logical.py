"""An open Vulkan device, and the lifetimes of the objects made on it: through Ctrl-C, a fork and the process's exit."""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from spvbin.errors import SpvbinError
from spvbin.host.device.api import Handle, Structure, VulkanError, fetch, vk
from spvbin.host.device.hardware import Hardware, choose, open_instance
from spvbin.host.device.queue import Queue, exiting, stop_if_exiting

if TYPE_CHECKING:
    from spvbin.host.device.memory import Buffer

_FORKED = (
    "Vulkan does not work in a process that was forked while a device was open; "
    'start the process with `multiprocessing.get_context("spawn")`'
)
_STILL_RUNNING = (
    "the device is still running a kernel that was interrupted, and Vulkan cannot stop one; "
    "try again later, or open a new `Device`"
)

_open: set[LogicalDevice] = set()
"""The devices that this process has yet to destroy."""
_forked = threading.Event()
_serials = count()


class LogicalDevice:
    """All work on it goes inside `with device:`, which has it to itself."""

    def __init__(self, wanted: str | int | None, version: str, robust_access: bool) -> None:
        self._lock = threading.RLock()
        self._refusal: str | None = None
        """Why it can never be used again."""
        self._cleanup = ExitStack()
        self._garbage: deque[int] = deque()
        self.owned: dict[int, ExitStack] = {}
        """What destroys the objects of each `Owner`, by its serial number."""
        self.allocations: set[Handle] = set()
        self.spare: dict[int, Buffer] = {}
        """Buffers that nothing uses, by serial number, oldest first. They are freed when an allocation needs room."""
        if _forked.is_set():
            raise SpvbinError(_FORKED)
        with self._lock:
            _open.add(self)
            try:
                stop_if_exiting()
                self._create(wanted, version, robust_access)
            except BaseException:
                self._cleanup.close()
                _open.discard(self)
                raise

    def _create(self, wanted: str | int | None, version: str, robust_access: bool) -> None:
        instance, version = open_instance(version)
        self._cleanup.callback(vk.vkDestroyInstance, instance, None)
        self.hardware = Hardware(instance, choose(instance, wanted), version, robust_access)
        self.handle = self.hardware.open()
        self._cleanup.callback(vk.vkDestroyDevice, self.handle, None)
        self.queue = Queue(self.handle, self.hardware)
        self._cleanup.callback(self.queue.destroy)

    def __enter__(self) -> None:
        self._lock.acquire()
        if self._refusal or self.queue.busy:
            try:
                if problem := self.problem():
                    raise SpvbinError(problem)
            except BaseException:
                self._lock.release()
                raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error and isinstance(error, VulkanError) and error.result == "VK_ERROR_DEVICE_LOST":
                self._refusal = str(error)
            if self._garbage:
                self._collect()
        finally:
            self._lock.release()

    @property
    def in_doubt(self) -> bool:
        """Whether `problem` may find one. This does not wait for other threads."""
        return bool(self._refusal) or self.queue.busy

    def problem(self) -> str | None:
        """Why it cannot take work now. An interrupted kernel gets a moment to end."""
        with self._lock:
            stop_if_exiting()
            try:
                return self._refusal or (None if self.queue.drain() else _STILL_RUNNING)
            except VulkanError as error:
                self._refusal = str(error)
                return self._refusal

    def close(self) -> None:
        """Destroy everything, unless a kernel is still using it. Then it stays until the process ends."""
        with self._lock:
            self._refusal = self._refusal or "the device is closed"
            if self in _open and self._is_idle():
                while self.owned:
                    self.owned.popitem()[1].close()
                self._cleanup.close()
                _open.discard(self)

    def discard(self, serial: int) -> None:
        """Destroy an owner's objects as soon as that is safe. The garbage collector calls this, on any thread."""
        self._garbage.append(serial)
        if self._lock.acquire(blocking=False):
            try:
                self._collect()
            finally:
                self._lock.release()

    def _collect(self) -> None:
        while self._garbage and not self.in_doubt:
            self.owned.pop(self._garbage.popleft()).close()

    def _is_idle(self) -> bool:
        try:
            return self.queue.drain()
        except VulkanError as error:
            return error.result == "VK_ERROR_DEVICE_LOST"

    def _disown(self) -> None:
        """The driver's threads are gone in a forked child, and so is any thread that held the lock."""
        self._lock, self._refusal = threading.RLock(), _FORKED


class Owner:
    """Holds Vulkan objects, and destroys them when it is collected or its device closes."""

    def __init__(self, device: LogicalDevice) -> None:
        self.device = device
        self.serial = next(_serials)
        """Unlike a handle or an `id`, this is never used again."""
        self._cleanup = device.owned[self.serial] = ExitStack()
        weakref.finalize(self, device.discard, self.serial).atexit = False

    def create(self, create: Any, destroy: Callable[..., None], info: Structure) -> Handle:
        """Call a command that makes an object, and later the one that destroys it."""
        handle: Handle = fetch(create, self.device.handle, info, None)
        self.at_end(partial(destroy, self.device.handle, handle, None))
        return handle

    def at_end(self, action: Callable[[], object]) -> None:
        self._cleanup.callback(action)


@atexit.register
def _close_all() -> None:
    """A driver that is unloaded under a daemon thread crashes, so wait until those have left it."""
    exiting.set()
    devices = list(_open)
    for device in devices:
        device._refusal = device._refusal or "the device is closed"
    for device in devices:
        device.close()


def _disown_all() -> None:
    while _open:
        _open.pop()._disown()
        _forked.set()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)

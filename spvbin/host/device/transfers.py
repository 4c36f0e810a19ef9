"""Copying arrays of any size between the host and the device."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property

import numpy as np

from spvbin.host.device.commands import Commands, Span
from spvbin.host.device.logical import LogicalDevice
from spvbin.host.device.memory import HostBuffer
from spvbin.host.device.placement import Array, Placement

CHUNK_BYTES = 8 << 20

_COPIERS = min(os.cpu_count() or 1, 4)
"""One core copies far more slowly than the bus does."""
_SHARED_BYTES = 1 << 20


class Transfers:
    """Data goes through two chunks of staging memory, so that the host copies one while the device copies the other.

    Allocating staging memory for a whole array would take longer than the copies do.
    """

    def __init__(self, device: LogicalDevice) -> None:
        self._device = device
        self._commands = Commands(device)
        self._copiers = ThreadPoolExecutor(_COPIERS, "spvbin")

    def store(self, array: Array, placement: Placement, target: Span) -> None:
        """Lay an array out in `target`, with zeros in any gaps."""
        if (data := placement.as_bytes(array)) is None:
            placement.pack(array, data := np.empty(placement.size_bytes, np.uint8))
        self.upload(data, target)

    def load(self, array: Array, placement: Placement, source: Span) -> None:
        """Overwrite an array with the elements that are laid out in `source`."""
        if (data := placement.as_bytes(array)) is None:
            self.download(data := np.empty(placement.size_bytes, np.uint8), source)
            array[...] = placement.load(data)
        else:
            self.download(data, source)

    def upload(self, data: Array, target: Span) -> None:
        for part, staged, staging, remote in self._chunks(data, target):
            self._copy_on_host(staged, part)
            self._start(staging, remote)
        self._device.queue.wait()

    def download(self, data: Array, source: Span) -> None:
        arrived = None
        for part, staged, staging, remote in self._chunks(data, source):
            self._start(remote, staging)
            if arrived:
                self._copy_on_host(*arrived)
            arrived = part, staged
        self._device.queue.wait()
        if arrived:
            self._copy_on_host(*arrived)

    def copy(self, source: Span, target: Span) -> None:
        self._start(source, target)
        self._device.queue.wait()

    def clear(self, words: Span) -> None:
        self._commands.begin()
        self._commands.clear(words)
        self._commands.end()
        self._commands.run()

    @cached_property
    def _staging(self) -> HostBuffer:
        staging = HostBuffer(self._device, 2 * CHUNK_BYTES)
        staging.at_end(self._copiers.shutdown)  # Ctrl-C can leave one of them at work in it.
        return staging

    def _chunks(self, data: Array, whole: Span) -> list[tuple[Array, Array, Span, Span]]:
        """Each chunk of the data, its staging memory as the host and the device see that, and its part of `whole`."""
        chunks = []
        for start in range(0, len(data), CHUNK_BYTES):
            part, half = data[start : start + CHUNK_BYTES], start % (2 * CHUNK_BYTES)
            remote = Span(whole.buffer, whole.offset_bytes + start, len(part))
            chunks.append((part, self._staging.data[half:][: len(part)], self._staging.span(len(part), half), remote))
        return chunks

    def _copy_on_host(self, target: Array, source: Array) -> None:
        step = max(-(-len(source) // _COPIERS), _SHARED_BYTES)
        mine, *others = (slice(start, start + step) for start in range(0, len(source), step))
        shared = []
        try:
            for part in others:
                shared.append(self._copiers.submit(np.copyto, target[part], source[part]))
            target[mine] = source[mine]
        except RuntimeError:  # Python is shutting down, and starts no more work on other threads.
            target[...] = source
        finally:
            wait(shared)

    def _start(self, source: Span, target: Span) -> None:
        """Begin a copy, once the one before it has ended."""
        self._device.queue.wait()
        self._commands.begin()
        self._commands.copy(source, target)
        self._commands.end()
        self._device.queue.submit(self._commands.submission)

"""Reusing device memory. A driver takes milliseconds to allocate what a kernel fills in microseconds."""

from __future__ import annotations

import weakref

from spvbin.host.device.logical import LogicalDevice
from spvbin.host.device.memory import Buffer, whole_words

_SPARE_BUFFERS = 32
_SPARE_SHARE = 8
"""Spare buffers take at most this fraction of the device's memory."""


class Loan:
    """A buffer with any contents. When the loan is collected, the buffer joins the device's `spare` ones.

    The collector may do that on any thread and at any moment, so each use of `spare` is one step of the interpreter.
    """

    def __init__(self, device: LogicalDevice, size_bytes: int) -> None:
        self.buffer = _take_spare(device, whole_words(size_bytes)) or Buffer(device, size_bytes)
        # Unlike `__del__`, this keeps the buffer from being collected in one cycle with the loan.
        weakref.finalize(self, _give_back, self.buffer).atexit = False


def _give_back(buffer: Buffer) -> None:
    spare, room = buffer.device.spare, buffer.device.hardware.memory_bytes // _SPARE_SHARE
    if buffer.size_bytes <= room:
        spare[buffer.serial] = buffer
    for age, kept in enumerate(reversed([*spare.values()])):
        if (room := room - kept.size_bytes) < 0 or age >= _SPARE_BUFFERS:
            spare.pop(kept.serial, None)


def _take_spare(device: LogicalDevice, size_bytes: int) -> Buffer | None:
    """The latest that fits, so that like calls get the same buffers, and with them the same commands."""
    for buffer in reversed([*device.spare.values()]):
        fits = size_bytes <= buffer.size_bytes <= size_bytes + size_bytes // 4
        if fits and device.spare.pop(buffer.serial, None) is buffer:
            return buffer
    return None

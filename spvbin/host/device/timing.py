"""Timing dispatches by the device's clock."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

import numpy as np

from spvbin.host.device.api import vk
from spvbin.host.device.commands import Commands
from spvbin.host.device.execution import BATCH_SECONDS
from spvbin.host.device.launch import Dispatch
from spvbin.host.device.recording import Recording

_BATCH_DISPATCHES = 4096
_MOST_RUNS = 64 * _BATCH_DISPATCHES


def median_seconds(recording: Recording, dispatches: Sequence[Dispatch], estimate: float, seconds: float) -> float:
    """Of the runs that fill `seconds`, back to back. One is thought to take `estimate`."""
    times: list[float] = []
    while not times or (sum(times) < seconds and len(times) < _MOST_RUNS):
        room = min(seconds - sum(times), BATCH_SECONDS) / max(estimate, 1e-6)
        count = min(max(room, 0), _BATCH_DISPATCHES / max(len(dispatches), 1))
        times += _timed_batch(recording, dispatches, int(count) + 1)
        estimate = median(times)
    return estimate


def _timed_batch(recording: Recording, dispatches: Sequence[Dispatch], count: int) -> list[float]:
    commands, hardware = Commands(device := recording.device), device.hardware
    info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=count + 1)
    stamps = commands.create(vk.vkCreateQueryPool, vk.vkDestroyQueryPool, info)
    commands.begin()
    vk.vkCmdResetQueryPool(commands.handle, stamps, 0, count + 1)
    recording.pipelines.bind(commands, recording.sets)
    for stamp in range(count + 1):
        if stamp:
            recording.pipelines.dispatch(commands, dispatches)
        commands.barrier()
        vk.vkCmdWriteTimestamp(commands.handle, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, stamp)
    commands.end()
    commands.run()
    ticks, flags = np.zeros(count + 1, np.uint64), vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
    vk.vkGetQueryPoolResults(device.handle, stamps, 0, count + 1, ticks.nbytes, ticks.ctypes.data, 8, flags)
    steps = np.diff(ticks) & np.uint64(2**hardware.timestamp_bits - 1)
    return [step * hardware.limits.timestampPeriod * 1e-9 for step in steps.tolist()]

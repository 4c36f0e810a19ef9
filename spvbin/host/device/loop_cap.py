"""Detecting that an old lavapipe has cut a run short.

It gives each invocation a budget of 65,535 iterations for all its loops together, and once that is spent it silently
leaves every loop after one iteration. So a loop that runs after the entry point, and needs two, tells.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from spvbin.errors import SpvbinError
from spvbin.host.device.hardware import Hardware
from spvbin.host.device.logical import LogicalDevice
from spvbin.host.device.memory import HostBuffer
from spvbin.host.interface import EntryPoint, Interface, Slot
from spvbin.module import Module, load

_FIRST_WITHOUT_CAP = 26, 2
"""The oldest release of Mesa that was seen to run long loops."""


def has_cap(hardware: Hardware) -> bool:
    release = re.match(rb"Mesa (\d+)\.(\d+)", hardware.properties["driverInfo"])
    is_old = release is not None and (int(release[1]), int(release[2])) < _FIRST_WITHOUT_CAP
    return is_old and hardware.name.startswith("llvmpipe")


def probe_slot(hardware: Hardware, interface: Interface) -> Slot | None:
    """The first free binding, if the module needs the probe."""
    if not (has_cap(hardware) and interface.module.find("OpLoopMerge")):
        return None
    taken = {variable.slot for variable in interface.variables.values()}
    return next((0, binding) for binding in range(len(taken) + 1) if (0, binding) not in taken)


class LoopProbe(HostBuffer):
    """Two words: how often the probe's loop should run, which the driver must not know, and whether it fell short."""

    def __init__(self, device: LogicalDevice) -> None:
        super().__init__(device, 8)

    @contextmanager
    def watching(self) -> Iterator[None]:
        words = self.data.view("uint32")
        words[:] = 2, 0
        yield
        if words[1]:
            driver = self.device.hardware.properties["driverInfo"].decode(errors="replace")
            raise SpvbinError(
                f"the run was cut short: this lavapipe, from {driver}, ends all loops once an invocation has made "
                "65,535 iterations. Use Mesa 26.2 or newer (conda-forge's `mesa-lavapipe`), or a GPU"
            )


def with_probe(original: Module, entries: Iterable[EntryPoint], slot: Slot) -> Module:
    """A copy in which each of these entry points is followed by the probe, whose `LoopProbe` is bound at `slot`."""
    from spvbin.builder import Builder  # Only an old driver pays for the import.

    b = Builder(module := load(original))
    block = b.struct_type({"goal": b.u32, "fell_short": b.u32}, layout="std430", Block=True)
    probe = b.variable(block, "StorageBuffer", DescriptorSet=slot[0], Binding=slot[1])
    for entry in entries:
        with b.function("probed") as probed:
            b.call(b.value(module.definition(entry.function)))
            goal = b.load(probe["goal"])
            with b.loop(0) as loop:
                (count,) = loop.carried
                loop.while_(count < goal, count)
                loop.continue_(count + 1)
            with b.if_(b.op.INotEqual(loop.results[0], goal)):
                b.store(probe["fell_short"], 1)
        for one in module.find("OpEntryPoint", "OpExecutionMode", "OpExecutionModeId", entry_point=entry.function):
            one.update(entry_point=probed.id)
    return b.build()

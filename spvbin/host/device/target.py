"""Choosing what to run in a module: an entry point, or a program of several."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from spvbin.abi.kernel import KernelDescription
from spvbin.errors import SpvbinError
from spvbin.host.device.pipeline import Stage
from spvbin.host.interface import Interface


class RunTarget(NamedTuple):
    stages: list[Stage]
    program: KernelDescription | None = None

    def kernel(self, interface: Interface) -> KernelDescription | None:
        """Its description, which must still fit the code. One step of a program has none."""
        kernel = interface.kernel(self.stages[0].entry)
        return kernel if self.program or not (kernel and kernel.steps) else None


def choose_target(interface: Interface, name: str | None) -> RunTarget:
    """A step of a program is chosen only by its name."""
    kernels: dict[str, KernelDescription] = {}
    with suppress(SpvbinError):  # Bindings need no description.
        kernels = interface.kernels
    sizes = {entry: step.subgroup_size for kernel in kernels.values() for entry, step in kernel.dispatches.items()}
    stages = {key: Stage(entry, sizes.get(key)) for key, entry in interface.compute_entries.items()}
    if not stages:
        others = ", ".join(f"`{entry.name}` is {entry.model}" for entry in interface.entry_points)
        raise SpvbinError(f"the module has no compute entry point{others and f': {others}'}")
    programs = {key: kernel for key, kernel in kernels.items() if kernel.steps and stages.keys() & kernel.dispatches}
    steps = {entry for program in programs.values() for entry in program.dispatches}
    names = [*programs, *(entry for entry in stages if entry not in steps and entry not in programs)]
    if name is None and len(names) > 1:
        raise SpvbinError(f"choose an entry point (`entry=` or `--entry`) from: {', '.join(names)}")
    name = names[0] if name is None else name
    if program := programs.get(name):
        return RunTarget([stages[entry] for entry in program.dispatches if entry in stages], program)
    if name not in stages:
        raise SpvbinError(f"there is no compute entry point `{name}`, only: {', '.join(names)}")
    return RunTarget([stages[name]])

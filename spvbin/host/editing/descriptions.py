"""Keeping the description of spvbin's own kernels true to an edited module."""

from __future__ import annotations

from collections.abc import Callable

from spvbin.abi.description import read_description, write_description
from spvbin.abi.kernel import KernelDescription
from spvbin.host.interface import Interface
from spvbin.module import Module


def redescribe(module: Module, change: Callable[[KernelDescription], KernelDescription | None]) -> None:
    """Describe each kernel as `change` returns it, or no more if that is None."""
    for string in Interface(module).descriptions:
        kernels = read_description(string["string"])
        changed = [new for kernel in kernels if (new := change(kernel))]
        if kernels and not changed:
            module.remove(string)
        elif changed != kernels:
            string.update(string=write_description(changed))

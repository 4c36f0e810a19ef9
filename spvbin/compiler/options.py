from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from spvbin.abi.limits import PORTABLE, DeviceLimits
from spvbin.compiler.ir.core import Operation


class Options(NamedTuple):
    """The choices that `spvbin.compile` and `spvbin build` offer."""

    target_env: str | None = None
    """None is vulkan1.1 for kernels, and no limit for a `spirv.module`."""
    vectorize: bool = True
    workgroup_size: tuple[int, ...] | None = None
    strict_float: bool = False
    fast_math: bool = False
    debug: bool = False
    device: DeviceLimits = PORTABLE
    after_pass: Callable[[str, Operation], None] | None = None
    """Is given each pass's name, and a module with the kernel as that pass left it."""
    one_dispatch: bool = False
    """A loop kernel stays one entry point, which is right on any grid."""
    entry: str | None = None
    """The one function to build."""
    explain: Callable[[str], None] | None = None
    """Is given the text that explains each kernel."""
    explain_for: Mapping[str, int] = {}
    """The quantities, by name, whose values that text shows in their place."""
    note: Callable[[str], None] | None = None
    """Is given a line for each of the device's limits that a kernel exceeds."""

from __future__ import annotations

from typing import NamedTuple


class Options(NamedTuple):
    """The choices that `spvbin.compile` and `spvbin build` offer."""

    target_env: str | None = None
    """None is vulkan1.1 for kernels, and no limit for a `spirv.module`."""
    vectorize: bool = True
    workgroup_size: tuple[int, ...] | None = None
    strict_float: bool = False
    debug: bool = False

"""The one place that imports the `vulkan` package, which has no types and which only running needs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

from spvbin.errors import SpvbinError

Handle: TypeAlias = Any
"""A Vulkan object or structure, as cffi holds it."""

INSTALL_A_DRIVER = (
    "install your GPU's Vulkan driver, or lavapipe to run on the CPU "
    "(Debian and Ubuntu: `apt install libvulkan1 mesa-vulkan-drivers`; Fedora: `dnf install mesa-vulkan-drivers`; "
    "macOS: the Vulkan SDK)"
)


@cache
def vulkan() -> Any:
    try:
        import vulkan
    except ImportError:
        raise SpvbinError("running needs the `vulkan` package (the `run` extra): `pip install vulkan`") from None
    except OSError:
        raise SpvbinError(f"there is no Vulkan loader on this machine; {INSTALL_A_DRIVER}") from None
    return vulkan


@contextmanager
def reporting_failure(doing: str) -> Iterator[None]:
    """Turn a failed Vulkan call into one of our errors."""
    try:
        yield
    except (vulkan().VkError, vulkan().VkException) as error:
        raise SpvbinError(f"the Vulkan driver could not {doing}: {type(error).__name__}") from None

"""Finding the Vulkan loader."""

from __future__ import annotations

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from spvbin.errors import SpvbinError

INSTALL_A_DRIVER = (
    "install your GPU's Vulkan driver, or lavapipe to run on the CPU "
    "(Debian and Ubuntu: `apt install libvulkan1 mesa-vulkan-drivers`; Fedora: `dnf install mesa-vulkan-drivers`; "
    "conda-forge: `libvulkan-loader mesa-lavapipe`; macOS: the Vulkan SDK, with `VULKAN_SDK` set)"
)


class _Platform(NamedTuple):
    library: str
    folders: tuple[str, ...]
    """Where the library lies within the Vulkan SDK or a conda environment."""
    fallbacks: tuple[str, ...] = ()
    """Prefixes that the system does not search by itself."""


_PLATFORMS = {
    "linux": _Platform("libvulkan.so.1", ("lib",)),
    "darwin": _Platform("libvulkan.1.dylib", ("lib", "macOS/lib"), ("/usr/local", "/opt/homebrew", "/opt/local")),
    "win32": _Platform("vulkan-1.dll", ("Bin", "Library/bin")),
}


def candidates(platform: str) -> list[str]:
    """The paths to try, in order. The bare name leaves the search to the system."""
    library, folders, fallbacks = _PLATFORMS.get(platform, _PLATFORMS["linux"])

    def within(*prefixes: str | None) -> list[str]:
        paths = (Path(prefix, folder, library).absolute() for prefix in prefixes if prefix for folder in folders)
        return [str(path) for path in paths if path.is_file()]

    environments = [prefix for prefix in (sys.prefix, sys.base_prefix) if Path(prefix, "conda-meta").is_dir()]
    chosen = within(os.environ.get("VULKAN_SDK"), *environments, os.environ.get("CONDA_PREFIX"))
    return [*chosen, library, *within(*fallbacks)]


@cache
def open_loader() -> ctypes.CDLL:
    for path in candidates(sys.platform):
        with suppress(OSError):
            return getattr(ctypes, "WinDLL", ctypes.CDLL)(path)
    raise SpvbinError(f"there is no Vulkan loader on this machine; {INSTALL_A_DRIVER}")

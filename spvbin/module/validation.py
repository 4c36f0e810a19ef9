"""Validation, which is left to Khronos's spirv-val."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.errors import SpvbinError
from spvbin.module.model import ModuleSource, as_module


def validate(module: ModuleSource, *, target_env: str | None = None, flags: Sequence[str] = ()) -> None:
    """Run spirv-val on the module, and raise with its message if the module is invalid.

    `target_env` is one of its environments, such as "vulkan1.1", and `flags` lists further options for it.
    """
    import subprocess

    flags = flags.split() if isinstance(flags, str) else flags
    command = ["spirv-val", *(["--target-env", target_env] if target_env else []), *flags, "-"]
    binary = as_module(module).to_binary()._replace(byte_order="little")  # spirv-val garbles big-endian strings.
    try:
        done = subprocess.run(command, input=bytes(binary), capture_output=True)
    except FileNotFoundError:
        raise SpvbinError(
            "validation needs spirv-val on PATH; it comes with the Vulkan SDK, "
            "and as the package spirv-tools of apt, Homebrew and conda-forge"
        ) from None
    if done.returncode:
        message = (done.stderr or done.stdout).decode(errors="replace").strip().removeprefix("error: ")
        raise SpvbinError(f"spirv-val: {message or f'ended with status {done.returncode}'}")

"""Validation, which is left to Khronos's spirv-val."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.errors import SpvbinError
from spvbin.module.model import ModuleSource, as_module


def validate(module: ModuleSource, *, target_env: str | None = None, flags: Sequence[str] = ()) -> None:
    """Raise with spirv-val's message unless it accepts the module, which may be whatever `load` takes.

    `target_env` is one of its environments, such as "vulkan1.1", and `flags` are any more of its options.
    """
    import subprocess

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

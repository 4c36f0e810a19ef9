"""`spvbin val`: check binaries with spirv-val."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from spvbin.cli.batch import STREAM, Job, for_each
from spvbin.errors import SpvbinError, warn
from spvbin.grammar.environments import ENVIRONMENTS
from spvbin.module import Module, load, validate
from spvbin.schema.binary import MAX_FILE_BYTES

_LAYOUT_FLAGS = ("relax-block-layout", "uniform-buffer-standard-layout", "scalar-block-layout", "skip-block-layout")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="IN.spv", help="binaries, hex text or folders (default: -)")
    parser.add_argument("--target-env", choices=ENVIRONMENTS, metavar="ENV", help="any that `spvbin as` takes")
    for flag in _LAYOUT_FLAGS:
        parser.add_argument(f"--{flag}", dest="flags", action="append_const", const=f"--{flag}", help="as in spirv-val")


def run(args: argparse.Namespace) -> int:
    def check(job: Job) -> None:
        module = load(job.read(limit_bytes=MAX_FILE_BYTES))
        validate(module, target_env=args.target_env, flags=args.flags or ())
        if not args.target_env and _is_shader(module):
            _warn_unless_valid_for_vulkan(module, args.flags or ())

    return for_each(args.inputs or [STREAM], STREAM, check, reads=[".spv"])


def _is_shader(module: Module) -> bool:
    """Another capability may imply Shader, but no other kind of module has these memory models."""
    return any(one["memory_model"].name != "OpenCL" for one in module.find("OpMemoryModel"))


def _warn_unless_valid_for_vulkan(module: Module, flags: Sequence[str]) -> None:
    """It may be meant for OpenGL or for a linker, so only --target-env makes this an error."""
    from spvbin.host import requirements
    from spvbin.host.declarations import assuming_valid
    from spvbin.host.interface import Interface

    try:
        with assuming_valid():
            needs = requirements.summary(requirements.needs(Interface(module)))
    except SpvbinError as error:
        warn(f"this is valid SPIR-V, but it was not checked for Vulkan: {error}")
        return
    target_env = f"vulkan{needs['vulkan_version']}"
    enabled = requirements.validator_flags([*needs["features"], *needs["extensions"]])
    try:
        validate(module, target_env=target_env, flags=[*flags, *enabled])
    except SpvbinError as error:
        warn(f"this is valid SPIR-V, but not valid for Vulkan (--target-env {target_env}): {error}")
    else:
        if needs["not_in_vulkan"]:
            warn(f"this is valid SPIR-V, but not valid for Vulkan, which lacks {' and '.join(needs['not_in_vulkan'])}")

"""spvbin val"""

from __future__ import annotations

import argparse

from spvbin.cli.batch import STREAM, Job, for_each
from spvbin.grammar.environments import ENVIRONMENTS
from spvbin.module import validate
from spvbin.module.binary import MAX_FILE_BYTES

_LAYOUT_FLAGS = ("relax-block-layout", "uniform-buffer-standard-layout", "scalar-block-layout", "skip-block-layout")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="IN.spv", help="binaries, hex text or folders (default: -)")
    parser.add_argument("--target-env", choices=ENVIRONMENTS, metavar="ENV", help=f"one of {', '.join(ENVIRONMENTS)}")
    for flag in _LAYOUT_FLAGS:
        parser.add_argument(f"--{flag}", dest="flags", action="append_const", const=f"--{flag}", help="as in spirv-val")


def run(args: argparse.Namespace) -> int:
    def check(job: Job) -> None:
        validate(job.read(limit_bytes=MAX_FILE_BYTES), target_env=args.target_env, flags=args.flags or ())

    return for_each(args.inputs or [STREAM], STREAM, check, reads=[".spv"])

"""spvbin as"""

from __future__ import annotations

import argparse

from spvbin.assembly.assembler import assemble_bytes
from spvbin.cli.batch import STREAM, Job, for_each, is_batch, usage_error
from spvbin.cli.version_flag import add_version_flag
from spvbin.errors import Source
from spvbin.files import decode_text
from spvbin.grammar.environments import ENVIRONMENTS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="IN.spvasm", help="texts or folders (default: -)")
    parser.add_argument("-o", "--output", metavar="OUT", help="a file or folder (default: out.spv)")
    version = f"sets the version (default: that of a leading `; Version:` comment, or 1.6): {', '.join(ENVIRONMENTS)}"
    parser.add_argument("--target-env", choices=ENVIRONMENTS, metavar="ENV", help=version)
    parser.add_argument(
        "--preserve-numeric-ids", action="store_true", help="%%5 is id 5; otherwise ids are numbered by first mention"
    )
    add_version_flag(parser)


def run(args: argparse.Namespace) -> int:
    inputs = args.inputs or [STREAM]
    if is_batch(inputs) and args.output in (None, STREAM):
        raise usage_error("several inputs need -o FOLDER")

    def assemble(job: Job) -> None:
        source = Source(job.name, decode_text(job.read()))
        job.write(assemble_bytes(source, args.target_env, args.preserve_numeric_ids))

    return for_each(
        inputs, "out.spv" if args.output is None else args.output, assemble, reads=[".spvasm"], writes=".spv"
    )

"""spvbin dis"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from spvbin.assembly.options import ListingOptions
from spvbin.cli.batch import STREAM, Job, for_each, is_batch, usage_error
from spvbin.cli.version_flag import add_version_flag
from spvbin.errors import warn
from spvbin.listing import conflict, listing
from spvbin.schema.binary import MAX_FILE_BYTES, read_binary

_FLAGS = {
    "--lossless": "print text from which `spvbin as` restores every byte",
    "--raw-id": "show ids as numbers",
    "--no-indent": "start every line in the first column",
    "--no-header": "leave out the header comments",
    "--offsets": "show each instruction's offset in bytes",
    "--comment": "mark sections, and show decorations beside their targets",
    "--nested-indent": "indent blocks by their depth in structured control flow",
    "--reorder-blocks": "show blocks in the order of structured control flow",
    "--handle-unknown-opcodes": "print as OpUnknown every instruction with an unknown part",
    "--color": "colour standard output even if it is not a terminal",
    "--no-color": "never colour, even with --color; a file named by -o is never coloured",
}
_SUFFIXES = {"asm": ".spvasm", "mlir": ".mlir", "words": ".txt", "dot": ".dot"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="IN.spv", help="binaries, hex text or folders (default: -)")
    parser.add_argument("-o", "--output", default=STREAM, metavar="OUT", help="a file or folder (default: -)")
    parser.add_argument(
        "--format",
        choices=_SUFFIXES,
        help="assembly (the default), spirv dialect, annotated hex, or control flow for Graphviz",
    )
    for flag, summary in _FLAGS.items():
        parser.add_argument(flag, action="store_true", help=summary)
    add_version_flag(parser)


def run(args: argparse.Namespace) -> int:
    inputs = args.inputs or [STREAM]
    if not args.format:
        args.format = "asm"
        if (suffix := Path(args.output).suffix) in (".mlir", ".dot"):
            warn(f"{args.output} will hold assembly text; did you mean --format {suffix[1:]}?")
    color = args.output == STREAM and not args.no_color and (args.color or sys.stdout.isatty())
    options = ListingOptions(*(getattr(args, name) for name in ListingOptions._fields))._replace(color=color)
    if problem := conflict(options, args.format):
        raise usage_error(problem)

    def disassemble(job: Job) -> None:
        binary, damage = read_binary(job.read(limit_bytes=MAX_FILE_BYTES))
        if damage and args.format in ("mlir", "dot"):  # Neither has a use for the part that can be read.
            raise damage
        text, earlier_damage = listing(binary, options, args.format)
        if damage := earlier_damage or damage:
            if job.target == STREAM or not is_batch(inputs):
                job._replace(target=STREAM).write(text)
            raise damage
        job.write(text)

    return for_each(inputs, args.output, disassemble, reads=[".spv"], writes=_SUFFIXES[args.format])

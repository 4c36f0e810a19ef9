"""`spvbin diff`: what changed between two binaries."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import suppress

from spvbin.cli.batch import STREAM, Job, reporting, usage_error, write_output
from spvbin.cli.inputs import load_all
from spvbin.compare.report import Diff

# As with diff and cmp, a script can tell a difference from a file that cannot be read.
_TROUBLE = 2


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The status is 0 if only ids differ, 1 if anything else does, and 2 if a file cannot be read."
    parser.add_argument("old", metavar="OLD", help="a binary, or - for standard input")
    parser.add_argument("new", metavar="NEW", help="the binary to compare it with, or -")
    parser.add_argument("-U", "--unified", type=int, default=3, metavar="N", help="lines of context (default: 3)")
    parser.add_argument("--color", action="store_true", help="colour the output even if it is not a terminal")
    parser.add_argument("--no-color", action="store_true", help="never colour")


def run(args: argparse.Namespace) -> int:
    if args.old == args.new == STREAM:
        raise usage_error("standard input can be only one of the two")
    if args.unified < 0:
        raise usage_error("--unified takes a number of lines, from 0")
    if not (loaded := load_all([Job(args.old, STREAM), Job(args.new, STREAM)])):
        return _TROUBLE
    (old_job, old), (new_job, new) = loaded
    color = not args.no_color and (args.color or (sys.stdout.isatty() and not os.environ.get("NO_COLOR")))
    with reporting():
        found = Diff(old, new, old_job.name, new_job.name)
        with suppress(BrokenPipeError):  # The modules differ, however little of the report is read.
            write_output(STREAM, found.text(color=color, context=args.unified), inputs=[args.old, args.new])
        return int(bool(found))
    return _TROUBLE

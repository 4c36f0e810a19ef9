"""`spvbin reflect`: tell how to bind a module."""

from __future__ import annotations

import argparse
import json

from spvbin.cli.batch import STREAM, Job, for_each, is_batch
from spvbin.host.reflection import reflect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IN", help="a binary, a folder of them, or - for standard input")
    parser.add_argument("-o", "--output", default=STREAM, metavar="OUT", help="a file, or a folder for several inputs")
    parser.add_argument("--json", action="store_true", help="print JSON, in the shape of `spirv-cross --reflect`")
    parser.add_argument("--entry", metavar="NAME", help="list this entry point's inputs and outputs, not the first's")


def run(args: argparse.Namespace) -> int:
    shares_stream = is_batch(args.inputs) and args.output == STREAM

    def work(job: Job) -> None:
        report = reflect(job.read(), entry=args.entry)
        if not args.json:
            job.write(f"==> {job.name} <==\n{report}\n" if shares_stream else str(report))
        elif shares_stream:
            job.write(json.dumps({"file": job.name} | report.as_dict()) + "\n")
        else:
            job.write(json.dumps(report.as_dict(), indent=4) + "\n")

    return for_each(args.inputs, args.output, work, reads=[".spv"], writes=".json" if args.json else ".txt")

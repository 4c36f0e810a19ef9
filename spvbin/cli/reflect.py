"""`spvbin reflect`: tell how to bind a module, or a whole pipeline."""

from __future__ import annotations

import argparse
import json

from spvbin.cli.batch import STREAM, Job, find_inputs, for_each, is_batch, read_all, write_output
from spvbin.host.reflection import Reflection, reflect, reflect_pipeline


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help="binaries, folders of them, or - for standard input")
    add("-o", "--output", default=STREAM, metavar="OUT", help="a file, or a folder for several reports")
    add("--json", action="store_true", help="print JSON; a module's is in the shape of `spirv-cross --reflect`")
    add("--pipeline", action="store_true", help="check that the inputs fit together, and report them as one pipeline")
    add(
        "--entry",
        action="append",
        default=[],
        metavar="NAME",
        help="list this entry point's inputs and outputs, not the first's; with --pipeline, take only these",
    )


def run(args: argparse.Namespace) -> int:
    def text(report: Reflection) -> str:
        return json.dumps(report.as_dict(), indent=4) + "\n" if args.json else str(report)

    def work(job: Job) -> None:
        report = reflect(job.read(), entry=args.entry[-1] if args.entry else None)
        if not is_batch(args.inputs) or args.output != STREAM:
            job.write(text(report))
        elif args.json:
            job.write(json.dumps({"file": job.name} | report.as_dict()) + "\n")
        else:
            job.write(f"==> {job.name} <==\n{report}\n")

    if args.pipeline:
        sources = find_inputs(args.inputs, [".spv"])
        write_output(args.output, text(reflect_pipeline(read_all(sources), entries=args.entry)), inputs=sources)
        return 0
    return for_each(args.inputs, args.output, work, reads=[".spv"], writes=".json" if args.json else ".txt")

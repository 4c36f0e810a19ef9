"""`spvbin link`: join modules into one."""

from __future__ import annotations

import argparse

from spvbin.cli.batch import Job, find_inputs, protect, write_output
from spvbin.cli.inputs import load_all
from spvbin.host.inputs import NamedModule
from spvbin.host.linking import link_named


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IN", help="binaries or folders")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="a file, or - for standard output")
    parser.add_argument("--library", action="store_true", help="keep exports, and imports that nothing defines")


def run(args: argparse.Namespace) -> int:
    sources = [source for given in args.inputs for source in find_inputs([given], [".spv"])]
    protect(sources, [args.output])
    if not (loaded := load_all([Job(source, args.output) for source in sources])):
        return 1
    linked = link_named([NamedModule(job.name, module) for job, module in loaded], library=args.library)
    write_output(args.output, bytes(linked), inputs=sources)
    return 0

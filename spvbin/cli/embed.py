"""`spvbin embed`: write a module as C or Rust source."""

from __future__ import annotations

import argparse
from pathlib import Path

from spvbin.cli.batch import STREAM, Job, reporting, usage_error
from spvbin.host.embedding import embed

_LANGUAGES = {".rs": "rust"} | dict.fromkeys([".h", ".hh", ".hpp", ".hxx", ".inc", ".inl"], "c")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a binary, or - for standard input")
    parser.add_argument("-o", "--output", default=STREAM, metavar="OUT", help="a .h or .rs file")
    parser.add_argument("--format", choices=["c", "rust"], help="the language, where OUT's suffix does not tell it")
    parser.add_argument("--name", help="what every defined name starts with (default: OUT's name, or else IN's)")


def run(args: argparse.Namespace) -> int:
    job = Job(args.input, args.output)
    language = args.format or ("c" if job.target == STREAM else _LANGUAGES.get(Path(job.target).suffix.lower()))
    if not language:
        raise usage_error(f"{job.target} is neither a .h nor a .rs file; choose the language with --format")
    name = args.name or Path(job.source if job.target == STREAM else job.target).stem
    with reporting(job.name):
        job.write(embed(job.read(), language=language, name=name))
        return 0
    return 1

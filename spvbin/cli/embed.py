"""`spvbin embed`: write modules as C or Rust source."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

from spvbin.cli.batch import STREAM, Job, find_inputs, for_each, is_batch, read_all, usage_error, write_output
from spvbin.files import names_folder
from spvbin.host.embedding import embed

_LANGUAGES = {".rs": "rust"} | dict.fromkeys([".h", ".hh", ".hpp", ".hxx", ".inc", ".inl"], "c")
_SUFFIXES = {"c": ".h", "rust": ".rs"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help="binaries, folders of them, or - for standard input")
    add("-o", "--output", default=STREAM, metavar="OUT", help="a .h or .rs file for all, or a folder for one file each")
    add("--format", choices=_SUFFIXES, help="the language, where OUT's suffix does not tell it")
    add("--name", help="what every defined name starts with (default: OUT's name, or else IN's)")
    add("--strip", action="store_true", help="take debug information out of the words; the source keeps the names")
    add(
        "--pipeline",
        action=argparse.BooleanOptionalAction,
        help="write the pipeline layout, and fail if the stages do not match (default: only if several match)",
    )
    add("--entry", action="append", default=[], metavar="NAME", help="take only these entry points into the pipeline")
    add("--unsized-count", type=int, metavar="N", help="in the tables, the descriptors of an array with no length")


def run(args: argparse.Namespace) -> int:
    output, several = Path(args.output), is_batch(args.inputs)
    to_folder = args.output != STREAM and (names_folder(args.output) or (several and not output.suffix))
    language = args.format or ("c" if to_folder or args.output == STREAM else _LANGUAGES.get(output.suffix.lower()))
    if not language:
        raise usage_error(f"{args.output} is neither a .h nor a .rs file; choose the language with --format")
    if several and to_folder and (args.name or args.pipeline or args.entry):
        raise usage_error("--name, --pipeline and --entry are for one output; give -o a .h or .rs file")
    source_of = partial(
        embed,
        language=language,
        strip=args.strip,
        pipeline=args.pipeline,
        entries=args.entry,
        unsized_count=args.unsized_count,
    )

    if several and not to_folder:
        sources = find_inputs(args.inputs, [".spv"])
        name = args.name or ("shader" if args.output == STREAM else output.stem)
        write_output(args.output, source_of(read_all(sources), name=name), inputs=sources)
        return 0

    def work(job: Job) -> None:
        job.write(
            source_of(job.read(), name=args.name or Path(job.source if job.target == STREAM else job.target).stem)
        )

    return for_each(args.inputs, args.output, work, reads=[".spv"], writes=_SUFFIXES[language])

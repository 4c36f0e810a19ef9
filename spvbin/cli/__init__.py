"""The `spvbin` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from spvbin.cli.batch import reporting

COMMANDS = {
    "build": ("build", "compile MLIR or Python kernels to SPIR-V"),
    "dis": ("disassemble", "print a binary as text"),
    "as": ("assemble", "turn assembly text into a binary"),
    "val": ("validate", "check a binary with spirv-val"),
    "diff": ("diff", "show how two binaries differ, apart from their ids"),
    "reflect": ("reflect", "list a module's bindings, push constants and requirements"),
    "embed": ("embed", "write modules as C or Rust source"),
    "edit": ("edit", "strip a module, remove unused code, or change its bindings, constants or names"),
    "link": ("link", "join modules into one"),
    "run": ("run", "run a compute module on NumPy arrays"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The status is 0 when done, 1 for bad input and 2 for bad usage."""
    argv = sys.argv[1:] if argv is None else list(argv)
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    if not argv or argv[0] not in COMMANDS:
        return _explain(argv)
    parser = parser_of(argv[0])
    args = parser.parse_intermixed_args(argv[1:])
    try:
        with reporting():
            return int(args.run(args))
        return 1
    except argparse.ArgumentError as error:
        parser.error(error.message)
    except BrokenPipeError:
        # The reader has had enough, as with `| head`; Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130


def parser_of(name: str) -> argparse.ArgumentParser:
    """The parser of one command. What it parses has that command's `run`."""
    file, summary = COMMANDS[name]
    command = import_module(f"spvbin.cli.{file}")
    parser = argparse.ArgumentParser(prog=f"spvbin {name}", description=summary, allow_abbrev=False)
    parser.set_defaults(run=command.run)
    command.configure(parser)
    return parser


def _explain(argv: Sequence[str]) -> int:
    """Answer --help and --version, or say which commands there are."""
    from importlib.metadata import version

    parser = argparse.ArgumentParser(prog="spvbin", description="Read, write, build and compile SPIR-V.")
    parser.add_argument("--version", action="version", version=f"spvbin {version('spvbin')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if argv:
        parser.parse_args(argv)
    parser.print_help(sys.stderr)
    return 2

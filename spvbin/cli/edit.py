"""`spvbin edit`: strip, rebind, specialize or rename."""

from __future__ import annotations

import argparse
import re
from typing import Any

from spvbin.cli.batch import Job, reporting, usage_error
from spvbin.cli.values import assignment, number, unique
from spvbin.host.editing import edit
from spvbin.host.interface import Slot


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a binary, or - for standard input")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="it may be IN, or - for standard output")
    parser.add_argument("--strip", action="store_true", help="remove names, lines, sources and other debug information")
    many: dict[str, Any] = {"action": "append", "default": [], "type": assignment}
    parser.add_argument("--rebind", **many, metavar="0:1=2:0", help="move a binding, or with 0=2 a whole set")
    parser.add_argument("--compact-bindings", action="store_true", help="then number each set's bindings from 0")
    parser.add_argument("--specialize", **many, metavar="ID=VALUE", help="set a specialization constant's default")
    parser.add_argument("--rename-entry", **many, metavar="OLD=NEW", help="rename an entry point")


def run(args: argparse.Namespace) -> int:
    rebind = {_place(old): _place(new) for old, new in unique(args.rebind, "--rebind").items()}
    specialize = dict(_default(*pair) for pair in unique(args.specialize, "--specialize").items())
    rename_entry = unique(args.rename_entry, "--rename-entry")
    if any(type(old) is not type(new) for old, new in rebind.items()):
        raise usage_error("--rebind moves a binding to a binding (0:1=2:0), or a set to a set (0=2)")
    job = Job(args.input, args.output, in_place=True)
    with reporting(job.name):
        edited = edit(
            job.read(),
            strip=args.strip,
            rebind=rebind,
            compact_bindings=args.compact_bindings,
            specialize=specialize,
            rename_entry=rename_entry,
        )
        job.write(bytes(edited))
        return 0
    return 1


def _place(text: str) -> Slot | int:
    if not (found := re.fullmatch(r"([0-9]{1,10})(?::([0-9]{1,10}))?", text)):
        raise usage_error(f"--rebind takes SET:BINDING or SET on each side, not {text!r}")
    return (int(found[1]), int(found[2])) if found[2] else int(found[1])


def _default(key: str, value: str) -> tuple[int | str, float]:
    try:
        return int(key) if key.isdecimal() else key, number(value)
    except ValueError:
        raise usage_error(f"--specialize takes a number, true or false, not {value!r}") from None

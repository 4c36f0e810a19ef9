"""`spvbin edit`: strip, slim, rebind, specialize or rename one module, or all the stages of a pipeline."""

from __future__ import annotations

import argparse
import re
from typing import Any

from spvbin.cli.batch import STREAM, plan_jobs, reporting, usage_error, write_all
from spvbin.cli.inputs import load_all
from spvbin.cli.values import assignment, number, unique
from spvbin.host.editing import Edits, edit_in_place
from spvbin.host.inputs import NamedModule
from spvbin.host.interface import Slot

_SWITCHES = {
    "--strip": "remove names, lines, sources and debug instructions; kernel descriptions and printf's formats stay",
    "--strip-reflection": "remove HLSL's semantics, type names and counter-buffer links (SPV_GOOGLE_*)",
    "--remove-unused": "remove the functions, declarations and capabilities that no entry point or export needs",
    "--compact-bindings": "number each set's bindings from 0, in order; sets keep their numbers",
    "--canonical-ids": "number ids by content, so that modules that differ only in ids become equal",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IN", help="a binary or -; or a pipeline's binaries or folder")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="a file, a folder or -; it may be IN")
    many: dict[str, Any] = {"action": "append", "default": [], "type": assignment}
    add = parser.add_argument
    add("--specialize", **many, metavar="ID=VALUE", help="set a specialization constant's default, by id or by name")
    add("--rebind", **many, metavar="0:1=2:0", help="move a binding; 0=2 moves the rest of set 0 to set 2")
    add("--keep-entry", action="append", metavar="NAME[:STAGE]", help="keep only this entry point and what it uses")
    add("--rename-entry", **many, metavar="OLD=NEW", help="rename the entry points of that name")
    for flag, summary in _SWITCHES.items():
        parser.add_argument(flag, action="store_true", help=summary)


def run(args: argparse.Namespace) -> int:
    edits = _edits(args)
    jobs = plan_jobs(args.inputs, args.output, reads=[".spv"], in_place=True)
    if len(jobs) > 1 and args.output == STREAM:
        raise usage_error("several binaries cannot go to standard output; give -o a folder")
    if not (modules := load_all(jobs)):
        return 1
    is_alone = len(jobs) == 1
    with reporting(jobs[0].name if is_alone else "spvbin"):
        edit_in_place([NamedModule("" if is_alone else job.name, module) for job, module in modules], edits)
        write_all({job: bytes(module) for job, module in modules})
        return 0
    return 1


def _edits(args: argparse.Namespace) -> Edits:
    rebind = {_place(old): _place(new) for old, new in unique(args.rebind, "--rebind").items()}
    if any(type(old) is not type(new) for old, new in rebind.items()):
        raise usage_error("--rebind moves a binding to a binding (0:1=2:0), or a set to a set (0=2)")
    return Edits(
        specialize=dict(_default(*pair) for pair in unique(args.specialize, "--specialize").items()),
        rebind=rebind,
        keep_entry=args.keep_entry,
        rename_entry=unique(args.rename_entry, "--rename-entry"),
        strip=args.strip,
        strip_reflection=args.strip_reflection,
        remove_unused=args.remove_unused,
        compact_bindings=args.compact_bindings,
        canonical_ids=args.canonical_ids,
    )


def _place(text: str) -> Slot | int:
    if not (found := re.fullmatch(r"([0-9]{1,10})(?::([0-9]{1,10}))?", text)):
        raise usage_error(f"--rebind takes SET:BINDING or SET on each side, not {text!r}")
    return (int(found[1]), int(found[2])) if found[2] else int(found[1])


def _default(key: str, value: str) -> tuple[int | str, float]:
    try:
        return int(key) if key.isdecimal() else key, number(value)
    except ValueError:
        raise usage_error(f"--specialize takes a number, true or false, not {value!r}") from None

"""The difference between two modules, as a unified diff of their assembly text."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, groupby
from typing import NamedTuple

from spvbin.assembly.batches import DecodedBinary
from spvbin.assembly.names import friendly_names
from spvbin.assembly.options import ListingOptions
from spvbin.assembly.printer import InstructionPrinter
from spvbin.compare.alignment import align
from spvbin.compare.changes import Change, interleave, list_changes
from spvbin.compare.matching import match_ids
from spvbin.compare.structure import Structure
from spvbin.module import Instruction, Module, load
from spvbin.module.model import ModuleSource

_COLORS = {"---": "1", "+++": "1", "@@": "36", "-": "31", "+": "32"}


class _Line(NamedTuple):
    sign: str  # "-", "+" or " ".
    text: str
    function: str  # The one in which it stands, if any.


def diff(old: ModuleSource, new: ModuleSource) -> Diff:
    """Compare two modules. The result is true if they differ in more than ids, and `str()` of it is the report."""
    old_label, new_label = (
        os.fspath(source) if isinstance(source, str | os.PathLike) else label
        for source, label in ((old, "old"), (new, "new"))
    )
    return Diff(load(old), load(new), old_label, new_label)


class Diff:
    """What changed from one module to another. It is true if anything did."""

    def __init__(self, old: Module, new: Module, old_label: str, new_label: str) -> None:
        self._old, self._new = old, new
        self._labels = old_label, new_label
        self._changes: list[Change] = []
        if old != new:
            structures = Structure(old), Structure(new)
            self._matched = match_ids(*structures)
            self._changes = list_changes(structures[0].items, structures[1].items, self._matched)

    def __bool__(self) -> bool:
        return _header(self._old) != _header(self._new) or not all(map(all, self._changes))

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        signs = [line.sign for line in self._lines] if self else []
        return f"<Diff: {signs.count('-')} lines removed, {signs.count('+')} added>"

    def text(self, *, color: bool = False, context: int = 3) -> str:
        """The unified diff, with `context` unchanged lines around each change. It is empty if there is none."""
        if not self:
            return ""
        lines = [("---", f" {self._labels[0]}"), ("+++", f" {self._labels[1]}"), *_hunks(self._lines, context)]
        plain = ((mark, mark + _printable(text)) for mark, text in lines)
        return "".join(f"\x1b[{_COLORS[mark]}m{t}\x1b[0m\n" if color and mark != " " else f"{t}\n" for mark, t in plain)

    @cached_property
    def _lines(self) -> list[_Line]:
        old, new = (DecodedBinary(module.to_binary(), exact=True) for module in (self._old, self._new))
        old_names = friendly_names(old)
        printers = (
            InstructionPrinter(old, old_names, ListingOptions()),
            InstructionPrinter(new, self._new_names(old_names, new), ListingOptions()),
        )
        lines, function = _compared(_header(self._old), _header(self._new), ""), ""
        for _, changes in groupby(self._changes, key=all):
            run = []
            for was, now in changes:
                printer, one = (printers[0], was) if was else (printers[1], now)
                assert one
                if one.opname == "OpFunction":
                    function = printer.id_text(one.result or 0)
                start, sign = one.word_offset or 0, " " if was and now else "-" if was else "+"
                run.append(_Line(sign, _readable(one, printer.text(start, start + len(one.words))), function))
            lines += _split_lines(run)
        return lines

    def _new_names(self, old_names: Mapping[int, str], new: DecodedBinary) -> dict[int, str]:
        """A matched id reads as it does in the old module, unless its name or value has changed."""
        own_names, names = friendly_names(new), {}
        changed = {_named_id(one) for old, one in self._changes if one and not old}
        used = {word for word in self._old.to_binary().words if word < self._old.bound}
        taken = set(old_names.values())
        numbers = map(str, count(max(used, default=0) + 1))
        for id in dict.fromkeys([*new.defined_at, *self._matched]):
            old_id, own = self._matched.get(id), own_names.get(id, "")
            inherited = old_id is not None and old_names.get(old_id, str(old_id))
            has_own = own and not own.isdigit() and not own.startswith("_struct_")
            if inherited and (id not in changed or not has_own or own == inherited):
                names[id] = inherited
                continue
            name = own if has_own else next(numbers)
            while name in taken:
                name = f"{own}_{next(numbers)}" if has_own else next(numbers)
            taken.add(name)
            names[id] = name
        return names


def _header(module: Module) -> list[str]:
    """The generator and the bound say nothing of what a module does."""
    version, _, _, schema = module.header
    is_plain = not version & 0xFF0000FF
    lines = ["; Version: {}.{}".format(*module.version) if is_plain else f"; Version: {version:#010x}"]
    return [*lines, f"; Schema: {schema}"] if schema else lines


def _named_id(one: Instruction) -> int | None:
    """The id whose friendly name follows from this instruction."""
    if one.opname == "OpName":
        return one.words[1]
    return one.result if one.opname.startswith(("OpType", "OpConstant")) and one.opname != "OpTypeStruct" else None


def _readable(one: Instruction, text: str) -> str:
    """spvbin's own strings are long. A description gets a line for each record, and encoded constants a checksum."""
    if one.opname != "OpString" or not one["string"].startswith("spvbin."):
        return text
    text = re.sub(r"[\w+/=]{200,}", lambda data: f"<data with CRC {zlib.crc32(data[0].encode()):08x}>", text)
    return re.sub(r"(?<=[\[,])(?=\{)|(?<=[\]}],)(?=\\)", "\n" + " " * 17, text)


def _split_lines(run: Sequence[_Line]) -> list[_Line]:
    """A string may span lines. Where one has changed, such as a shader's source, its other lines are context."""
    old, new = ([line for one in run if one.sign == sign for line in one.text.split("\n")] for sign in "-+")
    if old and new and old != new and any("\n" in one.text for one in run):
        return _compared(old, new, run[0].function)
    return [_Line(sign, line, function) for sign, text, function in run for line in text.split("\n")]


def _compared(old: list[str], new: list[str], function: str) -> list[_Line]:
    return [
        _Line("+" if was is None else "-" if now is None else " ", was or now or "", function)
        for was, now in interleave(old, new, align(old, new))
    ]


def _hunks(lines: Sequence[_Line], context: int) -> Iterator[tuple[str, str]]:
    spans: list[list[int]] = []
    for at, line in enumerate(lines):
        if line.sign != " ":
            if not spans or at - context > spans[-1][1]:
                spans.append([max(at - context, 0), 0, at])
            spans[-1][1] = at + context + 1
    surplus = {"-": 0, "+": 0}  # Of each sign, in the hunks so far.
    for start, stop, first in spans:
        hunk, ranges = lines[start:stop], []
        for sign, other in ("-+", "+-"):
            others = sum(line.sign == other for line in hunk)
            length = len(hunk) - others
            ranges.append(f"{sign}{start - surplus[other] + bool(length)},{length}")
            surplus[other] += others
        yield "@@", f" {' '.join(ranges)} @@ {lines[first].function}".rstrip()
        yield from (line[:2] for line in hunk)


def _printable(text: str) -> str:
    """A module's strings must not reach a terminal as commands."""
    return text if text.isprintable() else "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)

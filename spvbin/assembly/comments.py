"""The comments that carry what instructions do not: the header and, in lossless text, ids and padding."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spvbin.assembly.literals import WORD, parse_number
from spvbin.grammar.tables import generator_name
from spvbin.schema.layout import Header, version_pair, version_word
from spvbin.schema.words import GENERATOR, MAX_WORD, ByteOrder

LOSSLESS_FORMAT = 1

_ZEROS_A_LINE = 32


class Lossless(NamedTuple):
    """What the comments of a lossless text say."""

    header: Header
    bound_is_fixed: bool  # Otherwise it grows to fit new ids.
    byte_order: ByteOrder
    padding_words: int
    ids: dict[str, int]


class CommentError(Exception):
    """Its arguments are the problem and the comment."""


def header_lines(header: Header) -> list[str]:
    return [
        "; SPIR-V",
        f"; Version: {_version_text(header.version)}",
        f"; Generator: {_generator_text(header.generator)}",
        f"; Bound: {header.bound}",
        f"; Schema: {header.schema}",
    ]


def lossless_header_lines(header: Header, byte_order: ByteOrder, *, bound_is_fixed: bool) -> list[str]:
    is_plain = version_word(version_pair(header.version)) == header.version
    version = _version_text(header.version) if is_plain else f"{header.version:#010x}"
    return [
        "; SPIR-V",
        f"; Lossless: {LOSSLESS_FORMAT}",
        f"; Version: {version}",
        f"; Generator: {header.generator:#010x} ({_generator_text(header.generator)})",
        f"; Bound: {header.bound}{' (fixed)' if bound_is_fixed else ''}",
        f"; Schema: {header.schema}",
        *(["; Byte order: big"] if byte_order == "big" else []),
    ]


def id_comment(name: str, id: int) -> str:
    return f"%{name} is %{id}"


def padding_lines(word_count: int) -> list[str]:
    """Each zero is written, so that no number in a text can ask for memory."""
    return ["; Padding:" + " 0" * min(word_count - done, _ZEROS_A_LINE) for done in range(0, word_count, _ZEROS_A_LINE)]


def _version_text(word: int) -> str:
    return "{}.{}".format(*version_pair(word))


def _generator_text(word: int) -> str:
    parts = GENERATOR.split(word)
    tool, revision = parts["tool"], parts["revision"]
    return f"{generator_name(tool) or f'Unknown({tool})'}; {revision}"


def stated_version(leading: Iterable[str]) -> tuple[int, int] | None:
    """The version in the comments before the first instruction, as spirv-as finds it."""
    found = (re.match(r"; Version: 1\.([0-6])(?![0-9])", comment) for comment in leading)
    return next(((1, int(one[1])) for one in found if one), None)


_NUMBER = r"(0x[0-9a-fA-F]{1,8}|0|[1-9][0-9]{0,9})"
_HEADER_PATTERNS = {
    "Lossless": rf"{LOSSLESS_FORMAT}",
    "Version": r"([0-9]{1,3})\.([0-9]{1,3})|(0x[0-9a-fA-F]{1,8})",
    "Generator": rf"{_NUMBER}(?: \(.*\))?",
    "Bound": rf"{_NUMBER}( \(fixed\))?",
    "Schema": _NUMBER,
    "Byte order": "little|big",
}


def read_lossless(leading: Sequence[str], comments: Sequence[str]) -> Lossless | None:
    """None unless one of the comments before the first instruction says that the text is lossless."""
    if not (marker := next((one for one in leading if re.fullmatch(r"; Lossless: [0-9]+\s*", one)), None)):
        return None
    found = {}
    for comment in leading:
        key, _, value = comment.removeprefix("; ").partition(": ")
        if key in _HEADER_PATTERNS:
            if not (match := re.fullmatch(_HEADER_PATTERNS[key], value.strip())):
                newer = key == "Lossless"
                raise CommentError("a newer spvbin wrote this text" if newer else f"cannot read this {key}", comment)
            found[key] = match
    if missing := [key for key in ("Version", "Generator", "Bound", "Schema") if key not in found]:
        raise CommentError(f"lossless text needs the comment `; {missing[0]}:` before its first instruction", marker)
    major, minor, word = found["Version"].groups()
    version = int(word, 16) if word else version_word((int(major), int(minor)))
    header = Header(version, *(int(found[key][1], 0) for key in ("Generator", "Bound", "Schema")))
    if max(header) > MAX_WORD:
        raise CommentError("a number in the header does not fit in a word", marker)
    big = "Byte order" in found and found["Byte order"][0] == "big"
    padding = sum(comment.count(" 0") for comment in comments if comment.startswith("; Padding:"))
    return Lossless(header, bool(found["Bound"][2]), "big" if big else "little", padding, _read_ids(comments))


def _read_ids(comments: Iterable[str]) -> dict[str, int]:
    ids: dict[str, int] = {}
    for found in filter(None, map(re.compile(r"; (%\w+) is %([0-9]{1,10})\b").match, comments)):
        if ids.setdefault(found[1], int(found[2])) != int(found[2]):
            raise CommentError(f"an earlier comment says that {found[1]} is %{ids[found[1]]}", found.string)
        if int(found[2]) > MAX_WORD:
            raise CommentError(f"the id {found[2]} does not fit in a word", found.string)
    return ids


def numeric_id(name: str) -> int | None:
    """The number that an id's name spells, if any. Like any integer, it may be hex or octal."""
    if not name[0].isdigit():
        return None
    try:
        return parse_number(WORD, name)
    except ValueError:
        return None

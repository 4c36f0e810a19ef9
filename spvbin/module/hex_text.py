"""Binaries written out as text: a stream of hex words or bytes, or an array in C or Rust source."""

from __future__ import annotations

import re

from spvbin.errors import DecodeError, SpvbinError
from spvbin.files import decode_text
from spvbin.schema.layout import MAGIC

_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_PREFIX = r"(?:0x|\\?x)?"
_GAP = r"u?(?:8|32)?[\s,]*"
_START = re.compile(
    rf"(?<!\w){_PREFIX}(?:(?P<words>0?7230203|0?3022307)(?![0-9a-f])"
    rf"|0?3{_GAP}{_PREFIX}0?2{_GAP}{_PREFIX}23{_GAP}{_PREFIX}0?7|0?7{_GAP}{_PREFIX}23{_GAP}{_PREFIX}0?2{_GAP}{_PREFIX}0?3)",
    re.IGNORECASE,
)
_END = re.compile(r"[\]};]|\Z")
_SUFFIX = r"(?:_?u(?:8|32|l)?)?"
_WORD = re.compile(rf"{_PREFIX}([0-9a-f]{{1,8}}){_SUFFIX}[\s,]*", re.IGNORECASE)
_BYTE = re.compile(rf"{_PREFIX}([0-9a-f]{{1,2}}){_SUFFIX}[\s,]*", re.IGNORECASE)


def read_hex_text(data: bytes) -> bytes:
    """The binary that a text spells, from its magic number to the end of the array or file."""
    try:
        text = _COMMENT.sub(" ", decode_text(data))
    except SpvbinError:
        text = ""
    start = None if "\0" in text else _START.search(text)
    if not start:
        raise DecodeError(_what_it_is(data, text), 0)
    number, size = (_WORD, 4) if start["words"] else (_BYTE, 1)
    binary, at = bytearray(), start.start()
    while found := number.match(text, at):
        binary += int(found[1], 16).to_bytes(size, "little")
        at = found.end()
    if not _END.match(text, at):
        raise DecodeError(f"{text[at : at + 20].split()[0]!r} is not a hex number", len(binary) // 4)
    return bytes(binary)


def _what_it_is(data: bytes, text: str) -> str:
    if not data:
        return "the file is empty"
    problem = f"the file begins with the bytes {data[:4].hex(' ')}, not the magic number 0x{MAGIC:08x}"
    if re.search(r"\bOp[A-Z]", text) and "\0" not in text:
        return f"{problem}; if this is assembly text, `spvbin as` makes a binary of it"
    if text.startswith("\x03\x02\x23\x07"):
        return f"{problem}; it was saved as text, as by `>` in PowerShell, so write it again with -o"
    return f"{problem}; is it SPIR-V?"

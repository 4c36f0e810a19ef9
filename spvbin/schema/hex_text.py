"""Binaries written out as text: a stream of hex words or bytes, or an array in C or Rust source."""

from __future__ import annotations

import re

from spvbin.errors import DecodeError, SpvbinError, warn
from spvbin.files import decode_text
from spvbin.schema.layout import MAGIC, byte_order_of

_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_END = re.compile(r"[\]};]|\Z")

_HEX = r"(?:0x|\\?x)"
_GAP = r"(?:_?u(?:8|32|l)?)?[\s,]*+"  # A suffix of C or Rust, and separators.


def _spaced(*numbers: str) -> str:
    return _GAP.join(numbers)


# How the magic number may be spelt: the bytes in a number, the base of one without a prefix, and the pattern.
_SPELLINGS = [
    (4, 10, rf"{_HEX}0?(?:7230203|3022307)(?![0-9a-f])|119734787(?![0-9])"),
    (4, 16, r"07230203\b"),
    (1, 10, _spaced(*(f"{_HEX}{byte}" for byte in ("0?3", "0?2", "23", "0?7")))),
    (1, 10, _spaced(*(f"{_HEX}{byte}" for byte in ("0?7", "23", "0?2", "0?3")))),
    (1, 10, _spaced("3", "2", "35", "7")),
    (1, 16, _spaced("03", "02", "23", "07") + "|" + _spaced("07", "23", "02", "03")),
]
_START = re.compile(r"(?<!\w)(?:" + "|".join(f"({pattern})" for _, _, pattern in _SPELLINGS) + ")", re.IGNORECASE)


def read_hex_text(data: bytes) -> bytes:
    """The binary that a text spells, from its magic number to the end of the array or file."""
    try:
        text = _COMMENT.sub(" ", decode_text(data))
    except SpvbinError:
        text = ""
    start = None if "\0" in text else _START.search(text)
    if not start or not start.lastindex:
        raise DecodeError(_what_it_is(data, text), 0)
    size, base, _ = _SPELLINGS[start.lastindex - 1]
    digits = f"[0-9a-f]{{1,{2 * size}}}"
    plain = digits if base == 16 else "(?:0|[1-9][0-9]{0,9})(?![0-9])"
    number = re.compile(rf"(?:{_HEX}({digits})(?![0-9a-f])|(?!0x)({plain})){_GAP}", re.IGNORECASE)
    binary, at = bytearray(), start.start()
    while found := number.match(text, at):
        value = int(found[1], 16) if found[1] else int(found[2], base)
        if value >> 8 * size:
            break
        binary += value.to_bytes(size, "little")
        at = found.end()
    if not _END.match(text, at) or not byte_order_of(bytes(binary)):
        raise DecodeError(f"expected a number of {8 * size} bits, found {text[at : at + 20]!r}", len(binary) // 4)
    if _START.search(text, at):
        warn("the text holds several modules, and only the first is read")
    return bytes(binary)


def _what_it_is(data: bytes, text: str) -> str:
    if not data:
        return "the file is empty"
    problem = f"the file begins with the bytes {data[:4].hex(' ')}, not the magic number 0x{MAGIC:08x}"
    if re.search(r"\bOp[A-Z]", text) and "\0" not in text:
        return f"{problem}; if this is assembly text, `spvbin as` makes a binary of it"
    if re.search(r"\b(?:func\.func|gpu\.func|spirv\.module|spvbin\.kernel)\b", text) and "\0" not in text:
        return f"{problem}; if this is a kernel's source, `spvbin build` makes a binary of it"
    if text.lstrip().startswith("#version"):
        return f"{problem}; if this is GLSL, compile it first, as with `glslangValidator -V`"
    if text.startswith("\x03\x02\x23\x07"):
        return f"{problem}; it was saved as text, as by `>` in PowerShell, so write it again with -o"
    return f"{problem}; is it SPIR-V?"

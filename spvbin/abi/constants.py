"""How a module carries the bytes of a constants buffer: in `OpString`s, as `spvbin.constants KEY PART BASE64`.

An unused constant would not survive an optimizer, and a used one takes a driver long to compile. A string does neither.
"""

from __future__ import annotations

import binascii
from collections.abc import Iterable

from spvbin.abi.program import ConstantsBuffer
from spvbin.errors import SpvbinError

MARKER = "spvbin.constants "
_PART_BYTES = 48_000
"""In Base64 this stays within SPIR-V's limit of 65,535 characters in a string."""


def holds_constants(text: str, buffer: ConstantsBuffer | None = None) -> bool:
    """Whether a string is a part of this buffer, or of any."""
    return text.startswith(f"{MARKER}{buffer.key} " if buffer else MARKER)


def key_of(data: bytes) -> str:
    """It follows from the bytes, so that modules can be linked without a clash, and damage shows."""
    from hashlib import sha256  # Here, since few commands need it.

    return sha256(data).hexdigest()[:16]


def write_constants(data: bytes) -> list[str]:
    key, parts = key_of(data), (data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES))
    return [f"{MARKER}{key} {at} {binascii.b2a_base64(part, newline=False).decode()}" for at, part in enumerate(parts)]


def read_constants(buffer: ConstantsBuffer, strings: Iterable[str]) -> bytes:
    """`strings` are those of all the module's `OpString`s."""
    try:
        fields = (text.split(" ", 3)[2:] for text in strings if holds_constants(text, buffer))
        parts = {int(number): binascii.a2b_base64(encoded) for number, encoded in fields}
    except ValueError:
        parts = {}
    data = b"".join(parts[number] for number in sorted(parts))
    if len(data) != buffer.size_bytes or key_of(data) != buffer.key:
        raise SpvbinError("the module's constants are missing or damaged; build it again")
    return data

"""Words: their byte order, and those that pack several numbers."""

from __future__ import annotations

import struct
import sys
from array import array
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import construct
from construct import Container, Int32ul

# Construct's classes are generic in its type stubs alone.
if TYPE_CHECKING:
    Schema = construct.Construct[Any, Any]
    Wrapper = construct.Subconstruct[Any, Any, Any, Any]
    Adapter = construct.Adapter[Any, Any, Any, Any]
else:
    Schema, Wrapper, Adapter = construct.Construct, construct.Subconstruct, construct.Adapter

ByteOrder = Literal["little", "big"]

Word = Int32ul
WORD_BYTES = Word.sizeof()
WORD_BITS = 8 * WORD_BYTES
MAX_WORD = (1 << WORD_BITS) - 1

_WORDS_FORMAT = "%d".join(Word.fmtstr)  # A count goes between the byte order and the type.


class BitFields(Adapter):
    """Numbers of the given widths in one word, from its lowest bit up."""

    def __init__(self, **widths: int) -> None:
        super().__init__(Word)
        self.masks = {name: (1 << width) - 1 for name, width in widths.items()}
        self.shifts = {name: sum(list(widths.values())[:at]) for at, name in enumerate(widths)}

    def split(self, word: int) -> dict[str, int]:
        return {name: word >> self.shifts[name] & mask for name, mask in self.masks.items()}

    def join(self, **values: int) -> int:
        return sum(value << self.shifts[name] for name, value in values.items())

    def _decode(self, word: int, context: Any, path: str) -> Any:
        return Container(self.split(word))

    def _encode(self, values: Mapping[str, int], context: Any, path: str) -> int:
        return self.join(**values)


FIRST_WORD = BitFields(opcode=16, word_count=16)  # Of an instruction. The count includes this word.
VERSION = BitFields(reserved_low=8, minor=8, major=8, reserved_high=8)
GENERATOR = BitFields(revision=16, tool=16)

# For loops over every instruction, which cannot afford a call.
OPCODE_MASK = FIRST_WORD.masks["opcode"]
WORD_COUNT_SHIFT = FIRST_WORD.shifts["word_count"]
MAX_WORD_COUNT = FIRST_WORD.masks["word_count"]


def pack(words: Sequence[int]) -> bytes:
    """The bytes that the schemas would build for these words."""
    return struct.pack(_WORDS_FORMAT % len(words), *words)


def unpack(data: bytes) -> tuple[int, ...]:
    return struct.unpack(_WORDS_FORMAT % (len(data) // WORD_BYTES), data)


def read_words(data: bytes, byte_order: ByteOrder) -> array[int]:
    """A file's words. Strings are packed into words, so in a big-endian file they turn with them."""
    words = array("I", data)
    if byte_order != sys.byteorder:
        words.byteswap()
    return words


def write_words(words: array[int], byte_order: ByteOrder) -> bytes:
    return (words if byte_order == sys.byteorder else read_words(words.tobytes(), byte_order)).tobytes()

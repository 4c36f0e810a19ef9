"""From the bytes of a file to framed words, and back."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from spvbin import grammar
from spvbin.errors import DecodeError
from spvbin.schema.layout import HEADER_WORDS, MAGIC, Header, byte_order_of
from spvbin.schema.words import OPCODE_MASK, WORD_BYTES, WORD_COUNT_SHIFT, ByteOrder, read_words, write_words

MAX_FILE_BYTES = 1 << 28


class Binary(NamedTuple):
    """A module's words in this machine's byte order, and where its instructions lie."""

    words: array[int]
    starts: Sequence[int]  # Of each instruction, and then the end of the last. Only zeros may follow.
    byte_order: ByteOrder

    @property
    def header(self) -> Header:
        return Header.from_words(self.words)

    def words_at(self, start: int) -> array[int]:
        """The instruction that starts at this word."""
        return self.words[start : start + (self.words[start] >> WORD_COUNT_SHIFT)]

    def __bytes__(self) -> bytes:
        return write_words(self.words, self.byte_order)


def read_binary(data: bytes) -> tuple[Binary, DecodeError | None]:
    """As much of a file as can be framed, and what is wrong with the rest. A bad header raises."""
    if len(data) > MAX_FILE_BYTES:
        raise DecodeError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", 0)
    if not (byte_order := byte_order_of(data)):
        from spvbin.schema.hex_text import read_hex_text

        return read_binary(read_hex_text(data))
    ragged = len(data) % WORD_BYTES
    words = read_words(data[: len(data) - ragged], byte_order)
    if len(words) < HEADER_WORDS:
        raise DecodeError(f"the header needs {HEADER_WORDS} words; is the file truncated?", len(words))
    binary = Binary(words, frame(words), byte_order)
    damage = _damage(binary)
    if ragged:
        problem = f"the file's {len(data)} bytes are not whole words; is it truncated, or was it copied as text?"
        damage = DecodeError(f"{damage.problem} Also, {problem}" if damage else problem, binary.starts[-1])
    if damage:
        del words[binary.starts[-1] :]
    return binary, damage


def frame(words: Sequence[int]) -> list[int]:
    """Where each instruction starts, for as long as the word counts hold."""
    starts, at = [HEADER_WORDS], HEADER_WORDS
    with suppress(IndexError):
        while word_count := words[at] >> WORD_COUNT_SHIFT:
            at += word_count
            starts.append(at)
    if at > len(words):
        starts.pop()
    return starts


def _damage(binary: Binary) -> DecodeError | None:
    words, at = binary.words, binary.starts[-1]
    if not any(words[at:]):
        return None
    word_count = words[at] >> WORD_COUNT_SHIFT
    if words[at] == MAGIC:
        problem = "a second header begins here; were two modules joined?"
    elif word_count:
        problem = f"{_opname(words[at])} declares {word_count} words but {len(words) - at} remain; "
        problem += "is the file truncated?"
    else:
        before = f"the {_opname(words[binary.starts[-2]])} before it" if len(binary.starts) > 1 else "the header"
        problem = f"{_opname(words[at])} declares 0 words; is this word damaged, or the length of {before}?"
    return DecodeError(problem, at)


def _opname(first_word: int) -> str:
    return grammar.core().names.get(first_word & OPCODE_MASK, f"opcode {first_word & OPCODE_MASK}")

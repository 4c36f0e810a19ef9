"""Schemas of the header and of a whole module."""

from __future__ import annotations

import io
from array import array
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from construct import Const, Container, Default, ListContainer, Struct

from spvbin.schema.definitions import Definitions
from spvbin.schema.errors import Guarded, schema_errors
from spvbin.schema.instructions import UNKNOWN_OPNAME, instruction
from spvbin.schema.words import FIRST_WORD, VERSION, WORD_BYTES, ByteOrder, Schema, Word, read_words, write_words

MAGIC = 0x07230203

_HEADER = Struct(
    "magic" / Const(MAGIC, Word),
    "version" / Word,  # See `words.VERSION`.
    "generator" / Default(Word, 0),  # See `words.GENERATOR`.
    "bound" / Word,  # Kept as read: tools may leave it larger than needed.
    "schema" / Default(Word, 0),
)
_HEADER_NAMES = [str(subcon.name) for subcon in _HEADER.subcons]
HEADER_WORDS = len(_HEADER_NAMES)

header: Schema = Guarded("header", _HEADER)

_BYTE_ORDERS: dict[bytes, ByteOrder] = {Word.build(MAGIC): "little", Word.build(MAGIC)[::-1]: "big"}


def byte_order_of(data: bytes) -> ByteOrder | None:
    """What a file's magic number tells, or None if it does not begin with one."""
    return _BYTE_ORDERS.get(data[:WORD_BYTES])


class Header(NamedTuple):
    """The words after the magic number, as they are stored. The schema says which lies where."""

    version: int
    generator: int
    bound: int
    schema: int

    @classmethod
    def from_words(cls, words: Sequence[int]) -> Header:
        return cls(*_header_fields(words))

    def to_words(self) -> array[int]:
        return array("I", [getattr(self, name, MAGIC) for name in _HEADER_NAMES])


_header_fields = itemgetter(*map(_HEADER_NAMES.index, Header._fields))


def version_word(version: tuple[int, int]) -> int:
    major, minor = version
    return VERSION.join(major=major, minor=minor)


def version_pair(word: int) -> tuple[int, int]:
    parts = VERSION.split(word)
    return parts["major"], parts["minor"]


class _Module(Schema):
    """`header`, `instructions`, the file's `byte_order`, and the `padding_words` of zeros at its end."""

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        with schema_errors("module"):
            data = stream.read()
            byte_order = byte_order_of(data) or "little"
            words = read_words(data[: len(data) - len(data) % WORD_BYTES], byte_order)
            stream = io.BytesIO(write_words(words, "little"))
            parsed: Any = Container(byte_order=byte_order, header=header.parse_stream(stream))
        parsed.instructions = ListContainer()

        def words_at(start: int) -> Sequence[int]:
            return words[start : start + max(FIRST_WORD.split(words[start])["word_count"], 1)]

        defined_at: dict[int, int] = {}
        definitions, content_end = Definitions(defined_at.get, words_at), len(stream.getvalue().rstrip(b"\0"))
        while stream.tell() < content_end:
            start = stream.tell() // WORD_BYTES
            with schema_errors(f"word {start}"):
                literal_words, _ = definitions.context(words_at(start), start)
                schema = instruction(FIRST_WORD.split(words[start])["opcode"])
                parsed.instructions.append(fields := schema.parse_stream(stream, literal_words=literal_words))
            if "result" in fields:
                defined_at.setdefault(fields.result, start)
        with schema_errors("module"):
            if len(data) % WORD_BYTES:
                raise ValueError(f"its {len(data)} bytes are not whole words")
        parsed.padding_words = len(stream.read()) // WORD_BYTES
        return parsed

    def _build(self, parsed: Mapping[str, Any], stream: Any, context: Any, path: str) -> Any:
        with schema_errors("module"):
            parts = [header.build(parsed["header"])]
            for fields in parsed["instructions"]:
                opname = fields.get("opname", UNKNOWN_OPNAME)
                parts.append(instruction(fields["opcode"] if opname == UNKNOWN_OPNAME else opname).build(fields))
            words = read_words(b"".join(parts) + bytes(WORD_BYTES * parsed.get("padding_words", 0)), "little")
        stream.write(write_words(words, "big" if parsed.get("byte_order") == "big" else "little"))
        return parsed


module: Schema = _Module()

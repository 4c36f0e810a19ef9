"""Schemas of the header and of a whole module."""

from __future__ import annotations

import io
from array import array
from collections.abc import Mapping
from typing import Any

from construct import Const, Container, Default, ListContainer, Struct

from spvbin.schema.faults import Guarded, schema_errors
from spvbin.schema.instructions import OPCODE_MASK, UNKNOWN_OPNAME, instruction
from spvbin.schema.operands import Schema, Word

MAGIC = 0x07230203

_HEADER = Struct(
    "magic" / Const(MAGIC, Word),
    "version" / Word,  # 0x00010300 is 1.3.
    "generator" / Default(Word, 0),
    "bound" / Word,  # Kept as read: tools may leave it larger than needed.
    "schema" / Default(Word, 0),
)
HEADER_WORDS = len(_HEADER.subcons)

header: Schema = Guarded("header", _HEADER)


def swap_bytes(data: bytes) -> bytes:
    """The same words in the other byte order. Strings are packed into words, so they turn with them."""
    words = array("I", data)
    words.byteswap()
    return words.tobytes()


class _Module(Schema):
    """`header`, `instructions`, the file's `byte_order`, and the `padding_words` of zeros at its end."""

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        with schema_errors("module"):
            data = stream.read()
            byte_order = "big" if data[:4] == MAGIC.to_bytes(4, "big") else "little"
            data = swap_bytes(data) if byte_order == "big" else data
            stream, content_end = io.BytesIO(data), len(data.rstrip(b"\0"))
            parsed: Any = Container(byte_order=byte_order, header=header.parse_stream(stream))
        parsed.instructions = ListContainer()
        widths: dict[int, int] = {}  # In words, of integer types and of their values.
        while (start := stream.tell()) < content_end:
            with schema_errors(f"word {start // 4}"):
                schema = instruction(Word.parse(data[start : start + 4]) & OPCODE_MASK)
                selector = Word.parse(data[start + 4 : start + 8]) if schema.opname == "OpSwitch" else -1
                fields = schema.parse_stream(stream, literal_words=widths.get(selector, 1))
            if fields.opname == "OpTypeInt":
                widths[fields.result] = max(-(-fields.width // 32), 1)
            elif "result" in fields and fields.get("result_type") in widths:
                widths[fields.result] = widths[fields.result_type]
            parsed.instructions.append(fields)
        with schema_errors("module"):
            parsed.padding_words = len(array("I", stream.read()))
        return parsed

    def _build(self, parsed: Mapping[str, Any], stream: Any, context: Any, path: str) -> Any:
        with schema_errors("module"):
            parts = [header.build(parsed["header"])]
            for fields in parsed["instructions"]:
                opname = fields.get("opname", UNKNOWN_OPNAME)
                parts.append(instruction(fields["opcode"] if opname == UNKNOWN_OPNAME else opname).build(fields))
            data = b"".join(parts) + bytes(4 * parsed.get("padding_words", 0))
        stream.write(swap_bytes(data) if parsed.get("byte_order") == "big" else data)
        return parsed


module: Schema = _Module()

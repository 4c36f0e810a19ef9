"""Schemas of whole instructions, and of their parts by name."""

from __future__ import annotations

import io
from collections.abc import Mapping
from functools import cache
from typing import Any

import construct
from construct import Container

from spvbin import grammar
from spvbin.errors import SpvbinError
from spvbin.schema.errors import Guarded, schema_errors
from spvbin.schema.operands import OperandStruct, RepeatedOperand, build_part, kind_schema, parse_part
from spvbin.schema.words import FIRST_WORD, MAX_WORD_COUNT, OPCODE_MASK, WORD_BYTES, Schema, Word

UNKNOWN_OPNAME = "OpUnknown"

EXTRA = RepeatedOperand(Word)


class Framed(Schema):
    """The first word, the operands, and as `extra` any words that the grammar does not account for."""

    def __init__(self, opname: str, opcode: int, operands: OperandStruct) -> None:
        super().__init__()
        self.opname = opname
        self.opcode = opcode
        self.operands = operands

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        with schema_errors(self.opname):
            first = parse_part(FIRST_WORD, stream, context, path)
            opcode, word_count = first.opcode, first.word_count
            if opcode != self.opcode or not word_count:
                raise ValueError(f"found opcode {opcode} with {word_count} words")
            body = io.BytesIO(construct.stream_read(stream, WORD_BYTES * (word_count - 1), path))
            local: dict[str, Any] = Container(context)
            fields: dict[str, Any] = Container(opname=self.opname, opcode=opcode)
            fields.update(parse_part(self.operands, body, local, path))
            if local.get("literal_words", 1) != 1:
                fields["literal_words"] = local["literal_words"]
            if extra := parse_part(EXTRA, body, local, path):
                fields["extra"] = extra
            return fields

    def _build(self, fields: Mapping[str, Any], stream: Any, context: Any, path: str) -> Any:
        with schema_errors(self.opname):
            body = io.BytesIO()
            local = Container(context, literal_words=fields.get("literal_words", context.get("literal_words", 1)))
            built = build_part(self.operands, fields, body, local, path)
            if strays := fields.keys() - built.keys() - {"opname", "opcode", "literal_words", "extra"}:
                raise ValueError(f"there is no field {min(strays)} here, only {', '.join(built) or 'extra'}")
            build_part(EXTRA, fields.get("extra"), body, local, path)
            word_count = 1 + body.tell() // WORD_BYTES
            if word_count > MAX_WORD_COUNT:
                raise ValueError(f"{word_count} words are more than the {MAX_WORD_COUNT} that an instruction holds")
            stream.write(FIRST_WORD.build({"opcode": self.opcode, "word_count": word_count}) + body.getvalue())
            return fields


def opcode_of(key: str | int) -> int:
    """A name must be in the grammar, but any number that fits is an opcode."""
    return key if isinstance(key, int) and 0 <= key <= OPCODE_MASK else grammar.instruction(key).opcode


def instruction(key: str | int) -> Framed:
    """The schema of the instruction with this name or opcode. All words of an unknown opcode are `extra`."""
    opcode = opcode_of(key)
    return _known(opcode) if grammar.core().find(opcode) else Framed(UNKNOWN_OPNAME, opcode, OperandStruct({}))


@cache
def _known(opcode: int) -> Framed:
    info = grammar.instruction(opcode)
    return Framed(info.opname, opcode, OperandStruct.of(info.operands))


def extended_instruction(import_name: str, key: str | int) -> Schema:
    """The schema of the words that `OpExtInst` calls `operands`, for one instruction of an extended set."""
    instruction_set = grammar.extended_set(import_name)
    if not instruction_set:
        raise SpvbinError(f"there is no known instruction set {import_name!r}")
    info = instruction_set.instruction(key)
    return Guarded(info.opname, OperandStruct.of(info.operands))


def operand(kind: str) -> Schema:
    """The schema of one operand of this kind, such as "IdRef", "LiteralString" or "StorageClass"."""
    return Guarded(kind, kind_schema(grammar.kind(kind)))

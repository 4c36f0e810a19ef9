"""Schemas of the operand kinds, and of a run of named operands."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import construct
from construct import Container, Float32l, ListContainer

from spvbin.grammar import Operand, OperandKind
from spvbin.schema.words import WORD_BITS, WORD_BYTES, Adapter, Schema, Word, Wrapper


class Id(Wrapper):
    """A word that names a result."""


class Callee(Wrapper):
    """A word that numbers an instruction of an extended set."""

    decided_by = "set"


class PaddedText(str):
    """A string whose last word holds something other than zeros after the terminator."""

    padding: bytes


class String(Schema):
    """UTF-8 and a NUL, padded to whole words. Other bytes survive as surrogate escapes."""

    def _parse(self, stream: Any, context: Any, path: str) -> str:
        data = bytearray()
        while 0 not in data[-WORD_BYTES:]:
            data += construct.stream_read(stream, WORD_BYTES, path)
        return self.decode(bytes(data))

    def _build(self, text: str, stream: Any, context: Any, path: str) -> Any:
        stream.write(self.encode(text))
        return text

    @staticmethod
    def ends_in(word: int) -> bool:
        return 0 in word.to_bytes(WORD_BYTES)

    @staticmethod
    def decode(data: bytes) -> str:
        content, _, padding = data.partition(b"\0")
        text = content.decode(errors="surrogateescape")
        if any(padding):
            text = PaddedText(text)
            text.padding = padding
        return text

    @staticmethod
    def encode(text: str) -> bytes:
        if not isinstance(text, str) or "\0" in text:
            raise ValueError("a string without NUL is needed")
        content = text.encode(errors="surrogateescape") + b"\0"
        return content + (text.padding if isinstance(text, PaddedText) else bytes(-len(content) % WORD_BYTES))


class TypedLiteral(Schema):
    """The bits of a number: `literal_words` words, the lowest first.

    The id in the field `decided_by` sets the width. It is the number's type, or a value of that type.
    """

    def __init__(self, decided_by: str) -> None:
        super().__init__()
        self.decided_by = decided_by
        self.to_end = decided_by == "result_type"  # A constant's value takes the rest of its instruction.

    def _parse(self, stream: Any, context: Any, path: str) -> int:
        if self.to_end:
            context.literal_words = max(_bytes_left(stream) // WORD_BYTES, 1)
        return self.decode(construct.stream_read(stream, WORD_BYTES * context.setdefault("literal_words", 1), path))

    def _build(self, bits: int, stream: Any, context: Any, path: str) -> Any:
        stream.write(self.encode(bits, context.get("literal_words", 1)))
        return bits

    @staticmethod
    def word_count(width_bits: int) -> int:
        return max(-(-width_bits // WORD_BITS), 1)

    @staticmethod
    def decode(data: bytes) -> int:
        return int.from_bytes(data, "little")

    @staticmethod
    def encode(bits: int, word_count: int) -> bytes:
        if not -(1 << WORD_BITS * word_count - 1) <= bits < 1 << WORD_BITS * word_count:
            raise ValueError(f"it needs more than literal_words={word_count}")
        return bits.to_bytes(WORD_BYTES * word_count, "little", signed=bits < 0)


class Enumerant(Adapter):
    """A value or mask of an enumerated kind. It parses to an enum, and builds from a name or number too."""

    def __init__(self, kind: OperandKind, suffix: str = "") -> None:
        super().__init__(Word)
        self.kind = kind
        self.suffix = suffix  # Tells apart the parameters of two masks in one instruction.

    def _decode(self, value: int, context: Any, path: str) -> Any:
        return self.kind.enum(value)

    def _encode(self, value: str | int, context: Any, path: str) -> int:
        return self.kind.value(value)

    def parameters(self, value: str | int) -> OperandStruct:
        """The operands that follow this value."""
        selected = self.kind.selected(self.kind.value(value))
        return OperandStruct.of(p._replace(name=p.name + self.suffix) for one in selected for p in one.parameters)


class OptionalOperand(Wrapper):
    """Present if the instruction has words left, and None otherwise."""

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        return parse_part(self.subcon, stream, context, path) if _bytes_left(stream) else None

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        return None if value is None else build_part(self.subcon, value, stream, context, path)


class RepeatedOperand(Wrapper):
    """As many as the instruction has words for. Unlike `GreedyRange` it hides no fault."""

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        values: list[Any] = ListContainer()
        while _bytes_left(stream):
            values.append(parse_part(self.subcon, stream, context, path))
        return values

    def _build(self, values: Any, stream: Any, context: Any, path: str) -> Any:
        return [build_part(self.subcon, value, stream, context, path) for value in (() if values is None else values)]


class Pair(Schema):
    """Two operands that repeat together, as a tuple."""

    def __init__(self, *subcons: Schema) -> None:
        super().__init__()
        self.subcons = subcons

    def _parse(self, stream: Any, context: Any, path: str) -> tuple[Any, ...]:
        return tuple(parse_part(subcon, stream, context, path) for subcon in self.subcons)

    def _build(self, pair: Any, stream: Any, context: Any, path: str) -> Any:
        return [build_part(part, value, stream, context, path) for part, value in zip(self.subcons, pair, strict=True)]


class OperandStruct(Schema):
    """Like a `Struct`, except that each enumerant's parameters follow it as fields of their own."""

    def __init__(self, subcons: Mapping[str, Schema]) -> None:
        super().__init__()
        self.subcons = subcons

    @classmethod
    def of(cls, operands: Iterable[Operand]) -> OperandStruct:
        subcons: dict[str, Schema] = {}
        kinds = []
        for name, kind, quantifier in operands:
            kinds.append(kind)
            repeats = kind.is_enum and kinds.count(kind) > 1
            one = Enumerant(kind, f"_{kinds.count(kind)}") if repeats else kind_schema(kind)
            subcons[name] = (
                OptionalOperand(one) if quantifier == "?" else RepeatedOperand(one) if quantifier == "*" else one
            )
        return cls(subcons)

    def _walk(self, values: Mapping[str, Any]) -> Iterator[tuple[str, Schema]]:
        for name, subcon in self.subcons.items():
            yield name, subcon
            one = subcon.subcon if isinstance(subcon, OptionalOperand) else subcon
            if isinstance(one, Enumerant) and values.get(name) is not None:
                yield from one.parameters(values[name])._walk(values)

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        values: dict[str, Any] = Container()
        for name, subcon in self._walk(values):
            values[name] = parse_part(subcon, stream, context, f"{path} -> {name}")
        return values

    def _build(self, values: Mapping[str, Any], stream: Any, context: Any, path: str) -> Any:
        built, absent = {}, None
        for name, subcon in self._walk(values):
            value, start = values.get(name), stream.tell()
            if value is None and not isinstance(subcon, OptionalOperand | RepeatedOperand):
                raise ValueError(f"the field {name} is missing")
            built[name] = build_part(subcon, value, stream, context, f"{path} -> {name}")
            if stream.tell() == start:
                absent = absent or name
            elif absent:
                raise ValueError(f"{name} cannot be given without {absent}")
        return built


_LITERALS: dict[str, Schema] = {
    "LiteralInteger": Word,
    "LiteralExtInstInteger": Callee(Word),
    "LiteralFloat": Float32l,
    "LiteralString": String(),
    "LiteralContextDependentNumber": TypedLiteral("result_type"),
}


@cache
def kind_schema(kind: OperandKind) -> Schema:
    if kind.is_enum:
        return Enumerant(kind)
    if kind.name == "PairLiteralIntegerIdRef":  # A case of OpSwitch.
        return Pair(TypedLiteral("selector"), Id(Word))
    if kind.bases:
        return Pair(*map(kind_schema, kind.bases))
    return Id(Word) if kind.category == "Id" else _LITERALS[kind.name]


# Construct's protocol for nesting one schema in another is absent from its type stubs.
def parse_part(subcon: Any, stream: Any, context: Any, path: str) -> Any:
    return subcon._parsereport(stream, context, path)


def build_part(subcon: Any, value: Any, stream: Any, context: Any, path: str) -> Any:
    return subcon._build(value, stream, context, path)


def _bytes_left(stream: io.IOBase) -> int:
    here = stream.tell()
    end = stream.seek(0, io.SEEK_END)
    stream.seek(here)
    return end - here

"""Reads numbers and `dense` lists of them."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import F64, I1, I64, IndexType, ScalarType, Type, VectorType, scalar_of
from spvbin.compiler.ir.attributes import WORD_FORMATS, Constant, Verbatim
from spvbin.compiler.ir.types import OpaqueType, TensorType
from spvbin.compiler.mlir.literals import has_numbers, index_bits, to_bits
from spvbin.errors import Location, SpvbinError, located

if TYPE_CHECKING:
    from spvbin.compiler.mlir.reader import Reader

NUMBER = re.compile(r"-?(?:0x[0-9a-fA-F]+|[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?|([eE][-+]?[0-9]))?)|(?:true|false)\b")


def number(reader: Reader, type: Type | None = None) -> Constant | Verbatim:
    """A number and, unless `type` is given, the `: type` that may follow it."""
    literal = _literal(reader)
    if literal[0] in ("true", "false"):
        type = type or I1
    elif not type:
        type = reader.type() if reader.accept(":") else F64 if "." in literal[0] else I64
    if not isinstance(type, ScalarType):
        hint = f"; write dense<{literal[0][:40]}>" if isinstance(type, VectorType | TensorType) else ""
        raise reader.error(f"a number is no value of {type}{hint}", Location(reader.source, literal.start()))
    return Constant(type, (_bits(reader, literal, type),)) if has_numbers(type) else Verbatim(literal[0], type)


def dense(reader: Reader, type: Type | None = None) -> Constant | Verbatim:
    """`dense<...>` or `dense_resource<...>` and, unless `type` is given, the `: type` that follows."""
    start, keyword = reader.location, reader.word()
    inside = reader.offset
    body = reader.balanced("<")
    if not type:
        reader.expect(":")
    type_start, type = reader.location, type or reader.type()
    if isinstance(type, OpaqueType) and type.keyword in ("vector", "tensor", "!spirv.arm.tensor"):
        return Verbatim(f"{keyword}<{body}>", type)
    shaped: Any = type  # The spirv dialect's cooperative matrices count too.
    if isinstance(type, MemRefType) or None in getattr(type, "shape", [None]):
        raise reader.error(f"dense elements need a vector or tensor type of static shape, not {type}", type_start)
    shape, end = shaped.shape, reader.offset
    blob = _resource(reader, body.strip()) if keyword == "dense_resource" else None
    if not has_numbers(shaped.element) or (keyword == "dense_resource" and blob is None):
        return Verbatim(f"{keyword}<{body}>", type)
    scalar = scalar_of(shaped.element)
    with located(start):
        if blob is not None:
            bits = _unpack(_hex_bytes(blob)[4:], scalar, prod(shape), packed=False)  # It begins with its alignment.
        else:
            reader.move_to(inside + 1)
            bits = _elements(reader, scalar, shape)
            reader.expect(">")
    reader.move_to(end)
    return Constant(type, tuple(bits[:1] if bits and bits.count(bits[0]) == len(bits) else bits))


def _literal(reader: Reader) -> re.Match[str]:
    start = reader.location
    if not (found := reader.match(NUMBER)):
        raise reader.expected("a number")
    if found[1]:
        raise reader.error("a floating-point number needs a point before its exponent, as in 1.0e-5", start)
    return found


def _bits(reader: Reader, literal: re.Match[str], scalar: ScalarType) -> int:
    try:
        return to_bits(literal[0], scalar)
    except SpvbinError as error:
        raise reader.error(str(error), Location(reader.source, literal.start())) from None


def _elements(reader: Reader, scalar: ScalarType, shape: tuple[int, ...]) -> Sequence[int]:
    if reader.peek('"'):
        return _unpack(_hex_bytes(reader.string()), scalar, prod(shape), packed=True)
    if reader.peek(">") and 0 in shape:
        return []
    bits: list[int] = []

    def item(sizes: tuple[int, ...]) -> None:
        if not sizes:
            bits.append(_bits(reader, _literal(reader), scalar))
            return
        start, count = reader.location, len(reader.enclosed("[]", lambda: item(sizes[1:])))
        if count != sizes[0]:
            raise reader.error(f"the type needs a list of {sizes[0]} here, but this one has {count}", start)

    item(shape if reader.peek("[") else ())
    return bits


def _hex_bytes(text: str) -> bytes:
    if not re.fullmatch(r"0x[0-9a-fA-F]*", text) or len(text) % 2:
        raise SpvbinError("expected 0x and then two hexadecimal digits for each byte")
    return bytes.fromhex(text[2:])


def _unpack(data: bytes, scalar: ScalarType, count: int, *, packed: bool) -> Sequence[int]:
    """Little-endian numbers, or a single one that fills the shape. `packed` booleans take a bit each."""
    if packed and scalar.width == 1:
        if data in (b"\x00", b"\xff"):
            return [data[0] & 1]
        if len(data) == -(-count // 8):
            return [data[at // 8] >> at % 8 & 1 for at in range(count)]
    size = 8 if isinstance(scalar, IndexType) else -(-scalar.width // 8)
    if len(data) not in (size, size * count):
        raise SpvbinError(f"{count} elements of {scalar} take {size * count} bytes, but there are {len(data)}")
    if scalar.width in WORD_FORMATS and not isinstance(scalar, IndexType):
        return struct.unpack(f"<{len(data) // size}{WORD_FORMATS[scalar.width]}", data)
    numbers = [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
    return [index_bits(n) if isinstance(scalar, IndexType) else n % (1 << scalar.width) for n in numbers]


def _resource(reader: Reader, name: str) -> Any:
    """The text of a blob in the metadata at the end of the file, or None if it was left out."""
    if reader.resources is None:
        metadata = reader.text.rpartition("{-#")[2]
        entries = re.findall(r'((?<![\w$.])[\w$.]++|"[^"\n]*+")\s*+:\s*+"(0x[^"]*+)"', metadata)
        reader.resources = {key.strip('"'): blob for key, blob in entries}
    return reader.resources.get(name.strip('"'))

"""Reads the types of the spirv dialect, in today's spelling and in that of its first releases."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from spvbin.abi.types import FloatType, IntegerType, Type, VectorType
from spvbin.compiler.ir import spirv_types as spirv
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.types import OpaqueType
from spvbin.compiler.mlir.reader import Reader
from spvbin.compiler.mlir.spelling import spell
from spvbin.compiler.mlir.spirv_attributes import enumerant
from spvbin.errors import SpvbinError, located
from spvbin.grammar.tables import suggestion

_STRUCT_NAME = re.compile(r"([A-Za-z_][\w$.]*)\s*(?=,\s*\()", re.ASCII)
_BARE_DIM = re.compile(r"[123]D\b")


def read(reader: Reader, mnemonic: str) -> Type:
    """What follows `!spirv.MNEMONIC`."""
    if mnemonic == "arm.tensor":
        return OpaqueType(f"!spirv.arm.tensor<{reader.balanced('<')}>")
    if mnemonic not in _RULES:
        raise SpvbinError(f"the spirv dialect has no type {mnemonic[:80]}{suggestion(mnemonic, _RULES)}")
    with reader.angled():
        return _RULES[mnemonic](reader)


def _is_scalar(type: Type) -> bool:
    if isinstance(type, FloatType):
        return type in spirv.FLOAT_ENCODINGS
    return isinstance(type, IntegerType) and type.width in (1, 8, 16, 32, 64)


def _part(reader: Reader) -> Type:
    """A type that a spirv type can hold."""
    start, type = reader.location, reader.type()
    if isinstance(type, VectorType):
        legal = type.shape in ((2,), (3,), (4,), (8,), (16,)) and _is_scalar(type.element)
    else:
        legal = _is_scalar(type) or getattr(type, "keyword", "").startswith("!spirv.")
    if not legal:
        raise reader.error(f"SPIR-V has no type {type}", start)
    return type


def _sizes(reader: Reader, count: int) -> tuple[int, ...]:
    start, shape = reader.location, reader.shape()
    if len(shape) != count or None in shape:
        raise reader.error(f"expected {' x '.join(['a size'] * count)}, then x and a type", start)
    return tuple(size or 0 for size in shape)


def _stride(reader: Reader) -> int | None:
    if reader.accept("["):
        stride = reader.integer()
        reader.expect("]")
        return stride
    if not reader.accept(","):
        return None
    reader.expect("stride", "=")
    return reader.integer()


def _next_enumerant(reader: Reader, mnemonic: str) -> Any:
    reader.expect(",")
    if mnemonic == "dim" and (found := reader.match(_BARE_DIM)):
        return f"Dim{found[0]}"
    return enumerant(reader, mnemonic)


def _matrix(reader: Reader) -> Type:
    (count,), column = _sizes(reader, 1), _part(reader)
    if not isinstance(column, VectorType):
        raise SpvbinError(f"a matrix's column is a vector, not {column}")
    return spirv.MatrixType(count, column)


def _cooperative_matrix(reader: Reader) -> Type:
    (rows, columns), element = _sizes(reader, 2), _part(reader)
    if not _is_scalar(element):
        raise SpvbinError(f"a cooperative matrix holds scalars, not {element}")
    scope, use = _next_enumerant(reader, "scope"), _next_enumerant(reader, "coop_matrix_use_khr")
    return spirv.CooperativeMatrixType((rows, columns), element, scope, use)


def _image(reader: Reader) -> Type:
    element = spirv.VOID if reader.accept("none") else _part(reader)
    return spirv.ImageType(element, *(_next_enumerant(reader, mnemonic) for mnemonic in spirv.IMAGE_ENUMS.values()))


def _sampled_image(reader: Reader) -> Type:
    if not isinstance(image := reader.type(), spirv.ImageType):
        raise SpvbinError(f"a sampled image holds an image, not {image}")
    if image.dim in ("Buffer", "SubpassData"):
        raise SpvbinError(f"a sampled image cannot have the Dim {image.dim}")
    return spirv.SampledImageType(image)


def _struct(reader: Reader) -> Type:
    if found := reader.match(_STRUCT_NAME):
        reader.expect(",")
        return _identified_struct(reader, found[1])
    if reader.peek_word() in reader.open_structs:
        struct: Type = reader.open_structs[reader.word()]
        return struct
    if reader.peek("("):
        return spirv.StructType(*_struct_body(reader))
    return spirv.StructType(() if reader.peek(">") else tuple(reader.separated(lambda: _member(reader))))


def _identified_struct(reader: Reader, name: str) -> Type:
    if name in reader.open_structs:
        raise SpvbinError(f"inside the struct {name}, write !spirv.struct<{name}> to refer to it")
    struct = reader.open_structs[name] = spirv.StructType(name=name)
    struct.define(*_struct_body(reader))
    del reader.open_structs[name]
    if _holds(struct, struct):
        raise SpvbinError(f"the struct {name} can hold a pointer to itself, but not itself")
    first: spirv.StructType = reader.structs.setdefault(name, struct)
    # While an enclosing struct is open, the two cannot be compared.
    if not reader.open_structs and first != struct:
        raise SpvbinError(f"the struct {name} is already defined as {first}")
    return first


def _holds(type: Type, struct: spirv.StructType) -> bool:
    return any(part is struct or _holds(part, struct) for part in spirv.held_types(type))


def _struct_body(reader: Reader) -> tuple[tuple[spirv.SpirvMember, ...], spirv.Decorations]:
    members = reader.enclosed("()", lambda: _member(reader))
    return tuple(members), tuple(reader.separated(lambda: _decoration(reader)) if reader.accept(",") else ())


def _member(reader: Reader) -> spirv.SpirvMember:
    type = _part(reader)
    if not reader.accept("["):
        return spirv.SpirvMember(type)
    start, offset = reader.location, reader.integer() if reader.peek_integer() else None
    more = reader.accept(",") if offset is not None else not reader.peek("]")
    member = spirv.SpirvMember(type, offset, tuple(reader.separated(lambda: _decoration(reader)) if more else ()))
    reader.expect("]")
    with located(start):
        spirv.StructType((member,))
    return member


def _decoration(reader: Reader) -> tuple[str, Any]:
    name = enumerant(reader, "decoration")
    if not reader.accept("="):
        return name, None
    value = reader.attribute()
    return name, value.value if isinstance(value, Constant) and isinstance(value.type, IntegerType) else spell(value)


_RULES: dict[str, Callable[[Reader], Type]] = {
    "array": lambda reader: spirv.ArrayType(_sizes(reader, 1)[0], _part(reader), _stride(reader)),
    "coopmatrix": _cooperative_matrix,
    "image": _image,
    "matrix": _matrix,
    "ptr": lambda reader: spirv.PointerType(_part(reader), _next_enumerant(reader, "storage_class")),
    "rtarray": lambda reader: spirv.RuntimeArrayType(_part(reader), _stride(reader)),
    "sampled_image": _sampled_image,
    "struct": _struct,
}

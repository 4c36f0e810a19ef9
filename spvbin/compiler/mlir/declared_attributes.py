"""Attributes whose kind a signature declares. They become plain Python values, and have a shorter custom form."""

from __future__ import annotations

from typing import Any

from spvbin.abi.affine import AffineMap, IntegerSet
from spvbin.abi.types import I1, I32, I64, INDEX, IndexType, IntegerType, Type, VectorType
from spvbin.compiler.ir.attributes import Constant, DialectAttribute, SymbolRef, Verbatim
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir import constants
from spvbin.compiler.mlir.literals import to_integer
from spvbin.compiler.mlir.reader import Reader
from spvbin.compiler.mlir.signatures import ArrayKind, EnumKind, Kind
from spvbin.compiler.mlir.spelling import DenseArray, commas, spell, symbol
from spvbin.errors import SpvbinError, located

DYNAMIC = -(1 << 63)
"""How the generic form spells an entry that an operand supplies."""

_MAX_SPLAT = 1 << 16
_INTEGERS = {"i32": I32, "i64": I64, "index": INDEX}
_WANTED = {"integer": "an integer of 32 bits", "symbol": "a symbol"}
_UNCHANGED: dict[str, tuple[Any, str]] = {
    "any": (object, "an attribute"),
    "bool": (bool, "true or false"),
    "constant": (Constant | Verbatim, "a constant"),
    "constants": (Constant | Verbatim, "a constant, or a list of them"),
    "dictionary": (dict, "a dictionary"),
    "map": (AffineMap, "an affine map"),
    "name": (str, "a string"),
    "path": (SymbolRef, "a symbol"),
    "set": (IntegerSet, "an affine set"),
    "string": (str, "a string"),
    "type": (Type, "a type"),
    "unit": (bool, "no value"),
}


def convert(kind: Kind, value: Any) -> Any:
    """The value that an attribute, as `Reader.attribute` gives it, has under `kind`."""
    match kind, value:
        case EnumKind(), _:
            return _enumerant(kind, value)
        case ArrayKind(), _:
            return _array(kind, value)
        case "i32" | "i64" | "index", Constant(IntegerType() | IndexType() as type, (bits,)):
            if type == _INTEGERS[kind]:
                return to_integer(bits, type)
        case "integer", Constant(IntegerType()) if -(1 << 31) <= value.value < 1 << 32:
            return Constant.of(value.value, I32).value
        case "constant" | "constants", bool():
            return Constant(I1, (int(value),))
        case "constants", tuple() if value.__class__ is tuple:
            return tuple(convert(kind, item) for item in value)
        case "bool", Constant(IntegerType(1), (bits,)):
            return bool(bits)
        case "symbol", SymbolRef((name,)):
            return name
        case _ if kind in _UNCHANGED and isinstance(value, _UNCHANGED[kind][0]):
            return value
    wanted = _UNCHANGED[kind][1] if kind in _UNCHANGED else _WANTED.get(str(kind), f"an {kind}")
    raise _mismatch(wanted, value)


def _mismatch(wanted: str, value: Any) -> SpvbinError:
    return SpvbinError(f"expected {wanted}, found {spell(value)[:80]}")


def _enumerant(enum: EnumKind, value: Any) -> Any:
    dialect, _, mnemonic = enum.name.partition(".")
    match value:
        case str():
            return enum.parse(value)
        case DialectAttribute(enum.name, body):
            return enum.parse(body)
        case DialectAttribute(name, body) if name == dialect and body.split()[:1] == [mnemonic]:
            return enum.parse(body.removeprefix(mnemonic))
        case Constant(type, (number,)) if str(type) == enum.storage:
            return enum.of_number(number)
    raise _mismatch(f"a value of {enum.name}", value)


def _array(kind: ArrayKind, value: Any) -> tuple[Any, ...]:
    match kind.storage, value:
        case "elements", Constant(VectorType((size,), IntegerType()) | TensorType((size,), IntegerType()), bits):
            if size is not None and size <= max(len(bits), _MAX_SPLAT):
                return tuple(value.values * (size if len(bits) == 1 else 1))
        case "dense", DenseArray() if value.element == kind.element:
            return tuple(None if item == DYNAMIC else item for item in value)
        case "array", tuple() if value.__class__ is tuple:
            return tuple(convert(kind.element, item) for item in value)
    wanted = {"array": "a list", "dense": f"array<{kind.element}: ...>", "elements": "a dense vector of integers"}
    raise _mismatch(wanted[kind.storage], value)


def spell_generic(kind: Kind, value: Any) -> str:
    """The inverse of `convert`: an attribute as a dictionary holds it."""
    match kind:
        case EnumKind(storage="brackets"):
            return f"#{kind.name}<{kind.spell(value)}>"
        case EnumKind(storage="bare"):
            return f"#{kind.name.replace('.', '<')} {kind.spell(value)}>"
        case EnumKind():
            return f"{kind.number(value)} : {kind.storage}"
        case ArrayKind("array", element):
            return f"[{commas(spell_generic(element, item) for item in value)}]"
        case ArrayKind("elements", element):
            return f"dense<[{commas(value)}]> : tensor<{len(value)}x{element}>"
        case ArrayKind(_, element):
            return spell(DenseArray.of((DYNAMIC if item is None else item for item in value), str(element)))
        case "i32" | "integer" | "index":
            return f"{value} : {_INTEGERS.get(kind, I32)}"
    return symbol(value) if kind == "symbol" else spell(value)


def custom_form_starts(reader: Reader, kind: Kind) -> bool:
    """Whether the custom form of an optional attribute comes next."""
    match kind:
        case EnumKind(storage="brackets"):
            return reader.peek("<") or reader.peek("#")
        case EnumKind():
            return reader.peek_word() in kind.cases
        case ArrayKind():
            return reader.peek("[")
    return reader.peek({"name": "@", "string": '"'}.get(kind, "#"))


def read_custom(reader: Reader, kind: Kind) -> Any:
    """An attribute as an assembly format has it, without what its kind already tells."""
    with located(reader.location):
        match kind:
            case EnumKind() if reader.peek("<"):
                return kind.parse(reader.balanced("<"))
            case EnumKind() if kind.storage != "brackets" and not reader.peek("#"):
                return kind.parse(reader.name(f"one of {commas(kind.cases)}"))
            case ArrayKind("dense", element) if reader.peek("["):
                return tuple(reader.enclosed("[]", lambda: read_custom(reader, element)))
            case "i32" | "i64" | "index" if not reader.peek("#"):
                stored = "i32" if kind == "i32" else "i64"
                return convert(stored, constants.number(reader, _INTEGERS[stored]))
            case "name":
                return reader.symbol()
        return convert(kind, reader.attribute())


def spell_custom(kind: Kind, value: Any) -> str:
    match kind:
        case EnumKind():
            return f"<{kind.spell(value)}>" if kind.storage == "brackets" else kind.spell(value)
        case ArrayKind("dense"):
            return f"[{commas(value)}]"
        case "name":
            return symbol(value)
    return str(value) if kind in (*_INTEGERS, "integer") else spell_generic(kind, value)

"""The text of names, and of attributes for which no kind is declared."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

from spvbin.abi.affine import AffineMap, IntegerSet
from spvbin.abi.memref import Strided
from spvbin.abi.types import I1, INDEX, ScalarType, scalar_of
from spvbin.compiler.ir.attributes import WORD_FORMATS, Constant, DialectAttribute, SymbolRef, Verbatim
from spvbin.compiler.mlir.literals import identifier, quote, spell_bits

_MAX_LISTED = 100
"""A longer constant is written in hexadecimal, as MLIR does."""


class DenseArray(tuple[int, ...]):
    """`array<i32: 1, 2>`: a tuple that remembers how it was spelled."""

    element = "i32"

    @staticmethod
    def of(numbers: Iterable[int], element: str) -> DenseArray:
        array = DenseArray(numbers)
        array.element = element
        return array


class UniqueNames:
    """Hands out names, each only once."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._counts[name] = 0
        return name


def spell(value: Any) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case str():
            return quote(value)
        case Constant(type):
            return spell_numbers(value) + ("" if type == I1 else f" : {type}")
        case SymbolRef(path):
            return "::".join(map(symbol, path))
        case DialectAttribute(name, body, fields):
            return f"#{name}<{body}>" if body or fields is not None else f"#{name}"
        case Verbatim(text, type):
            return f"{text} : {type}" if type else text
        case AffineMap():
            return f"affine_map<{value}>"
        case IntegerSet():
            return f"affine_set<{value}>"
        case dict():
            return dictionary({name: None if item is True else spell(item) for name, item in value.items()})
        case Strided():
            return str(value)
        case DenseArray():
            return f"array<{value.element}{': ' * bool(value)}{commas(value)}>"
        case tuple():
            return f"[{commas(map(spell, value))}]"
    return str(value)


def spell_numbers(constant: Constant) -> str:
    """A constant without its type."""
    if isinstance(constant.type, ScalarType):
        return spell_bits(constant.bits[0], constant.type)
    shaped: Any = constant.type
    scalar = scalar_of(shaped.element)
    if len(constant.bits) > _MAX_LISTED and scalar.width in WORD_FORMATS and scalar != INDEX:
        return f'dense<"0x{constant.data.hex().upper()}">'
    items = [spell_bits(bits, scalar) for bits in constant.bits]
    if len(items) == prod(shaped.shape) > 1:
        for size in reversed(shaped.shape):
            items = [f"[{commas(items[start : start + size])}]" for start in range(0, len(items), size)]
    return f"dense<{commas(items)}>"


def dictionary(spelled: Mapping[str, str | None]) -> str:
    """None stands for a unit attribute."""
    entries = (identifier(name) + (f" = {text}" if text else "") for name, text in sorted(spelled.items()))
    return f"{{{commas(entries)}}}"


def symbol(name: str) -> str:
    return f"@{identifier(name)}"


def commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))

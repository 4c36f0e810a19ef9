"""Attributes. Wherever an operation's signature says what kind one is, it is a plain Python value.

| In MLIR | Here |
| --- | --- |
| an integer of a fixed type (`step`, `alignment`) | `int` |
| a boolean or unit attribute | `True`; an absent one has no key |
| a string, a flat symbol (`callee`), or an enumerant (`"slt"`, `"x"`, `"add"`) | `str` |
| flags (`fastmath`, `overflowFlags`) | `frozenset[str]`, with `fast` spelled out; no key when empty |
| any array, dense or not | `tuple`, with None for a dynamic entry |
| a dictionary | `dict` |
| a type, an affine map, an integer set | `Type`, `AffineMap`, `IntegerSet` |
| a constant of any type (`value`), or a number where no kind is declared | `Constant` |
| a nested symbol, or a symbol where no kind is declared | `SymbolRef` |
| an attribute of a dialect that is no enumerant | `DialectAttribute` |
| anything else, such as a location or a complex number | `Verbatim` |
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from spvbin.abi.types import FloatType, ScalarType, Type, scalar_of
from spvbin.errors import SpvbinError

WORD_FORMATS = {8: "B", 16: "H", 32: "I", 64: "Q"}
"""The letters of `struct` for unsigned numbers, by width."""
REASSOC = frozenset({"reassoc"})
"""The `fastmath` of an update whose order is free."""

_FLOAT_FORMATS = {"f16": "<e", "f32": "<f", "f64": "<d"}


@dataclass(frozen=True)
class Constant:
    """A number, or the numbers of a vector or tensor in row-major order; a single one fills the shape.

    They are kept as unsigned bit patterns, so that -0.0 is not 0.0 and a NaN equals itself.
    """

    type: Type
    bits: tuple[int, ...]

    @staticmethod
    def of(numbers: float | Iterable[float], type: Type) -> Constant:
        """Integers wrap around, and floats round to nearest."""
        scalar = _scalar(type)
        bits = tuple(encode(n, scalar) for n in (numbers if isinstance(numbers, Iterable) else [numbers]))
        return Constant(type, bits[:1] if len(set(bits)) == 1 else bits)

    @property
    def values(self) -> tuple[Any, ...]:
        """As Python numbers. Signless integers read as signed, except that `i1` is 0 or 1."""
        scalar = _scalar(self.type)
        return tuple(decode(bits, scalar) for bits in self.bits)

    @cached_property
    def value(self) -> Any:
        """The one number of a scalar or a splat, and otherwise None."""
        return self.values[0] if len(self.bits) == 1 else None

    @property
    def data(self) -> bytes:
        """`bits` as little-endian bytes, for a width among `WORD_FORMATS`. A splat stays one number."""
        return struct.pack(f"<{len(self.bits)}{WORD_FORMATS[_scalar(self.type).width]}", *self.bits)


@dataclass(frozen=True)
class SymbolRef:
    """`@outer::@inner`."""

    path: tuple[str, ...]


@dataclass(frozen=True)
class DialectAttribute:
    """`#name<body>`. Those that the compiler looks into have `fields`, which `mlir.spirv_attributes` lists."""

    name: str
    body: str
    fields: Any = None


class Verbatim(NamedTuple):
    """An attribute that the compiler never looks into."""

    text: str
    type: Type | None = None


def encode(number: Any, scalar: ScalarType) -> int:
    if not isinstance(scalar, FloatType):
        return int(number) & ((1 << scalar.width) - 1)
    try:
        packed = struct.pack(_float_format(scalar), number)
    except (OverflowError, struct.error):
        packed = struct.pack(_float_format(scalar), math.inf if number > 0 else -math.inf)
    return int.from_bytes(packed, "little")


def decode(bits: int, scalar: ScalarType) -> Any:
    if isinstance(scalar, FloatType):
        return struct.unpack(_float_format(scalar), bits.to_bytes(scalar.width // 8, "little"))[0]
    return signed(bits, scalar.width) if scalar.sign != "u" and scalar.width > 1 else bits


def signed(bits: int, width: int) -> int:
    return bits - (bits << 1 & 1 << width)


def _scalar(type: Type) -> ScalarType:
    return scalar_of(getattr(type, "element", type))


def _float_format(scalar: FloatType) -> str:
    if scalar.name not in _FLOAT_FORMATS:
        raise SpvbinError(f"{scalar} is not supported; kernels have f16, f32 and f64")
    return _FLOAT_FORMATS[scalar.name]

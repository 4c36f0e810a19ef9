"""Scalar types, and the bits in which their literals are stored."""

from __future__ import annotations

import math
from typing import NamedTuple

from spvbin.errors import SpvbinError
from spvbin.schema.operands import TypedLiteral
from spvbin.schema.words import WORD_BITS

MAX_INTEGER_BITS = 4096


class FloatFormat(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True  # Without it the top exponent holds numbers, and NaN only when all bits are set.

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def sign_bit(self) -> int:
        return 1 << self.exponent_bits + self.fraction_bits

    @property
    def overflow_bits(self) -> int:
        """The least magnitude that is not a finite number."""
        return self.sign_bit - (1 << self.fraction_bits if self.has_infinity else 1)

    def decode(self, bits: int) -> float:
        sign, magnitude = -1.0 if bits & self.sign_bit else 1.0, bits & self.sign_bit - 1
        if magnitude >= self.overflow_bits:
            return math.copysign(math.inf if magnitude == self.overflow_bits and self.has_infinity else math.nan, sign)
        exponent = max(magnitude >> self.fraction_bits, 1)
        significand = magnitude - (exponent - 1 << self.fraction_bits)
        return sign * math.ldexp(significand, exponent - self.bias - self.fraction_bits)

    def round(self, numerator: int, denominator: int, *, truncate: bool = False) -> int:
        """The magnitude bits nearest to a ratio, ties to even. They reach `overflow_bits` if it is too large."""
        if not numerator:
            return 0
        exponent = numerator.bit_length() - denominator.bit_length()
        exponent -= numerator << max(-exponent, 0) < denominator << max(exponent, 0)
        exponent = max(exponent, 1 - self.bias)
        shift = self.fraction_bits - exponent
        denominator <<= max(-shift, 0)
        significand, rest = divmod(numerator << max(shift, 0), denominator)
        if not truncate and 2 * rest + (significand & 1) > denominator:
            significand += 1
        return min((exponent + self.bias - 1 << self.fraction_bits) + significand, self.overflow_bits)

    def encode(self, value: float) -> int:
        sign = self.sign_bit if value < 0 or (not value > 0 and math.copysign(1, value) < 0) else 0
        if value != value:
            return sign | self.overflow_bits | 1 << self.fraction_bits - 1
        infinite = abs(value) == math.inf
        magnitude = self.overflow_bits if infinite else self.round(*abs(value).as_integer_ratio())
        if magnitude == self.overflow_bits and not (infinite and self.has_infinity):
            raise OverflowError
        return sign | magnitude


_FLOAT_FORMATS = {
    (16, None): FloatFormat(5, 10),
    (32, None): FloatFormat(8, 23),
    (64, None): FloatFormat(11, 52),
    (16, "BFloat16KHR"): FloatFormat(8, 7),
    (8, "Float8E4M3EXT"): FloatFormat(4, 3, has_infinity=False),
    (8, "Float8E5M2EXT"): FloatFormat(5, 2),
}


class NumberType(NamedTuple):
    """What an OpTypeInt or OpTypeFloat declares."""

    kind: str  # "int", "uint" or "float".
    width: int
    encoding: str | None = None  # The name of an FPEncoding.

    def __str__(self) -> str:
        return self.encoding or f"{self.kind}{self.width}"

    @property
    def literal_words(self) -> int:
        return TypedLiteral.word_count(self.width)

    @property
    def literal_bits(self) -> int:
        return WORD_BITS * self.literal_words

    @property
    def float_format(self) -> FloatFormat | None:
        return _FLOAT_FORMATS.get((self.width, self.encoding)) if self.kind == "float" else None

    @property
    def is_supported(self) -> bool:
        return bool(self.float_format) if self.kind == "float" else 0 < self.width <= MAX_INTEGER_BITS

    def decode(self, bits: int) -> int | float:
        """The number that a literal's bits stand for."""
        self._check_supported()
        if layout := self.float_format:
            return layout.decode(bits)
        bits &= (1 << self.width) - 1
        return bits - (1 << self.width) if self.kind == "int" and bits >> self.width - 1 else bits

    def encode(self, value: int | float) -> int:
        """The bits of a literal. Floats round to nearest, and narrow signed integers extend their sign."""
        self._check_supported()
        try:
            if layout := self.float_format:
                return layout.encode(value if isinstance(value, int) else float(value))
            bits = int(value) & (1 << self.literal_bits) - 1
            if self.decode(bits) == value:
                return bits
        except (OverflowError, TypeError, ValueError):
            pass
        raise SpvbinError(f"{self} cannot hold {value!r}")

    def _check_supported(self) -> None:
        if not self.is_supported:
            raise SpvbinError(f"numbers of type {self} are not supported")

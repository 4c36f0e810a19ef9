"""Numbers and strings as assembly text spells them, in both directions."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from struct import Struct

from spvbin.schema.numbers import FloatFormat, NumberType

WORD = NumberType("uint", 32)
FLOAT = NumberType("float", 32)

MAX_NUMBER_CHARACTERS = 4000

_DOUBLE = Struct("<d")
_DECIMAL_FORMATS = {32: ("%.9g", Struct("<f")), 64: ("%.17g", _DOUBLE)}
_SINGLE = FloatFormat(8, 23)

_INTEGER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]*))")
_DECIMAL_FLOAT = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_HEX_FLOAT = re.compile(r"[-+]?0[xX]([0-9a-fA-F]*)(?:\.([0-9a-fA-F]*))?p([-+]?[0-9]+)")


def format_string(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')


def parse_string(token: str) -> str:
    """A backslash makes the next character literal; there are no other escapes."""
    return re.sub(r"(?s)\\(.)", r"\1", token[1:-1]) if "\\" in token else token[1:-1]


def format_numbers(number: NumberType, column: Iterable[int]) -> list[str]:
    """Stray high bits show in an integer and are dropped from a float, as spirv-dis has it."""
    layout = number.float_format
    if not layout:
        sign = 1 << number.literal_bits - 1 if number.kind == "int" else 0
        return [str((bits ^ sign) - sign) for bits in column]
    if number.width not in _DECIMAL_FORMATS:
        return [_format_hex_float(layout, bits) for bits in column]
    spelling, codec = _DECIMAL_FORMATS[number.width]
    mask, normal = layout.sign_bit - 1, range(1 << layout.fraction_bits, layout.overflow_bits)
    return [
        spelling % codec.unpack(bits.to_bytes(codec.size, "little"))
        if bits & mask in normal or not bits & mask
        else _format_hex_float(layout, bits)
        for bits in column
    ]


def _format_hex_float(layout: FloatFormat, bits: int) -> str:
    """Infinities and NaNs are written as if the top exponent were like any other."""
    sign, magnitude = "-" if bits & layout.sign_bit else "", bits & layout.sign_bit - 1
    if not magnitude:
        return f"{sign}0x0p+0"
    exponent, fraction = divmod(magnitude, 1 << layout.fraction_bits)
    if not exponent:
        shift = layout.fraction_bits + 1 - fraction.bit_length()
        exponent, fraction = 1 - shift, (fraction << shift) - (1 << layout.fraction_bits)
    digit_count = -(-layout.fraction_bits // 4)
    digits = f".{fraction << 4 * digit_count - layout.fraction_bits:0{digit_count}x}".rstrip("0").rstrip(".")
    return f"{sign}0x1{digits}p{exponent - layout.bias:+}"


def survives_as_text(number: NumberType, bits: int) -> bool:
    return not bits >> number.width if number.float_format else number.encode(number.decode(bits)) == bits


def parse_number(number: NumberType, token: str) -> int:
    """The bits of a literal. Raises ValueError with the reason."""
    if len(token) > MAX_NUMBER_CHARACTERS:
        raise ValueError(f"a number has at most {MAX_NUMBER_CHARACTERS} characters")
    if layout := number.float_format:
        return _parse_float(number, layout, token)
    if not number.is_supported:
        raise ValueError(f"a {number} can only be written as raw words, such as !0x1")
    return _parse_integer(number, token)


def _parse_integer(number: NumberType, token: str) -> int:
    if not (found := _INTEGER.fullmatch(token)):
        raise ValueError(f"expected an integer, found {token:.40}")
    sign, hexadecimal, octal, decimal = found.groups()
    value = int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else int(decimal)
    if not sign and not value >> number.width - 1:
        return value
    if sign == "-":
        value = -value
    elif hexadecimal and not sign and not value >> number.width:
        value = int(number.decode(value))  # Hex spells bits, so it may set the sign.
    if number.decode(value) != value or (sign == "-" and number.kind == "uint"):
        raise ValueError(f"{token:.40} does not fit in {number}")
    return value & (1 << number.literal_bits) - 1


def _parse_float(number: NumberType, layout: FloatFormat, token: str) -> int:
    if found := _HEX_FLOAT.fullmatch(token):
        whole, fraction, exponent = found.groups("")
        magnitude = _truncate(layout, int(f"0{whole}{fraction}", 16), int(exponent) - 4 * len(fraction))
    elif _DECIMAL_FLOAT.fullmatch(token):
        magnitude = _round_decimal(layout, token.lstrip("+-"))
        if magnitude == layout.overflow_bits:
            raise ValueError(f"{token:.40} does not fit in {number}")
    else:
        raise ValueError(f"expected a float such as 1.5 or 0x1.8p+0, found {token:.40}")
    return magnitude | (layout.sign_bit if token[0] == "-" else 0)


def _truncate(layout: FloatFormat, significand: int, scale: int) -> int:
    """The magnitude of significand * 2**scale, toward zero. Past the top exponent only that exponent is kept."""
    if not significand:
        return 0
    exponent = max(significand.bit_length() - 1 + scale, 1 - layout.bias)
    if exponent > layout.bias + 1:
        return layout.sign_bit - (1 << layout.fraction_bits)
    shift = exponent - layout.fraction_bits - scale
    kept = significand >> min(shift, significand.bit_length()) if shift > 0 else significand << -shift
    return (exponent + layout.bias - 1 << layout.fraction_bits) + kept


def _round_decimal(layout: FloatFormat, digits: str) -> int:
    """Rounded once to 32 or 64 bits; a narrower format then truncates the 32-bit value."""
    value = float(digits)
    double = int.from_bytes(_DOUBLE.pack(value), "little")
    if layout.fraction_bits > _SINGLE.fraction_bits:
        return double
    if value == math.inf:
        return layout.overflow_bits
    # Rounding twice goes wrong only if the first lands on a tie of the second, and a tie has few bits.
    exact = value if double & 0xFFFFFFF or not value else Decimal(digits)
    single = _SINGLE.round(*exact.as_integer_ratio())
    if layout == _SINGLE:
        return single
    if single == _SINGLE.overflow_bits:
        return layout.overflow_bits
    value = _SINGLE.decode(single)
    if not layout.has_infinity and value > layout.decode(layout.overflow_bits - 1):
        return layout.overflow_bits
    return layout.round(*value.as_integer_ratio(), truncate=True)

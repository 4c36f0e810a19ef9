"""Numbers and strings as assembly text spells them, in both directions."""

from __future__ import annotations

import math
import re

from spvbin.errors import warn
from spvbin.module.numbers import FloatFormat, NumberType

WORD = NumberType("uint", 32)
FLOAT = NumberType("float", 32)

MAX_NUMBER_CHARACTERS = 4000

_DECIMAL_DIGITS = {32: 9, 64: 17}

# Left to `re` to compile and cache, since the disassembler never needs them.
_INTEGER = r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]*))"
_DECIMAL_FLOAT = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_HEX_FLOAT = r"[-+]?0[xX]([0-9a-fA-F]*)(?:\.([0-9a-fA-F]*))?[pP]([-+]?[0-9]+)"


def format_string(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')


def parse_string(token: str) -> str:
    """A backslash makes the next character literal; there are no other escapes."""
    return re.sub(r"(?s)\\(.)", r"\1", token[1:-1]) if "\\" in token else token[1:-1]


def format_number(number: NumberType, bits: int) -> str:
    """Stray high bits show in an integer and are dropped from a float, as spirv-dis has it."""
    layout = number.float_format
    if not layout:
        word_bits = 32 * number.literal_words
        return str(bits - (1 << word_bits) if number.kind == "int" and bits >> word_bits - 1 else bits)
    magnitude = bits & layout.sign_bit - 1
    ordinary = not magnitude or 1 << layout.fraction_bits <= magnitude < layout.overflow_bits
    if ordinary and number.width in _DECIMAL_DIGITS:
        return f"{layout.decode(bits):.{_DECIMAL_DIGITS[number.width]}g}"
    return ("-" if bits & layout.sign_bit else "") + _format_hex_float(layout, magnitude)


def _format_hex_float(layout: FloatFormat, magnitude: int) -> str:
    """Infinities and NaNs are written as if the top exponent were like any other."""
    if not magnitude:
        return "0x0p+0"
    exponent, fraction = divmod(magnitude, 1 << layout.fraction_bits)
    if not exponent:
        shift = layout.fraction_bits + 1 - fraction.bit_length()
        exponent, fraction = 1 - shift, (fraction << shift) - (1 << layout.fraction_bits)
    digit_count = -(-layout.fraction_bits // 4)
    digits = f".{fraction << 4 * digit_count - layout.fraction_bits:0{digit_count}x}".rstrip("0").rstrip(".")
    return f"0x1{digits}p{exponent - layout.bias:+}"


def survives_as_text(number: NumberType, bits: int) -> bool:
    return not bits >> number.width if number.float_format else number.encode(number.decode(bits)) == bits


def parse_number(number: NumberType, token: str) -> int:
    """The bits of a literal. Raises ValueError with the reason."""
    if len(token) > MAX_NUMBER_CHARACTERS:
        raise ValueError(f"a number has at most {MAX_NUMBER_CHARACTERS} characters")
    if not number.is_supported:
        raise ValueError(f"a {number} can only be written as raw words, such as !0x1")
    layout = number.float_format
    return _parse_float(number, layout, token) if layout else _parse_integer(number, token)


def _parse_integer(number: NumberType, token: str) -> int:
    if not (found := re.fullmatch(_INTEGER, token)):
        raise ValueError(f"expected an integer, found {token:.40}")
    sign, hexadecimal, octal, decimal = found.groups()
    value = int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else int(decimal)
    if sign == "-":
        value = -value
    elif hexadecimal and not sign and not value >> number.width:
        value = int(number.decode(value))  # Hex spells bits, so it may set the sign.
    if number.decode(value) != value or (sign == "-" and number.kind == "uint"):
        raise ValueError(f"{token:.40} does not fit in {number}")
    return value & (1 << 32 * number.literal_words) - 1


def _parse_float(number: NumberType, layout: FloatFormat, token: str) -> int:
    if found := re.fullmatch(_HEX_FLOAT, token):
        whole, fraction, exponent = found.groups("")
        magnitude = _truncate(layout, int(f"0{whole}{fraction}", 16), int(exponent) - 4 * len(fraction))
    elif re.fullmatch(_DECIMAL_FLOAT, token):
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
    from decimal import Decimal

    rough = float(digits)
    if rough in (0, math.inf):  # Spare exact arithmetic an exponent of any size.
        return layout.overflow_bits if rough else 0
    single = FloatFormat(8, 23)
    wide = layout if layout.fraction_bits >= single.fraction_bits else single
    magnitude = wide.round(*Decimal(digits).as_integer_ratio())
    if wide is layout:
        return magnitude
    if magnitude == wide.overflow_bits:
        return layout.overflow_bits
    value = wide.decode(magnitude)
    if not layout.has_infinity and value >= 2 << layout.bias:
        return _saturate(layout, value)
    return layout.round(*value.as_integer_ratio(), truncate=True)


def _saturate(layout: FloatFormat, value: float) -> int:
    """spirv-as takes every decimal number with the top exponent of such a format for its greatest."""
    greatest = layout.decode(layout.overflow_bits - 1)
    if value < greatest:
        warn(f"{value:g} becomes {greatest:g}, as in spirv-as; write it as a hex float to keep it")
    return layout.overflow_bits - (value <= greatest)

"""Strings and numbers, to and from their spelling."""

from __future__ import annotations

import math
import re

from spvbin.abi.types import FloatType, IndexType, IntegerType, ScalarType, Type
from spvbin.compiler.ir.attributes import signed
from spvbin.errors import SpvbinError
from spvbin.schema.numbers import FloatFormat

MAX_DIGITS = 1200
"""Enough for any f64 written out in full."""

_FLOATS = {
    "f16": FloatFormat(5, 10),
    "bf16": FloatFormat(8, 7),
    "f32": FloatFormat(8, 23),
    "f64": FloatFormat(11, 52),
}
_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


def unescape(body: str) -> str:
    """The string between two quotes. Its escapes stand for bytes of UTF-8."""

    def replace(found: re.Match[bytes]) -> bytes:
        if len(found[1]) == 2:
            return bytes([int(found[1], 16)])
        if found[1] not in _ESCAPES:
            raise SpvbinError('a string has only the escapes \\n, \\t, \\", \\\\ and two hex digits')
        return _ESCAPES[found[1]]

    try:
        data = body.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise SpvbinError("this string holds a lone surrogate, which is no character") from None
    return re.sub(rb"\\([0-9a-fA-F]{2}|.)", replace, data).decode(errors="surrogateescape") if "\\" in body else body


def quote(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    body = "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in data)
    return f'"{body}"'


def identifier(name: str) -> str:
    """A symbol's or an attribute's name, quoted only if it must be."""
    return name if re.fullmatch(r"[A-Za-z_][\w$.]*", name, re.ASCII) else quote(name)


def has_numbers(type: Type) -> bool:
    """Whether a `Constant` can hold numbers of this type."""
    if isinstance(type, FloatType):
        return type.name in _FLOATS
    return isinstance(type, ScalarType) and 0 < type.width <= 1024


def to_bits(text: str, scalar: ScalarType) -> int:
    """The bits of a literal: an integer, a decimal fraction, `true` or `false`."""
    if len(text) > MAX_DIGITS:
        raise SpvbinError(f"a number has at most {MAX_DIGITS} digits")
    if text in ("true", "false"):
        if scalar.width != 1:
            raise SpvbinError(f"{text} is a value of i1, not of {scalar}")
        return int(text == "true")
    if isinstance(scalar, FloatType):
        return _float_bits(text, scalar)
    if "." in text:
        raise SpvbinError(f"{text} is not an integer, so it is no value of {scalar}")
    number = int(text, 16 if "x" in text else 10)
    width = 64 if isinstance(scalar, IndexType) else scalar.width
    low, high = (0 if scalar.sign == "u" else -(1 << width - 1)), 1 << width - (scalar.sign == "s")
    if not low <= number < high:
        raise SpvbinError(f"{text[:40]} does not fit in {scalar}")
    return index_bits(number) if isinstance(scalar, IndexType) else number % (1 << width)


def index_bits(number: int) -> int:
    """A kernel's index has 32 bits. Host code may name a wider one, which keeps all 64 for the verifier to see."""
    number = signed(number % (1 << 64), 64)
    return number % (1 << 32) if -(1 << 31) <= number < 1 << 31 else number % (1 << 64)


def to_integer(bits: int, scalar: IntegerType | IndexType) -> int:
    width = 64 if isinstance(scalar, IndexType) and bits >> 32 else scalar.width
    return signed(bits, width) if scalar.sign != "u" and width > 1 else bits


def _float_bits(text: str, scalar: FloatType) -> int:
    if "x" in text:
        if text[0] == "-" or int(text, 16) >> scalar.width:
            raise SpvbinError(f"a hexadecimal {scalar} is its {scalar.width} bits, without a sign")
        return int(text, 16)
    if "." not in text:
        raise SpvbinError(f"{text[:40]} is an integer; write {text[:40]}.0 for an {scalar}")
    layout = _FLOATS[scalar.name]
    mantissa, _, exponent = text.lower().lstrip("-").partition("e")
    whole, _, fraction = mantissa.partition(".")
    # Beyond these powers every number is zero or infinite.
    power = max(-2 * MAX_DIGITS, min(int(exponent or 0) - len(fraction), MAX_DIGITS))
    magnitude = layout.round(int(whole + fraction) * 10 ** max(power, 0), 10 ** max(-power, 0))
    return magnitude | (layout.sign_bit if text[0] == "-" else 0)


def spell_bits(bits: int, scalar: ScalarType) -> str:
    """A literal that reads back as these bits. A float gets as few digits as will do."""
    if not isinstance(scalar, FloatType):
        boolean = scalar.width == 1 and not scalar.sign
        return ("true" if bits else "false") if boolean else str(to_integer(bits, scalar))
    number = _FLOATS[scalar.name].decode(bits)
    if not math.isfinite(number):
        return f"0x{bits:0{scalar.width // 4}X}"
    spellings = (_with_point(repr(float(f"{number:.{digits}e}"))) for digits in range(17))
    return next(text for text in spellings if "inf" not in text and _float_bits(text, scalar) == bits)


def _with_point(text: str) -> str:
    return text if "." in text else text.replace("e", ".0e")

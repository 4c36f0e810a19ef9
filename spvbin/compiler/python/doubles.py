"""Transcendental functions of doubles, which Vulkan lacks and NumPy's default dtype needs.

Each function in `FORMULAS` is translated in place of the `math` operation of its name, with no operation fused or
reordered. All reduce their argument to a short interval, and sum a Taylor series there.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np


def _pieces(digits: str, bits: int, count: int) -> tuple[float, ...]:
    """A constant as a sum. All but the last term have few enough bits to be multiplied by an integer exactly."""
    rest, pieces = Fraction(digits), []
    for at in range(1, count):
        pieces.append(math.floor(rest * 2 ** (bits * at)) / 2 ** (bits * at))
        rest -= Fraction(pieces[-1])
    return *pieces, float(rest)


_LN2 = _pieces("0.69314718055994530941723212145817656807550013436026", 32, 2)
_HALF_PI = _pieces("1.57079632679489661923132169163975144209858469968755", 21, 4)

# Coefficients, from the highest power down.
_EXPM1 = tuple(1 / math.factorial(n) for n in range(14, 1, -1))
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COS = tuple((-1) ** n / math.factorial(2 * n) for n in range(9, 0, -1))
_ATANH = tuple(1 / (2 * n + 1) for n in range(12, 0, -1))


def _polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def _power_of_two(exponent: Any) -> float:
    return float((np.int64(exponent + 1023) << 52).view(np.float64))


def _small_expm1(x: float) -> float:
    return x + x * x * _polynomial(x, _EXPM1)


def _scaled_exp(small: float, twos: float) -> float:
    """In two steps, so that the result may be subnormal or infinite."""
    whole = np.int32(twos)
    return (1 + _small_expm1(small)) * _power_of_two(whole >> 1) * _power_of_two(whole - (whole >> 1))


def exp(x: float) -> float:
    x = min(max(x, -750.0), 750.0)
    twos = float(np.rint(x / math.log(2)))
    return _scaled_exp(x - twos * _LN2[0] - twos * _LN2[1], twos)


def exp2(x: float) -> float:
    x = min(max(x, -1100.0), 1100.0)
    twos = float(np.rint(x))
    return _scaled_exp((x - twos) * math.log(2), twos)


def expm1(x: float) -> float:
    return _small_expm1(x) if abs(x) < 0.35 else exp(x) - 1


def _split_logarithm(x: float) -> tuple[float, float]:
    """A whole power of two, and the natural logarithm of the factor that is left."""
    tiny = x < 2.0**-1000
    bits = np.float64(x * 2.0**64 if tiny else x).view(np.int64)
    twos = (bits - np.float64(math.sqrt(0.5)).view(np.int64)) >> 52
    above_one = float((bits - (twos << 52)).view(np.float64)) - 1
    ratio = above_one / (above_one + 2)
    tail = 2 * ratio * ratio * _polynomial(ratio * ratio, _ATANH)
    special = -math.inf if x == 0 else x if x > 0 else math.nan
    rest = above_one - ratio * (above_one - tail)
    return float(np.int32(twos)) - (64 if tiny else 0), rest if 0 < x < math.inf else special


def log(x: float) -> float:
    twos, rest = _split_logarithm(x)
    return twos * _LN2[0] + (twos * _LN2[1] + rest)


def log2(x: float) -> float:
    twos, rest = _split_logarithm(x)
    return twos + rest / math.log(2)


def log10(x: float) -> float:
    """Exact at powers of ten, since programs count digits with it."""
    result = log(x) / math.log(10)
    whole = float(np.rint(result))
    return whole if abs(whole) <= 22 and _whole_power(10.0, whole) == x else result


def log1p(x: float) -> float:
    rounded = 1 + x
    return x if rounded == 1 or x == math.inf else log(rounded) * (x / (rounded - 1))


def _whole_power(x: float, power: float) -> float:
    product, bits = 1.0, np.int32(abs(power))
    while bits:
        product, x, bits = product * x if bits & 1 else product, x * x, bits >> 1
    return 1 / product if power < 0 else product


def powf(x: float, y: float) -> float:
    whole = np.floor(y) == y
    if whole and abs(y) <= 64:
        return _whole_power(x, y)
    size = 1.0 if abs(x) == 1 else math.sqrt(abs(x)) if y == 0.5 else exp(y * log(abs(x)))
    if x < 0:
        return math.nan if not whole else size if np.floor(y / 2) * 2 == y else -size
    return size


def _sine(x: float, quarter_turns_ahead: int) -> float:
    turns = float(np.rint(x * (2 / math.pi)))
    for piece in _HALF_PI:
        x -= turns * piece
    quadrant = np.int32(turns - 4 * np.floor(turns / 4)) + quarter_turns_ahead
    square = x * x
    size = 1 + square * _polynomial(square, _COS) if quadrant & 1 else x + x * square * _polynomial(square, _SIN)
    size = min(max(size, -1.0), 1.0)
    return -size if quadrant & 2 else size


def sin(x: float) -> float:
    return _sine(x, 0)


def cos(x: float) -> float:
    return _sine(x, 1)


def tan(x: float) -> float:
    return sin(x) / cos(x)


def atan2(y: float, x: float) -> float:
    steep = abs(y) > abs(x)
    slope = abs(x / y if steep else y / x) if y else 0.0
    quarter = slope / (1 + math.sqrt(1 + slope * slope))
    quarter /= 1 + math.sqrt(1 + quarter * quarter)
    square = -quarter * quarter
    angle = math.pi / 4 if y and abs(x) == abs(y) else 4 * (quarter + quarter * square * _polynomial(square, _ATANH))
    angle = math.pi / 2 - angle if steep else angle
    return math.copysign(math.pi - angle if math.copysign(1, x) < 0 else angle, y)


def atan(x: float) -> float:
    return atan2(x, 1.0)


def asin(x: float) -> float:
    return atan2(x, math.sqrt((1 - x) * (1 + x)))


def acos(x: float) -> float:
    return atan2(math.sqrt((1 - x) * (1 + x)), x)


def cosh(x: float) -> float:
    root = exp(abs(x) / 2)
    return root / 2 * root + 0.5 / root / root


def sinh(x: float) -> float:
    grown = expm1(abs(x))
    return math.copysign(cosh(x) if abs(x) > 20 else (grown + grown / (grown + 1)) / 2, x)


def tanh(x: float) -> float:
    shrunk = expm1(-2 * abs(x))
    return math.copysign(shrunk / (shrunk + 2), x)


def asinh(x: float) -> float:
    size = abs(x)
    if size > 1e9:
        return math.copysign(log(size) + math.log(2), x)
    return math.copysign(log1p(size + x * x / (1 + math.sqrt(1 + x * x))), x)


def acosh(x: float) -> float:
    return log(x) + math.log(2) if x > 1e9 else log1p(x - 1 + math.sqrt(x - 1) * math.sqrt(x + 1))


def atanh(x: float) -> float:
    return math.copysign(log1p(2 * abs(x) / (1 - abs(x))) / 2, x)


def _small_erf(x: float) -> float:
    total = 1.0
    for odd in range(61, 1, -2):
        total = 1 + total * (2 * x * x) / odd
    return 2 / math.sqrt(math.pi) * x * exp(-x * x) * total


def _large_erfc(x: float) -> float:
    """Laplace's continued fraction."""
    x = fraction = min(x, 30.0)
    for depth in range(100, 0, -1):
        fraction = x + depth / 2 / fraction
    return exp(-x * x) / (math.sqrt(math.pi) * fraction)


def erf(x: float) -> float:
    return _small_erf(x) if abs(x) < 1.5 else math.copysign(1 - _large_erfc(abs(x)), x)


def erfc(x: float) -> float:
    return 1 - erf(x) if x < 1.5 else _large_erfc(x)


FORMULAS: dict[str, Any] = {
    formula.__name__: formula
    for family in (
        (exp, exp2, expm1, log, log2, log10, log1p, powf, erf, erfc),
        (sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh, asinh, acosh, atanh),
    )
    for formula in family
}

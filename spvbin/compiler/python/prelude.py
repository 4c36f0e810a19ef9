"""Library functions that are simplest to say in Python. They are translated like any helper, and never run."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np


def require(holds: Any, error: type[Exception], message: str) -> None:
    """A checked kernel raises unless this holds. What follows still runs, and must come to an end."""


def _least(items: Any) -> Any:
    require(len(items), ValueError, "min() of an empty sequence")
    result = items[0]
    for item in items:
        result = min(result, item)
    return result


def _greatest(items: Any) -> Any:
    require(len(items), ValueError, "max() of an empty sequence")
    result = items[0]
    for item in items:
        result = max(result, item)
    return result


def _sum(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def _prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def _any(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def _all(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _divmod(a: Any, b: Any, /) -> Any:
    return a // b, a % b


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    require(mod and exp >= 0, ValueError, "pow() needs a modulus that is not 0, and a power that is not negative")
    result, square, rest = 1 % int(mod), int(base) % int(mod), int(exp)
    while rest > 0:
        if rest & 1:
            result = result * square % int(mod)
        square, rest = square * square % int(mod), rest >> 1
    return result


def _gcd(*integers: Any) -> int:
    a = 0
    for integer in integers:
        b = abs(int(integer | 0))
        while b:
            a, b = b, a % b
    return a


def _lcm(a: Any, b: Any, /) -> int:
    return abs(int(a) // math.gcd(a, b) * int(b)) if a and b else 0


def _isqrt(n: Any, /) -> int:
    require(n >= 0, ValueError, "isqrt() of a negative number")
    root = int(n | 0)
    better = root - root // 2
    while 0 < better < root:
        root, better = better, (better + int(n) // better) // 2
    return root


def _perm(n: Any, k: Any = None, /) -> int:
    count = int(n if k is None else k)
    require(n >= 0 and count >= 0, ValueError, "the arguments must not be negative")
    result = int(count <= n)
    for taken in range(min(count, 21) * result):  # More factors than these overflow.
        result *= int(n) - taken
    return result


def _comb(n: Any, k: Any, /) -> int:
    require(n >= 0 and k >= 0, ValueError, "the arguments must not be negative")
    result = int(k <= n)
    for taken in range(min(int(k), int(n) - int(k), 64)):
        common = math.gcd(int(n) - taken, taken + 1)
        result = result // ((taken + 1) // common) * ((int(n) - taken) // common)
    return result


def _dist(p: Any, q: Any, /) -> float:
    distance = 0.0
    for a, b in zip(p, q, strict=True):
        distance = math.hypot(distance, float(a) - float(b))
    return distance


def _remainder(x: Any, y: Any, /) -> float:
    size = math.fabs(y)
    rest = math.fmod(math.fabs(x), 2 * size)
    nearest = 0 if rest <= size / 2 else size if rest - size < size / 2 else 2 * size
    return (rest - nearest) * math.copysign(1, x)


def _frexp(x: Any, /) -> tuple[float, int]:
    if not (x and math.isfinite(x)):
        return float(x), 0
    exponent = math.floor(math.log2(math.fabs(x)))
    fraction = math.ldexp(x, -exponent)
    return (fraction / 2, exponent + 1) if abs(fraction) >= 1 else (fraction, exponent)


def _stirling(x: float) -> tuple[float, float]:
    """For a positive x, the logarithm of gamma at some x + n that is large, and what that gamma is times x's own."""
    factor = 1.0
    while x < 12:
        factor, x = factor * x, x + 1
    series = 0.0
    for coefficient in -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12:
        series = series / (x * x) + coefficient
    return (x - 0.5) * math.log(x) - x + math.log(math.tau) / 2 + series / x, factor


def _reflection(x: float) -> float:
    """gamma(x) * gamma(1 - x)."""
    return math.pi / math.sin(math.pi * math.remainder(x, 2))


def _lgamma(x: Any, /) -> float:
    if not math.isfinite(x):
        return math.fabs(x)
    require(x > 0 or math.fmod(x, 1), ValueError, "math domain error")
    logarithm, factor = _stirling(float(x) if x > 0 else 1 - float(x))
    logarithm -= math.log(factor)
    require(math.isfinite(logarithm), OverflowError, "math range error")
    return logarithm if x > 0 else math.log(abs(_reflection(x))) - logarithm


def _gamma(x: Any, /) -> float:
    require(x > 0 or math.fmod(x, 1), ValueError, "math domain error")
    if not math.isfinite(x):
        return float(x)
    logarithm, factor = _stirling(float(x) if x > 0 else 1 - float(x))
    value = math.exp(logarithm) / factor if x > 0 else _reflection(x) * factor * math.exp(-logarithm)
    require(math.isfinite(value), OverflowError, "math range error")
    return value


def _degrees(x: Any, /) -> float:
    return float(x) * (180 / math.pi)


def _radians(x: Any, /) -> float:
    return float(x) * (math.pi / 180)


def _ldexp(x: Any, i: Any, /) -> float:
    power = max(-2400, min(int(i), 2400))
    third = math.exp2(power // 3)
    result = float(x) * third * third * math.exp2(power - power // 3 * 2)
    require(math.isfinite(result) or not math.isfinite(x), OverflowError, "math range error")
    return result


def _modf(x: Any, /) -> tuple[float, float]:
    fraction = math.copysign(0, x) if math.isinf(x) else math.fmod(x, 1.0)
    return fraction, math.copysign(float(x) - fraction, x)


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    a, b = float(a), float(b)
    return a == b or (math.isfinite(a - b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


def _numpy_divmod(a: Any, b: Any, /) -> Any:
    return np.floor_divide(a, b), np.remainder(a, b)


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    values = np.asarray(a)
    if weights is None:
        return values.mean(axis)
    shares = np.asarray(weights, np.result_type(values * 1.0, np.asarray(weights)))
    if shares.ndim != values.ndim:
        values, axis = np.moveaxis(values, axis, -1), -1
    require(shares.shape == values.shape[-shares.ndim :], ValueError, "the weights do not fit the array")
    total = shares.sum(axis)
    require(np.all(total != 0), ZeroDivisionError, "the weights sum to zero")
    return (values * shares).sum(axis) / total


def _histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    """For a number of bins of one width."""
    values = np.ravel(a)
    require(operator.index(bins) >= 1, ValueError, "there must be at least one bin")
    low, high = (values.min(), values.max()) if range is None else range
    require(np.isfinite(low) and np.isfinite(high) and low <= high, ValueError, "the range must be finite, and rise")
    margin = 0.5 if low == high else 0.0
    low, high = low - margin, high + margin
    edges = np.linspace(low, high, bins + 1, dtype=np.result_type(low, high, values))
    is_inside = (values >= low) & (values <= high)
    guess = np.where(is_inside, (values - low) / (high - low) * bins, 0).astype(np.int32).clip(0, bins - 1)
    # Rounding may have put a value that is on an edge into the wrong bin.
    places = (guess - (values < edges[guess]) + (values >= edges[guess + 1])).clip(0, bins - 1)
    terms = np.int32(1) if weights is None else np.ravel(weights)
    totals = np.zeros(bins, terms.dtype)
    np.add.at(totals, places, np.where(is_inside, terms, 0))
    return totals.astype(np.intp) if weights is None else totals, edges


REDUCTIONS: dict[object, Any] = {min: _least, max: _greatest}
"""For calls with one argument."""

DEFINITIONS: dict[object, Any] = {
    sum: _sum,
    any: _any,
    all: _all,
    divmod: _divmod,
    pow: _pow,
    math.prod: _prod,
    math.gcd: _gcd,
    math.lcm: _lcm,
    math.isqrt: _isqrt,
    math.factorial: _perm,
    math.perm: _perm,
    math.comb: _comb,
    math.dist: _dist,
    math.remainder: _remainder,
    math.frexp: _frexp,
    math.lgamma: _lgamma,
    math.gamma: _gamma,
    math.degrees: _degrees,
    math.radians: _radians,
    math.ldexp: _ldexp,
    math.modf: _modf,
    math.isclose: _isclose,
    np.average: _average,
    np.divmod: _numpy_divmod,
    np.histogram: _histogram,
}

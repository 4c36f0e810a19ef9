"""Transcendental functions in f32, with a small relative error wherever their result is a normal number.

Each public function is the formula of the `math` operation of its name.

Vulkan's own are too loose for that: Sin may be off by 2^-11, Atan by 4096 ULP, and Log has only an absolute bound
around 1. These lean on Exp, Exp2, Sqrt, division, and Log away from 1. A step that a driver could spoil by reordering
it is marked as precise, and every choice is written so that a NaN comes through.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from spvbin.abi.types import F32, I32
from spvbin.compiler.ir.terms import Term, rarely, where
from spvbin.compiler.passes.arithmetic import coefficients

_LN2 = math.log(2)
_HUGE = 2.0**30
"""Its square is finite, and adding one to it changes nothing."""


def _polynomial(x: Term, factors: Sequence[float]) -> Term:
    total = x.like(factors[-1])
    for factor in factors[-2::-1]:
        total = total.math("fma", x, factor)
    return total


def _odd(x: Term, factors: Sequence[float]) -> Term:
    square = x * x
    return x * _polynomial(square, (1, *factors))


def _at_most(x: Term, limit: float) -> Term:
    return where(x > limit, limit, x)


def _logarithm(x: Term, x_minus_one: Term, native: str, scale: float) -> Term:
    """Between 1/2 and 2 this is 2 atanh((x - 1) / (x + 1)), times `scale`."""
    near_one = _odd(x_minus_one / (x_minus_one + 2), coefficients.ATANH) * (2 * scale)
    return where((x > 0.5) & (x < 2), near_one, x.math(native))


def log(x: Term) -> Term:
    return _logarithm(x, x.precisely("subf", 1), "log", 1)


def log2(x: Term) -> Term:
    return _logarithm(x, x.precisely("subf", 1), "log2", 1 / _LN2)


def log10(x: Term) -> Term:
    return log2(x) * math.log10(2)


def log1p(x: Term) -> Term:
    return where(abs(x) < 2.0**-24, x, _logarithm(x.precisely("addf", 1), x, "log", 1))


def expm1(x: Term) -> Term:
    return where(abs(x) < 0.75, x * _polynomial(x, (1, *coefficients.EXPM1)), x.math("exp") - 1)


def powf(x: Term, y: Term) -> Term:
    """GLSL's Pow is undefined for a negative base, and for zero unless the power is positive."""
    base = abs(x)
    magnitude = where(base.equals(0), where(y < 0, math.inf, where(y > 0, 0, y)), (y * log2(base)).math("exp2"))
    magnitude = where(y.equals(0) | x.equals(1) | base.equals(1) & ~y.is_nan, 1, magnitude)
    if x.constant is not None and x.constant > 0:
        return magnitude
    is_whole, half = y.math("trunc").equals(y), y * 0.5
    is_odd = is_whole & ~half.math("trunc").equals(half)
    return where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, where(x.sign_bit & is_odd, -magnitude, magnitude))


def cbrt(x: Term) -> Term:
    """In f32 or f64: a guess through logarithms, and then Newton's method."""
    is_small = abs(x) < 1 / _HUGE  # Scaled up, since Log2 may take a subnormal number for zero.
    size = abs(x).precisely("mulf", where(is_small, 2.0**54, x.like(1)))
    if x.scalar == F32:
        root = (size.math("log2") * (1 / 3)).math("exp2")
    else:
        sixteenth = size.math("sqrt").math("sqrt").math("sqrt").math("sqrt").to(F32)  # This one always fits.
        twelfth = (sixteenth.math("log2") * (4 / 3)).math("exp2").to(x.scalar)
        sixth = twelfth * twelfth
        root = sixth * sixth
    for _ in range(1 if x.scalar == F32 else 3):
        root = (size / (root * root)).precisely("subf", root).math("fma", 1 / 3, root)
    root = where(is_small, root * 2.0**-18, root)
    return where((size > 0) & (size < math.inf), root.with_sign_of(x), x)


def _half_exp(x: Term) -> Term:
    """exp(|x|) / 2, which is still finite a little after exp(|x|) overflows."""
    root = (abs(x) * 0.5).math("exp")
    return root.precisely("mulf", 0.5).precisely("mulf", root)


def sinh(x: Term) -> Term:
    half = _half_exp(x)
    return where(abs(x) < 1, _odd(x, coefficients.SINH), (half - 0.25 / half).with_sign_of(x))


def cosh(x: Term) -> Term:
    half = _half_exp(x)
    return half + 0.25 / half


def tanh(x: Term) -> Term:
    decay = (abs(x) * -2).math("exp")
    return where(abs(x) < 0.625, _odd(x, coefficients.TANH), (1 - 2 * decay / (decay + 1)).with_sign_of(x))


def _log1p_or_doubled(size: Term, usual: Term) -> Term:
    """log1p(usual), or log(2 size) where `size` is huge and `usual` may have overflowed."""
    is_huge = size > _HUGE
    return log1p(where(is_huge, size, usual)) + where(is_huge, _LN2, size.like(0))


def asinh(x: Term) -> Term:
    size, square = abs(x), x * x
    return _log1p_or_doubled(size, size + square / ((square + 1).math("sqrt") + 1)).with_sign_of(x)


def acosh(x: Term) -> Term:
    excess = x.precisely("subf", 1)
    return _log1p_or_doubled(x, excess + excess.math("sqrt") * (x + 1).math("sqrt"))


def atanh(x: Term) -> Term:
    size = abs(x)
    far = ((size + 1) / x.like(1).precisely("subf", size)).math("log") * 0.5
    return where(size < 1 / 3, _odd(x, coefficients.ATANH), far.with_sign_of(x))


def erf(x: Term) -> Term:
    tail = 1 - _polynomial(_at_most(abs(x), 4), coefficients.ERF_TAIL).math("exp2")
    return where(abs(x) < 1, x * _polynomial(x * x, coefficients.ERF), tail.with_sign_of(x))


def erfc(x: Term) -> Term:
    size = _at_most(abs(x), 11)
    share = 1 / (size + 2)
    tail = (-size * size).math("exp") * (2 * share * _polynomial(size * share, (1, *coefficients.ERFC)))
    return where(x < 0, 2 - tail, tail)


def _arcsine_core(x: Term) -> tuple[Term, Term]:
    """Whether |x| > 1/2; and then acos(|x|) / 2, or else asin(x)."""
    is_far = abs(x) > 0.5
    half_angle = (x.like(1).precisely("subf", abs(x)) * 0.5).math("sqrt")
    return is_far, _odd(where(is_far, half_angle, x), coefficients.ASIN)


def asin(x: Term) -> Term:
    is_far, angle = _arcsine_core(x)
    return where(is_far, (math.pi / 2 - 2 * angle).with_sign_of(x), angle)


def acos(x: Term) -> Term:
    is_far, angle = _arcsine_core(x)
    return where(is_far, where(x < 0, math.pi - 2 * angle, 2 * angle), math.pi / 2 - angle)


def atan(x: Term) -> Term:
    is_steep = abs(x) > 1
    angle = _odd(where(is_steep, 1 / abs(x), x), coefficients.ATAN)
    return where(is_steep, (math.pi / 2 - angle).with_sign_of(x), angle)


def atan2(y: Term, x: Term) -> Term:
    is_steep = abs(y) > abs(x)
    rise, run = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    scale = where(run > _HUGE, 0.25, x.like(1))  # Division is only specified for divisors up to 2^126.
    slope = rise.precisely("mulf", scale).precisely("divf", run.precisely("mulf", scale))
    angle = _odd(where(rise.equals(run), where(run.equals(0), 0, x.like(1)), slope), coefficients.ATAN)
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return where(x.sign_bit, math.pi - angle, angle).with_sign_of(y)


def sincos(x: Term) -> tuple[Term, Term]:
    size = abs(x)
    quadrant, rest = rarely((size > 4096) & (size < math.inf), lambda: _reduce_huge(size), _reduce(size))
    sine, cosine = _odd(rest, coefficients.SIN), _polynomial(rest * rest, (1, *coefficients.COS))
    swap = (quadrant & 1).compare("ne", 0)
    return _flip(where(swap, cosine, sine), quadrant << 30 ^ x.bits), _flip(
        where(swap, sine, cosine), quadrant + 1 << 30
    )


def _flip(x: Term, sign: Term) -> Term:
    return (x.bits ^ sign & 0x80000000).as_float


def _reduce(size: Term) -> tuple[Term, Term]:
    """The nearest multiple of pi / 2, and the angle left over (Cody and Waite's method)."""
    multiple = (size * (2 / math.pi)).math("roundeven")
    for piece in coefficients.HALF_PI:
        size = size.precisely("subf", multiple.precisely("mulf", piece))
    return multiple.to(I32), size


def _reduce_huge(size: Term) -> tuple[Term, Term]:
    """As `_reduce`, in integers, with the only 96 bits of 1 / (2 pi) that matter at this exponent (Payne and Hanek)."""
    significand = size.bits & 0x7FFFFF | 0x800000
    start = (size.bits >> 23) - 118
    index, shift = start >> 5, start & 31
    words = [significand.like(word) for word in coefficients.TURNS_PER_RADIAN[:4]]
    for first in range(1, 5):
        candidates = zip(coefficients.TURNS_PER_RADIAN[first : first + 4], words, strict=True)
        words = [where(index.equals(first), word, other) for word, other in candidates]
    window = [words[at] << shift | (words[at + 1] >> 1) >> 31 - shift for at in range(3)]

    # The fraction of a turn, in 64 bits. Rounding `high` to nearest makes `low` a signed correction.
    middle, carried = significand.pair("mului_extended", window[1])
    low = middle + significand.pair("mului_extended", window[2])[1]
    high = significand * window[0] + carried + low.compare("ult", middle).to(I32) + (low >> 31)
    quadrant = high + (1 << 29) >> 30
    rest = low.to(F32, signed=True).math("fma", 2.0**-32, (high - (quadrant << 30)).to(F32, signed=True))
    return quadrant, rest * (math.tau / 2**32)


def sin(x: Term) -> Term:
    return sincos(x)[0]


def cos(x: Term) -> Term:
    return sincos(x)[1]


def tan(x: Term) -> Term:
    sine, cosine = sincos(x)
    return sine / cosine

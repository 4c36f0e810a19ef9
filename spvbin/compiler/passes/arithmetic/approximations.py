"""Transcendental functions in f32 and f64, with a small relative error wherever their result is a normal number.

Each public function is the formula of the `math` operation of its name.

Vulkan has none in f64, and those in f32 are too loose: Sin may be off by 2^-11, Atan by 4096 ULP, and Log has only an
absolute bound around 1. So these lean only on Sqrt, division and, in f32, on Exp, Exp2, and Log away from 1. A step
that fusing or reordering would spoil is marked as precise, and every choice is written so that a NaN comes through.
"""

from __future__ import annotations

import math

from spvbin.abi.types import F32, F64, I32
from spvbin.compiler.ir.terms import Term, rarely, where
from spvbin.compiler.passes.arithmetic import coefficients
from spvbin.compiler.passes.arithmetic.zero_division import divide
from spvbin.compiler.passes.simplify.evaluate import float_format

_LN2 = math.log(2)
_HUGE = 2.0**60
"""Its square is finite, and adding one to it changes nothing."""


def _table(x: Term, name: str) -> tuple[float, ...]:
    return (coefficients.FOR_F32 if x.scalar == F32 else coefficients.FOR_F64)[name]


def _polynomial(x: Term, name: str, *leading: float) -> Term:
    """The polynomial of this name, after some more coefficients for the lowest powers."""
    *factors, last = *leading, *_table(x, name)
    total = x.like(last)
    for factor in factors[::-1]:
        total = total.math("fma", x, factor)
    return total


def _odd(x: Term, name: str) -> Term:
    return x * _polynomial(x * x, name, 1)


def _at_most(x: Term, limit: float) -> Term:
    return where(x > limit, limit, x)


def _within(x: Term, limit: float) -> Term:
    return where(x < -limit, -limit, _at_most(x, limit))


def sqrt(x: Term) -> Term:
    """Sqrt is undefined below zero."""
    return where(x < 0, math.nan, x.math("sqrt"))


def rsqrt(x: Term) -> Term:
    """InverseSqrt is undefined at zero too."""
    return where(x > 0, x.math("rsqrt"), where(x.equals(0), where(x.sign_bit, -math.inf, x.like(math.inf)), math.nan))


def _high_half(x: Term) -> Term:
    """The first 26 bits of an f64, so that the product of two is exact. A device's Fma may round twice."""
    return (x.bits & -(1 << 27)).as_float


def _scaled_exp(twos: Term, head: Term, tail: Term) -> Term:
    """2^twos exp(head + tail) in f64, for a sum up to log(2) / 2. It is exact if the true result is an f64."""
    x, rough = head + tail, head.precisely("addf", 1)
    lost = head.precisely("subf", rough.precisely("subf", 1))
    result = rough.precisely("addf", lost + (x * x).math("fma", _polynomial(x, "EXP"), tail))
    whole = twos.to(I32, signed=True)
    half = whole.arith("shrsi", 1)
    for power in half, whole - half:  # In two steps, so that the result may be subnormal or infinite.
        result = result.precisely("mulf", ((power + 1023).to(x.bits.scalar) << 52).as_float)
    return result


def _exp_of_sum(head: Term, tail: Term) -> Term:
    """In f64, for a `head` up to 800 in size, and a far smaller `tail`."""
    twos, (high, low) = (head * (1 / _LN2)).math("roundeven"), _table(head, "LOG_2")
    return _scaled_exp(twos, head.precisely("subf", twos * high), tail - twos * low)


def exp(x: Term) -> Term:
    return x.math("exp") if x.scalar == F32 else _exp_of_sum(_within(x, 750), x.like(0))


def exp2(x: Term) -> Term:
    if x.scalar == F32:
        return x.math("exp2")
    x = _within(x, 1100)
    twos = x.math("roundeven")
    return _scaled_exp(twos, x.precisely("subf", twos) * _LN2, x.like(0))


def expm1(x: Term) -> Term:
    return where(abs(x) < 0.75, x * _polynomial(x, "EXPM1", 1), exp(x) - 1)


def _split(x: Term) -> tuple[Term, Term]:
    """For a positive f64, the whole k and the small f for which x = 2^k (1 + f)."""
    is_tiny = x < 2.0**-1000
    bits = where(is_tiny, x * 2.0**64, x).bits
    twos = (bits - x.like(math.sqrt(0.5)).bits).arith("shrsi", 52)
    excess = (bits - (twos << 52)).as_float.precisely("subf", 1)
    return twos.to(I32).to(F64, signed=True) - where(is_tiny, 64, x.like(0)), excess


def _or_limit(x: Term, logarithm: Term) -> Term:
    """`logarithm` where x is positive and finite, and elsewhere what the logarithm of x is in any base."""
    return where(x > 0, where(x < math.inf, logarithm, x), where(x.equals(0), -math.inf, x.like(math.nan)))


def _log_f64(x: Term, of_two: tuple[float, ...], scale: float) -> Term:
    """`scale` times log(x), given that much of log(2) as a sum."""
    twos, excess = _split(x)
    ratio = excess / (excess + 2)
    square = ratio * ratio
    rest = excess.precisely("subf", ratio * (excess - 2 * square * _polynomial(square, "ATANH"))) * scale
    for piece in of_two[::-1]:
        rest = rest.precisely("addf", twos * piece)
    return _or_limit(x, rest)


def _log_far_from_one(x: Term) -> Term:
    return _or_limit(x, x.math("log")) if x.scalar == F32 else log(x)


def _log_near_one(x: Term, x_minus_one: Term, elsewhere: Term, scale: float = 1) -> Term:
    """Between 1/2 and 2 this is 2 atanh((x - 1) / (x + 1)), times `scale`."""
    return where((x > 0.5) & (x < 2), _odd(x_minus_one / (x_minus_one + 2), "ATANH") * (2 * scale), elsewhere)


def log(x: Term) -> Term:
    if x.scalar == F64:
        return _log_f64(x, _table(x, "LOG_2"), 1)
    return _log_near_one(x, x.precisely("subf", 1), _log_far_from_one(x))


def log2(x: Term) -> Term:
    if x.scalar == F64:
        return _log_f64(x, (1,), 1 / _LN2)
    return _log_near_one(x, x.precisely("subf", 1), _or_limit(x, x.math("log2")), 1 / _LN2)


def log10(x: Term) -> Term:
    return _log_f64(x, _table(x, "LOG10_2"), math.log10(math.e)) if x.scalar == F64 else log2(x) * math.log10(2)


def log1p(x: Term) -> Term:
    rounded, negligible = x.precisely("addf", 1), 2.0 ** -(float_format(x.scalar).fraction_bits + 1)
    return where(abs(x) < negligible, x, _log_near_one(rounded, x, _log_far_from_one(rounded)))


def _power_f64(x: Term, y: Term) -> Term:
    """exp(y log(x)). Errors grow up to 700 times, so the logarithm and the product are each a sum of two f64s."""
    twos, excess = _split(x)
    divisor, (high, low) = excess.precisely("addf", 2), _table(x, "LOG_2")
    ratio = excess / divisor
    ratio_high, divisor_high = _high_half(ratio), _high_half(divisor)
    divisor_low = excess.precisely("subf", divisor_high.precisely("subf", 2))
    ratio_low = (
        excess.precisely("subf", ratio_high * divisor_high).precisely("subf", ratio_high * divisor_low) / divisor
    )
    small = twos * low + 2 * (ratio_low + ratio * ratio * ratio * _polynomial(ratio * ratio, "ATANH"))
    log_high = _or_limit(x, _high_half(twos * high + 2 * ratio_high + small))
    log_low = (twos * high).precisely("subf", log_high).precisely("addf", 2 * ratio_high).precisely("addf", small)

    rough, y_high = y * log_high, _high_half(y)
    is_moderate, tail = abs(rough) < 750, y.precisely("subf", y_high) * log_high + y * log_low
    return _exp_of_sum(where(is_moderate, y_high * log_high, _within(rough, 750)), where(is_moderate, tail, 0))


def powf(x: Term, y: Term) -> Term:
    """GLSL's Pow is undefined for a negative base, and for zero unless the power is positive."""
    base = abs(x)
    magnitude = _power_f64(base, y) if x.scalar == F64 else exp2(y * log2(base))
    magnitude = where(y.equals(0) | x.equals(1) | base.equals(1) & ~y.is_nan, 1, magnitude)
    if x.constant is not None and x.constant > 0:
        return magnitude
    is_whole, half = y.math("trunc").equals(y), y * 0.5
    is_odd = is_whole & ~half.math("trunc").equals(half)
    return where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, where(x.sign_bit & is_odd, -magnitude, magnitude))


def cbrt(x: Term) -> Term:
    """A guess through logarithms, and then Newton's method."""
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
    root = exp(abs(x) * 0.5)
    return root.precisely("mulf", 0.5).precisely("mulf", root)


def sinh(x: Term) -> Term:
    half = _half_exp(x)
    return where(abs(x) < 1, _odd(x, "SINH"), (half - 0.25 / half).with_sign_of(x))


def cosh(x: Term) -> Term:
    half = _half_exp(x)
    return half + 0.25 / half


def tanh(x: Term) -> Term:
    decay = exp(abs(x) * -2)
    return where(abs(x) < 0.625, _odd(x, "TANH"), (1 - 2 * decay / (decay + 1)).with_sign_of(x))


def _log1p_or_doubled(size: Term, usual: Term) -> Term:
    """log1p(usual), or log(2 size) where `size` is huge and `usual` may have overflowed."""
    is_huge = size > _HUGE
    return log1p(where(is_huge, size, usual)) + where(is_huge, _LN2, size.like(0))


def asinh(x: Term) -> Term:
    size, square = abs(x), x * x
    return _log1p_or_doubled(size, size + square / ((square + 1).math("sqrt") + 1)).with_sign_of(x)


def acosh(x: Term) -> Term:
    excess = x.precisely("subf", 1)
    return _log1p_or_doubled(x, excess + sqrt(excess) * abs(x + 1).math("sqrt"))


def atanh(x: Term) -> Term:
    size = abs(x)
    far = _log_far_from_one(divide(size + 1, x.like(1).precisely("subf", size))) * 0.5
    return where(size < 1 / 3, _odd(x, "ATANH"), far.with_sign_of(x))


def erf(x: Term) -> Term:
    rest = exp2(_polynomial(_at_most(abs(x), 4), "ERF_TAIL")) if x.scalar == F32 else erfc(abs(x))
    return where(abs(x) < 1, x * _polynomial(x * x, "ERF"), (1 - rest).with_sign_of(x))


def erfc(x: Term) -> Term:
    size = _at_most(abs(x), 11 if x.scalar == F32 else 28)
    if x.scalar == F32:
        decay = exp(-size * size)
    else:
        high = _high_half(size)
        decay = _exp_of_sum(-high * high, high.precisely("subf", size) * (high + size))
    tail = decay * (_polynomial((size - 3) / (size + 3), "ERFC") / (1 + 2 * size))
    return where(x < 0, 2 - tail, tail)


def _arcsine_core(x: Term) -> tuple[Term, Term]:
    """Whether |x| > 1/2; and then acos(|x|) / 2, or else asin(x)."""
    is_far = abs(x) > 0.5
    half_angle = sqrt(x.like(1).precisely("subf", abs(x)) * 0.5)
    return is_far, _odd(where(is_far, half_angle, x), "ASIN")


def asin(x: Term) -> Term:
    is_far, angle = _arcsine_core(x)
    return where(is_far, (math.pi / 2 - 2 * angle).with_sign_of(x), angle)


def acos(x: Term) -> Term:
    is_far, angle = _arcsine_core(x)
    return where(is_far, where(x < 0, math.pi - 2 * angle, 2 * angle), math.pi / 2 - angle)


def atan(x: Term) -> Term:
    is_steep = abs(x) > 1
    angle = _odd(where(is_steep, 1 / abs(x), x), "ATAN")
    return where(is_steep, (math.pi / 2 - angle).with_sign_of(x), angle)


def atan2(y: Term, x: Term) -> Term:
    is_steep = abs(y) > abs(x)
    rise, run = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    scale = where(run > _HUGE, 0.25, x.like(1))  # Division is only specified for divisors up to 2^126.
    slope = divide(rise.precisely("mulf", scale), run.precisely("mulf", scale))
    angle = _odd(where(rise.equals(run), where(run.equals(0), 0, x.like(1)), slope), "ATAN")
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return where(x.sign_bit, math.pi - angle, angle).with_sign_of(y)


def sincos(x: Term) -> tuple[Term, Term]:
    size, limit = abs(x), 2**12 if x.scalar == F32 else 2**20
    quadrant, rest = rarely((size > limit) & (size < math.inf), lambda: _reduce_huge(size), _reduce(size))
    sine, cosine = _odd(rest, "SIN"), _polynomial(rest * rest, "COS", 1)
    swap, half_turn = (quadrant & 1).compare("ne", 0), x.width - 2
    sine, cosine = where(swap, cosine, sine), where(swap, sine, cosine)
    return _flip(sine, quadrant << half_turn ^ x.bits), _flip(cosine, quadrant + 1 << half_turn)


def _flip(x: Term, sign: Term) -> Term:
    return (x.bits ^ sign & 1 << x.width - 1).as_float


def _reduce(size: Term) -> tuple[Term, Term]:
    """The nearest multiple of pi / 2, and the angle left over (Cody and Waite's method)."""
    multiple = (size * (2 / math.pi)).math("roundeven")
    for piece in _table(size, "HALF_PI"):
        size = size.precisely("subf", multiple.precisely("mulf", piece))
    return multiple.to(I32).to(size.bits.scalar), size


def _reduce_huge(size: Term) -> tuple[Term, Term]:
    """As `_reduce`, in integers, with the three words of 1 / (2 pi) that matter at this exponent (Payne and Hanek)."""
    layout, width, table = float_format(size.scalar), size.width, _table(size, "TURNS_PER_RADIAN")
    unit = 1 << layout.fraction_bits
    significand = size.bits & unit - 1 | unit
    start = (size.bits >> layout.fraction_bits) - (layout.bias + layout.fraction_bits - width)
    index, shift = start.arith("divui", width), start & width - 1
    words = [significand.like(word) for word in table[:4]]
    for first in range(1, len(table) - 3):
        words = [where(index.equals(first), word, other) for word, other in zip(table[first:], words, strict=False)]
    window = [words[at] << shift | (words[at + 1] >> 1) >> width - 1 - shift for at in range(3)]

    # The fraction of a turn, in two words. Rounding `high` to nearest makes `low` a signed correction.
    middle, carried = significand.pair("mului_extended", window[1])
    low = middle + significand.pair("mului_extended", window[2])[1]
    high = significand * window[0] + carried + low.compare("ult", middle).to(low.scalar) + (low >> width - 1)
    quadrant = high + (1 << width - 3) >> width - 2
    high, low = (word.to(size.scalar, signed=True) for word in (high - (quadrant << width - 2), low))
    return quadrant, low.math("fma", 2.0**-width, high) * (math.tau / 2**width)


def sin(x: Term) -> Term:
    return sincos(x)[0]


def cos(x: Term) -> Term:
    return sincos(x)[1]


def tan(x: Term) -> Term:
    sine, cosine = sincos(x)
    return sine / cosine

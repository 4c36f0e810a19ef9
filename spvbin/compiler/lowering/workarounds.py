"""Longer, exact spellings of the instructions that a driver gets wrong: NVIDIA's (580), unless another is named."""

from __future__ import annotations

from spvbin.builder import Builder, Value


def divide(builder: Builder, name: str, dividend: Value, divisor: Value) -> Value:
    """The driver reads a 64-bit result after the next division has overwritten it, unless a bound uses it first."""
    result = builder.op[name](dividend, divisor)
    if result.type.width < 64:
        return result
    if name == "SDiv":
        return builder.glsl.SMax(result, builder.glsl.SMin(dividend, -dividend))
    return builder.glsl.UMin(result, dividend)


def magnitude(builder: Builder, value: Value) -> Value:
    """The driver assumes that SAbs is never negative, but that of the least integer is."""
    return builder.glsl.UMin(value, builder.op.SNegate(value))


def unsigned_maximum(builder: Builder, left: Value, right: Value) -> Value:
    """The driver takes a signed minimum of UMax for a clamp, and then knows high bits to be zero that are not."""
    sign = builder.constant(left.type, 1 << left.type.scalar.width - 1)
    return builder.glsl.SMax(left ^ sign, right ^ sign) ^ sign


def low_bit(builder: Builder, value: Value) -> Value:
    """The driver tests that of a 64-bit integer against junk, once it has merged the test with an exclusive or."""
    word = builder.op.UConvert(value, result_type=builder.scalar_or_vector(builder.u32, value.type.lanes))
    return builder.op.UConvert(builder.op.BitFieldUExtract(word, 0, 1), result_type=value.type)


def extreme(builder: Builder, name: str, left: Value, right: Value) -> Value:
    """The driver loses a select that follows the minimum or maximum of a vector of 16-bit floats."""
    if left.type.lanes == 1 or (left.type.scalar.kind, left.type.width) != ("float", 16):
        return builder.glsl[name](left, right)
    floats = builder.vector_type(builder.f32, left.type.lanes)
    wide = [builder.op.FConvert(half, result_type=floats) for half in (left, right)]
    return builder.op.FConvert(builder.glsl[name](*wide), result_type=left.type)


def whole_number(builder: Builder, name: str, value: Value) -> Value:
    """Without AVX-512, lavapipe's Trunc and RoundEven leave a double of 2²⁴ or more as it is."""
    if value.type.width < 64:
        return builder.glsl[name](value)
    below, above = builder.glsl.Floor(value), builder.glsl.Ceil(value)
    if name == "Trunc":
        return builder.op.Select(value < 0.0, above, below)
    fraction, half = value - below, below * 0.5
    builder.decorate(fraction, NoContraction=True)
    is_odd = builder.glsl.Floor(half) < half
    return builder.op.Select((fraction > 0.5) | ((fraction >= 0.5) & is_odd), above, below)

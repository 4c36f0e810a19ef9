"""Conversions of bits, where an integer of 8 or 16 bits is the low end of a 32-bit word whose other bits are junk."""

from __future__ import annotations

from spvbin import builder as spv
from spvbin.abi.types import F16, Type, VectorType, scalar_of
from spvbin.compiler.lowering.context import Lowering
from spvbin.compiler.passes.arithmetic.narrow_integers import is_narrow

_HALVES = VectorType((2,), F16)


def bitcast(builder: spv.Builder, value: spv.Value, type: spv.Type) -> spv.Value:
    return value if value.type is type else builder.op.Bitcast(value, result_type=type)


def resize(ctx: Lowering, value: spv.Value, source: Type, target: Type, *, signed: bool) -> spv.Value:
    """Extend or truncate an integer."""
    builder, width, type = ctx.builder, scalar_of(source).width, ctx.type(target)
    if is_narrow(source) and width < scalar_of(target).width:
        # With a mask in place of this, NVIDIA's driver (580) goes back to narrow arithmetic, and gets it wrong.
        value = builder.op["BitFieldSExtract" if signed else "BitFieldUExtract"](value, 0, width)
    return value if value.type is type else builder.op["SConvert" if signed else "UConvert"](value, result_type=type)


def reinterpret(ctx: Lowering, value: spv.Value, source: Type, target: Type) -> spv.Value:
    """The same bits as another type. The first lane has the lowest."""
    if not is_narrow(source) and not is_narrow(target):
        return bitcast(ctx.builder, value, ctx.type(target))
    return _unpack(ctx, _pack(ctx, value, source), target)


def _pack(ctx: Lowering, value: spv.Value, type: Type) -> list[spv.Value]:
    builder, scalar = ctx.builder, scalar_of(type)
    if scalar.width >= 32:
        count = value.type.lanes * scalar.width // 32
        return _lanes(builder, bitcast(builder, value, builder.scalar_or_vector(builder.u32, count)))
    lanes, per_word, words = _lanes(builder, value), 32 // scalar.width, []
    for start in range(0, len(lanes), per_word):
        word, *rest = lanes[start : start + per_word]
        if scalar == F16:
            word = bitcast(builder, builder.construct(ctx.type(_HALVES), word, *rest or [word]), builder.u32)
        else:
            for at, lane in enumerate(rest, 1):
                word = builder.op.BitFieldInsert(word, lane, at * scalar.width, scalar.width)
        words.append(word)
    return words


def _unpack(ctx: Lowering, words: list[spv.Value], type: Type) -> spv.Value:
    builder, scalar, lowered = ctx.builder, scalar_of(type), ctx.type(type)
    if scalar.width >= 32:
        return bitcast(builder, _vector(builder, words), lowered)
    places = [divmod(lane * scalar.width, 32) for lane in range(lowered.lanes)]
    if scalar == F16:
        pairs = [bitcast(builder, word, ctx.type(_HALVES)) for word in words]
        return _vector(builder, [builder.extract(pairs[at], bit // 16) for at, bit in places])
    return _vector(builder, [words[at] >> bit if bit else words[at] for at, bit in places])


def _lanes(builder: spv.Builder, value: spv.Value) -> list[spv.Value]:
    return [builder.extract(value, lane) for lane in range(value.type.lanes)] if value.type.lanes > 1 else [value]


def _vector(builder: spv.Builder, lanes: list[spv.Value]) -> spv.Value:
    return builder.construct(builder.vector_type(lanes[0].type, len(lanes)), *lanes) if len(lanes) > 1 else lanes[0]

"""Image arguments: sampled images that are fetched from, and storage images."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin import builder as spv
from spvbin.abi.kernel import KernelArgument
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import I32, FloatType, Type, VectorType, scalar_of, shaped_like
from spvbin.compiler.lowering.context import Lowering
from spvbin.compiler.lowering.usage import Usage
from spvbin.compiler.lowering.words import bitcast, resize
from spvbin.compiler.passes.arithmetic.narrow_integers import is_narrow

_CHANNELS = {1: "R", 2: "Rg", 4: "Rgba"}


class ImageVariable:
    """Whatever the format, an instruction reads and writes four channels of 32 bits."""

    space = Space.IMAGE

    def __init__(self, ctx: Lowering, argument: KernelArgument, type: MemRefType, usage: Usage) -> None:
        assert argument.slot
        self.usage = usage
        self._ctx = ctx
        self._builder = builder = ctx.builder
        self._is_storage = argument.written
        self._rank = type.rank
        self._lanes = type.element.count if isinstance(type.element, VectorType) else 1
        scalar = scalar_of(type.element)
        kind = "f" if isinstance(scalar, FloatType) else "ui" if scalar.sign == "u" else "i"
        self._channel = builder.f32 if kind == "f" else builder.int_type(32, signed=kind == "i")
        if self._is_storage:
            format = f"{_CHANNELS[self._lanes]}{scalar.width}{kind}"
            declared = builder.image_type(self._channel, f"{type.rank}D", sampled=2, format=format)
        else:
            declared = builder.sampled_image_type(builder.image_type(self._channel, f"{type.rank}D"))
        self._variable = builder.variable(
            declared,
            "UniformConstant",
            name=argument.name,
            DescriptorSet=argument.slot[0],
            Binding=argument.slot[1],
            NonReadable=self._is_storage and not usage.is_read,
            Coherent=usage.is_coherent,
        )

    def extent(self) -> list[spv.Value]:
        op, type = self._builder.op, self._builder.scalar_or_vector(self._builder.u32, self._rank)
        if self._is_storage:
            sizes = op.ImageQuerySize(self._image(), result_type=type)
        else:
            sizes = op.ImageQuerySizeLod(self._image(), 0, result_type=type)
        return [self._builder.extract(sizes, axis) for axis in range(self._rank)] if self._rank > 1 else [sizes]

    def pointer(self, type: Type, at: Sequence[spv.Value]) -> spv.Value:
        pointer = self._builder.pointer_type(self._channel, "Image")
        return self._builder.op.ImageTexelPointer(self._variable, self._coordinate(at), 0, result_type=pointer)

    def load(self, type: Type, at: Sequence[spv.Value]) -> spv.Value:
        builder, four = self._builder, self._builder.vector_type(self._channel, 4)
        if self._is_storage:
            texel = builder.op.ImageRead(self._image(), self._coordinate(at), result_type=four)
        else:
            texel = builder.op.ImageFetch(self._image(), self._coordinate(at), Lod=0, result_type=four)
        if self._lanes < 4:
            texel = builder.op.VectorShuffle(texel, texel, 0, 1) if self._lanes == 2 else builder.extract(texel, 0)
        return self._convert(texel, self._ctx.type(type))

    def store(self, type: Type, at: Sequence[spv.Value], value: spv.Value) -> None:
        if is_narrow(type):
            value = resize(self._ctx, value, type, shaped_like(type, I32), signed=self._channel.signed)
        texel = self._convert(value, self._builder.scalar_or_vector(self._channel, self._lanes))
        if self._lanes < 4:
            texel = self._builder.construct(self._builder.vector_type(self._channel, 4), *[texel] * (4 // self._lanes))
        self._builder.op.ImageWrite(self._image(), self._coordinate(at), texel)

    def _image(self) -> spv.Value:
        loaded = self._builder.load(self._variable)
        return loaded if self._is_storage else self._builder.op.Image(loaded)

    def _coordinate(self, at: Sequence[spv.Value]) -> spv.Value:
        builder = self._builder
        return builder.construct(builder.vector_type(builder.u32, len(at)), *at) if len(at) > 1 else at[0]

    def _convert(self, value: spv.Value, type: spv.Type) -> spv.Value:
        if value.type.width == type.width:
            return bitcast(self._builder, value, type)
        return self._builder.op.FConvert(value, result_type=type)

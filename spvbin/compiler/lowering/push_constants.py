"""The push-constant block. Narrow scalars are cut out of whole words, which needs no device feature."""

from __future__ import annotations

from collections import defaultdict

from spvbin import builder as spv
from spvbin.abi.kernel import KernelDescription, Quantity
from spvbin.abi.types import F16, I32, VectorType, scalar_of, size_bytes
from spvbin.compiler.ir.accessors import parameter_of
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering.context import Lowering
from spvbin.errors import located


def load_push_constants(ctx: Lowering, kernel: KernelDescription, source: Operation) -> None:
    """Declare the block, and read each member that the kernel uses."""
    words: defaultdict[int, list[Quantity]] = defaultdict(list)
    for quantity in kernel.quantities:
        if quantity.offset_bytes is not None:
            words[quantity.offset_bytes & ~3].append(quantity)
    if not words:
        return
    builder = ctx.builder
    members = [
        builder.member(
            ctx.type(held[0].type if size_bytes(held[0].type) >= 4 else I32),
            name="_".join(quantity.name for quantity in held),
            offset=offset,
        )
        for offset, held in words.items()
    ]
    block_type = builder.struct_type(members, name=f"{kernel.name}_push", Block=True)
    block = builder.variable(block_type, "PushConstant", name="push")

    users = {(operand, parameter_of(op)): op for op in source.walk() for operand in op.operands}
    for position, held in enumerate(words.values()):
        word = None
        for quantity in held:
            argument = source.body.arguments[quantity.argument]
            if user := users.get((argument, quantity.parameter)):
                with located(user.location):
                    word = word or builder.load(builder.access_chain(block, position))
                    if quantity.parameter:
                        ctx.quantities[argument, quantity.parameter] = word
                    else:
                        ctx.bind([argument], [_cut_out(ctx, word, quantity)])


def _cut_out(ctx: Lowering, word: spv.Value, quantity: Quantity) -> spv.Value:
    width, byte = scalar_of(quantity.type).width, (quantity.offset_bytes or 0) % 4
    if width >= 32:
        return word
    if width == 1:
        return ctx.builder.op.INotEqual(word & 0xFF << 8 * byte, 0)
    if quantity.type == F16:
        return ctx.builder.extract(ctx.builder.op.Bitcast(word, result_type=ctx.type(VectorType((2,), F16))), byte // 2)
    return word >> 8 * byte if byte else word

"""`gpu.printf`, as the DebugPrintf that the validation layer and RenderDoc show."""

from __future__ import annotations

import re

from spvbin.abi.types import I32, Type
from spvbin.builder import Value
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering.context import Lowering, lowers
from spvbin.compiler.lowering.words import bitcast, resize
from spvbin.compiler.passes.arithmetic.narrow_integers import is_narrow
from spvbin.errors import warn

_CONVERSION = re.compile(r"%%|%(?P<flags>[-+ #]*)(?P<size>[0-9.]*)[hljztL]*(?P<letter>.?)", re.DOTALL)
_KINDS = dict.fromkeys("di", "signed") | dict.fromkeys("ouxX", "unsigned") | dict.fromkeys("aAeEfFgG", "float")


@lowers("gpu.printf")
def lower_printf(ctx: Lowering, op: Operation) -> None:
    text = op["format"]
    if "\0" in text:
        raise op.error("the format of gpu.printf cannot hold a NUL")
    conversions = [match for match in _CONVERSION.finditer(text) if match["letter"] is not None]
    for match in conversions:
        if match["letter"] not in _KINDS:
            raise op.error(f"gpu.printf cannot print {match[0]!r}; its conversions are {', '.join(_KINDS)}")
    if len(conversions) != len(op.operands):
        raise op.error(f"the format has {len(conversions)} conversions, but there are {len(op.operands)} arguments")

    arguments = []
    respelled = {}
    for match, operand in zip(conversions, op.operands, strict=True):
        kind, value = _KINDS[match["letter"]], ctx[operand]
        if (kind == "float") != (value.type.kind == "float"):
            raise op.error(f"{match[0]!r} cannot print a value of type {operand.type}")
        arguments.append(_promote(ctx, value, operand.type, kind))
        if match["flags"]:
            warn(f"{match[0]!r} loses its flags, which the validation layer would refuse to print", op.location)
        # The layer wants `l` on exactly the 64-bit integers, whatever C would call them.
        length = "l" if value.type.width == 64 and kind != "float" else ""
        respelled[match.start()] = f"%{match['size']}{length}{match['letter']}"
    text = _CONVERSION.sub(lambda match: respelled.get(match.start(), match[0]), text)
    ctx.builder.extended("NonSemantic.DebugPrintf").DebugPrintf(ctx.builder.string(text), *arguments)


def _promote(ctx: Lowering, value: Value, source: Type, kind: str) -> Value:
    """To at least 32 bits, and of the signedness that the conversion reads."""
    builder, width = ctx.builder, max(value.type.width, 32)
    type = builder.float_type(width) if kind == "float" else builder.int_type(width, signed=kind == "signed")
    if value.type.kind == "bool":
        return builder.select(value, builder.constant(type, 1), builder.constant(type, 0))
    if is_narrow(source):
        value = resize(ctx, value, source, I32, signed=kind == "signed")
    return bitcast(builder, value, type) if value.type.width == width else builder.op.FConvert(value, result_type=type)

"""Small questions about a module's types, constants and decorations."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from spvbin import grammar
from spvbin.errors import SpvbinError
from spvbin.module import Instruction, Module, load
from spvbin.module.model import ModuleSource

ARRAYS = ("OpTypeArray", "OpTypeRuntimeArray")


def private_copy(source: ModuleSource) -> Module:
    """The module that a user gave, as one that can be changed without their seeing it."""
    if isinstance(source, str | os.PathLike) and ("\n" in str(source) or str(source).endswith(".mlir")):
        raise SpvbinError("expected a binary, found source code; make a Module of it with `spvbin.compile(text)`")
    return load(source)


def driver_words(module: Module) -> memoryview:
    """The words as a Vulkan driver takes them: in this machine's byte order, with no padding."""
    binary = module.to_binary()
    return memoryview(binary.words)[: binary.starts[-1]]


@contextmanager
def assuming_valid() -> Iterator[None]:
    """Explain what goes wrong when ids lead to the wrong kind of instruction, or round in a circle."""
    try:
        yield
    except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise SpvbinError("the module's declarations do not fit together; `spvbin val` can tell where") from error


def decorated(module: Module, id: int, decoration: str, member: int | None = None) -> Any:
    """The decoration's value, True if it takes none, or None if it is absent."""
    found = module.decoration(id, decoration, member)
    return found and next(iter(found.parameters), True)


def specialization_ids(module: Module) -> dict[Instruction, int]:
    """The constants that an application can set, each with its SpecId."""
    constants = module.find("OpSpecConstant", "OpSpecConstantTrue", "OpSpecConstantFalse")
    return {one: id for one in constants if (id := decorated(module, one["result"], "SpecId")) is not None}


def without_arrays(module: Module, type_id: int) -> tuple[Instruction, list[Instruction]]:
    """The innermost element of a type, and the array types around it from the outside in."""
    type = module.definition(type_id)
    if type.opname not in ARRAYS:
        return type, []
    element, inner = without_arrays(module, type["element_type"])
    return element, [type, *inner]


def array_length(module: Module, array: Instruction) -> int | None:
    """None for a runtime array, and for a length that `default_value` cannot work out."""
    return default_value(module, array["length"]) if array.opname == "OpTypeArray" else None


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# Operands are read as unsigned, except under the operations in _SIGNED.
_UNSIGNED: dict[str, Callable[..., int]] = {
    "OpIAdd": operator.add,
    "OpISub": operator.sub,
    "OpIMul": operator.mul,
    "OpUDiv": operator.floordiv,
    "OpUMod": operator.mod,
    "OpUConvert": operator.pos,
    "OpSNegate": operator.neg,
    "OpNot": operator.invert,
    "OpShiftLeftLogical": lambda a, b: a << min(b, 64),
    "OpShiftRightLogical": operator.rshift,
    "OpBitwiseAnd": operator.and_,
    "OpBitwiseOr": operator.or_,
    "OpBitwiseXor": operator.xor,
    "OpLogicalAnd": operator.and_,
    "OpLogicalOr": operator.or_,
    "OpLogicalNot": operator.not_,
    "OpLogicalEqual": operator.eq,
    "OpLogicalNotEqual": operator.ne,
    "OpIEqual": operator.eq,
    "OpINotEqual": operator.ne,
    "OpULessThan": operator.lt,
    "OpULessThanEqual": operator.le,
    "OpUGreaterThan": operator.gt,
    "OpUGreaterThanEqual": operator.ge,
    "OpSelect": lambda condition, a, b: a if condition else b,
}
_SIGNED: dict[str, Callable[..., int]] = {
    "OpSDiv": _quotient,
    "OpSRem": lambda a, b: a - b * _quotient(a, b),
    "OpSMod": operator.mod,
    "OpSConvert": operator.pos,
    "OpShiftRightArithmetic": operator.rshift,
    "OpSLessThan": operator.lt,
    "OpSLessThanEqual": operator.le,
    "OpSGreaterThan": operator.gt,
    "OpSGreaterThanEqual": operator.ge,
}


def default_value(module: Module, id: int) -> int | None:
    """The bits of an integer or Boolean constant when nothing is specialized, if they can be worked out."""
    known: dict[int, int | None] = {}

    def width(id: int) -> int:
        return min(int(module.type_of(id).fields.get("width", 1)), 64)

    def value(id: int, signed: bool = False) -> int | None:
        if id not in known:
            number = evaluate(module.definition(id))
            known[id] = number and int(number) % 2 ** width(id)
        bits = known[id]
        return bits - 2 ** width(id) if signed and bits and bits >> width(id) - 1 else bits

    def evaluate(constant: Instruction) -> int | None:
        if module.definition(constant["result_type"]).opname not in ("OpTypeInt", "OpTypeBool"):
            return None
        if constant.opname != "OpSpecConstantOp":
            return None if constant.opname == "OpUndef" else int(module.constant_value(constant["result"]))
        opcode, *operands = constant.words[3:]
        opname = grammar.core().names.get(opcode, "")
        if opname == "OpCompositeExtract":
            parts = module.definition(operands[0]).fields.get("constituents")
            return value(parts[operands[1]]) if parts and len(operands) == 2 else None
        if not (function := _SIGNED.get(opname) or _UNSIGNED.get(opname)):
            return None
        numbers = [value(operand, opname in _SIGNED) for operand in operands]
        return None if None in numbers else function(*numbers)

    try:
        return value(id)
    except ZeroDivisionError:
        return None

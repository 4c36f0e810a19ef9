"""A Module's types and constants, as the dialect has them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spvbin.abi.types import I1, FloatType, IntegerType, Type, VectorType
from spvbin.compiler.dialect.decorations import name_of
from spvbin.compiler.ir import spirv_types as spirv
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.mlir.signatures import spirv_enum
from spvbin.compiler.mlir.spelling import UniqueNames
from spvbin.errors import DecodeError, SpvbinError
from spvbin.module import Instruction, Module

# Text repeats a type or constant in full wherever a binary has its id, so a small binary can stand for endless text.
MAX_SPELLED_PARTS = 1 << 16

_FLOATS = {(type.width, encoding): type for type, encoding in spirv.FLOAT_ENCODINGS.items()}
SCALAR_CONSTANTS = ("OpConstant", "OpConstantTrue", "OpConstantFalse")


class Inexpressible(SpvbinError):
    """An error that already names its instruction."""


def blame(instruction: Instruction, problem: str) -> Inexpressible:
    place = "" if instruction.word_offset is None else f"word {instruction.word_offset}: "
    result = f" %{instruction.result}" if instruction.result else ""
    return Inexpressible(f"{place}{instruction.opname}{result}: {problem}")


@contextmanager
def blaming(instruction: Instruction) -> Iterator[None]:
    """Name `instruction` in any error that names none."""
    try:
        yield
    except (Inexpressible, DecodeError):
        raise
    except SpvbinError as error:
        raise blame(instruction, str(error)) from None
    except RecursionError:
        raise blame(instruction, "it is nested too deeply, or defined in terms of itself") from None


def enumerant(mnemonic: str, value: int) -> Any:
    """The dialect's name for a value, or its names for a mask."""
    try:
        return spirv_enum(mnemonic).of_number(int(value))
    except SpvbinError:
        shown = getattr(value, "name", None) or int(value)
        raise SpvbinError(f"the dialect has no {mnemonic.replace('_', ' ')} {shown}") from None


class TypeDeserializer:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._made: dict[int, Type] = {}
        self._parts: dict[int, int] = {}
        self._names = UniqueNames()
        forward = (module.definition(one.pointer_type) for one in module.find("OpTypeForwardPointer"))
        steps = module.find("OpPtrAccessChain", "OpInBoundsPtrAccessChain", "OpPtrDiff")
        self._stepped = {module.definition(id).result_type for step in steps for id in step.used_ids()}
        self._maybe_recursive = {pointer.fields.get("type") for pointer in forward}

    def __call__(self, id: int) -> Type:
        if id not in self._made:
            declaration = self._module.definition(id)
            with blaming(declaration):
                self._made[id] = self._make(id, declaration)
                self._parts[id] = 1 + sum(self._parts.get(part, 0) for part in declaration.used_ids())
                if self._parts[id] > MAX_SPELLED_PARTS:
                    raise SpvbinError(f"its text would have more than {MAX_SPELLED_PARTS} parts")
        return self._made[id]

    def integer(self, id: int) -> int:
        """The value of a constant that the dialect writes as part of a type or as an attribute."""
        if self._module.definition(id).opname not in ("OpConstant", "OpConstantNull"):
            raise SpvbinError(f"the dialect needs a plain constant in place of %{id}")
        return int(self._module.constant_value(id))

    def scalar(self, constant: Instruction) -> Constant:
        """A scalar constant, or a specialization constant's default."""
        type: Any = self(constant["result_type"])
        if not isinstance(type, IntegerType | FloatType):
            raise SpvbinError(f"{type} is not a scalar type")
        return Constant(type, (constant.fields.get("value", constant.opname.endswith("True")) % (1 << type.width),))

    def attribute(self, id: int) -> Any:
        """The `value` of a spirv.Constant, or None for a constant that it cannot hold, such as a struct."""
        constant = self._module.definition(id)
        if constant.opname not in (*SCALAR_CONSTANTS, "OpConstantNull", "OpConstantComposite"):
            return None
        type = self(constant["result_type"])
        if scalar_count(type) > MAX_SPELLED_PARTS:
            raise SpvbinError(f"its text would have more than {MAX_SPELLED_PARTS} parts")
        if constant.opname == "OpConstantNull":
            return zero(type)
        if constant.opname in SCALAR_CONSTANTS:
            return self.scalar(constant)
        if not isinstance(type, VectorType | spirv.CooperativeMatrixType | spirv.ArrayType):
            return None
        found = [self(self._module.type_of(part)["result"]) for part in constant.constituents]
        if found != [type.element] * getattr(type, "count", 1):
            raise SpvbinError(f"its constituents do not make a {type}")
        parts = tuple(map(self.attribute, constant.constituents))
        if None in parts:
            return None
        if isinstance(type, spirv.ArrayType):
            return parts
        bits = tuple(part.bits[0] for part in parts)
        return Constant(type, bits[:1] if len(set(bits)) == 1 else bits)

    def _make(self, id: int, declaration: Instruction) -> Type:
        if declaration.opname == "OpTypeStruct":
            return self._struct(id, declaration)
        decorations = dict(self._decorations(id))
        stride = decorations.pop("ArrayStride", None) if declaration.opname.endswith("Array") else None
        if declaration.opname == "OpTypePointer" and id not in self._stepped:
            decorations.pop("ArrayStride", None)  # Only pointer arithmetic reads it.
        if decorations:
            raise SpvbinError(f"the dialect cannot give this type {', '.join(decorations)}")
        match declaration.opname, list(declaration.fields.values())[1:]:
            case "OpTypeVoid", _:
                return spirv.VOID
            case "OpTypeBool", _:
                return I1
            case "OpTypeInt", [8 | 16 | 32 | 64 as width, signedness]:
                return IntegerType(width, "s" if signedness else "")
            case "OpTypeFloat", [width, encoding] if real := _FLOATS.get((width, getattr(encoding, "name", None))):
                return real
            case "OpTypeVector", [component, 2 | 3 | 4 | 8 | 16 as count] if isinstance(
                self(component), IntegerType | FloatType
            ):
                return VectorType((count,), self(component))
            case "OpTypeMatrix", [column, count] if isinstance(vector := self(column), VectorType):
                return spirv.MatrixType(count, vector)
            case "OpTypeArray", [element, length]:
                return spirv.ArrayType(self.integer(length), self(element), stride)
            case "OpTypeRuntimeArray", [element]:
                return spirv.RuntimeArrayType(self(element), stride)
            case "OpTypePointer", [storage_class, pointee]:
                return spirv.PointerType(self(pointee), enumerant("storage_class", storage_class))
            case "OpTypeImage", [element, *traits, None]:
                return spirv.ImageType(self(element), *map(enumerant, spirv.IMAGE_ENUMS.values(), traits))
            case "OpTypeSampledImage", [image] if isinstance(image_type := self(image), spirv.ImageType):
                return spirv.SampledImageType(image_type)
            case "OpTypeCooperativeMatrixKHR", [element, *numbers]:
                scope, rows, columns, use = map(self.integer, numbers)
                traits = [enumerant("scope", scope), enumerant("coop_matrix_use_khr", use)]
                return spirv.CooperativeMatrixType((rows, columns), self(element), *traits)
        raise SpvbinError("the dialect has no such type")

    def _struct(self, id: int, declaration: Instruction) -> Type:
        name = self._module.name(id) or (f"spirv_struct_{id}" if id in self._maybe_recursive else "")
        struct = spirv.StructType(
            name=name and self._names.take(re.sub(r"^(?=[0-9$.])|[^\w$.]", "_", name, flags=re.ASCII))
        )
        if id in self._maybe_recursive:
            self._made[id] = struct
        members = []
        for position, member in enumerate(declaration.member_types):
            decorations = dict(self._decorations(id, position))
            offset = decorations.pop("Offset", None)
            members.append(spirv.SpirvMember(self(member), offset, tuple(decorations.items())))
        # MLIR cannot parse an empty struct with decorations. Block, the one that matters, is implied.
        struct.define(tuple(members), tuple(self._decorations(id)) if members else ())
        return struct

    def _decorations(self, id: int, member: int | None = None) -> Iterator[tuple[str, int | None]]:
        for annotation in self._module.decorations(id, member):
            with blaming(annotation):
                name, parameters = name_of(annotation), annotation.parameters
                if len(parameters) > 1 or not all(isinstance(parameter, int) for parameter in parameters):
                    raise SpvbinError(f"the dialect cannot put {name} in a type")
            yield name, int(parameters[0]) if parameters else None


def scalar_count(type: Type) -> int:
    if isinstance(type, spirv.ArrayType):
        return type.count * scalar_count(type.element)
    return sum(map(scalar_count, spirv.held_types(type))) if isinstance(type, spirv.StructType) else 1


def zero(type: Type) -> Any:
    """The `value` of a spirv.Constant that is all zeros, or None if the type has none."""
    if isinstance(type, spirv.ArrayType):
        element = zero(type.element)
        return element and (element,) * type.count
    has_numbers = isinstance(type, IntegerType | FloatType | VectorType | spirv.CooperativeMatrixType)
    return Constant(type, (0,)) if has_numbers else None

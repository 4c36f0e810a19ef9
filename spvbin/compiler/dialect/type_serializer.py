"""The dialect's types and constants, made in a Builder."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from spvbin import builder
from spvbin.abi.types import FloatType, IntegerType, Type, VectorType
from spvbin.compiler.ir import spirv_types as spirv
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.mlir.signatures import spirv_enum
from spvbin.compiler.mlir.spelling import spell
from spvbin.errors import SpvbinError
from spvbin.schema.words import MAX_WORD, MAX_WORD_COUNT

MAX_CONSTITUENTS = MAX_WORD_COUNT - 3  # What one instruction holds after its opcode, type and result.

_BUFFER_CLASSES = ("StorageBuffer", "Uniform", "PushConstant", "PhysicalStorageBuffer")


def number(mnemonic: str, name: str | Iterable[str]) -> int:
    """What one of the dialect's enumerants is in a binary. Its name may differ from the grammar's."""
    return spirv_enum(mnemonic).number(name)


class TypeSerializer:
    def __init__(self, target: builder.Builder, module: Operation) -> None:
        self._builder = target
        self._made: dict[Type, builder.Type] = {}
        self._blocks = _implicit_blocks(module)
        self._open: list[Type] = []
        self._forward: dict[spirv.PointerType, builder.Type] = {}

    def __call__(self, type: Type) -> builder.Type:
        if type not in self._made:
            self._made[type] = self._make(type)
        return self._made[type]

    def constant(self, type: builder.Type, value: Any) -> builder.Value:
        """`value` is a `Constant`, whose numbers fill the type in row-major order, or a tuple of constituents."""
        if isinstance(value, Constant):
            return self._fill(type, value.bits)
        if not isinstance(value, tuple) or type.kind != "array" or len(value) != type.count:
            raise SpvbinError(f"{spell(value):.80} is not a constant of type {type}")
        return self._builder.constant(type, [self.constant(type.element, part) for part in value])

    def _fill(self, type: builder.Type, bits: tuple[int, ...]) -> builder.Value:
        if type.kind in ("bool", "int", "float") and len(bits) == 1:
            make = self._builder.constant if type.kind == "bool" else self._builder.constant_from_bits
            return make(type, bits[0])
        count = 1 if type.kind == "OpTypeCooperativeMatrixKHR" else type.count
        if not count or count > MAX_CONSTITUENTS or (len(bits) > 1 and len(bits) % count):
            raise SpvbinError(f"{len(bits)} numbers cannot make a constant of type {type}")
        if len(bits) == 1:
            return self._builder.constant(type, [self._fill(type.element, bits)] * count)
        size = len(bits) // count
        parts = [self._fill(type.element, bits[start : start + size]) for start in range(0, len(bits), size)]
        return self._builder.constant(type, parts)

    def _make(self, type: Type) -> builder.Type:
        b = self._builder
        match type:
            case IntegerType(1):
                return b.boolean
            case IntegerType(width, sign):
                return b.int_type(width, signed=sign == "s")
            case FloatType(width) if type in spirv.FLOAT_ENCODINGS:
                return b.float_type(width, encoding=spirv.FLOAT_ENCODINGS[type])
            case VectorType((count,), element):
                return b.vector_type(self(element), count)
            case spirv.ArrayType(count, element, stride):
                return b.array_type(self(element), count, stride=stride)
            case spirv.RuntimeArrayType(element, stride):
                return b.array_type(self(element), stride=stride)
            case spirv.MatrixType(count, column):
                return b.matrix_type(self(column), count)
            case spirv.CooperativeMatrixType(shape, element, scope, use):
                numbers = number("scope", scope), *shape, number("coop_matrix_use_khr", use)
                return b.declare_type("OpTypeCooperativeMatrixKHR", self(element), *numbers)
            case spirv.ImageType(element):
                traits: Any = {name: number(enum, getattr(type, name)) for name, enum in spirv.IMAGE_ENUMS.items()}
                return b.image_type(self(element), **traits)
            case spirv.SampledImageType(image):
                return b.sampled_image_type(self(image))
            case spirv.PointerType():
                return self._pointer(type)
            case spirv.StructType():
                return self._struct(type)
            case spirv.VOID:
                return b.void
        raise SpvbinError(f"the type {type} cannot be put in a binary")

    def _pointer(self, type: spirv.PointerType) -> builder.Type:
        storage_class = number("storage_class", type.storage_class)
        if type.pointee in self._open:
            self._forward[type] = self._builder.forward_pointer(storage_class)
            return self._forward[type]
        return self._builder.pointer_type(self(type.pointee), storage_class)

    def _struct(self, type: spirv.StructType) -> builder.Type:
        # It is entered a second time if it points to a struct that holds it by value.
        if self._open.count(type) > len(set(self._open)):
            raise SpvbinError(f"the struct {type.name} holds itself, and not through a pointer")
        self._open.append(type)
        members = [
            self._builder.member(self(member.type), offset=member.offset, **_keywords(member.decorations))
            for member in type.members
        ]
        self._open.pop()
        decorations = _keywords(type.decorations)
        if type in self._blocks and "BufferBlock" not in decorations:
            decorations["Block"] = True
        struct = self._builder.struct_type(members, name=type.name or None, **decorations)
        for pointer in [pointer for pointer in self._forward if pointer.pointee == type]:
            self._builder.complete_pointer(self._forward.pop(pointer), struct)
        return struct


def _keywords(decorations: spirv.Decorations) -> dict[str, Any]:
    return {
        name: True if value is None else value & MAX_WORD if isinstance(value, int) else value
        for name, value in decorations
    }


def _implicit_blocks(module: Operation) -> set[Type]:
    """The structs that are buffers. MLIR makes them Blocks, whether or not their type says so."""
    variables = {op["type"] for op in module.body.operations if op.name == "spirv.GlobalVariable"}
    pending = [*variables, *{value.type for op in module.walk() for value in (*op.operands, *op.results)}]
    for function in module.body.operations:
        pending += function["function_type"].inputs if function.name == "spirv.func" else ()
    seen: set[Type] = set()
    while pending:
        if (type := pending.pop()) not in seen:
            seen.add(type)
            pending += [type.pointee] if isinstance(type, spirv.PointerType) else spirv.held_types(type)
    nested = {part for type in seen for part in spirv.held_types(type)}
    buffers = {type for type in seen if isinstance(type, spirv.PointerType) and type.storage_class in _BUFFER_CLASSES}
    return {_without_arrays(type.pointee) for type in buffers & variables} | {type.pointee for type in buffers} - nested


def _without_arrays(type: Type) -> Type:
    while isinstance(type, spirv.ArrayType | spirv.RuntimeArrayType):
        type = type.element
    return type

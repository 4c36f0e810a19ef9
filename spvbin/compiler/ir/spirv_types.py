"""The types of MLIR's spirv dialect. Scalars and vectors are the built-in ones. Enumerants have MLIR's names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from spvbin.abi.types import F16, F32, F64, FloatType, Type, VectorType
from spvbin.compiler.ir.types import OpaqueType
from spvbin.errors import SpvbinError
from spvbin.grammar.tables import core

VOID = OpaqueType("none")
FLOAT_ENCODINGS = {F16: None, F32: None, F64: None, FloatType(16, "bf16"): "BFloat16KHR"}
"""The floats that SPIR-V has, each with the last operand of its OpTypeFloat."""

Decorations = tuple[tuple[str, Any], ...]
"""Pairs of a decoration's name and its value: None, an int, or the MLIR text of any other attribute."""


class SpirvType(Type):
    keyword: str

    def parameters(self, enclosing: tuple[str, ...]) -> str:
        """The text between the angle brackets, inside the identified structs that are named in `enclosing`."""
        raise NotImplementedError

    def __str__(self) -> str:
        return _spell(self, ())


def _spell(type: Type, enclosing: tuple[str, ...]) -> str:
    return f"{type.keyword}<{type.parameters(enclosing)}>" if isinstance(type, SpirvType) else str(type)


def _check_stride(stride: int | None) -> None:
    if stride is not None and not 0 < stride < 1 << 32:
        raise SpvbinError(f"ArrayStride must be greater than zero and fit in 32 bits, but is {stride}")


def _spell_stride(stride: int | None) -> str:
    return f", stride={stride}" if stride else ""


@dataclass(frozen=True, repr=False)
class ArrayType(SpirvType):
    keyword = "!spirv.array"
    count: int
    element: Type
    stride: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.count < 1 << 32:
            raise SpvbinError(f"an array's length must be greater than zero and fit in 32 bits, but is {self.count}")
        _check_stride(self.stride)

    def parameters(self, enclosing: tuple[str, ...]) -> str:
        return f"{self.count} x {_spell(self.element, enclosing)}{_spell_stride(self.stride)}"


@dataclass(frozen=True, repr=False)
class RuntimeArrayType(SpirvType):
    keyword = "!spirv.rtarray"
    element: Type
    stride: int | None = None

    def __post_init__(self) -> None:
        _check_stride(self.stride)

    def parameters(self, enclosing: tuple[str, ...]) -> str:
        return _spell(self.element, enclosing) + _spell_stride(self.stride)


@dataclass(frozen=True, repr=False)
class PointerType(SpirvType):
    keyword = "!spirv.ptr"
    pointee: Type
    storage_class: str

    def parameters(self, enclosing: tuple[str, ...]) -> str:
        return f"{_spell(self.pointee, enclosing)}, {self.storage_class}"


@dataclass(frozen=True, repr=False)
class MatrixType(SpirvType):
    keyword = "!spirv.matrix"
    count: int
    column: VectorType

    def __post_init__(self) -> None:
        if not 2 <= self.count <= 4:
            raise SpvbinError(f"a matrix has 2, 3 or 4 columns, not {self.count}")
        if self.column.shape not in ((2,), (3,), (4,)) or not isinstance(self.element, FloatType):
            raise SpvbinError(f"a matrix's column is a vector of 2, 3 or 4 floats, not {self.column}")

    @property
    def element(self) -> Type:
        return self.column.element

    def parameters(self, enclosing: tuple[str, ...]) -> str:
        return f"{self.count} x {self.column}"


@dataclass(frozen=True, repr=False)
class CooperativeMatrixType(SpirvType):
    keyword = "!spirv.coopmatrix"
    shape: tuple[int, int]
    """Rows and columns."""
    element: Type
    scope: str
    use: str
    """`MatrixA`, `MatrixB` or `MatrixAcc`."""

    def parameters(self, enclosing: tuple[str, ...]) -> str:
        return f"{self.shape[0]}x{self.shape[1]}x{self.element}, {self.scope}, {self.use}"


@dataclass(frozen=True, repr=False)
class ImageType(SpirvType):
    """The fields are OpTypeImage's operands, under the builder's names. `IMAGE_ENUMS` has the enumeration of each."""

    keyword = "!spirv.image"
    element: Type
    dim: str
    depth: str
    arrayed: str
    multisampled: str
    sampled: str
    format: str

    def parameters(self, enclosing: tuple[str, ...]) -> str:
        return ", ".join([str(self.element), *(getattr(self, name) for name in IMAGE_ENUMS)])


IMAGE_ENUMS = {
    "dim": "dim",
    "depth": "image_depth_info",
    "arrayed": "image_arrayed_info",
    "multisampled": "image_sampling_info",
    "sampled": "image_sampler_use_info",
    "format": "image_format",
}


@dataclass(frozen=True, repr=False)
class SampledImageType(SpirvType):
    keyword = "!spirv.sampled_image"
    image: ImageType

    def parameters(self, enclosing: tuple[str, ...]) -> str:
        return str(self.image)


class SpirvMember(NamedTuple):
    type: Type
    offset: int | None = None
    decorations: Decorations = ()


class StructType(SpirvType):
    """A struct with a `name` is identified. Make it first and `define` it later, so that it can point to itself."""

    keyword = "!spirv.struct"

    def __init__(self, members: tuple[SpirvMember, ...] = (), decorations: Decorations = (), *, name: str = "") -> None:
        self.name = name
        self.define(members, decorations)

    def define(self, members: tuple[SpirvMember, ...], decorations: Decorations = ()) -> None:
        offsets = [member.offset for member in members if member.offset is not None]
        if offsets and len(offsets) != len(members):
            raise SpvbinError("give an offset to every member of a struct, or to none")
        for offset in offsets:
            if not 0 <= offset < 1 << 32:
                raise SpvbinError(f"a member's offset cannot be negative, and must fit in 32 bits, but is {offset}")
        self.members = tuple(member._replace(decorations=self._in_order(member.decorations)) for member in members)
        self.decorations = self._in_order(decorations)

    def _in_order(self, decorations: Decorations) -> Decorations:
        """As in MLIR, the order is no part of a literal struct's identity."""
        numbers = core().kind("Decoration").numbers
        return tuple(decorations if self.name else sorted(decorations, key=lambda pair: numbers.get(pair[0], 0)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StructType) or self.name != other.name:
            return False
        if self.name:  # Its members may lead back to it.
            return self is other or str(self) == str(other)
        return (self.members, self.decorations) == (other.members, other.decorations)

    def __hash__(self) -> int:
        return hash(self.name or self.members)

    def parameters(self, enclosing: tuple[str, ...]) -> str:
        if self.name in enclosing:
            return self.name
        names = (self.name,) if self.name else ()
        members = ", ".join(_spell_member(member, enclosing + names) for member in self.members)
        return ", ".join([*names, f"({members})", *_spell_decorations(self.decorations)])


def _spell_member(member: SpirvMember, enclosing: tuple[str, ...]) -> str:
    notes = [*([] if member.offset is None else [str(member.offset)]), *_spell_decorations(member.decorations)]
    return _spell(member.type, enclosing) + (f" [{', '.join(notes)}]" if notes else "")


def _spell_decorations(decorations: Decorations) -> list[str]:
    return [name if value is None else f"{name}={value}" for name, value in decorations]


def held_types(type: Type) -> list[Type]:
    """A struct's members, or an array's element."""
    if isinstance(type, StructType):
        return [member.type for member in type.members]
    return [type.element] if isinstance(type, ArrayType | RuntimeArrayType) else []


def member_type(composite: Type, index: int | None) -> Type:
    """The type of a composite's part. The index is None if it is known only at run time."""
    match composite:
        case StructType(members=members):
            if index is None:
                raise SpvbinError("an index into a struct must be a constant")
            part, count = members[index].type if 0 <= index < len(members) else VOID, len(members)
        case ArrayType(count, part) | MatrixType(count, part) | VectorType((count,), part):
            pass
        case RuntimeArrayType(part) | CooperativeMatrixType(_, part):
            count = 1 << 32
        case _:
            raise SpvbinError(f"{composite} has no parts to index")
    if index is not None and not 0 <= index < count:
        raise SpvbinError(f"index {index} is out of bounds for {composite}")
    return part

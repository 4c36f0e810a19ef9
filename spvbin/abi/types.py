"""Scalar and vector types, and the room that they take in memory."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from spvbin.errors import SpvbinError


class Type:
    """An MLIR type: immutable, compared by value, and printed by `str`."""

    def strides_and_offset(self) -> tuple[tuple[int | None, ...], int | None]:
        raise SpvbinError(f"{self} has no strides, as it is not a ranked memref")

    def __repr__(self) -> str:
        return f"parse_type({str(self)!r})"


@dataclass(frozen=True, repr=False)
class IntegerType(Type):
    width: int
    sign: str = ""
    """`s`, `u`, or nothing for a signless integer."""

    def __str__(self) -> str:
        return f"{self.sign}i{self.width}"


@dataclass(frozen=True, repr=False)
class IndexType(Type):
    width = 32
    sign = ""

    def __str__(self) -> str:
        return "index"


@dataclass(frozen=True, repr=False)
class FloatType(Type):
    width: int
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class VectorType(Type):
    shape: tuple[int, ...]
    element: Type

    @property
    def count(self) -> int:
        return prod(self.shape)

    def __str__(self) -> str:
        return f"vector<{''.join(f'{size}x' for size in self.shape)}{self.element}>"


ScalarType = IntegerType | IndexType | FloatType

I1, I8, I16, I32, I64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
F16, F32, F64 = (FloatType(width, f"f{width}") for width in (16, 32, 64))
INDEX = IndexType()


def scalar_of(type: Type) -> ScalarType:
    """A vector's element type, or the scalar type itself."""
    scalar = type.element if isinstance(type, VectorType) else type
    if not isinstance(scalar, ScalarType):
        raise SpvbinError(f"expected a scalar or vector type, found {type}")
    return scalar


def shaped_like(model: Type, scalar: Type) -> Type:
    """A vector of `scalar` if `model` is a vector, and otherwise `scalar`."""
    return VectorType(model.shape, scalar) if isinstance(model, VectorType) else scalar


def dtype_of(type: Type) -> str:
    """NumPy's name for the scalars of `type`. Only the types that have one exist in a kernel."""
    match scalar_of(type):
        case IntegerType(1):
            return "bool"
        case IntegerType(8 | 16 | 32 | 64) | IndexType() as integer:
            return f"{'u' if integer.sign == 'u' else ''}int{integer.width}"
        case FloatType(width) as real if real in (F16, F32, F64):
            return f"float{width}"
        case other:
            raise SpvbinError(f"{other} is not supported; kernels have i1, i8, i16, i32, i64, index, f16, f32 and f64")


def scalar_slots(type: Type) -> int:
    """How many scalars' room an element takes: three lanes take that of four."""
    if not isinstance(type, VectorType):
        return 1
    return 4 if type.shape == (3,) else type.count


def size_bytes(type: Type) -> int:
    return scalar_slots(type) * -(-scalar_of(type).width // 8)

"""The terms in which signatures constrain types, and the rules by which they derive one type from another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import F32, I1, I32, INDEX, FloatType, IntegerType, Type, VectorType
from spvbin.compiler.ir.types import FunctionType, OpaqueType, TensorType
from spvbin.compiler.mlir.signatures import Constraint
from spvbin.errors import SpvbinError

MAX_LANES = 1 << 16
"""The most that one operation may name one by one."""

ASYNC_TOKEN = OpaqueType("!gpu.async.token")

ONLY_TYPE: dict[str, Type] = {
    **{str(type): type for type in (I1, I32, F32, INDEX, ASYNC_TOKEN)},
    **{name: OpaqueType(name) for name in (f"!gpu.sparse.{k}_handle" for k in ("spmat", "dntensor", "spgemmop"))},
}
"""The constraints that leave no choice, so that text need not give the type."""

Shaped = VectorType | MemRefType | TensorType


def _opaque(type: Type, prefix: str) -> bool:
    return isinstance(type, OpaqueType) and type.text.startswith(prefix)


def is_strided(type: MemRefType) -> bool:
    try:
        return not type.maps or bool(type.strides_and_offset())
    except SpvbinError:
        return False


_TERMS: dict[str, Callable[[Any], bool]] = {
    "any": lambda _: True,
    "float": lambda type: isinstance(type, FloatType),
    "function": lambda type: isinstance(type, FunctionType),
    "integer": lambda type: isinstance(type, IntegerType),
    "memref": lambda type: isinstance(type, MemRefType),
    "rank 1 or more": lambda type: bool(getattr(type, "shape", ())),
    "ranked": lambda type: isinstance(type, Shaped),
    "scalable vector": lambda type: _opaque(type, "vector<"),
    "signless integer": lambda type: isinstance(type, IntegerType) and not type.sign,
    "static": lambda type: isinstance(type, Shaped) and None not in type.shape,
    "strided": lambda type: isinstance(type, MemRefType) and is_strided(type),
    "tensor": lambda type: isinstance(type, TensorType),
    "unranked memref": lambda type: _opaque(type, "memref<"),
    "unranked tensor": lambda type: _opaque(type, "tensor<*"),
    "vector": lambda type: isinstance(type, VectorType),
}


def holds(constraint: Constraint, type: Type) -> bool:
    match constraint:
        case str():
            if term := _TERMS.get(constraint):
                return term(type)
            return (getattr(type, "keyword", None) if constraint[0] == "!" else str(type)) == constraint
        case ["or", *parts]:
            return any(holds(part, type) for part in parts)
        case ["and", *parts]:
            return all(holds(part, type) for part in parts)
        case ["element", part]:
            return isinstance(type, OpaqueType) or holds(part, element_of(type))
        case ["width", width]:
            return isinstance(type, IntegerType) and type.width == width
        case ["lanes", count]:
            return isinstance(type, VectorType) and type.count == count
    return isinstance(type, Shaped) and len(type.shape) == constraint[1]


def describe(constraint: Constraint, *, nested: bool = False) -> str:
    """A constraint in words, such as `float or (vector or tensor) of float`."""
    match constraint:
        case "rank 1 or more":
            return f"of {constraint}"
        case "ranked" | "static" | "strided":
            return f"that is {constraint}"
        case ["or", *parts] if all(part[0] == "lanes" for part in parts):
            return f"with {'/'.join(str(count) for _, count in parts)} lanes"
        case ["or", *parts]:
            text = " or ".join(map(describe, parts))
            return f"({text})" if nested else text
        case ["and", *parts]:
            return " ".join(describe(part, nested=True) for part in parts if part != ["element", "any"])
        case ["element", part]:
            return f"of {describe(part, nested=True)}"
        case [term, number]:
            return {"width": f"i{number}", "lanes": f"with {number} lanes", "rank": f"of rank {number}"}[term]
    return str(constraint)


def element_of(type: Type) -> Type:
    """What a shaped type or a matrix holds, or else the type itself."""
    return getattr(type, "element", type)


def shape_of(type: Type) -> tuple[int | None, ...] | None:
    return type.shape if isinstance(type, Shaped) else None


def compatible(first: Sequence[int | None] | None, second: Sequence[int | None] | None) -> bool:
    """Whether two shapes, or lists of strides, could be equal at run time."""
    if first is None or second is None or first == second:
        return first == second
    return len(first) == len(second) and all(a == b or None in (a, b) for a, b in zip(first, second, strict=True))


def _part(type: Type, name: str, owner: str) -> Any:
    if not hasattr(type, name):
        raise SpvbinError(f"expected {owner}, found {type}")
    return getattr(type, name)


def _mask(type: Type) -> Type:
    return replace(type, element=I1) if isinstance(type, VectorType | TensorType) else I1


def _vector(type: Type) -> VectorType:
    if not isinstance(type, VectorType):
        raise SpvbinError(f"expected a vector, found {type}")
    return type


def _resized(type: Type, resize: Callable[[int], int]) -> Type:
    *leading, last = _vector(type).shape or (1,)
    return VectorType((*leading, resize(last)), element_of(type))


def _half(size: int) -> int:
    if size % 2:
        raise SpvbinError(f"the last dimension must be even, not {size}")
    return size // 2


def _lanes(type: Type) -> list[Type]:
    if not isinstance(type, VectorType | TensorType) or None in type.shape:
        raise SpvbinError(f"expected a vector or a tensor of static shape, found {type}")
    if (count := prod(size or 0 for size in type.shape)) > MAX_LANES:
        raise SpvbinError(f"{type} has more lanes than the limit of {MAX_LANES}")
    return [element_of(type)] * count


DERIVATIONS: dict[str, Callable[[Type], list[Type]]] = {
    "doubled": lambda type: [_resized(type, lambda size: 2 * size)],
    "element": lambda type: [element_of(type)],
    "halved": lambda type: [_resized(type, _half)],
    "image": lambda type: [_part(type, "image", "a sampled image")],
    "inputs": lambda type: list(_part(type, "inputs", "a function")),
    "lanes": _lanes,
    "mask": lambda type: [_mask(type)],
    "pointee": lambda type: [_part(type, "pointee", "a pointer")],
    "results": lambda type: list(_part(type, "results", "a function")),
    "same": lambda type: [type],
    "texel": lambda type: [element_of(_part(type, "image", "a sampled image"))],
}

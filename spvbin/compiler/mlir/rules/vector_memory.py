"""The vector operations that touch memory."""

from __future__ import annotations

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I1, VectorType, shaped_like
from spvbin.compiler.mlir.constraints import element_of, is_strided, shape_of
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook
from spvbin.errors import SpvbinError

rules = RuleBook("vector")


def _vector(check: Checker) -> VectorType:
    """What is loaded or stored."""
    return (check.values.get("valueToStore") or check.op.results)[0].typed(VectorType)


@rules("load", "store")
def _access(check: Checker) -> None:
    memref, vector = check.type("base"), _vector(check)
    check.indices("base")
    if memref.element not in (vector, vector.element):
        raise SpvbinError(f"{memref} does not hold {vector} or its elements")
    if memref.rank < len(vector.shape):
        raise SpvbinError(f"{memref} has fewer dimensions than {vector}")
    if vector.count > 1 and not (is_strided(memref) and memref.strides_and_offset()[0][-1] == 1):
        raise SpvbinError(f"the last dimension of {memref} must have stride 1; vector.transfer_read and write take any")


@rules("maskedload", "maskedstore", "expandload", "compressstore", "gather", "scatter")
def _masked_access(check: Checker) -> None:
    vector, scattered = _vector(check), "offsets" in check.values
    check.indices("base", "offsets" if scattered else "indices")
    check.match("the element type", [vector.element], [check.type("base").element])
    check.match("the mask", check["mask"], [shaped_like(vector, I1)])
    check.match("the pass-through value", check.values.get("pass_thru", [vector]), [vector])
    if scattered:
        check.match("the index vector", check["indices"], [shaped_like(vector, check.type("indices").element)])


@rules("transfer_read", "transfer_write")
def _transfer(check: Checker) -> None:
    op, memref, vector = check.op, check.type("base"), _vector(check)
    map, axes = op["permutation_map"], op["permutation_map"].projection
    check.indices("base")
    inner = memref.element.shape if isinstance(memref.element, VectorType) else ()
    outer = len(vector.shape) - len(inner)
    if element_of(memref.element) != vector.element or outer < 0 or vector.shape[outer:] != inner:
        raise SpvbinError(f"{vector} is not made of the elements of {memref}; use vector.bitcast after or before")
    if (map.dim_count, map.symbol_count, len(axes)) != (memref.rank, 0, outer):
        raise SpvbinError(f"permutation_map must go from {memref.rank} dimensions to {outer}, without symbols")
    picked = [axis for axis in axes if axis is not None]
    if len(set(picked)) != len(picked) or len(picked) + [result.constant for result in map.results].count(0) != outer:
        raise SpvbinError(f"each result of {map} must be a distinct dimension, or 0")
    check.count("'in_bounds' flag", op["in_bounds"], outer)
    if op.name == "vector.transfer_read":
        check.match("the padding", check["padding"], [memref.element])
    elif None in axes and memref.rank:
        raise SpvbinError("a write cannot broadcast a dimension")
    else:
        check.match("the result", op.results, [] if isinstance(memref, MemRefType) else [memref])
    if check["mask"]:
        if inner:
            raise SpvbinError("a transfer on a memref of vectors cannot have a mask")
        check.match("the mask", check["mask"], [VectorType(transfer_mask_shape(check), I1)])


def transfer_mask_shape(check: Checker) -> tuple[int, ...]:
    """A transfer's mask follows the memref's order of dimensions, and has none for a broadcast."""
    sizes = zip(check.op["permutation_map"].projection, _vector(check).shape, strict=False)
    return tuple(size for _, size in sorted((axis, size) for axis, size in sizes if axis is not None)) or (1,)


@rules("type_cast")
def _type_cast(check: Checker) -> None:
    source, result = check.type("memref"), check.type("result")
    shapes = [type.shape + (shape_of(type.element) or ()) for type in (source, result)]
    if shapes[0] != shapes[1] or element_of(source.element) != element_of(result.element):
        raise SpvbinError(f"{source} and {result} differ in their whole shape or their scalars")
    if source.memory_space != result.memory_space or any(type.strided or type.maps for type in (source, result)):
        raise SpvbinError(f"{source} and {result} must be in one memory space, and have no layout")

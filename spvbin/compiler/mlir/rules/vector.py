"""The vector dialect. The operations that touch memory have a file of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import prod

from spvbin.abi.affine import AffineMap
from spvbin.abi.types import I1, INDEX, FloatType, Type, VectorType, scalar_of
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.mlir.rules import vector_memory
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook, check_combining_kind
from spvbin.compiler.mlir.spelling import commas
from spvbin.errors import SpvbinError

rules = RuleBook("vector")
rules |= vector_memory.rules


def _vector_or_scalar(shape: Sequence[int], element: Type) -> Type:
    return VectorType(tuple(shape), element) if shape else element


def _check_result(check: Checker, shape: Iterable[int], element: Type) -> None:
    check.match("its result", check.op.results, [VectorType(tuple(shape), element)])


def _check_axes(axes: Sequence[int], type: VectorType) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < len(type.shape) for axis in axes):
        raise SpvbinError(f"{list(axes)} are not distinct dimensions of {type}")


@rules("broadcast")
def _broadcast(check: Checker) -> None:
    source, result = check.type("source"), check.type("vector")
    shape = source.shape if isinstance(source, VectorType) else ()
    fits = all(size in (1, wanted) for size, wanted in zip(shape[::-1], result.shape[::-1], strict=False))
    if source not in (result.element, VectorType(shape, result.element)) or len(shape) > len(result.shape) or not fits:
        raise SpvbinError(f"{source} cannot be broadcast to {result}")


@rules("bitcast")
def _bitcast(check: Checker) -> None:
    source, result = check.type("source"), check.type("result")
    if len(source.shape) != len(result.shape) or source.shape[:-1] != result.shape[:-1]:
        raise SpvbinError(f"{source} and {result} may differ only in their last dimension")
    if source.count * source.element.width != result.count * result.element.width:
        note = ", where an index has 32" if INDEX in (source.element, result.element) else ""
        raise SpvbinError(f"{source} and {result} differ in their number of bits{note}")


@rules("shape_cast")
def _shape_cast(check: Checker) -> None:
    source, result = check.type("source"), check.type("result")
    if (source.count, source.element) != (result.count, result.element):
        raise SpvbinError(f"{source} and {result} differ in their elements' number or type")


@rules("transpose")
def _transpose(check: Checker) -> None:
    source, order = check.type("vector"), check.static("permutation")
    check.count("dimension", order, len(source.shape))
    _check_axes(order, source)
    _check_result(check, (source.shape[axis] for axis in order), source.element)


@rules("extract", "insert")
def _position(check: Checker) -> None:
    whole, part = ("source", "result") if check.op.name == "vector.extract" else ("dest", "valueToStore")
    type, position = check.type(whole), check.mixed("static_position", "dynamic_position")
    # -1 is the position whose element is poison.
    inside = all(at is None or -1 <= at < size for at, size in zip(position, type.shape, strict=False))
    if len(position) > len(type.shape) or not inside:
        raise SpvbinError(f"{type} has no position [{commas('?' if at is None else at for at in position)}]")
    wanted = _vector_or_scalar(type.shape[len(position) :], type.element)
    # A scalar and a vector of one lane may stand for each other: of rank 1 as a result, and of rank 0 as an operand.
    alike = {type.element, VectorType((1,) if part == "result" else (), type.element)}
    if not alike.issuperset([wanted, check.type(part)]):
        check.match("the part", check[part], [wanted])


def _check_slice(type: VectorType, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]) -> None:
    if set(strides) - {1}:
        raise SpvbinError("every stride must be 1")
    for axis, (offset, size, extent) in enumerate(zip(offsets, sizes, type.shape, strict=False)):
        if offset < 0 or size < 1 or offset + size > extent:
            raise SpvbinError(f"a slice of {size} at {offset} does not fit in dimension {axis} of {type}")


@rules("extract_strided_slice")
def _extract_strided_slice(check: Checker) -> None:
    source, offsets, sizes, strides = check.type("source"), check.op["offsets"], check.op["sizes"], check.op["strides"]
    if not len(offsets) == len(sizes) == len(strides) <= len(source.shape):
        raise SpvbinError(f"offsets, sizes and strides must have one length, of at most {len(source.shape)}")
    _check_slice(source, offsets, sizes, strides)
    _check_result(check, sizes + source.shape[len(sizes) :], source.element)


@rules("insert_strided_slice")
def _insert_strided_slice(check: Checker) -> None:
    part, whole = check.type("valueToStore"), check.type("dest")
    if len(part.shape) > len(whole.shape) or part.element != whole.element:
        raise SpvbinError(f"{part} cannot be a slice of {whole}")
    check.count("offset", check.op["offsets"], len(whole.shape))
    check.count("stride", check.op["strides"], len(part.shape))
    sizes = (1,) * (len(whole.shape) - len(part.shape)) + part.shape
    _check_slice(whole, check.op["offsets"], sizes, check.op["strides"])


@rules("shuffle")
def _shuffle(check: Checker) -> None:
    first, second, mask = check.type("v1"), check.type("v2"), check.static("mask")
    if len(first.shape) != len(second.shape) or (first.shape[1:], first.element) != (second.shape[1:], second.element):
        raise SpvbinError(f"{first} and {second} may differ only in their first dimension")
    count = prod(first.shape[:1]) + prod(second.shape[:1])
    if not mask or not all(-1 <= lane < count for lane in mask):
        raise SpvbinError(f"the mask must list positions from 0 to {count - 1}, or -1 for poison")
    _check_result(check, (len(mask), *first.shape[1:]), first.element)


@rules("create_mask")
def _create_mask(check: Checker) -> None:
    check.count("operand", check.op.operands, len(check.type("result").shape) or 1)


@rules("constant_mask")
def _constant_mask(check: Checker) -> None:
    sizes, shape = check.static("mask_dim_sizes"), check.type("result").shape or (1,)
    check.count("size", sizes, len(shape))
    if not all(0 <= size <= extent for size, extent in zip(sizes, shape, strict=True)):
        raise SpvbinError(f"{list(sizes)} does not fit in {check.type('result')}")
    if any(sizes) and not all(sizes):
        raise SpvbinError("if one size is 0, all must be")


@rules("reduction")
def _reduction(check: Checker) -> None:
    source = check.type("vector")
    if len(source.shape) > 1:
        raise SpvbinError(f"it reduces one dimension, but {source} has more; use vector.multi_reduction")
    check.match("its result", check.op.results, [source.element])
    check_combining_kind(check.op["kind"], source.element)


@rules("multi_reduction")
def _multi_reduction(check: Checker) -> None:
    source, axes = check.type("source"), check.static("reduction_dims")
    _check_axes(axes, source)
    kept = [size for axis, size in enumerate(source.shape) if axis not in axes]
    check.match("its result", check.op.results, [_vector_or_scalar(kept, source.element)])
    check_combining_kind(check.op["kind"], source.element)


@rules("scan")
def _scan(check: Checker) -> None:
    source, axis = check.type("source"), check.op["reduction_dim"]
    _check_axes([axis], source)
    wanted = VectorType(source.shape[:axis] + source.shape[axis + 1 :], source.element)
    check.match("its initial value", check["initial_value"], [wanted])
    check_combining_kind(check.op["kind"], source.element)


@rules("outerproduct")
def _outerproduct(check: Checker) -> None:
    left, right = check.type("lhs"), check.type("rhs")
    shape = right.shape if isinstance(right, VectorType) else ()
    if len(left.shape) != 1 or right != _vector_or_scalar(shape[:1], left.element):
        raise SpvbinError(f"it takes a 1-D vector, then a like one or a scalar, not {left} and {right}")
    _check_result(check, left.shape + shape, left.element)
    check.match("its accumulator", check["acc"] or check.op.results, check.op.results)
    check_combining_kind(check.op.get("kind", "add"), left.element)


def _iteration_shape(op: Operation) -> tuple[int, ...]:
    """The extent of each iterator of a contraction."""
    maps, rank = op["indexing_maps"], len(op["iterator_types"])
    if len(maps) != 3 or not all(isinstance(map, AffineMap) for map in maps):
        raise SpvbinError("it needs three indexing maps")
    extents: dict[int | None, int] = {}
    for map, operand in zip(maps, op.operands, strict=False):
        axes, shape = map.projection, operand.type.shape if isinstance(operand.type, VectorType) else ()
        if (map.dim_count, map.symbol_count) != (rank, 0) or None in axes or len(set(axes)) != len(axes):
            raise SpvbinError(f"{map} must pick distinct ones of {rank} dimensions, and have no symbols")
        if len(axes) != len(shape):
            raise SpvbinError(f"{map} does not give one index for each dimension of {operand.type}")
        for axis, size in zip(axes, shape, strict=True):
            if extents.setdefault(axis, size) != size:
                raise SpvbinError(f"d{axis} has size {extents[axis]} in one operand and {size} in another")
    if len(extents) != rank:
        raise SpvbinError("an iterator indexes no operand")
    return tuple(extents[axis] for axis in range(rank))


@rules("contract")
def _contract(check: Checker) -> None:
    op, left, right, total = check.op, check.type("lhs"), check.type("rhs"), check.type("acc")
    _iteration_shape(op)
    first, second, kept = (set(map.projection) for map in op["indexing_maps"])
    reduced = {axis for axis, kind in enumerate(op["iterator_types"]) if kind == "reduction"}
    if not reduced & first & second:
        raise SpvbinError("it needs a reduction iterator that indexes both operands")
    if kept != (first | second) - reduced:
        raise SpvbinError("the accumulator must be indexed by exactly the parallel iterators of the operands")
    check.match("its result", op.results, [total])
    element = scalar_of(total)
    if left.element != right.element or getattr(left.element, "sign", ""):
        raise SpvbinError(f"{left} and {right} must have one element type, which has no sign")
    mixes_floats = isinstance(element, FloatType) != isinstance(left.element, FloatType)
    if mixes_floats or isinstance(total, VectorType) != bool(kept):
        raise SpvbinError(f"{total} cannot accumulate the products of {left} and {right}")
    check_combining_kind(op.get("kind", "add"), element)


@rules("mask")
def _mask(check: Checker) -> None:
    op = check.op
    *inner, _ = op.body.operations
    check.arguments(op.body, [])
    check.yields(op.body, "vector.yield", op.results)
    if check["passthru"]:
        check.match("its results", op.results, check["passthru"])
    if not inner:
        return
    if len(inner) > 1 or op.body.terminator.operands != inner[0].results:
        raise SpvbinError("it must hold one operation, and yield the results of that")
    if inner[0].name not in _MASK_SHAPES:
        raise inner[0].error(f"{inner[0].name} cannot be masked; these can: {commas(_MASK_SHAPES)}")


_MASK_SHAPES: dict[str, Callable[[Checker], tuple[int, ...]]] = {
    "vector.contract": lambda check: _iteration_shape(check.op),
    "vector.gather": lambda check: check.type("result").shape,
    "vector.multi_reduction": lambda check: check.type("source").shape,
    "vector.outerproduct": lambda check: check.type("result").shape,
    "vector.reduction": lambda check: check.type("vector").shape,
    "vector.transfer_read": vector_memory.transfer_mask_shape,
    "vector.transfer_write": vector_memory.transfer_mask_shape,
}


@rules(*(name.removeprefix("vector.") for name in _MASK_SHAPES))
def _masked(check: Checker) -> None:
    """The mask around an operation, once the operation itself is known to be right."""
    if check.parent and check.parent.name == "vector.mask":
        mask, *passthru = check.parent.operands
        check.match("the mask around it", [mask], [VectorType(_MASK_SHAPES[check.op.name](check), I1)])
        if passthru and check.op.name not in ("vector.gather", "vector.transfer_read"):
            raise SpvbinError("it cannot take a pass-through value from the mask around it")
        if check.op.name.startswith("vector.transfer") and check["mask"]:
            raise SpvbinError("it cannot have a mask of its own inside vector.mask")


@rules("print")
def _print(check: Checker) -> None:
    is_alone = not check["source"] and check.op.get("punctuation", "newline") == "newline"
    if "stringLiteral" in check.op.attributes and not is_alone:
        raise SpvbinError("a string is printed alone, without a value or punctuation")


@rules("yield")
def _yield(check: Checker) -> None:
    check.ends_region_of("vector.mask")

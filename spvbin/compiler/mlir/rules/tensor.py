"""The tensor dialect."""

from __future__ import annotations

from spvbin.abi.types import INDEX, scalar_of
from spvbin.compiler.analysis.views import kept_axes
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.constraints import compatible
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook
from spvbin.compiler.mlir.rules.shapes import Shaped, Size, check_output_shape, product, reassociation, slice_inside
from spvbin.errors import SpvbinError

rules = RuleBook("tensor")


def check_same_elements(first: Shaped, second: Shaped) -> None:
    if first.element != second.element:
        raise SpvbinError(f"{first} and {second} differ in element type")


def check_alike(first: Shaped, second: Shaped) -> None:
    check_same_elements(first, second)
    if not compatible(first.shape, second.shape):
        raise SpvbinError(f"{first} and {second} differ in shape")


def _total(*sizes: Size) -> Size:
    return None if None in sizes else sum(filter(None, sizes))


def _check_result(check: Checker, wanted: TensorType) -> None:
    result = check.type("result")
    if result.element != wanted.element or not compatible(result.shape, wanted.shape):
        raise SpvbinError(f"its result must be {wanted}, not {result}")


@rules("empty", "generate", "splat")
def _sizes(check: Checker) -> None:
    sizes = check[check.signature.operands[-1].name]
    check.count("dynamic size", sizes, check.op.result.typed(TensorType).shape.count(None))


@rules("generate", "pad")
def _element_by_index(check: Checker) -> None:
    result = check.type("result")
    check.arguments(check.op.body, [INDEX] * result.rank)
    check.yields(check.op.body, "tensor.yield", [result.element])


@rules("cast")
def _cast(check: Checker) -> None:
    check_alike(check.type("source"), check.type("dest"))


@rules("bitcast")
def _bitcast(check: Checker) -> None:
    source, result = check.type("source"), check.type("dest")
    if scalar_of(source.element).width != scalar_of(result.element).width or not compatible(source.shape, result.shape):
        raise SpvbinError(f"{source} and {result} differ in shape or in the width of their elements")


@rules("extract", "insert")
def _access(check: Checker) -> None:
    check.indices("tensor" if "tensor" in check.values else "dest")


@rules("extract_slice", "insert_slice", "parallel_insert_slice")
def _slice(check: Checker) -> None:
    whole, part = map(check.type, ("dest", "source") if "dest" in check.values else ("source", "result"))
    check_same_elements(whole, part)
    _, sizes, _ = slice_inside(check, whole)
    kept_axes(sizes, part.shape)


@rules("parallel_insert_slice")
def _parallel_insert_slice(check: Checker) -> None:
    if check.parent and check.parent.name != "scf.forall.in_parallel":
        raise SpvbinError("it must be directly inside scf.forall.in_parallel")


@rules("expand_shape")
def _expand_shape(check: Checker) -> None:
    source, result = check.type("src"), check.type("result")
    check_same_elements(source, result)
    reassociation(check, result, source)
    check_output_shape(check, result)


@rules("collapse_shape")
def _collapse_shape(check: Checker) -> None:
    source, result = check.type("src"), check.type("result")
    check_same_elements(source, result)
    reassociation(check, source, result)


@rules("reshape")
def _reshape(check: Checker) -> None:
    source, result = check.type("source"), check.type("result")
    check_same_elements(source, result)
    if check.type("shape").shape != (result.rank,):
        raise SpvbinError(f"the shape operand must hold the {result.rank} sizes of {result}")
    if not compatible([product(*source.shape)], [product(*result.shape)]):
        raise SpvbinError(f"{source} and {result} differ in their number of elements")


@rules("pad")
def _pad(check: Checker) -> None:
    source = check.type("source")
    low, high = check.mixed("static_low", "low"), check.mixed("static_high", "high")
    for name, amounts in (("low", low), ("high", high)):
        check.count(f"'{name}' amount", amounts, source.rank)
    _check_result(check, TensorType(tuple(map(_total, low, source.shape, high)), source.element))


@rules("concat")
def _concat(check: Checker) -> None:
    types, result, joined = (
        [value.typed(TensorType) for value in check["inputs"]],
        check.type("result"),
        check.op["dim"],
    )
    if not types:
        raise SpvbinError("it needs at least one input")
    if not 0 <= joined < result.rank:
        raise SpvbinError(f"{result} has no dimension {joined}")
    for type in types:
        check_same_elements(type, result)
        if type.rank != result.rank:
            raise SpvbinError(f"{type} and {result} differ in rank")
    shape: list[Size] = []
    for axis, sizes in enumerate(zip(*(type.shape for type in types), strict=True)):
        known = set(sizes) - {None}
        if axis != joined and len(known) > 1:
            raise SpvbinError(f"its inputs differ in the size of dimension {axis}")
        shape.append(_total(*sizes) if axis == joined else next(iter(known), None))
    _check_result(check, TensorType(tuple(shape), result.element))

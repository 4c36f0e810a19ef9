"""The memref dialect. The operations that make views have a file of their own."""

from __future__ import annotations

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.attributes import Constant, Verbatim
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.constraints import compatible
from spvbin.compiler.mlir.rules import views
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook, check_combining_kind
from spvbin.errors import SpvbinError

rules = RuleBook("memref")
rules |= views.rules


@rules("load", "store", "prefetch")
def _access(check: Checker) -> None:
    check.indices("memref")


@rules("atomic_rmw")
def _atomic(check: Checker) -> None:
    check.indices("memref")
    check_combining_kind(check.op["kind"], check.type("value"))


@rules("generic_atomic_rmw")
def _generic_atomic(check: Checker) -> None:
    op = check.op
    check.indices("memref")
    check.count("block", op.blocks, 1)
    check.arguments(op.body, op.results)
    check.yields(op.body, "memref.atomic_yield", op.results)
    for inner in op.body.walk():
        if inner.name.startswith(("gpu.barrier", "func.call")) or (
            any(isinstance(value.type, MemRefType) for value in inner.operands) and inner.name != "memref.dim"
        ):
            raise inner.error("the body of memref.generic_atomic_rmw cannot have side effects")


@rules("alloc", "alloca")
def _alloc(check: Checker) -> None:
    type = check.type("memref")
    sizes = type.shape.count(None)
    check.count("dynamic size", check["dynamicSizes"], sizes)
    check.count("symbol", check["symbolOperands"], len(type.parameters) - sizes)


@rules("realloc")
def _realloc(check: Checker) -> None:
    views.check_same_memory(check.type("source"), result := check.type("result"))
    check.count("dynamic size", check["dynamicResultSize"], result.shape.count(None))


@rules("alloca_scope")
def _alloca_scope(check: Checker) -> None:
    check.yields(check.op.body, "memref.alloca_scope.return", check.op.results)


@rules("copy")
def _copy(check: Checker) -> None:
    source, target = check.type("source"), check.type("target")
    if source.element != target.element or not compatible(source.shape, target.shape):
        raise SpvbinError(f"{source} and {target} differ in shape or element type")


@rules("dma_start")
def _dma_start(check: Checker) -> None:
    types = check.types("operands")
    memrefs = [type for type in types if isinstance(type, MemRefType)]
    check.count("memref", memrefs, 3)
    source, target, tag = ([memref, *[INDEX] * memref.rank] for memref in memrefs)
    wanted = [*source, *target, INDEX, *tag]
    check.match("its operands", types, wanted + [INDEX, INDEX] * (len(types) > len(wanted)))


@rules("dma_wait")
def _dma_wait(check: Checker) -> None:
    check.indices("tagMemRef", "tagIndices")


@rules("distinct_objects")
def _distinct_objects(check: Checker) -> None:
    check.match("its results", check.op.results, check.op.operands)


@rules("global")
def _global(check: Checker) -> None:
    type, value = check.op["type"], check.op.get("initial_value", True)
    if not isinstance(type, MemRefType) or None in type.shape:
        raise SpvbinError(f"a global is a memref of static shape, not {type}")
    wanted = TensorType(type.shape, type.element)
    if value is not True and not (isinstance(value, Constant | Verbatim) and value.type == wanted):
        raise SpvbinError(f"its value must be `uninitialized`, or the elements of a {wanted}")


@rules("get_global")
def _get_global(check: Checker) -> None:
    check.match("its type", check.op.results, [check.symbol(check.op["name"], "memref.global")["type"]])

"""The bufferization dialect."""

from __future__ import annotations

from spvbin.abi.memref import MemRefType
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook
from spvbin.compiler.mlir.rules.tensor import check_alike
from spvbin.errors import SpvbinError

rules = RuleBook("bufferization")


@rules("clone", "to_buffer", "to_tensor")
def _cast(check: Checker) -> None:
    check_alike(*map(check.type, check.values))


@rules("alloc_tensor")
def _alloc_tensor(check: Checker) -> None:
    check.count("dynamic size", check["dynamic_sizes"], 0 if check["copy"] else check.type("result").shape.count(None))
    if check["copy"]:
        check.match("what it copies", check["copy"], check.op.results)


@rules("materialize_in_destination")
def _materialize(check: Checker) -> None:
    destination = check.type("dest")
    if not isinstance(destination, TensorType | MemRefType):
        raise SpvbinError(f"the destination must be a tensor or a memref, not {destination}")
    check_alike(check.type("source"), destination)
    check.match("its results", check.op.results, [destination] if isinstance(destination, TensorType) else [])


@rules("dealloc")
def _dealloc(check: Checker) -> None:
    check.count("condition", check["conditions"], len(check["memrefs"]))
    check.count("result", check.op.results, len(check["retained"]))

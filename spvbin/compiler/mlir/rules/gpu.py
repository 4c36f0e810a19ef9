"""The gpu dialect."""

from __future__ import annotations

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX
from spvbin.compiler.mlir.constraints import element_of
from spvbin.compiler.mlir.rules.checker import (
    Checker,
    RuleBook,
    check_combining_kind,
    check_function,
    check_return,
    function_type,
)
from spvbin.compiler.mlir.signatures import find
from spvbin.compiler.mlir.syntax.gpu import first_attribution
from spvbin.errors import SpvbinError

rules = RuleBook("gpu")
rules("return")(check_return)


@rules("func")
def _function(check: Checker) -> None:
    if not check.op.blocks:
        raise SpvbinError("it needs a body")
    if check_function(check, attributions=True).results and check.op.get("gpu.kernel"):
        raise SpvbinError("a kernel cannot return anything")
    _attributions(check)


@rules("launch")
def _launch(check: Checker) -> None:
    count = first_attribution(check)
    check.match("the ids and sizes", check.op.body.arguments[:count] if check.op.blocks else [], [INDEX] * count)
    _attributions(check)


def _attributions(check: Checker) -> None:
    memory, count = check.op.body.arguments[first_attribution(check) :], check.op.get("workgroup_attributions", 0)
    if not 0 <= count <= len(memory):
        raise SpvbinError(f"its body has no room for {count} workgroup attributions")
    for space, values in (("workgroup", memory[:count]), ("private", memory[count:])):
        check.count(f"'{space}_attrib_attrs' item", check.declared(f"{space}_attrib_attrs", values), len(values))
        for value in values:
            found = value.typed(MemRefType).memory_space
            if found.startswith("#gpu.") and found != f"#gpu.address_space<{space}>":
                raise SpvbinError(f"a {space} attribution cannot be in {found}")


@rules("launch_func")
def _launch_func(check: Checker) -> None:
    if len(path := check.op["kernel"].path) != 2:
        raise SpvbinError("a kernel is named as @module::@function")
    module = check.symbol(path[0], "gpu.module", "gpu.binary")
    if module.name == "gpu.binary":
        return
    kernel = check.around.tables[module].get(path[1])
    if not kernel or not (kernel.get("gpu.kernel") or not find(kernel.name)):
        raise SpvbinError(f"@{path[0]} has no kernel @{path[1]}")
    if kernel.name == "gpu.func":
        check.match(f"the arguments of @{path[1]}", check["kernelOperands"], function_type(kernel).inputs)


@rules("alloc")
def _alloc(check: Checker) -> None:
    check.count("dynamic size", check["dynamicSizes"], check.type("memref").shape.count(None))


@rules("all_reduce")
def _all_reduce(check: Checker) -> None:
    op = check.op
    if bool(op.blocks) == ("op" in op.attributes):
        raise SpvbinError("it needs either an operation such as add, or a body")
    if not op.blocks:
        check_combining_kind(op["op"], op.result.type)
        return
    check.arguments(op.body, op.results * 2)
    for block in op.blocks:
        if not block.terminator.successors:
            check.yields(block, "gpu.yield", op.results)


@rules("subgroup_reduce")
def _subgroup_reduce(check: Checker) -> None:
    op = check.op
    check_combining_kind(op["op"], element_of(op.result.type))
    for name in ("cluster_size", "cluster_stride"):
        _check_power_of_two(name, op.get(name, 1))
    if op.get("cluster_stride", 1) != 1 and "cluster_size" not in op.attributes:
        raise SpvbinError("a cluster's stride needs its size")


def _check_power_of_two(name: str, number: int) -> None:
    if number < 1 or number.bit_count() != 1:
        raise SpvbinError(f"{name} must be a power of two, not {number}")


@rules("rotate")
def _rotate(check: Checker) -> None:
    _check_power_of_two("width", width := check.op["width"])
    if not 0 <= check.op["offset"] < width:
        raise SpvbinError(f"offset must be from 0 to {width - 1}")


@rules("subgroup_broadcast")
def _subgroup_broadcast(check: Checker) -> None:
    check.count("lane operand", check["lane"], int(check.op["broadcast_type"] == "specific_lane"))


@rules("yield", "terminator")
def _terminator(check: Checker) -> None:
    check.ends_region_of("gpu.all_reduce", "gpu.launch", "gpu.warp_execute_on_lane_0")

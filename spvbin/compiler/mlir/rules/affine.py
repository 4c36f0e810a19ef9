"""The affine dialect. Any index may be a dimension or a symbol, so MLIR's rules on those are left out."""

from __future__ import annotations

from spvbin.abi.types import INDEX
from spvbin.compiler.mlir.constraints import element_of
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook, check_combining_kind
from spvbin.compiler.mlir.rules.scf import check_steps
from spvbin.errors import SpvbinError

rules = RuleBook("affine")


@rules("apply", "min", "max")
def _apply(check: Checker) -> None:
    check.map_operands(map := check.op["map"], check.op.operands)
    if not map.results or check.op.name == "affine.apply":
        check.count("result of its map", map.results, 1)


@rules("load", "store", "vector_load", "vector_store", "prefetch")
def _access(check: Checker) -> None:
    map, memref = check.op["map"], check.type("memref")
    check.map_operands(map, check["indices"])
    check.count("index", map.results, memref.rank)
    for value in check.values.get("value", check.op.results):
        check.match("the element", [element_of(value.type) if "vector" in check.op.name else value], [memref.element])


@rules("for")
def _for(check: Checker) -> None:
    op = check.op
    for bound in ("lowerBound", "upperBound"):
        check.map_operands(map := op[f"{bound}Map"], check[f"{bound}Operands"])
        if not map.results:
            raise SpvbinError("a bound's map needs at least one result")
    check_steps([op["step"]])
    check.match("its results", op.results, check["inits"])
    check.arguments(op.body, [INDEX, *op.results])
    check.yields(op.body, "affine.yield", op.results)


@rules("if")
def _if(check: Checker) -> None:
    op = check.op
    check.map_operands(op["condition"].map, op.operands)
    check.match("its operands", op.operands, [INDEX] * len(op.operands))
    if op.results and not all(op.regions):
        raise SpvbinError("it gives results, so it needs an else region")
    for block in op.blocks:
        check.yields(block, "affine.yield", op.results)


@rules("parallel")
def _parallel(check: Checker) -> None:
    op, rank = check.op, len(check.op.body.arguments)
    check.count("step", op["steps"], rank)
    check_steps(op["steps"])
    check.arguments(op.body, [INDEX] * rank)
    maps = [op["lowerBoundsMap"], op["upperBoundsMap"]]
    for map, groups in zip(maps, (op["lowerBoundsGroups"], op["upperBoundsGroups"]), strict=True):
        check.count("bound", groups, rank)
        if min(groups, default=1) < 1 or sum(groups) != len(map.results):
            raise SpvbinError("each bound needs at least one expression, and together they are the map's results")
    check.count("operand", op.operands, sum(map.dim_count + map.symbol_count for map in maps))
    check.count("reduction", op["reductions"], len(op.results))
    for kind, result in zip(op["reductions"], op.results, strict=True):
        check_combining_kind(kind, result.type, index=False)
    check.yields(op.body, "affine.yield", op.results)


@rules("yield")
def _yield(check: Checker) -> None:
    check.ends_region_of("affine.for", "affine.if", "affine.parallel")


@rules("linearize_index", "delinearize_index")
def _linearize(check: Checker) -> None:
    basis, indices = check.mixed("static_basis", "dynamic_basis"), check["multi_index"]
    if len(indices) - len(basis) not in (0, 1) or not indices:
        raise SpvbinError(f"a basis of {len(basis)} goes with as many indices or one more, not {len(indices)}")
    if any(size is not None and size <= 0 for size in basis):
        raise SpvbinError("the sizes of a basis must be positive")

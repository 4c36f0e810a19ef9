"""The scf dialect."""

from __future__ import annotations

from collections.abc import Iterable

from spvbin.abi.types import INDEX
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook
from spvbin.compiler.mlir.signatures import find
from spvbin.errors import SpvbinError

rules = RuleBook("scf")


@rules("for")
def _for(check: Checker) -> None:
    op = check.op
    check.match("its results", op.results, check["initArgs"])
    check.arguments(op.body, check["step"] + op.results)
    check.yields(op.body, "scf.yield", op.results)


@rules("if", "index_switch")
def _branches(check: Checker) -> None:
    op = check.op
    if op.results and not all(op.regions):
        raise SpvbinError("it gives results, so it needs an else region")
    for block in op.blocks:
        check.arguments(block, [])
        check.yields(block, "scf.yield", op.results)
    if op.name == "scf.index_switch":
        check.count("case region", op.regions[1:], len(cases := check.static("cases")))
        if len(set(cases)) != len(cases):
            raise SpvbinError("a case is given twice")


@rules("while")
def _while(check: Checker) -> None:
    op, (before, after) = check.op, check.op.blocks
    check.arguments(before, op.operands)
    check.yields(before, "scf.condition", op.results, skip=1)
    check.arguments(after, op.results)
    check.yields(after, "scf.yield", op.operands)


@rules("execute_region")
def _execute_region(check: Checker) -> None:
    if not check.op.blocks:
        raise SpvbinError("its region cannot be empty")
    check.arguments(check.op.body, [])
    for block in check.op.blocks:
        if block.terminator.name == "scf.yield":
            check.yields(block, "scf.yield", check.op.results)


@rules("parallel")
def _parallel(check: Checker) -> None:
    op, steps = check.op, check["step"]
    if not steps:
        raise SpvbinError("it needs at least one dimension")
    check.count("lower bound", check["lowerBound"], len(steps))
    check.count("upper bound", check["upperBound"], len(steps))
    check_steps(map(constant_of, steps))
    check.arguments(op.body, steps)
    check.match("its results", op.results, check["initVals"])
    check.yields(op.body, "scf.reduce", op.results)


def check_steps(steps: Iterable[int | None]) -> None:
    for step in steps:
        if step is not None and step <= 0:
            raise SpvbinError(f"a step must be positive, not {step}")


@rules("reduce")
def _reduce(check: Checker) -> None:
    check.count("region", check.op.regions, len(check.op.operands))
    for operand, block in zip(check.op.operands, check.op.blocks, strict=True):
        check.arguments(block, [operand, operand])
        check.yields(block, "scf.reduce.return", [operand])


@rules("forall")
def _forall(check: Checker) -> None:
    op, rank = check.op, len(check.op["staticUpperBound"])
    for name, noun in (("LowerBound", "lower bound"), ("UpperBound", "upper bound"), ("Step", "step")):
        check.count(noun, check.mixed(f"static{name}", f"dynamic{name}"), rank)
    check_steps(op["staticStep"])
    check.match("its results", op.results, check["outputs"])
    check.arguments(op.body, [*[INDEX] * rank, *op.results])
    if op.get("mapping"):
        check.count("mapping", op["mapping"], rank)


@rules("forall.in_parallel")
def _in_parallel(check: Checker) -> None:
    shared = check.parent.body.arguments if check.parent else []
    for op in check.op.body.operations:
        if find(op.name) and op.name != "tensor.parallel_insert_slice":
            raise op.error("scf.forall.in_parallel holds only insertions into tensors")
        if find(op.name) and not set(op.operands[1:2]) <= set(shared):
            raise op.error("the destination must be one of the shared_outs of the scf.forall")

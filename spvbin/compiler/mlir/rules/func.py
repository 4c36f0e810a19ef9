"""The func dialect."""

from __future__ import annotations

from spvbin.compiler.mlir.rules.checker import (
    Checker,
    RuleBook,
    check_call,
    check_function,
    check_return,
    function_type,
)
from spvbin.errors import SpvbinError

rules = RuleBook("func")
rules("call")(check_call)
rules("return")(check_return)


@rules("func")
def _function(check: Checker) -> None:
    check_function(check)
    if not check.op.blocks and check.op.get("sym_visibility", "public") == "public":
        raise SpvbinError("a function without a body must be private")


@rules("constant")
def _constant(check: Checker) -> None:
    check.match("its type", check.op.results, [function_type(check.symbol(check.op["value"], "func.func"))])

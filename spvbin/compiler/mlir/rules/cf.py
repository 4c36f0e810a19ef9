"""The cf dialect."""

from __future__ import annotations

from spvbin.compiler.mlir.rules.check import RuleBook, check_branch

rules = RuleBook("cf")


rules("br", "cond_br", "switch")(check_branch)

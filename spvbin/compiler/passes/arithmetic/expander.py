"""The frame of an expansion: a table of rules, which compute with `Term`s."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from spvbin.abi.types import dtype_of
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.terms import Term, values_of

Expansion = Term | Sequence[Term] | None
"""What stands for an operation's results, or None to keep the operation."""


class Expander(Rewriter):
    """Applies a table of expansions once: what a rule emits is not expanded again."""

    def run(self) -> Operation:
        return super().run() if any(map(self.rule, self.function.walk())) else self.function

    def rule(self, op: Operation) -> Callable[[Any, Operation], Expansion] | None:
        return self.rules.get(op.name)

    def rewrite(self, op: Operation) -> Replacement:
        expansion = rule(self, op) if (rule := self.rule(op)) else None
        if expansion is None:
            return self.copy(op).results
        return expansion.value if isinstance(expansion, Term) else values_of(expansion)

    def terms(self, op: Operation) -> list[Term]:
        for operand in op.operands:
            dtype_of(operand.type)  # Refuses the types that kernels do not have, which no formula is written for.
        return [Term(self, operand) for operand in self.operands(op)]

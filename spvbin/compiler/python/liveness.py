"""Which variables may still be read, at each statement of a function."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

Names = frozenset[str]
Loop = ast.For | ast.While


def names(node: ast.AST, context: type[ast.expr_context]) -> Names:
    """The variables that `node` reads (`ast.Load`) or assigns (`ast.Store`)."""
    return frozenset(n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context))


def is_endless(loop: Loop) -> bool:
    """Whether only `break` or `return` ends it."""
    return isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and bool(loop.test.value)


def breaks(statements: Sequence[ast.stmt]) -> bool:
    """Whether these hold a `break` of the loop that they are in."""
    pending = list(statements)
    for statement in pending:  # It grows meanwhile.
        pending += statement.body if isinstance(statement, ast.If) else ()
        pending += statement.orelse if isinstance(statement, ast.If | Loop) else ()
    return any(isinstance(statement, ast.Break) for statement in pending)


def clauses(statement: ast.If) -> list[ast.If]:
    """An `if` and its `elif`s. The syntax tree nests these, however many there are."""
    chain = [statement]
    while len(rest := chain[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        chain.append(rest[0])
    return chain


class _Targets(NamedTuple):
    of_continue: Names = frozenset()
    of_break: Names = frozenset()


class Liveness:
    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.head: dict[Loop, Names] = {}
        """At the start of each round, before the test."""
        self._block(body, frozenset(), _Targets())

    def _block(self, statements: Sequence[ast.stmt], live: Names, targets: _Targets) -> Names:
        for statement in reversed(statements):
            self.after[statement] = live
            live = self._before(statement, live, targets)
        return live

    def _before(self, statement: ast.stmt, live: Names, targets: _Targets) -> Names:
        match statement:
            case ast.If():
                chain = clauses(statement)
                arms = (names(clause.test, ast.Load) | self._block(clause.body, live, targets) for clause in chain)
                return self._block(chain[-1].orelse, live, targets).union(*arms)
            case ast.For():
                return self._loop(statement, live, targets) | names(statement.iter, ast.Load)
            case ast.While():
                return self._loop(statement, live, targets)
            case ast.Break():
                return targets.of_break
            case ast.Continue():
                return targets.of_continue
            case ast.Return():
                return names(statement, ast.Load)
            case ast.AugAssign():
                return live | names(statement, ast.Load) | names(statement, ast.Store)
            case ast.AnnAssign(value=None):
                return live
        return live - names(statement, ast.Store) | names(statement, ast.Load)

    def _loop(self, loop: Loop, after: Names, targets: _Targets) -> Names:
        leaving = self._block(loop.orelse, after, targets)
        # Starting from the last visit's answer keeps nested loops from taking exponential time.
        head = self.head.get(loop, frozenset()) | (frozenset() if is_endless(loop) else leaving)
        step = loop.target if isinstance(loop, ast.For) else loop.test
        while True:
            entering = self._block(loop.body, head, _Targets(head, after)) - names(step, ast.Store)
            if (needed := entering | names(step, ast.Load)) <= head:
                self.head[loop] = head
                return head
            head |= needed

"""Proves that indices are not negative, so that they need no code to count from the end.

Facts are polynomials that are at least zero: loop bounds, conditions and array sizes. A proof cancels the newest
value of its goal against a fact about that value, until a constant is left. Overflow is taken not to happen.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr, Atom
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.facts import Facts as Analysis
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.python.values import Index, Number

_PROOF_STEPS = 200
_LARGEST_GOAL = 32
_OPPOSITES = {"slt": "sge", "sge": "slt", "sle": "sgt", "sgt": "sle", "eq": "ne", "ne": "eq"}


class _Fact(NamedTuple):
    factor: AffineExpr
    """The coefficient of the newest value in `expr`."""
    expr: AffineExpr


class Facts:
    def __init__(self) -> None:
        self.polynomial = Analysis().index_polynomial
        self.choices: dict[Value, tuple[Value, Value, Value]] = {}
        """For a boolean that a branch gives: the condition, and the result if that is true and if it is false."""
        self._about: dict[Atom, list[_Fact]] = {}
        self._learned: list[Atom] = []
        self._steps_left = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is learned inside is forgotten afterwards."""
        known = len(self._learned)
        yield
        while len(self._learned) > known:
            self._about[self._learned.pop()].pop()

    def order(self, small: Index, large: Index, gap: int = 0) -> None:
        """Learn that `small + gap <= large`."""
        self._learn(self._expr(large) - self._expr(small) - gap)

    def ordered(self, small: Index, large: Index, gap: int = 0) -> bool:
        """Whether `small + gap <= large` is certain."""
        return self._proves(self._expr(large) - self._expr(small) - gap)

    def assume(self, condition: Value, holds: bool) -> None:
        op = condition.definition
        if condition in self.choices:
            test, if_true, if_false = self.choices[condition]
            for taken, result, other in (True, if_true, if_false), (False, if_false, if_true):
                if constant_of(other) == (not holds):
                    self.assume(test, taken)
                    self.assume(result, holds)
        elif op and op.name == "arith.xori" and constant_of(op.operands[1]):
            self.assume(op.operands[0], not holds)
        elif op and op.name == "arith.cmpi" and op.operands[0].type == INDEX and op["predicate"] in _OPPOSITES:
            left, right = (self.polynomial(operand) for operand in op.operands)
            self._compare(op["predicate"] if holds else _OPPOSITES[op["predicate"]], left - right)

    def _compare(self, predicate: str, difference: AffineExpr) -> None:
        for side, name in (difference, "sg"), (-difference, "sl"):
            if predicate in ("eq", f"{name}e"):
                self._learn(side)
            elif predicate == f"{name}t" or (predicate == "ne" and self._proves(side)):
                self._learn(side - 1)

    def _expr(self, index: Index) -> AffineExpr:
        return self.polynomial(index.value) if isinstance(index, Number) else AffineExpr.of(index)

    def _learn(self, expr: AffineExpr) -> None:
        if expr.constant is None:
            atom = _newest(expr)
            self._about.setdefault(atom, []).append(_Fact(expr.coefficient(atom), expr))
            self._learned.append(atom)

    def _proves(self, goal: AffineExpr) -> bool:
        self._steps_left = _PROOF_STEPS
        return self._search(goal)

    def _search(self, goal: AffineExpr) -> bool:
        if goal.constant is not None:
            return goal.constant >= 0
        atom = _newest(goal)
        coefficient = goal.coefficient(atom)
        for factor, fact in reversed(self._about.get(atom, [])):
            self._steps_left -= 1
            if self._steps_left < 0 or goal.size > _LARGEST_GOAL:
                break
            if factor == coefficient:
                proved = self._search(goal - fact)
            else:
                scale = factor.constant or 0
                multiple = coefficient if scale > 0 else -coefficient
                proved = scale != 0 and self._search(multiple) and self._search(goal * abs(scale) - multiple * fact)
            if proved:
                return True
        return False


def _newest(expr: AffineExpr) -> Atom:
    return max(expr.atoms(), key=lambda atom: atom.key)

"""What each operation tells of its result, given the proofs that `Facts` can make about its operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from spvbin.abi.expr import AffineExpr, Division
from spvbin.abi.types import I1, INDEX, scalar_of
from spvbin.compiler.analysis.arithmetic import CASTS, MAX_FACTORS, RING, Memo, atom_of, index_inputs, ring_result
from spvbin.compiler.analysis.conditions import Comparison, comparisons
from spvbin.compiler.analysis.intervals import Interval, cannot_wrap, interval_of_result
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import values_in
from spvbin.compiler.ir.rewriter import Rules

if TYPE_CHECKING:
    from spvbin.compiler.analysis.facts import Facts

_rules: Rules[Deductions, AffineExpr | None] = Rules()
"""A rule gives the result in terms of other values, or else None after noting what it knows."""


class Deductions:
    def __init__(self, facts: Facts, loops: Mapping[Value, ForLoop]) -> None:
        self.facts, self._loops = facts, loops
        self.exact = Memo(_inputs, self._exact)
        self.unwrapped = Memo(index_inputs, self._unwrapped)
        self.divisions: dict[tuple[object, ...], Value] = {}
        self._noted: dict[Value, Sequence[AffineExpr]] = {}

    def about(self, value: Value) -> Sequence[AffineExpr]:
        if (expr := self.exact[value]).atom is not value:
            return [(zero := expr - AffineExpr.of(value)), -zero]
        return self._noted.get(value, ())

    def note(self, value: Value, *facts: AffineExpr) -> None:
        self._noted[value] = [*self._noted.get(value, ()), *facts]

    def of_comparison(self, comparison: Comparison) -> list[AffineExpr]:
        predicate, left, right = comparison.predicate, self.exact[comparison.left], self.exact[comparison.right]
        if predicate == "eq":
            return [left - right, right - left]
        if predicate == "ne":
            return [side - 1 for side in (left - right, right - left) if self.facts.proves(side)]
        fact = right - left - predicate.endswith("t")
        # As unsigned, a negative number is above all others.
        return [fact] if predicate[0] == "s" else [fact, left] if self.facts.proves(right) else []

    def _exact(self, value: Value) -> AffineExpr:
        found = None
        with self.facts.at(value):
            if value in self._loops:
                self._note_counter(self._loops[value])
            elif value.definition and _inputs(value):
                found = _rules[value.definition.name](self, value.definition)
        return atom_of(value) if found is None else found

    def _unwrapped(self, value: Value) -> AffineExpr:
        if (cast := value.made_by("arith.index_cast")) and value.type == INDEX and cast.source.type != I1:
            return self.exact[cast.source]
        operands = [self.unwrapped[operand] for operand in index_inputs(value)]
        found = ring_result(value.definition, operands) if value.definition and operands else None
        return self.exact[value] if found is None or self.facts.looks_wrapped(found) else found

    def _note_counter(self, loop: ForLoop) -> None:
        counter, lower, upper = AffineExpr.of(loop.counter), self.unwrapped[loop.lower], self.unwrapped[loop.upper]
        if loop.is_unsigned and not self.facts.is_nonnegative(loop.lower, loop.upper):
            return
        facts = [counter - lower, upper - 1 - counter]
        # A strided loop has been made to count its iterations, up to `ceildivui(span, step)`.
        if isinstance(count := upper.atom, Value) and (op := count.made_by("arith.ceildivui")):
            span, step = map(self.unwrapped.__getitem__, op.operands)
            if lower.constant == 0 and (count.type == INDEX or self.facts.proves(step)):
                facts.append(step - 1)
                if self.facts.proves(span):  # The division reads it as unsigned.
                    facts.append(self._unclamped(span, lower) - 1 - counter * step)
        else:
            facts.append(self._unclamped(upper, lower) - 1 - counter)
        for bound, name, sign in (lower, "arith.maxsi", 1), (upper, "arith.minsi", -1):
            if isinstance(extreme := bound.atom, Value) and (op := extreme.made_by(name)):
                facts += [(counter - self.unwrapped[side]) * sign - (sign < 0) for side in op.operands]
        self.note(loop.counter, *facts)

    def _unclamped(self, upper: AffineExpr, lower: AffineExpr) -> AffineExpr:
        """Inside a loop from `b` to `max(a, b)`, the maximum is `a`."""
        for value in values_in(upper):
            if (op := value.made_by("arith.maxsi")) and upper.terms.get((value,)) == 1:
                ends = [upper - AffineExpr.of(value) + self.exact[operand] for operand in op.operands]
                if lower in ends:
                    return ends[1 - ends.index(lower)]
        return upper

    def fitted(self, op: Operation, expr: AffineExpr) -> AffineExpr | None:
        """`expr` is the result before it wraps around. Wrapping upwards can only lessen it, and the other way too."""
        result, limits = AffineExpr.of(op.result), Interval.of(op.result.type)
        if cannot_wrap(op) or interval_of_result(op, self.facts.interval, ()) != limits:
            return expr
        not_over, not_under = self.facts.proves(limits.high - expr), self.facts.proves(expr - limits.low)
        if not_over and not_under:
            return expr
        # A polynomial that grew too large stands for itself, and expanding it would lead back here.
        whole = result if self.facts.polynomial(op.result) == result else self.facts.expanded(op.result)
        if whole not in (expr, result) and self.facts.fits(whole, limits):
            return whole  # An operand wrapped around, and this wrapped back.
        self.note(op.result, *[result - expr] * not_over, *[expr - result] * not_under)
        return None

    def divided(self, op: Operation, divide: Callable[[AffineExpr], AffineExpr]) -> AffineExpr | None:
        """`divide` of the dividend, in a form that an `index` can compute again."""
        for dividend in self.exact[op.left], atom_of(op.left):
            found = divide(dividend)
            dividends = [a.dividend for a in found.atoms() if isinstance(a, Division)]
            is_linear = all(len(product) <= 1 for product in dividend.terms)
            is_small = found.size <= MAX_FACTORS and _has_small_factors(found, 2**16)
            if is_linear and is_small and all(self.facts.fits(part, Interval.of(INDEX)) for part in dividends):
                return found
        return None


@_rules(*RING)
def _ring(known: Deductions, op: Operation) -> AffineExpr | None:
    expr = ring_result(op, [known.exact[operand] for operand in op.operands])
    return known.fitted(op, expr) if expr is not None and _has_small_factors(expr, 2**63) else None


@_rules(*CASTS)
def _cast(known: Deductions, op: Operation) -> AffineExpr | None:
    source, growth = known.exact[op.source], scalar_of(op.result.type).width - scalar_of(op.source.type).width
    if growth < 0:
        return known.fitted(op, source)
    return source if not (growth and op.name.endswith("ui")) or known.facts.proves(source) else None


@_rules("arith.select")
def _select(known: Deductions, op: Operation) -> AffineExpr | None:
    condition, *sides = op.operands
    for truth, side in zip((False, True), sides, strict=True):
        with known.facts.scope():
            before = set(known.facts.conditions)
            known.facts.assume_condition(condition, truth)
            needed = [fact for fact in known.facts.conditions if fact not in before]
        if any(known.facts.proves(-fact - 1) for fact in needed):
            return known.exact[side]
    return None


@_rules("arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui")
def _extreme(known: Deductions, op: Operation) -> AffineExpr | None:
    (left, right), sign = map(known.exact.__getitem__, op.operands), 1 if "max" in op.name else -1
    if op.name.endswith("ui") and not known.facts.is_nonnegative(*op.operands):
        return None
    for winner, loser in (left, right), (right, left):
        if known.facts.proves((winner - loser) * sign):
            return winner
    known.note(op.result, *((AffineExpr.of(op.result) - operand) * sign for operand in (left, right)))
    return None


@_rules("arith.andi")
def _mask(known: Deductions, op: Operation) -> AffineExpr | None:
    size = (known.exact[op.right].constant or 0) + 1
    return known.divided(op, lambda x: x - x // size * size) if size > 1 and size.bit_count() == 1 else None


@_rules(
    *(f"arith.{name}" for name in ("shrsi", "shrui", "floordivsi", "ceildivsi", "divsi", "divui", "remsi", "remui"))
)
def _division(known: Deductions, op: Operation) -> AffineExpr | None:
    name, (dividend, divisor) = op.name.removeprefix("arith."), map(known.exact.__getitem__, op.operands)
    if name not in ("shrsi", "floordivsi", "ceildivsi") and not known.facts.proves(dividend):
        return None
    if (by := divisor.constant) is not None:
        if name.startswith("shr"):
            by = 1 << by if by in range(scalar_of(op.result.type).width) else 0
        kind = "ceildiv" if name == "ceildivsi" else "floordiv"
        if 0 < by < 2**31:
            return known.divided(op, lambda x: x - x // by * by if name.startswith("rem") else x.divide(kind, by))
    elif name[:3] in ("div", "rem"):
        if name[:3] == "rem" and known.facts.proves(divisor):
            known.note(op.result, AffineExpr.of(op.result), divisor - 1 - AffineExpr.of(op.result))
        # A quotient and a remainder of the same numbers together tell the dividend.
        known.divisions[name, *op.operands] = op.result
        quotient, remainder = (known.divisions.get((part + name[3:], *op.operands)) for part in ("div", "rem"))
        if quotient and remainder and (name.endswith("si") or known.facts.proves(divisor)):
            zero = dividend - AffineExpr.of(quotient) * divisor - AffineExpr.of(remainder)
            known.note(remainder, zero, -zero)
    return None


def _inputs(value: Value) -> Sequence[Value]:
    op = value.definition
    if not op or op.name not in _rules or I1 in (value.type, op.operands[-1].type):
        return ()
    tests = (test for truth in (False, True) if op.name == "arith.select" for test in comparisons(op.condition, truth))
    return [*op.operands[-2:], *(side for test in tests for side in (test.left, test.right))]


def _has_small_factors(expr: AffineExpr, largest: int) -> bool:
    return all(abs(factor) <= largest for product, factor in expr.terms.items() if product)

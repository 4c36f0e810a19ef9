"""What is known about a kernel's integers: each one as a polynomial, and inequalities for what stays opaque.

A *fact* is an expression that is known to be at least zero.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce

from spvbin.abi.expr import AffineExpr, Atom, Division
from spvbin.abi.types import I1, I32, I64, INDEX
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.indexing import as_expr, is_small, materialize
from spvbin.compiler.passes.loops.inequalities import consequences, contradictory

TYPES = (INDEX, I32, I64)
"""The types whose arithmetic is read. Narrower ones wrap around too soon."""

_MAX_FACTS = 60
_SMALL_BOUND = 1024

_ORDERS = {"slt": (-1, 1), "sle": (-1, 0), "sgt": (1, 1), "sge": (1, 0)}
"""Each predicate as `sign * (left - right) >= gap`."""


class Integers:
    def __init__(self) -> None:
        self._exprs: dict[Value, AffineExpr] = {}
        self._facts: dict[Value, list[AffineExpr]] = {}
        self._divisions: dict[Hashable, dict[str, Value]] = {}

    def __getitem__(self, value: Value) -> AffineExpr:
        return self._exprs[value] if value in self._exprs else as_expr(value)

    def read(self, operations: Iterable[Operation]) -> None:
        """Take in these operations, after those that give their operands."""
        for op in Block(operations=operations).walk():
            if op.name == "scf.for":
                self._read_loop(op)
            elif op.name == "memref.dim":
                self.assume(op.result, as_expr(op.result))
            elif op.name.startswith("arith.") and len(op.results) == 1 and op.result.type in TYPES:
                expr = self._polynomial(op) if op.operands and op.operands[-1].type in TYPES else None
                if expr is not None and is_small(expr):
                    self._exprs[op.result] = expr

    def assume(self, value: Value, *facts: AffineExpr) -> None:
        """These hold wherever `value` is defined."""
        self._facts[value] = list(facts)

    def exact(self, value: Value) -> AffineExpr:
        """Like `self[value]`, which is right only modulo 2**32, but opaque where it looks meant to wrap around."""
        expr = self[value]
        tame = _largest_factor(expr, constant=False) <= 2**16 if value.type == INDEX else _is_mild(expr, 64)
        return expr if tame and all(atom.type != I64 for atom in values_in(expr)) else as_expr(value)

    def about(self, exprs: Iterable[AffineExpr]) -> list[AffineExpr]:
        """The facts that bear on these expressions."""
        atoms = list(dict.fromkeys(atom for expr in exprs for atom in expr.atoms()))
        facts: list[AffineExpr] = []
        for atom in atoms:  # It grows meanwhile.
            if len(facts) < _MAX_FACTS:
                facts += (found := self._facts_of(atom))
                atoms += dict.fromkeys(other for fact in found for other in fact.atoms() if other not in atoms)
        return facts

    def proves(self, fact: AffineExpr, given: Sequence[AffineExpr] = ()) -> bool:
        if fact.constant is not None:
            return fact.constant >= 0
        return contradictory([-fact - 1, *given, *self.about([fact, *given])])

    def upper_bound(self, expr: AffineExpr, known: Callable[[Value], bool]) -> AffineExpr | None:
        """An expression of `known` values alone that is never less than `expr`: a small constant, if there is one."""
        if all(map(known, values_in(expr))):
            return expr
        target = Value(INDEX)

        def is_unknown(product: tuple[Atom, ...]) -> bool:
            values = values_in(AffineExpr([(product, 1)]))
            return product != (target,) and not all(known(value) and value.type != I64 for value in values)

        def looseness(bound: AffineExpr) -> tuple[bool, int, int]:
            constant = bound.terms.get((), 0)
            return constant > _SMALL_BOUND, bound.size, constant

        facts = consequences([expr - as_expr(target), *self.about([expr])], is_unknown)
        scaled = [(fact, -fact.terms[target,]) for fact in facts if (target,) in fact.terms]
        bounds = [(fact + as_expr(target) * scale) // scale for fact, scale in scaled]
        return min((bound for bound in bounds if _largest_factor(bound) < 2**30), key=looseness, default=None)

    def comparison(self, op: Operation) -> AffineExpr | None:
        """The fact that holds exactly when a signed `arith.cmpi` other than an equality is true."""
        if op.name != "arith.cmpi" or op["predicate"] not in _ORDERS or op.operands[0].type not in TYPES:
            return None
        sign, gap = _ORDERS[op["predicate"]]
        left, right = map(self.exact, op.operands)
        return (left - right) * sign - gap

    def implied(self, condition: Value, truth: bool, depth: int = 4) -> list[AffineExpr]:
        """The facts that hold where `condition` has this truth."""
        op = condition.definition
        if op is None or not depth:
            return []
        if op.name == ("arith.andi" if truth else "arith.ori"):
            return [fact for operand in op.operands for fact in self.implied(operand, truth, depth - 1)]
        if (fact := self.comparison(op)) is not None:
            return [fact if truth else -fact - 1]
        if op.name == "arith.cmpi" and op["predicate"] == ("eq" if truth else "ne") and op.operands[0].type in TYPES:
            left, right = map(self.exact, op.operands)
            return [left - right, right - left]
        return []

    def cases(self, value: Value) -> list[list[AffineExpr]]:
        """Lists of facts, of which one holds: which side a selection took."""
        if not (op := made_by(value, "arith.select")):
            return []
        sides = (
            (as_expr(value) - self.exact(side), truth)
            for side, truth in zip(op.operands[1:], (True, False), strict=True)
        )
        return [[zero, -zero, *self.implied(op.operands[0], truth)] for zero, truth in sides]

    def _facts_of(self, atom: Atom) -> list[AffineExpr]:
        if isinstance(atom, Value):
            return self._facts.get(atom, [])
        assert isinstance(atom, Division)
        remainder = atom.dividend - atom.divisor * AffineExpr.of(atom)
        return [remainder, atom.divisor - 1 - remainder]

    def _read_loop(self, loop: Operation) -> None:
        index, lower, upper = as_expr(loop.body.arguments[0]), self[loop.operands[0]], self[loop.operands[1]]
        facts = [index - lower, upper - 1 - index]
        # A strided loop has been made to count its iterations, up to `ceildivui(span, step)`.
        if isinstance(count := upper.atom, Value) and (op := made_by(count, "arith.ceildivui")):
            span, step = map(self.__getitem__, op.operands)
            if lower.constant == 0:
                facts += [self._unclamped(span, lower) - 1 - index * step, step - 1]
        else:
            facts.append(self._unclamped(upper, lower) - 1 - index)
        self.assume(loop.body.arguments[0], *dict.fromkeys(facts))

    def _unclamped(self, upper: AffineExpr, lower: AffineExpr) -> AffineExpr:
        """Inside a loop from `b` to `max(a, b)`, the maximum is `a`."""
        for value in values_in(upper):
            if (op := made_by(value, "arith.maxsi")) and upper.terms.get((value,)) == 1:
                ends = [upper - as_expr(value) + self.exact(operand) for operand in op.operands]
                if lower in ends:
                    return ends[1 - ends.index(lower)]
        return upper

    def _polynomial(self, op: Operation) -> AffineExpr | None:
        """The result in terms of other values, or None after noting what is known of it."""
        name, first, last = op.name.removeprefix("arith."), self[op.operands[0]], self[op.operands[-1]]
        match name, last.constant:
            case "index_cast" | "extsi" | "trunci", _:
                return first
            case "index_castui" | "extui", _:
                return first if op.result.type != I64 or self.proves(self.exact(op.operands[0])) else None
            case "addi", _:
                return first + last
            case "subi", _:
                return first - last
            case "muli", _:
                return first * last
            case "shli", int(shift) if 0 <= shift < 31:
                return first * (1 << shift)
            case "andi", int(mask) if mask >= 0 and (mask + 1).bit_count() == 1:
                return first - first // (mask + 1) * (mask + 1)
            case "select", _:
                test = op.operands[0].definition
                if test and (fact := self.comparison(test)) is not None:
                    return self[op.operands[1]] if self.proves(fact) else last if self.proves(-fact - 1) else None
            case "minsi" | "maxsi", _:
                return self._extreme(op, 1 if name == "maxsi" else -1)
            case "shrsi" | "shrui", int(shift) if 0 <= shift < 31:
                return self._division(op, "floordivsi" if name == "shrsi" else "divui", 1 << shift)
            case "floordivsi" | "ceildivsi" | "divsi" | "divui" | "remsi" | "remui", int(divisor) if divisor > 0:
                return self._division(op, name, divisor)
            case "divsi" | "divui" | "remsi" | "remui", None:
                self._relate_division(op, name)
        return None

    def _extreme(self, op: Operation, sign: int) -> AffineExpr | None:
        left, right = map(self.exact, op.operands)
        for winner, loser in (left, right), (right, left):
            if self.proves((winner - loser) * sign):
                return winner
        self.assume(op.result, *((as_expr(op.result) - operand) * sign for operand in (left, right)))
        return None

    def _relate_division(self, op: Operation, name: str) -> None:
        """A quotient and a remainder of the same numbers together tell the dividend."""
        parts = self._divisions.setdefault((name[3:], *op.operands), {})
        parts[name[:3]] = op.result
        if len(parts) == 2:
            dividend, divisor = map(self.exact, op.operands)
            zero = dividend - as_expr(parts["div"]) * divisor - as_expr(parts["rem"])
            self.assume(parts["rem"], zero, -zero)

    def _division(self, op: Operation, name: str, divisor: int) -> AffineExpr | None:
        dividend = self.exact(op.operands[0])
        if not _is_mild(dividend, 1024):
            dividend = as_expr(op.operands[0])
        if name == "ceildivsi":
            return (dividend + divisor - 1) // divisor
        if name == "floordivsi" or self.proves(dividend):
            return dividend - dividend // divisor * divisor if name.startswith("rem") else dividend // divisor
        return None


def values_in(*exprs: AffineExpr) -> list[Value]:
    return list(dict.fromkeys(atom for expr in exprs for atom in expr.atoms() if isinstance(atom, Value)))


def replaced(expr: AffineExpr, replacements: dict[Value, AffineExpr]) -> AffineExpr:
    if replacements.keys().isdisjoint(values_in(expr)):
        return expr
    return expr.substitute(lambda value: replacements.get(value, value))


def slope(expr: AffineExpr, value: Value) -> int | None:
    """How much `expr` grows when `value` grows by one, if that is a constant."""
    factor = expr.terms.get((value,), 0)
    return None if value in values_in(expr - as_expr(value) * factor if factor else expr) else factor


def compute(emit: Emitter, expr: AffineExpr, rename: Callable[[Value], Value] = lambda value: value) -> Value:
    """Emit `expr` as an `index`, with `rename(value)` for each value in it."""
    indices = {value: as_expr(to_index(emit, rename(value))) for value in values_in(expr)}
    return materialize(emit, replaced(expr, indices))


def all_of(emit: Emitter, tests: Sequence[Value]) -> Value:
    return reduce(lambda left, right: emit.arith("andi", left, right), tests, emit.constant(1, I1))


def to_index(emit: Emitter, value: Value) -> Value:
    return value if value.type == INDEX else emit.value("arith.index_cast", [value], INDEX)


def trip_count(loop: Operation) -> int | None:
    lower, upper = map(constant_of, loop.operands[:2])
    return None if lower is None or upper is None else max(upper - lower, 0)


def made_by(value: Value, name: str) -> Operation | None:
    return value.definition if value.definition and value.definition.name == name else None


def _is_mild(expr: AffineExpr, largest: int) -> bool:
    return all(len(product) <= 1 for product in expr.terms) and _largest_factor(expr, constant=False) <= largest


def _largest_factor(expr: AffineExpr, constant: bool = True) -> int:
    return max((abs(factor) for product, factor in expr.terms.items() if product or constant), default=0)

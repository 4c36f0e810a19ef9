"""What is known about a function's integers, each read as a signed number of its own width.

A *fact* is an expression that is at least zero. Some hold wherever a value is defined, and others in a *scope*,
under the conditions around a point in the code. A value is judged in the scope that defines it.

Arithmetic wraps around unless it is proven not to, or is marked `nsw`. The one exception is what kernels promise:
`index` arithmetic does not overflow on its way to a subscript or a loop's bound.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from math import gcd
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr, Atom, Division, Product
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.arithmetic import Arithmetic, Residue
from spvbin.compiler.analysis.conditions import Comparison, comparisons
from spvbin.compiler.analysis.deductions import Deductions
from spvbin.compiler.analysis.inequalities import consequences, refutes
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval, interval_of_expr
from spvbin.compiler.analysis.views import look_through, size_asked_by
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.indexing import replaced, slope, values_in

_MAX_FACTS = 60
_MAX_DISTANCE = 3
"""How many operations a proof looks back through. Without it, each step of a hash would cost a large elimination."""
_MAX_CONDITIONS = 24
_SMALL_BOUND = 1024
LOOSE_BOUND = 2**16
"""A bound above this may come from a type or a precondition, and then says little about a length."""
FAR_BOUND = 2**30
"""A bound above this comes from a type."""


class _Scope(NamedTuple):
    conditions: tuple[Callable[[], Sequence[AffineExpr]], ...] = ()
    """Each gives its facts when a proof first needs them."""
    residues: Mapping[Value, Residue] = {}
    is_guarded: bool = False
    unequal: tuple[Comparison, ...] = ()


class Facts:
    def __init__(self, workgroup_size: Sequence[int] | None = None) -> None:
        self._arithmetic = Arithmetic(workgroup_size or ())
        self._deductions = Deductions(self, self._arithmetic.loops)
        self._declared: defaultdict[Value, list[AffineExpr]] = defaultdict(list)
        self._sizes: defaultdict[AffineExpr, list[Value]] = defaultdict(list)
        self._scope = _Scope()
        self._scopes: dict[Operation | Value | None, _Scope] = {}

    @staticmethod
    def of(function: Operation) -> Facts:
        facts = Facts(function.get("known_block_size"))
        facts.read(function.body.operations)
        return facts

    def read(self, operations: Iterable[Operation]) -> None:
        """Take in these operations, with all that they hold."""
        for op in operations:
            self.learn(op)
            if op.name == "scf.for":
                self.learn_loop(ForLoop.of(op))
            for block in op.blocks if op.regions else ():
                with self.inside(op, block, op.operands):
                    self.read(block.operations)

    def learn(self, op: Operation) -> None:
        """Note that `op` stands in the current scope."""
        self._scopes[op] = self._scope
        if op.name == "memref.dim" and (size := size_asked_by(op.result)):
            self._sizes[size].append(op.result)

    def learn_loop(self, loop: ForLoop) -> None:
        self._scopes[loop.counter] = self._scope
        self._arithmetic.loops[loop.counter] = loop

    def declare(self, value: Value, *facts: AffineExpr) -> None:
        """These hold wherever `value` is defined. Declare them before asking about what is computed from it."""
        self._declared[value] += facts
        low, high = self.interval(value)
        for fact in facts:
            if (sign := slope(fact, value)) in (1, -1):
                rest = interval_of_expr(fact - AffineExpr.of(value) * sign, self.interval).high
                low, high = (max(low, -rest), high) if sign == 1 else (low, min(high, rest))
        if low <= high:
            self._arithmetic.intervals[value] = Interval(low, high)

    @contextmanager
    def scope(self, start: _Scope | None = None) -> Iterator[None]:
        """What is assumed inside is forgotten afterwards."""
        outer, self._scope = self._scope, start or self._scope
        try:
            yield
        finally:
            self._scope = outer

    def at(self, place: Operation | Value) -> AbstractContextManager[None]:
        """The scope of an operation, or of a value's definition."""
        return self.scope(self._scopes.get(getattr(place, "definition", None) or place, _Scope()))

    @contextmanager
    def inside(self, op: Operation, block: Block, operands: Sequence[Value]) -> Iterator[None]:
        """The scope of one of the blocks of `op`. A pass that is copying `op` gives the copy's operands."""
        with self.scope():
            if op.name == "scf.if":
                (condition,) = operands
                self.assume_condition(condition, block is op.body)
            elif op.name != "scf.for":
                self._scope = self._scope._replace(is_guarded=True)
            yield

    def assume(self, *facts: AffineExpr) -> None:
        """These hold until the scope ends."""
        self._assume(lambda: facts)

    def assume_condition(self, condition: Value, truth: bool) -> None:
        self._scope = self._scope._replace(is_guarded=True)
        for comparison in comparisons(condition, truth):
            self._assume_comparison(comparison)

    def _assume_comparison(self, comparison: Comparison) -> None:
        outer = self._scope

        @cache
        def facts() -> list[AffineExpr]:
            with self.scope(outer):
                return self._deductions.of_comparison(comparison)

        self._assume(facts)
        if comparison.predicate == "ne":
            self._scope = self._scope._replace(unequal=(*outer.unequal[1 - _MAX_CONDITIONS :], comparison))
        if residues := self._arithmetic.residues_where(comparison):
            self._scope = self._scope._replace(residues={**outer.residues, **residues})

    def _assume(self, facts: Callable[[], Sequence[AffineExpr]]) -> None:
        self._scope = self._scope._replace(conditions=(*self._scope.conditions[1 - _MAX_CONDITIONS :], facts))

    def assume_unwrapped(self, subscript: Value, length: int) -> None:
        """An access runs from `subscript` up to `length` further, so neither end has overflowed."""
        for value in subscript, *values_in(*self.conditions):
            is_end = (self.unwrapped(value) - self.unwrapped(subscript)).constant in range(length + 1)
            if is_end and (zero := self[value] - self.unwrapped(value)).size:
                self.assume(zero, -zero)

    @property
    def conditions(self) -> tuple[AffineExpr, ...]:
        """The facts of the current scope."""
        return tuple(fact for facts in self._scope.conditions for fact in facts())

    @property
    def nonzero(self) -> tuple[AffineExpr, ...]:
        """What the current scope has found not to be zero, which no one fact can say."""
        return tuple(self[one.left] - self[one.right] for one in self._scope.unequal)

    def interval(self, value: Value) -> Interval:
        """What holds wherever it is defined. This is cheap, and `bounds` may know better."""
        return self._arithmetic.intervals[value]

    def is_nonnegative(self, *values: Value) -> bool:
        return all(self.interval(value).low >= 0 for value in values)

    def polynomial(self, value: Value) -> AffineExpr:
        """A scalar as sums and products of others. The two agree in the scalar's own bits, but may differ beyond."""
        return self._arithmetic.polynomials[value]

    def index_polynomial(self, value: Value) -> AffineExpr:
        """Like `polynomial`, but through `index` arithmetic alone, so that it equals a subscript."""
        return self._arithmetic.index_polynomials[value]

    def expanded(self, value: Value) -> AffineExpr:
        """Like `polynomial`, but it also sees through divisions, extensions and choices that always go one way."""
        expr = self.polynomial(value)
        return replaced(expr, {atom: self[atom] for atom in values_in(expr) if self[atom].atom is not atom})

    def __getitem__(self, value: Value) -> AffineExpr:
        """An expression that equals a scalar. Where arithmetic may have wrapped around, it is the scalar itself."""
        return self._deductions.exact[value]

    def unwrapped(self, value: Value) -> AffineExpr:
        """Like `self[value]`, for a loop's bound or an index, whose `index` arithmetic is promised not to overflow."""
        return self._deductions.unwrapped[value]

    def length(self, loop: ForLoop) -> AffineExpr:
        """How often a loop that steps by one runs. If it does not run, this may be negative."""
        return self.unwrapped(loop.upper) - self.unwrapped(loop.lower)

    def subscript(self, value: Value) -> AffineExpr:
        """Like `unwrapped`, for an index that an access in the current scope keeps in bounds.

        Other arithmetic cannot have wrapped around either if it would then be negative, or if no branch guards the
        access: the loops around it would have taken the index out of bounds on the way.
        """
        expr = self.expanded(value)
        if self._scope.is_guarded and expr != (promised := self.unwrapped(value)):
            return expr if self.fits(expr, Interval(-MAX_INDEX - 1, 2 * MAX_INDEX + 1)) else promised
        return self[value] if self.looks_wrapped(expr) else expr

    def looks_wrapped(self, expr: AffineExpr) -> bool:
        """Whether a polynomial for an index may be off by 2**32, as it is once huge constants have been folded."""
        low, high = interval_of_expr(expr, self.interval)
        return low > MAX_INDEX or high < -MAX_INDEX or any(abs(n) >= FAR_BOUND for n in expr.terms.values())

    def size(self, memref: Value, axis: int) -> AffineExpr:
        if (extent := look_through(memref)[1].sizes[axis]).constant is not None:
            return extent
        size = Value(INDEX)
        differences = [AffineExpr.of(size) - AffineExpr.of(dim) for dim in self._sizes[extent]]
        self.declare(size, AffineExpr.of(size), *differences, *(-difference for difference in differences))
        return AffineExpr.of(size)

    def cases(self, value: Value) -> list[list[AffineExpr]]:
        """Lists of facts, of which one holds: which side a selection took. Any other value has none."""
        cases = []
        if op := value.made_by("arith.select"):
            for side, truth in zip(op.operands[1:], (True, False), strict=True):
                with self.scope(_Scope()):
                    self.assume_condition(op.condition, truth)
                    cases.append([(zero := AffineExpr.of(value) - self[side]), -zero, *self.conditions])
        return cases

    def divisor(self, expr: AffineExpr) -> int:
        """A number that `expr` is always a multiple of; 0 if it is always zero."""
        return gcd(*self._arithmetic.in_multiples(expr, self._scope.residues).terms.values())

    def quotient(self, expr: AffineExpr, unit: int) -> AffineExpr | None:
        """`expr / unit`, if that is proven to be whole. Each value is divided alone, so that loops can hoist it."""
        rest = AffineExpr((product, factor) for product, factor in expr.terms.items() if factor % unit)
        whole = expr - rest + self._arithmetic.in_multiples(rest, self._scope.residues, unit)
        return whole // unit if all(factor % unit == 0 for factor in whole.terms.values()) else None

    def with_constants(self, expr: AffineExpr) -> AffineExpr:
        """With its number in place of each value that the scope has compared equal to one."""
        return self._arithmetic.in_multiples(expr, self._scope.residues, 1)

    def proves(self, fact: AffineExpr) -> bool:
        low, high = interval_of_expr(fact, self.interval)
        if low >= 0 or high < 0:
            return low >= 0
        return refutes(self._with_context(-fact - 1), (), self._arithmetic.loops.__contains__)

    def fits(self, expr: AffineExpr, interval: Interval) -> bool:
        return self.proves(interval.high - expr) and self.proves(expr - interval.low)

    def bounds(self, expr: AffineExpr) -> Interval:
        """The least and the greatest that `expr` can be in the current scope."""

        def greatest(expr: AffineExpr) -> int:
            bounds = self._upper_bounds(expr, lambda _: False) if expr.size else []
            return min([interval_of_expr(expr, self.interval).high, *(bound.offset for bound in bounds)])

        return Interval(-greatest(-expr), greatest(expr))

    def upper_bound(self, expr: AffineExpr, known: Callable[[Value], bool]) -> AffineExpr | None:
        """An `index` of `known` values alone that is never less than `expr`: a small constant, if there is one."""
        if all(map(known, values_in(expr))):
            return expr
        bounds = self._upper_bounds(expr, lambda v: known(v) and Interval.of(INDEX).holds(self.interval(v)), plain=True)
        near = (bound for bound in bounds if all(abs(factor) < FAR_BOUND for factor in bound.terms.values()))
        return min(near, key=lambda bound: (bound.offset > _SMALL_BOUND, bound.size, bound.offset), default=None)

    def _upper_bounds(self, expr: AffineExpr, known: Callable[[Value], bool], plain: bool = False) -> list[AffineExpr]:
        target = Value(INDEX)

        def is_unknown(product: Product) -> bool:
            return product != (target,) and not all(map(known, values_in(AffineExpr([(product, 1)]))))

        first, *others = [expr, *self.about([expr])] if plain else self._with_context(expr)
        facts = consequences([first - AffineExpr.of(target), *others], is_unknown)
        scaled = [(fact, -fact.terms[target,]) for fact in facts if (target,) in fact.terms]
        return [(fact + AffineExpr.of(target) * scale) // scale for fact, scale in scaled]

    def about(self, exprs: Iterable[AffineExpr], *, limits: bool = False) -> list[AffineExpr]:
        """The facts that bear on these expressions. Only with `limits` are those of the types among them."""
        distances = dict.fromkeys((atom for expr in exprs for atom in expr.atoms()), 0)
        atoms = list(distances)
        conditions = {fact: set(fact.atoms()) for fact in self.conditions}
        facts: dict[AffineExpr, None] = {}
        for atom in atoms:  # It grows meanwhile.
            if len(facts) < _MAX_FACTS and distances[atom] <= _MAX_DISTANCE:
                found = [*self._facts_of(atom), *(fact for fact, used in conditions.items() if atom in used)]
                facts |= dict.fromkeys(found)
                atoms += (new := {other: None for fact in found for other in fact.atoms() if other not in distances})
                is_deduced = isinstance(atom, Value) and atom.definition is not None and atom not in self._declared
                distances |= dict.fromkeys(new, distances[atom] + is_deduced)
        products = (product for expr in (*exprs, *facts) for product in expr.terms if limits and len(product) > 1)
        for product in dict.fromkeys([*((atom,) for atom in atoms if isinstance(atom, Value)), *products]):
            low, high = interval_of_expr(term := AffineExpr([(product, 1)]), self.interval)
            facts |= {fact: None for fact in (term - low, high - term) if limits or abs(fact.offset) < FAR_BOUND}
        return list(facts)

    def _facts_of(self, atom: Atom) -> Sequence[AffineExpr]:
        if isinstance(atom, Value):
            return [*self._deductions.about(atom), *self._declared.get(atom, ())]
        assert isinstance(atom, Division)
        if atom.kind == "mod":
            return [(zero := atom.dividend - atom.dividend // atom.divisor * atom.divisor - AffineExpr.of(atom)), -zero]
        remainder = (atom.dividend - atom.divisor * AffineExpr.of(atom)) * (-1 if atom.kind == "ceildiv" else 1)
        return [remainder, atom.divisor - 1 - remainder]

    def _with_context(self, expr: AffineExpr) -> list[AffineExpr]:
        exprs = [expr, *self.about([expr], limits=True)]
        return [self._arithmetic.in_multiples(each, self._scope.residues) for each in exprs]

"""What a kernel may take for granted about its arguments, because the host checks it before each launch.

To settle `i < len(y)` in a loop over `range(len(x))`, `i` is replaced by its bound. That leaves `len(x) <= len(y)`,
which only the arguments decide. If the call at hand satisfies it, it becomes a precondition.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from spvbin.abi.expr import AffineExpr, Atom, Division, Product
from spvbin.abi.kernel import MAX_GROUPS
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.arithmetic import CHOICES
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.intervals import Interval, interval_of_expr
from spvbin.compiler.ir.accessors import sides_of
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import replaced, values_in
from spvbin.compiler.python.host import HostFunction, HostValues
from spvbin.compiler.python.kinds import around_zero, clipped
from spvbin.compiler.python.values import Index, Number, Truth

_MAX_STEPS = 64
_MAX_FACTORS = 32


class CallValues(NamedTuple):
    arguments: Sequence[Any]
    groups: Sequence[int] = (1, 1, 1)


class Purpose(Enum):
    """What a precondition is for.

    A call takes any that it satisfies, as it can be compiled again. A module cannot, so it takes one only if all
    arguments up to the size given here satisfy it.
    """

    SPEED = None
    """To spare a test."""
    WIDTH = 2**26
    """To keep an int in 32 bits."""
    LOOP = 16
    """To count a loop's rounds in 32 bits, without which it cannot be spread."""
    SHAPE = 0
    """That arrays' sizes fit each other, without which NumPy would most likely raise."""


class Preconditions:
    def __init__(self, facts: Facts, host: HostValues, launch: CallValues | None, *, is_call: bool) -> None:
        self._facts, self._host, self._launch, self.is_call = facts, host, launch, is_call
        self.required: list[AffineExpr] = []
        """Each is at least zero."""
        self._missed: list[AffineExpr] = []
        """Those that would have helped, and that the call did not satisfy."""
        self._refused: list[AffineExpr] = []
        self._layouts: dict[int, tuple[int, ...] | None] = {}
        self._steps_left = 0

    @property
    def has_values(self) -> bool:
        return self._launch is not None

    def settle(self, *goals: AffineExpr, purpose: Purpose = Purpose.SPEED) -> bool:
        """Whether all of these are at least zero in the current scope, by proof or by new preconditions."""
        needed: list[AffineExpr] = []
        for goal in goals:
            if self._facts.proves(goal):
                continue
            self._steps_left, self._refused = _MAX_STEPS, []
            if (found := self._sufficient(goal, purpose)) is None:
                self._missed += self._refused
                return False
            needed += found
        for fact in needed:
            self.required.append(fact)
            if fact.size == 1:  # Signs and ranges help later proofs. Relations would mostly slow them down.
                self._facts.declare(values_in(fact)[0], fact)
        return True

    def decide(self, condition: Value) -> bool:
        """Whether a condition on the arguments alone holds for this call, which makes it a precondition."""
        if not (self.is_call and self._host.known[condition]):
            return False
        holds = self._is_satisfied(fact := AffineExpr.of(condition) - 1)
        (self.required if holds else self._missed).append(fact)
        return holds

    def peek(self, condition: Truth) -> bool:
        """Whether it is known to hold for the arguments at hand. Nothing may rely on that."""
        if not isinstance(condition, Number):
            return condition
        is_known = self._launch is not None and self._host.known[condition.value]
        return is_known and self._is_satisfied(AffineExpr.of(condition.value) - 1)

    def peek_number(self, number: Index) -> int | str:
        """For a message."""
        if not isinstance(number, Number):
            return number
        is_known = self._launch and self._host.known[number.value]
        return int(self._host.compute([number.value])(*self._launch)[0]) if is_known and self._launch else "?"

    def peek_shape(self, size: Value) -> tuple[int, ...]:
        """The shape of the argument at hand, if this is one of its sizes."""
        op = size.made_by("memref.dim")
        return tuple(self._launch.arguments[self._host.positions[op.source]].shape) if op and self._launch else ()

    def odd_strides(self, memref: Value) -> tuple[int, ...] | None:
        """Those of an argument that is not row-major, in elements. The device may get a packed copy of it."""
        if self._launch is None or (position := self._host.positions.get(memref)) is None:
            return None
        return self._layouts.setdefault(position, _odd_strides(self._launch.arguments[position]))

    def test(self, *, exclusive: bool) -> HostFunction:
        """Whether a call may use this translation. An `exclusive` test also refuses those that could have a better."""
        holds = self._host.test(tightest([*self.required, *(-1 - fact for fact in self._missed if exclusive)]))
        layouts = self._layouts.items()

        def holds_with_layouts(arguments: Sequence[Any], groups: Sequence[int]) -> bool:
            return holds(arguments, groups) and all(_odd_strides(arguments[at]) == was for at, was in layouts)

        return holds_with_layouts if layouts else holds

    def _sufficient(self, goal: AffineExpr, purpose: Purpose) -> list[AffineExpr] | None:
        """Preconditions under which the goal holds, or None if none are found."""
        low, high = interval_of_expr(goal, self._facts.interval)
        self._steps_left -= 1
        if low >= 0 or high < 0 or self._steps_left < 0 or goal.size > _MAX_FACTORS:
            return [] if low >= 0 else None
        unknown = [atom for product in goal.terms for atom in product if not self._is_known(atom)]
        if not unknown:
            return [] if self._facts.proves(goal) else [goal] if self._accepts(goal, purpose) else None
        atom = max(unknown, key=_age)
        coefficient = goal.coefficient(atom)
        for sign in 1, -1:
            if (for_sign := self._sufficient(coefficient * sign, purpose)) is not None:
                for scale, bound in self._bounds(atom, sign):
                    weaker = goal * scale + (scale - 1) - coefficient * sign * bound
                    if (found := self._sufficient(weaker, purpose)) is not None:
                        return for_sign + found
                break
        return self._in_each_case(goal, atom, purpose)

    def _bounds(self, atom: Atom, sign: int) -> Iterator[tuple[int, AffineExpr]]:
        """The facts that bound `atom * sign` from below by older values, each with the factor that it has there."""
        for fact in self._facts.about([AffineExpr.of(atom)], limits=True):
            others = (other for product in fact.terms if product != (atom,) for other in product)
            scale = fact.terms.get((atom,), 0) * sign
            if scale > 0 and all(self._is_known(other) or _age(other) < _age(atom) for other in others):
                yield scale, fact

    def _in_each_case(self, goal: AffineExpr, atom: Atom, purpose: Purpose) -> list[AffineExpr] | None:
        """A minimum, a maximum or a branch's result is one of two values."""
        if not (isinstance(atom, Value) and (op := atom.made_by(*CHOICES, "scf.if"))):
            return None
        needed: list[AffineExpr] = []
        for side, truth in zip(sides_of(atom), (True, False), strict=True):
            with self._facts.scope():
                if op.name in ("arith.select", "scf.if"):
                    self._facts.assume_condition(op.condition, truth)
                if (found := self._sufficient(replaced(goal, {atom: self._facts[side]}), purpose)) is None:
                    return None
            needed += found
        return needed

    def _is_known(self, atom: Atom) -> bool:
        """A module's description can speak only of the quantities themselves."""
        is_known = self._host.known.__getitem__ if self.is_call else self._host.is_quantity
        return all(map(is_known, values_in(AffineExpr.of(atom))))

    def _accepts(self, fact: AffineExpr, purpose: Purpose) -> bool:
        if not (self.is_call or self._suits_a_module(fact, purpose)):
            return False
        if self._launch and not self._is_satisfied(fact):
            self._refused.append(fact)
            return False
        return True

    def _suits_a_module(self, fact: AffineExpr, purpose: Purpose) -> bool:
        def typical(value: Value) -> Interval:
            size = min(purpose.value, MAX_GROUPS) if value.made_by("gpu.grid_dim") else purpose.value
            whole = self._facts.interval(value)
            return clipped(whole, around_zero(size)) if value.type == INDEX or purpose is Purpose.LOOP else whole

        if purpose is Purpose.SPEED or (purpose is not Purpose.SHAPE and interval_of_expr(fact, typical).low < 0):
            return False
        # The generated C and Rust work it out in 64 bits.
        terms = [AffineExpr([(product, abs(factor))]) for product, factor in fact.terms.items() if product]
        sizes = (max(map(abs, interval_of_expr(term, self._facts.interval))) for term in terms)
        return sum(sizes) <= 2**63 and abs(fact.offset) < 2**63

    def _is_satisfied(self, fact: AffineExpr) -> bool:
        assert self._launch
        return bool(self._host.test([fact])(*self._launch))


def tightest(facts: Iterable[AffineExpr]) -> list[AffineExpr]:
    """Of those that differ only in their constants, the one that implies the others."""
    found: dict[frozenset[tuple[Product, int]], AffineExpr] = {}
    for fact in facts:
        key = frozenset((fact - fact.offset).terms.items())
        found[key] = min(found.get(key, fact), fact, key=lambda each: each.offset)
    return list(found.values())


def _odd_strides(array: Any) -> tuple[int, ...] | None:
    if array.flags.c_contiguous if isinstance(array, np.ndarray) else array.c_contiguous:
        return None
    return tuple(stride // array.dtype.itemsize for stride in array.strides)


def _age(atom: Atom) -> tuple[int, int]:
    """Orders each atom after those that it is computed from."""
    expr = AffineExpr.of(atom)
    return max(value.serial for value in values_in(expr)), expr.size if isinstance(atom, Division) else 0

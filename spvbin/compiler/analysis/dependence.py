"""Decides whether accesses can be given to different invocations without a dependence between those.

Each access is *placed*: written in terms of one unknown, the point that performs it. Two accesses are at odds if
one writes, and different points may make them touch the same element.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import chain, product
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.accesses import Access, Memory
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.inequalities import refutes
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import as_expr, replaced, slope, values_in
from spvbin.compiler.ir.private import UNORDERED

COMMUTING = ("addi", "muli", "andi", "ori", "xori", "maxs", "maxu", "mins", "minu")
"""Atomic updates that leave the same bits in any order."""

_MAX_PROOFS = 1500
"""Proofs are needed for pairs of accesses, so past this many a large function is taken to have a dependence."""


class Conflict(NamedTuple):
    first: Access
    second: Access


class Assignment(NamedTuple):
    """How some code is tied to the point."""

    indices: dict[Value, AffineExpr]
    facts: tuple[AffineExpr, ...] = ()
    promise: Hashable = None
    """Accesses with the same one are known to be independent: in a loop declared parallel, or at one point."""


class Dependences:
    """The accesses of one block that have been placed so far, none at odds with another."""

    def __init__(
        self, facts: Facts, inner: Collection[Value], used: Collection[Value], *, in_order: bool = False
    ) -> None:
        self.facts = facts
        self.in_order = in_order
        """Whether what is placed later runs later, so that it may depend on earlier points."""
        self.inner = inner
        """The values that the loops of the block define, which may differ between two accesses."""
        self.used = used
        self.point = Value(INDEX)
        self.unknowns = {self.point}
        """Those that vary too: the point, vectors' lanes, and twins."""
        self._twins: dict[Value, Value] = {}
        self._groups: defaultdict[Memory, dict[frozenset[Hashable], dict[Hashable, _Placed]]] = defaultdict(dict)
        self._proofs = 0

    def restart(self) -> None:
        self._groups.clear()

    def add(self, accesses: Iterable[Access], placement: Assignment) -> Conflict | None:
        """Place all of the accesses, or none if that gives a conflict."""
        added = []
        for access in accesses:
            placed = _Placed(self, access, placement)
            for memory in access.memories:
                group = self._groups[memory].setdefault(placed.owners, {})
                if group.setdefault(placed.key, placed) is not placed:
                    continue
                added.append((group, placed.key))
                if other := self._at_odds(placed, memory):
                    for group, key in added:
                        del group[key]
                    return Conflict(other.access, access)
        return None

    def points_that_own(self, accesses: Sequence[Access], origin: dict[Value, AffineExpr]) -> list[AffineExpr]:
        """The points that already touch what these accesses touch when the indices have the values in `origin`."""
        points: dict[AffineExpr, None] = {}
        for access in accesses[:8]:
            self.unknowns.update(access.lanes)
            groups = (group for memory in access.memories for group in self._groups[memory].values())
            for other in (next(iter(group.values())) for group in groups if group):
                if other.access.frame != access.frame:
                    continue
                for theirs, ours in zip(other.coordinates, access.coordinates, strict=True):
                    if scale := slope(theirs, self.point):
                        distance = replaced(ours, origin) - theirs + as_expr(self.point) * scale
                        whole = all(factor % scale == 0 for factor in distance.terms.values())
                        if whole and not any(map(self.varies, values_in(distance))):
                            points[AffineExpr((p, factor // scale) for p, factor in distance.terms.items())] = None
        return list(points)[:3]

    def varies(self, value: Value) -> bool:
        return value in self.inner or value in self.unknowns

    def twin(self, value: Value) -> AffineExpr:
        """An unknown that stands for `value` at the other access of a pair."""
        if value not in self._twins:
            self._twins[value] = Value(value.type)
            self.unknowns.add(self._twins[value])
        return as_expr(self._twins[value])

    def _at_odds(self, placed: _Placed, memory: Memory) -> _Placed | None:
        for owners, group in self._groups[memory].items():
            if owners.isdisjoint(placed.owners):
                for other in group.values():
                    if (placed.access.writes or other.access.writes) and not self._independent(placed, other):
                        return other
        return None

    def _independent(self, one: _Placed, other: _Placed) -> bool:
        if one.access.origin and other.access.origin and one.access.origin is not other.access.origin:
            return True
        if one.frame is None or one.frame != other.frame:
            return False
        coordinates, cases = other.renamed
        equalities = [ours - theirs for ours, theirs in zip(one.coordinates, coordinates, strict=True)]
        if any(equality.constant for equality in equalities):
            return True
        self._proofs += 1
        if self._proofs > _MAX_PROOFS:
            return False
        distance = as_expr(self.point) - self.twin(self.point)
        orders = [-distance - 1] if one is other or self.in_order else [distance - 1, -distance - 1]
        pairs = product(one.cases, cases, orders)
        return all(refutes([*ours, *theirs, order], equalities, self.varies) for ours, theirs, order in pairs)


class _Placed:
    def __init__(self, within: Dependences, access: Access, placement: Assignment) -> None:
        within.unknowns.update(access.lanes)
        self.within, self.access, self.placement = within, access, placement
        self.coordinates = tuple(replaced(expr, placement.indices) for expr in access.coordinates)
        moves = access.frame and access.frame[0] in within.inner and access.frame[0] is not access.origin
        self.frame = None if moves else access.frame
        """A memref that a loop chooses may be another in each iteration, so its coordinates tell nothing."""
        self.owners = frozenset(self._owners())
        """Two accesses that share one of these are never at odds, which spares the proof."""
        self.key = (
            id(placement),
            access.writes,
            access.origin,
            self.frame,
            self.coordinates,
            access.conditions,
            access.nonzero,
        )

    def _owners(self) -> Iterable[Hashable]:
        within, op = self.within, self.access.op
        if self.placement.promise is not None:
            yield self.placement.promise
        commutes = op.name == "memref.atomic_rmw" and op["kind"] in COMMUTING and op.result not in within.used
        if commutes or UNORDERED in op.attributes:
            yield op["kind"]
        # `4 * point + 1` and `4 * point + 3` both stay within the four places that belong to their point.
        for axis, expr in enumerate(self.coordinates if self.frame else ()):
            if (step := slope(expr, within.point)) and sum(map(within.varies, values_in(expr))) == 1:
                yield self.frame, axis, expr - expr.offset % abs(step)

    @cached_property
    def cases(self) -> list[list[AffineExpr]]:
        """What is known where it runs: lists of facts, of which one holds."""
        facts, indices = self.within.facts, self.placement.indices
        choices = [cases for value in values_in(*self.access.coordinates) if (cases := facts.cases(value))]
        unequal = [expr for expr in self.access.nonzero if not indices.keys().isdisjoint(values_in(expr))]
        found = []
        for case in product(*choices[:2], *([[expr - 1], [-expr - 1]] for expr in unequal[:2])):
            known = [*self.access.conditions, *self.placement.facts, *chain(*case)]
            known += facts.about([*self.access.coordinates, *map(as_expr, indices), *known])
            found.append([replaced(fact, indices) for fact in known])
        return found

    @cached_property
    def renamed(self) -> tuple[list[AffineExpr], list[list[AffineExpr]]]:
        """The coordinates and the cases, for the other access of a pair."""
        values = values_in(*self.coordinates, *chain(*self.cases))
        twins = {value: self.within.twin(value) for value in values if self.within.varies(value)}
        coordinates, *cases = ([replaced(expr, twins) for expr in exprs] for exprs in (self.coordinates, *self.cases))
        return coordinates, cases

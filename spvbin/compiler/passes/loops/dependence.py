"""Decides whether accesses can be given to different invocations without a dependence between those.

Each access is *placed*: written in terms of one unknown, the point that performs it. Two accesses are at odds if
one writes, and different points may make them touch the same element.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.passes.loops.accesses import Access, Memory
from spvbin.compiler.passes.loops.inequalities import contradictory
from spvbin.compiler.passes.loops.integers import Integers, replaced, slope, values_in

UNORDERED = "spvbin.unordered"
"""Marks an atomic update whose place among the others of its kind does not matter."""

COMMUTING = ("addi", "muli", "andi", "ori", "xori", "maxs", "maxu", "mins", "minu")
"""Atomic updates that leave the same bits in any order."""

_MAX_PROOFS = 1500
"""Proofs are needed for pairs of accesses, so past this many a large function is taken to have a dependence."""


class Conflict(NamedTuple):
    first: Access
    second: Access


class Placement(NamedTuple):
    """How some code is tied to the point."""

    indices: dict[Value, AffineExpr]
    facts: tuple[AffineExpr, ...] = ()
    promise: Hashable = None
    """Accesses with the same one are known to be independent: in a loop declared parallel, or at one point."""


class Dependences:
    """The accesses of one block that have been placed so far, none at odds with another."""

    def __init__(self, integers: Integers, inner: Collection[Value], used: Collection[Value]) -> None:
        self.integers = integers
        self.inner = inner
        """The values that the loops of the block define, which may differ between two accesses."""
        self.used = used
        self.point = Value(INDEX)
        self.twins = _Twins()
        self._groups: defaultdict[Memory, dict[frozenset[Hashable], dict[Hashable, _Placed]]] = defaultdict(dict)
        self._proofs = 0

    def restart(self) -> None:
        self._groups.clear()

    def add(self, accesses: Iterable[Access], placement: Placement) -> Conflict | None:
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
        return value in self.inner or value is self.point or value in self.twins.lanes

    def _at_odds(self, placed: _Placed, memory: Memory) -> _Placed | None:
        for owners, group in self._groups[memory].items():
            if owners.isdisjoint(placed.owners):
                for other in group.values():
                    if (placed.access.writes or other.access.writes) and not self._independent(placed, other):
                        return other
        return None

    def _independent(self, one: _Placed, other: _Placed) -> bool:
        frame = one.access.frame
        if frame is None or frame != other.access.frame or (frame[0] in self.inner and frame[0] != one.access.origin):
            return False
        coordinates, facts = other.renamed
        equalities = [ours - theirs for ours, theirs in zip(one.coordinates, coordinates, strict=True)]
        if any(equality.constant for equality in equalities):
            return True
        self._proofs += 1
        if self._proofs > _MAX_PROOFS:
            return False
        distance = as_expr(self.point) - self.twins[self.point]
        orders = [distance - 1] if one is other else [distance - 1, -distance - 1]
        return all(self._impossible([*one.facts, *facts, order], equalities) for order in orders)

    def _impossible(self, facts: list[AffineExpr], equalities: list[AffineExpr]) -> bool:
        if contradictory(facts, equalities):
            return True
        # For `i * n + j`, what is known of `i` has to be known of `i * n`: multiply the facts by `n`.
        scaled = []
        for scale in self._scales([*equalities, *facts]):
            if all(self.integers.proves(as_expr(value), facts) for value in values_in(scale)):
                scaled += [fact * scale for fact in facts if all(len(product) <= 1 for product in fact.terms)]
        return bool(scaled) and contradictory([*facts, *scaled], equalities)

    def _scales(self, exprs: list[AffineExpr]) -> list[AffineExpr]:
        scales: dict[AffineExpr, None] = {}
        for product in (product for expr in exprs for product in expr.terms if len(product) > 1):
            fixed = tuple(
                a for a in product if isinstance(a, Value) and not self.varies(a) and a not in self.twins.made
            )
            if len(fixed) == len(product) - 1:
                scales[AffineExpr([(fixed, 1)])] = None
        return list(scales)[:4]


class _Twins(dict[Value, AffineExpr]):
    """For each value that varies, an unknown that stands for it at the other access of a pair."""

    def __init__(self) -> None:
        self.made: set[Value] = set()
        self.lanes: set[Value] = set()

    def __missing__(self, value: Value) -> AffineExpr:
        self.made.add(twin := Value(value.type))
        return self.setdefault(value, as_expr(twin))


class _Placed:
    def __init__(self, within: Dependences, access: Access, placement: Placement) -> None:
        within.twins.lanes.update(access.lanes)
        self.within, self.access, self.placement = within, access, placement
        self.coordinates = tuple(replaced(expr, placement.indices) for expr in access.coordinates)
        self.owners = frozenset(self._owners())
        """Two accesses that share one of these are never at odds, which spares the proof."""
        self.key = (id(placement), access.writes, access.frame, self.coordinates, access.conditions)

    def _owners(self) -> Iterable[Hashable]:
        within, op, frame = self.within, self.access.op, self.access.frame
        if self.placement.promise is not None:
            yield self.placement.promise
        commutes = op.name == "memref.atomic_rmw" and (op["kind"] in COMMUTING or UNORDERED in op.attributes)
        if commutes and op.result not in within.used:
            yield op["kind"]
        if frame and (frame[0] not in within.inner or frame[0] is self.access.origin):
            for axis, expr in enumerate(self.coordinates):
                if slope(expr, within.point) and sum(map(within.varies, values_in(expr))) == 1:
                    yield frame, axis, expr

    @cached_property
    def facts(self) -> list[AffineExpr]:
        known = [*self.access.conditions, *self.placement.facts]
        known += self.within.integers.about([*self.access.coordinates, *map(as_expr, self.placement.indices), *known])
        return [replaced(fact, self.placement.indices) for fact in known]

    @cached_property
    def renamed(self) -> tuple[list[AffineExpr], list[AffineExpr]]:
        """The coordinates and the facts, in terms of the twins."""
        within = self.within
        twins = {v: within.twins[v] for v in values_in(*self.coordinates, *self.facts) if within.varies(v)}
        return [replaced(expr, twins) for expr in self.coordinates], [replaced(fact, twins) for fact in self.facts]

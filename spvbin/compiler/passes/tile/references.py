"""How the loads and stores of a band move through memory as its indices advance."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr, Product, Variable, symbol
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess, accessed_memref
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import LOOPS, READS
from spvbin.compiler.ir.indexing import as_expr, slope, values_in
from spvbin.compiler.passes.tile.elements import LANES


class Reference(NamedTuple):
    op: Operation
    memref: Value
    coordinates: tuple[AffineExpr, ...]
    depth: int
    """The number of sequential loops around it."""

    @property
    def writes(self) -> bool:
        return self.op.name not in READS

    @property
    def is_buffer(self) -> bool:
        return self.memref.typed(MemRefType).space is Space.BUFFER

    @property
    def has_aligned_rows(self) -> bool:
        """Whether all its rows are known, when compiling, to start at multiples of four."""
        terms = self._address.terms.items()
        return all(factor % LANES == 0 for p, factor in terms if p and not (_is_one_value(p) and abs(factor) == 1))

    def is_aligned(self, index: Value, first: AffineExpr) -> bool:
        """Whether four values of `index` are one aligned vector, at `first` and at every fourth from there."""
        start = self._address - as_expr(index) + first
        return index not in values_in(start) and all(factor % LANES == 0 for factor in start.terms.values())

    @property
    def _address(self) -> AffineExpr:
        address = self.memref.typed(MemRefType).address
        return address.substitute(self.coordinates, list(map(symbol, range(address.symbol_count))))[0]

    def follows(self, index: Value) -> bool:
        return index in values_in(*self.coordinates)

    def runs_along(self, index: Value) -> bool:
        """Whether successive values of `index` reach nearby addresses."""
        fastest = _fastest_axis(self.memref.typed(MemRefType))
        steps = {axis: step for axis, expr in enumerate(self.coordinates) if (step := slope(expr, index)) != 0}
        return list(steps) == [fastest] and 0 < abs(steps[fastest] or 0) <= 4

    def shift_from(self, other: Reference, index: Value) -> int | None:
        """By how many steps of `index` this is ahead of `other`, if that is all the difference."""
        if other.memref is not self.memref:
            return None
        moved = [(expr - theirs, expr) for expr, theirs in zip(self.coordinates, other.coordinates, strict=True)]
        for steps in (1, 2):
            if all(distance == expr.coefficient(index) * steps for distance, expr in moved) and self.follows(index):
                return steps
        return None


def references(block: Block, facts: Facts, depth: int = 0) -> Iterator[Reference]:
    for op in block.operations:
        if memref := accessed_memref(op):
            yield Reference(op, memref, tuple(facts.expanded(index) for index in MemoryAccess.of(op).indices), depth)
        for inner in op.blocks:
            yield from references(inner, facts, depth + (op.name in LOOPS))


def by_contiguity(body: Block, facts: Facts, *, outside_loops: bool = False) -> list[int]:
    """The axes of a band, from the one that most accesses run along. Among equals, the innermost comes first."""
    counted = [reference for reference in references(body, facts) if not (outside_loops and reference.depth)]

    def contiguity(axis: int) -> int:
        return sum(8**r.depth * (3 if r.writes else 2) for r in counted if r.runs_along(body.arguments[axis]))

    return sorted(range(len(body.arguments)), key=contiguity)[::-1]


def window_counters(body: Block, facts: Facts) -> set[Value]:
    """Those of a band's inner loops that slide a read along one of its axes, as `k` does in `x[i + k]`."""
    counters = {ForLoop.of(op).counter for op in body.walk() if op.name == "scf.for"}
    places = (expr for r in references(body, facts) if r.depth and not r.writes for expr in r.coordinates)
    sliding = (expr for expr in places if any(0 < abs(slope(expr, index) or 0) <= LANES for index in body.arguments))
    return counters.intersection(values_in(*sliding))


def _is_one_value(product: Product) -> bool:
    return len(product) == 1 and isinstance(product[0], Value)


def _fastest_axis(type: MemRefType) -> int:
    """The axis along which elements lie side by side. Where the type does not tell, it is usually the last."""
    (address,) = type.address.results
    units = (axis for axis in reversed(range(type.rank)) if address.coefficient(Variable("d", axis)).constant == 1)
    return next(units, type.rank - 1)

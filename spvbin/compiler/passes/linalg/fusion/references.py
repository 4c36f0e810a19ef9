"""Which element of which memory each access of a function touches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr, Atom, Division
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.origins import PASSING, Origins, rotation_of
from spvbin.compiler.analysis.views import View, has_divisions, look_through, sizes_of
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS, READS, VIEWS
from spvbin.compiler.ir.indexing import as_expr, replaced, values_in
from spvbin.compiler.passes.linalg.nesting import Nesting


class Element(NamedTuple):
    memref: Value
    indices: tuple[AffineExpr, ...]


class References:
    def __init__(self, function: Operation) -> None:
        self.nesting, self.facts, self.origins = Nesting(function), Facts.of(function), Origins(function)
        self.elements: dict[Operation, Element] = {}
        """That of each plain load and store."""
        self.writers: defaultdict[Hashable, list[Operation]] = defaultdict(list)
        """For each memory, in order."""
        self.loads: defaultdict[Value, list[Operation]] = defaultdict(list)
        self.exposed: set[Hashable] = set()
        """The memories that anything reaches other than plain accesses which name their elements."""
        self.barriers = [op for op in self.nesting.start if op.name == "gpu.barrier"]
        for op in self.nesting.start:
            if op.name not in VIEWS and op.name not in ("memref.dim", "memref.dealloc"):
                self._note(op)

    def memories(self, op: Operation) -> list[Hashable]:
        """Those that its operands may be: arguments, allocations, and the names of globals."""
        return self._memories_of(*(operand for operand in op.operands if isinstance(operand.type, MemRefType)))

    def take_turns(self, first: Value, second: Value) -> bool:
        """Whether a loop passes the two memrefs round, and they are never the same memory at once."""
        turns = rotation_of(self.nesting.definition(first))
        if first not in turns or second not in turns:
            return False
        pairs = zip(turns[first], turns[second], strict=True)
        return all(set(self._memories_of(one)).isdisjoint(self._memories_of(other)) for one, other in pairs)

    def _memories_of(self, *memrefs: Value) -> list[Hashable]:
        origins = self.origins.of(*memrefs)
        return [table["name"] if (table := origin.made_by("memref.get_global")) else origin for origin in origins]

    def proves(self, fact: AffineExpr) -> bool:
        """`Facts` divides only by constants."""
        divisors = (atom.divisor for atom in fact.atoms() if isinstance(atom, Division))
        return all(divisor.constant for divisor in divisors) and self.facts.proves(fact)

    def _note(self, op: Operation) -> None:
        if not any(isinstance(operand.type, MemRefType) for operand in op.operands):
            return
        memories, base = self.memories(op), None
        if op.name in ("memref.load", "memref.store"):
            memref, indices, _ = MemoryAccess.of(op)
            base, place = locate(memref, list(map(as_expr, indices)))
            self.elements[op] = Element(base, tuple(map(self._expanded, place)))
            self.loads[base] += [op] if op.results else []
        self.exposed.update(memory for memory in memories if memory is not base)
        for memory in memories if op.name not in READS and not op.name.startswith(PASSING) else ():
            self.writers[memory].append(op)

    def _expanded(self, index: AffineExpr) -> AffineExpr:
        return self.tidied(replaced(index, {value: self.facts.index_polynomial(value) for value in values_in(index)}))

    def tidied(self, index: AffineExpr) -> AffineExpr:
        """Without the divisions that only undo a reshape: `(i * n + j) floordiv n` is `i`."""
        if not has_divisions(index):
            return index
        terms = (AffineExpr([(product, factor)]) for product, factor in index.terms.items())
        return sum((self._undivided(term) for term in terms), AffineExpr()).simplify()

    def _undivided(self, term: AffineExpr) -> AffineExpr:
        ((product, factor),) = term.terms.items()
        division: Atom | None = product[0] if len(product) == 1 else None
        if not isinstance(division, Division) or division.kind == "ceildiv":
            return term
        dividend, divisor = self.tidied(division.dividend), division.divisor
        quotient = dividend.coefficient(divisor.atom) if divisor.atom else AffineExpr()
        rest = dividend - quotient * divisor
        if not (self.proves(rest) and self.proves(divisor - 1 - rest)):
            return dividend.divide(division.kind, divisor) * factor
        return (rest if division.kind == "mod" else quotient) * factor


def is_temporary(memref: Value) -> bool:
    if not memref.made_by(*ALLOCATIONS):
        return False
    type = memref.typed(MemRefType)
    return not type.strided and not type.maps and type.space is not Space.WORKGROUP


def locate(memref: Value, indices: Sequence[AffineExpr]) -> Element:
    """The same element in the earliest memref that holds it. A reshape is passed only on the way to a temporary."""
    base, view = look_through(memref)
    element = Element(base, view.at(indices))
    if op := base.made_by("memref.collapse_shape"):
        inner = locate(op.source, View.whole(sizes_of(op.source)).through(op).at(element.indices))
        return inner if is_temporary(inner.memref) else element
    if op := base.made_by("memref.reinterpret_cast"):
        while earlier := base.made_by(*VIEWS - {"vector.type_cast"}):
            base = earlier.source
        if is_temporary(base) and (sizes := sizes_of(base)):
            flat = View.whole(sizes).collapsed([range(len(sizes))])
            return Element(base, flat.at(flat.reinterpreted(op).at(element.indices)))
    return element

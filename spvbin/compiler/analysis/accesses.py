"""The memory that operations touch, and the elements of it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from copy import copy
from itertools import count
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import I32, INDEX, Type, VectorType
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.analysis.views import look_through
from spvbin.compiler.ir.accessors import MemoryAccess, accessed_memref
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import READS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.ir.private import ALLOCATION, SCRATCH

Memory = Hashable
"""Names an argument, an allocation or a global, and stays the same when the code is rewritten."""

_OUTPUT = "output"
_SCATTERED = ("vector.gather", "vector.scatter", "vector.expandload", "vector.compressstore")


class Access(NamedTuple):
    op: Operation
    memories: frozenset[Memory]
    writes: bool
    origin: Value | None
    """The argument, allocation or global, unless control flow chooses it."""
    frame: tuple[Value, str] | None
    """In one frame, different coordinates are different elements. None: it may touch any element."""
    coordinates: tuple[AffineExpr, ...]
    lanes: tuple[Value, ...]
    """The unknowns in `coordinates` that run over a vector's lanes."""
    conditions: tuple[AffineExpr, ...]
    """The facts of the branches around it."""
    nonzero: tuple[AffineExpr, ...] = ()


class Memories:
    def __init__(self, function: Operation, facts: Facts) -> None:
        self.facts = facts
        self._origins = Origins(function)
        self._carried = self._origins.of(*(one for one in self._origins.carried if isinstance(one.type, MemRefType)))
        self._numbers = count(-1, -1)
        self._note_writes([function])

    def within(self, operations: Iterable[Operation]) -> Memories:
        """The same, for a part of the function that runs alone: what it does not write counts as never written."""
        part = copy(self)
        part._note_writes(operations)
        return part

    def _note_writes(self, operations: Iterable[Operation]) -> None:
        memrefs = (accessed_memref(op) for op in Block(operations=operations).walk() if op.name not in READS)
        written = self._sources(*filter(None, memrefs))
        self.written = frozenset([_OUTPUT, *map(_name, written)])
        self.private = frozenset(map(_name, filter(is_private, written)))
        self.on_chip = frozenset(
            _name(one) for one in written if one.definition and SCRATCH not in one.definition.attributes
        )
        """The written allocations that not all invocations share."""

    def _sources(self, *memrefs: Value) -> set[Value]:
        """In copied code, a memref that control flow chooses may be any that is ever chosen."""
        origins = self._origins.of(*memrefs)
        known = set(filter(self._origins.is_origin, origins))
        return known if known.issuperset(origins) else known.union(self._carried)

    def allocate_cell(self, emit: Emitter, element: Type) -> Value:
        """Private memory for one element, which is about to be written."""
        return self.allocate(emit, MemRefType((), element))

    def allocate(self, emit: Emitter, type: MemRefType, sizes: Sequence[Value] = (), *, scratch: bool = False) -> Value:
        """New memory, which is about to be written. `sizes` are the dynamic ones."""
        marks = {ALLOCATION: Constant.of(next(self._numbers), I32)} | ({SCRATCH: True} if scratch else {})
        name = "memref.alloc" if scratch or type.space is Space.WORKGROUP else "memref.alloca"
        memory = emit.grouped(name, [sizes, []], [type], **marks).result
        self.written |= {_name(memory)}
        return memory

    def of(self, memref: Value) -> frozenset[Memory]:
        """The memories that it may be."""
        return frozenset(map(_name, [memref] if self._origins.is_origin(memref) else self._sources(memref)))

    def touched(self, op: Operation) -> tuple[set[Memory], set[Memory]]:
        """What `op` and all inside it may read, and may write, among the memories that the function writes."""
        reads: set[Memory] = set()
        writes: set[Memory] = set()
        for inner in op.walk():
            if inner.name == "gpu.printf":
                writes.add(_OUTPUT)
            elif memref := accessed_memref(inner):
                (reads if inner.name in READS else writes).update(self.of(memref))
        return reads & self.written, writes

    def accesses(self, operations: Iterable[Operation]) -> Iterator[Access]:
        """Those that could take part in a dependence: all but the reads of what is never written."""
        for op in Block(operations=operations).walk():
            if op.name == "gpu.printf":
                yield self._access(op, None, frozenset([_OUTPUT]))
            elif (memref := accessed_memref(op)) and (memories := self.of(memref) & self.written):
                yield self._access(op, memref, memories)

    def is_injective(self, memref: Value) -> bool:
        return self._origins.is_injective(memref)

    def _access(self, op: Operation, memref: Value | None, memories: frozenset[Memory]) -> Access:
        with self.facts.at(op):
            if memref is None:
                return Access(op, memories, True, None, None, (), (), self.facts.conditions)
            first, *others = self._origins.of(memref)
            origin = first if self._origins.is_origin(first) and not others else None
            indices, lanes = [as_expr(index) for index in MemoryAccess.of(op).indices], []
            for axis, size in _extents(op, memref.typed(MemRefType)):
                lanes.append(lane := Value(INDEX))
                self.facts.declare(lane, as_expr(lane), size - 1 - as_expr(lane))
                indices[axis] += as_expr(lane)
            frame, place = (None, ()) if op.name in _SCATTERED else self._locate(memref, indices, origin)
            coordinates = tuple(expr.substitute(self.facts.subscript) for expr in place)
            writes = op.name not in READS
            return Access(
                op,
                memories,
                writes,
                origin,
                frame,
                coordinates,
                tuple(lanes),
                self.facts.conditions,
                self.facts.nonzero,
            )

    def _locate(
        self, memref: Value, indices: Sequence[AffineExpr], origin: Value | None
    ) -> tuple[tuple[Value, str] | None, Sequence[AffineExpr]]:
        base, view = look_through(memref, divide=True)
        if origin and (cast := base.made_by("memref.reinterpret_cast")):
            return (origin, "address"), view.reinterpreted(cast).at(view.at(indices))
        return ((base, "indices"), view.at(indices)) if self.is_injective(base) else (None, ())


def is_in_bounds(access: Operation, place: Operation, facts: Facts) -> bool:
    """Whether what is known at `place` proves that an access of one element stays inside its memref."""
    memref, indices, _ = MemoryAccess.of(access)
    with facts.at(place):
        ends = ((facts[index], facts.size(memref, axis) - 1) for axis, index in enumerate(indices))
        return all(facts.proves(index) and facts.proves(last - index) for index, last in ends)


def is_private(origin: Value | None) -> bool:
    """Whether each invocation has its own copy."""
    if origin is None or origin.definition is None:
        return False
    return origin.typed(MemRefType).space is not Space.WORKGROUP and SCRATCH not in origin.definition.attributes


def _name(origin: Value) -> Memory:
    op = origin.definition
    return origin if op is None else op.get("name") if op.name == "memref.get_global" else op[ALLOCATION].value


def _extents(op: Operation, type: MemRefType) -> list[tuple[int, int]]:
    """The axes along which a vector access runs, each with its number of lanes."""
    vector = next((v.type for v in (*op.results, *op.operands) if isinstance(v.type, VectorType)), None)
    if vector is None or not type.rank:
        return []
    if op.name.startswith("vector.transfer"):
        pairs = zip(op["permutation_map"].projection, vector.shape, strict=False)
        return [(axis, size) for axis, size in pairs if axis is not None]
    shape = () if isinstance(type.element, VectorType) else vector.shape
    return list(zip(reversed(range(type.rank)), reversed(shape), strict=False))

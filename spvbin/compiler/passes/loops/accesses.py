"""The memory that operations touch."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX, VectorType
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS, READS, VIEWS, Origins, flows, memref_written_by
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.passes.loops.integers import Integers
from spvbin.compiler.passes.loops.views import flat_address, look_through

Memory = Hashable
"""Names an argument, an allocation or a global, and stays the same when the code is rewritten.

Allocations that were inlined from one place share a name.
"""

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


class Memories:
    def __init__(self, function: Operation, integers: Integers) -> None:
        self.integers = integers
        self._arguments = set(function.body.arguments)
        carried = [target for op in function.walk() if op.regions for flow in flows(op) for target in flow.targets]
        origins = Origins(function)
        self._carried = frozenset(map(_name, origins.of(*(v for v in carried if isinstance(v.type, MemRefType)))))
        written = origins.written()
        self.written = frozenset([_OUTPUT, *map(_name, written)])
        self.allocated = frozenset(_name(origin) for origin in written if origin.definition)
        self.private = frozenset(map(_name, filter(is_private, written)))

    def note_written(self, origins: Iterable[Value]) -> None:
        self.written |= set(map(_name, origins))

    def of(self, memref: Value) -> frozenset[Memory]:
        found: set[Memory] = set()
        sources = [_behind_views(memref)]
        for source in sources:  # It grows meanwhile.
            if source.definition and source.definition.name == "arith.select":
                sources += {*map(_behind_views, source.definition.operands[1:])}.difference(sources)
            else:
                found |= {_name(source)} if self._is_origin(source) else self._carried
        return frozenset(found)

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

    def accesses(self, operations: Iterable[Operation], conditions: tuple[AffineExpr, ...] = ()) -> Iterator[Access]:
        """Those that could take part in a dependence: all but the reads of what is never written."""
        for op in operations:
            if op.name == "gpu.printf":
                yield Access(op, frozenset([_OUTPUT]), True, None, None, (), (), conditions)
            elif (memref := accessed_memref(op)) and (memories := self.of(memref) & self.written):
                yield self._access(op, memref, memories, conditions)
            for block in op.blocks:
                yield from self.accesses(block.operations, self.conditions_in(op, block, conditions))

    def conditions_in(self, op: Operation, block: Block, outer: tuple[AffineExpr, ...]) -> tuple[AffineExpr, ...]:
        if op.name != "scf.if":
            return outer
        return (*outer, *self.integers.implied(op.operands[0], block is op.body))[-12:]

    def is_injective(self, memref: Value) -> bool:
        """Whether different indices are different elements, as they are in any argument that is written."""
        type = memref.typed(MemRefType)
        return self._is_origin(memref) or not (type.strided or type.maps)

    def _is_origin(self, value: Value) -> bool:
        op = value.definition
        return op.name in ALLOCATIONS or op.name == "memref.get_global" if op else value in self._arguments

    def _access(
        self, op: Operation, memref: Value, memories: frozenset[Memory], conditions: tuple[AffineExpr, ...]
    ) -> Access:
        source = _behind_views(memref)
        origin = source if self._is_origin(source) else None
        indices, lanes = [as_expr(index) for index in indices_of(op)], []
        for axis, size in _extents(op, memref.typed(MemRefType)):
            lanes.append(lane := Value(INDEX))
            self.integers.assume(lane, as_expr(lane), size - 1 - as_expr(lane))
            indices[axis] += as_expr(lane)
        frame, place = (None, ()) if op.name in _SCATTERED else self._locate(memref, indices, origin)
        coordinates = tuple(expr.substitute(self.integers.__getitem__) for expr in place)
        return Access(op, memories, op.name not in READS, origin, frame, coordinates, tuple(lanes), conditions)

    def _locate(
        self, memref: Value, indices: Sequence[AffineExpr], origin: Value | None
    ) -> tuple[tuple[Value, str] | None, Sequence[AffineExpr]]:
        base, indices = look_through(memref, indices, divide=True)
        if origin and base.definition and base.definition.name == "memref.reinterpret_cast":
            return (origin, "address"), [flat_address(base.definition, indices)]
        return ((base, "indices"), indices) if self.is_injective(base) else (None, ())


def accessed_memref(op: Operation) -> Value | None:
    return op.operands[0] if op.name in READS else memref_written_by(op)


def indices_of(access: Operation) -> list[Value]:
    at, type = next((at, v.type) for at, v in enumerate(access.operands) if isinstance(v.type, MemRefType))
    return access.operands[at + 1 : at + 1 + type.rank]


def is_private(origin: Value | None) -> bool:
    """Whether each invocation has its own copy."""
    if origin is None or origin.definition is None:
        return False
    return origin.typed(MemRefType).space is not Space.WORKGROUP


def defined_in(operations: Iterable[Operation]) -> set[Value]:
    values: set[Value] = set()
    for op in Block(operations=operations).walk():
        values.update(op.results, *(block.arguments for block in op.blocks))
    return values


def used_in(operations: Iterable[Operation]) -> set[Value]:
    return {operand for op in Block(operations=operations).walk() for operand in op.operands}


def _name(origin: Value) -> Memory:
    op = origin.definition
    return origin if op is None else op.get("name") if op.name == "memref.get_global" else op.location


def _behind_views(memref: Value) -> Value:
    while memref.definition and memref.definition.name in VIEWS:
        memref = memref.definition.operands[0]
    return memref


def _extents(op: Operation, type: MemRefType) -> list[tuple[int, int]]:
    """The axes along which a vector access runs, each with its number of lanes."""
    vector = next(
        (v.type for v in (*op.results, op.operands[0], op.operands[-1]) if isinstance(v.type, VectorType)), None
    )
    if vector is None or not type.rank:
        return []
    if op.name.startswith("vector.transfer"):
        pairs = zip(op["permutation_map"].projection, vector.shape, strict=False)
        return [(axis, size) for axis, size in pairs if axis is not None]
    shape = () if isinstance(type.element, VectorType) else vector.shape
    return list(zip(reversed(range(type.rank)), reversed(shape), strict=False))

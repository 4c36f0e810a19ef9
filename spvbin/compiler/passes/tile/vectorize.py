"""Turns the body of one point into the body of a tile of points, as n-D vector operations.

A value that varies across the tile becomes a vector of the tile's shape, and any other stays a scalar. Lanes never
mix, so each point's floating-point operations keep their order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, dim
from spvbin.abi.types import INDEX, ScalarType, Type, VectorType
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.analysis.uniformity import controls, varying
from spvbin.compiler.analysis.views import has_divisions
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Block, Operation, Value, free_in
from spvbin.compiler.ir.effects import is_pure, is_speculatable
from spvbin.compiler.ir.indexing import as_expr, compute, replaced, slope, values_in
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules
from spvbin.compiler.passes.tile.band import holder_of, paste
from spvbin.compiler.passes.tile.elements import Loads, RowElement, read_vector, store_all, write_vector

Tile = dict[Value, int]
"""The indices that become a vector's dimensions, in order, each with its number of lanes."""

RULES: Rules[_Vectorizer, Replacement] = Rules()


def can_vectorize(body: Block, tile: Tile, wide: Sequence[Value] = ()) -> bool:
    """Whether the lanes take the same path but for short branches, and do nothing that only a scalar can."""
    varies = varying(body, [*tile, *wide])

    def fits(op: Operation) -> bool:
        data = op.operands if op.name == "memref.store" else op.results
        if any(isinstance(value.type, VectorType) for value in data):
            return False
        if _goes_by_lane(op, varies):
            return True
        if op.name in ("scf.for", "scf.if"):
            is_uniform = varies.isdisjoint(controls(op)) or _is_selection(op)
            return is_uniform and all(fits(inner) for block in op.blocks for inner in block.operations)
        return op.name in RULES or _is_elementwise(op) or (is_pure(op) and varies.isdisjoint(op.operands))

    return all(isinstance(value.type, ScalarType) for value in varies) and all(map(fits, body.operations))


def vectorize(body: Block, tile: Tile, memories: Memories, wide: Sequence[Value] = ()) -> Block:
    """The result takes the tile's first point, and vectors for the arguments in `wide`. It yields vectors."""
    return _Vectorizer(body, tile, memories, wide).run().body


def _is_elementwise(op: Operation) -> bool:
    return op.name.startswith(("arith.", "math."))


def _is_selection(op: Operation) -> bool:
    """Whether it is a branch both of whose sides may simply be computed."""
    return op.name == "scf.if" and all(is_speculatable(inner) for b in op.blocks for inner in b.operations[:-1])


def _goes_by_lane(op: Operation, varies: set[Value]) -> bool:
    """Whether it is a branch that each lane takes alone: a guarded load, or the report of a fault."""
    if op.name != "scf.if" or _is_selection(op):
        return False
    effects = {inner.name for inner in op.walk() if not is_pure(inner)} - {"scf.if", "scf.yield"}
    is_report = effects == {"memref.atomic_rmw"} and not op.results
    return is_report or (effects == {"memref.load"} and op.condition in varies)


class _Vectorizer(Rewriter):
    def __init__(self, body: Block, tile: Tile, memories: Memories, wide: Sequence[Value]) -> None:
        super().__init__(holder_of(body), RULES)
        self.tile, self.memories = tile, memories
        self.varies = varying(body, [*tile, *wide])
        self.lanes = list(product(*map(range, tile.values())))
        self.shared: dict[Operation, Loads] = {}
        self.yields: dict[Operation, Sequence[Value]] = {}
        """The values that receive what each terminator yields."""

    def rewrite(self, op: Operation) -> Replacement:
        if op.name in RULES or self.varies.isdisjoint(op.operands):
            return super().rewrite(op)
        return self.op(op.name, map(self.vector, op.operands), map(self.type_of, op.results), **op.attributes).results

    def copy_block(self, block: Block) -> Block:
        self._share_loads(block)
        types = (argument.type if argument in self.tile else self.type_of(argument) for argument in block.arguments)
        with self.inside(Block(map(Value, types))) as copy:
            self.bind(block.arguments, copy.arguments)
            self.visit(block.operations)
        return copy

    def type_of(self, old: Value) -> Type:
        return self.widened(old.type) if old in self.varies else old.type

    def widened(self, scalar: Type) -> VectorType:
        return VectorType(tuple(self.tile.values()), scalar)

    def vector(self, old: Value) -> Value:
        if old in self.varies and old not in self.tile:
            return self[old]
        splat = self.value("vector.broadcast", [self[old]], self.widened(old.type))
        if old not in self.tile:
            return splat
        position = list(self.tile).index(old)
        return self.arith("addi", splat, self.constant([lane[position] for lane in self.lanes], self.widened(INDEX)))

    def like(self, model: Value, old: Value) -> Value:
        return self.vector(old) if model in self.varies else self[old]

    def scalars(self, old: Value) -> list[Value]:
        """Its value in each lane."""
        if old not in self.varies:
            return [self[old]] * len(self.lanes)
        vector = self.vector(old)
        return [self.value("vector.extract", [vector], old.type, static_position=lane) for lane in self.lanes]

    def coordinates(self, access: Operation) -> list[AffineExpr] | None:
        """The indices in terms of the tile's own and of what does not vary, unless they depend on data."""
        exprs = list(map(self._restated, MemoryAccess.of(access).indices))
        return exprs if self.varies.intersection(values_in(*exprs)) <= self.tile.keys() else None

    def elements(self, access: Operation) -> list[RowElement]:
        """The element of each lane, or none if that depends on data."""
        memref, exprs = MemoryAccess.of(access).memref, self.coordinates(access)
        if exprs is None:
            return []
        points = ({i: as_expr(i) + at for i, at in zip(self.tile, lane, strict=True) if at} for lane in self.lanes)
        return [RowElement.at(memref, [replaced(expr, point) for expr in exprs]) for point in points]

    def address(self, element: RowElement) -> list[Value]:
        return [self[element.memref], *(compute(self, index, self.__getitem__) for index in element.indices)]

    def permutation(self, access: Operation) -> AffineMap | None:
        """For each of the tile's indices the one index of the access that follows it, or 0 where none does."""
        if not (exprs := self.coordinates(access)):
            return None
        results = []
        for index in self.tile:
            match [(axis, step) for axis, expr in enumerate(exprs) if (step := slope(expr, index)) != 0]:
                case [] if access.results:
                    results.append(AffineExpr())
                case [(axis, 1)] if dim(axis) not in results:
                    results.append(dim(axis))
                case _:
                    return None
        return AffineMap(len(exprs), 0, tuple(results))

    def _restated(self, index: Value) -> AffineExpr:
        """A division is left to the vector code, as computing it afresh would take one for each lane."""
        expr = self.memories.facts.expanded(index)
        return self.memories.facts.polynomial(index) if has_divisions(expr) else expr

    def _share_loads(self, block: Block) -> None:
        """Pool the loads that read the same rows of a memref that never changes."""
        loads = {
            op: self.elements(op)
            for op in block.operations
            if op.name == "memref.load" and self.memories.written.isdisjoint(self.memories.of(op.source))
        }
        rows = {op: {(element.memref, element.row) for element in elements} for op, elements in loads.items()}
        readers = Counter(row for read in rows.values() for row in read)
        sharing = [op for op in loads if any(readers[row] > 1 for row in rows[op])]
        self.shared |= dict.fromkeys(sharing, Loads(element for op in sharing for element in loads[op]))


@RULES("scf.for", "scf.if")
def _control_flow(rw: _Vectorizer, op: Operation) -> Replacement:
    if _goes_by_lane(op, rw.varies):
        return _by_lane(rw, op)
    if op.name == "scf.if" and op.condition in rw.varies:
        for block in op.blocks:
            rw.inline(block)
        pairs = zip(*(block.terminator.operands for block in op.blocks), strict=True)
        return [rw.select(rw.vector(op.condition), *map(rw.vector, pair)) for pair in pairs]
    rw.yields |= {block.terminator: op.results for block in op.blocks}
    steering = [rw[operand] for operand in controls(op)]
    initial = map(rw.like, op.results, op.operands[len(steering) :])
    operands = [*steering, *initial]
    regions = [[rw.copy_block(block) for block in region] for region in op.regions]
    return rw.op(op.name, operands, map(rw.type_of, op.results), regions).results


def _by_lane(rw: _Vectorizer, branch: Operation) -> Replacement:
    inputs = free_in([branch])
    alone = Block(inputs, [branch, Operation("scf.yield", branch.location, branch.results)])

    def each_lane() -> list[Value]:
        lanes = [paste(rw, alone, scalars) for scalars in zip(*map(rw.scalars, inputs), strict=True)]
        columns = zip(*lanes, strict=True)
        return [rw.value("vector.from_elements", column, rw.widened(column[0].type)) for column in columns]

    if branch.results or any(len(block.operations) > 1 for block in branch.blocks[1:]):
        return each_lane()
    return rw.if_(reduce(partial(rw.arith, "ori"), rw.scalars(branch.condition)), each_lane)


@RULES("scf.yield")
def _yield(rw: _Vectorizer, op: Operation) -> None:
    values = map(rw.like, rw.yields[op], op.operands) if op in rw.yields else map(rw.vector, op.operands)
    rw.op(op.name, list(values))


@RULES("memref.load")
def _load(rw: _Vectorizer, op: Operation) -> Replacement:
    (memref, indices, _), scalar = MemoryAccess.of(op), op.result.type
    if op.result not in rw.varies:
        return rw.shared[op].get(rw, rw.elements(op)[0], rw.address) if op in rw.shared else rw.copy(op).results
    elements = rw.elements(op)
    if op not in rw.shared and (permutation := rw.permutation(op)):
        return read_vector(rw, rw.address(elements[0]), permutation, rw.widened(scalar))
    if elements:
        loads = rw.shared.get(op) or Loads(elements)
        values = [loads.get(rw, element, rw.address) for element in elements]
    else:
        places = zip(*map(rw.scalars, indices), strict=True)
        values = [rw.value("memref.load", [rw[memref], *place], scalar) for place in places]
    return rw.value("vector.from_elements", values, rw.widened(scalar))


@RULES("memref.store")
def _store(rw: _Vectorizer, op: Operation) -> None:
    (value, *_), elements = op.operands, rw.elements(op)
    if rw.varies.isdisjoint(op.operands):
        rw.copy(op)
    elif permutation := rw.permutation(op):
        write_vector(rw, rw.vector(value), rw.address(elements[0]), permutation)
    elif elements:
        store_all(rw, dict(zip(elements, rw.scalars(value), strict=True)), rw.address)
    else:
        for operands in zip(*map(rw.scalars, op.operands), strict=True):
            rw.op("memref.store", operands)

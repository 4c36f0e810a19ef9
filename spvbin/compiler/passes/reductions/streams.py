"""Lets one invocation run neighbouring iterations of a loop, with one vector access for each stream of elements.

    ^body(%i, %sum):                         ^body(%first, %sum):
      %a = memref.load %x[%i]          ->      %a = vector.transfer_read %x[%first] : vector<4xf32>
      yield %sum + %a                          yield %sum + %a[0] + %a[1] + %a[2] + %a[3]

The rest stays scalar code, so the body may hold branches and atomic updates. The iterations must be independent.
"""

from __future__ import annotations

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX, ScalarType
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.views import has_divisions
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.indexing import as_expr, compute, replaced, slope, values_in
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.tile.band import holder_of
from spvbin.compiler.passes.tile.elements import LANES, Loads, RowElement, store_all

Streams = dict[Operation, list[AffineExpr]]
"""The loads that may come first in an iteration and the stores that may come last, with their indices."""


def find_streams(body: Block, memories: Memories) -> Streams:
    counter, facts = body.arguments[0], memories.facts
    local = defined_in(body.operations).union(body.arguments[1:])
    streams: Streams = {}
    written: set[Memory] = set()
    stores: dict[Operation, set[Memory]] = {}
    for op in body.operations:
        reads, writes = memories.touched(op)
        stores = {store: its for store, its in stores.items() if its.isdisjoint(reads | writes)}
        if op.name in ("memref.load", "memref.store") and written.isdisjoint(reads):
            memref, indices, _ = MemoryAccess.of(op)
            type, exprs = memref.typed(MemRefType), list(map(facts.expanded, indices))
            steps = [slope(expr, counter) for expr in exprs]
            is_plain = isinstance(type.element, ScalarType) and type.space is not Space.IMAGE
            is_affine = local.isdisjoint([memref, *values_in(*exprs)]) and not any(map(has_divisions, exprs))
            if is_plain and is_affine and steps and set(steps[:-1]) <= {0} and 0 < (steps[-1] or 0) <= LANES:
                streams[op] = exprs
                stores[op] = writes
        written |= writes
    return {op: exprs for op, exprs in streams.items() if op in stores}


def misalignment(body: Block, streams: Streams, lower: AffineExpr) -> int:
    """How many iterations from `lower` on come before the first stream reaches a multiple of four."""
    counter = body.arguments[0]
    lasts = (replaced(exprs[-1], {counter: lower}) for exprs in streams.values() if slope(exprs[-1], counter) == 1)
    return next((-last.offset % LANES for last in lasts), 0)


def jam(body: Block, streams: Streams, start: AffineExpr, count: int) -> Block:
    """A body that runs `count` iterations, from `start` plus its first argument."""
    jammer = _Jammer(body, streams)
    first, *state = jammer.block.arguments = [Value(INDEX), *(Value(carried.type) for carried in body.arguments[1:])]
    counters = [start + as_expr(first) + lane for lane in range(count)]
    jammer.loads = Loads(jammer.element(op, counter) for op in streams if op.results for counter in counters)
    for jammer.counter in counters:
        state = jammer.inline(body, [compute(jammer, jammer.counter), *state])
    store_all(jammer, jammer.stored, jammer.address)
    jammer.op("scf.yield", state)
    return jammer.block


class _Jammer(Rewriter):
    def __init__(self, body: Block, streams: Streams) -> None:
        super().__init__(holder_of(body))
        self.streams, self.counter = streams, AffineExpr()
        self.loads = Loads(())
        self.stored: dict[RowElement, Value] = {}

    def element(self, op: Operation, counter: AffineExpr) -> RowElement:
        indices = [replaced(expr, {self.function.body.arguments[0]: counter}) for expr in self.streams[op]]
        return RowElement.at(MemoryAccess.of(op).memref, indices)

    def address(self, element: RowElement) -> list[Value]:
        return [element.memref, *(compute(self, index) for index in element.indices)]

    def rewrite(self, op: Operation) -> Replacement:
        if op not in self.streams:
            return self.copy(op).results
        if op.results:
            return self.loads.get(self, self.element(op, self.counter), self.address)
        self.stored[self.element(op, self.counter)] = self[op.operands[0]]
        return None

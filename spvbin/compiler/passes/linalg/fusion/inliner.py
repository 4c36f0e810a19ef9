"""Carries out a `FusionPlan`."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import compute
from spvbin.compiler.ir.private import PRECISE
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.structured import allocate
from spvbin.compiler.passes.linalg.fusion.plan import FusionPlan
from spvbin.compiler.passes.linalg.fusion.producers import Producer
from spvbin.compiler.passes.simplify import simplify


def fuse_producers(function: Operation) -> Operation:
    plan = FusionPlan(simplified := simplify(function))
    return simplify(_Inliner(simplified, plan).run()) if plan.inlined or plan.dead else function


class _Inliner(Rewriter):
    def __init__(self, function: Operation, plan: FusionPlan) -> None:
        super().__init__(function)
        self.plan, self.facts = plan, Facts()
        self.anchor: Operation | None = None
        """The load whose replacement is being written."""
        self.known: ChainMap[tuple[Producer, tuple[AffineExpr, ...]], Value] = ChainMap()
        self.snapshots: dict[Operation, tuple[Value, Producer]] = {}
        # Fused with a sum at one place and not at another, a product would not equal itself.
        self.rounded = {op for producer in plan.repeated if (op := _product_behind(producer.element))}

    def copy_block(self, block: Block) -> Block:
        self.known = self.known.new_child()
        copy = super().copy_block(block)
        self.known = self.known.parents
        return copy

    def rewrite(self, op: Operation) -> Replacement:
        for load, part in self.plan.snapshots.get(op, {}).items():
            self.snapshots[load] = self._stored(part), part
        if op in self.snapshots and self.anchor:
            memref, part = self.snapshots[op]
            return self.value(op.name, [memref, *(self[counter] for counter in part.counters.values())], op.result.type)
        if element := self.plan.references.elements.get(op):
            if not op.results and element.memref in self.plan.dead:
                return None
            producer = self.plan.producers.get(element.memref)
            if op.results and producer and (producer, self.anchor or op) in self.plan.inlined:
                return self._inlined(op, producer, element.indices)
        copy = self.copy(op)
        if op in self.rounded:
            copy.attributes[PRECISE] = True
        return copy.results

    def _inlined(self, load: Operation, producer: Producer, indices: tuple[AffineExpr, ...]) -> Value:
        place = {axis: compute(self, indices[axis], self.__getitem__) for axis in producer.loops}
        key = producer, tuple(map(self.facts.index_polynomial, place.values()))
        if key not in self.known:
            outer, self.anchor = self.anchor, self.anchor or load
            self.known[key] = self._element(producer, place)
            self.anchor, self.location = outer, load.location
        return self.known[key]

    def _element(self, producer: Producer, place: Mapping[int, Value]) -> Value:
        self.values |= {counter: place[axis] for axis, counter in producer.counters.items()}
        self.visit(producer.code)
        return self[producer.element]

    def _stored(self, producer: Producer) -> Value:
        """A new temporary with its elements, and an axis for each of its loops."""
        sizes = {axis: self[ForLoop.of(loop).upper] for axis, loop in producer.loops.items()}
        memref = allocate(self, [constant_of(size) or size for size in sizes.values()], producer.element.type)

        def store(indices: list[Value]) -> None:
            self.op("memref.store", [self._element(producer, dict(zip(sizes, indices, strict=True))), memref, *indices])

        self.for_each_point([*sizes.values()], store)
        return memref


def _product_behind(value: Value) -> Operation | None:
    while negation := value.made_by("arith.negf"):
        value = negation.source
    return value.made_by("arith.mulf")

"""Finds the nests of loops that alone write a temporary, and write each of its elements once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value, leading_to, used_in
from spvbin.compiler.ir.effects import LOOPS, READS, is_pure
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.passes.linalg.fusion.references import References, is_temporary
from spvbin.compiler.passes.linalg.sizes import Sizes

_SILENT = {*READS, *LOOPS, "scf.if", "scf.index_switch", "scf.yield", "scf.condition"}


@dataclass(eq=False)
class Producer:
    """An array as a function of its indices."""

    nest: Operation
    """The outermost loop, or the store if there is no loop."""
    loops: Mapping[int, Operation]
    """For each axis but those of size 1, from the outermost loop to the innermost."""
    code: Sequence[Operation]
    """What computes an element from the loops' counters."""
    element: Value

    @cached_property
    def counters(self) -> dict[int, Value]:
        return {axis: ForLoop.of(loop).counter for axis, loop in self.loops.items()}

    @cached_property
    def operations(self) -> list[Operation]:
        return list(Block(operations=self.code).walk())

    @cached_property
    def reads(self) -> list[Operation]:
        return [op for op in self.operations if op.name in READS]

    @cached_property
    def has_loop(self) -> bool:
        return any(op.name in LOOPS for op in self.operations)

    def part(self, value: Value) -> Producer:
        """One of the values in its code, as an array over just the loops that it depends on."""
        code = leading_to([value], self.code)
        used = used_in(code)
        return Producer(self.nest, {a: op for a, op in self.loops.items() if self.counters[a] in used}, code, value)


def find_producers(references: References) -> dict[Value, Producer]:
    """By temporary, in order. A nest that does anything else than define temporaries is left out."""
    sizes = Sizes(references.nesting)
    nests: defaultdict[Operation, dict[Operation, Producer]] = defaultdict(dict)
    for store, (memref, _) in references.elements.items():
        is_sole_writer = is_temporary(memref) and references.writers[memref] == [store]
        if is_sole_writer and (producer := producer_of(store, references, sizes)):
            nests[producer.nest][store] = producer
    return {
        references.elements[store].memref: producer
        for nest, stores in nests.items()
        if _only_defines(nest, stores, references)
        for store, producer in stores.items()
    }


def producer_of(store: Operation, references: References, sizes: Sizes) -> Producer | None:
    """None unless the loops around the store take it to each element once."""
    (memref, indices), one = references.elements[store], AffineExpr.of(1)
    lengths = sizes.of(memref)
    axes = {index.atom: axis for axis, index in enumerate(indices) if lengths[axis] != one}
    if len(axes) != len(lengths) - lengths.count(one):
        return None
    loops: dict[int, Operation] = {}
    code, nest = list[Operation](), store
    for op, _ in zip(references.nesting.around(store), axes, strict=False):
        if op.name != "scf.for" or op.results or (loop := ForLoop.of(op)).counter not in axes:
            return None
        axis = axes[loop.counter]
        if (constant_of(loop.lower), constant_of(loop.step), sizes.of_value(loop.upper)) != (0, 1, lengths[axis]):
            return None
        loops, code, nest = {axis: op, **loops}, [*op.body.operations[: op.body.operations.index(nest)], *code], op
    return Producer(nest, loops, leading_to([store.source], code), store.source)


def _only_defines(nest: Operation, stores: Mapping[Operation, Producer], references: References) -> bool:
    written = {references.elements[store].memref for store in stores}
    others = (op for op in nest.walk() if op not in stores)
    return all((is_pure(op) or op.name in _SILENT) and written.isdisjoint(references.memories(op)) for op in others)

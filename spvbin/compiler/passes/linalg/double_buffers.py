"""Lets a loop exchange its buffers, where fusion has left a stencil's result to be copied back in every round.

    scf.for %t {                                  scf.for %t iter_args(%old = copy of %x, %new = another) {
      %y = memref.alloc                   ->        scf.for %i { %new[%i] = %old[%i - 1] + %old[%i + 1] }
      scf.for %i { %y[%i] = ... }                   scf.yield %new, %old
      scf.for %i { %x[%i] = %y[%i] }              }
    }                                             scf.for %i { %x[%i] = %old[%i] }

A copy is an exchange of names if nothing reads its source again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from spvbin.compiler.ir.accessors import trip_count
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import LOOPS, VIEWS
from spvbin.compiler.ir.indexing import compute
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.structured import allocate, element_of, emit_copy, emit_duplicate, emit_sizes
from spvbin.compiler.passes.linalg.fusion.producers import producer_of
from spvbin.compiler.passes.linalg.fusion.references import References, is_temporary
from spvbin.compiler.passes.linalg.sizes import Sizes
from spvbin.compiler.passes.linalg.to_loops import linalg_to_loops

_FEW_ROUNDS = 4
"""These do not repay the copies before and after the loop."""
_SMALL_ELEMENTS = 4096
"""Copying this many takes less time than a dispatch."""
_MOST_BUFFERS = 4
"""The scheduler writes a round once for each way in which they can lie."""


class _Copy(NamedTuple):
    source: Value
    target: Value


def double_buffer(function: Operation) -> Operation:
    loops = [op for op in function.body.operations if op.name in LOOPS and _may_pay(op)]
    if function.name != "func.func" or not loops:
        return function
    references = References(function)
    sizes = Sizes(references.nesting)
    exchanges = {loop: found for loop in loops if (found := _exchanges(loop, references, sizes))}
    return linalg_to_loops(_Exchanger(function, references, exchanges).run()) if exchanges else function


def _may_pay(loop: Operation) -> bool:
    is_short = (trips := trip_count(loop)) is not None and trips <= _FEW_ROUNDS
    allocates = any(op.name == "memref.alloc" for op in loop.blocks[-1].operations)
    return allocates and not is_short and not any(op.name.startswith("gpu.") for op in loop.walk())


def _exchanges(loop: Operation, references: References, sizes: Sizes) -> dict[Operation, _Copy]:
    """The nests of the loop's body that can go."""
    found: dict[Operation, _Copy] = {}
    body = loop.blocks[-1]
    dead = {op.result for op in body.operations if op.name == "memref.alloc"}  # Nothing later reads what they hold.
    for op in reversed(body.operations):
        copy = _whole_copy(op, references, sizes)
        if copy and copy.source in dead and not references.nesting.is_inside(copy.target, loop):
            found[op] = copy
            dead = (dead - {copy.source}) | {copy.target}
        else:
            dead.difference_update(memory for each in _accesses(op) for memory in references.memories(each))
    buffers = {memref for copy in found.values() for memref in copy}
    accesses = [op for op in _accesses(loop) if not buffers.isdisjoint(references.memories(op))]
    elements = [references.elements.get(op) for op in accesses]
    if len(buffers) > _MOST_BUFFERS or not all(element and element.memref in buffers for element in elements):
        return {}
    return found if any(_reads_a_neighbour(op, references) for op in accesses) else {}


def _accesses(op: Operation) -> list[Operation]:
    return [each for each in op.walk() if each.name not in VIEWS and each.name != "memref.dim"]


def _reads_a_neighbour(access: Operation, references: References) -> bool:
    """Without that, the scheduler can give each point all of its rounds, and needs no buffer at all."""
    atoms = (index.atom for index in references.elements[access].indices if index.constant is None)
    return bool(access.results) and not all(isinstance(atom, Value) and not atom.definition for atom in atoms)


def _whole_copy(nest: Operation, references: References, sizes: Sizes) -> _Copy | None:
    """None unless all that the nest does is copy one large temporary into another like it."""
    match [op for op in _accesses(nest) if references.memories(op)]:
        case [load, store] if load.name == "memref.load" and store.name == "memref.store":
            (source, read), (target, written) = references.elements[load], references.elements[store]
        case _:
            return None
    if not (is_temporary(source) and is_temporary(target)) or store.source is not load.result or read != written:
        return None
    elements = prod(size.constant or _SMALL_ELEMENTS + 1 for size in sizes.of(target))
    is_alike = source is not target and source.type == target.type and sizes.of(source) == sizes.of(target)
    producer = producer_of(store, references, sizes) if is_alike and elements > _SMALL_ELEMENTS else None
    return _Copy(source, target) if producer and producer.nest is nest else None


class _Exchanger(Rewriter):
    def __init__(
        self, function: Operation, references: References, exchanges: Mapping[Operation, Mapping[Operation, _Copy]]
    ) -> None:
        super().__init__(function)
        self.references, self.exchanges = references, exchanges
        self.copies = {nest: copy for found in exchanges.values() for nest, copy in found.items()}
        self.places: dict[Value, Value] = {}
        """Inside such a loop, the memory that each of its buffers now is."""

    def rewrite(self, op: Operation) -> Replacement:
        if op in self.exchanges:
            return self._loop(op)
        if op in self.copies:
            source, target = self.copies[op]
            self.places |= {source: self.places[target], target: self.places[source]}
            return None
        if not (element := self.references.elements.get(op)) or element.memref not in self.places:
            return self.copy(op).results
        stored = [] if op.results else [self[op.source]]
        indices = [compute(self, index, self.__getitem__) for index in element.indices]
        return self.op(op.name, [*stored, self.places[element.memref], *indices], [v.type for v in op.results]).results

    def _loop(self, op: Operation) -> Sequence[Value]:
        copies = self.exchanges[op].values()
        initial = {target: emit_duplicate(self, self[target]) for _, target in copies}
        outer = list(initial)
        for source, target in (copy for copy in copies if copy.source not in initial):
            initial[source] = allocate(self, emit_sizes(self, self[target]), element_of(target.type))
        regions = [[self._block(block, list(initial))] for block in op.blocks]
        types = [value.type for value in (*op.results, *initial)]
        results = self.op(op.name, [*self.operands(op), *initial.values()], types, regions, **op.attributes).results
        for target, result in zip(outer, results[len(op.results) :], strict=False):
            emit_copy(self, result, self[target])
        return results[: len(op.results)]

    def _block(self, block: Block, buffers: Sequence[Value]) -> Block:
        arguments = [Value(argument.type) for argument in block.arguments]
        self.places = {buffer: Value(buffer.type, buffer.name) for buffer in buffers}
        with self.inside(Block([*arguments, *self.places.values()])) as copy:
            self.op(block.terminator.name, [*self.inline(block, arguments), *self.places.values()])
        self.places = {}
        return copy

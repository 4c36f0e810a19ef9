"""Finds the reads of a producer that might give something else if they were put off until a site."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.effects import BRANCHES
from spvbin.compiler.ir.indexing import slope, values_in
from spvbin.compiler.passes.linalg.fusion.producers import Producer
from spvbin.compiler.passes.linalg.fusion.references import References
from spvbin.compiler.passes.linalg.fusion.sites import Site, Tracer

_MAX_WRITES = 16
"""Past this many writes to a memory between a producer and a site, no proof is tried."""


class Hazards:
    def __init__(self, references: References, tracer: Tracer) -> None:
        self._references, self._nesting, self._tracer = references, references.nesting, tracer

    def stale_reads(self, producer: Producer, site: Site) -> Iterator[Operation]:
        references, nesting = self._references, self._nesting
        loops = [op for op in site._replace(inlined=()).holders(producer, nesting) if op.name not in BRANCHES]
        span = nesting.start[producer.nest], nesting.end[loops[-1] if loops else site.anchor]
        has_barrier = bool(self._within(references.barriers, *span))
        for read in producer.reads:
            for writers in filter(None, (references.writers[memory] for memory in references.memories(read))):
                writes = self._within(writers, *span)
                harmless = (self._is_harmless(write, read, producer, site, loops) for write in writes)
                if has_barrier or len(writes) > _MAX_WRITES or not all(harmless):
                    yield read

    def _within(self, operations: Sequence[Operation], first: int, last: int) -> Sequence[Operation]:
        position = self._nesting.start.__getitem__
        start = bisect_left(operations, first, key=position)
        return operations[start : min(bisect_right(operations, last, key=position), start + _MAX_WRITES + 1)]

    def _is_harmless(
        self, write: Operation, read: Operation, producer: Producer, site: Site, loops: Sequence[Operation]
    ) -> bool:
        references, nesting = self._references, self._nesting
        if write not in references.elements or read not in references.elements:
            return False
        (memref, written), (other, own) = references.elements[write], references.elements[read]
        if memref is not other:
            return references.take_turns(memref, other)
        if not references.origins.is_injective(memref):
            return False
        if nesting.start[write] > nesting.start[site.anchor]:
            pairs = zip(written, self._tracer.site_of(read, producer, site).indices, strict=True)
            alike = [index for index, other_index in pairs if index == other_index]
            shared = (loop for loop in loops if nesting.is_inside(write, loop))
            if all(any(self._tells_apart(index, loop, loops[-1]) for index in alike) for loop in shared):
                return True
        distances = (first - second for first, second in zip(written, own, strict=True))
        return any(references.proves(d - 1) or references.proves(-d - 1) for d in distances if d.terms)

    def _tells_apart(self, index: AffineExpr, loop: Operation, outermost: Operation) -> bool:
        """Whether it is another in each iteration of `loop`, and depends on no other loop up to the outermost."""
        if loop.name != "scf.for" or not slope(index, counter := ForLoop.of(loop).counter):
            return False
        return not any(self._nesting.is_inside(value, outermost) for value in values_in(index) if value is not counter)

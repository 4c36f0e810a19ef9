"""Whether it pays to compute a temporary's elements at their sites. Costs are in additions, for one element."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from spvbin.abi.expr import Division
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.views import has_divisions
from spvbin.compiler.ir.accessors import ForLoop, trip_count
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import BRANCHES, READS, VIEWS
from spvbin.compiler.ir.indexing import values_in
from spvbin.compiler.ir.private import PARALLEL
from spvbin.compiler.passes.linalg.fusion.producers import Producer
from spvbin.compiler.passes.linalg.fusion.references import References, is_temporary
from spvbin.compiler.passes.linalg.fusion.sites import Site

_STREAM = 8
"""Reading one more array of the temporary's own size."""
_DIVISION = 4
_FUNCTION = 8
_RECOMPUTED = 32
"""The most that repeated work may cost in place of a store and the loads."""
_RECOMPUTED_FROM_SMALL = 256
"""The same, where the temporary would be far larger than all that it is made from."""
_BROADCAST = 12
"""The most that a small operand may add to each element of a pass over a large one."""
_UNKNOWN_TRIPS = 1000
_MAX_COPIES = 16
_SATURATION = 1000
"""A cone's counts stop here, since shared operands double them at each level."""

_CASTS = "constant extf truncf extsi extui trunci sitofp uitofp index_cast index_castui bitcast"
_FREE = {*(f"arith.{name}" for name in _CASTS.split()), *VIEWS, *READS, "memref.dim", "scf.yield"}


class _Cone(NamedTuple):
    """A producer together with those that would be inlined into it."""

    work: int
    streams: int
    """How many arrays of its own size it reads."""
    reads_stored: bool
    """Whether one of these is a temporary that has to be stored."""

    @property
    def cost(self) -> int:
        return self.work + _STREAM * max(self.streams - 1, 0)


class Costs:
    def __init__(self, references: References, producers: Mapping[Value, Producer]) -> None:
        self._references, self._nesting = references, references.nesting
        self._cones: dict[Producer, _Cone] = {}
        inlined: dict[Value, _Cone] = {}
        for memref, producer in producers.items():
            self._cones[producer] = cone = self._cone(producer, inlined)
            is_shared = len({self._nesting.block[load] for load in references.loads[memref]}) > 1
            if not producer.has_loop and not (is_shared and cone.streams and cone.cost > _RECOMPUTED):
                inlined[memref] = cone

    def is_free(self, producer: Producer, site: Site) -> bool:
        """Whether it costs no more than the load that it replaces: a fill, a cast, or a copy in any order."""
        if len(producer.reads) > 1 or any(map(_work, producer.operations)):
            return False
        return not producer.reads or not has_divisions(*site.indices)

    def pays(self, producer: Producer, sites: Sequence[Site]) -> bool:
        """To inline it at all of its sites."""
        copies = self.copies(sites)
        if producer.has_loop:
            return len(copies) == 1 and self._is_epilogue(producer, copies[0])
        if len(copies) > _MAX_COPIES:
            return False
        holders = [site.holders(producer, self._nesting) for site in copies]
        repeats = sum(map(self.trips, holders)) / max(self.trips(producer.loops.values()), 1)
        cone = self._cones[producer]
        divisions = sum(isinstance(a, Division) for site in copies[:1] for index in site.indices for a in index.atoms())
        cost = max(cone.cost + divisions * _DIVISION, 1)
        if (repeats - 1) * cost <= (_RECOMPUTED if cone.streams else _RECOMPUTED_FROM_SMALL):
            return True
        is_one_pass = all(PARALLEL in op.attributes or op.name in BRANCHES for ops in holders for op in ops)
        return is_one_pass and not cone.reads_stored and cost * len(copies) <= _BROADCAST

    def copies(self, sites: Sequence[Site]) -> list[Site]:
        """One for each time that the code would be written: sites in one block share an element."""
        return list({(self._nesting.block[site.anchor], site.indices, site.inlined): site for site in sites}.values())

    def trips(self, holders: Iterable[Operation]) -> int:
        """A guess at how often what stands in these runs."""
        return prod(self._trips(op) for op in holders if op.name not in BRANCHES)

    def _trips(self, loop: Operation) -> int:
        """Guesses are divided by each other, so a loop over `m * n` must count as much as a nest over `m` and `n`."""
        if (count := trip_count(loop)) is not None:
            return count
        end = self._references.facts.index_polynomial(ForLoop.of(loop).upper) if loop.name == "scf.for" else None
        terms = end.terms.items() if end else ()
        return max([_UNKNOWN_TRIPS, *(factor * _UNKNOWN_TRIPS ** len(product) for product, factor in terms)])

    def _is_epilogue(self, producer: Producer, site: Site) -> bool:
        """Whether the site's loops could be the producer's own, so that a reduction runs just as it would have."""
        loops = site.holders(producer, self._nesting)[::-1]
        if has_divisions(*site.indices) or not all(PARALLEL in op.attributes and not op.results for op in loops):
            return False
        counters = [ForLoop.of(loop).counter for loop in loops]
        by_axis = (set(values_in(site.indices[axis])) for axis in producer.loops)
        in_order = [counter for values in by_axis for counter in counters if counter in values]
        return in_order == counters and self.trips(loops) <= self.trips(producer.loops.values())

    def _cone(self, producer: Producer, inlined: Mapping[Value, _Cone]) -> _Cone:
        work, streams, reads_stored = sum(map(_work, producer.operations)), 0, False
        elements = self._references.elements
        for memref, indices in {elements[read] for read in producer.reads if read in elements}:
            used = set(values_in(*indices))
            is_scattered = any(v.definition and self._nesting.is_inside(v, producer.nest) for v in used)
            if is_scattered or used.issuperset(producer.counters.values()):
                cone = inlined.get(memref, _Cone(0, 1, is_temporary(memref)))
                work, streams = work + cone.work, streams + cone.streams
                reads_stored |= cone.reads_stored
        return _Cone(min(work, _SATURATION), min(streams, _SATURATION), reads_stored)


def _work(op: Operation) -> int:
    if "div" in op.name or "rem" in op.name or op.name in ("math.sqrt", "math.rsqrt") or op.regions:
        return _DIVISION
    if op.name in _FREE or (op.name in ("arith.addi", "arith.subi", "arith.muli") and op.result.type == INDEX):
        return 0
    return _FUNCTION if op.name.startswith("math.") and op.name not in ("math.absf", "math.fma") else 1

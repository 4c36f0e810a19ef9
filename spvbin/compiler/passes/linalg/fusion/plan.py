"""Decides what to inline where. It goes from the last producer to the first, so that all of one's sites are known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.passes.linalg.fusion.costs import Costs
from spvbin.compiler.passes.linalg.fusion.hazards import Hazards
from spvbin.compiler.passes.linalg.fusion.producers import Producer, find_producers
from spvbin.compiler.passes.linalg.fusion.references import References, is_temporary
from spvbin.compiler.passes.linalg.fusion.sites import Site, Tracer

_MAX_DEPTH = 64
"""Inlining recurses. A longer chain keeps a temporary now and then, for the scheduler to remove."""
_MIN_SAVING = 8
"""How many times smaller than the temporary a snapshot must be."""


class FusionPlan:
    def __init__(self, function: Operation) -> None:
        self.references = references = References(function)
        self.producers = find_producers(references)
        self.inlined: set[tuple[Producer, Operation]] = set()
        """Each producer, with the anchors at which it is computed."""
        self.repeated: set[Producer] = set()
        """Those that compute an element at several places."""
        self.snapshots: defaultdict[Operation, dict[Operation, Producer]] = defaultdict(dict)
        """For a nest, its loads of small operands that are overwritten too early. These are copied in its place."""
        self.dead = {m for m, loads in references.loads.items() if is_temporary(m) and not loads} - references.exposed
        """The temporaries that nothing will read."""
        self._tracer = Tracer(references)
        self._hazards = Hazards(references, self.producers, self._tracer)
        self._costs = Costs(references, self.producers)
        self._sites: defaultdict[Value, dict[tuple[Operation, tuple[AffineExpr, ...]], Site]] = defaultdict(dict)
        self._needed = {memref for memref in self.producers if memref in references.exposed}
        nests: defaultdict[Operation, list[Value]] = defaultdict(list)
        for memref, producer in self.producers.items():
            nests[producer.nest].append(memref)
            if not all(self._follows(load, producer) for load in references.loads[memref]):
                self._needed.add(memref)
        in_nests = {op for nest in nests for op in nest.walk()}
        self._keep(op for op in references.elements if op.results and op not in in_nests)
        for temporaries in reversed(nests.values()):
            live = [memref for memref in temporaries if memref in self._needed or self._sites[memref]]
            for memref in temporaries:
                self._decide(memref, is_alone=len(live) == 1)

    def _follows(self, load: Operation, producer: Producer) -> bool:
        nesting = self.references.nesting
        return nesting.end[producer.nest] < nesting.start[load] < nesting.start[nesting.block[producer.nest].terminator]

    def _keep(self, reads: Iterable[Operation]) -> None:
        """These stay where they are."""
        for load in filter(self.references.elements.__contains__, reads):
            self._add_site(load, Site(load, self.references.elements[load].indices))

    def _add_site(self, load: Operation, site: Site) -> None:
        memref = self.references.elements[load].memref
        if memref in self.producers and self._follows(load, self.producers[memref]):
            other = self._sites[memref].setdefault(key := (site.anchor, site.indices), site)
            self._sites[memref][key] = max(site, other, key=lambda each: (len(each.inlined), each.depth))

    def _decide(self, memref: Value, *, is_alone: bool) -> None:
        producer, sites = self.producers[memref], list(self._sites[memref].values())
        # A reduction's result is smaller than its operands, so it is the better one to store.
        may_move = not producer.has_loop or (
            is_alone and not any(self._hazards.strands_operands(memref, producer, site) for site in sites)
        )
        may_vanish = memref not in self._needed and may_move
        if may_vanish and (not sites or self._inlines_everywhere(producer, sites)):
            chosen = sites
            self.dead.add(memref)
        else:
            refused = {site.anchor for site in sites if not self._is_free_and_safe(producer, site)}
            chosen = [site for site in sites if site.anchor not in refused]
            self._keep(producer.reads)
        if len(self._costs.copies(chosen)) + (memref not in self.dead) > 1:
            self.repeated.add(producer)
        for site in chosen:
            self.inlined.add((producer, site.anchor))
            for load in filter(self.references.elements.__contains__, producer.reads):
                self._add_site(load, self._tracer.site_of(load, producer, site))

    def _is_free_and_safe(self, producer: Producer, site: Site) -> bool:
        is_free = site.depth < _MAX_DEPTH and self._costs.is_free(producer, site)
        return is_free and not any(self._hazards.stale_reads(producer, site))

    def _inlines_everywhere(self, producer: Producer, sites: Sequence[Site]) -> bool:
        if max(site.depth for site in sites) >= _MAX_DEPTH:
            return False
        if not (all(self._costs.is_free(producer, site) for site in sites) or self._costs.pays(producer, sites)):
            return False
        stale = {read: None for site in sites for read in self._hazards.stale_reads(producer, site)}
        if not all(read.name == "memref.load" and read in producer.code for read in stale):
            return False
        parts = {read: producer.part(read.result) for read in stale}
        limit = self._costs.trips(producer.loops.values()) / _MIN_SAVING
        if any(len(part.reads) > 1 or self._costs.trips(part.loops.values()) > limit for part in parts.values()):
            return False
        self.snapshots[producer.nest] |= parts
        return True

"""Decides what to inline where. It goes from the last producer to the first, so that all of one's sites are known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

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
        self._hazards, self._costs = Hazards(references, self._tracer), Costs(references, self.producers)
        self._cleared: set[Value] = set()
        """The temporaries whose operands are known to be able to follow them."""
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
        may_vanish = memref not in self._needed and (is_alone or not producer.has_loop)
        if may_vanish and (not sites or self._inlines_everywhere(memref, sites)):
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

    def _inlines_everywhere(self, memref: Value, sites: Sequence[Site]) -> bool:
        producer = self.producers[memref]
        if not self._is_wanted(producer, sites) or (snapshots := self._snapshots_for(producer, sites)) is None:
            return False
        if not self._is_free(producer, sites) and self._strands_an_operand(memref, sites):
            return False
        self.snapshots[producer.nest] |= snapshots
        return True

    def _is_free(self, producer: Producer, sites: Sequence[Site]) -> bool:
        return all(self._costs.is_free(producer, site) for site in sites)

    def _is_wanted(self, producer: Producer, sites: Sequence[Site]) -> bool:
        is_shallow = max(site.depth for site in sites) < _MAX_DEPTH
        return is_shallow and (self._is_free(producer, sites) or self._costs.pays(producer, sites))

    def _snapshots_for(self, producer: Producer, sites: Sequence[Site]) -> dict[Operation, Producer] | None:
        """None if an operand that is overwritten before a site is too large to copy."""
        stale = {read: None for site in sites for read in self._hazards.stale_reads(producer, site)}
        if not all(read.name == "memref.load" and read in producer.code for read in stale):
            return None
        parts = {read: producer.part(read.result) for read in stale}
        limit = self._costs.trips(producer.loops.values()) / _MIN_SAVING
        if any(len(part.reads) > 1 or self._costs.trips(part.loops.values()) > limit for part in parts.values()):
            return None
        return parts

    def _strands_an_operand(self, memref: Value, sites: Sequence[Site]) -> bool:
        """Whether a temporary that only this one reads, and that is no smaller, would then have to be stored."""
        if memref in self._cleared:
            return False
        size, cone = self._costs.trips(self.producers[memref].loops.values()), [(memref, sites)]
        for reader, reader_sites in cone:  # It grows meanwhile.
            for operand, own_sites in self._private_operands(self.producers[reader], reader_sites):
                producer = self.producers[operand]
                if self._costs.trips(producer.loops.values()) >= size and self._is_wanted(producer, own_sites):
                    if self._snapshots_for(producer, own_sites) is None:
                        return True
                    cone.append((operand, own_sites))
        self._cleared.update(reader for reader, _ in cone)
        return False

    def _private_operands(self, reader: Producer, sites: Sequence[Site]) -> Iterator[tuple[Value, list[Site]]]:
        """The elementwise temporaries that nothing else reads, each with its sites if the reader is inlined."""
        elements = self.references.elements
        for memref in dict.fromkeys(elements[read].memref for read in reader.reads if read in elements):
            loads = self.references.loads[memref]
            is_elementwise = memref in self.producers and not self.producers[memref].has_loop
            if is_elementwise and memref not in self._needed and set(loads) <= set(reader.reads):
                traced = (self._tracer.site_of(load, reader, site) for load in loads for site in sites)
                yield memref, list(dict.fromkeys(traced))

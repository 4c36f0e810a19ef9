"""The places where an element of a temporary is wanted, once the producers that read it are inlined themselves."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import as_expr, replaced, values_in
from spvbin.compiler.passes.linalg.fusion.producers import Producer
from spvbin.compiler.passes.linalg.fusion.references import References
from spvbin.compiler.passes.linalg.nesting import Nesting


class Site(NamedTuple):
    anchor: Operation
    """The load, in code that stays, in whose place all this is computed."""
    indices: tuple[AffineExpr, ...]
    inlined: tuple[Operation, ...] = ()
    """The loops and branches of inlined producers that stand around it, from the innermost."""
    depth: int = 0
    """How many producers lie between it and the anchor."""

    def holders(self, producer: Producer, nesting: Nesting) -> list[Operation]:
        """The loops and branches around it that are not around the producer too, from the innermost."""
        common = next(nesting.around(producer.nest))
        return [*self.inlined, *takewhile(lambda op: op is not common, nesting.around(self.anchor))]


class Tracer:
    """Follows a site of a producer's temporary to the producer's own loads."""

    def __init__(self, references: References) -> None:
        self._references = references
        self._copies: dict[tuple[Value, tuple[AffineExpr, ...]], AffineExpr] = {}

    def site_of(self, load: Operation, producer: Producer, site: Site) -> Site:
        references, nesting = self._references, self._references.nesting
        indices = references.elements[load].indices
        inner = (value for value in values_in(*indices) if nesting.is_inside(value, producer.nest))
        known = {value: self._copy(value, site) for value in inner}
        known |= {counter: site.indices[axis] for axis, counter in producer.counters.items()}
        holders = takewhile(lambda op: op not in producer.loops.values(), nesting.around(load))
        indices = tuple(references.tidied(replaced(index, known)) for index in indices)
        return Site(site.anchor, indices, (*holders, *site.inlined), site.depth + 1)

    def _copy(self, value: Value, site: Site) -> AffineExpr:
        """An unknown for what a value in the producer is at this site."""
        return self._copies.setdefault((value, site.indices), as_expr(Value(value.type)))

"""How a number or an array travels through a branch's results and a loop's arguments, as SSA values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import F32, I1, I64, INDEX, Type
from spvbin.compiler.analysis.intervals import Interval
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.ir.view_builders import emit_cast
from spvbin.compiler.python import integers, memrefs
from spvbin.compiler.python.kinds import FLOAT, INT, SINGLE, Kind, clipped
from spvbin.compiler.python.recomputing import recompute
from spvbin.compiler.python.values import (
    Drift,
    Number,
    Precision,
    Saturated,
    Scalar,
    Single,
    Variant,
    overflow_of,
    saturated_of,
    span_of,
    tag_of,
)
from spvbin.compiler.python.writer import PAST_64_BITS, Writer

Path = tuple[Hashable, ...]

MISSING: Any = object()
"""What a path has in place of a variable that it will not read."""


class Slot(ABC):
    @abstractmethod
    def types(self, w: Writer) -> list[Type]: ...

    @abstractmethod
    def send(self, w: Writer, thing: Any, /) -> list[Value]: ...

    @abstractmethod
    def receive(self, w: Writer, supply: Iterator[Value]) -> object: ...


@dataclass(frozen=True)
class NumberSlot(Slot):
    """One number, in each of the forms that `Number` has room for and that all the paths can supply."""

    path: Path
    kind: Kind
    span: Interval | None = None
    has_low: bool = False
    is_long_sum: bool = False
    overflows: bool = False
    saturation: int = 0
    precision: Precision | None = None
    drifts: Mapping[Value, Drift] = field(default_factory=dict, compare=False)

    def types(self, w: Writer) -> list[Type]:
        extras = [
            (I64, self.is_long_sum),
            (INDEX, self.has_low),
            (I1, self.overflows),
            (INDEX, self.saturation != 0),
            (F32, self.precision is not None),
        ]
        return [w.type_of(self.kind), *(type for type, is_wanted in extras if is_wanted)]

    def send(self, w: Writer, number: Any, /) -> list[Value]:
        if isinstance(number, AffineExpr):
            return [materialize(w, number)]
        if number is MISSING:
            number = clipped(Interval(0, 0), self.span).low if self.span else False
        if self.is_long_sum:
            return [*integers.halves(w, number)]
        if self.span and not self.overflows and not self.span.holds(span_of(number)):
            number = integers.bounded(w, number, self.span, PAST_64_BITS)
        values = [converted(w, number, kind) for kind in [self.kind] + [INT] * self.has_low]
        if self.overflows:
            values.append(overflow_of(number) or w.constant(False, I1))
        if self.saturation:
            values.append(near.value if (near := saturated_of(number)) else w.convert(number, INT))
        return values if self.precision is None else [*values, converted(w, number, SINGLE)]

    def receive(self, w: Writer, supply: Iterator[Value]) -> Number:
        if self.is_long_sum:
            return integers.long_sum(w, next(supply), next(supply))
        number = Number(
            next(supply),
            self.kind,
            self.span,
            low=next(supply) if self.has_low else None,
            overflow=next(supply) if self.overflows else None,
            saturated=Saturated(next(supply), self.saturation) if self.saturation else None,
            single=None if self.precision is None else Single(next(supply), self.precision),
            drifts=self.drifts,
        )
        return w.declare(number) if self.span else number


def converted(w: Writer, number: Scalar | Variant, kind: Kind) -> Value:
    """Like `Writer.convert`, whichever type the number has."""
    if not isinstance(number, Variant):
        return w.convert(number, kind)
    if source := next((own for own in (kind, FLOAT) if own in number.filled), None):
        return w.convert(number.cases[source], kind)
    (_, result), *others = ((own, w.convert(case, kind)) for own, case in number.cases.items())
    for own, value in others:
        result = w.select(w.cmpi("eq", w.convert(number.tag, INT), tag_of(own)), value, result)
    return result


@dataclass(frozen=True)
class RecomputedSlot(Slot):
    """A size that is computed again where it is needed, so that the host can still tell what it is."""

    steps: Sequence[Operation] = field(compare=False)

    def types(self, w: Writer) -> list[Type]:
        return []

    def send(self, w: Writer, size: Any, /) -> list[Value]:
        return []

    def receive(self, w: Writer, supply: Iterator[Value]) -> Number:
        return Number(recompute(w, self.steps), INT)


@dataclass(frozen=True)
class MemrefSlot(Slot):
    type: MemRefType
    shape: Sequence[Any] = field(compare=False)
    """The pattern of each size."""

    def types(self, w: Writer) -> list[Type]:
        return [self.type]

    def send(self, w: Writer, array: Any, /) -> list[Value]:
        if array is not MISSING:
            return [memrefs.as_memref(w, array, self.type)]
        shape = [
            size.receive(w, iter([w.constant(0)])) if isinstance(size, NumberSlot | RecomputedSlot) else size
            for size in self.shape
        ]
        return [emit_cast(w, memrefs.emit_allocation(w, shape, self.type), self.type)]

    def receive(self, w: Writer, supply: Iterator[Value]) -> Value:
        return next(supply)

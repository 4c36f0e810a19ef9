"""`checked=True`: a kernel records its faults in one more array, and the caller raises the first of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I32
from spvbin.compiler.ir.core import Value
from spvbin.compiler.python.values import BOOL, INT, Index, Kind, Number, Truth
from spvbin.errors import Location, SourceError

if TYPE_CHECKING:
    from spvbin.compiler.python.writer import Writer

_CLEAN = -1
"""Every entry starts as the greatest unsigned number, and a fault lowers it. So the order of faults is no matter."""


class BoundsError(SourceError, IndexError):
    """An index was out of bounds."""


class FailedAssertionError(SourceError, AssertionError):
    """An `assert` did not hold."""


class _Site(NamedTuple):
    location: Location
    error: type[SourceError]
    subject: str


class Checks:
    """The record has one entry for any fault at all, and then an index and a size for each site."""

    def __init__(self) -> None:
        self.record = Value(MemRefType((None,), I32), "faults")
        self._sites: dict[_Site, int] = {}

    def bounds(self, w: Writer, position: Index, written: Index, size: Index, subject: str) -> Truth:
        """Whether `position` is in bounds. `written` is that index before a negative one was counted from the end."""
        inside = Number(w.cmpi("ult", w.convert(position, INT), w.convert(size, INT)), BOOL)
        self._require(w, inside, _Site(w.location, BoundsError, subject), written, size)
        return inside

    def assertion(self, w: Writer, holds: Truth, message: str) -> None:
        self._require(w, holds, _Site(w.location, FailedAssertionError, message), 0, 0)

    def all_passed(self, w: Writer) -> Truth:
        return Number(w.cmpi("eq", w.value("memref.load", [self.record, w.constant(0)], I32), _CLEAN), BOOL)

    def _require(self, w: Writer, holds: Truth, site: _Site, index: Index, size: Index) -> None:
        first = self._sites.setdefault(site, 1 + 2 * len(self._sites))

        def report() -> None:
            for entry, number in (0, 0), (first, index), (first + 1, size):
                operands = [w.convert(number, Kind.of(np.int32)), self.record, w.constant(entry)]
                w.value("memref.atomic_rmw", operands, kind="minu")

        w.if_(w.convert(w.negation(holds), BOOL), report)

    def new_record(self) -> NDArray[np.int32]:
        return np.full(1 + 2 * len(self._sites), _CLEAN, np.int32)

    def raise_first(self, record: NDArray[np.int32]) -> None:
        for (location, error, subject), first in self._sites.items():
            index, size = record[first : first + 2].tolist()
            if size != _CLEAN:
                shown = f"{index} or beyond" if index in (-(2**31), 2**31 - 1) else index
                bounds = f"index {shown} is out of bounds for {subject} with size {size}"
                raise error(bounds if error is BoundsError else subject, location)

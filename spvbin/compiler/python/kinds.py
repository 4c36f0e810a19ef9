"""The types of scalars: NumPy's, and the machine types that hold Python's own."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from spvbin.compiler.analysis.intervals import Interval


class Kind(NamedTuple):
    """A scalar's type. Python's own are weak: they give way to the NumPy type that they meet."""

    dtype: np.dtype[Any]
    weak: bool = False

    @property
    def is_bool(self) -> bool:
        return self.dtype.kind == "b"

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def width(self) -> int:
        return self.dtype.itemsize * 8

    @property
    def span(self) -> Interval:
        return _span(self.dtype)

    @property
    def python_type(self) -> Kind:
        """One kind for each type that Python tells apart, so INT for an int of any width."""
        return INT if self.weak and self.is_integer else self

    def holds(self, span: Interval) -> bool:
        return self.is_integer and self.span.holds(span)

    def __str__(self) -> str:
        return {"b": "bool", "f": "float"}.get(self.dtype.kind, "int") if self.weak else f"np.{self.dtype.name}"


@cache
def _span(dtype: np.dtype[Any]) -> Interval:
    return Interval(np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else Interval(0, 1)


BOOL, FLOAT = Kind(np.dtype(bool), True), Kind(np.dtype(float), True)
INT, UINT, LONG, ULONG = _PYTHON_INTS = [Kind(np.dtype(name), True) for name in ("i4", "u4", "i8", "u8")]
"""A Python int has the first of these that is known to hold it. INT is an `index`."""
SINGLE = Kind(np.dtype(np.float32))


def holding(span: Interval) -> Kind:
    """The kind for a Python int in this span. LONG also serves where none is wide enough."""
    return next((kind for kind in _PYTHON_INTS if kind.holds(span)), LONG)


def hull(*spans: Interval) -> Interval:
    return Interval(min(span.low for span in spans), max(span.high for span in spans))


def clipped(span: Interval, limits: Interval) -> Interval:
    """The part of `span` within `limits`, or else their nearer end."""
    return Interval(*(min(max(end, limits.low), limits.high) for end in span))


def around_zero(size: int) -> Interval:
    return Interval(-size, size)

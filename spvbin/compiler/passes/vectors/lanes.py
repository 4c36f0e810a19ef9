"""A vector as an array of references to lanes, and its division into native pieces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from spvbin.abi.shapes import delinearize, element_offsets, slice_sizes, slice_strides
from spvbin.abi.types import ScalarType, Type, VectorType, scalar_of
from spvbin.compiler.ir.core import Value

NATIVE_LANES = 4

Shape = tuple[int, ...]
Position = tuple[int, ...]


class Lane(NamedTuple):
    """A lane of a native vector, or a scalar, which is its own lane 0."""

    value: Value
    number: int = 0


Piece = tuple[Lane, ...]
"""The lanes that make one native vector or one scalar."""


class Lanes:
    """An immutable array of lanes, in row-major order. A scalar is one of rank 0."""

    __slots__ = ("flat", "shape")

    def __init__(self, shape: Shape, flat: Iterable[Lane]) -> None:
        self.shape = shape
        self.flat = tuple(flat)

    @staticmethod
    def of(shape: Shape, pieces: Iterable[Value]) -> Lanes:
        return Lanes(shape, (lane for piece in pieces for lane in lanes_of(piece)))

    @staticmethod
    def scalar(value: Value) -> Lanes:
        return Lanes((), [Lane(value)])

    @staticmethod
    def build(shape: Shape, lane_at: Callable[[Position], Lane]) -> Lanes:
        return Lanes(shape, map(lane_at, positions(shape)))

    @staticmethod
    def stack(rows: Sequence[Lanes]) -> Lanes:
        return Lanes((len(rows), *rows[0].shape), (lane for row in rows for lane in row.flat))

    @property
    def element(self) -> ScalarType:
        return scalar_of(self.flat[0].value.type)

    def __getitem__(self, position: Sequence[int]) -> Lane:
        return self.flat[linearize(position, self.shape)]

    def rows(self, rank: int = 1) -> list[Lanes]:
        """The arrays found by fixing the first `rank` indices."""
        shape = self.shape[rank:]
        count = prod(shape)
        return [Lanes(shape, self.flat[start : start + count]) for start in range(0, len(self.flat), count)]

    def pieces(self) -> list[Piece]:
        return [self.flat[span.start : span.stop] for span in piece_spans(self.shape)]

    def spread(self, shape: Shape, axes: Sequence[int]) -> Lanes:
        """Lay dimension `i` along dimension `axes[i]` of `shape`. It repeats along the others, and if its size is 1."""
        strides = [0] * len(shape)
        for own, axis in enumerate(axes):
            strides[axis] = prod(self.shape[own + 1 :]) if self.shape[own] > 1 else 0
        steps = ([stride * at for at in range(size)] for stride, size in zip(strides, shape, strict=True))
        return Lanes(shape, (self.flat[sum(parts)] for parts in product(*steps)))

    def broadcast(self, shape: Shape) -> Lanes:
        return self if shape == self.shape else self.spread(shape, range(len(shape) - len(self.shape), len(shape)))

    def transpose(self, order: Sequence[int]) -> Lanes:
        """The array whose dimension `i` is this one's `order[i]`."""
        return self.spread(tuple(self.shape[axis] for axis in order), [order.index(a) for a in range(len(order))])


def shape_of(type: Type) -> Shape:
    return type.shape if isinstance(type, VectorType) else ()


def positions(shape: Shape) -> Iterator[Position]:
    return product(*map(range, shape))


def linearize(position: Sequence[int], shape: Shape) -> int:
    number = 0
    for at, size in zip(position, shape, strict=True):
        number = number * size + at
    return number


def lanes_of(native: Value) -> Piece:
    return tuple(Lane(native, number) for number in range(prod(shape_of(native.type))))


def native_type(count: int, element: Type) -> Type:
    return element if count == 1 else VectorType((count,), element)


def piece_types(type: Type) -> list[Type]:
    if not isinstance(type, VectorType):
        return [type]
    return [native_type(len(span), type.element) for span in piece_spans(type.shape)]


@lru_cache(maxsize=256)
def piece_spans(shape: Shape) -> tuple[range, ...]:
    """The row-major numbers of the lanes in each native piece. Pieces lie along the last dimension."""
    shape, native = shape or (1,), (NATIVE_LANES,)
    strides = slice_strides(shape, native)
    spans: list[range] = []
    start = 0
    while start < prod(shape):
        offsets = element_offsets(native, delinearize(len(spans), strides))
        spans.append(range(start, start := start + slice_sizes(shape, native, offsets)[-1]))
    return tuple(spans)

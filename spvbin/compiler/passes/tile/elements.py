"""Accesses a set of elements with as few instructions as possible: each once, and four at a time where aligned."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, dim
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import VectorType
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter

LANES = 4


class RowElement(NamedTuple):
    """An element, with the constant part of its last index set apart so that neighbours can be told."""

    memref: Value
    row: tuple[AffineExpr, ...]
    column: int

    @staticmethod
    def at(memref: Value, indices: Sequence[AffineExpr]) -> RowElement:
        column = indices[-1].offset if indices else 0
        return RowElement(memref, (*indices[:-1], *(last - column for last in indices[-1:])), column)

    @property
    def indices(self) -> list[AffineExpr]:
        return [*self.row[:-1], *(last + self.column for last in self.row[-1:])]

    @property
    def quad(self) -> list[RowElement]:
        """The aligned group of four that it is in."""
        start = self.column - self.column % LANES
        return [self._replace(column=start + lane) for lane in range(LANES)]


Addressing = Callable[[RowElement], list[Value]]
"""Emits the operands that name an element."""


class Loads:
    """Elements that are all certain to be read, and that do not change meanwhile."""

    def __init__(self, elements: Iterable[RowElement]) -> None:
        self._wanted = set(elements)
        self._loaded: dict[RowElement, Value] = {}

    def get(self, emit: Emitter, element: RowElement, address: Addressing) -> Value:
        if element not in self._loaded:
            scalar = element.memref.typed(MemRefType).element
            if self._wanted.issuperset(quad := element.quad):
                vector = read_row(emit, address(quad[0]))
                for lane, member in enumerate(quad):
                    self._loaded[member] = emit.value("vector.extract", [vector], scalar, static_position=(lane,))
            else:
                self._loaded[element] = emit.value("memref.load", address(element), scalar)
        return self._loaded[element]


def store_all(emit: Emitter, values: dict[RowElement, Value], address: Addressing) -> None:
    for element, value in values.items():
        quad = element.quad
        if not all(member in values for member in quad):
            emit.op("memref.store", [value, *address(element)])
        elif element == quad[0]:
            vector = emit.value("vector.from_elements", [values[m] for m in quad], VectorType((LANES,), value.type))
            write_row(emit, vector, address(element))


def read_row(emit: Emitter, address: Sequence[Value]) -> Value:
    """Four elements along the last axis."""
    return read_vector(emit, address, _along_row(address), VectorType((LANES,), address[0].typed(MemRefType).element))


def write_row(emit: Emitter, vector: Value, address: Sequence[Value]) -> None:
    write_vector(emit, vector, address, _along_row(address))


def read_vector(emit: Emitter, address: Sequence[Value], permutation: AffineMap, type: VectorType) -> Value:
    padding = emit.value("ub.poison", [], type.element)  # No lane takes it, and `ui32` has no constants.
    groups = [address[:1], address[1:], [padding], []]
    return emit.grouped("vector.transfer_read", groups, [type], **_in_bounds(permutation)).result


def write_vector(emit: Emitter, vector: Value, address: Sequence[Value], permutation: AffineMap) -> None:
    emit.grouped("vector.transfer_write", [[vector], address[:1], address[1:], []], **_in_bounds(permutation))


def _in_bounds(permutation: AffineMap) -> dict[str, object]:
    return {"permutation_map": permutation, "in_bounds": (True,) * len(permutation.results)}


def _along_row(address: Sequence[Value]) -> AffineMap:
    return AffineMap(len(address) - 1, 0, (dim(len(address) - 2),))

"""Loads and stores. A vector is one access where that is proven legal, and one for each lane elsewhere."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import Type, VectorType, scalar_slots, size_bytes
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.ir.rewriter import Replacement
from spvbin.compiler.passes.flatten.flattener import RULES, Flattener

Place = Sequence[AffineExpr]


@RULES("memref.load", "spvbin.load_lanes")
def _load(rw: Flattener, op: Operation) -> Replacement:
    memref, type = op.source, op.result.type
    places = _places(rw, op, type)
    piece = type if len(places) == 1 else op.result.typed(VectorType).element

    def load(memory: Value) -> list[Value]:
        attributes = {} if memory in rw.written else {"invariant": True}
        pieces = [rw.value("spvbin.load", [memory, *_indices(rw, place)], piece, **attributes) for place in places]
        return pieces if len(pieces) == 1 else [rw.value("vector.from_elements", pieces, type)]

    return rw.on_memory(rw.view(memref), load)


@RULES("memref.store", "spvbin.store_lanes")
def _store(rw: Flattener, op: Operation) -> None:
    (value, *_), memref = rw.operands(op), MemoryAccess.of(op).memref
    places = _places(rw, op, value.type)
    pieces = [value]
    if len(places) > 1:
        scalar = value.typed(VectorType).element
        pieces = [rw.value("vector.extract", [value], scalar, static_position=(lane,)) for lane in range(len(places))]

    def store(memory: Value) -> list[Value]:
        for piece, place in zip(pieces, places, strict=True):
            rw.op("spvbin.store", [piece, memory, *_indices(rw, place)])
        return []

    rw.on_memory(rw.view(memref), store)


@RULES("spvbin.matrix_load", "spvbin.matrix_store")
def _matrix(rw: Flattener, op: Operation) -> Replacement:
    access = MemoryAccess.of(op)
    view, stored = rw.view(access.memref), [rw[access.stored]] if access.stored else []
    (first,), (_, (stride, _)) = rw.place(access), view.offset_and_strides()
    operands = [*stored, *view.memories, materialize(rw, first.substitute(rw.facts.index_polynomial) // 4)]
    types = [result.type for result in op.results]
    return rw.op(op.name, operands, types, **op.attributes, stride=stride.offset // 4).results


def _indices(rw: Flattener, place: Place) -> list[Value]:
    return [materialize(rw, expr) for expr in place]


def _places(rw: Flattener, op: Operation, accessed: Type) -> list[Place]:
    """One place for the whole access, or else one for each lane."""
    access = MemoryAccess.of(op)
    view, element, indices = rw.view(access.memref), access.memref.typed(MemRefType).element, rw.exprs(access.indices)
    lanes = range(accessed.count if isinstance(accessed, VectorType) else 1)
    if accessed == element:
        return [view.at(indices)]
    if isinstance(element, VectorType) and not view.is_image:
        first = view.at(indices)[0] * scalar_slots(element) + rw.exprs(op.operands)[-1]
        places: list[Place] = [[first + lane] for lane in lanes]
    else:
        places = [list(map(rw.facts.with_constants, view.at([*indices[:-1], indices[-1] + lane]))) for lane in lanes]
    contiguous = all(place[0] == places[0][0] + lane for lane, place in enumerate(places))
    if len(lanes) in (2, 4) and not view.is_image and contiguous:
        expanded = (address := places[0][0]).substitute(rw.facts.index_polynomial)
        if (whole := rw.facts.quotient(expanded, len(lanes))) is not None:
            # The quotient of a number that wraps around would be off by a quarter or a half of 2**32.
            return [[address // len(lanes) if rw.facts.looks_wrapped(expanded) else whole]]
        if op.get("alignment", 0) >= size_bytes(accessed):
            return [[address // len(lanes)]]
    return places

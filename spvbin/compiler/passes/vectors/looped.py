"""A large guarded access as a loop over its lanes, which pass through private memory.

A branch for each lane would take seconds to compile, here and in the driver.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from spvbin.abi.shapes import slice_strides
from spvbin.abi.types import I1
from spvbin.compiler.ir.core import Value
from spvbin.compiler.passes.vectors.lanes import Lanes, native_type, piece_spans
from spvbin.compiler.passes.vectors.unroller import Unroller

if TYPE_CHECKING:
    from spvbin.compiler.passes.vectors.window import Window


def access_in_loop(window: Window, data: Lanes, *, loads: bool) -> list[Value]:
    """`data` is what a store stores, or what a load gives where it is guarded off. A load returns its pieces."""
    u, memref, count = window.u, window.u[window.memref], len(data.flat)
    filler = u.pack(data.flat[:1]) if len(set(data.flat)) == 1 else None
    lanes = u.scratch(count, data.element) if filler else _spilled(u, data, "data")
    masks = [_spilled(u, u.lanes(mask), f"mask{at}") for at, mask in enumerate(window.masks)]

    def visit(number: Value) -> None:
        indices = [u[index] for index in window.indices]
        tests = [u.value("memref.load", [mask, number], I1) for mask in masks]
        for dim, size, stride in zip(window.dims, window.shape, slice_strides(window.shape, ()), strict=True):
            assert dim is not None
            indices[dim] = u.arith("addi", indices[dim], u.arith("remui", u.arith("divui", number, stride), size))
            tests.append(u.cmpi("ult", indices[dim], u.dim(memref, dim)))
        own = filler or u.value("memref.load", [lanes, number], data.element)

        def access() -> list[Value]:
            if loads:
                return [u.value("memref.load", [memref, *indices], own.type)]
            return u.op("memref.store", [own, memref, *indices]).results

        for found in u.if_(u.all_of(tests), access, (lambda: [own]) if loads else None):
            u.op("memref.store", [found, lanes, number])

    u.for_(u.constant(0), u.constant(count), u.constant(1), [], visit)
    return [
        u.value("spvbin.load_lanes", [lanes, u.constant(run.start)], native_type(len(run), data.element))
        for run in (window.runs if loads else ())
    ]


def _spilled(u: Unroller, lanes: Lanes, role: str) -> Value:
    memory = u.scratch(len(lanes.flat), lanes.element, role)
    for span, piece in zip(piece_spans(lanes.shape), lanes.pieces(), strict=True):
        u.op("spvbin.store_lanes", [u.pack(piece), memory, u.constant(span.start)])
    return memory

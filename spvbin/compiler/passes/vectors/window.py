"""The part of a memref that a vector operation reads or writes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import gcd
from typing import Any

from spvbin.abi.expr import total
from spvbin.abi.memref import MemRefType
from spvbin.abi.shapes import slice_strides
from spvbin.abi.types import ScalarType, VectorType, size_bytes
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.indexing import as_expr, materialize
from spvbin.compiler.passes.vectors.guards import Guard, GuardedAccess, Run, all_of, exceeding
from spvbin.compiler.passes.vectors.lanes import Lanes, Shape, linearize, native_type, piece_spans, positions, shape_of
from spvbin.compiler.passes.vectors.looped import access_in_loop
from spvbin.compiler.passes.vectors.unroller import Unroller
from spvbin.errors import SpvbinError


class Window:
    """A box of scalars that starts at `indices`. The dimensions of a vector element count as the memref's last.

    Dimension `i` of `shape` runs along dimension `dims[i]` of the memref, or along none, and by default they are the
    memref's last. With `steps`, each lane is instead that far along the last dimension. `alignment` is what the
    program promises of the first element's address, in bytes.
    """

    def __init__(
        self,
        u: Unroller,
        memref: Value,
        indices: Sequence[Value],
        shape: Shape,
        dims: Sequence[int | None] | None = None,
        steps: Lanes | None = None,
        alignment: int = 0,
    ) -> None:
        while cast := memref.made_by("vector.type_cast"):
            memref = cast.source  # The indices now end before or after its rank; the rest are 0.
        self.u, self.memref, self.indices, self.shape, self.steps = u, memref, indices, shape, steps
        self.type, self.alignment = memref.typed(MemRefType), alignment
        self.sizes = self.type.shape + shape_of(self.type.element)
        self.rank = len(self.sizes)
        if dims is None and len(shape) > self.rank:
            raise SpvbinError(f"a vector of rank {len(shape)} does not fit in {memref.type}")
        self.dims = range(self.rank - len(self.shape), self.rank) if dims is None else dims
        self.masks: list[Value] = []
        """Those that are among its guards."""
        self._positions = list(positions(self.shape))

    def bounds(self, axis: int) -> list[Guard | None]:
        """For each index along a dimension of the window, the guard that it is inside the memref."""
        u, dim, offsets = self.u, self.dims[axis], range(self.shape[axis])
        if dim is None or dim >= len(self.indices):
            return [{} for _ in offsets]
        u.facts.assume_unwrapped(self.indices[dim], len(offsets))
        start, start_expr = u[self.indices[dim]], u.facts[self.indices[dim]]
        if (static := self.sizes[dim]) is None:
            size = u.dim(u[self.memref], dim)
            room_expr = u.facts.size(self.memref, dim) - start_expr
        else:
            size, room_expr = u.constant(static), static - start_expr
        before_end = exceeding(u, u.arith("subi", size, start), room_expr, offsets)
        after_start = exceeding(u, start, start_expr, (-1 - offset for offset in offsets))
        return list(map(all_of, zip(before_end, after_start, strict=True)))

    def load(self, guards: Sequence[Guard | None], fallback: Lanes) -> Lanes:
        def access(run: Run) -> Value:
            name, operands, attributes = self._address(run, "load")
            return self.u.value(name, operands, native_type(len(run), fallback.element), **attributes)

        in_loop = partial(access_in_loop, self, fallback, loads=True) if self._can_loop else None
        return Lanes(fallback.shape, GuardedAccess(self.u, guards, access, fallback).emit(self.runs, in_loop))

    def store(self, guards: Sequence[Guard | None], lanes: Lanes) -> None:
        def access(run: Run) -> None:
            name, operands, attributes = self._address(run, "store")
            self.u.op(name, [self.u.pack(lanes.flat[run.start : run.stop]), *operands], **attributes)

        in_loop = partial(access_in_loop, self, lanes, loads=False) if self._can_loop else None
        GuardedAccess(self.u, guards, access, None).emit(self.runs, in_loop)

    @property
    def _can_loop(self) -> bool:
        return isinstance(self.type.element, ScalarType) and len(self.indices) == self.rank and not self.steps

    @property
    def runs(self) -> Sequence[Run]:
        has_rows = not isinstance(self.type.element, VectorType) or self.type.element.shape
        if has_rows and self.dims and self.dims[-1] == self.rank - 1:
            return piece_spans(self.shape)
        return [range(number, number + 1) for number in range(len(self._positions))]

    def _address(self, run: Run, verb: str) -> tuple[str, list[Value], dict[str, Any]]:
        """The name, address operands and attributes of the operation that accesses `run`."""
        u, rank, element = self.u, self.type.rank, self.type.element
        along = dict(zip(self.dims, self._positions[run.start], strict=True))
        offsets = [along.get(dim, 0) for dim in range(self.rank)]
        starts = [u[self.indices[dim]] if dim < len(self.indices) else u.constant(0) for dim in range(rank)]
        operands = [u[self.memref]]
        operands += [u.arith("addi", start, at) if at else start for start, at in zip(starts, offsets, strict=False)]
        if self.steps:
            operands[-1] = u.arith("addi", operands[-1], u.pack(self.steps.flat[run.start : run.stop]))
        if isinstance(element, VectorType):
            if native_type(len(run), element.element) == element:
                return f"memref.{verb}", operands, {}
            return f"spvbin.{verb}_lanes", [*operands, self._first_lane(offsets[rank:], element.shape)], {}
        if len(run) == 1:
            return f"memref.{verb}", operands, {}
        promised = self.alignment and not any(offsets[:-1])
        alignment = gcd(self.alignment, offsets[-1] * size_bytes(element))
        return f"spvbin.{verb}_lanes", operands, {"alignment": alignment} if promised else {}

    def _first_lane(self, offsets: Sequence[int], shape: Shape) -> Value:
        """Its place in an element. A `vector.type_cast` lets the program index an element's own dimensions too."""
        inner = zip(self.indices[self.type.rank :], slice_strides(shape, ()), strict=False)
        terms = [as_expr(self.u[index]) * stride for index, stride in inner]
        return materialize(self.u, total([*terms, linearize(offsets, shape)]))

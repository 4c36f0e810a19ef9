"""Gives a temporary new memory wherever an operation overwrites all of it, so that most have a single writer.

    linalg.generic (fill) outs(%t)                linalg.generic (fill) outs(%t)
    linalg.generic (add) ins(%x) outs(%t)   ->    %u = memref.alloc
                                                  linalg.generic (add) ins(%x, %t) outs(%u)

`to_loops` does the rewriting. Here it is decided where.
"""

from __future__ import annotations

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.analysis.views import look_through
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS, ATOMICS, READS, VIEWS, WRITES
from spvbin.compiler.passes.linalg.nesting import Nesting
from spvbin.compiler.passes.linalg.sizes import Sizes

_DIRECT_USES = {*VIEWS, *READS, *WRITES, *ATOMICS, "linalg.generic", "memref.dim", "memref.dealloc", "func.return"}


class Versions:
    def __init__(self, nesting: Nesting) -> None:
        self._nesting = nesting
        self._pinned: set[Value] = set()
        """The allocations that may have other names than their views."""
        self._views: dict[Value, list[Value]] = {}
        self._last_use: dict[Value, int] = {}
        allocations: dict[Value, Value] = {}
        for op, position in nesting.start.items():
            for operand in (operand for operand in op.operands if operand in allocations):
                self._last_use[operand] = position
                if op.name in VIEWS:
                    allocations[op.results[0]] = allocations[operand]
                    self._views[allocations[operand]].append(op.results[0])
                elif op.name not in _DIRECT_USES:
                    self._pinned.add(allocations[operand])
            if op.name in ALLOCATIONS:
                allocations[op.result], self._views[op.result] = op.result, []

    def replaced_by(self, op: Operation, output: Value, loops: AffineMap, sizes: Sizes) -> Value | None:
        """The temporary that a generic overwrites through this output, if later code can do with another.

        `loops` gives the output's indices.
        """
        (base, view), nesting = look_through(output), self._nesting
        if base not in self._views or base in self._pinned or nesting.block[base] is not nesting.block[op]:
            return None
        views = self._views[base] = [v for v in self._views[base] if self._last_use.get(v, 0) > nesting.end[op]]
        if views and nesting.start[nesting.definition(views[0])] < nesting.start[op]:
            return None
        place = AffineMap(loops.dim_count, 0, view.at(loops.results))
        lengths = dict(zip(loops.projection, sizes.of(output), strict=True))
        for index, loop, size in zip(place.results, place.projection, sizes.of(base), strict=True):
            length = AffineExpr.of(1) if index.constant == 0 else None if loop is None else lengths.pop(loop, None)
            if length != size:
                return None
        return base if base.typed(MemRefType).space is not Space.WORKGROUP else None

"""Emits a band's tiles."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.passes.loops.accesses import Memories
from spvbin.compiler.passes.loops.band import holder_of
from spvbin.compiler.passes.loops.integers import compute
from spvbin.compiler.passes.loops.launch import Workers, deal
from spvbin.compiler.passes.loops.tiling import Tiling


def emit_tiles(emit: Emitter, tiling: Tiling, workers: Sequence[Workers], memories: Memories) -> None:
    lowers = [compute(emit, axis.lower) for axis in tiling.band.axes]
    uppers = [compute(emit, axis.upper) for axis in tiling.band.axes]
    counts = [emit.arith("subi", emit.arith("maxsi", u, low), low) for low, u in zip(lowers, uppers, strict=True)]

    def task(point: Sequence[Value]) -> None:
        copier = Rewriter(holder_of(tiling.band.body))
        copier.block = emit.block
        copier.inline(tiling.band.body, [emit.arith("addi", low, i) for low, i in zip(lowers, point, strict=True)])

    deal(emit, counts, tiling.dimensions, workers, task)

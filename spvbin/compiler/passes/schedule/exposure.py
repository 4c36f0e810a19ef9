"""Rewrites a nest as others that give the same result, and have more points."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.ir.core import Operation, Value, yielding
from spvbin.compiler.ir.effects import ATOMICS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.options import Options
from spvbin.compiler.passes.reductions.chunks import Sizes
from spvbin.compiler.passes.reductions.promotion import fixed_elements
from spvbin.compiler.passes.reductions.scatter import with_atomic_updates
from spvbin.compiler.passes.reductions.sharing import can_share
from spvbin.compiler.passes.reductions.splitting import Stage, as_loops, split_loops
from spvbin.compiler.passes.schedule.cost import Lengths
from spvbin.compiler.passes.schedule.parallel_axes import find_band
from spvbin.compiler.passes.schedule.phases import FEW_POINTS
from spvbin.compiler.passes.tile.band import Band
from spvbin.compiler.passes.tile.registers import in_registers

_ENOUGH_POINTS = 4096
"""With so many, updates stay in their order."""


def expose(
    nest: Operation, band: Band, memories: Memories, options: Options, host_knows: Callable[[Value], bool]
) -> list[Operation] | None:
    """`band` is that of `nest`. What comes back defines the nest's results, and is not to be exposed again."""
    sizes = Sizes(emit := Emitter(nest.location), memories.facts, host_knows)
    whole = Band((), yielding([nest], nest.location, nest.results))
    stage = _as_scatter(whole, band, memories, options, sizes)
    if not stage and not options.one_dispatch:
        # Atomic sums at one place let the loop spread, but only to wait for each other.
        waits = nest.name == "scf.for" and any(op.name in ATOMICS for op in fixed_elements(nest, memories))
        keeps_axes = band.axes and not waits and not nest.results  # A band's points give no values.
        stage = split_loops(band if keeps_axes else whole, memories, sizes)
    if not stage:
        return None
    emit.alias(nest.results, stage(emit))
    return emit.block.operations


def _as_scatter(whole: Band, band: Band, memories: Memories, options: Options, sizes: Sizes) -> Stage | None:
    points = Lengths(memories.facts).points
    if points(band) >= _ENOUGH_POINTS or not (atomic := _with_atomics(whole, memories, options)):
        return None
    nest = atomic.body.operations[:-1]
    if points(band) < FEW_POINTS and any(op.results and can_share(op, memories) for op in nest):
        return (not options.one_dispatch and split_loops(atomic, memories, sizes)) or partial(as_loops, atomic)
    spread = find_band(nest, memories, Emitter(sizes.emit.location)).band
    return partial(as_loops, atomic) if points(spread) > points(band) else None


def _with_atomics(whole: Band, memories: Memories, options: Options) -> Band | None:
    if all(op.name != "memref.store" for op in whole.body.walk()):
        return None
    body = with_atomic_updates(in_registers(whole, whole.body, memories).body, memories, options.device)
    return whole.with_body(body, memories.facts) if body else None

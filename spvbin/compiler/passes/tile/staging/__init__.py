"""Gives each workgroup a tile of a contraction, whose operands it passes through workgroup memory.

    for each tile of rows x columns {
      sums = initial
      for each chunk of steps {
        load the next chunk of both operands          `panels`: each value once for the workgroup
        sums = step(sums, this chunk) ...             `register_sums`, or `matrix_sums` on cooperative matrices
        wait for all, store the next chunk, and wait again
      }
      final(sums)
    }

`shapes` chooses the sizes, `workgroup_tile` numbers a tile's points, and `chunks` writes the loops.
"""

from __future__ import annotations

from functools import partial
from math import prod

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.analysis.accesses import Memories
from spvbin.compiler.options import Options
from spvbin.compiler.passes.tile.band import Band
from spvbin.compiler.passes.tile.contraction import Contraction, Group, find_contraction
from spvbin.compiler.passes.tile.layout import Layout
from spvbin.compiler.passes.tile.registers import in_registers
from spvbin.compiler.passes.tile.staging.chunks import emit_contraction
from spvbin.compiler.passes.tile.staging.matrix_sums import on_matrices
from spvbin.compiler.passes.tile.staging.register_sums import in_register_tiles


def tile_per_workgroup(band: Band, memories: Memories, options: Options) -> Layout | None:
    if options.workgroup_size or not options.vectorize or not (contraction := find_contraction(band, memories)):
        return None
    plan = on_matrices(contraction, memories, options.device) or in_register_tiles(
        contraction, memories, options.device
    )
    if not plan:
        return None
    shape, (rows, columns) = plan.shape, (plan.contraction.rows.group, plan.contraction.columns.group)
    groups = [
        _length(contraction, columns).ceildiv(shape.columns),
        _length(contraction, rows).ceildiv(shape.rows),
        _length(contraction, contraction.batch),
    ]
    note = f"a tile of {shape.rows}x{shape.columns} for each workgroup, staged {shape.depth} steps at a time"
    note += ", on cooperative matrices" if shape.subgroup_size else ""
    emit = partial(emit_contraction, plan, band, in_registers(band, band.body, memories).body, memories)
    return Layout((shape.invocations, 1, 1), groups, note, emit, shape.subgroup_size)


def _length(contraction: Contraction, group: Group) -> AffineExpr:
    axes = (contraction.dimensions[at] for at in group)
    return prod((axis.busy or axis.upper - axis.lower for axis in axes), start=AffineExpr.of(1))

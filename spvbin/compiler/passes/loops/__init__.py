"""Turns a `func.func` of plain loops into a `gpu.func` that gives the same result on any grid.

`mapping` drives three steps:

1. `prepare` normalizes the function, and `axes` draws its parallel loops out into a `band`. That rests on
   `dependence`, which rests on `accesses`, `integers` and `inequalities`.
2. `plan` makes the code of one tile: `tiling` chooses it, and `interior`, `registers`, `unroll` and `vectorize`
   transform the band's body.
3. `tiles` and `launch` deal the tiles out: to the grid, or under `workgroup` to one workgroup, phase by phase.
"""

from spvbin.compiler.passes.loops.mapping import map_to_grid

__all__ = ["map_to_grid"]

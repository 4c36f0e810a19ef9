"""Turns a `func.func` of plain loops into a `gpu.func` that gives the same result on any grid.

`mapping` drives three steps:

1. `prepare` normalizes the function, and `axes` draws its parallel loops out into a `band`. That rests on
   `dependence`, which rests on `accesses`, `integers` and `inequalities`.
2. `plan` makes the code of one tile: `tiling` chooses it, and `interior`, `registers`, `unroll` and `vectorize`
   transform the band's body.
3. `tiles` and `launch` deal the tiles out: to the grid, or under `workgroup` to one workgroup, phase by phase.

For the host, `grid` restates the best grid in terms of the arguments, and `bounds` the indices that will be used.
"""

from spvbin.compiler.passes.loops.bounds import certain_accesses
from spvbin.compiler.passes.loops.mapping import map_to_grid

__all__ = ["certain_accesses", "map_to_grid"]

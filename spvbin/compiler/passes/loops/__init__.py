"""Turns a `func.func` of plain loops into a `gpu.func` that gives the same result on any grid."""

from spvbin.compiler.passes.loops.mapping import map_to_grid

__all__ = ["map_to_grid"]

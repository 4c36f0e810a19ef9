"""Computes the elements of a temporary where they are read, so that it need not exist.

    scf.for %i { %t[%i] = %a[%i] * 2 }
    scf.for %j { %b[%j] = %t[%j + 1] + 1 }      ->      scf.for %j { %b[%j] = %a[%j + 1] * 2 + 1 }

This works on loops, so the reader may be any code. `producers` finds the nests that define a temporary, `hazards` says
whether one may be put off until a read, `costs` whether that pays, and `plan` decides for the whole function.
"""

from spvbin.compiler.passes.linalg.fusion.inliner import fuse_producers

__all__ = ["fuse_producers"]

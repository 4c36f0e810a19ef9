"""Unrolls vectors of any shape into native ones: one dimension, of two to four lanes.

While the pass runs, a vector is an array of `Lanes`, each of which says where its number is to be found. An operation
that only moves lanes about rearranges that array and emits nothing. A native vector is put together when something
computes with it, and is the very value that was taken apart if its lanes are still in order.

What remains are elementwise operations, carried values, `vector.broadcast` of a scalar, `from_elements`, `extract`,
`insert`, `shuffle`, `bitcast`, `load` and `store`, and accesses to memrefs of vectors. Where such a memref's element
is not native, the attribute `first_lane` gives the row-major offset of the piece in it, and an index beyond the
memref's rank adds to that.
"""

from spvbin.compiler.ir.core import Operation
from spvbin.compiler.passes.vectors import (  # noqa: F401 (each adds its rules)
    bitcast,
    control,
    elementwise,
    masks,
    memory,
    movement,
    reductions,
)
from spvbin.compiler.passes.vectors.unroller import RULES, Unroller

__all__ = ["RULES", "unroll_vectors"]


def unroll_vectors(function: Operation) -> Operation:
    return Unroller(function).run()

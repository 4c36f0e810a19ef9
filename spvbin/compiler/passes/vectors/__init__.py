"""Unrolls vectors of any shape into native ones: one dimension, of two to four lanes.

    %c = arith.addf %a, %b : vector<2x4xf32>    ->    %c0 = arith.addf %a0, %b0 : vector<4xf32>
                                                      %c1 = arith.addf %a1, %b1 : vector<4xf32>

While the pass runs, a vector is an array of `Lanes`, each of which says where its number is to be found. An operation
that only moves lanes about rearranges that array and emits nothing. A native vector is put together when something
computes with it, and is the very value that was taken apart if its lanes are still in order.

What remains are elementwise operations, carried values, `vector.broadcast` of a scalar, `from_elements`, `extract`,
`insert` and `shuffle`, accesses to memrefs of native vectors, and some operations of `ir.private`.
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

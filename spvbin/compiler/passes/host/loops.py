from __future__ import annotations

from collections.abc import Callable, Sequence

from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.private import PARALLEL


def parallel_loops(emit: Emitter, sizes: Sequence[Value], body: Callable[[Sequence[Value]], None]) -> None:
    """Emit `body` for each point of a box, with the promise that they are independent."""

    def nest(*indices: Value) -> None:
        if len(indices) == len(sizes):
            return body(indices)
        emit.for_(emit.constant(0), sizes[len(indices)], emit.constant(1), [], lambda index: nest(*indices, index))
        emit.block.operations[-1].attributes[PARALLEL] = True

    nest()

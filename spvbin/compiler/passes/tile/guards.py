"""Moves a loop that only reads out of the branch around it, so that all the points of a tile can run it together.

    scf.if %j <= %i {                               %sum = scf.for %k { ... %a[%i, %k] * %a[%j, %k] }
      %sum = scf.for %k { ... }             ->      scf.if %j <= %i {
      memref.store %sum, %c[%i, %j]                   memref.store %sum, %c[%i, %j]
    }                                               }

The loop then also runs where the branch is not taken, so what it reads must be in bounds there too.
"""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.compiler.analysis.accesses import is_in_bounds
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.core import Block, Operation
from spvbin.compiler.ir.effects import is_speculatable
from spvbin.compiler.passes.tile.band import Band

_HARMLESS = "scf.for", "scf.if", "scf.yield", "memref.load"


def sink_guards(band: Band, facts: Facts) -> Band | None:
    """None unless what is read up to the last loop is proven to be in bounds without them."""
    band = band.with_body(Block(band.body.arguments, _sunk(band.body.operations)), facts)
    head, _ = _split_after_loops(band.body.operations)
    loads = (op for op in Block([], head).walk() if op.name == "memref.load")
    return band if all(is_in_bounds(load, load, facts) for load in loads) else None


def _sunk(operations: Sequence[Operation]) -> list[Operation]:
    result: list[Operation] = []
    for op in operations:
        if op.name == "scf.if" and not op.results:
            head, rest = _split_after_loops(_sunk(op.body.operations))
            if head and all(inner.name in _HARMLESS or is_speculatable(inner) for inner in Block([], head).walk()):
                regions = [[Block([], rest)], op.regions[1]]
                result += [*head, Operation("scf.if", op.location, op.operands, regions=regions)]
                continue
        result.append(op)
    return result


def _split_after_loops(operations: Sequence[Operation]) -> tuple[Sequence[Operation], Sequence[Operation]]:
    end = max((at + 1 for at, op in enumerate(operations) if op.name == "scf.for"), default=0)
    return operations[:end], operations[end:]

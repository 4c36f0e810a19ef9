"""For each memref of a function, the arguments, allocations and globals whose memory it may be."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.compiler.ir.accessors import accessed_memref
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import READS, VIEWS, flows
from spvbin.compiler.ir.structured import GenericOp


class Origins:
    def __init__(self, function: Operation) -> None:
        self._function = function
        every_flow = (flow for op in function.walk() if op.regions for flow in flows(op))
        self.carried = {v: [op.operands[at] for op, at in sources] for sources, targets in every_flow for v in targets}
        """The values that control flow chooses, each with those that it may be."""

    def of(self, *memrefs: Value) -> list[Value]:
        """In a copy of the function, a memref that control flow chooses counts as an origin."""
        origins, seen, pending = [], set(memrefs), list(set(memrefs))
        while pending:
            op = (value := pending.pop()).made_by(*VIEWS, "arith.select")
            parents = ([op.source] if op.name in VIEWS else op.operands[1:]) if op else self.carried.get(value, [])
            origins += [] if parents else [value]
            pending += set(parents) - seen
            seen.update(parents)
        return sorted(origins, key=lambda value: value.key)

    def written(self) -> set[Value]:
        return set(self.of(*(memref for op in self._function.walk() for memref in written_by(op))))


def written_by(op: Operation) -> Sequence[Value]:
    """The memrefs that `op` itself writes, whatever the operations inside it do."""
    if op.name == "linalg.generic":
        return GenericOp.of(op).outputs
    return [memref] if op.name not in READS and (memref := accessed_memref(op)) else []

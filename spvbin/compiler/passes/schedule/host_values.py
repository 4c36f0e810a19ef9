"""What the host has at hand between dispatches."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.compiler.analysis.size_bounds import bounded_sizes
from spvbin.compiler.ir.core import Operation, Value, defined_in
from spvbin.compiler.ir.effects import ALLOCATIONS, is_pure
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import compute
from spvbin.compiler.ir.private import SCRATCH
from spvbin.compiler.passes.schedule.temporaries import is_movable_allocation, takes_elements, users_of


class HostValues:
    def __init__(self, function: Operation, facts: Facts, *, has_scratch: bool) -> None:
        self._integers, self._has_scratch = HostIntegers(function, facts), has_scratch
        self._facts = facts
        self._values = set(function.body.arguments)
        self._counters: set[Value] = set()

    def knows(self, value: Value) -> bool:
        """Whether the host can compute it before the dispatch that needs it."""
        return value in self._values and self._integers.knows(value, self._counters)

    def decides(self, condition: Value) -> bool:
        """Whether the host can tell which way a branch goes."""
        counters = dict.fromkeys(self._counters, 0)
        return condition in self._values and self._integers.condition(condition, counters) is not None

    def is_fixed(self, value: Value) -> bool:
        """Whether the host can compute it before anything runs, as it must the size of the scratch buffer."""
        return value in self._values and self._integers.knows(value)

    def enter(self, loop: Operation) -> None:
        """Note that the host runs this loop."""
        self._counters.update(loop.body.arguments)
        self._values.update(loop.body.arguments)

    def take(self, operations: Sequence[Operation]) -> tuple[list[Operation], list[Operation]]:
        """The operations that the host takes on, and the rest. In place, its allocations become scratch."""
        taken, rest = [], []
        for op in operations:
            if self._has_scratch and is_movable_allocation(op) and not self._can_take(op):
                taken += self._enlarge(op, operations)
            if not self._can_take(op):
                rest.append(op)
                continue
            if op.name in ALLOCATIONS:
                op.name, op.attributes[SCRATCH] = "memref.alloc", True
            taken.append(op)
            self._values.update(op.results)
        return taken, rest

    def _can_take(self, op: Operation) -> bool:
        return self._values.issuperset(op.operands) and (is_pure(op) or self._fits_scratch(op))

    def _enlarge(self, op: Operation, among: Sequence[Operation]) -> list[Operation]:
        """In place, give a temporary whose size the host cannot tell the most it may need. Returns that code."""
        emit, shape = Emitter(op.location), op.result.typed(MemRefType).shape
        sizes = bounded_sizes(op.result, self._facts, self.is_fixed)
        if sizes and takes_elements(users_of(among)[op.result]):
            dynamic = (size for size, static in zip(sizes, shape, strict=True) if static is None)
            op.operands = [emit.arith("maxsi", compute(emit, size), 0) for size in dynamic]
            self._facts.read(emit.block.operations)
            self._values |= defined_in(emit.block.operations)
        return emit.block.operations

    def _fits_scratch(self, op: Operation) -> bool:
        if SCRATCH in op.attributes:
            return True
        is_bounded = (self.knows(size) and self._integers.upper_bound(size) is not None for size in op.operands)
        return self._has_scratch and is_movable_allocation(op) and all(is_bounded)

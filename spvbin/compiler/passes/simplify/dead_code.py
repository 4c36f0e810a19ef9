"""Drops the operations, and the values carried by loops and branches, that nothing observable depends on."""

from __future__ import annotations

from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS, BRANCHES_AND_LOOPS, READS, Flow, flows, is_pure

_SILENT = {*READS, *ALLOCATIONS, *BRANCHES_AND_LOOPS, "affine.if", "affine.for", "linalg.index"}


def drop_dead_code(function: Operation) -> None:
    """Works in place."""
    liveness = _Liveness(function)
    for op in liveness.operations & liveness.sources.keys():
        op.operands = [value for at, value in enumerate(op.operands) if not liveness.is_dead_source(op, at)]
        if op.name == "affine.for":
            lower, upper, _ = op.segments or ()
            op.segments = [lower, upper, len(op.operands) - lower - upper]
    for op in liveness.operations.intersection(liveness.holders):
        op.results = liveness.needed(op.results)
        for block in op.blocks:
            block.arguments = liveness.needed(block.arguments)
            block.operations = [inner for inner in block.operations if inner in liveness.operations]


class _Liveness:
    def __init__(self, function: Operation) -> None:
        self.holders = [op for op in function.walk() if op.regions]
        self.parents: dict[Operation, Operation] = {}
        self.flow_into: dict[Value, Flow] = {}
        self.sources: dict[Operation, dict[int, Flow]] = {}
        """The flows that each operation's operands supply, by position."""
        self.operations: set[Operation] = set()
        self.values: set[Value] = set()
        self._pending: list[Operation | Value] = [function]
        for op in self.holders:
            self._note(op)
        while self._pending:
            item = self._pending.pop()
            if isinstance(item, Value):
                self._need_value(item)
            elif item not in self.operations:
                self._need_operation(item)

    def needed(self, values: list[Value]) -> list[Value]:
        return [value for value in values if value in self.values or value not in self.flow_into]

    def is_dead_source(self, op: Operation, at: int) -> bool:
        return at in self.sources[op] and self.sources[op][at].targets[0] not in self.values

    def _note(self, holder: Operation) -> None:
        for flow in flows(holder):
            self.flow_into.update(dict.fromkeys(flow.targets, flow))
            for source, at in flow.sources:
                self.sources.setdefault(source, {})[at] = flow
        for block in holder.blocks:
            self.parents.update(dict.fromkeys(block.operations, holder))
            self._pending += [op for op in block.operations[:-1] if _is_observable(op)]

    def _need_value(self, value: Value) -> None:
        if value in self.values:
            return
        self.values.add(value)
        if value.definition:
            self._pending.append(value.definition)
        if flow := self.flow_into.get(value):
            self._pending += [*flow.targets, *(source.operands[at] for source, at in flow.sources)]

    def _need_operation(self, op: Operation) -> None:
        self.operations.add(op)
        if flowing := self.sources.get(op):
            self._pending += [value for at, value in enumerate(op.operands) if at not in flowing]
        else:
            self._pending += op.operands
        if op.regions:
            self._pending += [block.terminator for block in op.blocks if block.operations]
        if (parent := self.parents.get(op)) and parent not in self.operations:
            self._pending.append(parent)


def _is_observable(op: Operation) -> bool:
    return not (is_pure(op) or op.name in _SILENT)

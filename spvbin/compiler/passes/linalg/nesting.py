"""Where each operation and value of a function stands: its position, and what holds it."""

from __future__ import annotations

from collections.abc import Iterator

from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import BRANCHES


class Nesting:
    def __init__(self, function: Operation) -> None:
        self.function = function
        self.start: dict[Operation, int] = {}
        """The number of each operation, in the order of the text."""
        self.end: dict[Operation, int] = {}
        """That of the last operation inside it, or else its own."""
        self.block: dict[Operation | Value, Block] = {}
        self.holder: dict[Block, Operation] = {}
        self._read(function)

    def definition(self, value: Value) -> Operation:
        """The operation that gives it, or to one of whose blocks it is an argument."""
        return value.definition or self.holder[self.block[value]]

    def around(self, item: Operation | Value) -> Iterator[Operation]:
        """The operations that hold it, from the innermost to the function."""
        while item in self.block:
            yield (item := self.holder[self.block[item]])

    def is_inside(self, item: Operation | Value, holder: Operation) -> bool:
        return holder in self.around(item)

    def loop_around(self, item: Operation | Value) -> Operation:
        """The innermost operation that may run it more than once, or else the function."""
        return next(op for op in self.around(item) if op.name not in BRANCHES)

    def runs_after(self, later: Operation, earlier: Operation) -> bool:
        """Whether it can, within one iteration of the loops around both."""
        if self.start[later] <= self.start[earlier]:
            return False
        inner = earlier
        for holder in self.around(earlier):
            if self.start[later] <= self.end[holder]:
                return holder.name not in BRANCHES or self.start[later] <= self.start[self.block[inner].terminator]
            inner = holder
        return True

    def _read(self, op: Operation) -> None:
        self.start[op] = len(self.start)
        for block in op.blocks:
            self.holder[block] = op
            self.block.update(dict.fromkeys(block.arguments, block))
            for inner in block.operations:
                self.block.update(dict.fromkeys([inner, *inner.results], block))
                self._read(inner)
        self.end[op] = len(self.start) - 1

"""Where a block may be cut in two, and what must then pass from one side to the other."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf

from spvbin.abi.types import ScalarType
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.ir.core import Operation, Value, free_in, used_in
from spvbin.compiler.ir.effects import READS, is_pure


class Statements:
    """Sorts operations into *statements*, which run once, and the rest, which are repeated wherever they are needed.

    What is repeated is cheap and has no effect, and what it reads stays the same until its last use.
    """

    def __init__(self, operations: Sequence[Operation], memories: Memories, yielded: Iterable[Value] = ()) -> None:
        self.operations = operations
        self.repeated: dict[Value, int] = {}
        """The position of each repeated operation, by its results."""
        self._positions: list[int] = []
        self._last_use = dict.fromkeys(yielded, len(operations))
        self._joined: dict[int, int] = {}
        """From a store to a cell to the next such. They stay together, so all may use what the cells held before."""
        next_write: dict[Memory, int] = {}
        next_statement, end_of_stores = None, 0
        for at, op in reversed(list(enumerate(operations))):
            reads, writes = memories.touched(op)
            last_use = max((self._last_use.get(result, at) for result in op.results), default=at)
            if _is_repeatable(op) and all(next_write.get(memory, inf) > last_use for memory in reads):
                self.repeated |= dict.fromkeys(op.results, at)
            else:
                if _stores_cell(op) and next_statement and _stores_cell(next_statement):
                    self._joined[at] = self._positions[-1]
                else:
                    end_of_stores = at + 1
                self._positions.append(last_use := at)
                next_write |= dict.fromkeys(writes, end_of_stores if _stores_cell(op) else at)
                next_statement = op
            for value in free_in([op]):
                self._last_use[value] = max(last_use, self._last_use.get(value, 0))
        self._positions.reverse()

    def parts(self) -> list[list[int]]:
        """The statements' positions, cut wherever only scalars pass."""
        parts: list[list[int]] = []
        bound_until = -1
        for at in self._positions:
            parts += [[]] if at > bound_until else []
            parts[-1].append(at)
            bulky = (result for result in self.operations[at].results if not isinstance(result.type, ScalarType))
            bound_until = max(
                bound_until, self._joined.get(at, at), *(self._last_use.get(result, at) for result in bulky)
            )
        return parts

    def closure(self, positions: Iterable[int], wanted: Iterable[Value] = ()) -> list[Operation]:
        """These statements, and the repeated operations that lead to them or to the `wanted` values."""
        found = set(positions)
        pending = [*wanted, *used_in(self.operations[at] for at in found)]
        while pending:
            if (at := self.repeated.get(pending.pop())) is not None and at not in found:
                found.add(at)
                pending += used_in([self.operations[at]])
        return [self.operations[at] for at in sorted(found)]

    def escaping(self, positions: Sequence[int]) -> list[Value]:
        """The results of these neighbouring statements that something after them needs."""
        results = (result for at in positions for result in self.operations[at].results)
        return [result for result in results if self._last_use.get(result, 0) > positions[-1]]


def _is_repeatable(op: Operation) -> bool:
    is_harmless = (is_pure(one) or one.name in (*READS, "scf.if", "scf.for", "scf.yield") for one in op.walk())
    return all(is_harmless) and not is_heavy(op)


def _stores_cell(op: Operation) -> bool:
    return op.name == "memref.store" and len(op.operands) == 2

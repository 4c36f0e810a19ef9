"""Unrolls sequential loops, so that the reads of successive iterations can become one access."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from spvbin.abi.types import scalar_slots
from spvbin.compiler.ir.accessors import trip_count
from spvbin.compiler.ir.core import Block, Operation, Value, used_in
from spvbin.compiler.ir.effects import ATOMICS, LOOPS, READS, WRITES, is_pure
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.tile.band import holder_of

_SHORT_LOOP = 7
_SHORT_WINDOW = 33
_MAX_COPIED_OPERATIONS = 400


def unroll_short_loops(body: Block, windows: Collection[Value] = ()) -> Block:
    """Nests such as the window of a filter go altogether. A loop whose counter is among `windows` may be longer."""

    def choose(loop: Operation) -> int:
        longest = _SHORT_WINDOW if loop.body.arguments[0] in windows else _SHORT_LOOP
        return (trip_count(loop) or 1) if _unrolled_size(loop, longest) <= _MAX_COPIED_OPERATIONS else 1

    return _Unroller(body, choose).run().body


def unroll_inner_loops(body: Block, factor: int, wanted: Callable[[Operation], bool]) -> Block:
    def choose(loop: Operation) -> int:
        inside = list(loop.body.walk())
        if any(op.name in LOOPS or op.name in ATOMICS for op in inside) or not wanted(loop):
            return 1
        return factor if min(_MAX_COPIED_OPERATIONS // len(inside), trip_count(loop) or factor) >= factor else 1

    return _Unroller(body, choose).run().body


def start_reads_early(body: Block) -> None:
    """In place, in each loop that only reads, move the reads to the top, where they wait for memory together."""
    for loop in body.walk():
        if loop.name == "scf.for" and all(is_pure(op) or op.name in READS for op in loop.body.operations[:-1]):
            loop.body.operations[:-1] = _reads_first(loop.body.operations[:-1])


def _reads_first(operations: list[Operation]) -> list[Operation]:
    early, reads, late = [], [], []
    loaded: set[Value] = set()
    for op in operations:
        if not loaded.isdisjoint(op.operands):
            late.append(op)
        elif op.name in READS:
            reads.append(op)
        else:
            early.append(op)
            continue
        loaded.update(op.results)
    # What is broadcast over a whole tile is needed by the first operation, so it goes first.
    return [*early, *sorted(reads, key=lambda read: -scalar_slots(read.result.type)), *late]


def split_after_loads(operations: Sequence[Operation]) -> tuple[list[Operation], list[Operation]]:
    """The loads with all that they need, and the rest, which would have to wait for them."""
    early: list[Operation] = []
    late: list[Operation] = []
    needed: set[Value] = set()
    for op in reversed(operations):
        names = {inner.name for inner in op.walk()}
        if names.isdisjoint(WRITES) and not (names.isdisjoint(READS) and needed.isdisjoint(op.results)):
            early.append(op)
            needed |= used_in([op])
        else:
            late.append(op)
    return early[::-1], late[::-1]


def _unrolled_size(op: Operation, longest: int) -> float:
    inside = sum(_unrolled_size(inner, longest) for block in op.blocks for inner in block.operations)
    if op.name not in LOOPS:
        return 1 + inside
    count = trip_count(op)
    return count * inside if count and count <= longest else float("inf")


class _Unroller(Rewriter):
    def __init__(self, body: Block, factor_of: Callable[[Operation], int]) -> None:
        super().__init__(holder_of(body))
        self.factor_of = factor_of

    def rewrite(self, op: Operation) -> Replacement:
        factor = self.factor_of(op) if op.name == "scf.for" else 1
        if factor == 1:
            return self.copy(op).results
        lower, upper, one, *initial = self.operands(op)

        def several(round: Value, *carried: Value) -> Sequence[Value]:
            first = self.arith("addi", lower, self.arith("muli", round, factor))
            for offset in range(factor):
                carried = tuple(self.inline(op.body, [self.arith("addi", first, offset), *carried]))
            return carried

        rounds = self.arith("divui", self.arith("subi", self.arith("maxsi", upper, lower), lower), factor)
        results = self.for_(self.constant(0), rounds, one, initial, several)
        if (count := trip_count(op)) is not None and count % factor == 0:
            return results
        rest = self.arith("addi", lower, self.arith("muli", rounds, factor))
        return self.for_(rest, upper, one, results, lambda *arguments: self.inline(op.body, arguments))

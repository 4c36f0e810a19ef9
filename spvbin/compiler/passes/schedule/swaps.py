"""Removes what a loop only passes round, so that every access names its memory.

scf.for %t iter_args(%p = %a, %q = %b) {          scf.for %t {
  sweep(%p, %q)                             ->      scf.if %t % 2 == 0 { sweep(%a, %b) } else { sweep(%b, %a) }
  scf.yield %q, %p                                }
}
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.analysis.origins import rotation_of
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value, free_in, used_in
from spvbin.compiler.ir.effects import ALLOCATIONS, flows, is_speculatable
from spvbin.compiler.ir.rewriter import Replacement, Rewriter


class _ByTurn(NamedTuple):
    """A value that is `cases[turn]`."""

    turn: Value
    cases: Sequence[Value]


def resolve_swaps(function: Operation) -> Operation:
    """The function's loops step by one."""
    return _SwapResolver(function).run() if any(map(rotation_of, function.walk())) else function


def _span_of_nests(block: Block) -> tuple[int, int]:
    """From the first nest or allocation to the last nest or use of one. It is empty if a memref would leave it."""
    members, memrefs = [], set[Value]()
    for at, op in enumerate(block.operations):
        if is_heavy(op) or op.name in ALLOCATIONS or not memrefs.isdisjoint(used_in([op])):
            members.append(at)
        memrefs.update(result for result in op.results if members and isinstance(result.type, MemRefType))
    return (members[0], members[-1] + 1) if members and members[-1] < len(block.operations) - 1 else (0, 0)


class _SwapResolver(Rewriter):
    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.by_turn: dict[Value, _ByTurn] = {}

    def rewrite(self, op: Operation) -> Replacement:
        choice = self._first_choice([op])
        if not choice or op.name in ("scf.yield", "scf.condition", "func.return"):
            if not (rotation := rotation_of(op)):
                return self.copy(op).results
            self._unrotated(op, rotation)
        elif is_speculatable(op):
            cases = [self._at_turn([op], op.results, choice.turn, case) for case in range(len(choice.cases))]
            for result, values in zip(op.results, zip(*cases, strict=True), strict=True):
                self._choose(result, choice.turn, values)
        else:
            self._for_each_turn([op], op.results, choice)
        return None

    def _visit_body(self, block: Block) -> None:
        """Its nests go under one branch, with their temporaries, so that they can still fuse."""
        operations = block.operations[:-1]
        start, end = _span_of_nests(block)
        self.visit(operations[:start])
        if choice := self._first_choice(span := operations[start:end]):
            later = used_in(block.operations[end:])
            self._for_each_turn(span, [result for op in span for result in op.results if result in later], choice)
        self.visit(operations[end if choice else start :])

    def _first_choice(self, operations: Sequence[Operation]) -> _ByTurn | None:
        return next((self.by_turn[value] for value in free_in(operations) if value in self.by_turn), None)

    def _for_each_turn(self, operations: Sequence[Operation], wanted: Sequence[Value], choice: _ByTurn) -> None:
        arms = [partial(self._at_turn, operations, wanted, choice.turn, case) for case in range(len(choice.cases))]
        self.bind(wanted, self._branch(choice.turn, arms))

    def _at_turn(self, operations: Sequence[Operation], wanted: Sequence[Value], turn: Value, case: int) -> list[Value]:
        given = (one for one in free_in(operations) if one in self.by_turn)
        known = {one: self.by_turn.pop(one) for one in given if self.by_turn[one].turn is turn}
        chosen = {one: self[one] for one in known}
        self.values |= {one: choice.cases[case] for one, choice in known.items()}
        self.visit(operations)
        self.values |= chosen
        self.by_turn |= known
        for result in (result for op in operations for result in op.results):
            self.by_turn.pop(result, None)
        return [self[value] for value in wanted]

    def _branch(self, turn: Value, arms: Sequence[Callable[[], list[Value]]], case: int = 0) -> list[Value]:
        if case == len(arms) - 1:
            return arms[case]()
        return self.if_(self.cmpi("eq", turn, case), arms[case], partial(self._branch, turn, arms, case + 1))

    def _choose(self, old: Value, turn: Value, cases: Sequence[Value]) -> None:
        value = cases[0]
        if len(set(cases)) > 1:
            self.by_turn[old] = _ByTurn(turn, cases)
            for case, other in enumerate(cases[1:], 1):
                value = self.select(self.cmpi("eq", turn, case), other, value)
        self.values[old] = value

    def _unrotated(self, op: Operation, rotation: dict[Value, list[Value]]) -> None:
        period = len(next(iter(rotation.values())))

        def receive(old: Sequence[Value], new: Sequence[Value], turn: Value) -> None:
            self.bind([one for one in old if one not in rotation], new)
            for one in filter(rotation.__contains__, old):
                self._choose(one, turn, [self[source] for source in rotation[one]])

        def run(block: Block, arguments: Sequence[Value], turn: Value) -> list[Value]:
            receive(block.arguments, arguments, turn)
            self._visit_body(block)
            return kept(block.terminator)

        dropped = {source for sources, targets in flows(op) if targets[0] in rotation for source in sources}

        def kept(user: Operation) -> list[Value]:
            return [value for at, value in enumerate(self.operands(user)) if (user, at) not in dropped]

        if op.name == "scf.for":  # The turn follows from the counter, so the host can tell it.
            loop = ForLoop.of(op, kept(op))

            def turn_at(counter: Value) -> Value:
                return self.arith("remui", self.arith("subi", counter, loop.lower), period)

            def body(counter: Value, *carried: Value) -> list[Value]:
                return run(op.body, [counter, *carried], turn_at(counter))

            results = self.for_(loop.lower, loop.upper, loop.step, loop.initial, body, op.attributes)
            receive(op.results, results, turn_at(self.arith("maxsi", loop.upper, loop.lower)))
        else:
            before, after = op.blocks
            *results, last = self.while_(
                [*kept(op), self.constant(0)],
                lambda *given: [*run(before, given[:-1], given[-1]), given[-1]],
                lambda *given: [
                    *run(after, given[:-1], given[-1]),
                    self.arith("remui", self.arith("addi", given[-1], 1), period),
                ],
            )
            receive(op.results, results, last)

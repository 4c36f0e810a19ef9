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

from spvbin.compiler.analysis.origins import rotation_of
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value, free_in
from spvbin.compiler.ir.effects import flows, is_speculatable
from spvbin.compiler.ir.rewriter import Replacement, Rewriter


class _ByTurn(NamedTuple):
    """A value that is `cases[turn]`."""

    turn: Value
    cases: Sequence[Value]


def resolve_swaps(function: Operation) -> Operation:
    """The function's loops step by one."""
    return _SwapResolver(function).run() if any(map(rotation_of, function.walk())) else function


class _SwapResolver(Rewriter):
    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.by_turn: dict[Value, _ByTurn] = {}

    def rewrite(self, op: Operation) -> Replacement:
        first = next((self.by_turn[value] for value in free_in([op]) if value in self.by_turn), None)
        if not first or op.name in ("scf.yield", "scf.condition", "func.return"):
            if not (rotation := rotation_of(op)):
                return self.copy(op).results
            self._unrotated(op, rotation)
            return None
        if is_speculatable(op):
            cases = [self._at_turn(op, first.turn, case) for case in range(len(first.cases))]
            for result, values in zip(op.results, zip(*cases, strict=True), strict=True):
                self._choose(result, first.turn, values)
            return None
        return self._branch(first.turn, [partial(self._at_turn, op, first.turn, n) for n in range(len(first.cases))])

    def _at_turn(self, op: Operation, turn: Value, case: int) -> list[Value]:
        known = {one: self.by_turn.pop(one) for one in free_in([op]) if self.by_turn.get(one, (None,))[0] is turn}
        chosen = {one: self[one] for one in known}
        self.values |= {one: choice.cases[case] for one, choice in known.items()}
        self.visit([op])
        self.values |= chosen
        self.by_turn |= known
        for result in op.results:
            self.by_turn.pop(result, None)
        return [self[result] for result in op.results]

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
            self.visit(block.operations[:-1])
            return kept(block.terminator)

        dropped = {source for sources, targets in flows(op) if targets[0] in rotation for source in sources}

        def kept(user: Operation) -> list[Value]:
            return [value for at, value in enumerate(self.operands(user)) if (user, at) not in dropped]

        if op.name == "scf.for":  # The turn follows from the counter, so the host can tell it.
            loop = ForLoop.of(op, kept(op))

            def turn_at(counter: Value) -> Value:
                return self.arith("remui", self.arith("subi", counter, loop.lower), period)

            results = self.for_(
                loop.lower, loop.upper, loop.step, loop.initial, lambda i, *rest: run(op.body, [i, *rest], turn_at(i))
            )
            self.block.operations[-1].attributes = dict(op.attributes)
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

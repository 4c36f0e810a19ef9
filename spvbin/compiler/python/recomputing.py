"""Computes a value again in another place, such as after the branch or before the loop that made it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import is_speculatable
from spvbin.compiler.ir.emitter import Emitter


def steps_to(value: Value, is_at_hand: Callable[[Value], bool]) -> list[Operation] | None:
    """The operations that compute it from values that are at hand, if they may run anywhere."""
    steps, pending = set(), [value]
    while pending:
        if not is_at_hand(value := pending.pop()) and (op := value.definition) not in steps:
            if not (op and is_speculatable(op) and len(op.results) == 1):
                return None
            steps.add(op)
            pending += op.operands
    return sorted(steps, key=lambda op: op.result.key)


def recompute(emit: Emitter, steps: Sequence[Operation]) -> Value:
    copies: dict[Value, Value] = {}
    for op in steps:
        operands = [copies.get(operand, operand) for operand in op.operands]
        copies[op.result] = emit.value(op.name, operands, op.result.type, **op.attributes)
    return copies[steps[-1].result]

"""Ends a loop once its masks have stopped every update, as array code has no other way to say `break`.

    scf.for %i = 0 to 100 iter_args(%x) {           scf.while %i < 100 and %goes_on {
      %inside = %x < 4                        ->      %inside = %x < 4
      scf.yield select %inside, f(%x), %x             scf.yield select %inside, f(%x), %x, %goes_on = any(%inside)
    }                                               }

A round that changes nothing leaves the masks as they were, so every later round would change nothing too.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce

from spvbin.abi.types import I1, VectorType
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop, trip_count
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import READS, is_pure
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.simplify import simplify

_FEW_ROUNDS = 8
"""A loop this short is better unrolled."""


def exit_masked_loops(kernel: Operation) -> Operation:
    masks = {op: found for op in kernel.walk() if op.name == "scf.for" and (found := _masks(op))}
    return _ExitWriter(kernel, masks).run() if masks else kernel


def _masks(op: Operation) -> dict[Value, bool]:
    """Conditions that ignore the counter, each with the value at which they together make a round change nothing."""
    loop, code = ForLoop.of(op), op.body.operations[:-1]
    masks = {
        select.condition: select.operands[1] is old
        for old, new in zip(loop.carried, op.body.terminator.operands, strict=True)
        if (select := new.made_by("arith.select")) and old in select.operands[1:]
    }
    is_short = (trips := trip_count(op)) is not None and trips <= _FEW_ROUNDS
    if not masks or is_short or not loop.is_plain or not all(is_pure(each) or each.name in READS for each in code):
        return {}
    counted = varying(op.body, [loop.counter])
    masks = {mask: idle for mask, idle in masks.items() if mask not in counted and _is_flat(mask)}
    return masks if masks and _changes_nothing(op, masks) else {}


def _is_flat(value: Value) -> bool:
    return not isinstance(value.type, VectorType) or len(value.type.shape) == 1


def _changes_nothing(loop: Operation, masks: Mapping[Value, bool]) -> bool:
    writer = _IdleRound(loop, masks)
    body = writer.region([argument.type for argument in loop.body.arguments], writer.round)
    idle = simplify(Operation("scf.execute_region", loop.location, regions=[body])).body
    rounds = zip(ForLoop.of(loop).carried, idle.arguments[1:], idle.terminator.operands, strict=True)
    return all(new is old or (own in masks and _is_constant(new, masks[own])) for own, old, new in rounds)


def _is_constant(mask: Value, truth: bool) -> bool:
    return (number := constant_of(mask)) is not None and bool(number) == truth


class _IdleRound(Rewriter):
    """Writes a loop's body with constants in place of its masks."""

    def __init__(self, loop: Operation, masks: Mapping[Value, bool]) -> None:
        super().__init__(loop)
        self.masks = masks

    def round(self, *arguments: Value) -> list[Value]:
        return self.inline(self.function.body, arguments)

    def __getitem__(self, old: Value) -> Value:
        return self.constant(self.masks[old], old.type) if old in self.masks else super().__getitem__(old)


class _ExitWriter(Rewriter):
    def __init__(self, kernel: Operation, masks: Mapping[Operation, Mapping[Value, bool]]) -> None:
        super().__init__(kernel)
        self.masks = masks

    def rewrite(self, op: Operation) -> Replacement:
        if op not in self.masks:
            return self.copy(op).results
        loop = ForLoop.of(op, self.operands(op))

        def test(goes_on: Value, counter: Value, *carried: Value) -> list[Value]:
            return [self.arith("andi", goes_on, self.cmpi("slt", counter, loop.upper)), counter, *carried]

        def round(counter: Value, *carried: Value) -> list[Value]:
            updated = self.inline(op.body, [counter, *carried])
            active = [self._is_active(self[mask], idle=idle) for mask, idle in self.masks[op].items()]
            return [reduce(partial(self.arith, "ori"), active), self.arith("addi", counter, 1), *updated]

        return self.while_([self.constant(1, I1), loop.lower, *loop.initial], test, round)[1:]

    def _is_active(self, mask: Value, *, idle: bool) -> Value:
        lanes = self.arith("xori", mask, 1) if idle else mask
        return lanes if lanes.type == I1 else self.value("vector.reduction", [lanes], I1, kind="or")

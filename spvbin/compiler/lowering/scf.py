"""Structured control flow."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin import builder as spv
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.intervals import Interval
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation
from spvbin.compiler.ir.private import UNROLL
from spvbin.compiler.lowering.context import Lowering, lowers


@lowers("scf.if")
def lower_if(ctx: Lowering, op: Operation) -> Sequence[spv.Value]:
    builder, condition, arms = ctx.builder, ctx[op.condition], op.blocks
    if not any(map(_does_something, arms)):
        return [builder.select(condition, *choices) for choices in zip(*map(ctx.inline, arms), strict=True)]
    if not _does_something(arms[0]):
        condition, arms = ~condition, arms[::-1]
    with builder.if_(condition) as selection:
        selection.yield_(*ctx.inline(arms[0]))
    for otherwise in arms[1:]:
        with selection.else_():
            selection.yield_(*ctx.inline(otherwise))
    return selection.results


def _does_something(block: Block) -> bool:
    return len(block.operations) > 1


@lowers("scf.index_switch")
def lower_switch(ctx: Lowering, op: Operation) -> Sequence[spv.Value]:
    default, *cases = op.blocks
    with ctx.builder.switch(ctx[op.condition]) as switch:
        for case, block in zip(op["cases"], cases, strict=True):
            if -(2**31) <= case < 2**31:  # An index can equal no other.
                with switch.case(case % 2**32):
                    switch.yield_(*ctx.inline(block))
        with switch.default():
            switch.yield_(*ctx.inline(default))
    return switch.results


@lowers("scf.while")
def lower_while(ctx: Lowering, op: Operation) -> Sequence[spv.Value]:
    before, after = op.blocks
    with ctx.builder.loop(*ctx.operands(op)) as loop:
        condition, *forwarded = ctx.inline(before, loop.carried)
        loop.while_(condition, *forwarded)
        loop.continue_(*ctx.inline(after, forwarded))
    return loop.results


@lowers("scf.for")
def lower_for(ctx: Lowering, op: Operation) -> Sequence[spv.Value]:
    builder, (lower, upper, step, *initial) = ctx.builder, ctx.operands(op)
    if step.constant == 0 or lower.type.kind != "int":
        raise op.error("scf.for needs a positive step, and a counter of at least 8 bits")
    parts, facts = ForLoop.of(op), ctx.facts
    is_unsigned, overflows = parts.is_unsigned, step.constant != 1 and _last_step_may_overflow(parts, facts)
    if overflows and not is_unsigned and facts.is_nonnegative(parts.lower):  # Unsigned, the counter has room for it.
        upper = upper if facts.is_nonnegative(parts.upper) else builder.glsl.SMax(upper, 0)
        is_unsigned, overflows = True, False
    less = builder.op["ULessThan" if is_unsigned else "SLessThan"]
    if step.constant is None and not initial:
        # Most of these stride over the grid, and make one round. lavapipe runs the body of a loop that is tested at
        # its top once more, with no lane active, so each such loop would double the time.
        with builder.if_(less(lower, upper)), builder.loop(lower) as loop:
            ctx.inline(op.body, loop.carried)
            (counter,) = loop.carried
            loop.while_(builder.op.UGreaterThan(upper - counter, step) if overflows else less(counter + step, upper))
            loop.continue_(counter + step)
        return []
    with builder.loop(lower, *initial, **{"Unroll": True} if UNROLL in op.attributes else {}) as loop:
        counter, *carried = loop.carried
        loop.while_(less(counter, upper), *carried)
        yielded = ctx.inline(op.body, loop.carried)
        following = counter + step
        if overflows:
            following = builder.select(upper - counter > step, following, upper)
        loop.continue_(following, *yielded)
    return loop.results


def _last_step_may_overflow(loop: ForLoop, facts: Facts) -> bool:
    if loop.is_unsigned:  # A sum of numbers that are not negative goes no further than the sign bit.
        return not facts.is_nonnegative(loop.upper, loop.step)
    return facts.interval(loop.upper).high - 1 + facts.interval(loop.step).high > Interval.of(loop.counter.type).high

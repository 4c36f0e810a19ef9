"""Emits branches and loops, and merges the values that meet at their ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import TypeVar, cast

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I1, INDEX
from spvbin.compiler.analysis.intervals import Interval
from spvbin.compiler.ir.core import Block, Value, used_in
from spvbin.compiler.ir.effects import is_speculatable
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import PARALLEL
from spvbin.compiler.python.invariants import LoopMerger
from spvbin.compiler.python.kinds import BOOL, INT, holding, hull
from spvbin.compiler.python.merging import Merger, Variables, VariableState, received, sent
from spvbin.compiler.python.slots import MISSING
from spvbin.compiler.python.values import (
    UNBOUND,
    Index,
    Integer,
    MaybeBound,
    Number,
    PythonRange,
    Truth,
    Variant,
    cases_of,
    is_numeric,
    is_scalar,
    kind_of,
    span_of,
    usable,
)
from spvbin.compiler.python.writer import Writer

T = TypeVar("T")

_MOST_SPECULATED = 12
"""A branch with no more operations than this, none with an effect, becomes a select."""


def branch(w: Writer, condition: Truth, then: Callable[[], T], otherwise: Callable[[], T]) -> T:
    """Emit both arms, and merge what they return. That may be `Unusable`."""
    if not isinstance(condition, Number):
        return then() if condition else otherwise()
    merger, blocks, outcomes = Merger(w), (Block(), Block()), []
    used_before = used_after = w.used_iterators
    w.open_branches += 1
    for block, arm, holds in zip(blocks, (then, otherwise), (True, False), strict=True):
        with w.inside(block):
            w.facts.assume_condition(condition.value, holds)
            outcomes.append(arm())
        used_after, w.used_iterators = used_after | w.used_iterators, used_before
    w.open_branches -= 1
    w.used_iterators = used_after
    for block in blocks if w.preconditions.is_call else ():
        _hoist_host_work(w, block, merger)
    pattern = merger.pattern(outcomes)
    yields = []
    for block, outcome, holds in zip(blocks, outcomes, (True, False), strict=True):
        with w.inside(block):
            w.facts.assume_condition(condition.value, holds)
            yields.append(sent(w, pattern, outcome))
    return cast(T, received(w, pattern, _emit_branch(w, condition.value, blocks, yields)))


def choose(w: Writer, condition: Truth, then: Callable[[], object], otherwise: Callable[[], object]) -> object:
    """A branch whose result is needed."""
    return usable(branch(w, condition, then, otherwise), "the result")


def branch_variables(
    w: Writer, condition: Truth, then: Callable[[], Variables], otherwise: Callable[[], Variables]
) -> Variables:
    return branch(w, condition, lambda: VariableState(then()), lambda: VariableState(otherwise()))


def _hoist_host_work(w: Writer, block: Block, merger: Merger) -> None:
    """What follows from the arguments alone can then leave the branch unmerged, and the host can still compute it."""
    kept = []
    for op in block.operations:
        is_free = len(op.results) == 1 and is_speculatable(op) and all(map(merger.is_older, op.operands))
        if is_free and w.host.known[op.result]:
            w.block.operations.append(op)
            merger.hoisted.add(op.result)
        else:
            kept.append(op)
    block.operations = kept


def _emit_branch(w: Writer, condition: Value, blocks: Sequence[Block], yields: list[list[Value]]) -> list[Value]:
    operations = [op for block in blocks for op in block.operations]
    work = [op for op in operations if op.name != "arith.constant"]
    if len(work) <= _MOST_SPECULATED and all(map(is_speculatable, work)):
        w.block.operations += operations
        return [_select(w, condition, *pair) for pair in zip(*yields, strict=True)]
    for block, values in zip(blocks, yields, strict=True):
        with w.inside(block):
            w.op("scf.yield", values)
    return w.op("scf.if", [condition], [value.type for value in yields[0]], [[block] for block in blocks]).results


def _select(w: Writer, condition: Value, if_true: Value, if_false: Value) -> Value:
    match if_true.type == I1 and (constant_of(if_true), constant_of(if_false)):
        case 1, 0:
            return condition
        case 0, 1:
            return w.arith("xori", condition, 1)
        case _, 0:
            return w.arith("andi", condition, if_true)
        case 1, _:
            return w.arith("ori", condition, if_false)
    return w.select(condition, if_true, if_false)


def loop(
    w: Writer,
    initial: Variables,
    body: Callable[[Integer, Variables], Variables],
    *,
    bounds: PythonRange | None = None,
    test: Callable[[Variables], Truth] | None = None,
) -> Variables:
    """Run `body` on a counter and the variables, while the counter is within `bounds` and `test` holds.

    The step must be positive. It must be 1 unless the loop can be an `scf.for`, which has INT bounds and no test.
    """
    return _LoopEmitter(w, initial, bounds, test).emit(body)


def for_each_index(w: Writer, shape: Sequence[Index], act: Callable[..., None], *, is_parallel: bool = False) -> None:
    """A nest of loops, in which `act` gets an index for each axis."""

    def body(at: Index, variables: Variables) -> Variables:
        for_each_index(w, shape[1:], partial(act, at), is_parallel=is_parallel)
        return variables

    if not shape:
        act()
    elif shape[0] == 1:
        body(0, {})
    else:
        loop(w, {}, body, bounds=PythonRange(0, shape[0], 1, is_parallel))


class _LoopEmitter:
    def __init__(
        self, w: Writer, initial: Variables, bounds: PythonRange | None, test: Callable[[Variables], Truth] | None
    ) -> None:
        self.w, self.bounds, self.test = w, bounds, test
        self.kind = holding(hull(span_of(bounds.start), span_of(bounds.stop))) if bounds else INT
        self.is_counted = bounds is not None and test is None and self.kind == INT
        self.start = w.convert(bounds.start if bounds else 0, self.kind)
        self.limits = [w.convert(limit, self.kind) for limit in (bounds.stop, bounds.step)] if bounds else []
        self.merger = LoopMerger(w, initial, self._most_rounds)

    def emit(self, body: Callable[[Integer, Variables], Variables]) -> Variables:
        w, outer_start = self.w, self.w.loop_start
        try:
            while True:
                costs, w.loop_start = w.costs, Value(INDEX)
                with w.inside(Block([Value(self.start.type)])) as block:
                    w.counters.update(block.arguments if self.is_counted else ())
                    head, go_on, latest = self._translate_round(body)
                if not self.merger.revise(latest, was_costly=w.costs > costs):
                    break
        finally:
            w.loop_start = outer_start
        counter, *carried = block.arguments
        with w.inside(block):
            w.op("scf.yield", [*([] if self.is_counted else [w.arith("addi", counter, 1)]), *self.merger.yielded()])
        values, runs = sent(w, self.merger.current, self.merger.initial), cache(self._surely_runs)
        if self.is_counted:
            # What the first round overwrites need not come from outside, where an outer loop might have to carry it.
            numbers = {value for value in carried if not isinstance(value.type, MemRefType)}
            unread = numbers - used_in(block.operations) if self._gains(latest) and runs() else set()
            values = [w.constant(0, v.type) if arg in unread else v for arg, v in zip(carried, values, strict=True)]
            promise = {PARALLEL: True} if self.bounds and self.bounds.is_parallel else {}
            operands = [self.start, *self.limits, *values]
            results = w.op("scf.for", operands, [v.type for v in values], [[block]], **promise).results
        else:
            self._close_head(head, go_on, block)
            operands = [self.start, *values]
            _, *results = w.op("scf.while", operands, [v.type for v in operands], [[head], [block]]).results
        after = self.merger.leave(results)
        return {name: _as_left(thing, latest.get(name, MISSING), runs) for name, thing in after.items()}

    def _translate_round(self, body: Callable[[Integer, Variables], Variables]) -> tuple[Block, Truth, Variables]:
        """The test goes into a block of its own. That starts like the body, so the body knows what the test found."""
        w, counter = self.w, self._counter()
        variables = self.merger.enter()
        round = w.arith("subi", w.convert(counter, INT), w.convert(self.bounds.start if self.bounds else 0, INT))
        with w.checks.in_loop(round if self.bounds else counter.value) if w.checks else nullcontext():
            with w.inside(Block(w.block.arguments, w.block.operations)) as head:
                go_on = self.test(variables) if self.test else True
            if isinstance(go_on, Number):
                w.facts.assume_condition(go_on.value, True)
            return head, go_on, body(counter, variables)

    def _counter(self) -> Number:
        w, bounds, value = self.w, self.bounds, self.w.block.arguments[0]
        if bounds is None:
            return Number(value, INT)
        least = span_of(bounds.start).low
        counter = Number(value, self.kind, Interval(least, max(least, span_of(bounds.stop).high - 1)))
        start, stop, step = (w.expr(limit) for limit in (bounds.start, bounds.stop, bounds.step))
        if start is None or stop is None or step is None or not self.kind.is_signed:
            return counter
        w.facts.assume(stop - 1 - start)
        facts = [AffineExpr.of(value) - start, stop - 1 - AffineExpr.of(value)]
        # The last value is a whole number of steps from the first.
        if (stride := step.constant or 0) > 1:
            facts.append(start + (stop - 1 - start) // stride * stride - AffineExpr.of(value))
        elif step.size and w.checks and w.lies_within(stop - start, INT.span._replace(high=2**32), INT.span):
            distance = w.arith("subi", w.arith("subi", self.limits[0], self.start), 1)
            last = AffineExpr.of(w.arith("ori", w.arith("divui", distance, self.limits[1]), 0))
            facts.append(start + last * step - AffineExpr.of(value))
        return w.declare(counter, *facts)

    def _close_head(self, head: Block, go_on: Truth, body: Block) -> None:
        w, counter = self.w, head.arguments[0]
        with w.inside(head):
            if self.bounds:
                is_before_stop = w.cmpi("slt" if self.kind.is_signed else "ult", counter, self.limits[0])
                go_on = w.both(go_on, Number(is_before_stop, BOOL))
            if w.checks and (not self.bounds or self.kind != INT):
                together = any(op.name == "gpu.barrier" for block in (head, body) for op in block.walk())
                round = w.convert(Number(counter, self.kind), INT)
                go_on = w.both(go_on, Number(w.checks.may_go_on(w, round, together=together), BOOL))
            w.op("scf.condition", [w.convert(go_on, BOOL), *head.arguments])

    def _most_rounds(self) -> AffineExpr | None:
        w, bounds = self.w, self.bounds
        if not bounds or (start := w.expr(bounds.start)) is None or (stop := w.expr(bounds.stop)) is None:
            return None
        most = w.facts.upper_bound(stop - start, w.host.is_quantity)
        if most is not None and w.preconditions.settle(most):
            return most
        return AffineExpr.of(max(0, span_of(bounds.stop).high - span_of(bounds.start).low))

    def _surely_runs(self) -> bool:
        return self.bounds is not None and self.w.ordered(self.bounds.start, self.bounds.stop, 1)

    def _gains(self, latest: Variables) -> bool:
        """Whether it tells more about a variable to know that the loop runs."""
        return any(_is_surer(latest.get(name, MISSING), first) for name, first in self.merger.initial.items())


def _is_surer(last: object, first: object) -> bool:
    """Whether a round leaves a variable bound, or with one type, where it may not have been so before the loop."""
    if isinstance(first, MaybeBound):
        return not isinstance(last, MaybeBound) and last is not UNBOUND and last is not MISSING
    return is_scalar(last) and is_numeric(first) and [*cases_of(first)] != [*cases_of(last)]


def _as_left(thing: object, last: object, runs: Callable[[], bool]) -> object:
    """A variable after a loop. If that surely runs, it is bound if each round binds it, and has the type they give."""
    if isinstance(thing, MaybeBound) and _is_surer(last, thing) and runs():
        thing = thing.thing
    if isinstance(thing, Variant) and is_scalar(last) and runs():
        return thing.cases[kind_of(last).python_type]
    return thing

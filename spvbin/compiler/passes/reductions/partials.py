"""Partial results: the state that a part of a loop starts from, and how those of two parts are combined.

A part runs the loop's own body. A fold starts from its neutral number, and a selection from the loop's initial state.
Where parts are interleaved, a selection also carries a *rank*, the iteration at which it last chose, to settle ties.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I1, INDEX, FloatType
from spvbin.compiler.analysis.accumulators import IDEMPOTENT, LATEST, ROUNDED, Accumulator, Preference, has_effect
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.attributes import REASSOC
from spvbin.compiler.ir.combining import neutral
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import flows
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.tile.band import holder_of, simplify_block

_UNRANKED = 0
"""Ranks are unsigned, and count the iterations from one."""


def rank_of(emit: Emitter, counter: Value, lower: Value) -> Value:
    return emit.arith("addi", emit.arith("subi", counter, lower), 1)


def add_ranks(
    loop: Operation, accumulators: Sequence[Accumulator], wanted: Callable[[Preference], bool]
) -> list[Accumulator]:
    """In place, have the body carry a rank as the last value of each selection that is wanted."""
    parts, ranked = ForLoop.of(loop), []
    emit = Emitter(loop.location)
    round = rank_of(emit, parts.counter, parts.lower)
    for accumulator in accumulators:
        positions, rule, states = accumulator
        for op in filter(None, (state[0].definition for state in states)):
            op.attributes.pop("overflowFlags", None)  # A part may overflow where the whole does not.
        if isinstance(rule, Preference) and wanted(rule):
            ranks = {state[-1]: Value(INDEX) for state in states} | {parts.carried[positions[-1]]: Value(INDEX)}
            accumulator = accumulator._replace(positions=(*positions, len(loop.body.arguments) - 1))
            _carry_beside(loop.body, positions[-1], ranks, round)
        ranked.append(accumulator)
    loop.body.operations[:0] = emit.block.operations
    return ranked


def _carry_beside(body: Block, position: int, ranks: dict[Value, Value], round: Value) -> None:
    """Give each of the states in `ranks` its rank. Any other value that takes a state's place is of this round."""
    for block in [body, *(block for op in body.walk() for block in op.blocks)]:
        block.arguments += [ranks[argument] for argument in block.arguments if argument in ranks]
        operations, block.operations = block.operations, []
        for op in operations:
            block.operations.append(op)
            if op.name == "arith.select" and op.result in ranks:
                sides = (ranks.get(side, round) for side in op.operands[1:])
                Emitter(op.location, block).op(op.name, [op.condition, *sides]).set_results([ranks[op.result]])
            for sources, targets in list(flows(op)):
                if targets[-1] in ranks:
                    for holder, at in sources:
                        holder.operands.append(ranks.get(holder.operands[at], round))
                    op.set_results([*op.results, ranks[targets[-1]]])
    body.terminator.operands.append(ranks.get(body.terminator.operands[position], round))


def with_ranks(emit: Emitter, initial: Sequence[Value], body: Block) -> list[Value]:
    """The loop's initial state, as the body that carries ranks takes it."""
    return [*initial, *(emit.constant(_UNRANKED) for _ in body.arguments[1 + len(initial) :])]


def starting_state(emit: Emitter, accumulators: Sequence[Accumulator], initial: Sequence[Value]) -> list[Value]:
    state = list(initial)
    for (at, *_), rule, _ in accumulators:
        if isinstance(rule, str) and rule not in IDEMPOTENT:
            state[at] = emit.constant(neutral(rule, state[at].type), state[at].type)
    return state


def by_accumulator(
    accumulators: Sequence[Accumulator], step: Callable[..., Sequence[Value]], *states: Sequence[Value]
) -> list[Value]:
    """The state made of `step(accumulator, *its parts of the states)`."""
    result = list(states[0])
    for accumulator in accumulators:
        parts = ([state[at] for at in accumulator.positions] for state in states)
        for at, value in zip(accumulator.positions, step(accumulator, *parts), strict=True):
            result[at] = value
    return result


def combine_in_order(
    emit: Emitter, accumulator: Accumulator, total: Sequence[Value], part: Sequence[Value]
) -> Sequence[Value]:
    """`part` is of later iterations, and has a rank if it would win a tie. This is again an accumulator's update."""
    rule = accumulator.rule
    if isinstance(rule, str):
        flags = {"fastmath": REASSOC} if rule in ROUNDED else {}
        return [emit.value(f"arith.{rule}", [*total, *part], None, **flags)]
    replaces = _beats(emit, rule, part[0], total[0])
    if rule.takes_ties:
        has_chosen = emit.cmpi("ne", part[-1], _UNRANKED)
        replaces = emit.arith("andi", has_chosen, replaces)
    return list(map(partial(emit.select, replaces), part, total))


def combine(emit: Emitter, accumulator: Accumulator, one: Sequence[Value], other: Sequence[Value]) -> Sequence[Value]:
    """Of two parts in any order, whose selections have ranks."""
    rule = accumulator.rule
    if isinstance(rule, str):
        return [emit.arith(rule, *one, *other)]
    stays = emit.arith("xori", _beats(emit, rule, one[0], other[0]), 1)
    replaces = emit.select(emit.cmpi("ugt", other[-1], one[-1]), _beats(emit, rule, other[0], one[0]), stays)
    return list(map(partial(emit.select, replaces), other, one))


def _beats(emit: Emitter, preference: Preference, new: Value, kept: Value) -> Value:
    if preference == LATEST:
        return emit.constant(True, I1)
    if preference.while_kept:
        return emit.cmpi(preference.while_kept[0], kept, preference.while_kept[1])
    relation = ("g" if preference.greater else "l") + ("e" if preference.equal else "t")
    if not isinstance(new.type, FloatType):
        return emit.cmpi(("u" if preference.is_unsigned else "s") + relation, new, kept)
    cases = (
        (preference.new_is_nan, "uno", "ord"),
        (preference.kept_is_nan, "ord", "uno"),
        (preference.both_are_nan, "uno", "uno"),
    )
    tests = [
        emit.arith("andi", emit.cmpf(first, new, new), emit.cmpf(second, kept, kept))
        for replaces, first, second in cases
        if replaces
    ]
    return reduce(partial(emit.arith, "ori"), tests, emit.cmpf("o" + relation, new, kept))


def without_effects(body: Block) -> Block:
    """What is left of a loop's body if only its accumulators matter."""
    return simplify_block(_EffectDropper(holder_of(body)).run().body)


def yields_from_effects(body: Block) -> bool:
    """Whether what it yields depends on what an effect gives, such as an atomic update's earlier element."""
    given = (result for op in body.walk() if has_effect(op) for result in op.results)
    return not varying(body, given).isdisjoint(body.terminator.operands)


def load_if_exists(emit: Emitter, address: Sequence[Value]) -> Value:
    """For an element that the source might never have come to. Outside the memref, the value is undefined."""
    memref, *indices = address
    element = memref.typed(MemRefType).element
    sizes = (emit.dim(memref, axis) for axis in range(len(indices)))
    exists = emit.all_of([emit.cmpi("ult", index, size) for index, size in zip(indices, sizes, strict=True)])
    load, poison = partial(emit.op, "memref.load", address, [element]), partial(emit.op, "ub.poison", [], [element])
    return emit.if_(exists, lambda: load().results, lambda: poison().results)[0]


def mark_like(loop: Operation, model: Operation) -> None:
    """In place, give a new loop the attributes of the one that it stands for, and its counter's name."""
    loop.attributes, ForLoop.of(loop).counter.name = dict(model.attributes), ForLoop.of(model).counter.name


class _EffectDropper(Rewriter):
    def rewrite(self, op: Operation) -> Replacement:
        if not has_effect(op):
            return self.copy(op).results
        return [self.value("ub.poison", [], result.type) for result in op.results]

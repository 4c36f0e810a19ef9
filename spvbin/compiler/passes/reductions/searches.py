"""Restates a loop that stops at the first element of some kind as a minimum and a counted loop.

    scf.while (%i < %n and %goes_on) {          %stop = the least %i below %n where %x[%i] is 0
      A(%i)                               ->    scf.for %i = 0 to %stop { A(%i) }   // often with nothing left to do
      %goes_on = %x[%i] != 0                    A(%stop)
    }

The minimum tests every element, so this pays only for a loop that would otherwise have the device to itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from spvbin.abi.types import I1, INDEX, ScalarType
from spvbin.compiler.analysis.accesses import Memories, is_in_bounds
from spvbin.compiler.analysis.uniformity import controls, varying
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.effects import LOOPS, READS, is_pure
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.reductions.partials import load_if_exists, without_effects, yields_from_effects
from spvbin.compiler.passes.tile.band import holder_of, paste, simplify_block


class _Search(NamedTuple):
    round: Block
    """Takes the loop's state, and yields the next."""
    counter: int
    flag: int
    """Like `counter`, a position in the state."""
    upper: Value


def as_counted_loops(op: Operation, memories: Memories) -> list[Operation] | None:
    """For a search, or a branch around some. What comes back defines the results of `op`."""
    if op.name != "scf.if":
        return _restated(op, memories)
    restated = {inner: as_counted_loops(inner, memories) for block in op.blocks for inner in block.operations}
    if not any(restated.values()):
        return None
    regions = [
        [Block([], (new for old in block.operations for new in restated[old] or [old])) for block in region]
        for region in op.regions
    ]
    (branch := Operation(op.name, op.location, op.operands, [], op.attributes, regions)).set_results(op.results)
    return [branch]


def _restated(loop: Operation, memories: Memories) -> list[Operation] | None:
    if not (search := _match(loop)):
        return None
    emit, round = Emitter(loop.location), search.round
    lower, upper, counter = loop.operands[search.counter], search.upper, round.arguments[search.counter]
    # A search of a matrix has one for each row inside.
    memories.facts.declare(counter, as_expr(counter) - as_expr(lower), as_expr(upper) - 1 - as_expr(counter))
    memories.facts.read(round.operations)
    round.operations = [new for old in round.operations for new in as_counted_loops(old, memories) or [old]]
    search = search._replace(round=simplify_block(round))
    if not (test := _test_of(search, loop, memories)):
        return None

    def least(counter: Value, stop: Value) -> list[Value]:
        return [emit.arith("minsi", stop, emit.select(paste(emit, test, [counter])[0], upper, counter))]

    (stop,) = emit.for_(lower, upper, emit.constant(1), [upper], least)
    tests = list(emit.block.operations[-1].walk())
    runs = emit.arith("andi", loop.operands[search.flag], emit.cmpi("slt", lower, upper))
    last = emit.select(runs, emit.arith("minsi", stop, emit.arith("subi", upper, 1)), lower)
    state = _earlier_rounds(emit, search, loop.operands, last)
    state = emit.if_(runs, partial(paste, emit, search.round, state), lambda: loop.operands)
    emit.op("scf.yield", paste(emit, loop.body, state)[1:])

    memories.facts.read(emit.block.operations)
    doubtful = {op for op in tests if op.name == "memref.load" and not is_in_bounds(op, op, memories.facts)}
    *operations, results = simplify_block(_Guard(emit.block, doubtful).run().body).operations
    (emit := Emitter(loop.location, Block([], operations))).alias(loop.results, results.operands)
    return emit.block.operations


def _match(loop: Operation) -> _Search | None:
    if loop.name != "scf.while" or not all(isinstance(value.type, ScalarType) for value in loop.operands):
        return None
    before, after = loop.blocks
    both, state = before.terminator.condition.made_by("arith.andi"), before.arguments
    if not both or not all(map(is_pure, before.operations[:-1])):
        return None
    flag, in_range = both.operands if both.left in state else both.operands[::-1]
    test = in_range.made_by("arith.cmpi")
    if not (flag in state and test and test["predicate"] == "slt" and test.left in state and test.left.type == INDEX):
        return None
    emit = Emitter(loop.location, Block(Value(value.type, value.name) for value in state))
    emit.op("scf.yield", paste(emit, after, paste(emit, before, emit.block.arguments)[1:]))
    round, at = simplify_block(emit.block), state.index(test.left)
    step = round.terminator.operands[at].made_by("arith.addi")
    counts = step and step.left is round.arguments[at] and constant_of(step.right) == 1
    return (
        _Search(round, at, state.index(flag), test.right) if counts and test.right not in defined_in([loop]) else None
    )


def _test_of(search: _Search, loop: Operation, memories: Memories) -> Block | None:
    """Tells from the counter alone whether the loop goes on, if elements that it does not change decide that."""
    round, counter = search.round, search.round.arguments[search.counter]
    goes_on = round.terminator.operands[search.flag]
    whole = Block(round.arguments, [*round.operations[:-1], Operation("scf.yield", loop.location, [goes_on])])
    if goes_on in varying(round, set(round.arguments) - {counter}) or yields_from_effects(whole):
        return None
    test = without_effects(whole)
    test.arguments = [test.arguments[search.counter]]
    moving, reads = varying(test, test.arguments), [op for op in test.walk() if op.name in READS]
    loops = [op for op in test.walk() if op.name in LOOPS]  # Past the stop, the data might make one endless.
    is_plain = all(op.name == "memref.load" for op in reads)
    is_plain &= all(op.name == "scf.for" and moving.isdisjoint(controls(op)) for op in loops)
    is_steady = memories.touched(holder_of(test))[0].isdisjoint(memories.touched(loop)[1])
    # An array's length bounds the work that is wasted.
    return test if is_plain and is_steady and any(op.result in moving for op in reads) else None


def _earlier_rounds(emit: Emitter, search: _Search, initial: Sequence[Value], last: Value) -> list[Value]:
    """The state before the last round. All the others are known to go on."""
    round = simplify_block(_GoingOn(search).run().body)
    pairs = enumerate(zip(round.arguments, round.terminator.operands, strict=True))
    changing = [at for at, (old, new) in pairs if old is not new and at != search.counter]

    def state(counter: Value, values: Sequence[Value]) -> list[Value]:
        known = dict(zip(changing, values, strict=True)) | {search.counter: counter}
        return [known.get(at, value) for at, value in enumerate(initial)]

    def body(counter: Value, *values: Value) -> list[Value]:
        yielded = paste(emit, round, state(counter, values))
        return [yielded[at] for at in changing]

    firsts = [initial[at] for at in changing]
    return state(last, emit.for_(initial[search.counter], last, emit.constant(1), firsts, body))


class _GoingOn(Rewriter):
    def __init__(self, search: _Search) -> None:
        super().__init__(holder_of(search.round))
        goes_on = search.round.terminator.operands[search.flag]
        self.truths = {goes_on: True}
        if (negation := goes_on.made_by("arith.xori")) and constant_of(negation.right):
            self.truths[negation.left] = False

    def rewrite(self, op: Operation) -> Replacement:
        pairs = zip(op.results, self.copy(op).results, strict=True)
        return [self.constant(self.truths[old], I1) if old in self.truths else new for old, new in pairs]


class _Guard(Rewriter):
    def __init__(self, body: Block, loads: set[Operation]) -> None:
        super().__init__(holder_of(body))
        self.loads = loads

    def rewrite(self, op: Operation) -> Replacement:
        return load_if_exists(self, self.operands(op)) if op in self.loads else self.copy(op).results

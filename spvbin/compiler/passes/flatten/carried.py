"""Control flow. A memref that it chooses or carries travels as numbers: which memory, offset, sizes, strides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX, Type
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS, LOOPS
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.ir.rewriter import Replacement
from spvbin.compiler.passes.flatten.flattener import RULES, Flattener
from spvbin.compiler.passes.flatten.memory_view import MemoryView
from spvbin.errors import SpvbinError


@RULES("arith.select")
def _select(rw: Flattener, op: Operation) -> Replacement:
    if not isinstance(op.result.type, MemRefType):
        return rw.copy(op).results
    condition, first, second = op.operands
    pairs = zip(_send(rw, [first]), _send(rw, [second]), strict=True)
    _receive(rw, op.results, [rw.select(rw[condition], *pair) for pair in pairs])
    return None


@RULES("scf.if", "scf.for", "scf.while", "scf.index_switch", "scf.yield", "scf.condition")
def _control_flow(rw: Flattener, op: Operation) -> None:
    if op.name in LOOPS:
        _refuse_escaping_allocations(rw, op)
    operands = _send(rw, op.operands)
    regions = [[_block(rw, op, block, operands) for block in region] for region in op.regions]
    rw.location = op.location
    _receive(rw, op.results, rw.op(op.name, operands, _types(op.results), regions, **op.attributes).results)


def _block(rw: Flattener, op: Operation, block: Block, operands: Sequence[Value]) -> Block:
    with rw.inside(Block(map(Value, _types(block.arguments)))) as copy, rw.facts.inside(op, block, operands):
        _receive(rw, block.arguments, copy.arguments)
        if op.name == "scf.for":
            rw.facts.learn_loop(ForLoop.of(op, operands, copy.arguments))
        rw.visit(block.operations)
    return copy


def _refuse_escaping_allocations(rw: Flattener, loop: Operation) -> None:
    """An allocation is one piece of memory for the whole kernel, so it must not outlive its iteration."""
    memrefs = [value for block in loop.blocks for value in block.arguments if isinstance(value.type, MemRefType)]
    origins = {origin.definition for origin in rw.origins.of(*memrefs)}
    for op in loop.walk() if memrefs else ():
        if op.name in ALLOCATIONS and op in origins:
            raise op.error("this memory is carried into the loop's next iteration; allocate it before the loop")


def _types(values: Sequence[Value]) -> Iterator[Type]:
    for value in values:
        yield from [INDEX] * (2 + 2 * value.type.rank) if isinstance(value.type, MemRefType) else [value.type]


def _send(rw: Flattener, values: Sequence[Value]) -> list[Value]:
    sent: list[Value] = []
    for value in values:
        if not isinstance(value.type, MemRefType):
            sent.append(rw[value])
            continue
        value.type.strides_and_offset()
        view = rw.view(value)
        if view.is_image:
            raise SpvbinError("control flow cannot choose between images; put the access inside each branch")
        offset, strides = view.offset_and_strides()
        choice = view.choice if len(view.memories) > 1 else AffineExpr.of(rw.number_of(view.memories[0]))
        sent += [materialize(rw, number) for number in (choice, offset, *view.sizes, *strides)]
    return sent


def _receive(rw: Flattener, old: Sequence[Value], new: Sequence[Value]) -> None:
    received = iter(new)
    for value in old:
        if not isinstance(value.type, MemRefType):
            rw.bind([value], [next(received)])
            continue
        rank = value.type.rank
        choice, offset, *rest = (AffineExpr.of(next(received)) for _ in range(2 + 2 * rank))
        memories = dict.fromkeys(rw.view(origin).memories[0] for origin in rw.origins.of(value))
        view = MemoryView((), (), tuple(memories), choice).restrided(offset, rest[:rank], rest[rank:])
        rw.views[value] = view.narrowed(value.type)

"""For each memref of a function, the arguments, allocations and globals whose memory it may be."""

from __future__ import annotations

from collections.abc import Sequence
from math import lcm

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.accessors import accessed_memref
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS, LOOPS, READS, VIEWS, flows
from spvbin.compiler.ir.structured import GenericOp

PASSING = ("scf.", "arith.select", "func.return")
"""The operations whose names start so hand a memref on without touching it."""
_LONGEST_PERIOD = 4


class Origins:
    def __init__(self, function: Operation) -> None:
        self._function, self._arguments = function, set(function.body.arguments)
        every_flow = (flow for op in function.walk() if op.regions for flow in flows(op))
        self.carried = {v: [op.operands[at] for op, at in sources] for sources, targets in every_flow for v in targets}
        """The values that control flow chooses, each with those that it may be."""

    def of(self, *memrefs: Value) -> list[Value]:
        """In a copy of the function, a memref that control flow chooses counts as an origin."""
        origins, seen, pending = [], set(memrefs), list(set(memrefs))
        while pending:
            op = (value := pending.pop()).made_by(*VIEWS, "arith.select")
            parents = ([op.source] if op.name in VIEWS else op.operands[1:]) if op else self.carried.get(value, [])
            origins += [] if parents else [value]
            pending += set(parents) - seen
            seen.update(parents)
        return sorted(origins, key=lambda value: value.key)

    def is_origin(self, value: Value) -> bool:
        op = value.definition
        return op.name in ALLOCATIONS or op.name == "memref.get_global" if op else value in self._arguments

    def is_injective(self, memref: Value) -> bool:
        """Whether different indices are different elements, as they are in any argument that is written."""
        type = memref.typed(MemRefType)
        return self.is_origin(memref) or not (type.strided or type.maps)

    def written(self) -> set[Value]:
        return set(self.of(*(memref for op in self._function.walk() for memref in written_by(op))))


def written_by(op: Operation) -> Sequence[Value]:
    """The memrefs that `op` itself writes, whatever the operations inside it do."""
    if op.name == "linalg.generic":
        return GenericOp.of(op).outputs
    return [memref] if op.name not in READS and (memref := accessed_memref(op)) else []


def rotation_of(loop: Operation) -> dict[Value, list[Value]]:
    """For each argument and result that a loop only passes round, the operand that it is at each turn.

    Integers count too where there are loops inside, since Python carries an array's number and sizes in its place.
    """
    if loop.name not in LOOPS:
        return {}
    head, tail, is_while = loop.blocks[0], loop.blocks[-1], loop.name == "scf.while"
    carried = head.arguments[not is_while :]
    initial = dict(zip(carried, loop.operands[len(loop.operands) - len(carried) :], strict=True))
    passed = head.terminator.operands[1:] if is_while else carried
    same = {one: one for one in carried} | dict(zip(loop.results, passed, strict=True))
    same |= zip(tail.arguments, passed, strict=True) if is_while else ()
    following = {one: same.get(then, then) for one, then in zip(carried, tail.terminator.operands, strict=True)}

    def cycle(start: Value) -> list[Value]:
        members = [start]
        while len(members) <= _LONGEST_PERIOD and (then := following.get(members[-1])):
            if then is start:
                return members
            members.append(then)
        return []

    has_nests = any(op.name in LOOPS for block in loop.blocks for op in block.walk())
    wanted = (one for one in carried if isinstance(one.type, MemRefType) or (has_nests and one.type == INDEX))
    cycles = {one: members for one in wanted if (members := cycle(one))}
    if (period := lcm(*map(len, cycles.values()))) > _LONGEST_PERIOD:
        return {}
    turns = {one: [initial[member] for member in members] * (period // len(members)) for one, members in cycles.items()}
    return {one: turns[source] for one, source in same.items() if source in turns}

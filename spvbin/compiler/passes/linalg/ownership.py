"""Decides which of the memrefs that control flow passes on may be passed as copies of their elements.

A copy can be told from the memref itself only by a later write to one of the two, while the other is still in use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.origins import PASSING, Origins, rotation_of, written_by
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS, LOOPS, VIEWS, Flow, flows
from spvbin.compiler.passes.linalg.nesting import Nesting


class Ownership:
    def __init__(self, nesting: Nesting) -> None:
        self._nesting, self._origins = nesting, Origins(nesting.function)
        self.constant: dict[Value, Value] = {}
        """The memrefs that control flow passes on unchanged, each with the one from outside that it always is."""
        self.moving: dict[Operation, list[Flow]] = {}
        """The flows that should become buffers: all that carry an allocation out of its block, and some others."""
        for op in nesting.start:
            if op.regions and (found := [flow for flow in flows(op) if isinstance(flow.targets[0].type, MemRefType)]):
                self._classify(op, found)
        self._uses: defaultdict[Value, list[Operation]] = defaultdict(list)
        self._writes: defaultdict[Value, list[tuple[Operation, Value]]] = defaultdict(list)
        for op in nesting.start if self.moving else ():
            self._note_uses(op)
        self.copied = set(self.moving)
        """The operations whose moving flows may be copies."""
        while refused := {op for op in self.copied if not all(self._may_copy(op, flow) for flow in self.moving[op])}:
            self.copied -= refused

    def root(self, memref: Value) -> Value:
        """What it is a view of."""
        while (op := memref.made_by(*VIEWS)) or memref in self.constant:
            memref = op.source if op else self.constant[memref]
        return memref

    def escapes(self, memref: Value, op: Operation) -> bool:
        """Whether it may be memory that is allocated inside `op`."""
        origins = self._origins.of(memref)
        return any(origin.made_by(*ALLOCATIONS) and self._nesting.is_inside(origin, op) for origin in origins)

    def is_given_up(self, giver: Operation, memref: Value) -> bool:
        """Whether it is all of a temporary that nothing reaches after `giver` has passed it on, once."""
        while (cast := memref.made_by("memref.cast")) or memref in self.constant:
            memref = cast.source if cast else self.constant[memref]
        nesting, uses = self._nesting, self._uses[memref]
        if not (memref.made_by(*ALLOCATIONS) or self._is_buffer(memref)) or uses.count(giver) > 1:
            return False
        is_local = nesting.loop_around(memref) is nesting.loop_around(giver)
        return is_local and not any(nesting.runs_after(use, giver) for use in uses)

    def _classify(self, op: Operation, found: list[Flow]) -> None:
        for flow in found:
            first, *others = self._sources_outside(op, flow)
            if not others and not self._nesting.is_inside(first, op):
                self.constant |= dict.fromkeys(flow.targets, first)
        changing = [flow for flow in found if flow.targets[0] not in self.constant]
        if any(flow.targets[0].typed(MemRefType).memory_space for flow in changing):
            return
        needed = [flow for flow in changing if self.escapes(flow.targets[0], op)]
        if not needed and self._only_rotates(op, changing):
            return
        if all(flow in needed or self._exchanges_temporaries(op, flow) for flow in changing):
            needed = changing
        if needed:
            self.moving[op] = needed

    def _only_rotates(self, op: Operation, changing: list[Flow]) -> bool:
        """Whether it exchanges memrefs that go no further. The scheduler resolves that without a copy."""
        targets = {target for flow in changing for target in flow.targets}
        if not targets <= rotation_of(op).keys():
            return False
        own = {op, *(block.terminator for block in op.blocks)}
        givers = (each for each in self._nesting.start if each.name.startswith(PASSING) and each not in own)
        return targets.isdisjoint(self.root(operand) for giver in givers for operand in giver.operands)

    def _sources_outside(self, op: Operation, flow: Flow) -> Iterator[Value]:
        """What it may be, through the choices that `op` and the control flow in it make."""
        values = {flow.targets[0]: None}
        for value in (pending := list(values)):
            if value in self._origins.carried and (value.definition is op or self._nesting.is_inside(value, op)):
                sources = (self.constant.get(source, source) for source in self._origins.carried[value])
                pending += (new := dict.fromkeys(source for source in sources if source not in values))
                values |= new
            else:
                yield value

    def _exchanges_temporaries(self, op: Operation, flow: Flow) -> bool:
        """In a loop, a view or a cast may be of another size in each iteration."""
        sources = (giver.operands[at] for giver, at in flow.sources)
        if self._nesting.function.name != "func.func" or (op.name in LOOPS and any(v.made_by(*VIEWS) for v in sources)):
            return False
        return all(origin.made_by("memref.alloc") for origin in self._origins.of(flow.targets[0]))

    def _note_uses(self, op: Operation) -> None:
        for operand in op.operands if op.name != "memref.dim" and op.name not in VIEWS else ():
            if isinstance(operand.type, MemRefType):
                self._uses[self.root(operand)].append(op)
        for root in map(self.root, written_by(op)):
            for origin in self._origins.of(root):
                self._writes[origin].append((op, root))
        for memref in op.operands[1:] if op.name == "arith.select" else ():
            self._uses[self.root(memref)].append(self._nesting.function.body.terminator)
        for flow in flows(op) if op.regions and op not in self.moving else ():
            if isinstance(flow.targets[0].type, MemRefType) and flow.targets[0] not in self.constant:
                for giver, at in flow.sources:  # It lives on under another name.
                    self._uses[self.root(giver.operands[at])].append(self._nesting.function.body.terminator)

    def _is_buffer(self, memref: Value) -> bool:
        op = self._nesting.definition(memref)
        return op in self.copied and any(memref in flow.targets for flow in self.moving[op])

    def _may_copy(self, op: Operation, flow: Flow) -> bool:
        writes = (write for origin in self._origins.of(flow.targets[0]) for write in self._writes[origin])
        if not any(self._may_follow(op, *write) for write in writes):
            return True
        return all(self.is_given_up(giver, giver.operands[at]) for giver, at in flow.sources)

    def _may_follow(self, op: Operation, write: Operation, root: Value) -> bool:
        """Whether a write to `root` may change memory that `op` has passed on."""
        nesting, allocation = self._nesting, root.made_by(*ALLOCATIONS)
        if allocation and nesting.start[allocation] > nesting.start[op]:
            return False
        if nesting.start[write] > nesting.start[op]:
            return True
        loop = nesting.loop_around(op)
        shared = (outer for outer in (loop, *nesting.around(loop)) if outer is not nesting.function)
        is_new = allocation and nesting.is_inside(allocation, loop)
        return not is_new and any(nesting.is_inside(write, outer) for outer in shared)

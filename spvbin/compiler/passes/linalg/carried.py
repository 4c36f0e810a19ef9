"""Puts a buffer outside a loop or a branch in place of each allocation that it yields.

    %r = scf.for iter_args(%x = %x0) {            %x = memref.alloc, a copy of %x0
      %y = memref.alloc                           scf.for {
      linalg.generic ins(%x) outs(%y)       ->      %y = memref.alloc
      scf.yield %y                                  linalg.generic ins(%x) outs(%y)
    }                                               linalg.generic (copy) ins(%y) outs(%x)
                                                  }

Fusion then removes the copies that it can. Where a copy could be told from the original, the memref is still carried,
but it is that buffer in place of the new allocation.
"""

from __future__ import annotations

from collections import defaultdict

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.analysis.views import Extent
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import BRANCHES, LOOPS, Flow, flows
from spvbin.compiler.ir.private import PARALLEL
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.structured import allocate, emit_copy, emit_duplicate
from spvbin.compiler.ir.view_builders import emit_cast
from spvbin.compiler.passes.linalg.ownership import Ownership
from spvbin.compiler.passes.linalg.sizes import SizeRewriter, Sizes
from spvbin.compiler.passes.simplify import simplify

_RESIZED = "an array that a loop carries must keep its size; allocate the largest before the loop, and use a slice"
_CHOSEN = "the arrays that a branch on data chooses between must have one size"
_SHARED = (
    "an array that this replaces may have a second name, and is changed later; give each name a copy of its own: "
    "copy an argument before it is replaced, and write `b = a.copy()` in place of `b = a`"
)


def hoist_carried(function: Operation) -> Operation:
    if not any(isinstance(v.type, MemRefType) for op in function.walk() if op.regions for v in _passed(op)):
        return function
    return _Hoister(_SelectionExpander(simplify(function)).run()).run()


class _SelectionExpander(Rewriter):
    """Writes selections of temporaries as branches, whose results can get buffers.

    Those on one condition share a branch, which then passes on each memref of an exchange just once.
    """

    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        origins = Origins(function)
        self.peers: dict[Operation, list[Operation]] = {}
        for block in (block for holder in function.walk() for block in holder.blocks):
            by_condition: defaultdict[Value, list[Operation]] = defaultdict(list)
            for op in block.operations:
                selects_memref = op.name == "arith.select" and isinstance(op.result.type, MemRefType)
                if selects_memref and any(origin.made_by("memref.alloc") for origin in origins.of(op.result)):
                    self.peers[op] = by_condition[op.condition]
                    self.peers[op].append(op)

    def rewrite(self, op: Operation) -> Replacement:
        if op not in self.peers:
            return self.copy(op).results
        if op.result not in self.values:
            waiting = (peer for peer in self.peers[op] if peer.result not in self.values)
            ready = [peer for peer in waiting if all(operand in self.values for operand in peer.operands)]
            _, firsts, seconds = zip(*map(self.operands, ready), strict=True)
            self.bind([peer.result for peer in ready], self.if_(self[op.condition], lambda: firsts, lambda: seconds))
        return None


def _passed(op: Operation) -> list[Value]:
    return [flow.targets[0] for flow in flows(op)]


class _Hoister(SizeRewriter):
    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.ownership = Ownership(self.nesting)

    def rewrite(self, op: Operation) -> Replacement:
        if op.regions and any(isinstance(value.type, MemRefType) for value in _passed(op)):
            _ControlFlow(self, op).emit()
            return None
        return self.copy(op).results


class _ControlFlow:
    """The rewriting of one loop or branch. A flow is known by its first target."""

    def __init__(self, rw: _Hoister, op: Operation) -> None:
        self.rw, self.op, self.ownership = rw, op, rw.ownership
        self.moving, self.by_copy = self.ownership.moving.get(op, []), op in self.ownership.copied
        if not self.by_copy:
            self.moving = [flow for flow in self.moving if self.ownership.escapes(flow.targets[0], op)]
        constant = [flow for flow in flows(op) if flow.targets[0] in self.ownership.constant]
        self.dropped = constant + (self.moving if self.by_copy else [])
        self.buffered = {flow.targets[0] for flow in self.moving}
        chosen = [flow for flow in flows(op) if op.name in BRANCHES and isinstance(flow.targets[0].type, MemRefType)]
        self.sized = chosen or self.moving
        """The flows whose sizes are worked out."""
        self.buffers: dict[Value, Value] = {}
        self.shapes = {v: rw.sizes.of(self.ownership.constant[v]) for flow in constant for v in flow.targets}
        self.sizes = {op: rw.sizes}
        """What is known at the operation, and at each terminator that has been reached."""
        rw.values |= {target: rw[self.ownership.constant[target]] for flow in constant for target in flow.targets}

    def emit(self) -> None:
        rw, op, blocks = self.rw, self.op, {}
        for block in op.blocks:
            self._allocate_buffers()
            blocks[block] = self._copy_body(block)
        self._allocate_buffers()
        for block, copy in blocks.items():
            with rw.inside(copy):
                rw.op(block.terminator.name, self._hand_over(block.terminator))
        regions, results = [[blocks[block] for block in region] for region in op.regions], self._kept(op.results)
        # Iterations that pass on a new array are in order, whatever the source said of one that is updated in place.
        attributes = {name: value for name, value in op.attributes.items() if name != PARALLEL or not self.moving}
        rw.bind(results, rw.op(op.name, self._hand_over(op), [v.type for v in results], regions, **attributes).results)
        self._equate(rw.sizes, op.results)

    def _kept(self, targets: list[Value]) -> list[Value]:
        return [target for target in targets if not any(target in flow.targets for flow in self.dropped)]

    def _copy_body(self, block: Block) -> Block:
        rw, arguments = self.rw, self._kept(block.arguments)
        self.sizes[block.terminator] = sizes = rw.sizes_in(block)
        self._equate(sizes, block.arguments)
        with rw.inside(Block(Value(argument.type) for argument in arguments)) as copy:
            rw.bind(arguments, copy.arguments)
            rw.visit_with(sizes, block.operations[:-1])
        return copy

    def _equate(self, sizes: Sizes, targets: list[Value]) -> None:
        for target in filter(self.shapes.__contains__, targets):
            for own, size in zip(sizes.of(target), self.shapes[target], strict=True):
                sizes.equate(own, size)

    def _allocate_buffers(self) -> None:
        """Those whose sizes are known by now: from the start of a loop, or else from all that supplies them."""
        for flow in (flow for flow in self.sized if flow.targets[0] not in self.shapes):
            sources = [(giver, giver.operands[at]) for giver, at in flow.sources]
            (first, source), target = sources[0], flow.targets[0]
            sources, type = sources[:1] if first is self.op else sources, target.typed(MemRefType)
            if not all(giver in self.sizes for giver, _ in sources):
                continue
            shape = [self._size(target, axis, sources) for axis in range(type.rank)]
            self.shapes |= dict.fromkeys(flow.targets, shape)
            if target not in self.buffered:
                continue
            if self.by_copy and source in self.buffers and self._gives_once(first, source):
                buffer = self.buffers[source]
            else:
                pairs = zip(type.shape, shape, strict=True)
                sizes = [self.rw.emit_size(size, self.op) if static is None else static for static, size in pairs]
                buffer = allocate(self.rw, sizes, type.element)
            self.buffers |= dict.fromkeys(flow.targets, buffer)
            if self.by_copy:
                self.rw.values |= dict.fromkeys(flow.targets, emit_cast(self.rw, buffer, type))

    def _gives_once(self, giver: Operation, source: Value) -> bool:
        return giver.name == "scf.condition" and giver.operands.count(source) == 1

    def _size(self, target: Value, axis: int, sources: list[tuple[Operation, Value]]) -> AffineExpr:
        """That of a flow with these sources."""
        rw, op = self.rw, self.op
        sizes = [self.sizes[giver].of(source)[axis] for giver, source in sources]
        for size in sizes:
            if all(self.sizes[giver].earliest(size) == own for (giver, _), own in zip(sources, sizes, strict=True)):
                return size
        first, *others = sizes
        # The host lays out the memory, so it cannot let the data choose a size.
        must_agree = target in self.buffered and not rw.host.knows(op.source)
        if must_agree and all(rw.check_on_host(op, (first, size), _CHOSEN) for size in others):
            return first
        rw.choices[extent := Extent(target, axis)] = op, sizes
        return AffineExpr.of(extent)

    def _hand_over(self, giver: Operation) -> list[Value]:
        """Fill the buffers, and return the operands that are left."""
        rw, operands, copies = self.rw, dict(enumerate(self.rw.operands(giver))), dict[Value, Value]()
        for flow in self.moving:
            for at in (at for other, at in flow.sources if other is giver):
                source, buffer = giver.operands[at], self.buffers[flow.targets[0]]
                if self.buffers.get(source) is buffer or not (self.by_copy or self._is_new(giver, source)):
                    continue
                if self.op.name in LOOPS:
                    self._check_sizes(giver, source, flow)
                copies[buffer] = source
                operands[at] = emit_cast(rw, buffer, source.typed(MemRefType))
        self._copy_at_once(copies, giver)
        dropped = {at for flow in self.dropped for other, at in flow.sources if other is giver}
        return [operand for at, operand in operands.items() if at not in dropped]

    def _copy_at_once(self, copies: dict[Value, Value], giver: Operation) -> None:
        """Into each buffer its source. One that may be another of the buffers goes first, or else is duplicated."""
        rw, sources = self.rw, {buffer: self.rw[source] for buffer, source in copies.items()}
        pending = [buffer for buffer, source in copies.items() if not self._is_allocated_inside(source)]
        pending = pending if self.op.name in LOOPS and giver is not self.op else []
        reads = {buffer: self.buffers.get(copies[buffer]) for buffer in pending}
        while self.by_copy and all(reads.values()) and (unread := [b for b in reads if b not in reads.values()]):
            emit_copy(rw, sources.pop(unread[0]), unread[0])
            del reads[unread[0]]
        sources |= {buffer: emit_duplicate(rw, sources[buffer]) for buffer in reads}
        for buffer, source in sources.items():
            emit_copy(rw, source, buffer)

    def _is_allocated_inside(self, memref: Value) -> bool:
        root = self.ownership.root(memref)
        return root.made_by("memref.alloc") is not None and self.rw.nesting.is_inside(root, self.op)

    def _is_new(self, giver: Operation, source: Value) -> bool:
        """Whether a memref that stays carried is one that the buffer can stand for."""
        if giver is self.op or not self.ownership.escapes(source, self.op):
            return False
        is_new = self.rw.nesting.definition(self.ownership.root(source)) is not self.op
        if giver.name == "scf.condition" and not is_new and self._gives_once(giver, source):
            return False
        if not is_new or not self.ownership.is_given_up(giver, source):
            raise self.op.error(_SHARED)
        return True

    def _check_sizes(self, giver: Operation, source: Value, flow: Flow) -> None:
        sizes = self.sizes[giver]
        for size, wanted in zip(sizes.of(source), map(sizes.earliest, self.shapes[flow.targets[0]]), strict=True):
            if size != wanted and not self.rw.check_on_host(self.op, (size, wanted), _RESIZED):
                raise self.op.error(_RESIZED)

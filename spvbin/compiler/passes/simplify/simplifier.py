"""One pass in program order. Each operation is folded as it is emitted, when its operands already are."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from spvbin.abi.types import scalar_of
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import INVOCATION_IDS, LOOPS, is_pure, is_speculatable
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.rewriter import Replacement
from spvbin.compiler.passes.simplify.fold import Folder, fold
from spvbin.compiler.passes.simplify.fold_shapes import RULES as SHAPE_FOLDS


class _OpenBlock(NamedTuple):
    block: Block
    repeats: bool
    known: list[Hashable]
    """The expressions that were first computed here, and so are forgotten when it closes."""


class Simplifier(Folder):
    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.scopes: list[_OpenBlock] = []
        self.depths: dict[Value, int] = {}
        self.available: dict[Hashable, Operation] = {}
        self.holders: list[Operation] = []

    def rewrite(self, op: Operation) -> Replacement:
        taken = self.sole_path(op) if op.regions else None
        return self.copy(op).results if taken is None else taken

    def sole_path(self, op: Operation) -> Sequence[Value] | None:
        """Inline control flow whose course is known."""
        operands = self.operands(op)
        match op.name, *map(constant_of, operands[:3]):
            case "scf.if", int(condition):
                region = op.regions[0 if condition else 1]
                return self.inline(region[0]) if region else []
            case "scf.index_switch", int(case):
                return self.inline(op.blocks[op["cases"].index(case) + 1 if case in op["cases"] else 0])
            case "scf.for", int(lower), int(upper), int(step):
                if (loop := ForLoop.of(op, operands)).is_unsigned:
                    lower, upper, step = (n % (1 << scalar_of(loop.lower.type).width) for n in (lower, upper, step))
                if upper <= lower:
                    return loop.initial
                if upper <= lower + step:
                    return self.inline(op.body, [loop.lower, *loop.initial])
        return None

    def copy(self, op: Operation) -> Operation:
        self.holders.append(op)
        copy = super().copy(op)
        self.holders.pop()
        return copy

    def copy_block(self, block: Block) -> Block:
        holder = self.holders[-1]
        with self.inside(Block(Value(argument.type) for argument in block.arguments)) as copy:
            self.depths.update(dict.fromkeys(copy.arguments, len(self.scopes)))
            self.scopes.append(_OpenBlock(copy, holder.name in LOOPS, []))
            self.bind(block.arguments, copy.arguments)
            if holder.name == "scf.for":
                self.facts.learn_loop(ForLoop.of(holder, self.operands(holder), copy.arguments))
            self.visit(block.operations)
            for key in self.scopes.pop().known:
                del self.available[key]
        return copy

    def append(self, op: Operation) -> Operation:
        if not self.scopes:
            return op
        if not is_pure(op):
            return self.place(op, len(self.scopes) - 1)
        key = (op.name, *op.operands, *(result.type for result in op.results), *sorted(op.attributes.items()))
        try:
            if key in self.available:
                return self.available[key]
        except TypeError:  # The user attached a dictionary of their own, which cannot be hashed.
            return self.place(op, len(self.scopes) - 1)
        folded = SHAPE_FOLDS[op.name](self, op) if op.name in SHAPE_FOLDS else fold(self, op)
        if folded is not None:
            op.results = [folded] if isinstance(folded, Value) else list(folded)
            return op
        depth = self.outermost_depth(op)
        self.available[key] = op
        self.scopes[depth].known.append(key)
        return self.place(op, depth)

    def outermost_depth(self, op: Operation) -> int:
        """Operations leave loops but not branches, where they might never have run."""
        if op.name == "arith.constant":
            return 0
        if op.name in INVOCATION_IDS:
            return next((depth for depth, holder in enumerate(self.holders) if holder.name == "gpu.launch"), 0)
        depth = len(self.scopes) - 1
        if is_speculatable(op):
            floor = max((self.depths.get(operand, 0) for operand in op.operands), default=0)
            while depth > floor and self.scopes[depth].repeats:
                depth -= 1
        return depth

    def place(self, op: Operation, depth: int) -> Operation:
        # An outer block still ends just before the operation whose region is being written.
        self.scopes[depth].block.operations.append(op)
        self.depths.update(dict.fromkeys(op.results, depth))
        return op

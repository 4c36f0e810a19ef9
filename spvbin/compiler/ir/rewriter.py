"""The frame of every pass: copy a function, putting other operations in place of some."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from spvbin.abi.expr import AffineExpr
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import mixed_list
from spvbin.errors import located

Context = TypeVar("Context")
Result = TypeVar("Result")

Replacement = Value | Sequence[Value] | None


class Rules(dict[str, Callable[[Context, Operation], Result]], Generic[Context, Result]):
    """A handler for each of some operations. Use it as a decorator: `@rules("affine.for")`."""

    def __call__(
        self, *names: str
    ) -> Callable[[Callable[[Context, Operation], Result]], Callable[[Context, Operation], Result]]:
        def register(handler: Callable[[Context, Operation], Result]) -> Callable[[Context, Operation], Result]:
            self.update(dict.fromkeys(names, handler))
            return handler

        return register


class Rewriter(Emitter):
    """Copies operations, but for those that have a rule. `self[old]` is the value that now stands for `old`."""

    def __init__(
        self,
        function: Operation,
        rules: Mapping[str, Callable[[Any, Operation], Any]] = {},
        *,
        into: Block | None = None,
    ) -> None:
        super().__init__(function.location, into)
        self.function, self.rules = function, rules
        self.values: dict[Value, Value] = {}

    def run(self) -> Operation:
        """The rewritten function. The original is left as it was."""
        return self.copy(self.function)

    def rewrite(self, op: Operation) -> Replacement:
        """Emit what replaces `op`, and return the values for its results."""
        return self.rules[op.name](self, op) if op.name in self.rules else self.copy(op).results

    def __getitem__(self, old: Value) -> Value:
        return self.values.get(old, old)

    def operands(self, op: Operation) -> list[Value]:
        return [self[operand] for operand in op.operands]

    def mixed(self, static: Sequence[int | None], dynamic: Sequence[Value]) -> list[AffineExpr]:
        return mixed_list(static, [self[value] for value in dynamic])

    def visit(self, operations: Iterable[Operation]) -> None:
        for op in operations:
            self.location = op.location
            try:
                replacement = self.rewrite(op)
            except Exception:
                with located(op.location):  # Entering it for every operation would take a tenth of a pass's time.
                    raise
            if replacement is not None:
                self.bind(op.results, [replacement] if isinstance(replacement, Value) else replacement)

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        assert len(old) == len(new)
        for at, before in enumerate(old):
            self.values[before] = after = new[at]
            after.name = after.name or before.name

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Rewrite `block` into the current one, less its terminator, and return what it yields."""
        location = self.location
        self.bind(block.arguments, arguments)
        self.visit(block.operations[:-1])
        self.location = location
        return self.operands(block.terminator)

    def copy(self, op: Operation) -> Operation:
        """Emit `op` on the new operands, with its regions rewritten."""
        regions = [[self.copy_block(block) for block in region] for region in op.regions] if op.regions else ()
        types = [result.type for result in op.results]
        copy = Operation(op.name, op.location, self.operands(op), types, dict(op.attributes), regions, op.segments)
        return self.append(copy)

    def copy_block(self, block: Block) -> Block:
        with self.inside(Block(Value(argument.type) for argument in block.arguments)) as copy:
            self.bind(block.arguments, copy.arguments)
            self.visit(block.operations)
        return copy

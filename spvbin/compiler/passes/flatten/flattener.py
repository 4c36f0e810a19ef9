"""The state of the pass, which its rules share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS
from spvbin.compiler.ir.indexing import as_expr, materialize
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules
from spvbin.compiler.passes.flatten.memories import Declarations
from spvbin.compiler.passes.flatten.memory_view import MemoryView
from spvbin.errors import SpvbinError, located

RULES: Rules[Flattener, Replacement] = Rules()


class Flattener(Rewriter):
    def __init__(
        self, kernel: Operation, symbols: Mapping[str, Operation], capabilities: Collection[str], one_dispatch: bool
    ) -> None:
        super().__init__(kernel, RULES)
        self.capabilities = capabilities
        self.origins = Origins(kernel)
        self.facts = Facts()
        self.views: dict[Value, MemoryView] = {}
        """By the memref of the original function."""
        self.written: set[Value] = set()
        self._written_origins = self.origins.written()
        self._declarations = Declarations(self, symbols, one_dispatch)

    def run(self) -> Operation:
        kernel = self.function
        arguments = kernel.body.arguments[: len(kernel["function_type"].inputs)]
        with self.inside(Block(arguments)) as body:
            self._declare_memories(arguments, kernel.body.arguments[len(arguments) :])
            self.visit(kernel.body.operations)
        attributes = {name: value for name, value in kernel.attributes.items() if "_attrib" not in name}
        return Operation(kernel.name, kernel.location, attributes=attributes, regions=[[body]])

    def _declare_memories(self, arguments: Sequence[Value], attributions: Sequence[Value]) -> None:
        written = self._written_origins
        sizes_asked_at = {op.source: op.location for op in self.function.walk() if op.name == "memref.dim"}
        with located(self.function.location):
            for at, argument in enumerate(attributions):
                is_shared = at < self.function.get("workgroup_attributions", 0)
                space = Space.WORKGROUP if is_shared else Space.PRIVATE
                self.views[argument] = self._declarations.attribution(argument, space)
            for argument in arguments:
                if isinstance(argument.type, MemRefType):
                    self.location = sizes_asked_at.get(argument, self.function.location)
                    self.views[argument] = self._declarations.argument(argument)
        for op in self.function.walk():
            self.location = op.location
            if op.name in ALLOCATIONS:
                with located(op.location):
                    self.views[op.result] = self._declarations.allocation(op)
            elif op.name == "memref.get_global":
                with located(op.location):
                    self.views[op.result] = self._declarations.global_(op, op.result in written)
        bound = (origin for origin in written if not origin.made_by("spvbin.buffer"))
        self.written = {memory for origin in bound for memory in self.view(origin).memories}

    def declare_buffer(self, op: Operation) -> None:
        view = self.views[op.result] = self._declarations.buffer(op, self[op.source], self.exprs(op.operands[1:]))
        self.written.update(view.memories if op.result in self._written_origins else ())

    def rewrite(self, op: Operation) -> Replacement:
        if op.name not in RULES and any(isinstance(value.type, MemRefType) for value in (*op.operands, *op.results)):
            raise op.error(f"{op.name} is not supported in a kernel")
        return super().rewrite(op)

    def view(self, memref: Value) -> MemoryView:
        if memref not in self.views:
            raise SpvbinError(f"a value of type {memref.type} is not supported here")
        return self.views[memref]

    def exprs(self, values: Sequence[Value]) -> list[AffineExpr]:
        return [as_expr(self[value]) for value in values]

    def place(self, access: MemoryAccess) -> tuple[AffineExpr, ...]:
        return self.view(access.memref).at(self.exprs(access.indices))

    def number_of(self, memory: Value) -> int:
        """What stands for `memory` in a view's `choice`."""
        return next(at for at, view in enumerate(self.views.values()) if view.memories == (memory,))

    def on_memory(self, view: MemoryView, access: Callable[[Value], Sequence[Value]]) -> Sequence[Value]:
        """Emit `access` for whichever memory is behind `view`."""

        def among(memories: Sequence[Value]) -> Sequence[Value]:
            if len(memories) == 1:
                return access(memories[0])
            low, high = memories[: len(memories) // 2], memories[len(memories) // 2 :]
            is_low = self.cmpi("ult", materialize(self, view.choice), self.number_of(high[0]))
            return self.if_(is_low, lambda: among(low), lambda: among(high))

        return among(sorted(view.memories, key=self.number_of) if len(view.memories) > 1 else view.memories)

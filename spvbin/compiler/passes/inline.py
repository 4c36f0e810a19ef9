"""Puts each callee's body in place of its call. Vulkan cannot pass a buffer to a function.

A launched kernel is put into a `gpu.launch` likewise: see `host.operations`.

%b = func.call @twice(%a)    ->    %b = arith.addi %a, %a
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from spvbin.abi.scanner import MAX_NESTING
from spvbin.compiler.discovery import Symbols, symbols_in
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.simplify.dead_code import drop_dead_code

MAX_OPERATIONS = 500_000

_SCOPES = ("scf.execute_region", "memref.alloca_scope")
_CALLS = ("func.call", "gpu.launch_func")
_REFUSALS = {
    "func.call_indirect": "Vulkan has no function pointers",
    "gpu.dynamic_shared_memory": "use a workgroup attribution, which has a static size",
    "memref.extract_aligned_pointer_as_index": "memory has no address there, and needs no freeing; "
    "leave out mlir-opt's --buffer-deallocation-pipeline",
    "memref.view": "give each element type a memref of its own, or load vectors and use vector.bitcast",
    "vector.print": "use gpu.printf",
}


def inline_calls(function: Operation, symbols: Symbols) -> tuple[Operation, Symbols]:
    """Also gives the symbols of the result, with the globals of the modules whose kernels it launches."""
    inliner = Inliner(function, symbols)
    inliner.measure(function, [function])
    inlined = inliner.run()
    if inliner.rules:
        drop_dead_code(inlined)  # What stands in for tokens.
    return inlined, ChainMap(inliner.globals, dict(symbols)) if inliner.globals else symbols


class Inliner(Rewriter):
    def __init__(self, function: Operation, symbols: Symbols) -> None:
        super().__init__(function)
        self.globals: dict[str, Operation] = {}
        """Those of other modules, by new names."""
        self.launch: Sequence[Value] = ()
        """The arguments of the launch that is being written."""
        self._symbols = {function: symbols}
        """What each function can name."""
        self._callees: dict[Operation, Operation] = {}
        self._renamed: dict[Operation, str] = {}
        self._sizes: dict[Operation, int] = {}
        self._depth = 0

    def callee(self, call: Operation) -> Operation:
        return self._callees[call]

    def measure(self, function: Operation, callers: list[Operation]) -> int:
        """Its size once inlined. Calls can double that at each level, so it is counted before it is built."""
        if function not in self._sizes:
            size = 0
            for op in function.walk():
                _check(op)
                if op.name == "memref.get_global":
                    self._adopt(op, self._symbols[function][op["name"]])
                elif op.name.startswith("gpu.launch") and any(one.name == "gpu.func" for one in callers):
                    raise op.error("a kernel cannot launch another")
                elif op.name.startswith("gpu.") and self.function.name == "func.func":
                    from spvbin.compiler.passes.host.operations import RULES

                    self.rules = RULES
                size += 1 + (self._measure_call(op, callers) if op.name in _CALLS else 0)
                if size > MAX_OPERATIONS:
                    raise op.error(f"with its calls inlined, the kernel passes {MAX_OPERATIONS:,} operations")
            self._sizes[function] = size
        return self._sizes[function]

    def _measure_call(self, call: Operation, callers: list[Operation]) -> int:
        symbols = self._symbols[callers[-1]]
        *outer, name = [call["callee"]] if call.name == "func.call" else call["kernel"].path
        for module in outer:
            symbols = ChainMap(symbols_in(symbols[module]), dict(symbols)) if symbols[module].regions else {}
        if not (callee := symbols.get(name)) or not callee.blocks:
            raise call.error(f"@{name} has no body in this file, and Vulkan cannot link one in")
        if callee in callers:
            raise call.error(f"this call of @{name} is recursive, which Vulkan forbids; write a loop")
        if len(callers) > MAX_NESTING:
            raise call.error(f"calls are nested deeper than the limit of {MAX_NESTING}")
        self._callees[call], self._symbols[callee] = callee, symbols
        return self.measure(callee, [*callers, callee])

    def _adopt(self, use: Operation, table: Operation) -> None:
        own = self._symbols[self.function]
        if table not in self._renamed and own.get(name := use["name"]) is not table:
            while name in own or name in self.globals:
                name += "_"
            self.globals[name] = Operation(table.name, table.location, attributes=table.attributes | {"sym_name": name})
            self._renamed[table] = name
        self._renamed[use] = self._renamed.get(table, use["name"])

    def rewrite(self, op: Operation) -> Replacement:
        if op.name in self.rules:
            return super().rewrite(op)
        if op.name == "memref.distinct_objects":  # The ABI promises as much of every memref that is written.
            return self.operands(op)
        if op.name == "memref.get_global":
            return self.value(op.name, [], op.result.type, name=self._renamed[op])
        if op.name == "func.call" or op.name in _SCOPES:
            body = op.body if op.regions else self.callee(op).body
            return self.inline_body(op, Block(body.arguments[: len(op.operands)], body.operations), self.operands(op))
        with self._nested(op) if op.regions else nullcontext():
            return self.copy(op).results

    def inline_body(self, op: Operation, body: Block, arguments: Sequence[Value]) -> list[Value]:
        with self._nested(op):
            return self.inline(body, arguments)

    @contextmanager
    def _nested(self, op: Operation) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise op.error(f"with calls inlined, this is nested deeper than the limit of {MAX_NESTING}")
        yield
        self._depth -= 1


def _check(op: Operation) -> None:
    if any(len(region) > 1 for region in op.regions):
        raise op.error(
            "a kernel's control flow must be structured, with one block in a region; write scf operations "
            "in place of branches (in a func.func, `mlir-opt --lift-cf-to-scf` does that)"
        )
    if op.name in _REFUSALS:
        raise op.error(f"{op.name} is not supported in a kernel; {_REFUSALS[op.name]}")
    if op.name.startswith("spvbin."):
        raise op.error(f"{op.name} comes from a late pass; build the source, or what --format mlir prints")

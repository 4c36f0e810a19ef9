"""Puts each callee's body in place of its call. Vulkan cannot pass a buffer to a function.

%b = func.call @twice(%a)    ->    %b = arith.addi %a, %a
"""

from __future__ import annotations

from collections.abc import Mapping

from spvbin.abi.scanner import MAX_NESTING
from spvbin.compiler.ir.core import Block, Operation
from spvbin.compiler.ir.rewriter import Replacement, Rewriter

MAX_OPERATIONS = 500_000

_SCOPES = ("scf.execute_region", "memref.alloca_scope")
_REFUSALS = {
    "cf.assert": "Vulkan has no way to stop one",
    "func.call_indirect": "Vulkan has no function pointers",
    "gpu.dynamic_shared_memory": "use a workgroup attribution, which has a static size",
    "gpu.launch": "`mlir-opt --gpu-kernel-outlining` turns its body into a gpu.func",
    "memref.view": "give each element type a memref of its own, or load vectors and use vector.bitcast",
    "vector.print": "use gpu.printf",
}


def inline_calls(function: Operation, symbols: Mapping[str, Operation]) -> Operation:
    inliner = _Inliner(function, symbols)
    inliner.measure(function, [function])
    return inliner.run()


class _Inliner(Rewriter):
    def __init__(self, function: Operation, symbols: Mapping[str, Operation]) -> None:
        super().__init__(function)
        self.symbols = symbols
        self.sizes: dict[Operation, int] = {}
        self.depth = 0

    def callee(self, call: Operation) -> Operation:
        callee = self.symbols.get(call["callee"])
        if not callee or not callee.regions or not callee.regions[0]:
            raise call.error(f"@{call['callee']} has no body in this file, and Vulkan cannot link one in")
        return callee

    def measure(self, function: Operation, callers: list[Operation]) -> int:
        """Its size once inlined. Calls can double that at each level, so it is counted before it is built."""
        if function not in self.sizes:
            size = 0
            for op in function.walk():
                if any(len(region) > 1 for region in op.regions):
                    raise op.error(
                        "a kernel's control flow must be structured, with one block in a region; write scf operations "
                        "in place of branches (in a func.func, `mlir-opt --lift-cf-to-scf` does that)"
                    )
                if op.name in _REFUSALS:
                    raise op.error(f"{op.name} is not supported in a kernel; {_REFUSALS[op.name]}")
                if op.name.startswith("spvbin."):
                    raise op.error(f"{op.name} comes from a late pass; build the source, or what --format mlir prints")
                size += 1 + (self.measure_call(op, callers) if op.name == "func.call" else 0)
                if size > MAX_OPERATIONS:
                    raise op.error(f"with its calls inlined, the kernel passes {MAX_OPERATIONS:,} operations")
            self.sizes[function] = size
        return self.sizes[function]

    def measure_call(self, call: Operation, callers: list[Operation]) -> int:
        if (callee := self.callee(call)) in callers:
            raise call.error(f"this call of @{call['callee']} is recursive, which Vulkan forbids; write a loop")
        if len(callers) > MAX_NESTING:
            raise call.error(f"calls are nested deeper than the limit of {MAX_NESTING}")
        return self.measure(callee, [*callers, callee])

    def rewrite(self, op: Operation) -> Replacement:
        if op.name == "memref.distinct_objects":  # The ABI promises as much of every memref that is written.
            return self.operands(op)
        body: Block | None = None
        if op.name == "func.call" or op.name in _SCOPES:
            body = op.body if op.regions else self.callee(op).body
        elif not op.regions:
            return self.copy(op).results
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise op.error(f"with calls inlined, this is nested deeper than the limit of {MAX_NESTING}")
        if body:
            results = self.inline(Block(body.arguments[: len(op.operands)], body.operations), self.operands(op))
        else:
            results = self.copy(op).results
        self.depth -= 1
        return results

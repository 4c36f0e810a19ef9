"""Makes the `gpu.func` of one launch, which computes for itself whatever it uses of the host function's values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from spvbin.abi.integers import IntegerExpr
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I32, INDEX
from spvbin.compiler.discovery import Size
from spvbin.compiler.ir.accessors import ForLoop, GpuLaunch, parameters_of
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in, used_in
from spvbin.compiler.ir.effects import ALLOCATIONS
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import ANY_GRID, FIXED_BLOCK_SIZE, SUBGROUP_SIZE, WORKGROUP_ONLY
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.passes.host.integers import emit_integer
from spvbin.compiler.passes.outline.steps import HostFunction, HostLaunch
from spvbin.compiler.passes.simplify import simplify


class Placement(NamedTuple):
    """Where a memref lies that is no argument."""

    slot: tuple[int, int]
    start: IntegerExpr = 0
    """In units of `BUFFER_UNIT_BYTES`."""
    sizes: Sequence[IntegerExpr] = ()
    """Those of a result."""


Placements = Mapping[Value | str, Placement]
"""By a result's argument, an allocation, or a global's name."""


def workgroup_size(launch: Operation) -> Size:
    x, y, z = map(constant_of, GpuLaunch.of(launch).block_size)
    return x, y, z


class KernelWriter(Rewriter):
    def __init__(self, host: HostFunction, signature: KernelDescription, placements: Placements) -> None:
        super().__init__(host.function)
        self._host, self._signature, self._placements = host, signature, placements
        self._counters: dict[Operation | None, Value] = {}
        self._tables: dict[str, Value] = {}

    def write(self, launch: HostLaunch, attributes: Mapping[str, Any]) -> Operation:
        """Its arguments are the function's own, and then the counters of the loops around it."""
        given = self.function.body.arguments[: len(self._signature.arguments)]
        counters = [Value(INDEX, f"round{depth}") for depth in range(len(launch.scope.loops))]
        self._counters, self.location = dict(zip(launch.scope.loops, counters, strict=True)), launch.op.location
        with self.inside(Block([*given, *counters])) as body:
            self._write_prologue(launch)
            self.location = launch.op.location
            flags = (self.value("memref.load", [self[flag]], I32) for flag in launch.scope.flags)
            goes_on = self.all_of([self.cmpi("ne", flag, 0) for flag in flags])
            self.if_(goes_on, lambda: self._work(launch.op))
            self.op("gpu.return")
        attributes = {
            **attributes,
            "function_type": FunctionType(tuple(argument.type for argument in body.arguments)),
            "gpu.kernel": True,
            "known_block_size": workgroup_size(launch.op),
            FIXED_BLOCK_SIZE: True,
            **({SUBGROUP_SIZE: launch.op[SUBGROUP_SIZE]} if launch.op.get(SUBGROUP_SIZE) else {}),
        }
        if declared := attributes.pop("arg_attrs", ())[: len(given)]:
            attributes["arg_attrs"] = (*declared, *({} for _ in counters))
        return simplify(Operation("gpu.func", self.function.location, attributes=attributes, regions=[[body]]))

    def _write_prologue(self, launch: HostLaunch) -> None:
        sources, is_exact = self._host.sources, not launch.op.get(ANY_GRID)
        wanted = used_in(launch.op.body.operations) - defined_in([launch.op])
        pending = [*wanted, *launch.scope.flags, *(launch.op.operands if is_exact else ())]
        needed: set[Value] = set()
        while pending:
            if (value := pending.pop()) not in needed:
                needed.add(value)
                op = sources[value][1] if value in sources else None
                pending += () if not op else [ForLoop.of(op).lower] if op.name == "scf.for" else op.operands
        operations = [op for _, op in sorted({sources[v] for v in needed if v in sources}, key=lambda pair: pair[0])]
        for result in self.function.body.arguments[len(self._signature.arguments) :]:
            if result in needed:
                sizes = zip(self._placements[result].sizes, result.typed(MemRefType).shape, strict=True)
                dynamic = [self._integer(size) for size, static in sizes if static is None]
                self.bind([result], [self._buffer(result, result, dynamic)])
        for op in (*operations, *launch.op.walk()):
            if op.name == "memref.get_global" and op["name"] in self._placements and op["name"] not in self._tables:
                self._tables[op["name"]] = self._buffer(op["name"], op.result, [])
        self.visit(operations)

    def rewrite(self, op: Operation) -> Replacement:
        if op in self._counters:
            loop = ForLoop.of(op)
            lower, round = self[loop.lower], self._counters[op]
            round = round if lower.type == INDEX else self.value("arith.index_cast", [round], lower.type)
            self.bind([loop.counter], [self.arith("addi", round, lower)])
            return None
        if op.name in ALLOCATIONS and op.result in self._host.allocations:
            return self._buffer(op.result, op.result, [self[value] for value in parameters_of(op)])
        if op.name == "memref.get_global" and op["name"] in self._tables:
            return self._tables[op["name"]]
        return self.copy(op).results

    def _buffer(self, key: Value | str, memref: Value, parameters: Sequence[Value]) -> Value:
        # A temporary of which only the sizes are asked has no room.
        (set, binding), start, _ = self._placements.get(key, Placement((0, 0)))
        buffer = self.value("spvbin.buffer", [self._integer(start), *parameters], memref.type, set=set, binding=binding)
        buffer.name = key if isinstance(key, str) else memref.name
        return buffer

    def _integer(self, expr: IntegerExpr) -> Value:
        return emit_integer(self, expr, self._signature.quantities, self.function.body.arguments)

    def _work(self, op: Operation) -> None:
        """The grid may differ from what a user's launch asks for, so a workgroup stands in for any number of blocks."""
        blocks, threads, grid, sizes = (
            [self.value(f"gpu.{name}", [], INDEX, dimension=axis) for axis in "xyz"]
            for name in ("block_id", "thread_id", "grid_dim", "block_dim")
        )
        if op.get(ANY_GRID):
            self.inline(op.body, [*blocks, *threads, *grid, *sizes][: len(op.body.arguments)])
            return
        wanted = [self[count] for count in GpuLaunch.of(op).grid]

        def nest(*chosen: Value) -> None:
            if (axis := 2 - len(chosen)) < 0:
                self.inline(op.body, [*chosen, *threads, *wanted, *sizes][: len(op.body.arguments)])
                if any(inner.name == "gpu.barrier" for inner in op.walk()):
                    self.op("gpu.barrier", **{WORKGROUP_ONLY: True})  # The next block reuses the workgroup's memory.
            elif constant_of(wanted[axis]) == 1:
                self.if_(self.cmpi("eq", blocks[axis], 0), lambda: nest(self.constant(0), *chosen))
            else:
                self.for_(blocks[axis], wanted[axis], grid[axis], [], lambda block: nest(block, *chosen))

        nest()

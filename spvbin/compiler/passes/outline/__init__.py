"""Turns a host function into a program: a `gpu.func` for each launch, and the steps as data.

    %t = memref.alloc(%n) {spvbin.scratch}
    scf.for %k = 0 to %steps {                      repeat %steps times: run f_step0, run f_step1
      gpu.launch { A(%k, %t) }              ->      gpu.func @f_step0(..., %round0) { A(%round0, spvbin.buffer) }
      gpu.launch { B(%t) }                          gpu.func @f_step1(..., %round0) { B(spvbin.buffer) }
    }

A host function holds pure operations, temporaries, launches, and loops and branches that the host can run: an `scf.for`
that steps by one, an `scf.if`, and an `scf.while` that tests a temporary `memref<i32>`. None of them has results.
One launch that needs no further buffer becomes a plain kernel, with the function's own name.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import count

from spvbin.abi.constants import key_of
from spvbin.abi.integers import IntegerExpr, apply, from_affine
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.memref import MemRefType
from spvbin.abi.program import Assertion, ConstantsBuffer, DispatchStep, LoopStep, ScratchBuffer, Step, WhileStep
from spvbin.abi.types import scalar_of
from spvbin.compiler.discovery import Entry, Program
from spvbin.compiler.ir.accessors import GpuLaunch
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr
from spvbin.compiler.ir.private import ASSERTIONS, BUFFER_UNIT_BYTES, COMPUTED, GRID, KERNEL, PRECONDITIONS
from spvbin.compiler.options import Options
from spvbin.compiler.passes.outline.barriers import launches_that_wait
from spvbin.compiler.passes.outline.constants import ConstantsPlan, plan_constants
from spvbin.compiler.passes.outline.grid_size import GridEstimator
from spvbin.compiler.passes.outline.kernels import KernelWriter, Placement, workgroup_size
from spvbin.compiler.passes.outline.scratch import plan_scratch
from spvbin.compiler.passes.outline.steps import HostFunction, HostLaunch, HostStep
from spvbin.compiler.signature import describe, free_slot, results_of, subgroup_size_of


def outline(entry: Entry, options: Options) -> Entry:
    return _Outliner(entry, options).run()


class _Outliner:
    def __init__(self, entry: Entry, options: Options) -> None:
        self._entry, self._options = entry, options
        self._host = host = HostFunction(entry.function)
        if not host.steps:
            self._host = host = HostFunction(_doing_nothing(entry.function))
        self._signature = describe(entry._replace(function=host.function))
        self._estimates = GridEstimator(host.function, host.integers.facts)
        self._scratch = plan_scratch(host)
        self._waiting = launches_that_wait(host)
        self._placements: dict[Value | str, Placement] = {}
        self._kernels: list[Operation] = []

    def run(self) -> Entry:
        entry, (first, *others) = self._entry, self._host.steps
        is_plain = isinstance(first, HostLaunch) and not (others or self._scratch.starts or self._signature.results)
        constants = ConstantsPlan({}, b"")
        if not self._options.one_dispatch:
            constants = plan_constants(entry.function, entry.symbols, is_plain=is_plain)
        if isinstance(first, HostLaunch) and is_plain and not constants.data:
            entry = entry._replace(function=self._plain_kernel(first))
            description = describe(entry)
        else:
            description = replace(self._with_buffers(constants), steps=self._steps(self._host.steps))
            entry = entry._replace(program=Program(description, tuple(self._kernels), constants.data))
        if self._options.explain:
            from spvbin.compiler.passes.outline.explanation import explain_program

            self._options.explain(explain_program(description, self._host, self._options.explain_for))
        return entry

    def _plain_kernel(self, launch: HostLaunch) -> Operation:
        """Version 1 of the description has an affine map for its grid, which may be an estimate."""
        groups = [self._estimates.count(as_expr(count)) for count in GpuLaunch.of(launch.op).grid]
        return self._kernel(launch, {GRID: self._estimates.grid(groups)}, ())

    def _kernel(self, launch: HostLaunch, own: dict[str, object], dropped: Collection[str]) -> Operation:
        attributes = self._host.function.attributes
        kept = {name: attributes[name] for name in attributes if name not in (*dropped, KERNEL, "sym_visibility")}
        writer = KernelWriter(self._host, self._signature, self._placements)
        return writer.write(launch, kept | own)

    def _with_buffers(self, constants: ConstantsPlan) -> KernelDescription:
        """Also notes where everything lies in them."""
        function, described, scratch = self._host.function, self._signature, self._scratch
        for argument, (sizes, result) in results_of(function).items():
            self._placements[argument] = Placement(result.slot, 0, sizes)
        slots = map(partial(free_slot, function), count(len(described.results)))
        if scratch.starts:
            buffer = ScratchBuffer(next(slots), apply("mul", scratch.total, BUFFER_UNIT_BYTES))
            self._placements |= {memory: Placement(buffer.slot, start) for memory, start in scratch.starts.items()}
            described = replace(described, scratch=buffer, assertions=(*described.assertions, *self._reach(buffer)))
        if constants.data:
            table = ConstantsBuffer(next(slots), len(constants.data), key_of(constants.data))
            self._placements |= {name: Placement(table.slot, start) for name, start in constants.starts.items()}
            described = replace(described, constants=table)
        return described

    def _reach(self, buffer: ScratchBuffer) -> list[Assertion]:
        """A buffer has less than 4 GiB, all of which an index reaches, unless it counts bytes."""
        widths = (scalar_of(memory.typed(MemRefType).element).width for memory in self._scratch.starts)
        fits = apply("le", buffer.size_bytes, 2**31) if min(widths) <= 8 else 1
        return [] if fits == 1 else [Assertion(fits, "its temporaries would take more than 2 GiB")]

    def _steps(self, steps: list[HostStep]) -> tuple[Step, ...]:
        return tuple(map(self._step, steps))

    def _step(self, step: HostStep) -> Step:
        if isinstance(step, HostLaunch):
            return self._dispatch(step)
        if not step.flag:
            return LoopStep(step.rounds, self._steps(step.steps))
        start = self._scratch.starts[step.flag]
        assert isinstance(start, int)
        return WhileStep(start * BUFFER_UNIT_BYTES, self._steps(step.steps))

    def _dispatch(self, launch: HostLaunch) -> DispatchStep:
        def groups(count: Value) -> IntegerExpr:
            exact = self._host.integers.expression(count, launch.scope.counters)
            return from_affine(self._estimates.count(as_expr(count))) if exact is None else exact

        name = f"{self._entry.name}_step{len(self._kernels)}"
        while name in self._entry.symbols:
            name += "_"
        self._kernels.append(self._kernel(launch, {"sym_name": name}, (ASSERTIONS, COMPUTED, PRECONDITIONS)))
        grid, waits = tuple(map(groups, GpuLaunch.of(launch.op).grid)), launch.op in self._waiting
        return DispatchStep(name, workgroup_size(launch.op), grid, waits, subgroup_size_of(launch.op))


def _doing_nothing(function: Operation) -> Operation:
    """A module needs an entry point, and a program a step."""
    emit = Emitter(function.location, Block(function.body.arguments))
    ones = [emit.constant(1)] * 3
    GpuLaunch(ones, ones).emit(emit, lambda *_: None)
    emit.op("func.return")
    return Operation(function.name, function.location, attributes=function.attributes, regions=[[emit.block]])

"""What `--explain` prints: each step, with the lines that it comes from and why it is as it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from spvbin.abi.integers import IntegerExpr, spell
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.memref import MemRefType
from spvbin.abi.program import DispatchStep, LoopStep, Step
from spvbin.compiler.discovery import Entry
from spvbin.compiler.ir.accessors import accessed_memref
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.private import NOTE
from spvbin.compiler.passes.outline.steps import HostFunction, HostLaunch, HostLoop, HostScope, HostStep
from spvbin.compiler.signature import describe


def explain_program(kernel: KernelDescription, host: HostFunction) -> str:
    """`host` is what `kernel.program` was made from."""
    explainer, seen = _Explainer(kernel), Counter[str]()
    for temporary in host.allocations:
        type, (_, allocation) = temporary.typed(MemRefType), host.sources[temporary]
        seen[name := "temporary" if temporary.name.isdigit() else temporary.name or "temporary"] += 1
        bounds = map(host.integers.upper_bound, allocation.groups[0])
        shape = (next(bounds) or 0 if size is None else size for size in type.shape)
        described = f"{type.element}[{explainer.listed(shape)}]" if type.rank else str(type.element)
        explainer.temporaries[temporary] = f"{name}{f' {seen[name]}' * (seen[name] > 1)}: {described}"
    return explainer.text(host.steps)


def explain_kernel(entry: Entry) -> str:
    """For a `gpu.func`, which is its own one step."""
    return _Explainer(describe(entry)).text([HostLaunch(entry.function, HostScope(), frozenset(), frozenset())])


class _Explainer:
    def __init__(self, kernel: KernelDescription) -> None:
        self._kernel = kernel
        self._names = [quantity.name for quantity in kernel.quantities]
        self.temporaries: dict[Value, str] = {}

    def text(self, steps: Sequence[HostStep]) -> str:
        count, lines = len(self._kernel.dispatches), (*self._buffers(), *self._steps(self._kernel.program, steps, 0))
        return f"{self._kernel.name}: {count} dispatch{'es' * (count != 1)}\n" + "".join(f"  {one}\n" for one in lines)

    def listed(self, exprs: Iterable[IntegerExpr]) -> str:
        return ", ".join(spell(expr, self._names) for expr in exprs)

    def _buffers(self) -> Iterator[str]:
        kernel = self._kernel
        for condition, message in kernel.assertions:
            yield f"requires {self.listed([condition])}: {message}"
        for result in kernel.results:
            yield f"{result.name}: {result.element}{f'[{self.listed(result.sizes)}]' * bool(result.sizes)}"
        if kernel.scratch:
            yield f"scratch: {self.listed([kernel.scratch.size_bytes])} bytes"
        if kernel.constants:
            yield f"constants: {kernel.constants.size_bytes} bytes"

    def _steps(self, steps: Sequence[Step], sources: Sequence[HostStep], depth: int) -> Iterator[str]:
        for step, source in zip(steps, sources, strict=True):
            if isinstance(step, DispatchStep):
                assert isinstance(source, HostLaunch)
                heading, *details = self._dispatch(step, source)
            else:
                assert isinstance(source, HostLoop)
                heading = f"{self._loop(source, depth)}, line {source.op.location.line}"
                inner = self._steps(step.steps, source.steps, depth + isinstance(step, LoopStep))
                details = [*source.op.get(NOTE, "").splitlines(), *inner]
            yield heading
            yield from (f"  {line}" for line in details)

    def _loop(self, loop: HostLoop, depth: int) -> str:
        if loop.flag:
            return "while the device's test holds"
        rounds = self.listed([loop.rounds])
        return f"if {rounds}" if loop.op.name == "scf.if" else f"for round{depth} from 0 below {rounds}"

    def _dispatch(self, step: DispatchStep, launch: HostLaunch) -> Iterator[str]:
        yield f"dispatch {step.entry_point}, {_lines(launch.op)}{', after a barrier' * step.barrier}"
        grid = f"a grid of ({self.listed(step.groups)})" if step.groups else "the caller's grid of"
        yield f"{grid} workgroups of {' x '.join(map(str, step.workgroup_size))}"
        yield from launch.op.get(NOTE, "").splitlines()
        for memory in sorted(launch.used & self.temporaries.keys(), key=lambda value: value.key):
            yield f"{'writes' if memory in launch.written else 'reads'} {self.temporaries[memory]}"


def _lines(launch: Operation) -> str:
    """Those of its accesses. The index arithmetic around them may come from anywhere."""
    places = [op.location for op in launch.walk() if accessed_memref(op)]
    runs: list[list[int]] = []
    for line in sorted({place.line for place in places if place.source == launch.location.source}):
        if runs and line == runs[-1][-1] + 1:
            runs[-1][1:] = [line]
        else:
            runs.append([line])
    runs = runs or [[launch.location.line]]
    return f"line{'s' * (sum(map(len, runs)) > 1)} {', '.join('-'.join(map(str, run)) for run in runs)}"

"""What `--explain` prints: each step, with the lines that it comes from and why it is as it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod

from spvbin.abi.expr import Variable
from spvbin.abi.integer_text import Speller
from spvbin.abi.integers import IntegerExpr, substitute
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.memref import MemRefType
from spvbin.abi.program import MAX_GROUPS, DispatchStep, LoopStep, Step
from spvbin.compiler.discovery import Entry
from spvbin.compiler.ir.accessors import accessed_memref
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.private import NOTE
from spvbin.compiler.passes.outline.steps import HostFunction, HostLaunch, HostLoop, HostScope, HostStep
from spvbin.compiler.signature import describe


def explain_program(kernel: KernelDescription, host: HostFunction, known: Mapping[str, int]) -> str:
    """`host` is what `kernel.program` was made from, and `known` has the values of some quantities."""
    explainer = _Explainer(kernel, known)
    names = [*(argument.name for argument in kernel.arguments), *(result.name for result in kernel.results)]
    explainer.names = dict(zip(host.function.body.arguments, names, strict=True))
    seen = Counter(explainer.names.values())
    for temporary in host.allocations:
        seen[name := "temporary" if temporary.name.isdigit() else temporary.name or "temporary"] += 1
        explainer.names[temporary] = name if seen[name] == 1 else f"{name}#{seen[name]}"
        bounds = map(host.integers.upper_bound, host.sources[temporary][1].groups[0])
        shape = temporary.typed(MemRefType).shape
        explainer.shapes[temporary] = [next(bounds) or 0 if size is None else size for size in shape]
    return explainer.text(host.steps)


def explain_kernel(entry: Entry) -> str:
    """For a `gpu.func`, which is its own one step."""
    return _Explainer(describe(entry), {}).text([HostLaunch(entry.function, HostScope(), frozenset(), frozenset())])


class _Explainer:
    def __init__(self, kernel: KernelDescription, known: Mapping[str, int]) -> None:
        self._kernel = kernel
        self._quantities = [quantity.name for quantity in kernel.quantities]
        self._known = {Variable("s", at): known[name] for at, name in enumerate(self._quantities) if name in known}
        self._speller = Speller(self._quantities)
        self._shown: list[IntegerExpr] = []
        self._dispatches: set[str] = set()
        self._used: set[Value] = set()
        self.names: dict[Value, str] = {}
        self.shapes: dict[Value, Sequence[IntegerExpr]] = {}
        """Those of the temporaries."""

    def text(self, sources: Sequence[HostStep]) -> str:
        """A first draft tells which expressions are repeated, and which temporaries are used."""
        self._lines(sources)
        self._speller = Speller(self._quantities, self._shown)
        lines, count = self._lines(sources), len(self._dispatches)
        lines += (f"where {name} = {text}" for name, text in self._speller.definitions.items())
        return f"{self._kernel.name}: {count} dispatch{'es' * (count != 1)}\n" + "".join(f"  {one}\n" for one in lines)

    def _lines(self, sources: Sequence[HostStep]) -> list[str]:
        steps = [*self._steps(self._kernel.program, sources, 0)]
        return [*self._buffers(), *steps]

    def _value(self, expr: IntegerExpr) -> IntegerExpr:
        return substitute(expr, self._known)

    def _spell(self, expr: IntegerExpr) -> str:
        self._shown.append(value := self._value(expr))
        return self._speller.spell(value)

    def _array(self, element: object, shape: Sequence[IntegerExpr]) -> str:
        return f"{element}[{', '.join(map(self._spell, shape))}]" if shape else str(element)

    def _buffers(self) -> Iterator[str]:
        kernel = self._kernel
        for condition, message in kernel.assertions:
            if self._value(condition) != 1:
                yield f"requires {self._spell(condition)}: {message}"
        for result in kernel.results:
            yield f"{result.name}: {self._array(result.element, result.sizes)}"
        if kernel.scratch:
            yield f"scratch: {self._spell(kernel.scratch.size_bytes)} bytes, for these temporaries"
            alike: dict[str, list[str]] = {}
            for memory in filter(self._used.__contains__, self.shapes):
                type = self._array(memory.typed(MemRefType).element, self.shapes[memory])
                alike.setdefault(type, []).append(self.names[memory])
            yield from (f"  {', '.join(names)}: {type}" for type, names in alike.items())
        if kernel.constants:
            yield f"constants: {kernel.constants.size_bytes} bytes"

    def _steps(self, steps: Sequence[Step], sources: Sequence[HostStep], depth: int) -> Iterator[str]:
        previous = None
        for step, source in zip(steps, sources, strict=True):
            if isinstance(step, DispatchStep):
                assert isinstance(source, HostLaunch)
                heading, *details = self._dispatch(step, source)
            else:
                assert isinstance(source, HostLoop)
                if not source.flag and isinstance(rounds := self._value(source.rounds), int) and rounds <= 0:
                    continue
                inner = self._steps(step.steps, source.steps, depth + isinstance(step, LoopStep))
                if source.op.name == "scf.if" and isinstance(rounds, int):
                    yield from inner
                    continue
                if source.op is previous:
                    heading, details = "else", [*inner]
                else:
                    heading = f"{self._loop(source, depth)}, line {source.op.location.line}"
                    details = [*source.op.get(NOTE, "").splitlines(), *inner]
            previous = source.op
            yield heading
            yield from (f"  {line}" for line in details)

    def _loop(self, loop: HostLoop, depth: int) -> str:
        if loop.flag:
            return f"while {self.names[loop.flag]} is set"
        rounds = self._spell(loop.rounds)
        return f"if {rounds}" if loop.op.name == "scf.if" else f"for round{depth} from 0 below {rounds}"

    def _dispatch(self, step: DispatchStep, launch: HostLaunch) -> Iterator[str]:
        self._dispatches.add(step.entry_point)
        self._used |= launch.used
        waits = step.barrier and self._kernel.steps
        yield f"dispatch {step.entry_point}, {_source_lines(launch.op)}{', after a barrier' if waits else ''}"
        yield self._grid(step)
        yield from launch.op.get(NOTE, "").splitlines()
        read = launch.used.difference(launch.written, launch.scope.flags)
        traffic = {"reads": self._listed(read), "writes": self._listed(launch.written)}
        if any(traffic.values()):
            yield "; ".join(f"{verb} {names}" for verb, names in traffic.items() if names)

    def _listed(self, memories: Iterable[Value]) -> str:
        return ", ".join(sorted(self.names[memory] for memory in memories if memory in self.names))

    def _grid(self, step: DispatchStep) -> str:
        size = f"{' x '.join(map(str, _without_ones(step.workgroup_size)))} invocation"
        size += "s" * (prod(step.workgroup_size) > 1)
        if not step.groups:
            return f"grid: the caller's, with workgroups of {size}"
        counts = _without_ones([_clamped(self._value(count)) for count in step.groups])
        texts = (f"({text})" if " " in text else text for text in map(self._spell, counts))
        return f"grid: {' x '.join(texts)} workgroup{'s' * (counts != [1])} of {size}"


def _clamped(count: IntegerExpr) -> IntegerExpr:
    return min(max(count, 1), MAX_GROUPS) if isinstance(count, int) else count


def _without_ones(sizes: Sequence[IntegerExpr]) -> list[IntegerExpr]:
    """Those at the end."""
    return [*sizes[: max((at for at, size in enumerate(sizes) if size != 1), default=0) + 1]]


def _source_lines(launch: Operation) -> str:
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

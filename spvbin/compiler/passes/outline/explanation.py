"""What `--explain` prints: each step, with the lines that it comes from and why it is as it is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from spvbin.abi.integers import IntegerExpr, apply, spell
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.program import DispatchStep, Step, WhileStep
from spvbin.compiler.discovery import Entry
from spvbin.compiler.ir.accessors import accessed_memref
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.private import BUFFER_UNIT_BYTES, NOTE
from spvbin.compiler.passes.outline.steps import HostLaunch, HostScope, HostStep
from spvbin.compiler.signature import describe


def explain(kernel: KernelDescription, steps: Sequence[HostStep], temporaries: Mapping[Value, IntegerExpr]) -> str:
    """`steps` are those that `kernel.program` was made from, and `temporaries` have their sizes in units."""
    count = len(kernel.dispatches)
    lines = [f"{kernel.name}: {count} dispatch{'es' * (count != 1)}", *_buffers(kernel)]
    names = {one: f"%{one.name or 'temporary'}.{number}" for number, one in enumerate(temporaries)}

    def spelled(expr: IntegerExpr) -> str:
        return spell(expr, [quantity.name for quantity in kernel.quantities])

    def tell(step: Step, source: HostStep, depth: int) -> Iterator[str]:
        note = source.op.get(NOTE, "").splitlines()
        if isinstance(step, DispatchStep) and isinstance(source, HostLaunch):
            yield f"dispatch {step.entry_point}, {_lines(source.op)}{', after a barrier' * step.barrier}"
            yield f"  grid: {', '.join(map(spelled, step.groups)) if step.groups else 'as the caller chooses'}"
            yield f"  workgroup: {' x '.join(map(str, step.workgroup_size))}"
            yield from (f"  {line}" for line in note)
            for one in (one for one in temporaries if one in source.used):
                size = spelled(apply("mul", temporaries[one], BUFFER_UNIT_BYTES))
                verb = "writes" if one in source.written else "reads"
                yield f"  {verb} temporary {names[one]}: {one.type}, {size} bytes"
        elif not isinstance(step, DispatchStep) and not isinstance(source, HostLaunch):
            line, is_counted = source.op.location.line, not isinstance(step, WhileStep)
            if isinstance(step, WhileStep):
                yield f"while the device says so, line {line}"
            elif source.op.name == "scf.if":
                yield f"if {spelled(step.count)}, line {line}"
            else:
                yield f"for round{depth} below {spelled(step.count)}, line {line}"
            yield from (f"  {line}" for line in note)
            for pair in zip(step.steps, source.steps, strict=True):
                yield from (f"  {line}" for line in tell(*pair, depth + is_counted))

    lines += (f"  {line}" for pair in zip(kernel.program, steps, strict=True) for line in tell(*pair, 0))
    return "".join(f"{line}\n" for line in lines)


def explain_kernel(entry: Entry) -> str:
    """For a `gpu.func`, which is its own one step."""
    return explain(describe(entry), [HostLaunch(entry.function, HostScope(), frozenset(), frozenset())], {})


def _buffers(kernel: KernelDescription) -> Iterator[str]:
    names = [quantity.name for quantity in kernel.quantities]
    for condition, message in kernel.assertions:
        yield f"  requires {spell(condition, names)}: {message}"
    for result in kernel.results:
        shape = f" of shape ({', '.join(spell(size, names) for size in result.sizes)})" * bool(result.sizes)
        yield f"  {result.name}: {result.type}{shape}"
    if kernel.scratch:
        yield f"  scratch: {spell(kernel.scratch.size_bytes, names)} bytes"
    if kernel.constants:
        yield f"  constants: {kernel.constants.size_bytes} bytes"


def _lines(launch: Operation) -> str:
    """Those of its accesses. The index arithmetic around them may come from anywhere."""
    places = [op.location for op in launch.walk() if accessed_memref(op)] or [launch.location]
    runs: list[list[int]] = []
    for line in sorted({place.line for place in places}):
        if runs and line <= runs[-1][-1] + 1:
            runs[-1][1:] = [line]
        else:
            runs.append([line])
    return f"line{'s' * (sum(map(len, runs)) > 1)} {', '.join('-'.join(map(str, run)) for run in runs)}"

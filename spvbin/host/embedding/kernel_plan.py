"""The functions and tables through which an application runs one of spvbin's kernels, for C and Rust alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from spvbin.abi.expr import Variable
from spvbin.abi.integers import IntegerExpr, apply, ceildiv, combine
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.program import MAX_GROUPS, Assertion, DispatchStep, KernelResult, LoopStep, Step, counter_count
from spvbin.abi.types import dtype_of, size_bytes
from spvbin.host.blocks import Field
from spvbin.host.embedding.computed import ComputeFunction
from spvbin.host.embedding.expressions import Operand
from spvbin.host.embedding.names import NameTable, SourceNames, stem
from spvbin.host.embedding.structs import Struct

COMMENTS = {
    "groups": "The number of workgroups along x, y and z at which the kernel is fastest.",
    "accepts": "Whether the kernel was built for these numbers. With any others its results may be wrong.",
    "refusal": "Why the kernel must not run with these numbers, if there is a reason.",
    "shape": "The sizes of the result's axes. Its elements lie densely, in row-major order.",
    "size": "The bytes that the buffer needs.",
    "failures": "By the value of the last result: the assertion that failed on the device, if any.",
    "counts": "A dispatch's groups before they are clamped, or a loop's rounds.",
}

# What the templates define. Rust writes the values in capitals.
_ITEMS = "action bind bindings buffers counts create cursor destroy next order program record record_batch refusal"
_ITEMS += " resume start step"
_VALUES = "dispatch done end_repeat end_while entry_points failures flag_offsets read_flags repeat steps"
_VALUES += " subgroup_sizes while"


class StepRow(NamedTuple):
    """The steps in a flat list, where a loop is a row before its steps and a row after them."""

    kind: str
    """`dispatch`, `repeat`, `end_repeat`, `while` or `end_while`."""
    number: int
    """That of the entry point, of the counter or of the flag."""
    partner: int = 0
    """The row at the loop's other end."""
    barrier: bool = False
    counts: tuple[IntegerExpr, ...] = ()
    """A dispatch's groups, or a loop's rounds."""


class SizeFunction(NamedTuple):
    name: str
    slot: tuple[int, int]
    size_bytes: IntegerExpr


class KernelPlan:
    """Each function takes the push constants, and then the dynamic sizes of images."""

    def __init__(
        self, kernel: KernelDescription, push: Struct | None, names: SourceNames, prefix: str, words: str
    ) -> None:
        """Every name starts with `prefix`. `words` is the name of the module's array."""
        self.kernel, self.push = kernel, push
        at_offset = {member.offset_bytes: member.name for member in push.members} if push else {}
        self._counters = at_offset.get(kernel.counter_offset(0))
        self._members: dict[int, str] = {}
        self.parameters: dict[int, str] = {}
        scope = NameTable()
        for position, quantity in enumerate(kernel.quantities):
            if quantity.offset_bytes is None:
                owner = stem(kernel.arguments[quantity.argument].name, "arg").lower()
                self.parameters[position] = scope.claim(f"{owner}_{quantity.parameter}")
            else:
                self._members[position] = at_offset[quantity.offset_bytes]

        def claim(name: str) -> str:
            return names.items.claim(prefix + name)

        has_checks = not kernel.steps and (kernel.preconditions or kernel.assertions)
        self.groups = claim("groups") if kernel.grid else None
        self.accepts = claim("accepts") if has_checks else None
        has_formulas = kernel.given != kernel.arguments
        self.compute = ComputeFunction.of(claim("compute"), kernel, self._members) if has_formulas else None
        self.names = {"words": words} | {name: claim(name) for name in _ITEMS.split()}
        self.names |= {name: names.values.claim(prefix + name) for name in _VALUES.split()}
        stems = [stem(result.name, "result").lower() for result in kernel.results]
        results = list(zip(stems, kernel.results, strict=True))
        self.shapes = {claim(f"{name}_shape"): result.sizes for name, result in results if result.sizes}
        self.sizes = [SizeFunction(claim(f"{name}_size"), one.slot, _result_bytes(one)) for name, one in results]
        self.sizes += [SizeFunction(claim("scratch_size"), *kernel.scratch)] if kernel.scratch else []

        self.failures = [message for result in kernel.results for message in result.failures]
        self.entry_points = {name: number for number, name in enumerate(kernel.dispatches)}
        self.flag_offsets: dict[int, int] = {}
        """Each flag's number, by its place in the scratch buffer."""
        self.steps: list[StepRow] = []
        self._add_rows(kernel.program, 0)

    @property
    def takes_groups(self) -> bool:
        """Whether the caller chooses the grid."""
        return not (self.kernel.steps or self.kernel.grid)

    @cached_property
    def features(self) -> set[str]:
        """The optional parts of the templates that this kernel needs."""
        present = {
            "push": self.push,
            "images": self.parameters,
            "bindings": self.kernel.bindings,
            "own_grid": not self.takes_groups,
            "given_grid": self.takes_groups,
            "counters": self._counters,
            "flags": self.flag_offsets,
            "no_flags": not self.flag_offsets,
            "subgroups": "subgroup_sizes" in self.number_tables,
        }
        return {feature for feature, is_present in present.items() if is_present}

    @property
    def template_values(self) -> dict[str, object]:
        return {
            "counters": self._counters,
            "push_bytes": self.kernel.push_bytes,
            "image_size_count": len(self.parameters),
            "step_count": len(self.steps),
            "entry_point_count": len(self.entry_points),
            "flag_count": len(self.flag_offsets),
            # Rounds past a loop's end do nothing but take time, so few are recorded ahead at first.
            "first_rounds_ahead": 8,
            "most_rounds_ahead": 256,
        }

    @property
    def number_tables(self) -> dict[str, list[int]]:
        sizes = [one.subgroup_size or 0 for one in self.kernel.dispatches.values()]
        tables = {"flag_offsets": list(self.flag_offsets), "subgroup_sizes": sizes if any(sizes) else []}
        return {key: numbers for key, numbers in tables.items() if numbers}

    def variables(self, push: str, widen: str) -> dict[Variable, Operand]:
        """How to read each as 64 bits. `push` comes before a member's name, and `widen` is a pattern."""
        count = len(self.kernel.quantities)
        found = {}
        for at, name in self._members.items():
            dtype = dtype_of(self.kernel.quantities[at].type)
            bits = 8 * size_bytes(self.kernel.quantities[at].type) - dtype.startswith("int")
            found[Variable("s", at)] = Operand(widen.format(push + name), 2**bits)
        words = {Variable("s", at): name for at, name in self.parameters.items()}
        words |= {Variable("s", count + axis): f"groups[{axis}]" for axis in range(3)}
        words |= {Variable("d", at): f"{push}{self._counters}[{at}]" for at in range(counter_count(self.kernel.steps))}
        return found | {key: Operand(widen.format(text), 2**32) for key, text in words.items()}

    def checks(self, *, on_best_grid: bool) -> Iterator[Assertion]:
        """All that the numbers must meet, where the grid is the kernel's own or else a parameter."""
        kernel = self.kernel
        yield from kernel.assertions
        for inequality in kernel.inequalities:
            holds = inequality.condition(self._on_best_grid) if on_best_grid else inequality.condition()
            yield Assertion(holds, f"the kernel was built for {kernel.spelled(inequality)}")
        for result in kernel.results:
            for holds in _valid_shape(result.sizes):
                yield Assertion(holds, f"{result.name} would have a negative size, or 2^31 elements or more")

    def _on_best_grid(self, variable: Variable) -> IntegerExpr:
        if (axis := variable.position - len(self.kernel.quantities)) < 0:
            return variable
        count = self.steps[0].counts[axis] if self.kernel.grid else 1
        return apply("min", apply("max", count, 1), MAX_GROUPS)

    def _add_rows(self, steps: Sequence[Step], depth: int) -> None:
        for step in steps:
            if isinstance(step, DispatchStep):
                number = self.entry_points[step.entry_point]
                self.steps.append(StepRow("dispatch", number, barrier=step.barrier, counts=step.groups or ()))
                continue
            if isinstance(step, LoopStep):
                head = StepRow("repeat", depth, counts=(step.rounds,))
            else:
                head = StepRow("while", self.flag_offsets.setdefault(step.flag_offset, len(self.flag_offsets)))
            start = len(self.steps)
            self.steps.append(head)
            self._add_rows(step.steps, depth + isinstance(step, LoopStep))
            self.steps[start] = head._replace(partner=len(self.steps))
            self.steps.append(StepRow(f"end_{head.kind}", head.number, start))

    def rows_by_counts(self) -> dict[tuple[IntegerExpr, ...], list[int]]:
        """Many steps share a grid."""
        rows: dict[tuple[IntegerExpr, ...], list[int]] = {}
        for at, row in enumerate(self.steps):
            if row.counts:
                rows.setdefault(row.counts, []).append(at)
        return rows


def push_block(kernel: KernelDescription) -> Field:
    """The arguments' own types, whatever words the code reads them from, and then the loops' counters."""
    members = [
        Field(one.name, one.offset_bytes, size_bytes(one.type), dtype_of(one.type))
        for one in kernel.quantities
        if one.offset_bytes is not None
    ]
    if depth := counter_count(kernel.steps):
        members.append(Field("rounds", kernel.counter_offset(0), 4, "int32", shape=(depth,), strides_bytes=(4,)))
    return Field("", 0, kernel.push_bytes, None, tuple(members))


def _result_bytes(result: KernelResult) -> IntegerExpr:
    """As `KernelResult.size_bytes` has it: whole words, and never none."""
    element_bytes = size_bytes(result.element)
    total = combine("mul", [*result.sizes, element_bytes])
    return apply("max", apply("mul", ceildiv(total, 4), 4) if element_bytes % 4 else total, 4)


def _valid_shape(sizes: Sequence[IntegerExpr]) -> list[IntegerExpr]:
    conditions = [*(apply("le", 0, size) for size in sizes), apply("lt", combine("mul", [1, *sizes]), 2**31)]
    return [condition for condition in conditions if condition != 1]

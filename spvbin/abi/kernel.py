"""A kernel as its caller sees it: arguments, push constants, results and steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Variable
from spvbin.abi.formulas import Formula, read_formula
from spvbin.abi.integers import IntegerExpr, apply, evaluate, from_affine
from spvbin.abi.memref import MemRefType, Parameter, Space
from spvbin.abi.program import MAX_GROUPS as MAX_GROUPS
from spvbin.abi.program import (
    Assertion,
    ConstantsBuffer,
    DispatchStep,
    KernelResult,
    ScratchBuffer,
    Step,
    counter_count,
    walk,
)
from spvbin.abi.types import F32, I32, Type, size_bytes
from spvbin.errors import SpvbinError

PORTABLE_PUSH_BYTES = 128

_WIDER = ", or build it with np.int64 where the numbers grow large"


class KernelArgument(NamedTuple):
    name: str
    type: Type
    slot: tuple[int, int] | None = None
    """A memref's descriptor set and binding."""
    written: bool = False
    """Whether the kernel may write it. That makes an image a storage image, and not a sampled one."""
    formula: Formula | None = None
    """The host computes such an `f32` from the other quantities. These arguments come last."""


class Quantity(NamedTuple):
    """A number that the caller supplies: a scalar argument, or what a memref argument's type leaves open."""

    name: str
    type: Type
    argument: int
    parameter: Parameter | None
    """Which number of a memref this is, or None for a scalar."""
    offset_bytes: int | None
    """Its place among the push constants. An image's size has none, as the kernel asks the image."""


class CertainAccess(NamedTuple):
    """An index that the kernel is certain to use, along one axis of a memref argument."""

    argument: int
    axis: int
    map: AffineMap
    """From the kernel's quantities to the index, and then to numbers that must all be positive for it to be used."""

    def reached(self, values: Sequence[float]) -> int | None:
        """The index, or None if these values skip the access, or make 32-bit arithmetic wrap around."""
        index, *spans = self.map.evaluate((), values)
        return int(index) if abs(index) < 2**31 and all(0 < span < 2**31 for span in spans) else None


class Inequality(NamedTuple):
    """A precondition as it is written out: `left <= bound`, `left >= bound` or `left == bound`."""

    left: AffineExpr
    relation: str
    bound: int

    @staticmethod
    def of(fact: AffineExpr, *, is_zero: bool = False) -> Inequality:
        """That `fact` is not negative, or else zero."""
        left = fact - fact.offset
        if all(factor < 0 for factor in left.terms.values()):
            return Inequality(-left, "==" if is_zero else "<=", fact.offset)
        return Inequality(left, "==" if is_zero else ">=", -fact.offset)

    def condition(self, of_variable: Callable[[Variable], IntegerExpr] = lambda variable: variable) -> IntegerExpr:
        sides = from_affine(self.left, of_variable), self.bound
        return apply("eq" if self.relation == "==" else "le", *(sides[::-1] if self.relation == ">=" else sides))

    def __str__(self) -> str:
        """What is subtracted stands on the right."""
        subtracted = AffineExpr((product, -factor) for product, factor in self.left.terms.items() if factor < 0)
        return f"{self.left + subtracted} {self.relation} {subtracted + self.bound}"


@dataclass(frozen=True)
class KernelDescription:
    """A function: either one entry point of the same name, with `workgroup_size` and `grid`, or else `steps`.

    A host that runs `program` need not tell the two apart.
    """

    name: str
    arguments: tuple[KernelArgument, ...]
    workgroup_size: tuple[int, int, int] = (1, 1, 1)
    grid: AffineMap | None = None
    """The best number of groups along x, y and z, before clamping. Its symbols are `quantities`."""
    accesses: tuple[CertainAccess, ...] = ()
    preconditions: AffineMap | None = None
    """No result may be negative. Its symbols are `quantities`, and then the number of groups along x, y and z."""
    assertions: tuple[Assertion, ...] = ()
    results: tuple[KernelResult, ...] = ()
    scratch: ScratchBuffer | None = None
    constants: ConstantsBuffer | None = None
    steps: tuple[Step, ...] = ()
    subgroup_size: int | None = None
    """That of the one entry point. See `DispatchStep`."""

    @cached_property
    def program(self) -> tuple[Step, ...]:
        groups = tuple(map(from_affine, self.grid.results)) if self.grid else None
        return self.steps or (DispatchStep(self.name, self.workgroup_size, groups, True, self.subgroup_size),)

    @cached_property
    def dispatches(self) -> dict[str, DispatchStep]:
        """By their entry points."""
        return {step.entry_point: step for step in walk(self.program) if isinstance(step, DispatchStep)}

    @cached_property
    def bindings(self) -> tuple[KernelArgument, ...]:
        """All that has a descriptor: the memref arguments, and then the other buffers, as flat memrefs."""
        others = [(result.name, result.element, result.slot, True) for result in self.results]
        others += [("scratch", I32, self.scratch.slot, True)] if self.scratch else []
        others += [("constants", I32, self.constants.slot, False)] if self.constants else []
        flat = (KernelArgument(name, MemRefType((None,), type), slot, written) for name, type, slot, written in others)
        return *(argument for argument in self.arguments if argument.slot), *flat

    @cached_property
    def quantities(self) -> tuple[Quantity, ...]:
        found: list[Quantity] = []
        end = 0
        for position, (name, type, *_) in enumerate(self.arguments):
            memref = type if isinstance(type, MemRefType) else None
            for parameter in memref.parameters if memref else [None]:
                label, scalar = (f"{name}_{parameter}", I32) if parameter else (name, type)
                start = None
                if not memref or memref.space is not Space.IMAGE:
                    start = end + -end % size_bytes(scalar)
                    end = start + size_bytes(scalar)
                found.append(Quantity(label, scalar, position, parameter, start))
        return tuple(found)

    @cached_property
    def given(self) -> tuple[KernelArgument, ...]:
        """The arguments that the caller supplies."""
        return tuple(argument for argument in self.arguments if argument.formula is None)

    def with_formulas(self, records: Sequence[object]) -> KernelDescription:
        """The same kernel, whose last arguments are computed by these formulas, as JSON gives them."""
        given, computed = self.arguments[: len(self.arguments) - len(records)], self.arguments[-len(records) :]
        if not records or [argument.type for argument in computed] != [F32] * len(records):
            raise ValueError("the formulas do not fit the arguments")
        formulas = (read_formula(record, len(self.quantities) - len(records)) for record in records)
        return replace(self, arguments=(*given, *(one._replace(formula=next(formulas)) for one in computed)))

    @cached_property
    def push_bytes(self) -> int:
        """The size of the push-constant block, in whole words."""
        return self.counter_offset(counter_count(self.steps))

    def counter_offset(self, depth: int) -> int:
        """The loops' counters follow the quantities, outermost first."""
        ends = (q.offset_bytes + size_bytes(q.type) for q in self.quantities if q.offset_bytes is not None)
        return -(-max(ends, default=0) // 4) * 4 + 4 * depth

    @cached_property
    def inequalities(self) -> list[Inequality]:
        """Two opposite preconditions make one equation."""
        is_zero: dict[AffineExpr, bool] = {}
        for fact in self.preconditions.results if self.preconditions else ():
            is_zero |= {-fact: True} if -fact in is_zero else {fact: is_zero.get(fact, False)}
        return [Inequality.of(fact, is_zero=is_zero[fact]) for fact in is_zero]

    def spelled(self, inequality: Inequality) -> str:
        """With names in place of its symbols."""
        names = [*(quantity.name for quantity in self.quantities), *(f"groups_{axis}" for axis in "xyz")]
        return re.sub(r"\bs(\d+)", lambda found: names[int(found[1])], str(inequality))

    def check_preconditions(self, values: Sequence[int], groups: Sequence[int] = (1, 1, 1)) -> None:
        """Checks the assertions too. `values` are those of `quantities`. Nothing with `steps` depends on `groups`."""
        for condition, message in self.assertions:
            if not evaluate(condition, values):
                raise SpvbinError(f"`{self.name}` refuses these arguments: {message}")
        for inequality in self.inequalities:
            if not evaluate(inequality.condition(), [*values, *groups]):
                is_width = inequality.relation != "==" and abs(inequality.bound) >= 2**16
                raise SpvbinError(
                    f"`{self.name}` was built for {self.spelled(inequality)}, and would give wrong results with these "
                    f"arguments; call the Python kernel itself{_WIDER * is_width}"
                )

    def groups(self, values: Sequence[float]) -> tuple[int, ...] | None:
        """The best grid for these values of `quantities`, or None where the caller must choose one."""
        return self.dispatches[self.name].grid(values) if self.grid else None

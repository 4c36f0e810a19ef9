"""A kernel as its caller sees it: arguments, push constants and the launch grid."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Variable
from spvbin.abi.formulas import Formula, read_formula
from spvbin.abi.memref import MemRefType, Parameter, Space
from spvbin.abi.types import F32, I32, Type, size_bytes
from spvbin.errors import SpvbinError

MAX_GROUPS = 65535
"""Every Vulkan device takes this many workgroups along an axis."""

PORTABLE_PUSH_BYTES = 128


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
    """A precondition as it is written out: `left <= bound` or `left >= bound`."""

    left: AffineExpr
    relation: str
    bound: int

    @staticmethod
    def of(fact: AffineExpr) -> Inequality:
        """That `fact` is not negative."""
        left = fact - fact.offset
        is_upper = all(factor < 0 for factor in left.terms.values())
        return Inequality(-left, "<=", fact.offset) if is_upper else Inequality(left, ">=", -fact.offset)


@dataclass(frozen=True)
class KernelDescription:
    name: str
    arguments: tuple[KernelArgument, ...]
    workgroup_size: tuple[int, int, int]
    grid: AffineMap | None = None
    """The best number of groups along x, y and z, before clamping. Its symbols are `quantities`."""
    accesses: tuple[CertainAccess, ...] = ()
    preconditions: AffineMap | None = None
    """No result may be negative. Its symbols are `quantities`, and then the number of groups along x, y and z."""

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

    @property
    def push_bytes(self) -> int:
        """The size of the push-constant block, in whole words."""
        ends = (q.offset_bytes + size_bytes(q.type) for q in self.quantities if q.offset_bytes is not None)
        return -(-max(ends, default=0) // 4) * 4

    @property
    def inequalities(self) -> list[Inequality]:
        return [*map(Inequality.of, self.preconditions.results if self.preconditions else ())]

    def spelled(self, inequality: Inequality) -> str:
        """With names in place of its symbols."""
        names = [*(quantity.name for quantity in self.quantities), *(f"groups_{axis}" for axis in "xyz")]
        return re.sub(r"\bs(\d+)", lambda found: names[int(found[1])], " ".join(map(str, inequality)))

    def check_preconditions(self, values: Sequence[int], groups: Sequence[int]) -> None:
        """`values` are those of `quantities`."""
        results = self.preconditions.evaluate((), [*values, *groups]) if self.preconditions else ()
        for result, inequality in zip(results, self.inequalities, strict=True):
            if result < 0:
                raise SpvbinError(
                    f"`{self.name}` was built for {self.spelled(inequality)}, and would give wrong results with these "
                    "arguments; call the Python kernel itself, or build it with np.int64 where the numbers grow large"
                )

    def groups(self, values: Sequence[float]) -> tuple[int, ...] | None:
        """The best grid for these values of `quantities`, or None where the caller must choose one."""
        if self.grid is None:
            return None
        used = {atom.position for axis in self.grid.results for atom in axis.atoms() if isinstance(atom, Variable)}
        symbols = [int(value) if position in used else 0 for position, value in enumerate(values)]
        return tuple(min(max(count, 1), MAX_GROUPS) for count in self.grid.evaluate((), symbols))

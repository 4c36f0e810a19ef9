"""A program as data: the steps that a host records in order, and the buffers that they need besides the arguments.

All dispatches share one pipeline layout. Nothing needs clearing beforehand, neither a result nor the scratch buffer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

from spvbin.abi.integers import IntegerExpr, evaluate
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import Type, size_bytes
from spvbin.errors import SpvbinError

MAX_GROUPS = 65535
"""Every Vulkan device takes this many workgroups along an axis."""


class DispatchStep(NamedTuple):
    entry_point: str
    workgroup_size: tuple[int, int, int]
    groups: tuple[IntegerExpr, ...] | None
    """Along x, y and z, before clamping. Only a kernel that is its own one step may leave them to the caller."""
    barrier: bool = True
    """Whether it must wait for the dispatches before it. The host orders the program against its other work."""
    subgroup_size: int | None = None
    """The size that its pipeline must require, with full subgroups."""

    def grid(self, quantities: Sequence[Any], counters: Sequence[int] = ()) -> tuple[int, ...] | None:
        """Clamping is always right: a dispatch that may want more groups, or none, loops over them."""
        if self.groups is None:
            return None
        return tuple(min(max(evaluate(count, quantities, counters), 1), MAX_GROUPS) for count in self.groups)


class LoopStep(NamedTuple):
    """Runs its steps `rounds` times, or not at all if that is not positive. A branch is a loop of at most one round.

    Its counter goes from 0. Inside `depth` other `LoopStep`s it is the variable `d<depth>`, and the `i32` at the
    kernel's `counter_offset(depth)` among the push constants.
    """

    rounds: IntegerExpr
    steps: tuple[Step, ...]


class WhileStep(NamedTuple):
    """Runs its steps while a flag, the `i32` at `flag_offset` bytes into the scratch buffer, is not zero.

    A dispatch does nothing once the flag of any `WhileStep` around it is zero, so a host may record rounds ahead, and
    read the flags between batches. The loop is over when its own flag or an outer one is zero. It has no counter.
    """

    flag_offset: int
    steps: tuple[Step, ...]


Step: TypeAlias = DispatchStep | LoopStep | WhileStep


class KernelResult(NamedTuple):
    """A buffer that the host provides and the program fills, densely and in row-major order."""

    name: str
    type: Type
    """A memref with the identity layout, or a scalar, whose buffer holds one element."""
    slot: tuple[int, int]
    sizes: tuple[IntegerExpr, ...] = ()
    """One for each axis, the static ones too."""
    failures: tuple[str, ...] = ()
    """If it has any, it is the last result, an `i32` that the host checks and does not return.

    It is 0 if all went well, or else the number, from 1, of the message of an assertion that failed on the device.
    """

    @property
    def element(self) -> Type:
        return self.type.element if isinstance(self.type, MemRefType) else self.type

    def shape(self, quantities: Sequence[Any]) -> tuple[int, ...]:
        shape = tuple(evaluate(size, quantities) for size in self.sizes)
        if min(shape, default=0) < 0 or prod(shape) >= 2**31:
            raise SpvbinError(f"with these arguments `{self.name}` would have the shape {shape}, which no memref can")
        return shape

    def size_bytes(self, quantities: Sequence[Any]) -> int:
        """Of its buffer: whole words, and never none."""
        return max(-(-prod(self.shape(quantities)) * size_bytes(self.element) // 4) * 4, 4)


class ScratchBuffer(NamedTuple):
    """Holds the temporaries. Its size is a positive multiple of 16."""

    slot: tuple[int, int]
    size_bytes: IntegerExpr


class ConstantsBuffer(NamedTuple):
    """Is only read. The host fills it with what `spvbin.abi.constants.read_constants` finds in the module."""

    slot: tuple[int, int]
    size_bytes: int
    key: str


class Assertion(NamedTuple):
    """The host must refuse the arguments, with this message, if the condition is zero."""

    condition: IntegerExpr
    message: str


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Each step once, with a loop before what it holds."""
    for step in steps:
        yield step
        if not isinstance(step, DispatchStep):
            yield from walk(step.steps)


def counter_count(steps: Sequence[Step]) -> int:
    """How deeply `LoopStep`s are nested."""
    loops = (step for step in steps if not isinstance(step, DispatchStep))
    return max((isinstance(loop, LoopStep) + counter_count(loop.steps) for loop in loops), default=0)

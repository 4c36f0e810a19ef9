"""One call of a module: what `arguments` and `bindings` make of the caller's values, and `launcher` runs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spvbin.abi.integers import variables_in
from spvbin.abi.program import DispatchStep, Step
from spvbin.errors import SpvbinError
from spvbin.host.device.array_likes import AnyArray
from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.memory import Texels
from spvbin.host.device.placement import Array, Placement, overlaps_itself
from spvbin.host.interface import Slot

# Deciding whether two strided views meet is NP-hard. Past this many steps they are taken to.
_OVERLAP_WORK = 1_000_000


class Operand(NamedTuple):
    """How the module takes an array. It is the same for all arrays of one `Form`."""

    name: str
    """As messages call it."""
    slot: Slot
    placement: Placement
    written: bool
    range_bytes: int
    """How much of a buffer the module sees. This may reach the end of the placement's last word."""
    reads_padding: bool = False
    """Whether it matters what lies between the two ends. Zeros do, then."""
    texels: Texels | None = None
    read: bool = True
    """Whether it matters what the array holds beforehand."""
    is_scalar: bool = False
    """Whether it is a result that the caller gets as a number."""
    failures: tuple[str, ...] = ()
    """If it is the result that gives the number of a failed assertion, from 1: the message of each."""


class FixedStep(NamedTuple):
    """A dispatch whose grid is known."""

    entry: str
    groups: tuple[int, ...]
    barrier: bool = True

    @staticmethod
    def of(step: DispatchStep, quantities: Sequence[int], counters: Sequence[int] = ()) -> FixedStep:
        return FixedStep(step.entry_point, step.grid(quantities, counters) or (), step.barrier)


LaunchStep: TypeAlias = FixedStep | Step
"""The loops among them hold such steps too."""
Dispatch: TypeAlias = tuple[FixedStep, bytes]
"""With its push constants."""


class Launch(NamedTuple):
    operands: tuple[Operand, ...]
    """Those of an array of descriptors share a slot, and are in order."""
    arrays: Sequence[AnyArray]
    """One for each operand."""
    push: bytes
    """Without the counters of loops."""
    steps: tuple[LaunchStep, ...]
    quantities: Sequence[int] = ()
    """What the steps' grids and counts may name."""
    results: tuple[Operand, ...] = ()
    scratch: Operand | None = None
    sentinels: tuple[tuple[Slot, int], ...] = ()
    """The buffers in which the kernel notes faults, each with its first word while there is none."""

    @property
    def work(self) -> object:
        """Launches on like arrays whose work is equal make the same dispatches, until data ends a loop."""
        return self.steps, self.quantities


def with_grids(steps: Sequence[Step], quantities: Sequence[int], groups: tuple[int, ...] | None) -> tuple[Any, ...]:
    """The same steps with `groups` for every grid, or else with each grid fixed that depends on no counter."""

    def fixed(step: Step) -> LaunchStep:
        if not isinstance(step, DispatchStep):
            return step._replace(steps=with_grids(step.steps, quantities, groups))
        if groups:
            return FixedStep(step.entry_point, groups, step.barrier)
        varies = any(variable.kind == "d" for count in step.groups or () for variable in variables_in(count))
        return step if varies else FixedStep.of(step, quantities)

    return tuple(map(fixed, steps))


def as_groups(groups: Any) -> tuple[int, ...]:
    counts = groups.tolist() if isinstance(groups, np.ndarray) else groups
    counts = counts if isinstance(counts, Sequence) else [counts]
    if not 1 <= len(counts) <= 3 or not all(isinstance(count, int | np.integer) and count >= 0 for count in counts):
        raise SpvbinError(f"groups must be one to three counts, not {groups!r}")
    return (*map(int, counts), 1, 1)[:3]


def as_numbers(value: object, dtype: str, name: str, *, signless: bool = False) -> Array:
    """A number, or several, as `dtype`, if it can hold them. A signless integer may be given in either range."""
    target, given = np.dtype(dtype), np.array(value, object)
    kinds = (bool, int, np.bool_, np.integer, *((float, np.floating) if target.kind == "f" else ()))
    if not all(isinstance(number, kinds) for number in given.flat):
        raise SpvbinError(f"{name} takes {dtype}, not {type(value).__name__ if given.ndim else repr(value)[:40]}")
    try:
        if target.kind == "f":
            with np.errstate(over="raise"):
                return given.astype(np.float64).astype(target)
        bits = 1 if target.kind == "b" else 8 * target.itemsize
        low = -(1 << bits - 1) if target.kind == "i" else 0
        high = 1 << bits - (target.kind == "i" and not signless)
        if all(low <= int(number) < high for number in given.flat):
            return (
                np.array([int(number) % 2**64 for number in given.flat], np.uint64).astype(target).reshape(given.shape)
            )
    except ArithmeticError:
        pass
    raise SpvbinError(f"{name} takes {dtype}, which cannot hold {value!s:.40}")


def check_arrays(launch: Launch, only_on_host: bool) -> None:
    """A written array must have places of its own, on the host and on the device."""
    pairs = list(zip(launch.operands, launch.arrays, strict=True))
    if only_on_host:
        pairs = [pair for pair in pairs if type(pair[1]) is not DeviceArray]
    for operand, array in pairs:
        if operand.written:
            _check_writable(operand, array)
        elif isinstance(array, np.ndarray) and not operand.placement.is_dense:
            _check_shared_places(operand, array)
    for (first, first_array), (second, second_array) in combinations(pairs, 2):
        if (first.written or second.written) and _overlap(first_array, second_array):
            written, other = (first, second) if first.written else (second, first)
            raise SpvbinError(f"{written.name} is written, and overlaps {other.name}; pass a copy of one of them")


def _check_writable(operand: Operand, array: AnyArray) -> None:
    if isinstance(array, np.ndarray):
        if not array.flags.forc and overlaps_itself(array.shape, array.strides, array.itemsize):
            raise SpvbinError(f"{operand.name} is written, and overlaps itself; pass a copy")
        if not array.flags.writeable:
            raise SpvbinError(f"{operand.name} is written, but the array is read-only; pass a copy as a NumPy array")
    if operand.placement.overlaps():
        raise SpvbinError(f"{operand.name} is written, and under its layout it overlaps itself")


def _check_shared_places(operand: Operand, array: Array) -> None:
    placement = operand.placement
    if (placement.shape, placement.strides_bytes) == (array.shape, array.strides) or not placement.overlaps():
        return
    memory = np.empty(placement.size_bytes, np.uint8)
    placement.store(array, memory)
    if placement.load(memory).tobytes() != array.astype(placement.dtype).tobytes():
        raise SpvbinError(f"{operand.name} has different values in elements that share one place under its layout")


def _overlap(*arrays: AnyArray) -> bool:
    first, second = (array._extent() if isinstance(array, DeviceArray) else array for array in arrays)
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True

"""Places the temporaries in the scratch buffer. Two share their room if no step lies in both their lifetimes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from spvbin.abi.expr import Variable
from spvbin.abi.integers import IntegerExpr, apply, ceildiv, combine, evaluate
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import dtype_of, scalar_of, scalar_slots, size_bytes
from spvbin.compiler.ir.accessors import parameters_of
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import BUFFER_UNIT_BYTES
from spvbin.compiler.passes.outline.steps import HostFunction, HostLaunch, HostStep, launches_in
from spvbin.compiler.signature import quantities_of
from spvbin.errors import SpvbinError, located

_MAX_SIZES = 4
"""How many sizes may share a room of dynamic size. Each kernel that uses a later room computes their maximum."""
_TYPICAL = 1024
"""What every quantity is taken to be, to compare two sizes."""
_MAX_WASTE = 8
"""A temporary leaves a room that is this many times too large to one that may need it."""


class ScratchPlan(NamedTuple):
    """Places and the total are in units of `BUFFER_UNIT_BYTES`."""

    starts: Mapping[Value, IntegerExpr]
    total: IntegerExpr


class _Size(NamedTuple):
    units: IntegerExpr
    typical: int


class _Room:
    def __init__(self, is_static: bool) -> None:
        self.is_static = is_static
        """It stays so, which keeps the places of all such rooms constants."""
        self.tenants: list[Value] = []
        self._sizes: dict[IntegerExpr, None] = {}
        self._typical = 0

    @property
    def units(self) -> IntegerExpr:
        return combine("max", [*self._sizes])

    def misfit(self, size: _Size) -> int | None:
        """How badly it suits a temporary, or None if it does not at all."""
        if size.units in self._sizes and size.typical == self._typical:
            return -1
        has_place = self.is_static or size.units in self._sizes or len(self._sizes) < _MAX_SIZES
        if not has_place or self.is_static != isinstance(size.units, int) or self._typical > size.typical * _MAX_WASTE:
            return None
        return abs(self._typical - size.typical)

    def take(self, temporary: Value, size: _Size) -> None:
        self.tenants.append(temporary)
        self._sizes[size.units], self._typical = None, max(self._typical, size.typical)


def plan_scratch(host: HostFunction) -> ScratchPlan:
    flags = {flag for launch in launches_in(host.steps) for flag in launch.scope.flags}
    typical = [_TYPICAL] * len(quantities_of(host.function))
    rooms: list[_Room] = []
    free: list[_Room] = []
    leaving: defaultdict[int, list[_Room]] = defaultdict(list)
    now = 0
    for temporary, (first, last) in sorted(_lifetimes(host).items(), key=lambda item: item[1][0]):
        free += [room for step in range(now, first) for room in leaving.pop(step, ())]
        now, size = first, _size(temporary, host, typical)
        # The host reads a flag whenever it likes, so a flag has its room to itself.
        fits = {room: misfit for room in free if temporary not in flags and (misfit := room.misfit(size)) is not None}
        if fits:
            free.remove(room := min(fits, key=fits.__getitem__))
        else:
            rooms.append(room := _Room(isinstance(size.units, int)))
        room.take(temporary, size)
        if temporary not in flags:
            leaving[last].append(room)
    return _laid_out(sorted(rooms, key=lambda room: (not room.is_static, flags.isdisjoint(room.tenants))))


def _laid_out(rooms: Iterable[_Room]) -> ScratchPlan:
    starts: dict[Value, IntegerExpr] = {}
    static, dynamic = 0, Counter[IntegerExpr]()

    def end() -> IntegerExpr:
        return combine("add", [*(apply("mul", units, count) for units, count in dynamic.items()), static])

    for room in rooms:
        starts |= dict.fromkeys(room.tenants, end())
        if isinstance(units := room.units, int):
            static += units
        else:
            dynamic[units] += 1
    return ScratchPlan(starts, end() if static else apply("max", end(), 1))


def _lifetimes(host: HostFunction) -> dict[Value, tuple[int, int]]:
    """The numbers of the first and last launch. What a loop's round may leave to the next lives through the loop."""
    numbers = {launch.op: number for number, launch in enumerate(launches_in(host.steps))}
    spans: dict[Value, tuple[int, int]] = {}

    def visit(steps: list[HostStep], loops: Mapping[Operation, tuple[int, int]]) -> None:
        for step in steps:
            if not isinstance(step, HostLaunch):
                held = [numbers[launch.op] for launch in launches_in(step.steps)]
                visit(step.steps, loops if step.op.name == "scf.if" else {**loops, step.op: (held[0], held[-1])})
                continue
            for temporary in sorted(step.used & host.allocations.keys(), key=lambda value: value.key):
                around = (span for loop, span in loops.items() if loop not in host.holders[temporary])
                first, last = next(around, (numbers[step.op], numbers[step.op]))
                spans[temporary] = spans.get(temporary, (first, last))[0], last

    visit(host.steps, {})
    return spans


def _size(temporary: Value, host: HostFunction, typical: Sequence[int]) -> _Size:
    type, allocation = temporary.typed(MemRefType), host.sources[temporary][1]
    with located(allocation.location):
        dtype_of(type.element)
        scalars = apply("mul", _element_count(allocation, type, host), scalar_slots(type.element))
        if isinstance(scalars, int) and scalars >= 2**31:
            raise SpvbinError(f"{type} is too large for an index of 32 bits")
    units = ceildiv(scalars, BUFFER_UNIT_BYTES // size_bytes(scalar_of(type.element)))
    # The size of what is never made may be anything, as it is after `if n < 1000`.
    needed = units if isinstance(units, int) else apply("select", host.allocations[temporary].is_reached, units, 0)
    return _Size(needed, evaluate(units, typical))


def _element_count(allocation: Operation, type: MemRefType, host: HostFunction) -> IntegerExpr:
    if type.strided or type.maps:
        numbers = [constant_of(value) for value in parameters_of(allocation)]
        if None in numbers or (footprint := type.footprint(numbers)).start < 0:
            raise SpvbinError("a temporary with a layout needs constant sizes, and must start where its memory does")
        return footprint.stop
    sizes: list[IntegerExpr] = []
    for value in allocation.groups[0]:
        if (bound := host.integers.upper_bound(value)) is None:
            raise SpvbinError(
                "the host makes room for this memory before anything runs, so its sizes need a bound that follows "
                "from the arguments' sizes and integers"
            )
        sizes.append(bound if value.made_by("memref.dim") and isinstance(bound, Variable) else apply("max", bound, 0))
    return combine("mul", [*sizes, combine("mul", [1, *(size for size in type.shape if size is not None)])])

"""Places the temporaries in the scratch buffer. Two share their room if no step lies in both their lifetimes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from spvbin.abi.integers import IntegerExpr, apply, ceildiv, combine
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import dtype_of, scalar_of, scalar_slots, size_bytes
from spvbin.compiler.ir.accessors import parameters_of
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import BUFFER_UNIT_BYTES
from spvbin.compiler.passes.outline.steps import HostFunction, HostLaunch, HostStep, launches_in
from spvbin.errors import SpvbinError, located

_MAX_SIZES = 4
"""How many different dynamic sizes may share one room. Every kernel that uses a later room computes their maximum."""


class ScratchPlan(NamedTuple):
    """All is counted in units of `BUFFER_UNIT_BYTES`."""

    starts: Mapping[Value, IntegerExpr]
    sizes: Mapping[Value, IntegerExpr]
    total: IntegerExpr


class _Room:
    def __init__(self) -> None:
        self.tenants: list[Value] = []
        self.fixed = 0
        """The greatest of the static sizes."""
        self.dynamic: dict[IntegerExpr, None] = {}

    @property
    def size(self) -> IntegerExpr:
        return combine("max", [*self.dynamic, self.fixed] if self.fixed or not self.dynamic else [*self.dynamic])

    def cost(self, size: IntegerExpr) -> tuple[int, int] | None:
        """Lower is better. A room of static size stays so, which keeps its place a constant."""
        if isinstance(size, int):
            return None if self.dynamic else (size > self.fixed, abs(self.fixed - size))
        if size in self.dynamic:
            return 0, len(self.dynamic)
        return (1, len(self.dynamic)) if 0 < len(self.dynamic) < _MAX_SIZES else None

    def take(self, temporary: Value, size: IntegerExpr) -> None:
        self.tenants.append(temporary)
        if isinstance(size, int):
            self.fixed = max(self.fixed, size)
        else:
            self.dynamic[size] = None


def plan_scratch(host: HostFunction) -> ScratchPlan:
    lifetimes = _lifetimes(host)
    sizes = {temporary: _units(temporary, host) for temporary in lifetimes}
    flags = {flag for launch in launches_in(host.steps) for flag in launch.scope.flags}
    rooms: list[_Room] = []
    free: list[_Room] = []
    leaving: defaultdict[int, list[_Room]] = defaultdict(list)
    now = 0
    for temporary, (first, last) in sorted(lifetimes.items(), key=lambda item: item[1][0]):
        free += [room for step in range(now, first) for room in leaving.pop(step, ())]
        now, size = first, sizes[temporary]
        # The host reads a flag whenever it likes, so a flag has its room to itself.
        costs = {room: cost for room in free if temporary not in flags and (cost := room.cost(size)) is not None}
        if costs:
            free.remove(room := min(costs, key=costs.__getitem__))
        else:
            rooms.append(room := _Room())
        room.take(temporary, size)
        if temporary not in flags:
            leaving[last].append(room)
    return _laid_out(sorted(rooms, key=lambda room: (bool(room.dynamic), flags.isdisjoint(room.tenants))), sizes)


def _laid_out(rooms: Iterable[_Room], sizes: Mapping[Value, IntegerExpr]) -> ScratchPlan:
    starts: dict[Value, IntegerExpr] = {}
    fixed, dynamic = 0, Counter[IntegerExpr]()

    def end() -> IntegerExpr:
        return combine("add", [*(apply("mul", size, count) for size, count in dynamic.items()), fixed])

    for room in rooms:
        starts |= dict.fromkeys(room.tenants, end())
        if room.dynamic:
            dynamic[room.size] += 1
        else:
            fixed += room.fixed
    return ScratchPlan(starts, sizes, end() if fixed else apply("max", end(), 1))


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


def _units(temporary: Value, host: HostFunction) -> IntegerExpr:
    type, allocation = temporary.typed(MemRefType), host.sources[temporary][1]
    with located(allocation.location):
        dtype_of(type.element)
        scalars = apply("mul", _element_count(allocation, type, host), scalar_slots(type.element))
        if isinstance(scalars, int) and scalars >= 2**31:
            raise SpvbinError(f"{type} is too large for an index of 32 bits")
    units = ceildiv(scalars, BUFFER_UNIT_BYTES // size_bytes(scalar_of(type.element)))
    # The size of what is never made may be anything, as it is after `if n < 1000`.
    return units if isinstance(units, int) else apply("select", host.allocations[temporary].is_reached, units, 0)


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
        sizes.append(bound if value.made_by("memref.dim") and host.integers.knows(value) else apply("max", bound, 0))
    return combine("mul", [*sizes, combine("mul", [1, *(size for size in type.shape if size is not None)])])

"""Places the temporaries in the scratch buffer. Two share their room if no step lies in both their lifetimes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from spvbin.abi.integers import Applied, IntegerExpr, apply, ceildiv, combine, evaluate
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import dtype_of, scalar_of, scalar_slots, size_bytes
from spvbin.compiler.ir.accessors import parameters_of
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import BUFFER_UNIT_BYTES
from spvbin.compiler.passes.outline.steps import HostFunction, HostLaunch, HostStep, launches_in
from spvbin.compiler.signature import quantities_of
from spvbin.errors import SpvbinError, located

_MAX_BASES = 4
"""How many unlike sizes may share a room. Each kernel that uses a later room computes their maximum."""
_MAX_MARGIN = 256
"""A size that is another one plus or less at most this is rounded up, so that it is like more of the others."""
_TYPICAL = 1024
"""What every quantity is taken to be, to compare two sizes."""
_MAX_WASTE = 8
"""A temporary leaves a room that is this many times too large to one that may need it."""


class ScratchPlan(NamedTuple):
    """Places and the total are in units of `BUFFER_UNIT_BYTES`."""

    starts: Mapping[Value, IntegerExpr]
    total: IntegerExpr


class _Size(NamedTuple):
    """`factor` times `base` units. Sizes with one base add up to one term, which keeps the places simple."""

    base: IntegerExpr
    factor: int
    typical: int


class _Room:
    def __init__(self, is_static: bool) -> None:
        self.is_static = is_static
        """It stays so, which keeps the places of all such rooms constants."""
        self.tenants: list[Value] = []
        self._factors: dict[IntegerExpr, int] = {}
        self._typical = 0

    @property
    def size(self) -> tuple[IntegerExpr, int]:
        """Its base and its factor."""
        if len(self._factors) == 1:
            return next(iter(self._factors.items()))
        return combine("max", [apply("mul", *size) for size in self._factors.items()]), 1

    def misfit(self, size: _Size) -> int | None:
        """How badly it suits a temporary, or None if it does not at all."""
        if self._factors.get(size.base) == size.factor and size.typical == self._typical:
            return -1
        has_place = size.base in self._factors or len(self._factors) < _MAX_BASES
        if not has_place or self.is_static != (size.base == 1) or self._typical > size.typical * _MAX_WASTE:
            return None
        return abs(self._typical - size.typical)

    def take(self, temporary: Value, size: _Size) -> None:
        self.tenants.append(temporary)
        self._factors[size.base] = max(self._factors.get(size.base, 0), size.factor)
        self._typical = max(self._typical, size.typical)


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
            rooms.append(room := _Room(size.base == 1))
        room.take(temporary, size)
        if temporary not in flags:
            leaving[last].append(room)
    return _laid_out(sorted(rooms, key=lambda room: (not room.is_static, flags.isdisjoint(room.tenants))))


def _laid_out(rooms: Iterable[_Room]) -> ScratchPlan:
    starts: dict[Value, IntegerExpr] = {}
    static, dynamic = 0, Counter[IntegerExpr]()

    def end() -> IntegerExpr:
        return combine("add", [*(apply("mul", *size) for size in dynamic.items()), static])

    for room in rooms:
        starts |= dict.fromkeys(room.tenants, end())
        base, factor = room.size
        if room.is_static:
            static += factor
        else:
            dynamic[base] += factor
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
        factors = [*_element_factors(allocation, type, host), scalar_slots(type.element)]
        if (static := prod(one for one in factors if isinstance(one, int))) >= 2**31:
            raise SpvbinError(f"{type} is too large for an index of 32 bits")
    per_unit = BUFFER_UNIT_BYTES // size_bytes(scalar_of(type.element))
    base = combine("mul", [1, *sorted((one for one in factors if not isinstance(one, int)), key=repr)])
    if base == 1 or static % per_unit == 0 or static > 8 * per_unit:
        factor = -(-static // per_unit)
    else:
        base, factor = ceildiv(base, per_unit), static
    # The size of what is never made may be anything, as it is after `if n < 1000`.
    needed = 1 if base == 1 else apply("select", host.allocations[temporary].is_reached, base, 0)
    return _Size(needed, factor, evaluate(base, typical) * factor)


def _element_factors(allocation: Operation, type: MemRefType, host: HostFunction) -> Iterator[IntegerExpr]:
    """Numbers that are not negative, and whose product is enough elements."""
    if type.strided or type.maps:
        numbers = [constant_of(value) for value in parameters_of(allocation)]
        if None in numbers or (footprint := type.footprint(numbers)).start < 0:
            raise SpvbinError("a temporary with a layout needs constant sizes, and must start where its memory does")
        yield footprint.stop
        return
    yield from (size for size in type.shape if size is not None)
    for value in allocation.groups[0]:
        if (bound := host.integers.upper_bound(value)) is None:
            raise SpvbinError(
                "the host makes room for this memory before anything runs, so its sizes need a bound that follows "
                "from the arguments' sizes and integers"
            )
        yield from _rounded_factors(bound, host.integers.sizes)


def _rounded_factors(length: IntegerExpr, sizes: Collection[IntegerExpr]) -> list[IntegerExpr]:
    """`sizes` are known not to be negative."""
    match length:
        case Applied("max", (inner, 0)):
            return _rounded_factors(inner, sizes)
        case Applied("mul", (inner, int(factor))) if factor > 0:
            return [*_rounded_factors(inner, sizes), factor]
        case Applied("sub", (inner, int(margin))) if 0 < margin <= _MAX_MARGIN and inner in sizes:
            return [inner]
        case Applied("add", (inner, int(margin))) if 0 < margin <= _MAX_MARGIN and inner in sizes:
            return [apply("add", inner, 1 << (margin - 1).bit_length())]
    return [length if length in sizes else apply("max", length, 0)]

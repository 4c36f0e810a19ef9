"""Chooses how a band meets the hardware: the order of its axes, the tile of one invocation, the workgroup."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations, takewhile
from math import inf, prod
from typing import NamedTuple

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import ScalarType, size_bytes
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop, trip_count
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import ATOMICS
from spvbin.compiler.ir.indexing import values_in
from spvbin.compiler.passes.tile.band import Band
from spvbin.compiler.passes.tile.elements import LANES
from spvbin.compiler.passes.tile.references import Reference, by_contiguity, references, window_counters

WORKGROUP_INVOCATIONS = 128
"""The most that every Vulkan device allows."""

_MAX_LANE_OPERATIONS = 4096
"""Bounds the code of a tile: the operations of one point, times the points."""

_BRANCH_COST = 32
"""A branch may have to be written out for each lane."""

_MANY_POINTS = 2**22
"""From here on, even tiles of 64 points leave enough invocations to fill a GPU."""

_ENOUGH_GROUPS = 1024

_FEW_POINTS = 2**14
"""If so few each run a long loop, tiles would leave most of a GPU idle."""

_LONG_LOOP = 256
_LONG_AXIS = 512


class Pattern(NamedTuple):
    """The choices that suit one way of using memory. `scripts/bench_kernels.py` measures them."""

    tile: tuple[int, int]
    """Along the first and second axes."""
    workgroup: tuple[int, ...]
    """With one number, all the axes share the x dimension."""
    untiled: Pattern | None = None
    """What serves instead without vectorizing."""
    unaligned: Pattern | None = None
    """Likewise without vec4 accesses, where neighbouring invocations do better on neighbouring elements."""
    wide: Pattern | None = None
    """Likewise for very many points, each with little to keep in registers."""
    narrow: Pattern | None = None
    """Likewise where every element is a byte."""


STREAMING = Pattern((LANES, 1), (128,), narrow=Pattern((2 * LANES, 1), (128,)))
FILTERING = Pattern((LANES, 4), (32, 4))
TRANSPOSING = Pattern((LANES, LANES), (4, 16), untiled=Pattern((1, 1), (8, 16)), unaligned=Pattern((1, 8), (32, 4)))
OVERLAPPING = Pattern((LANES, 2), (32, 4), untiled=Pattern((1, 1), (128,)), unaligned=Pattern((1, 8), (128, 1)))
REUSING = Pattern((LANES, 8), (16, 4), wide=Pattern((LANES, 16), (16, 4)))
WALKING = Pattern((1, 1), (32,))
BROADCASTING = Pattern((LANES, 1), (32,), untiled=WALKING)
IRREGULAR = Pattern((1, 1), (128,))


class Tiling(NamedTuple):
    order: tuple[int, ...]
    """The axes, from the one that neighbouring invocations differ in."""
    sizes: tuple[int, ...]
    """For each axis, how many points a tile has along it."""
    aligned: frozenset[int]
    """The axes along which tiles start at multiples of four."""
    rank: int
    """How many dimensions of the grid are used."""
    workgroup_size: tuple[int, ...]

    @property
    def dimensions(self) -> list[Sequence[int]]:
        """The axes of each dimension of the grid. The last takes all that are left."""
        return [*([axis] for axis in self.order[: self.rank - 1]), self.order[self.rank - 1 :]]


def choose_tiling(band: Band, facts: Facts, vectorize: bool, workgroup_size: tuple[int, ...] | None) -> Tiling:
    everything, indices = list(references(band.body, facts)), band.body.arguments
    deepest = max((reference.depth for reference in everything), default=0)
    hot = [reference for reference in everything if reference.depth == deepest]
    order = by_contiguity(band.body, facts)
    pattern, second = _classify(hot, [indices[axis] for axis in order])
    if pattern is STREAMING and window_counters(band.body, facts):
        pattern = FILTERING
    order.insert(1, order.pop(second))
    computed = varying(band.body, [indices[order[0]]]).difference(indices)
    scatters = any(r.writes and not computed.isdisjoint(values_in(*r.coordinates)) for r in hot)
    updates = [reference for reference in hot if reference.op.name in ATOMICS]
    if scatters or (all(r.is_buffer for r in updates) and any(r.runs_along(indices[order[0]]) for r in updates)):
        pattern = IRREGULAR  # A tile would only pull apart the stores of neighbouring invocations.
    elif band.points <= _FEW_POINTS and any(map(_is_long_loop, band.body.walk())):
        pattern = WALKING
    elif pattern.untiled and (not vectorize or (pattern is BROADCASTING and not _gains_by_sharing(band, hot, facts))):
        pattern = pattern.untiled
    elif pattern.unaligned and not all(r.has_aligned_rows for r in hot):
        pattern = pattern.unaligned
    elif pattern.narrow and all(size_bytes(r.memref.typed(MemRefType).element) == 1 for r in hot):
        pattern = pattern.narrow
    elif pattern.wide and _MANY_POINTS <= band.points < inf and _carried_bytes(band) <= 4:
        pattern = pattern.wide
    tile = _streaming_tile(band, order, bool(deepest)) if pattern is STREAMING else pattern.tile
    sizes = _fit_tile(band, order, tile if vectorize else (1, 1))
    aligned = {a for a in order if sizes[a] % LANES == 0 and any(r.runs_along(indices[a]) for r in everything)}
    tiles = [inf if (extent := band.axes[axis].extent) is None else extent / sizes[axis] for axis in order]
    fitted = _fit_workgroup(pattern, tiles, band.points)
    shape = workgroup_size or fitted
    rank = min(len(order), 3) if len(fitted) > 1 or prod(shape[1:]) > 1 else 1
    return Tiling(tuple(order), sizes, frozenset(aligned), rank, (*shape, 1, 1)[:3])


def _classify(hot: Sequence[Reference], indices: Sequence[Value]) -> tuple[Pattern, int]:
    """The pattern of the innermost accesses, and which of `indices` it wants as the second axis."""
    first, reads = indices[0], [reference for reference in hot if not reference.writes][:32]
    streams = any(reference.is_buffer and reference.runs_along(first) for reference in hot)
    for at, other in enumerate(indices[1:], 1):
        if {(True, False), (False, True)} <= {(r.follows(first), r.follows(other)) for r in reads if r.depth}:
            return REUSING, at
    for at, other in enumerate(indices[1:], 1):
        if streams and any(r.is_buffer and r.runs_along(other) and r.follows(first) for r in hot):
            return TRANSPOSING, at
        if streams and any(one.shift_from(another, other) for one, another in permutations(reads, 2)):
            return OVERLAPPING, at
    if streams or not any(reference.depth for reference in hot):
        pattern = STREAMING if streams else IRREGULAR
    else:
        pattern = WALKING if any(reference.writes or reference.follows(first) for reference in hot) else BROADCASTING
    return pattern, min(1, len(indices) - 1)


def _gains_by_sharing(band: Band, reads: Sequence[Reference], facts: Facts) -> bool:
    """Whether the reads that all points repeat are what takes the time, and tiles would still fill a GPU."""
    loops = [op for op in band.body.walk() if op.name == "scf.for"]
    names = (op.name for op in {op for loop in loops for op in loop.walk()})
    if sum(name.startswith("math.") and not name.startswith("math.abs") for name in names) >= len(reads):
        return False
    if band.points < inf or len(band.axes) > 1:
        return band.points >= _FEW_POINTS * LANES
    # An unknown number of points is probably small if each visits all the others.
    ends = values_in(*(facts.unwrapped(ForLoop.of(loop).upper) for loop in loops))
    return {*values_in(band.axes[0].upper), *band.body.arguments}.isdisjoint(ends)


def _streaming_tile(band: Band, order: Sequence[int], has_loops: bool) -> Sequence[int]:
    """The points that fill no tile take another pass over their lines, so a short odd axis gets none.

    Beside loops, that pass would wait for memory as long as all the tiles do.
    """
    extents = [band.axes[axis].extent or LANES for axis in order]
    if has_loops:
        return [1 if extents[0] % LANES else LANES]
    ragged = takewhile(lambda extent: extent % LANES and extent < _LONG_AXIS, extents)
    return [*(1 for _ in ragged), LANES]


def _fit_tile(band: Band, order: Sequence[int], wanted: Sequence[int]) -> tuple[int, ...]:
    sizes = [1] * len(order)
    branches = sum(op.name == "scf.if" for op in band.body.walk())
    room = _MAX_LANE_OPERATIONS // (sum(1 for _ in band.body.walk()) + _BRANCH_COST * branches)
    for axis, size in zip(order, wanted, strict=False):
        extent = band.axes[axis].extent
        while size > 1 and (size > room or (extent is not None and size > extent)):
            size = size // 2 if axis != order[0] or size > LANES else 1
        sizes[axis], room = size, room // size
    return tuple(sizes)


def _carried_bytes(band: Band) -> int:
    """The most that a sequential loop keeps in registers for one point."""
    loops = ([r.type for r in op.results] for op in band.body.walk() if op.name == "scf.for")
    return max((sum(size_bytes(t) for t in types if isinstance(t, ScalarType)) for types in loops), default=0)


def _is_long_loop(op: Operation) -> bool:
    return op.name == "scf.for" and (trip_count(op) or _LONG_LOOP) >= _LONG_LOOP


def _fit_workgroup(pattern: Pattern, tiles: Sequence[float], points: float) -> tuple[int, ...]:
    """`tiles` are those along each axis, in their order."""
    shape = pattern.workgroup
    if len(shape) == 2 and len(tiles) > 2 and tiles[0] * tiles[1] < prod(shape):
        return (WORKGROUP_INVOCATIONS,)  # Two axes cannot fill it, as in a batch of small matrices.
    # Trade width for height where the first axis is too short to fill it.
    while len(shape) == 2 and shape[0] > 1 and shape[0] // 2 >= tiles[0]:
        shape = shape[0] // 2, shape[1] * 2
    # Few long walks go faster in small groups, which reach more of the device.
    while pattern is WALKING and shape[0] > 8 and points < shape[0] * _ENOUGH_GROUPS:
        shape = (shape[0] // 2,)
    return shape

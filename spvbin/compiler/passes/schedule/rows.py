"""The layout that gives each point to a team: a workgroup, or a part of one where rows are short.

    band (%i) {                                     for each team's point %i {
      %sum = scf.for %j { ... %a[%i, %j] }    ->      %sum = the team's total, each lane reading four neighbours
      scf.for %j { %b[%i, %j] = ... %sum }            the team's stores
    }                                               }

It suits a body whose loops walk along rows, where one invocation for each point would read far from its neighbours.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from math import prod
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.kernel import MAX_GROUPS
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX, size_bytes
from spvbin.compiler.analysis.accesses import Memories, is_private
from spvbin.compiler.analysis.facts import FAR_BOUND, Facts
from spvbin.compiler.analysis.nests import is_heavy
from spvbin.compiler.analysis.uniformity import controls, varying
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.effects import ALLOCATIONS, ATOMICS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import compute
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.options import Options
from spvbin.compiler.passes.arithmetic.teams import Exchange, Team
from spvbin.compiler.passes.reductions.promotion import with_carried_accumulators
from spvbin.compiler.passes.reductions.sharing import SharedLoop, crosses_rows, walks_own_rows
from spvbin.compiler.passes.schedule.cost import Lengths
from spvbin.compiler.passes.schedule.phases import PhaseEmitter, Phases
from spvbin.compiler.passes.schedule.temporaries import takes_elements
from spvbin.compiler.passes.tile.band import Band, holder_of, paste
from spvbin.compiler.passes.tile.distribution import Side, Workers, distribute, is_first_group, local_workers
from spvbin.compiler.passes.tile.elements import LANES
from spvbin.compiler.passes.tile.layout import Layout
from spvbin.compiler.passes.tile.tiling import WORKGROUP_INVOCATIONS

_NARROWEST = 8
"""So many lanes read a whole cache line at once."""
_WIDEST = 256
_ELEMENTS_PER_LANE = 32
_LEAST_PER_LANE = _ELEMENTS_PER_LANE // 2
_ENOUGH_INVOCATIONS = 2**15
_BYTES_PER_LANE = 32
"""With more of a row in workgroup memory for each invocation, too few of them fit the device at once."""


class _Plan(NamedTuple):
    phases: Phases
    size: tuple[int, ...]
    width: int | Sequence[AffineExpr]
    """The lanes of a team, or else the lengths of the rows, from which the kernel chooses that."""
    point: Sequence[Value]
    slot: Value
    """Stands for the team's number in its workgroup."""


def shares_rows(band: Band, memories: Memories, options: Options) -> bool:
    return _plan(band, memories, options) is not None


def team_per_point(band: Band, memories: Memories, options: Options) -> Layout | None:
    if not (plan := _plan(band, memories, options)):
        return None
    # Neighbouring teams take points along one axis: the last of the longest.
    extents = [MAX_GROUPS if axis.extent is None else axis.extent for axis in band.axes]
    order = sorted(range(len(extents)), key=extents.__getitem__)[::-1]
    teams = prod(plan.size) // plan.width if isinstance(plan.width, int) else 1
    packed, *others = (band.axes[at].busy or band.axes[at].upper - band.axes[at].lower for at in order)
    lanes = plan.width if isinstance(plan.width, int) else f"up to {prod(plan.size)}"
    note = f"{lanes} invocations for each point, which share its loops"
    groups = [prod(others, start=packed.ceildiv(teams))]
    return Layout(plan.size, groups, note, lambda emit: _emit(emit, band, plan, order, options))


def _plan(band: Band, memories: Memories, options: Options) -> _Plan | None:
    facts = memories.facts
    if not any(op.name == "scf.for" and is_heavy(op) and walks_own_rows(op, band, facts) for op in band.body.walk()):
        return None
    band = with_carried_accumulators(band, memories)
    rows = [op for op in band.body.operations if op.name in ALLOCATIONS and is_private(op.result)]
    if not all(_can_move(row.result, band.body) for row in rows):
        return None
    mover = _RowMover(band.body, rows, memories)
    if rows:
        band = band.with_body(mover.run().body, facts)
    phases = Phases(band.body.operations[:-1], memories, by_rows=True)
    loops = [loop for loop in phases.shared.values() if isinstance(loop, SharedLoop)]
    if not phases.worthwhile or phases.serial or not _mostly_walk_rows(loops, band, facts):
        return None

    local = defined_in(band.body.operations).union(band.body.arguments)
    bounds = [facts.upper_bound(loop.length(facts), lambda value: value not in local) for loop in loops]
    lengths = [bound for bound in bounds if bound is not None and (bound.constant or 0) < FAR_BOUND]
    constants = [length.offset for length in lengths if length.constant is not None]
    is_static = len(constants) == len(lengths)
    # The cache makes up for one invocation that reads a short row alone, but not for one that writes it.
    only_reads = not any(memories.touched(loop.loop)[1] for loop in loops)
    if len(constants) == len(loops) and max(constants) < _NARROWEST * (LANES if only_reads else 2):
        return None
    device, exchanged = options.device, max(phases.exchange_bytes, 1)
    most = min(_WIDEST, device.invocations, device.workgroup_size[0], device.workgroup_bytes // exchanged)
    widest = _power_of_two(max(most, 1))
    width = _width(max(constants, default=0), band.points, widest) if is_static else widest
    width = min(max(width, _power_of_two(max(mover.bytes // _BYTES_PER_LANE, 1))), widest)
    size = options.workgroup_size or (max(width, min(WORKGROUP_INVOCATIONS, widest)), 1, 1)
    count = prod(size)
    room = (device.workgroup_bytes - count * exchanged) // max(mover.bytes, 1)
    if room < 1:
        return None
    if count.bit_count() > 1 or not _can_pack(band, phases, loops) or (rows and not is_static):
        width = count
    elif not is_static:
        return _Plan(phases, size, lengths, band.body.arguments, mover.slot)
    width = min(max(width, count // _power_of_two(room)), count)
    for row in (op.result for op in band.body.operations if op.name in ALLOCATIONS and rows):
        type = row.typed(MemRefType)
        row.type = MemRefType((count // width, *type.shape[1:]), type.element, memory_space=type.memory_space)
    return _Plan(phases, size, width, band.body.arguments, mover.slot)


def _mostly_walk_rows(loops: Sequence[SharedLoop], band: Band, facts: Facts) -> bool:
    trips = Lengths(facts).trips
    along = sum(trips(one.loop) for one in loops if walks_own_rows(one.loop, band, facts))
    return along > sum(trips(one.loop) for one in loops if crosses_rows(one.loop, band, facts))


def _power_of_two(limit: int) -> int:
    return 1 << limit.bit_length() - 1


def _width(length: int, points: float, widest: int) -> int:
    width = _NARROWEST
    while width < widest:
        is_idle = points * width < _ENOUGH_INVOCATIONS and 2 * width * LANES <= length
        if width * _ELEMENTS_PER_LANE >= length and not is_idle:
            break
        width *= 2
    return width


def _can_pack(band: Band, phases: Phases, loops: Sequence[SharedLoop]) -> bool:
    """Whether teams at different points come to the same barriers."""
    own = (result for op in band.body.walk() if op.name in ALLOCATIONS | ATOMICS for result in op.results)
    differs = varying(band.body, [*band.body.arguments, *own])
    around_barriers = [*phases.holders, *(loop.loop for loop in loops if loop.is_scan)]
    return all(differs.isdisjoint(controls(op)) for op in around_barriers)


def _can_move(row: Value, body: Block) -> bool:
    users = (op for op in body.walk() if row in op.operands)
    return None not in row.typed(MemRefType).shape and takes_elements(users)


class _RowMover(Rewriter):
    """Puts a point's private memory into workgroup memory, whose first index is the team."""

    def __init__(self, body: Block, rows: Sequence[Operation], memories: Memories) -> None:
        super().__init__(holder_of(body))
        self.rows, self.memories, self.slot = {row.result for row in rows}, memories, Value(INDEX)
        types = (row.typed(MemRefType) for row in self.rows)
        self.bytes = sum(prod(filter(None, type.shape)) * size_bytes(type.element) for type in types)

    def rewrite(self, op: Operation) -> Replacement:
        if not self.rows.isdisjoint(op.results):
            type = op.result.typed(MemRefType)
            shared = MemRefType((1, *type.shape), type.element, memory_space=Space.WORKGROUP.value)
            return self.memories.allocate(self, shared)
        copy = self.copy(op)
        for at in (at for at, operand in enumerate(op.operands) if operand in self.rows):
            copy.operands.insert(at + 1, self.slot)
        return copy.results


def _emit(emit: Emitter, band: Band, plan: _Plan, order: Sequence[int], options: Options) -> None:
    count, (workers,) = prod(plan.size), local_workers(emit, plan.size, 1)
    width, shift = _choose_width(emit, plan.width, count)
    team = Team(emit, Exchange(emit.block), workers.number, count, width)
    teams = emit.constant(1) if plan.width == count else emit.arith("shrui", emit.constant(count), shift)
    slot = emit.constant(0) if plan.width == count else emit.arith("shrui", workers.number, shift)
    lowers = [compute(emit, axis.lower) for axis in band.axes]
    uppers = [emit.arith("maxsi", compute(emit, axis.upper), at) for axis, at in zip(band.axes, lowers, strict=True)]
    extents = [emit.arith("subi", upper, lower) for upper, lower in zip(uppers, lowers, strict=True)]
    packed, extent = order[0], band.axes[order[0]].extent
    is_full = isinstance(plan.width, int) and (plan.width == count or (extent or 1) % (count // plan.width) == 0)
    sides: list[Side] = [(extent, lambda number: number) for extent in extents]
    sides[packed] = emit.arith("ceildivui", extents[packed], teams), lambda turn: emit.arith("muli", turn, teams)

    def task(numbers: Sequence[Value]) -> None:
        numbers = [*numbers]
        own = emit.arith("addi", numbers[packed], slot)
        if not is_full:  # A team past the end goes through the motions at the first team's point.
            team.active = emit.cmpi("ult", own, extents[packed])
        numbers[packed] = emit.select(team.active, own, numbers[packed])
        with emit.inside(Block([*plan.point, plan.slot])) as body:
            phases = PhaseEmitter(team, plan.phases, vectorize=options.vectorize)
            phases.run(plan.phases.operations)
            if any(op.name in ALLOCATIONS for op in plan.phases.operations):
                phases.synchronize()
            emit.op("scf.yield")
        point = [emit.arith("addi", *pair) for pair in zip(lowers, numbers, strict=True)]
        paste(emit, body, [*point, emit.select(team.active, slot, 0)])

    group, groups = (emit.value(f"gpu.{name}", [], INDEX, dimension="x") for name in ("block_id", "grid_dim"))
    emit.if_(is_first_group(emit, (1, 2)), lambda: distribute(emit, sides, [order], [Workers(group, groups)], task))


def _choose_width(emit: Emitter, width: int | Sequence[AffineExpr], count: int) -> tuple[Value, Value]:
    """A team's lanes, and their logarithm."""
    if isinstance(width, int):
        return emit.constant(width), emit.constant(width.bit_length() - 1)
    longest = reduce(
        partial(emit.arith, "maxsi"), (compute(emit, one) for one in width), emit.constant(_LEAST_PER_LANE)
    )
    lanes = emit.arith("minsi", emit.arith("divui", longest, _LEAST_PER_LANE), count)
    shift = emit.arith("subi", emit.constant(INDEX.width - 1), emit.value("math.ctlz", [lanes]))
    return emit.arith("shli", emit.constant(1), shift), shift

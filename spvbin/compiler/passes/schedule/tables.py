"""The layout that gives each workgroup its own copy of the small tables that a band updates atomically.

    band (%i) {                                  fill %local with zeros;  gpu.barrier
      memref.atomic_rmw %counts[%k]      ->      band (%i) { memref.atomic_rmw %local[%k] }   // in another layout
    }                                            gpu.barrier;  add what is not zero in %local to %counts

Where a table's size is dynamic, each update tests whether it fits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import inf, prod
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr
from spvbin.abi.limits import DeviceLimits
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX, size_bytes
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.dependence import COMMUTING
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.nests import is_heavy, iterations
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.combining import neutral
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in, used_in
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.indexing import as_expr, compute
from spvbin.compiler.ir.private import PARALLEL, UNORDERED
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.terms import Term
from spvbin.compiler.options import Options
from spvbin.compiler.passes.schedule.rows import team_per_point
from spvbin.compiler.passes.tile.band import Axis, Band, holder_of, paste
from spvbin.compiler.passes.tile.distribution import local_workers
from spvbin.compiler.passes.tile.layout import Layout
from spvbin.compiler.passes.tile.references import by_contiguity, references

_DYNAMIC_BYTES = 16384
"""More would keep workgroups off the device even where the tables turn out small."""
_OTHER_BYTES = 4096
"""The workgroup memory that is left to the other layout."""
_RUN = 2**14
"""How many points a workgroup takes, where they have no loops."""
_SHORTEST_RUN = 1024
_SMALL_TABLE_BYTES = 8192
"""Rows go straight to a larger table: it has enough lines to spread them, and its copies would crowd the device."""
_MOST_GROUPS = 1024
_UPDATES_PER_ELEMENT = 4


class _LocalTable(NamedTuple):
    whole: Value
    kind: str
    local: Value
    sizes: Sequence[Value]
    fits: Value


def with_local_tables(
    band: Band, memories: Memories, options: Options, choose: Callable[[Band, Memories, Options], Layout]
) -> Layout | None:
    setup, tables = Emitter(band.body.terminator.location), dict[Value, _LocalTable]()
    updated, room = _updated_tables(band, memories), options.device.workgroup_bytes - _OTHER_BYTES
    updates = band.points * max(sum(map(iterations, band.body.operations)), 1)
    by_rows = _updated_by_rows(band, memories.facts)
    for position, (whole, kind) in enumerate(updated.items()):
        type = whole.typed(MemRefType)
        unit = size_bytes(type.element)
        share = min(room // (len(updated) - position), _DYNAMIC_BYTES) // unit
        length = share if None in type.shape else prod(size or 0 for size in type.shape)
        is_large = None not in type.shape and length * unit > _SMALL_TABLE_BYTES
        if is_large and whole in by_rows and not _lacks_addition(kind, unit * 8, options.device):
            continue
        if 0 < length * unit <= room and (None in type.shape or length * _UPDATES_PER_ELEMENT <= updates):
            tables[whole] = _allocate(setup, whole, kind, length, memories)
            room -= length * unit
    if not tables:
        return None
    memories.facts.read(setup.block.operations)
    axis = None if by_rows else _axis_of_runs(band, memories.facts)
    band = band.with_body(_Redirector(band, tables).run().body, memories.facts)
    options = options._replace(device=options.device._replace(workgroup_bytes=room + _OTHER_BYTES))
    is_flat = not any(map(is_heavy, band.body.operations))
    runs = _in_runs(band, axis, setup, memories.facts) if is_flat and axis is not None else None
    layout = (runs and team_per_point(runs, memories, options)) or choose(band, memories, options)

    def emit(into: Emitter) -> None:
        into.block.operations += setup.block.operations
        for table in tables.values():
            _for_elements(into, table, layout.workgroup_size, partial(_clear, into, table))
        into.op("gpu.barrier")
        layout.emit(into)
        into.op("gpu.barrier")
        for table in tables.values():
            _for_elements(into, table, layout.workgroup_size, partial(_flush, into, table, options.device))

    groups = _count_groups(band, layout, is_flat)
    return layout._replace(groups=[groups], note=f"{layout.note}; small tables in workgroup memory", emit=emit)


def _count_groups(band: Band, layout: Layout, is_flat: bool) -> AffineExpr:
    """Each workgroup should do much more than clear its tables and add them up."""
    if is_flat:
        return prod((axis.upper - axis.lower for axis in band.axes), start=AffineExpr.of(1)).ceildiv(_RUN)
    wanted = prod(layout.groups, start=AffineExpr.of(1)).constant
    return AffineExpr.of(min(wanted or _MOST_GROUPS, _MOST_GROUPS))


def _updated_by_rows(band: Band, facts: Facts) -> set[Value]:
    """The tables of which neighbouring points update neighbouring elements, as in `sums[label[i], j] += x[i, j]`."""
    updates = (one for one in references(band.body, facts) if one.op.name == "memref.atomic_rmw")
    return {one.memref for one in updates if any(map(one.runs_along, band.body.arguments))}


def _axis_of_runs(band: Band, facts: Facts) -> int | None:
    """The one along which the band reads, if it is long enough for a team."""
    at = by_contiguity(band.body, facts)[0]
    return at if (band.axes[at].extent or inf) >= _SHORTEST_RUN else None


def _in_runs(band: Band, at: int, setup: Emitter, facts: Facts) -> Band:
    """The band with a loop over a run of neighbouring points in place of each, which a team can read as vectors."""
    known = len(setup.block.operations)
    lower, upper, _, shift = band.axes[at]
    first, end = compute(setup, lower - shift), compute(setup, upper - shift)
    length = setup.arith("subi", setup.arith("maxsi", end, first), first)
    runs = setup.arith("ceildivui", length, _RUN)
    facts.read(setup.block.operations[known:])

    emit = Emitter(setup.location, Block(Value(INDEX, index.name) for index in band.body.arguments))
    point = list(emit.block.arguments)
    passed = emit.arith("muli", point[at], _RUN)

    def visit(number: Value) -> None:
        point[at] = emit.arith("addi", emit.arith("addi", compute(emit, lower), passed), number)
        paste(emit, band.body, point)

    trips = emit.arith("minui", emit.arith("subi", length, passed), _RUN)
    emit.for_(emit.constant(0), trips, emit.constant(1), [], visit, {PARALLEL: True})
    emit.op("scf.yield")
    axes = (*band.axes[:at], Axis(AffineExpr(), as_expr(runs)), *band.axes[at + 1 :])
    return Band(axes, emit.block).with_body(emit.block, facts)


def _updated_tables(band: Band, memories: Memories) -> dict[Value, str]:
    """The buffers that the band only updates, in one way and in any order, each with that kind."""
    operations = band.body.operations
    if all(op.name != "memref.atomic_rmw" for op in band.body.walk()):
        return {}
    local, used = defined_in(operations), used_in(operations)
    uses: defaultdict[Memory, set[tuple[Value, str] | None]] = defaultdict(set)
    busy: set[Memory] = set()
    for op, touched, *_ in memories.accesses(operations):
        use = None
        if op.name == "memref.atomic_rmw" and op.result not in used and len(touched) == 1:
            (memref, indices, _), kind = MemoryAccess.of(op), op["kind"]
            is_buffer = memref not in local and memref.typed(MemRefType).space is Space.BUFFER
            use = (memref, kind) if is_buffer and (kind in COMMUTING or UNORDERED in op.attributes) else None
            # What lowers a fixed element, such as the record of faults, seldom runs.
            busy |= touched if kind.startswith("add") or None in map(constant_of, indices) else set()
        for memory in touched:
            uses[memory].add(use)
    alike = (found.pop() for memory, found in uses.items() if len(found) == 1 and memory in busy - memories.private)
    return dict(use for use in alike if use and size_bytes(use[0].typed(MemRefType).element) >= 4)


def _allocate(emit: Emitter, whole: Value, kind: str, length: int, memories: Memories) -> _LocalTable:
    type = whole.typed(MemRefType)
    local = memories.allocate(emit, MemRefType((length,), type.element, memory_space=Space.WORKGROUP.value))
    sizes = [emit.dim(whole, axis) if size is None else emit.constant(size) for axis, size in enumerate(type.shape)]
    return _LocalTable(whole, kind, local, sizes, emit.cmpi("ule", _product(emit, sizes), length))


def _product(emit: Emitter, sizes: Sequence[Value]) -> Value:
    return reduce(partial(emit.arith, "muli"), sizes, emit.constant(1))


def _for_elements(emit: Emitter, table: _LocalTable, size: Sequence[int], task: Callable[[Value], None]) -> None:
    ((me, everyone),) = local_workers(emit, size, 1)
    emit.for_(me, emit.select(table.fits, _product(emit, table.sizes), 0), everyone, [], task)


def _neutral(emit: Emitter, table: _LocalTable) -> Value:
    element = table.local.typed(MemRefType).element
    return emit.constant(neutral(table.kind, element), element)


def _clear(emit: Emitter, table: _LocalTable, place: Value) -> None:
    emit.op("memref.store", [_neutral(emit, table), table.local, place])


def _flush(emit: Emitter, table: _LocalTable, device: DeviceLimits, place: Value) -> None:
    nothing = Term(emit, _neutral(emit, table))
    part = Term(emit, emit.value("memref.load", [table.local, place], nothing.scalar))
    indices: list[Value] = []
    for size in reversed(table.sizes[1:]):
        indices.insert(0, emit.arith("remui", place, size))
        place = emit.arith("divui", place, size)
    address = [table.whole, *[place, *indices][: len(table.sizes)]]

    def update() -> None:
        emit.value("memref.atomic_rmw", [part.value, *address], kind=table.kind, **{UNORDERED: True})

    if _lacks_addition(table.kind, part.width, device):
        _add_by_exchanges(part, nothing, address)
    else:
        emit.if_(_differ(part, nothing), update)


def _lacks_addition(kind: str, width: int, device: DeviceLimits) -> bool:
    return kind == "addf" and f"shaderBufferFloat{width}AtomicAdd" not in device.float_atomics


def _add_by_exchanges(part: Term, nothing: Term, address: Sequence[Value]) -> None:
    """Take the sum out, put it back with the part added, and go on with whatever another has put there meanwhile.

    Rivals thus merge their parts. With compare-and-swap, all but one of them would start again.
    """
    emit = part.emit

    def exchange(value: Value) -> Value:
        return emit.value("memref.atomic_rmw", [value, *address], kind="assign")

    def add(rest: Value) -> list[Value]:
        return [exchange(emit.arith("addf", rest, exchange(nothing.value)))]

    emit.while_([part.value], lambda rest: [_differ(Term(emit, rest), nothing), rest], add)


def _differ(one: Term, other: Term) -> Value:
    return (one.bits.compare("ne", other.bits) if one.is_float else one.compare("ne", other)).value


class _Redirector(Rewriter):
    def __init__(self, band: Band, tables: dict[Value, _LocalTable]) -> None:
        super().__init__(holder_of(band.body))
        self.tables = tables

    def rewrite(self, op: Operation) -> Replacement:
        if op.name != "memref.atomic_rmw" or not (table := self.tables.get(MemoryAccess.of(op).memref)):
            return self.copy(op).results
        term, _, *indices = self.operands(op)

        def locally() -> list[Value]:
            place = self.constant(0)
            for index, size in zip(indices, table.sizes, strict=True):
                place = self.arith("addi", self.arith("muli", place, size), index)
            return [self.value(op.name, [term, table.local, place], **op.attributes)]

        return self.if_(table.fits, locally, lambda: self.copy(op).results)

"""Takes apart a band whose inner loop combines what each row reads with what each column reads.

    band (%i, %j) {
      %0 = memref.load %bias[%j]                        initial
      %sum = scf.for %k iter_args(%s = %0) {
        %a = memref.load %x[%i, %k]                     the rows' operand
        %b = memref.load %w[%k, %j]                     the columns' operand
        scf.yield %s + %a * %b                          step
      }
      memref.store max(%sum, 0), %y[%i, %j]             final
    }

The step may be any arithmetic, as in min-plus products and distances. Rows, columns and steps may each be several
loops that are numbered as one, which makes a convolution a contraction too.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import permutations
from math import prod
from typing import NamedTuple

from spvbin.abi.types import ScalarType
from spvbin.compiler.analysis.accesses import Memories, Memory
from spvbin.compiler.analysis.uniformity import varying
from spvbin.compiler.ir.accessors import ForLoop, accessed_memref, trip_count
from spvbin.compiler.ir.core import Block, Operation, Value, leading_to, used_in
from spvbin.compiler.ir.effects import ALLOCATIONS, LOOPS, READS, is_pure
from spvbin.compiler.passes.tile.band import Axis, Band
from spvbin.compiler.passes.tile.guards import sink_guards
from spvbin.compiler.passes.tile.if_conversion import convert_branches
from spvbin.compiler.passes.tile.interior import Assumption, Order, interior
from spvbin.compiler.passes.tile.nested_sums import join_nested_sums
from spvbin.compiler.passes.tile.references import by_contiguity
from spvbin.compiler.passes.tile.registers import in_registers

_SHORT_LOOP = 16
"""The iterations of a loop that counts as part of the code around it."""

Group = tuple[int, ...]
"""Some dimensions of a contraction that are numbered as one, slowest first."""


class Operand(NamedTuple):
    """All that a step needs from its row alone, or from its column alone."""

    group: Group
    body: Block
    """Given every index, it yields the values."""


class Contraction(NamedTuple):
    """Its dimensions are the band's axes and then the inner loops. The blocks share operations: paste copies."""

    dimensions: tuple[Axis, ...]
    batch: Group
    rows: Operand
    columns: Operand
    steps: Group
    bounds: Block
    """Given a point, it yields the two ends of each inner loop, which are the same for all of a batch."""
    initial: Block
    """Given a point, it yields what the loops start with."""
    step: Block
    """Given every index, the values of both operands and what is carried, it yields what is carried on."""
    final: Block
    """Given a point and the results of its loops, it does all that can be seen of the point."""
    assumptions: Sequence[Assumption]
    """The blocks are right only where these hold, in terms of the band's own indices, and where no loop is empty."""
    guards: Sequence[Order] = ()
    """The blocks are right where one of these fails, too, but their loops are probably of no use there."""

    def size(self, group: Group) -> int | None:
        extents = [self.dimensions[at].extent for at in group]
        return None if None in extents else prod(max(extent or 0, 0) for extent in extents)


def find_contraction(band: Band, memories: Memories) -> Contraction | None:
    if len(band.axes) < 2 or not any(op.name == "scf.for" for op in band.body.walk()):
        return None
    attempts = (_take_apart(form, memories, assumptions) for form, assumptions in _forms(band, memories))
    found = next(filter(None, attempts), None)
    return (_without_assumptions(found, band, memories) or found) if found and found.assumptions else found


def _without_assumptions(found: Contraction, band: Band, memories: Memories) -> Contraction | None:
    """One that also serves for the tiles on a boundary, such as the diagonal of a triangle."""
    sunk = sink_guards(in_registers(band, band.body, memories), memories.facts)
    whole = sunk and _take_apart(sunk, memories, ())
    return whole._replace(guards=[one for one in found.assumptions if isinstance(one, Order)]) if whole else None


def _forms(band: Band, memories: Memories) -> Iterator[tuple[Band, Sequence[Assumption]]]:
    """The band as it is, and then without the branches and partial sums that may hide a contraction."""
    prepared = partial(in_registers, band, memories=memories, loops_run=True)
    yield (form := prepared(band.body)), ()
    # Fused nests of different lengths leave guards around the loop.
    body, assumptions = interior(band, set(band.body.arguments), memories.facts)
    if assumptions:
        yield (form := prepared(body)), assumptions
    if joined := join_nested_sums(form.body):
        yield (form := prepared(joined)), assumptions
    if converted := convert_branches(form.body, memories.facts):
        yield prepared(converted), assumptions


def _take_apart(band: Band, memories: Memories, assumptions: Sequence[Assumption]) -> Contraction | None:
    point, operations = band.body.arguments, band.body.operations
    if not (nest := _nest(band.body)):
        return None
    position, loops = operations.index(nest[0]), [ForLoop.of(op) for op in nest]
    before, after = operations[:position], operations[position + 1 :]
    inside = [op for loop in nest for op in loop.body.operations[:-1] if op not in nest]
    indices, carried = [*point, *(loop.counter for loop in loops)], loops[-1].carried
    flat = Block([], [*before, *inside])
    follows = [varying(flat, [index]) for index in indices]
    if not (groups := _find_groups(band, memories, inside, follows)):
        return None
    in_rows, in_columns = (set().union(*(follows[at] for at in group)) for group in groups)
    in_sums = varying(flat, [value for loop in loops for value in loop.carried])
    yielded = nest[-1].body.terminator.operands
    mixed = (in_rows & in_columns) | in_sums
    needed = used_in(op for op in _slice(flat, [], yielded).operations if not mixed.isdisjoint(op.results))
    left, right = (_in_order(needed.union(yielded) & (side - mixed)) for side in (in_rows, in_columns))
    ends = [end for loop in loops for end in (loop.lower, loop.upper)]
    exprs = list(map(memories.facts.unwrapped, ends))
    contraction = Contraction(
        (*band.axes, *map(Axis, exprs[::2], exprs[1::2])),
        tuple(at for at in range(len(point)) if at not in groups[0] + groups[1]),
        Operand(groups[0], _slice(flat, indices, left)),
        Operand(groups[1], _slice(flat, indices, right)),
        tuple(range(len(point), len(indices))),
        _slice(flat, point, ends),
        _slice(flat, point, loops[0].initial),
        _step(flat, indices, [*left, *right, *carried], yielded),
        Block([*point, *nest[0].results], [*before, *after]),
        assumptions,
    )
    is_box = in_rows.union(in_columns, in_sums, *follows[len(point) :]).isdisjoint(ends)
    is_plain = all(isinstance(value.type, ScalarType) for value in (*left, *right, *carried))
    reads_mixed = any(op.name in READS and op.result in mixed for op in contraction.step.walk())
    reads_mixed |= any(op.regions and not mixed.isdisjoint(op.results) and _reads([op], memories) for op in inside)
    uses_outer_sums = not used_in(inside).isdisjoint(value for loop in loops[:-1] for value in loop.carried)
    if not (left and right and is_box and is_plain) or reads_mixed or uses_outer_sums:
        return None
    return contraction if _may_reorder(contraction, before, inside, memories) else None


def _nest(body: Block) -> list[Operation]:
    """The one long loop of a body, and those in it that carry just its values."""
    nest = [op for op in body.operations if op.name == "scf.for" and op.results and not _is_short(op)]
    if len(nest) != 1:
        return []
    while len((outer := nest[-1].body).operations) > 1 and (inner := outer.operations[-2]).name == "scf.for":
        if list(ForLoop.of(inner).initial) != outer.arguments[1:] or inner.results != outer.terminator.operands:
            break
        nest.append(inner)
    return nest if all(op in nest or _is_short(op) for op in body.walk() if op.name in LOOPS) else []


def _is_short(loop: Operation) -> bool:
    return prod(trip_count(op) or _SHORT_LOOP for op in loop.walk() if op.name in LOOPS) < _SHORT_LOOP


def _find_groups(
    band: Band, memories: Memories, inside: Sequence[Operation], follows: Sequence[set[Value]]
) -> tuple[Group, Group] | None:
    """The axes of the rows and of the columns. The columns have the one that runs along the stores, if they can."""
    order = by_contiguity(band.body, memories.facts, outside_loops=True)
    reads = [op for op in inside if _reads([op], memories)]
    readers = {axis: {op for op in reads if not follows[axis].isdisjoint(op.results)} for axis in order}
    # Points that all store have fewer places to store to than an index can count.
    may_merge = any(op.name == "memref.store" for op in band.body.operations)
    for column, row in permutations(order, 2):
        if readers[row] and readers[column] and readers[row].isdisjoint(readers[column]):
            others = [axis for axis in reversed(order) if may_merge and readers[axis] and axis not in (row, column)]
            rows = (*(axis for axis in others if readers[axis] <= readers[row]), row)
            columns = (*(axis for axis in others if readers[axis] <= readers[column]), column)
            return rows, columns
    return None


def _may_reorder(
    contraction: Contraction, before: Sequence[Operation], inside: Sequence[Operation], memories: Memories
) -> bool:
    """Whether all but `final` only read, and read nothing that changes before they would have."""
    shared = [*inside, *contraction.rows.body.operations, *contraction.columns.body.operations]
    shared += [*contraction.bounds.operations, *contraction.step.operations]
    early = Block([], [*shared, *contraction.initial.operations]).walk()
    if not all(is_pure(op) or op.name in READS or op.name.startswith("scf.") for op in early):
        return False
    if any(op.name in ALLOCATIONS for op in contraction.final.walk()):
        return False
    if not _writes(before, memories).isdisjoint(_reads(contraction.initial.operations, memories)):
        return False
    return _writes(contraction.final.operations, memories).isdisjoint(_reads(shared, memories))


def _reads(operations: Iterable[Operation], memories: Memories) -> set[Memory]:
    memrefs = (accessed_memref(op) for op in Block([], operations).walk() if op.name in READS)
    return {memory for memref in memrefs if memref for memory in memories.of(memref)}


def _writes(operations: Iterable[Operation], memories: Memories) -> set[Memory]:
    return {memory for op in operations for memory in memories.touched(op)[1]}


def _step(flat: Block, indices: Sequence[Value], inputs: Sequence[Value], yielded: Sequence[Value]) -> Block:
    """An index may be one of the inputs too. It then stands there alone, so that it may become a vector."""
    return _slice(flat, [*(Value(index.type) if index in inputs else index for index in indices), *inputs], yielded)


def _slice(block: Block, arguments: Sequence[Value], results: Sequence[Value]) -> Block:
    """The operations of `block` that lead from `arguments` to `results`."""
    operations = leading_to(results, block.operations, arguments)
    return Block(arguments, [*operations, Operation("scf.yield", block.terminator.location, results)])


def _in_order(values: Collection[Value]) -> list[Value]:
    return sorted(values, key=lambda value: value.key)

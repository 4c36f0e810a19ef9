"""Gives each iteration its own copy of private memory that it overwrites before it reads it."""

from __future__ import annotations

from collections import defaultdict
from math import inf, prod

from spvbin.abi.limits import PORTABLE_BUFFER_BYTES
from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.accesses import is_private
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess, trip_count
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.effects import ALLOCATIONS
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.paths import Path, paths
from spvbin.compiler.ir.private import PARALLEL
from spvbin.compiler.passes.schedule.temporaries import PRIVATE_BYTES, static_bytes, takes_elements

_SMALL_BYTES = PRIVATE_BYTES // 4
"""A few such stay with an invocation. A larger one may take a place in the scratch buffer for each iteration."""


def privatize_scratch(body: Block) -> None:
    """Works in place. What is stored outside those iterations is never read, so it is dropped."""
    uses: defaultdict[Value, list[Path]] = defaultdict(list)
    homes: dict[Value, Path] = {}
    for op, path in paths(body):
        if op.name in ALLOCATIONS and not op.operands and is_private(op.result):
            homes[op.result] = path
        for operand in homes.keys() & op.operands:
            uses[operand].append(path)
    for memory, found in uses.items():
        if takes_elements(path[-1][1] for path in found):
            _sink(memory, homes[memory], found)


def _sink(memory: Value, home: Path, uses: list[Path]) -> None:
    reads = [path for path in uses if path[-1][1].results]
    for level in reversed(range(len(home), min(map(len, reads), default=0))):
        block = reads[0][level][0]
        inside = [path for path in uses if len(path) > level and path[level][0] is block]
        if not (set(reads) <= set(inside) and _fills(memory, (fill := inside[0])[level:])):
            continue
        early = [read for read in reads if read[level] == fill[level]]
        if not early or (all(_reads_back(read, fill) for read in early) and _has_room(memory, fill[:level])):
            for holder, op in (home[-1], *(path[-1] for path in set(uses) - set(inside))):
                holder.operations.remove(op)
            block.operations.insert(0, home[-1][1])
            return


def _has_room(memory: Value, holders: Path) -> bool:
    """Whether its copies fit any device. A loop that is promised to be parallel needs them regardless."""
    size, loops = static_bytes(memory.typed(MemRefType)), [op for _, op in holders if op.name == "scf.for"]
    if size <= _SMALL_BYTES or any(PARALLEL in loop.attributes for loop in loops):
        return True
    return size * prod(trip_count(loop) or inf for loop in loops) <= PORTABLE_BUFFER_BYTES


def _fills(memory: Value, path: Path) -> bool:
    """Whether the store at the end of `path` is in plain loops that take it to every element."""
    *loops, store = (op for _, op in path)
    if store.results or any(loop.name != "scf.for" for loop in loops):
        return False
    ranges = {loop.counter: (constant_of(loop.lower), constant_of(loop.upper)) for loop in map(ForLoop.of, loops)}
    axes = zip(MemoryAccess.of(store).indices, memory.typed(MemRefType).shape, strict=True)
    return all(size and (size == 1 or ranges.pop(index, None) == (0, size)) for index, size in axes) and not ranges


def _reads_back(load: Path, store: Path) -> bool:
    """Whether the load is of the element that the store, which comes first, has just set: `s[i] = 0; s[i] += ...`."""
    is_beside = len(load) >= len(store) and load[len(store) - 1][0] is store[-1][0]
    return is_beside and MemoryAccess.of(load[-1][1]).indices == MemoryAccess.of(store[-1][1]).indices

"""Tests, at run time, the sizes, strides and offsets on which the alignment of a tile's vector accesses depends.

A copy of the tile runs under the tests. `Facts` knows there that they hold, so `flatten` makes its accesses whole.
"""

from __future__ import annotations

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import to_index
from spvbin.compiler.passes.tile.elements import LANES


def alignment_tests(emit: Emitter, body: Block, aligned: set[Value], facts: Facts) -> list[Value]:
    """`aligned` are the arguments of `body` that are multiples of four."""
    inner = defined_in(body.operations).union(body.arguments)
    memrefs: dict[Value, None] = {}
    numbers: dict[Value, None] = {}
    for op in (op for op in body.walk() if op.name.startswith("vector.transfer")):
        memref, indices, _ = MemoryAccess.of(op)
        if memref not in inner and _runs_along_rows(op, memref.typed(MemRefType)):
            terms = facts.polynomial(indices[-1]).terms
            doubtful = [p for p, factor in terms.items() if p and factor % LANES and aligned.isdisjoint(p)]
            testable = [[value for value in p if isinstance(value, Value) and value not in inner] for p in doubtful]
            if all(testable):
                memrefs[memref] = None
                numbers |= dict.fromkeys(values[0] for values in testable)
    tests = [test for memref in memrefs for test in _layout_tests(emit, memref)]
    return tests + [_is_multiple(emit, to_index(emit, number)) for number in numbers]


def _is_multiple(emit: Emitter, number: Value) -> Value:
    return emit.cmpi("eq", emit.arith("andi", number, LANES - 1), 0)


def _layout_tests(emit: Emitter, memref: Value) -> list[Value]:
    type = memref.typed(MemRefType)
    static_strides, static_offset = type.strides_and_offset()
    if None not in (*static_strides, static_offset) or (not type.strided and (type.shape[-1] or 1) % LANES == 0):
        return []
    base = MemRefType((), type.element, memory_space=type.memory_space)
    metadata = emit.op("memref.extract_strided_metadata", [memref], [base, *[INDEX] * (1 + 2 * type.rank)])
    offset, *strides = metadata.results[1], *metadata.results[-type.rank :]
    tests = [emit.cmpi("eq", strides[-1], 1)] if static_strides[-1] is None else []
    pairs = zip([offset, *strides[:-1]], [static_offset, *static_strides], strict=False)
    return tests + [_is_multiple(emit, number) for number, static in pairs if static is None]


def _runs_along_rows(access: Operation, type: MemRefType) -> bool:
    if type.maps or type.space is not Space.BUFFER or type.strides_and_offset()[0][-1] not in (1, None):
        return False
    return type.rank - 1 in access["permutation_map"].projection

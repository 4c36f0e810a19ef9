"""Makes vector accesses provably aligned when sizes, strides or offsets are known only at run time.

The numbers are tested once, and where they pass they are restated as `4 * (n / 4)`: the same value, in a form
that shows every address built from it to be a multiple of four.
"""

from __future__ import annotations

from spvbin.abi.memref import MemRefType, Space, Strided
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import IndexExprs
from spvbin.compiler.passes.loops.accesses import accessed_memref, defined_in, indices_of
from spvbin.compiler.passes.loops.elements import LANES


class Restatements:
    """What must be a multiple of four, or one, for the vector accesses of `body` to be aligned."""

    def __init__(self, emit: Emitter, body: Block, tiled: set[Value]) -> None:
        self._emit = emit
        self.tests: list[Value] = []
        self.values: dict[Value, Value] = {}
        """What stands for each memref and number where the tests pass."""
        inner = defined_in(body.operations).union(body.arguments)
        exprs = IndexExprs(body.operations)
        for op in body.walk():
            memref = accessed_memref(op) if op.name.startswith("vector.transfer") else None
            if memref is None or memref in inner or not _runs_along_rows(op, memref.typed(MemRefType)):
                continue
            terms = exprs[indices_of(op)[-1]].terms
            doubtful = [p for p, factor in terms.items() if p and factor % LANES and tiled.isdisjoint(p)]
            numbers = [next((v for v in p if isinstance(v, Value) and _source(v) not in inner), None) for p in doubtful]
            if None not in numbers:
                self._restate_memref(memref)
                for number in filter(None, numbers):
                    index = number if number not in inner else emit.value("arith.index_cast", [_source(number)], INDEX)
                    self.values[number] = self.values.get(number) or self._as_multiple(index)

    def _as_multiple(self, number: Value) -> Value:
        emit = self._emit
        self.tests.append(emit.cmpi("eq", emit.arith("andi", number, LANES - 1), 0))
        return emit.arith("muli", emit.arith("shrsi", number, LANES.bit_length() - 1), LANES)

    def _restate_memref(self, memref: Value) -> None:
        emit, type = self._emit, memref.typed(MemRefType)
        strides, offset = type.strides_and_offset()
        if memref in self.values or None not in (*strides, offset):
            return
        if not type.strided and (type.shape[-1] or 1) % LANES == 0:
            return
        base = MemRefType((), type.element, memory_space=type.memory_space)
        numbers = emit.op("memref.extract_strided_metadata", [memref], [base, *[INDEX] * (1 + 2 * type.rank)]).results
        sizes, steps = numbers[2 : 2 + type.rank], numbers[2 + type.rank :]
        if strides[-1] is None:
            self.tests.append(emit.cmpi("eq", steps[-1], 1))
        layout = Strided((*strides[:-1], 1), offset)
        groups = [
            [numbers[0]],
            [self._as_multiple(numbers[1])] if offset is None else [],
            [size for size, static in zip(sizes, type.shape, strict=True) if static is None],
            [self._as_multiple(step) for step, static in zip(steps, layout.strides, strict=True) if static is None],
        ]
        self.values[memref] = emit.grouped(
            "memref.reinterpret_cast",
            groups,
            [MemRefType(type.shape, type.element, layout, memory_space=type.memory_space)],
            static_offsets=(offset,),
            static_sizes=type.shape,
            static_strides=layout.strides,
        ).result


def _source(value: Value) -> Value:
    op = value.definition
    return op.operands[0] if op and op.name == "arith.index_cast" else value


def _runs_along_rows(access: Operation, type: MemRefType) -> bool:
    if type.maps or type.space is not Space.BUFFER or type.strides_and_offset()[0][-1] not in (1, None):
        return False
    return type.rank - 1 in access["permutation_map"].projection

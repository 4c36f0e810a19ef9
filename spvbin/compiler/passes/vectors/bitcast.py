"""`vector.bitcast`. The first of the narrower lanes holds the lowest bits of a wider one."""

from __future__ import annotations

from functools import reduce

from spvbin.abi.types import I1, I8, I32, INDEX, ScalarType, scalar_of
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.passes.vectors.lanes import NATIVE_LANES, Lanes, native_type, shape_of
from spvbin.compiler.passes.vectors.unroller import RULES, Unroller


@RULES("vector.bitcast")
def unroll_bitcast(u: Unroller, op: Operation) -> Lanes:
    source, target = u.lanes(op.source), scalar_of(op.result.type)
    if source.element != target and INDEX in (source.element, target):
        raise op.error("vector.bitcast takes index to have 64 bits, and here it has 32; use arith.index_cast")
    rows = source.rows(max(len(source.shape) - 1, 0))
    return Lanes(shape_of(op.result.type), (lane for row in rows for lane in _cast(u, row, target).flat))


def _cast(u: Unroller, row: Lanes, target: ScalarType) -> Lanes:
    source = row.element
    narrow, wide = sorted((source.width, target.width))
    if narrow == wide:
        return row if source == target else u.map("arith.bitcast", row, element=target)
    if source == I1:
        return _cast(u, _bytes_from_bits(u, row), target)
    if target == I1:
        return _bits_from_bytes(u, _cast(u, row, I8))
    if wide // narrow > NATIVE_LANES:
        return _cast(u, _cast(u, row, I32), target)
    step = NATIVE_LANES * narrow // source.width
    pieces = [row.flat[start : start + step] for start in range(0, len(row.flat), step)]
    types = [native_type(len(piece) * source.width // target.width, target) for piece in pieces]
    casts = [u.value("spvbin.bitcast", [u.pack(piece)], type) for piece, type in zip(pieces, types, strict=True)]
    return Lanes.of((len(row.flat) * source.width // target.width,), casts)


def _bytes_from_bits(u: Unroller, row: Lanes) -> Lanes:
    bits = Lanes((len(row.flat) // 8, 8), row.flat)
    weighted = u.choose(bits, _weights(u).broadcast(bits.shape), u.constants(bits.shape, [0], I8))
    return reduce(lambda left, right: u.map("arith.ori", left, right), weighted.transpose([1, 0]).rows())


def _bits_from_bytes(u: Unroller, row: Lanes) -> Lanes:
    shape = (len(row.flat), 8)
    weighted = u.map("arith.andi", row.spread(shape, [0]), _weights(u).broadcast(shape))
    return u.map("arith.cmpi", weighted, u.constants(shape, [0], I8), element=I1, predicate="ne")


def _weights(u: Unroller) -> Lanes:
    return u.constants((8,), [1 << bit for bit in range(8)], I8)

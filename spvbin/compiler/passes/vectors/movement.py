"""Operations that move lanes about. Only a dynamic position makes them emit anything."""

from __future__ import annotations

from collections.abc import Sequence
from operator import add, sub

from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.passes.vectors.lanes import Lane, Lanes, Position, piece_spans, shape_of
from spvbin.compiler.passes.vectors.unroller import RULES, Unroller


@RULES("vector.broadcast")
def unroll_broadcast(u: Unroller, op: Operation) -> Lanes:
    return u.lanes(op.source).broadcast(shape_of(op.result.type))


@RULES("vector.from_elements", "vector.shape_cast")
def unroll_in_order(u: Unroller, op: Operation) -> Lanes:
    return Lanes(shape_of(op.result.type), (lane for operand in op.operands for lane in u.lanes(operand).flat))


@RULES("vector.to_elements")
def unroll_to_elements(u: Unroller, op: Operation) -> list[Lanes]:
    source = u.lanes(op.source)
    return source.rows(len(source.shape))


@RULES("vector.transpose")
def unroll_transpose(u: Unroller, op: Operation) -> Lanes:
    return u.lanes(op.source).transpose(op["permutation"])


@RULES("vector.shuffle")
def unroll_shuffle(u: Unroller, op: Operation) -> Lanes:
    rows = [row for operand in op.operands for row in u.lanes(operand).rows()]
    # Any row will do for poison (-1). The one after the last that was chosen tends to keep a piece whole.
    chosen, number = [], -1
    for wanted in op["mask"]:
        number = wanted if wanted >= 0 else (number + 1) % len(rows)
        chosen.append(rows[number])
    return Lanes.stack(chosen)


@RULES("vector.interleave")
def unroll_interleave(u: Unroller, op: Operation) -> Lanes:
    pairs = zip(*(u.lanes(operand).flat for operand in op.operands), strict=True)
    return Lanes(shape_of(op.result.type), (lane for pair in pairs for lane in pair))


@RULES("vector.deinterleave")
def unroll_deinterleave(u: Unroller, op: Operation) -> list[Lanes]:
    source = u.lanes(op.source)
    return [Lanes(shape_of(result.type), source.flat[parity::2]) for parity, result in enumerate(op.results)]


@RULES("vector.extract_strided_slice")
def unroll_extract_slice(u: Unroller, op: Operation) -> Lanes:
    source = u.lanes(op.source)
    offsets = (*op["offsets"], *[0] * len(source.shape))  # MLIR allows no stride but 1.
    return Lanes.build(shape_of(op.result.type), lambda position: source[tuple(map(add, position, offsets))])


@RULES("vector.insert_strided_slice")
def unroll_insert_slice(u: Unroller, op: Operation) -> Lanes:
    part, whole = map(u.lanes, op.operands)
    part = Lanes((1,) * (len(whole.shape) - len(part.shape)) + part.shape, part.flat)

    def lane_at(position: Position) -> Lane:
        inner = tuple(map(sub, position, op["offsets"]))
        inside = all(0 <= at < size for at, size in zip(inner, part.shape, strict=True))
        return part[inner] if inside else whole[position]

    return Lanes.build(whole.shape, lane_at)


@RULES("vector.extract")
def unroll_extract(u: Unroller, op: Operation) -> Lanes:
    source, *dynamic = op.operands
    lanes = u.lanes(source)
    for index in _position(u, op, lanes, dynamic):
        lanes = lanes.rows()[index] if isinstance(index, int) else _pick(u, lanes, index)
    return Lanes(shape_of(op.result.type), lanes.flat)


@RULES("vector.insert")
def unroll_insert(u: Unroller, op: Operation) -> Lanes:
    part, whole, *dynamic = op.operands
    return _insert(u, u.lanes(part), u.lanes(whole), _position(u, op, u.lanes(whole), dynamic))


def _position(u: Unroller, op: Operation, vector: Lanes, dynamic: Sequence[Value]) -> list[int | Value]:
    """A position out of range gives poison, so a constant one may as well wrap around."""
    rest = iter(dynamic)
    position: list[int | Value] = []
    for static, size in zip(op["static_position"], vector.shape, strict=False):
        index = u[next(rest)] if static is None else static
        known = index if isinstance(index, int) else 0 if size == 1 else constant_of(index)
        position.append(index if known is None else known % size)
    return position


def _pick(u: Unroller, vector: Lanes, index: Value) -> Lanes:
    """The row or lane at a dynamic index."""
    if len(vector.shape) > 1:
        candidates = list(enumerate(vector.rows()))
    else:
        candidates = []
        for span, piece in zip(piece_spans(vector.shape), vector.pieces(), strict=True):
            value = u.pack(piece)
            if len(span) > 1:
                operands = [value, _clamp(u, _relative(u, index, span), span)]
                value = u.value("vector.extract", operands, vector.element, static_position=(None,))
            candidates.append((span.start, Lanes.scalar(value)))
    picked = candidates[0][1]
    for start, candidate in candidates[1:]:
        picked = u.choose(Lanes.scalar(u.cmpi("uge", index, start)), candidate, picked)
    return picked


def _insert(u: Unroller, part: Lanes, whole: Lanes, position: Sequence[int | Value]) -> Lanes:
    if not position:
        return Lanes(whole.shape, part.flat)
    index, *rest = position
    rows = whole.rows()
    if isinstance(index, int):
        rows[index] = _insert(u, part, rows[index], rest)
    elif len(whole.shape) > 1:
        for number, row in enumerate(rows):
            rows[number] = u.choose(Lanes.scalar(u.cmpi("eq", index, number)), _insert(u, part, row, rest), row)
    else:
        return _insert_lane(u, u.pack(part.flat), whole, index)
    return Lanes.stack(rows)


def _insert_lane(u: Unroller, scalar: Value, whole: Lanes, index: Value) -> Lanes:
    spans, pieces = piece_spans(whole.shape), []
    for span, piece in zip(spans, whole.pieces(), strict=True):
        old, new, relative = u.pack(piece), scalar, _relative(u, index, span)
        if len(span) > 1:
            new = u.value("vector.insert", [scalar, old, _clamp(u, relative, span)], old.type, static_position=(None,))
        pieces.append(u.select(u.cmpi("ult", relative, len(span)), new, old) if len(spans) > 1 else new)
    return Lanes.of(whole.shape, pieces)


def _relative(u: Unroller, index: Value, span: range) -> Value:
    return u.arith("subi", index, span.start) if span.start else index


def _clamp(u: Unroller, index: Value, span: range) -> Value:
    """Out of range, MLIR gives poison, but SPIR-V's behaviour is undefined."""
    return u.arith("minui", index, len(span) - 1)

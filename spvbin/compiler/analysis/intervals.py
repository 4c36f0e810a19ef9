"""The least and greatest result of an operation, read as signed. One that might wrap around may be anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr, Atom, Division
from spvbin.abi.types import IndexType, IntegerType, Type, VectorType, scalar_of
from spvbin.compiler.ir.attributes import signed
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import INVOCATION_IDS

MAX_INDEX = 2**31 - 1


class Interval(NamedTuple):
    low: int
    high: int

    @staticmethod
    def of(type: Type) -> Interval:
        sign_bit = 2 ** scalar_of(type).width // 2
        return Interval(-sign_bit, sign_bit - 1)

    def holds(self, other: Interval) -> bool:
        return self.low <= other.low and other.high <= self.high


def is_integer(value: Value) -> bool:
    scalar = value.type.element if isinstance(value.type, VectorType) else value.type
    return isinstance(scalar, IntegerType | IndexType) and 0 < scalar.width <= 64


def cannot_wrap(op: Operation) -> bool:
    """Whether the source promises so."""
    return "nsw" in op.get("overflowFlags", ())


def inputs_of(op: Operation) -> Sequence[Value]:
    """The operands that `interval_of_result` looks at."""
    return op.operands if op.name in _SIGNED or op.name in _UNSIGNED else ()


def interval_of_result(op: Operation, known: Callable[[Value], Interval], workgroup_size: Sequence[int]) -> Interval:
    """For a vector it holds in every lane. A grid is taken to have no more invocations than an index can count."""
    widest, extremes = Interval.of(op.results[0].type), list[int]()
    if op.name in ("gpu.thread_id", "gpu.block_id") and workgroup_size:
        size = workgroup_size["xyz".index(op["dimension"])]
        extremes = [0, size - 1 if op.name == "gpu.thread_id" else (MAX_INDEX + 1) // size - 1]
    elif (
        op.name in INVOCATION_IDS or op.name == "memref.dim" or (op.name, op.get("kind")) == ("spvbin.quantity", "size")
    ):
        extremes = [0, MAX_INDEX]
    elif op.name == "arith.constant":
        extremes = [signed(bits, scalar_of(op.result.type).width) for bits in op["value"].bits]
    elif op.name in _SIGNED:
        extremes = _SIGNED[op.name](*map(known, op.operands))
    elif op.name in _UNSIGNED:
        extremes = _UNSIGNED[op.name](*(_as_unsigned(known(operand), operand.type) for operand in op.operands))
    if cannot_wrap(op):
        extremes = [min(max(number, widest.low), widest.high) for number in extremes]
    found = Interval(min(extremes), max(extremes)) if extremes else widest
    return found if widest.holds(found) else widest


def interval_of_expr(expr: AffineExpr, known: Callable[[Value], Interval]) -> Interval:
    def of_atom(atom: Atom) -> Sequence[int]:
        if isinstance(atom, Value):
            return known(atom)
        assert isinstance(atom, Division) and atom.divisor.constant
        if atom.kind == "mod":
            return 0, atom.divisor.constant - 1
        return [
            AffineExpr.of(end).divide(atom.kind, atom.divisor).offset for end in interval_of_expr(atom.dividend, known)
        ]

    low = high = 0
    for product, coefficient in expr.terms.items():
        ends = [coefficient]
        for factors in map(of_atom, product):
            ends = [end * factor for end in (min(ends), max(ends)) for factor in factors]
        low, high = low + min(ends), high + max(ends)
    return Interval(low, high)


def _as_unsigned(interval: Interval, type: Type) -> Interval:
    return interval if interval.low >= 0 else Interval(0, 2 ** scalar_of(type).width - 1)


def _no_new_bits(a: Interval, b: Interval) -> list[int]:
    return [0, 2 ** max(a.high, b.high).bit_length() - 1]


Extremes = dict[str, Callable[..., list[int]]]
"""For each operation, numbers among which are its least and its greatest result, or none if those are not known."""

_SIGNED: Extremes = {
    "arith.addi": lambda a, b: [a.low + b.low, a.high + b.high],
    "arith.subi": lambda a, b: [a.low - b.high, a.high - b.low],
    "arith.muli": lambda a, b: [x * y for x in a for y in b],
    "arith.floordivsi": lambda a, b: [x // y for x in a for y in b] if b.low > 0 else [],
    "arith.divsi": lambda a, b: [x // y + (x < 0 and x % y > 0) for x in a for y in b] if b.low > 0 else [],
    "arith.remsi": lambda a, b: [min(max(a.low, 1 - b.high), 0), max(min(a.high, b.high - 1), 0)] if b.low > 0 else [],
    "arith.shli": lambda a, b: [x << y for x in a for y in b] if b.low >= 0 and b.high < 64 else [],
    "arith.shrsi": lambda a, b: [x >> y for x in a for y in b] if b.low >= 0 else [],
    "arith.minsi": lambda a, b: [min(a.low, b.low), min(a.high, b.high)],
    "arith.maxsi": lambda a, b: [max(a.low, b.low), max(a.high, b.high)],
    "arith.select": lambda _, a, b: [*a, *b],
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast"), list),
}

_UNSIGNED: Extremes = {
    "arith.divui": lambda a, b: [a.low // b.high, a.high // b.low] if b.low else [0, a.high],
    "arith.remui": lambda a, b: [0, min(a.high, b.high - 1)],
    "arith.shrui": lambda a, b: [0, a.high >> b.low],
    "arith.andi": lambda a, b: [0, min(a.high, b.high)],
    "arith.minui": lambda a, b: [min(a.low, b.low), min(a.high, b.high)],
    "arith.maxui": lambda a, b: [max(a.low, b.low), max(a.high, b.high)],
    "arith.ori": _no_new_bits,
    "arith.xori": _no_new_bits,
    "arith.extui": list,
    "arith.index_castui": list,
}

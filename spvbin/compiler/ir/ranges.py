"""The least and greatest value of each integer, read as signed. A result that might wrap around has no bounds."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from spvbin.abi.types import IndexType, IntegerType, VectorType, scalar_of
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import INVOCATION_IDS

_MAX_INDEX = 2**31 - 1


class Range(NamedTuple):
    low: int
    high: int


def signed(bits: int, width: int) -> int:
    return bits - (bits << 1 & 1 << width)


class Ranges(dict[Value, Range]):
    """A vector's range holds for every lane. The grid is taken to have no more invocations than an index can count."""

    def __init__(self, function: Operation) -> None:
        self._workgroup_size = function.get("known_block_size")

    @classmethod
    def of(cls, function: Operation) -> Ranges:
        ranges = cls(function)
        for op in function.walk():
            ranges.learn(op)
            if op.name == "scf.for":
                ranges.learn_counter(op, op.body.arguments[0], *op.operands[:2])
        return ranges

    def __missing__(self, value: Value) -> Range:
        sign_bit = 2 ** scalar_of(value.type).width // 2
        return Range(-sign_bit, sign_bit - 1)

    def is_nonnegative(self, *values: Value) -> bool:
        return all(self[value].low >= 0 for value in values)

    def learn(self, op: Operation) -> None:
        """Take in one more operation, after those that give its operands."""
        if op.name in INVOCATION_IDS:
            self[op.result] = self._id_range(op)
        elif op.name == "memref.dim" or (op.name == "spvbin.quantity" and op["parameter"].kind == "size"):
            self[op.result] = Range(0, _MAX_INDEX)
        elif op.name == "arith.constant" and _is_integer(op.result):
            numbers = [signed(bits, scalar_of(op.result.type).width) for bits in op["value"].bits]
            self[op.result] = Range(min(numbers), max(numbers))
        elif op.name in _SIGNED and _is_integer(op.result):
            self._narrow(op.result, _SIGNED[op.name](*(self[operand] for operand in op.operands)))
        elif op.name in _UNSIGNED and _is_integer(op.result):
            self._narrow(op.result, _UNSIGNED[op.name](*map(self._as_unsigned, op.operands)))

    def learn_counter(self, loop: Operation, counter: Value, lower: Value, upper: Value) -> None:
        if not loop.get("unsignedCmp") or self.is_nonnegative(lower, upper):
            self._narrow(counter, [self[lower].low, self[upper].high - 1])

    def _as_unsigned(self, value: Value) -> Range:
        return self[value] if self.is_nonnegative(value) else Range(0, 2 ** scalar_of(value.type).width - 1)

    def _narrow(self, value: Value, extremes: list[int]) -> None:
        widest = self[value]
        if extremes and widest.low <= min(extremes) and max(extremes) <= widest.high:
            self[value] = Range(min(extremes), max(extremes))

    def _id_range(self, op: Operation) -> Range:
        if not self._workgroup_size or op.name not in ("gpu.thread_id", "gpu.block_id"):
            return Range(0, _MAX_INDEX)
        size = self._workgroup_size["xyz".index(op["dimension"])]
        return Range(0, size - 1 if op.name == "gpu.thread_id" else (_MAX_INDEX + 1) // size - 1)


def _is_integer(value: Value) -> bool:
    scalar = value.type.element if isinstance(value.type, VectorType) else value.type
    return isinstance(scalar, IntegerType | IndexType) and 0 < scalar.width <= 64


def _no_new_bits(a: Range, b: Range) -> list[int]:
    return [0, 2 ** max(a.high, b.high).bit_length() - 1]


Extremes = dict[str, Callable[..., list[int]]]
"""For each operation, numbers among which are its least and its greatest result, or none if those are not known."""

_SIGNED: Extremes = {
    "arith.addi": lambda a, b: [a.low + b.low, a.high + b.high],
    "arith.subi": lambda a, b: [a.low - b.high, a.high - b.low],
    "arith.muli": lambda a, b: [x * y for x in a for y in b],
    "arith.floordivsi": lambda a, b: [x // y for x in a for y in b] if b.low > 0 else [],
    "arith.shli": lambda a, b: [x << y for x in a for y in b] if b.low >= 0 and b.high < 64 else [],
    "arith.shrsi": lambda a, b: [x >> y for x in a for y in b] if b.low >= 0 else [],
    "arith.minsi": lambda a, b: [min(a.low, b.low), min(a.high, b.high)],
    "arith.maxsi": lambda a, b: [max(a.low, b.low), max(a.high, b.high)],
    "arith.select": lambda _, a, b: [*a, *b],
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast"), list),
}

_UNSIGNED: Extremes = {
    "arith.divui": lambda a, b: [0, a.high // max(b.low, 1)],
    "arith.remui": lambda a, b: [0, min(a.high, b.high - 1)],
    "arith.shrui": lambda a, b: [0, a.high >> b.low],
    "arith.andi": lambda a, b: [0, min(a.high, b.high)],
    "arith.minui": lambda a, b: [0, min(a.high, b.high)],
    "arith.maxui": lambda a, b: [0, max(a.high, b.high)],
    "arith.ori": _no_new_bits,
    "arith.xori": _no_new_bits,
    "arith.extui": list,
    "arith.index_castui": list,
}

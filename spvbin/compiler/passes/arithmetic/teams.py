"""Invocations of one workgroup that combine their values, through workgroup memory.

That takes any type and operation, needs no device feature, and gives the same bits at any subgroup size.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import I1, Type
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.emitter import Emitter, constant_of

Combine = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]

_FAN_IN = 4
"""How many partial results an invocation combines between two barriers."""


class Exchange:
    """The workgroup memory that all of a kernel's teams use, one exchange after another. It is allocated in `home`."""

    def __init__(self, home: Block) -> None:
        self.home = home
        self._arrays: dict[tuple[Type, int], Value] = {}

    def arrays(self, team: Team, types: Sequence[Type]) -> list[Value]:
        """For each type, one with an element for each invocation."""
        arrays, taken = [], Counter[Type]()
        for element in types:
            if (key := (element, taken[element])) not in self._arrays:
                type = MemRefType((team.size,), element, memory_space=Space.WORKGROUP.value)
                allocation = Emitter(team.emit.location).grouped("memref.alloc", [[], []], [type])
                allocation.result.name = "partial_results"
                self.home.operations.insert(0, allocation)
                self._arrays[key] = allocation.result
            arrays.append(self._arrays[key])
            taken[element] += 1
        return arrays


class Team:
    """A workgroup of `size` invocations, or one of its parts of `width` neighbours, which is then a power of two.

    `place` is the invocation's number in the workgroup. The whole workgroup must reach each exchange together.
    """

    def __init__(self, emit: Emitter, exchange: Exchange, place: Value, size: int, width: Value | None = None) -> None:
        self.emit, self.exchange, self.place, self.size = emit, exchange, place, size
        self.width = width or emit.constant(size)
        self.fixed_width: int | None = constant_of(self.width)
        self.lane = place if self.fixed_width == size else emit.arith("andi", place, emit.arith("subi", self.width, 1))
        self.active = emit.constant(True, I1)
        """A team that has no work of its own still comes to the barriers, and gets the first team's results."""

    def reduce(self, values: Sequence[Value], combine: Combine) -> Sequence[Value]:
        """Everyone gets the total, which is formed as a fixed tree."""
        emit, count = self.emit, self.fixed_width or self.size
        if count == 1:
            return values
        arrays = self.exchange.arrays(self, [value.type for value in values])

        def add(total: Sequence[Value], place: Value) -> Sequence[Value]:
            return combine(total, self._load(arrays, place))

        def gather(first: Value, lane: Value, stride: int, count: int) -> Sequence[Value]:
            total: Sequence[Value] = self._load(arrays, first)
            limit = emit.arith("minsi", self.width, count)
            for offset in range(stride, count, stride):
                exists = emit.cmpi("slt", emit.arith("addi", lane, offset), limit)
                total = self._where(exists, total, partial(add, total, emit.arith("addi", first, offset)))
            return total

        def shrink(stride: int, count: int) -> None:
            is_mine, lane = emit.cmpi("slt", self.lane, stride), emit.arith("minsi", self.lane, stride - 1)
            emit.if_(is_mine, lambda: self._store(arrays, gather(self.place, lane, stride, count)))
            emit.op("gpu.barrier")

        self._share(arrays, values)
        while count > _FAN_IN:
            stride = -(-count // _FAN_IN)
            emit.if_(emit.cmpi("sgt", self.width, stride), partial(shrink, stride, count))
            count = stride
        total = gather(self._first, emit.constant(0), 1, count)
        emit.op("gpu.barrier")  # The next exchange must not overwrite what a slower invocation has yet to read.
        return total

    def scan(
        self, values: Sequence[Value], carry: Sequence[Value], combine: Combine
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        """`carry` combined with the values of the lanes before this one, and with those of all. `combine` commutes."""
        emit, count = self.emit, self.fixed_width or self.size
        arrays = self.exchange.arrays(self, [value.type for value in values])

        def add(total: Sequence[Value], distance: int) -> Sequence[Value]:
            return combine(total, self._load(arrays, emit.arith("subi", self.place, distance)))

        def widen(total: Sequence[Value], stride: int) -> Sequence[Value]:
            for distance in range(stride, min(stride * _FAN_IN, count), stride):
                exists = emit.cmpi("sge", self.lane, distance)
                total = self._where(exists, total, partial(add, total, distance))
            emit.op("gpu.barrier")
            self._share(arrays, total)
            return total

        self._share(arrays, values)
        stride = 1
        while stride < count:
            values = self._where(emit.cmpi("sgt", self.width, stride), values, partial(widen, values, stride))
            stride *= _FAN_IN
        before = self._where(emit.cmpi("sgt", self.lane, 0), carry, partial(add, carry, 1))
        last = emit.arith("subi", emit.arith("addi", self._first, self.width), 1)
        after = combine(carry, self._load(arrays, last))
        emit.op("gpu.barrier")
        return before, after

    def from_leader(self, work: Callable[[], Sequence[Value]], types: Sequence[Type]) -> Sequence[Value]:
        """The first lane alone does the work, and everyone gets its results."""
        emit, arrays = self.emit, self.exchange.arrays(self, types)
        is_leader = emit.arith("andi", self.active, emit.cmpi("eq", self.lane, 0))
        emit.if_(is_leader, lambda: self._store(arrays, work()))
        if not arrays:
            return []
        emit.op("gpu.barrier")
        results = self._load(arrays, self._first)
        emit.op("gpu.barrier")
        return results

    @property
    def _first(self) -> Value:
        return self.emit.select(self.active, self.emit.arith("subi", self.place, self.lane), 0)

    def _where(
        self, condition: Value, values: Sequence[Value], update: Callable[[], Sequence[Value]]
    ) -> Sequence[Value]:
        return self.emit.if_(condition, update, lambda: values)

    def _load(self, arrays: Sequence[Value], place: Value) -> list[Value]:
        return [self.emit.value("memref.load", [array, place], array.typed(MemRefType).element) for array in arrays]

    def _store(self, arrays: Sequence[Value], values: Sequence[Value]) -> None:
        for array, value in zip(arrays, values, strict=True):
            self.emit.op("memref.store", [value, array, self.place])

    def _share(self, arrays: Sequence[Value], values: Sequence[Value]) -> None:
        self._store(arrays, values)
        self.emit.op("gpu.barrier")

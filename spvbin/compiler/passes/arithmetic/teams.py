"""Invocations of one workgroup that combine their values, through workgroup memory.

That takes any type and operation, needs no device feature, and gives the same bits at any subgroup size.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import or_

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import I1, Type, size_bytes
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.private import UNROLL, WORKGROUP_ONLY

Combine = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]
_Step = Callable[[Value, Sequence[Value]], Sequence[Value]]

_FAN_IN_BITS = 2
"""Between two barriers, an invocation combines four partial results."""


class Exchange:
    """The workgroup memory that all of a kernel's teams use, one exchange after another. It is allocated in `home`."""

    def __init__(self, home: Block) -> None:
        self.home = home
        self._arrays: dict[tuple[Type, int], Value] = {}

    @staticmethod
    def bytes_for(exchanges: Iterable[Iterable[Type]]) -> int:
        """How much memory each invocation needs for exchanges of values with these types."""
        most = reduce(or_, map(Counter, exchanges), Counter[Type]())
        return sum(max(size_bytes(type), 4) * count for type, count in most.items())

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
        if self.fixed_width == 1:
            return values
        emit, arrays = self.emit, self.exchange.arrays(self, [value.type for value in values])

        def gather(stride: Value, total: Sequence[Value]) -> Sequence[Value]:
            total = self._add_others(arrays, total, combine, stride, emit.arith("subi", self.width, self.lane))
            self._store(arrays, total)
            return total

        def narrow(stride: Value, total: Sequence[Value]) -> Sequence[Value]:
            total = self._where(emit.cmpi("slt", self.lane, stride), total, partial(gather, stride, total))
            self._barrier()
            return total

        self._share(arrays, values)
        self._for_strides(values, narrow, downwards=True)
        total = self._load(arrays, self._first)
        self._barrier()  # The next exchange must not overwrite what a slower invocation has yet to read.
        return total

    def scan(
        self, values: Sequence[Value], carry: Sequence[Value], combine: Combine
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        """`carry` combined with the values of the lanes before this one, and with those of all. `combine` commutes."""
        emit, arrays = self.emit, self.exchange.arrays(self, [value.type for value in values])

        def widen(stride: Value, total: Sequence[Value]) -> Sequence[Value]:
            total = self._add_others(arrays, total, combine, stride, emit.arith("addi", self.lane, 1), "subi")
            self._barrier()
            self._share(arrays, total)
            return total

        def up_to(place: Value) -> Sequence[Value]:
            return combine(carry, self._load(arrays, emit.arith("subi", place, 1)))

        self._share(arrays, values)
        self._for_strides(values, widen, downwards=False)
        before = self._where(emit.cmpi("sgt", self.lane, 0), carry, partial(up_to, self.place))
        after = up_to(emit.arith("addi", self._first, self.width))
        self._barrier()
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

    def _for_strides(self, values: Sequence[Value], level: _Step, *, downwards: bool) -> None:
        """Run a level of the tree for each power of the fan-in that is less than the width."""
        emit, levels = self.emit, -(-((self.fixed_width or self.size) - 1).bit_length() // _FAN_IN_BITS)

        def step(number: Value, total: Sequence[Value]) -> Sequence[Value]:
            power = emit.arith("subi", emit.constant(levels - 1), number) if downwards else number
            stride = emit.arith("shli", emit.constant(1), emit.arith("muli", power, _FAN_IN_BITS))
            run = partial(level, stride, total)
            return run() if self.fixed_width else self._where(emit.cmpi("slt", stride, self.width), total, run)

        self._repeat(range(levels), values, step)

    def _add_others(
        self,
        arrays: Sequence[Value],
        values: Sequence[Value],
        combine: Combine,
        stride: Value,
        reach: Value,
        direction: str = "addi",
    ) -> Sequence[Value]:
        """Combine with the next few lanes that lie at multiples of `stride`, and less than `reach` away."""
        emit = self.emit

        def step(number: Value, total: Sequence[Value]) -> Sequence[Value]:
            place = emit.arith(direction, self.place, distance := emit.arith("muli", number, stride))
            exists = emit.cmpi("slt", distance, reach)
            return self._where(exists, total, lambda: combine(total, self._load(arrays, place)))

        return self._repeat(range(1, 2**_FAN_IN_BITS), values, step)

    def _repeat(self, numbers: range, values: Sequence[Value], step: _Step) -> Sequence[Value]:
        """The driver unrolls this loop much faster than spvbin would compile the copies."""
        start, stop, one = map(self.emit.constant, (numbers.start, numbers.stop, 1))
        return self.emit.for_(start, stop, one, values, lambda number, *total: step(number, total), {UNROLL: True})

    def _barrier(self) -> None:
        self.emit.op("gpu.barrier", **{WORKGROUP_ONLY: True})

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
        self._barrier()

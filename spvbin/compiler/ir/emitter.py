"""Writes operations, one after another, into a block."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from spvbin.abi.types import I1, INDEX, Type, shaped_like
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Block, Operation, Region, Value
from spvbin.compiler.ir.private import PARALLEL
from spvbin.errors import Location

Body = Callable[..., Sequence[Value] | None]
"""Emits the inside of a block, given its arguments, and returns what the block yields."""


class Emitter:
    def __init__(self, location: Location, block: Block | None = None) -> None:
        self.location = location
        self.block = block or Block()

    def append(self, op: Operation) -> Operation:
        self.block.operations.append(op)
        return op

    def op(
        self,
        name: str,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        regions: Iterable[Region] = (),
        /,
        **attributes: Any,
    ) -> Operation:
        return self.append(Operation(name, self.location, operands, types, attributes, regions))

    def grouped(
        self,
        name: str,
        groups: Sequence[Sequence[Value]],
        types: Iterable[Type] = (),
        regions: Iterable[Region] = (),
        /,
        **attributes: Any,
    ) -> Operation:
        """An operation with `operandSegmentSizes`."""
        operands = [operand for group in groups for operand in group]
        segments = [len(group) for group in groups]
        return self.append(Operation(name, self.location, operands, types, attributes, regions, segments))

    def value(self, name: str, operands: Sequence[Value], type: Type | None = None, /, **attributes: Any) -> Value:
        """An operation's one result, which by default has the first operand's type."""
        return self.op(name, operands, [type or operands[0].type], **attributes).result

    def constant(self, numbers: float | Iterable[float], type: Type = INDEX) -> Value:
        return self.value("arith.constant", [], type, value=Constant.of(numbers, type))

    def dim(self, memref: Value, axis: int) -> Value:
        return self.value("memref.dim", [memref, self.constant(axis)], INDEX)

    def arith(self, name: str, first: Value, *rest: Value | float) -> Value:
        """`arith.NAME`, where a Python number takes the type of `first`."""
        return self.value(f"arith.{name}", [first, *(self._like(first, other) for other in rest)])

    def cmpi(self, predicate: str, left: Value, right: Value | int) -> Value:
        operands = [left, self._like(left, right)]
        return self.value("arith.cmpi", operands, shaped_like(left.type, I1), predicate=predicate)

    def cmpf(self, predicate: str, left: Value, right: Value | float) -> Value:
        operands = [left, self._like(left, right)]
        return self.value("arith.cmpf", operands, shaped_like(left.type, I1), predicate=predicate)

    def select(self, condition: Value, if_true: Value, if_false: Value | float) -> Value:
        return self.value("arith.select", [condition, if_true, self._like(if_true, if_false)], if_true.type)

    def all_of(self, tests: Iterable[Value]) -> Value:
        return reduce(lambda left, right: self.arith("andi", left, right), tests, self.constant(1, I1))

    def alias(self, results: Sequence[Value], values: Sequence[Value]) -> None:
        """Give these values to results whose uses are already written, by choices that `simplify` folds away."""
        for result, value in zip(results, values, strict=True):
            self.op("arith.select", [self.constant(1, I1), value, value]).set_results([result])

    def _like(self, model: Value, operand: Value | float) -> Value:
        return operand if isinstance(operand, Value) else self.constant(operand, model.type)

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer = self.block, self.location
        self.block = block
        try:
            yield block
        finally:
            self.block, self.location = outer

    def region(self, types: Iterable[Type], body: Body, terminator: str = "scf.yield") -> Region:
        """A region of one block, whose arguments have these types."""
        with self.inside(Block(Value(type) for type in types)) as block:
            self.op(terminator, body(*block.arguments) or ())
        return [block]

    def if_(self, condition: Value, then: Body, otherwise: Body | None = None) -> list[Value]:
        regions = [self.region([], then), self.region([], otherwise) if otherwise else []]
        return self.op("scf.if", [condition], _yielded(regions[0]), regions).results

    def for_(
        self,
        lower: Value,
        upper: Value,
        step: Value,
        initial: Sequence[Value],
        body: Body,
        marks: Mapping[str, Any] = {},
    ) -> list[Value]:
        """`body` takes the induction variable and then the carried values. `marks` are the loop's attributes."""
        types = [value.type for value in initial]
        region = self.region([lower.type, *types], body)
        return self.op("scf.for", [lower, upper, step, *initial], types, [region], **marks).results

    def nest(
        self,
        ranges: Sequence[tuple[Value, Value, Value]],
        initial: Sequence[Value],
        body: Body,
        marks: Mapping[str, Any] = {},
    ) -> Sequence[Value]:
        """One loop for each lower bound, upper bound and step. `body` takes the indices and the carried values."""

        def loops(indices: list[Value], carried: Sequence[Value]) -> Sequence[Value]:
            if len(indices) == len(ranges):
                return body(indices, carried) or ()
            return self.for_(*ranges[len(indices)], carried, lambda i, *inner: loops([*indices, i], inner), marks)

        return loops([], initial)

    def for_each_point(self, sizes: Sequence[Value], body: Body) -> None:
        """A nest over a box, whose points are promised to be independent. `body` takes the list of indices."""
        ranges = [(self.constant(0), size, self.constant(1)) for size in sizes]
        self.nest(ranges, [], lambda indices, _: body(indices), {PARALLEL: True})

    def while_(self, initial: Sequence[Value], before: Body, after: Body) -> list[Value]:
        """`before` returns whether to go on, and then the values for `after` or for the results."""
        head = self.region([value.type for value in initial], before, "scf.condition")
        types = _yielded(head)[1:]
        return self.op("scf.while", initial, types, [head, self.region(types, after)]).results


def _yielded(region: Region) -> list[Type]:
    return [operand.type for operand in region[0].terminator.operands]


def constant_of(value: Value) -> Any:
    """The number that `value` is, in every lane, or None if that is not known."""
    op = value.made_by("arith.constant")
    return op["value"].value if op else None

"""Operations, values and blocks.

There are no use lists and no parent links: a pass reads one tree and writes another (see `rewriter`).
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, count, pairwise
from typing import Any, TypeVar

from spvbin.abi.types import Type
from spvbin.errors import Location, SourceError, SpvbinError

T = TypeVar("T", bound=Type)

_serials = count()


class Value:
    """An SSA value, compared by identity. It can be an atom of an `AffineExpr`."""

    __slots__ = ("definition", "name", "serial", "type")

    def __init__(self, type: Type, name: str = "", definition: Operation | None = None) -> None:
        self.type = type
        self.name = name
        """What the source called it, without the `%`. A hint: it may be empty, and need not be unique."""
        self.definition = definition
        """The operation that gives it, or None for a block argument."""
        self.serial = next(_serials)

    @property
    def key(self) -> tuple[str, int]:
        """Older values come first."""
        return "%", self.serial

    def typed(self, kind: type[T]) -> T:
        """The type, which must be of this kind."""
        if not isinstance(self.type, kind):
            raise SpvbinError(f"expected a {kind.__name__.removesuffix('Type').lower()} here, found {self.type}")
        return self.type

    def made_by(self, *names: str) -> Operation | None:
        """The operation that gives it, if that has one of these names."""
        return self.definition if self.definition and self.definition.name in names else None

    def __repr__(self) -> str:
        return f"%{self.name or self.serial}"


class Block:
    __slots__ = ("arguments", "operations")

    def __init__(self, arguments: Iterable[Value] = (), operations: Iterable[Operation] = ()) -> None:
        self.arguments = list(arguments)
        self.operations = list(operations)

    @property
    def terminator(self) -> Operation:
        """The last operation. Those that MLIR's text may leave out, such as `scf.yield`, are always here."""
        return self.operations[-1]

    def walk(self) -> Iterator[Operation]:
        """Every operation inside, in order, each before those that it holds."""
        pending = self.operations[::-1]
        while pending:
            yield (op := pending.pop())
            if op.regions:
                for block in reversed(op.blocks):
                    pending += reversed(block.operations)


Region = list[Block]


class Operation:
    """An operation, with the operands, attributes and regions of MLIR's generic form, in its order.

    `attributes` says which Python value stands for which attribute.
    """

    __slots__ = ("attributes", "location", "name", "operands", "regions", "results", "segments", "successors")

    def __init__(
        self,
        name: str,
        location: Location,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        attributes: dict[str, Any] | None = None,
        regions: Iterable[Region] = (),
        segments: Sequence[int] | None = None,
        successors: Iterable[Block] = (),
    ) -> None:
        self.name = name
        self.location = location
        self.operands = list(operands)
        self.results = [Value(type, "", self) for type in types]
        self.attributes = attributes or {}
        self.regions: Sequence[Region] = tuple(regions)
        self.segments = segments
        """MLIR's `operandSegmentSizes`, on exactly the operations that have it there."""
        self.successors = tuple(successors)

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def source(self) -> Value:
        """What a view, a cast, a query or an extraction is of."""
        return self.operands[0]

    @property
    def left(self) -> Value:
        return self.operands[0]

    @property
    def right(self) -> Value:
        """The second operand of a binary operation."""
        return self.operands[1]

    @property
    def condition(self) -> Value:
        """What a branch, a selection or an `scf.condition` goes by."""
        return self.operands[0]

    @property
    def body(self) -> Block:
        """The entry block of the first region."""
        return self.regions[0][0]

    @property
    def blocks(self) -> list[Block]:
        return [block for region in self.regions for block in region] if self.regions else []

    @property
    def groups(self) -> list[list[Value]]:
        """The operands, split by `segments`."""
        ends = accumulate(self.segments or [len(self.operands)], initial=0)
        return [self.operands[start:end] for start, end in pairwise(ends)]

    def __getitem__(self, attribute: str) -> Any:
        if attribute not in self.attributes:
            raise self.error(f"{self.name} needs the attribute '{attribute}'")
        return self.attributes[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def set_results(self, results: Iterable[Value]) -> None:
        """Become the definition of these values, whose uses then need no rewriting."""
        self.results = list(results)
        for result in self.results:
            result.definition = self

    def walk(self) -> Iterator[Operation]:
        """This operation and every one inside it."""
        return Block(operations=[self]).walk()

    def error(self, problem: str) -> SourceError:
        return SourceError(problem, self.location)

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"


def yielding(operations: Iterable[Operation], location: Location, values: Iterable[Value] = ()) -> Block:
    """A block of these operations, which ends by yielding the values."""
    return Block([], [*operations, Operation("scf.yield", location, values)])


def defined_in(operations: Iterable[Operation]) -> set[Value]:
    values: set[Value] = set()
    for op in Block(operations=operations).walk():
        values.update(op.results)
        for block in op.blocks:
            values.update(block.arguments)
    return values


def used_in(operations: Iterable[Operation]) -> set[Value]:
    return {operand for op in Block(operations=operations).walk() for operand in op.operands}


def leading_to(
    values: Iterable[Value], operations: Sequence[Operation], given: Collection[Value] = ()
) -> list[Operation]:
    """The backward slice: those of the operations that are needed to compute the values from the given ones."""
    needed, found = set(values).difference(given), []
    for op in reversed(operations):
        if not needed.isdisjoint(op.results):
            found.append(op)
            needed |= used_in([op]).difference(given)
    return found[::-1]


def free_in(operations: Sequence[Operation]) -> list[Value]:
    """The values that these operations take from outside, oldest first."""
    return sorted(used_in(operations) - defined_in(operations), key=lambda value: value.serial)

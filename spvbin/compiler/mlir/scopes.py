"""What `%name` and `^name` mean at each place in the text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from spvbin.abi.types import Type
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.types import OpaqueType
from spvbin.compiler.mlir.operation_state import Use
from spvbin.compiler.mlir.signatures import counted
from spvbin.errors import Location, Source, SourceError
from spvbin.grammar.tables import suggestion

UNKNOWN = OpaqueType("!spvbin.unknown")
"""The type of a value until a use tells it: one not yet defined, or the result of an unknown operation."""


class NameScope:
    """The names inside one isolated operation. A name may be used before the place that defines it."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.values: dict[str, list[Value]] = {}
        self._awaited: dict[str, dict[int, Use]] = {}
        self._defined: list[str] = []
        self._blocks: dict[str, Block] = {}
        self._awaited_blocks: dict[str, int] = {}

    def _error(self, problem: str, offset: int) -> SourceError:
        return SourceError(problem, Location(self.source, offset))

    def use(self, name: str, number: int, spelling: str, offset: int) -> Use:
        if name not in self.values:
            first = self._awaited.setdefault(name, {}).setdefault(number, Use(Value(UNKNOWN), spelling, offset))
            return Use(first.value, spelling, offset)
        if number >= len(group := self.values[name]):
            raise self._error(f"%{name} has only {counted(len(group), 'value')}", offset)
        return Use(group[number], spelling, offset)

    def resolve(self, use: Use, type: Type) -> None:
        """Check a use against the type that its operation's text gives it."""
        if use.value.type is UNKNOWN:
            use.value.type = type
        elif use.value.type is not type and use.value.type != type and type is not UNKNOWN:
            raise self._error(f"{use.spelling} has type {use.value.type}, but is used here as {type}", use.offset)

    def define(self, name: str, values: list[Value], offset: int) -> list[Value]:
        """Name `values`. Return them, but with those of any earlier uses in their place."""
        if name in self.values:
            raise self._error(f"%{name} is already defined", offset)
        self.values[name] = values
        self._defined.append(name)
        for number, use in self._awaited.pop(name, {}).items():
            defined = self.use(name, number, use.spelling, use.offset)
            self.resolve(defined, use.value.type)
            use.value.type, use.value.definition = defined.value.type, defined.value.definition
            values[number] = use.value
        for value in values:
            value.name = "" if name.isdigit() else name
        return values

    def block(self, label: str, offset: int) -> Block:
        if label not in self._blocks:
            self._blocks[label] = Block()
            self._awaited_blocks[label] = offset
        return self._blocks[label]

    def define_block(self, label: str, offset: int) -> Block:
        block = self.block(label, offset)
        if self._awaited_blocks.pop(label, None) is None:
            raise self._error(f"^{label} is already defined", offset)
        return block

    @contextmanager
    def region(self) -> Iterator[None]:
        outer = self._defined, self._blocks, self._awaited_blocks
        self._defined, self._blocks, self._awaited_blocks = [], {}, {}
        yield
        for label, offset in self._awaited_blocks.items():
            raise self._error(f"there is no block ^{label} in this region", offset)
        for name in self._defined:
            del self.values[name]
        self._defined, self._blocks, self._awaited_blocks = outer

    def close(self) -> None:
        for name, uses in self._awaited.items():
            hint = suggestion(f"%{name}", (f"%{known}" for known in self.values))
            raise self._error(f"%{name} is not defined here{hint}", next(iter(uses.values())).offset)

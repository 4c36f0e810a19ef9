"""The tables of spec/, as objects that are made when first asked for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import IntEnum, IntFlag
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from spvbin.errors import SpvbinError
from spvbin.files import read_table

_Row = dict[str, Any]


class Requirements(NamedTuple):
    """What a module needs in order to use an instruction or an enumerant."""

    capabilities: tuple[str, ...]  # Any one will do. For a capability: those that it implies.
    extensions: tuple[str, ...]  # Any one will do, and none is needed from `version` on.
    version: tuple[int, int] | None  # None if it is in no core version.
    last_version: tuple[int, int] | None


class Operand(NamedTuple):
    name: str
    kind: OperandKind
    quantifier: str  # "" for exactly one, "?" for optional, "*" for any number.


class EnumerantInfo(NamedTuple):
    name: str
    value: int
    parameters: tuple[Operand, ...]
    requirements: Requirements


class InstructionInfo(NamedTuple):
    opname: str
    opcode: int
    operands: tuple[Operand, ...]
    requirements: Requirements
    category: str  # The specification's section, such as "Type-Declaration".

    @property
    def has_result_type(self) -> bool:
        return bool(self.operands) and self.operands[0].name == "result_type"

    @property
    def has_result(self) -> bool:
        at = self.has_result_type
        return len(self.operands) > at and self.operands[at].name == "result"


class _OpenEnum(IntEnum):
    """A value that the grammar lacks is a member too, named by its number."""

    @classmethod
    def _missing_(cls, value: object) -> _OpenEnum | None:
        if not isinstance(value, int):
            return None
        member = int.__new__(cls, value)
        member._name_, member._value_ = str(value), value
        return member


class _Rows:
    """Rows of a table, found by name, alias or number."""

    def __init__(self, rows: dict[str, _Row]) -> None:
        self._rows = rows

    @cached_property
    def names(self) -> dict[int, str]:
        """The main name of each number."""
        return {row["value"]: name for name, row in reversed(self._rows.items())}

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The number of each name and alias."""
        numbers = {name: row["value"] for name, row in self._rows.items()}
        return numbers | {alias: row["value"] for row in self._rows.values() for alias in row.get("aliases", ())}

    def _row(self, key: str | int) -> tuple[str, _Row] | None:
        name = self.names.get(self.numbers.get(key, -1) if isinstance(key, str) else key)
        return None if name is None else (name, self._rows[name])


class OperandKind(_Rows):
    """A kind of operand. Its `category` is Id, Literal, Composite, ValueEnum or BitEnum."""

    def __init__(self, name: str, row: _Row, owner: InstructionSet) -> None:
        super().__init__(row.get("enumerants", {}))
        self.name = name
        self.category: str = row["category"]
        self.is_enum = self.category.endswith("Enum")
        self.is_mask = self.category == "BitEnum"
        self.bases = tuple(owner.kind(base) for base in row.get("bases", ()))
        self._owner = owner
        self._found: dict[str | int, EnumerantInfo] = {}

    def __repr__(self) -> str:
        return f"<OperandKind {self.name}>"

    def __iter__(self) -> Iterator[EnumerantInfo]:
        return map(self.enumerant, self._rows)

    @cached_property
    def has_parameters(self) -> bool:
        return any("operands" in row for row in self._rows.values())

    @cached_property
    def enum(self) -> Any:
        """The kind as an `IntEnum`, or an `IntFlag` if it is a mask."""
        base: Any = IntFlag if self.is_mask else _OpenEnum
        return base(self.name, self.numbers, module="spvbin.grammar")

    def find(self, key: str | int) -> EnumerantInfo | None:
        if key not in self._found and (found := self._row(key)):
            name, row = found
            self._found[key] = EnumerantInfo(name, row["value"], _operands(row, self._owner), _requirements(row))
        return self._found.get(key)

    def enumerant(self, key: str | int) -> EnumerantInfo:
        """The enumerant of this name, alias or value."""
        if found := self.find(key):
            return found
        raise SpvbinError(f"{self.name} has no enumerant {key!r}{suggestion(key, self.numbers)}")

    def value(self, given: str | int) -> int:
        """The number for a name, or for `A|B` in a mask. A number stands for itself."""
        if not isinstance(given, str):
            return given
        value = 0
        for name in given.split("|") if self.is_mask else [given]:
            value |= self.enumerant(name).value
        return value

    def selected(self, value: int) -> list[EnumerantInfo]:
        """The enumerant, or a mask's in bit order, up to the first that is unknown and may have parameters."""
        parts = [1 << bit for bit in range(value.bit_length()) if value >> bit & 1] if self.is_mask else [value]
        known = []
        for part in parts:
            if found := self.find(part):
                known.append(found)
            elif self.has_parameters:
                break
        return known


class InstructionSet(_Rows):
    """The core instructions, or an extended instruction set."""

    def __init__(self, name: str, table: _Row) -> None:
        super().__init__(table["instructions"])
        self.name = name
        self._table = table
        self._kinds: dict[str, OperandKind] = {}
        self._found: dict[str | int, InstructionInfo] = {}

    def __repr__(self) -> str:
        return f"<InstructionSet {self.name}>"

    def __iter__(self) -> Iterator[InstructionInfo]:
        return map(self.instruction, self._rows)

    @property
    def kind_names(self) -> Iterable[str]:
        kinds: _Row = self._table["kinds"]
        return kinds.keys()

    def kind(self, name: str) -> OperandKind:
        if name not in self._kinds:
            if name in self.kind_names:
                self._kinds[name] = OperandKind(name, self._table["kinds"][name], self)
            elif self is core():
                raise SpvbinError(f"there is no operand kind {name!r}{suggestion(name, self.kind_names)}")
            else:
                return core().kind(name)
        return self._kinds[name]

    def find(self, key: str | int) -> InstructionInfo | None:
        if key not in self._found and (found := self._row(key)):
            name, row = found
            operands, category = _operands(row, self), row.get("class", "")
            self._found[key] = InstructionInfo(name, row["value"], operands, _requirements(row), category)
        return self._found.get(key)

    def instruction(self, key: str | int) -> InstructionInfo:
        """The instruction of this name, alias or opcode."""
        if found := self.find(key):
            return found
        raise SpvbinError(f"{self.name} has no instruction {key!r}{suggestion(key, self.numbers)}")


@cache
def core() -> InstructionSet:
    return InstructionSet("SPIR-V", read_table("spirv"))


@cache
def opcodes_of(*opnames: str) -> frozenset[int]:
    return frozenset(core().instruction(opname).opcode for opname in opnames)


@lru_cache(maxsize=64)
def extended_set(import_name: str) -> InstructionSet | None:
    """The set that `OpExtInstImport` means by this name, if it is known."""
    for pattern, table_name in core()._table["extended_sets"].items():
        if import_name.startswith(pattern[:-1]) if pattern.endswith("*") else import_name == pattern:
            return _extended_set(pattern.removesuffix(".*"), table_name)
    return None


def extended_sets() -> Iterator[tuple[str, InstructionSet]]:
    """Every known extended instruction set, with a name that imports it."""
    for pattern, table_name in core()._table["extended_sets"].items():
        yield pattern.removesuffix("*"), _extended_set(pattern.removesuffix(".*"), table_name)


def is_nonsemantic(import_name: str) -> bool:
    """Such a set may be unknown, or newer than its grammar: all of its operands are ids."""
    return import_name.startswith("NonSemantic.")


@cache
def _extended_set(name: str, table_name: str) -> InstructionSet:
    return InstructionSet(name, read_table(table_name))


def generator_name(tool_id: int) -> str | None:
    """The registered name of the tool in the high half of a header's generator word."""
    names: dict[str, str] = core()._table["generators"]
    return names.get(str(tool_id))


def suggestion(given: object, names: Iterable[str]) -> str:
    """The end of a message about a misspelt name."""
    from difflib import get_close_matches

    close = get_close_matches(given[:80], list(names), n=1) if isinstance(given, str) else []
    return f"; did you mean {close[0]}?" if close else ""


def _operands(row: _Row, owner: InstructionSet) -> tuple[Operand, ...]:
    operands = []
    for word in row.get("operands", "").split():
        name, _, kind = word.rstrip("?*").partition(":")
        operands.append(Operand(name, owner.kind(kind), word[-1] if word[-1] in "?*" else ""))
    return tuple(operands)


def _requirements(row: _Row) -> Requirements:
    first, last = _version(row.get("version", "1.0")), _version(row.get("lastVersion", "None"))
    return Requirements(tuple(row.get("capabilities", ())), tuple(row.get("extensions", ())), first, last)


def _version(text: str) -> tuple[int, int] | None:
    major, dot, minor = text.partition(".")
    return (int(major), int(minor)) if dot else None

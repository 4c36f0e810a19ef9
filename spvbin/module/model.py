"""A whole module."""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from spvbin import grammar
from spvbin.errors import SpvbinError
from spvbin.files import file_error, read_within, write_whole
from spvbin.module.binary import MAX_FILE_BYTES, Binary, ByteOrder, frame, read_binary
from spvbin.module.index import Index
from spvbin.module.instruction import Instruction
from spvbin.module.numbers import NumberType
from spvbin.module.scope import Scope, declared_number
from spvbin.schema.instructions import OPCODE_MASK
from spvbin.schema.layout import HEADER_WORDS, MAGIC
from spvbin.schema.plans import result_position


class Header(NamedTuple):
    """The words after the magic number, as they are stored."""

    version: int
    generator: int
    bound: int
    schema: int


class _Instructions(list[Instruction]):
    """A list that drops its index when it changes."""

    lookup: Index | None = None


def _dropping_index(method: Callable[..., Any]) -> Callable[..., Any]:
    def change(self: _Instructions, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        finally:
            self.lookup = None

    return change


for _name in "append extend insert pop remove clear sort reverse __setitem__ __delitem__ __iadd__ __imul__".split():  # noqa: SIM905
    setattr(_Instructions, _name, _dropping_index(getattr(list, _name)))


class Module:
    """A header and a list of instructions. Whatever is not changed is saved as it was read.

    Without a `bound`, it is one more than the greatest result id.
    """

    def __init__(
        self,
        instructions: Iterable[Instruction] = (),
        *,
        version: tuple[int, int] = (1, 0),
        generator: int = 0,
        bound: int | None = None,
        schema: int = 0,
    ) -> None:
        # A loaded module stays as words until someone asks for its instructions.
        self._content: Binary | _Instructions = _Instructions(instructions)
        if bound is None:
            bound = 1 + max((one.result or 0 for one in self.instructions), default=0)
        self.header = Header(0, generator, bound, schema)
        self.version = version
        self.byte_order: ByteOrder = "little"
        self.padding_words = 0  # Zeros after the last instruction.

    @classmethod
    def from_binary(cls, binary: Binary) -> Module:
        module = cls()
        module._content = binary
        module.header = Header(*binary.words[1:HEADER_WORDS])
        module.byte_order = binary.byte_order
        module.padding_words = len(binary.words) - binary.starts[-1]
        return module

    def to_binary(self) -> Binary:
        try:
            words = array("I", [MAGIC, *self.header])
        except (OverflowError, TypeError):
            raise SpvbinError(f"{self.header} does not fit in words") from None
        if isinstance(self._content, Binary):
            starts = self._content.starts
            words += self._content.words[HEADER_WORDS : starts[-1]]
        else:
            words.extend(chain.from_iterable(one.words for one in self._content))
            starts = frame(words)
        words.frombytes(bytes(4 * self.padding_words))
        return Binary(words, starts, self.byte_order)

    def __bytes__(self) -> bytes:
        return bytes(self.to_binary())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the binary. The file appears whole or not at all."""
        write_whole(path, bytes(self))

    def __repr__(self) -> str:
        count = len(self._content.starts) - 1 if isinstance(self._content, Binary) else len(self._content)
        return f"<Module: SPIR-V {self.version[0]}.{self.version[1]}, {count} instructions>"

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self.instructions)

    @property
    def version(self) -> tuple[int, int]:
        return self.header.version >> 16 & 0xFF, self.header.version >> 8 & 0xFF

    @version.setter
    def version(self, version: tuple[int, int]) -> None:
        major, minor = version
        self.header = self.header._replace(version=major << 16 | minor << 8)

    @property
    def bound(self) -> int:
        return self.header.bound

    @bound.setter
    def bound(self, bound: int) -> None:
        self.header = self.header._replace(bound=bound)

    def new_id(self) -> int:
        """Raise the bound by one, and return the id that this frees."""
        self.bound = max(self.bound, 1) + 1
        return self.bound - 1

    @property
    def instructions(self) -> list[Instruction]:
        """A list to read and change like any other."""
        return self._instructions()

    @instructions.setter
    def instructions(self, instructions: Iterable[Instruction]) -> None:
        if instructions is not self._content:
            self._content = _Instructions(instructions)

    def find(self, *opnames: str, **fields: Any) -> list[Instruction]:
        """The instructions with one of these names, or any, whose fields have these values, in module order."""
        opcodes = {grammar.instruction(opname).opcode for opname in opnames}
        found = self._index().with_opcodes(opcodes) if opcodes else self.instructions
        return [one for one in found if all(_matches(one, name, value) for name, value in fields.items())]

    def definition(self, id: int) -> Instruction:
        """The instruction whose result is `id`."""
        if found := self._index().definitions.get(id):
            return found
        raise SpvbinError(f"no instruction defines %{id}")

    def defines(self, id: int) -> bool:
        return id in self._index().definitions

    def type_of(self, id: int) -> Instruction:
        """The instruction that declares the type of the value `id`."""
        definition = self.definition(id)
        if definition.result_type is None:
            raise SpvbinError(f"%{id} is an {definition.opname}, which has no type")
        return self.definition(definition.result_type)

    def uses(self, id: int) -> list[Instruction]:
        """The instructions that refer to `id`."""
        return [one for one in self.instructions if id in one.words and id in one.used_ids()]

    def name(self, id: int, member: int | None = None) -> str | None:
        """What the first OpName calls `id`, or the first OpMemberName one of its members."""
        found = self._index().names.get((id, member))
        return found["name"] if found else None

    def decorations(self, id: int, member: int | None = None) -> list[Instruction]:
        """The instructions that decorate `id`, or one of its members, directly or through a decoration group."""
        return self._index().decorations(id, member)

    def decoration(self, id: int, decoration: str | int, member: int | None = None) -> Instruction | None:
        """The first of `decorations` that is of this kind. Its `parameters` hold the values."""
        wanted = grammar.kind("Decoration").value(decoration)
        return next((one for one in self.decorations(id, member) if one.decoration == wanted), None)

    def number_type(self, type_id: int) -> NumberType:
        """What an OpTypeInt or OpTypeFloat declares."""
        declaration = self.definition(type_id)
        if found := declared_number(declaration.words):
            return found
        raise SpvbinError(f"%{type_id} is an {declaration.opname}, not an integer or floating-point type")

    def constant_value(self, id: int) -> bool | int | float:
        """The value of a scalar constant, or the default of a specialization constant."""
        constant = self.definition(id)
        if constant.opname in _BOOLEANS:
            return _BOOLEANS[constant.opname]
        if constant.opname == "OpConstantNull" and self.type_of(id).opname == "OpTypeBool":
            return False
        if constant.opname not in ("OpConstant", "OpSpecConstant", "OpConstantNull"):
            raise SpvbinError(f"%{id} is an {constant.opname}, not a scalar constant")
        return self.number_type(constant["result_type"]).decode(constant.fields.get("value", 0))

    def set_constant_value(self, id: int, value: int | float) -> None:
        """Change the number in an OpConstant or OpSpecConstant."""
        constant = self.definition(id)
        if constant.opname not in ("OpConstant", "OpSpecConstant"):
            raise SpvbinError(f"%{id} is an {constant.opname}, which holds no number")
        constant.value = self.number_type(constant["result_type"]).encode(value)

    def _instructions(self) -> _Instructions:
        if isinstance(self._content, Binary):
            self._content = _Instructions(_split(self._content))
        return self._content

    def _index(self) -> Index:
        instructions = self._instructions()
        if not instructions.lookup or instructions.lookup.key_edits != Instruction.key_edits:
            instructions.lookup = Index(instructions)
        return instructions.lookup


_BOOLEANS = {"OpConstantTrue": True, "OpSpecConstantTrue": True, "OpConstantFalse": False, "OpSpecConstantFalse": False}


def _matches(instruction: Instruction, name: str, wanted: Any) -> bool:
    if name not in instruction.fields:
        return False
    value = instruction[name]
    if isinstance(wanted, str) and isinstance(value, Enum):
        wanted = grammar.kind(type(value).__name__).value(wanted)
    elif isinstance(wanted, str) and name == "instruction" and (callee := instruction.extended):
        value = callee.opname
    return bool(value == (tuple(wanted) if isinstance(wanted, list) else wanted))


def _split(binary: Binary) -> Iterator[Instruction]:
    defined_at: dict[int, int] = {}
    scope, opnames = Scope(defined_at.get, binary.words_at), grammar.core().names
    for start in binary.starts[:-1]:
        words = binary.words_at(start)
        opcode, selector, set_name = words[0] & OPCODE_MASK, None, None
        if 0 < (at := result_position(opcode)) < len(words):
            defined_at.setdefault(words[at], start)
        if len(words) > 3 and opnames.get(opcode) == "OpSwitch":
            selector = scope.selector_type(words[1], start)
        elif len(words) > 3 and opnames.get(opcode) in ("OpExtInst", "OpExtInstWithForwardRefsKHR"):
            set_name = scope.import_name(words[3], start)
        literal_words = selector.literal_words if selector else 1
        yield Instruction.from_words(words, literal_words=literal_words, extended_set=set_name, word_offset=start)


ModuleSource: TypeAlias = Module | str | os.PathLike[str] | bytes | bytearray | memoryview


def load(source: ModuleSource) -> Module:
    """Read a module from a path or from bytes: a binary of either byte order, hex text or a C array.

    Given a module, it makes a copy.
    """
    binary, damage = read_binary(_bytes_of(source))
    if damage:
        raise damage
    return Module.from_binary(binary)


def as_module(source: ModuleSource) -> Module:
    return source if isinstance(source, Module) else load(source)


def _bytes_of(source: ModuleSource) -> bytes:
    if isinstance(source, str | os.PathLike):
        return _read_file(source)
    try:
        return bytes(source if isinstance(source, Module) else memoryview(source))
    except TypeError:
        raise SpvbinError(f"expected a module, a path or bytes, not {type(source).__name__}") from None


def _read_file(path: str | os.PathLike[str]) -> bytes:
    if any(mark in str(path) for mark in "\0\n") and not os.path.exists(path):
        raise SpvbinError(f"{path!r:.60} is not a path; give a file's contents as bytes, or text to `spvbin.assemble`")
    try:
        with open(path, "rb") as file:
            return read_within(file, MAX_FILE_BYTES)
    except OSError as error:
        raise file_error(error, path) from None

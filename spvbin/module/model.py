"""A whole module."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

from spvbin import grammar
from spvbin.errors import SpvbinError
from spvbin.files import file_error, read_within, write_whole
from spvbin.module import rewriting, search
from spvbin.module.decorations import decorations_of, name_of
from spvbin.module.functions import BlockView, FunctionView, enclosing
from spvbin.module.index import BY_RESULT, BY_USED_ID
from spvbin.module.instruction import Instruction, MaybeNone
from spvbin.module.instruction_list import InstructionList
from spvbin.schema.binary import MAX_FILE_BYTES, Binary, frame, read_binary
from spvbin.schema.definitions import Definitions, declared_number
from spvbin.schema.layout import HEADER_WORDS, Header, version_pair, version_word
from spvbin.schema.numbers import NumberType
from spvbin.schema.plans import dependent_step, result_position
from spvbin.schema.words import OPCODE_MASK, WORD_BYTES, ByteOrder


class Module:
    """A header and a list of instructions. Whatever is not changed is saved as it was read.

    `bound` defaults to one more than the greatest result id.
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
        self._content: Binary | InstructionList = InstructionList(instructions)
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
        module.header = binary.header
        module.byte_order = binary.byte_order
        module.padding_words = len(binary.words) - binary.starts[-1]
        return module

    def to_binary(self) -> Binary:
        try:
            words = self.header.to_words()
        except (OverflowError, TypeError):
            raise SpvbinError(f"{self.header} does not fit in words") from None
        if isinstance(self._content, Binary):
            starts = self._content.starts
            words += self._content.words[HEADER_WORDS : starts[-1]]
        else:
            self._content.resolve(self._content)
            words.extend(chain.from_iterable(one.words for one in self._content))
            starts = frame(words)
        words.frombytes(bytes(WORD_BYTES * self.padding_words))
        return Binary(words, starts, self.byte_order)

    def __bytes__(self) -> bytes:
        return bytes(self.to_binary())

    def __eq__(self, other: object) -> bool:
        """Whether both would be saved as the same bytes."""
        return self is other or bytes(self) == bytes(other) if isinstance(other, Module) else NotImplemented

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the binary. The file appears whole or not at all."""
        write_whole(path, bytes(self))

    def __repr__(self) -> str:
        count = len(self._content.starts) - 1 if isinstance(self._content, Binary) else len(self._content)
        return f"<Module: SPIR-V {self.version[0]}.{self.version[1]}, {count} instructions>"

    def __iter__(self) -> Iterator[Instruction]:
        return self.instructions.iterate_through_edits()

    @property
    def version(self) -> tuple[int, int]:
        return version_pair(self.header.version)

    @version.setter
    def version(self, version: tuple[int, int]) -> None:
        self.header = self.header._replace(version=version_word(version))

    @property
    def bound(self) -> int:
        return self.header.bound

    @bound.setter
    def bound(self, bound: int) -> None:
        self.header = self.header._replace(bound=bound)

    def new_id(self) -> int:
        """Return an unused id, and raise the bound by one."""
        self.bound = max(self.bound, 1) + 1
        return self.bound - 1

    @property
    def instructions(self) -> InstructionList:
        """A list to read and change like any other. Iterating over the module gives the same instructions."""
        if isinstance(self._content, Binary):
            self._content = InstructionList(_split(self._content))
        return self._content

    @instructions.setter
    def instructions(self, instructions: Iterable[Instruction]) -> None:
        if instructions is not self._content:
            self._content = InstructionList(instructions)

    def find(self, *opnames: str, **fields: Any) -> list[Instruction]:
        """The instructions that have one of these names and all of these field values, in module order.

        With no names, every instruction is searched. An enumerant or an extended instruction may be given by its name.
        A misspelt name is an error.
        """
        return search.find(self.instructions, opnames, fields)

    def definition(self, id: int) -> Instruction:
        """The instruction whose result is `id`."""
        if found := self.instructions.lookup.first(BY_RESULT, _checked_id(id)):
            return found
        raise SpvbinError(f"no instruction defines %{id}")

    def defines(self, id: int) -> bool:
        """Whether some instruction has the result `id`."""
        return bool(self.instructions.lookup.count(BY_RESULT, _checked_id(id)))

    def type_of(self, id: int) -> Instruction:
        """The instruction that declares the type of the value `id`."""
        definition = self.definition(id)
        if definition.result_type is None:
            raise SpvbinError(f"%{id} is an {definition.opname}, which has no type")
        return self.definition(definition.result_type)

    def uses(self, id: int) -> list[Instruction]:
        """The instructions that refer to `id`."""
        return self.instructions.lookup.get(BY_USED_ID, _checked_id(id))

    def name(self, id: int, member: int | None = None) -> str | None:
        """The debug name of `id` or of one of its members, or None. If there are several, the first counts."""
        return name_of(self.instructions.lookup, _checked_id(id), member)

    def decorations(self, id: int, member: int | None = None) -> list[Instruction]:
        """The instructions that decorate `id`, or one of its members, directly or through a decoration group."""
        return decorations_of(self.instructions.lookup, _checked_id(id), member)

    def decoration(self, id: int, decoration: str | int, member: int | None = None) -> Instruction | MaybeNone:
        """The first of `decorations` that is of this kind, or None. Its `parameters` hold the values."""
        wanted = grammar.kind("Decoration").value(decoration)
        return next((one for one in self.decorations(id, member) if one["decoration"] == wanted), None)

    def number_type(self, type_id: int) -> NumberType:
        """What an OpTypeInt or OpTypeFloat declares."""
        declaration = self.definition(type_id)
        if found := declared_number(declaration.words):
            return found
        raise SpvbinError(f"%{type_id} is an {declaration.opname}, not an integer or floating-point type")

    def constant_value(self, id: int) -> bool | int | float:
        """The value of a scalar constant, or the default of a specialization constant."""
        constant = self.definition(id)
        self.instructions.resolve([constant])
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
        number = self.number_type(constant["result_type"])
        constant.update(value=number.encode(value), literal_words=number.literal_words)

    @property
    def functions(self) -> list[FunctionView]:
        return [FunctionView(self, one) for one in self.find("OpFunction")]

    def function_of(self, instruction: Instruction) -> FunctionView | None:
        """The function that contains an instruction, or None."""
        definition = enclosing(self, instruction, "OpFunction")
        return FunctionView(self, definition) if definition else None

    def block_of(self, instruction: Instruction) -> BlockView | None:
        """The block that contains an instruction, or None."""
        label = enclosing(self, instruction, "OpLabel")
        return BlockView(self, label) if label else None

    def insert_before(self, anchor: Instruction, *instructions: Instruction) -> None:
        """Insert instructions just before `anchor`, and raise the bound to fit their results."""
        self._insert(self.instructions.position(anchor), instructions)

    def insert_after(self, anchor: Instruction, *instructions: Instruction) -> None:
        """Insert instructions just after `anchor`, and raise the bound to fit their results."""
        self._insert(self.instructions.position(anchor) + 1, instructions)

    def replace_uses(self, old: int, new: int, among: Iterable[Instruction] | None = None) -> None:
        """Replace the id `old` by `new` wherever it is used, or only in the instructions `among`.

        Names and decorations stay with `old`. The definition of `new` is left alone, since it may use `old`.
        """
        rewriting.replace_uses(self.uses(old) if among is None else among, _checked_id(old), _checked_id(new))

    def remove(self, *parts: Instruction | FunctionView | BlockView) -> None:
        """Remove instructions, blocks or functions, with their results' names, decorations and interface entries.

        Other uses of their results stay.
        """
        if any(isinstance(part, list | tuple) for part in parts):
            raise TypeError("remove takes each part as an argument of its own: `remove(*parts)`")
        runs = (part.instructions if isinstance(part, FunctionView | BlockView) else [part] for part in parts)
        rewriting.remove(self.instructions, chain.from_iterable(runs))

    def renumber(self, mapping: Mapping[int, int] | None = None) -> dict[int, int]:
        """Change ids by `mapping`, or else number them from 1 in the order in which they first appear.

        It sets the bound, and returns a dictionary from old ids to new. An operand that the grammar does not know
        is an error, since it may be an id.
        """
        numbers = rewriting.renumber(self.instructions, mapping)
        self.bound = max(numbers.values(), default=0) + 1
        return numbers

    def _insert(self, position: int, instructions: Sequence[Instruction]) -> None:
        self.instructions[position:position] = instructions
        self.bound = max([self.bound, *((one.result or 0) + 1 for one in instructions)])


_BOOLEANS = {"OpConstantTrue": True, "OpSpecConstantTrue": True, "OpConstantFalse": False, "OpSpecConstantFalse": False}


def _checked_id(id: int) -> int:
    """A look-up by anything but a number would find nothing, and say nothing."""
    if isinstance(id, int) or id is None or hasattr(id, "__index__"):
        return id
    advice = "; pass its `.result`" if isinstance(id, Instruction) else "; pass its `.id`" if hasattr(id, "id") else ""
    raise SpvbinError(f"an id is an integer, not {id!r:.80}{advice}")


def _split(binary: Binary) -> Iterator[Instruction]:
    defined_at: dict[int, int] = {}
    definitions = Definitions(defined_at.get, binary.words_at)
    for start in binary.starts[:-1]:
        words = binary.words_at(start)
        opcode = words[0] & OPCODE_MASK
        if 0 < (at := result_position(opcode)) < len(words):
            defined_at.setdefault(words[at], start)
        literal_words, set_name = definitions.context(words, start) if dependent_step(opcode)[0] else (1, None)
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
        raise SpvbinError(
            f"{str(path)[:40]!r} is not a path; give a file's contents as bytes, or text to `spvbin.assemble`"
        )
    try:
        with open(path, "rb") as file:
            return read_within(file, MAX_FILE_BYTES)
    except OSError as error:
        raise file_error(error, path) from None

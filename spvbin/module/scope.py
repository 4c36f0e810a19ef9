"""What earlier instructions tell about the operands of later ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spvbin import grammar
from spvbin.module.numbers import NumberType
from spvbin.schema import plans
from spvbin.schema.instructions import OPCODE_MASK
from spvbin.schema.operands import String


class _Definition(NamedTuple):
    number: NumberType | None = None
    type_id: int | None = None
    import_name: str | None = None


class Scope:
    """Answers for the instruction at a `place`, such as its word offset. Only definitions before it are seen."""

    def __init__(self, defined_at: Callable[[int], int | None], words_at: Callable[[int], Sequence[int]]) -> None:
        self._defined_at = defined_at
        self._words_at = words_at
        self._definitions: dict[int, _Definition] = {}

    def number_type(self, type_id: int, place: int) -> NumberType | None:
        return self._definition(type_id, place).number

    def selector_type(self, value_id: int, place: int) -> NumberType | None:
        """The type of a value, if it is an integer."""
        type_id = self._definition(value_id, place).type_id
        number = None if type_id is None else self.number_type(type_id, place)
        return number if number and number.kind != "float" else None

    def import_name(self, set_id: int, place: int) -> str | None:
        return self._definition(set_id, place).import_name

    def _definition(self, id: int, place: int) -> _Definition:
        defined_at = self._defined_at(id)
        if defined_at is None or defined_at >= place:
            return _Definition()
        if id not in self._definitions:
            words = self._words_at(defined_at)
            type_id = words[1] if plans.result_position(words[0] & OPCODE_MASK) == 2 else None
            self._definitions[id] = _Definition(declared_number(words), type_id, _imported_name(words))
        return self._definitions[id]


def declared_number(words: Sequence[int]) -> NumberType | None:
    """The type, if the words are an OpTypeInt or OpTypeFloat."""
    match _opname(words), *words[2:4]:
        case "OpTypeInt", int(width), int(signedness):
            return NumberType("int" if signedness else "uint", width)
        case "OpTypeFloat", int(width):
            return NumberType("float", width)
        case "OpTypeFloat", int(width), int(encoding):
            return NumberType("float", width, grammar.kind("FPEncoding").names.get(encoding, str(encoding)))
    return None


def _imported_name(words: Sequence[int]) -> str | None:
    return String.decode(plans.pack(words[2:])) if _opname(words) == "OpExtInstImport" else None


def _opname(words: Sequence[int]) -> str | None:
    return grammar.core().names.get(words[0] & OPCODE_MASK)

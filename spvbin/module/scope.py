"""What earlier instructions tell about the operands of later ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from spvbin import grammar
from spvbin.module.numbers import NumberType
from spvbin.schema import plans
from spvbin.schema.instructions import OPCODE_MASK
from spvbin.schema.operands import String


class Scope:
    """Answers for the instruction at a `place`, such as its word offset. Only definitions before it are seen."""

    def __init__(self, defined_at: Mapping[int, int], words_at: Callable[[int], Sequence[int]]) -> None:
        self._defined_at = defined_at
        self._words_at = cache(words_at)
        self._number_at = cache(lambda place: declared_number(self._words_at(place)))
        self._import_at = cache(lambda place: _imported_name(self._words_at(place)))

    def number_type(self, type_id: int, place: int) -> NumberType | None:
        defined_at = self._defined_at.get(type_id, place)
        return self._number_at(defined_at) if defined_at < place else None

    def selector_type(self, value_id: int, place: int) -> NumberType | None:
        """The type of a value, if it is an integer."""
        defined_at = self._defined_at.get(value_id, place)
        if defined_at >= place:
            return None
        words = self._words_at(defined_at)
        number = self.number_type(words[1], place) if plans.result_position(words[0] & OPCODE_MASK) == 2 else None
        return number if number and number.kind != "float" else None

    def import_name(self, set_id: int, place: int) -> str | None:
        defined_at = self._defined_at.get(set_id, place)
        return self._import_at(defined_at) if defined_at < place else None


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

"""What earlier instructions decide about the operands of later ones: a literal's width, and a callee's set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from spvbin import grammar
from spvbin.schema import codec, plans
from spvbin.schema.numbers import NumberType
from spvbin.schema.operands import TypedLiteral
from spvbin.schema.words import OPCODE_MASK


class _Defined(NamedTuple):
    number: NumberType | None = None
    type_id: int | None = None
    import_name: str | None = None


class Definitions:
    """Answers for the instruction at a `place`, such as its word offset. Only definitions before it are seen."""

    def __init__(self, defined_at: Callable[[int], int | None], words_at: Callable[[int], Sequence[int]]) -> None:
        self._defined_at = defined_at
        self._words_at = words_at
        self._found: dict[int, _Defined] = {}

    def literal_type(self, literal: TypedLiteral, deciding_id: int, place: int) -> NumberType | None:
        """The type of a literal, given the id in its `decided_by` field: a type, or else an integer value."""
        defined = self._defined(deciding_id, place)
        if literal.to_end:
            return defined.number
        number = None if defined.type_id is None else self._defined(defined.type_id, place).number
        return number if number and number.kind != "float" else None

    def import_name(self, set_id: int, place: int) -> str | None:
        return self._defined(set_id, place).import_name

    def context(self, words: Sequence[int], place: int) -> tuple[int, str | None]:
        """What an instruction cannot be read without: the words in each literal, and the name of its callee's set."""
        step, at = plans.dependent_step(words[0] & OPCODE_MASK)
        if not step or at >= len(words):
            return 1, None
        if step.shape == "callee":
            return 1, self.import_name(words[at], place)
        number = None if step.schema.to_end else self.literal_type(step.schema, words[at], place)
        return number.literal_words if number else 1, None

    def _defined(self, id: int, place: int) -> _Defined:
        defined_at = self._defined_at(id)
        if defined_at is None or defined_at >= place:
            return _Defined()
        if id not in self._found:
            words = self._words_at(defined_at)
            type_id = words[1] if plans.result_position(words[0] & OPCODE_MASK) == 2 else None
            self._found[id] = _Defined(declared_number(words), type_id, imported_name(words))
        return self._found[id]


def declared_number(words: Sequence[int]) -> NumberType | None:
    """The type, if the words are an OpTypeInt or OpTypeFloat."""
    return _number(words[0], *words[2:]) if _opname(words) in ("OpTypeInt", "OpTypeFloat") else None


def imported_name(words: Sequence[int]) -> str | None:
    """The name of the set, if the words are an OpExtInstImport."""
    if _opname(words) == "OpExtInstImport":
        with suppress(plans.Malformed):
            return str(codec.decode(words)["name"])
    return None


@lru_cache(maxsize=256)
def _number(first_word: int, *operands: int) -> NumberType | None:
    """It goes without the result id, so that all modules share the answer."""
    try:
        fields = codec.decode([first_word, 0, *operands])
    except plans.Malformed:
        return None
    if "signedness" in fields:
        return NumberType("int" if fields["signedness"] else "uint", fields["width"])
    encoding = fields["floating_point_encoding"]
    return NumberType("float", fields["width"], None if encoding is None else encoding.name)


def _opname(words: Sequence[int]) -> str | None:
    return grammar.core().names.get(words[0] & OPCODE_MASK)

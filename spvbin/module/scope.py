"""What earlier instructions tell about the operands of later ones."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin import grammar
from spvbin.grammar import InstructionSet
from spvbin.module.numbers import NumberType
from spvbin.schema import plans
from spvbin.schema.instructions import OPCODE_MASK
from spvbin.schema.operands import String


class Scope:
    """Follows a module in order. Instructions too short to tell anything are passed over."""

    def __init__(self) -> None:
        self._opnames = grammar.core().names
        self._numbers: dict[int, NumberType] = {}  # Of scalar types and of their values.
        self._sets: dict[int, InstructionSet | None] = {}

    def enter(self, words: Sequence[int]) -> tuple[int, InstructionSet | None]:
        """Take in the next instruction; return how wide its literals are, and the extended set that it calls."""
        opcode = words[0] & OPCODE_MASK
        opname = self._opnames.get(opcode)
        if len(words) < 3:
            return 1, None
        if plans.result_position(opcode) == 2:
            if words[1] in self._numbers:
                self._numbers[words[2]] = self._numbers[words[1]]
            if opname in EXTENDED_CALLS and len(words) > 3:
                return 1, self._sets.get(words[3])
        elif opname == "OpSwitch" and words[1] in self._numbers:
            return self._numbers[words[1]].literal_words, None
        elif opname == "OpExtInstImport":
            self._sets[words[1]] = grammar.extended_set(String.decode(plans.pack(words[2:])))
        elif number := self.declared_number(words):
            self._numbers[words[1]] = number
        return 1, None

    @staticmethod
    def declared_number(words: Sequence[int]) -> NumberType | None:
        """The type, if the words are an OpTypeInt or OpTypeFloat."""
        match grammar.core().names.get(words[0] & OPCODE_MASK), *words[2:4]:
            case "OpTypeInt", int(width), int(signedness):
                return NumberType("int" if signedness else "uint", width)
            case "OpTypeFloat", int(width):
                return NumberType("float", width)
            case "OpTypeFloat", int(width), int(encoding):
                return NumberType("float", width, grammar.kind("FPEncoding").names.get(encoding, str(encoding)))
        return None


EXTENDED_CALLS = ("OpExtInst", "OpExtInstWithForwardRefsKHR")

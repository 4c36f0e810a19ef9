"""Encodes one statement: an instruction's tokens, up to the next instruction's."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, NoReturn

from spvbin import grammar
from spvbin.assembly.literals import FLOAT, WORD, parse_number, parse_string
from spvbin.assembly.text_plans import callee_plan, is_readable, named_set, text_plan
from spvbin.assembly.tokens import Tokens
from spvbin.errors import SourceError, SpvbinError, warn
from spvbin.grammar import InstructionInfo
from spvbin.grammar.tables import is_nonsemantic, suggestion
from spvbin.schema import plans
from spvbin.schema.definitions import Definitions, declared_number
from spvbin.schema.instructions import UNKNOWN_OPNAME
from spvbin.schema.numbers import NumberType
from spvbin.schema.operands import String, TypedLiteral
from spvbin.schema.plans import Plan, PlanStep
from spvbin.schema.words import MAX_WORD_COUNT, WORD_BITS, WORD_COUNT_SHIFT, unpack

NO_SPACES = "the = after a result needs a space on each side"

_HALF_WORD = NumberType("uint", 16)
_SIGNED_WORD = NumberType("int", 32)


def is_opname(token: str) -> bool:
    return token.startswith("Op") and "A" <= token[2:3] <= "Z"


class TextContext(NamedTuple):
    """What the statements of one text share."""

    tokens: Tokens
    id_of: Callable[[str], int]
    definitions: Definitions
    version: tuple[int, int] | None  # Without one, any instruction is allowed.


class Statement(plans.OperandSource):
    """The tokens from `begin` to `end`, as `words`. An id appears as its complement, and so is told by its sign."""

    def __init__(self, context: TextContext, place: int, begin: int, end: int) -> None:
        self.words: list[int] = []
        self._context = context
        self._texts = context.tokens.texts(begin, end)
        self._place = place
        self._begin = begin
        self._at = 0
        self._end = end - begin
        self._opname, self._opcode = "", 0
        self._called: tuple[str, InstructionInfo | None] = ("", None)  # The import name, and the instruction.
        self._result: str | None = None
        self._is_raw = False  # After a `!` word, operands are read by their looks alone.
        try:
            self._statement()
        except SourceError:
            raise
        except (ValueError, SpvbinError) as fault:
            raise context.tokens.error(str(fault), begin + self._at - 1) from None

    def _statement(self) -> None:
        token = self._next_token()
        if self._at < self._end and token[0] == "%" and self._texts[self._at] == "=":
            self._result, self._at = token, self._at + 1
            token = self._next_token("an opcode")
        if token == UNKNOWN_OPNAME:
            self._unknown_instruction()
        elif is_opname(token):
            self._instruction(grammar.instruction(token))
        else:
            self._at -= 1
        if self._at < self._end and (self._result or self._texts[self._at][0] != "!"):
            self._refuse_rest()
        while self._at < self._end:  # Raw words outside of any instruction.
            self._raw_operand(self._next_token())

    def _refuse_rest(self) -> NoReturn:
        token = self._next_token()
        following = self._texts[self._at] if token[0] == "%" and self._at < self._end else ""
        if following == "=":  # A new instruction begins, and its opcode is what is wrong.
            self._at += 1
            token, self._opname = self._next_token("an opcode"), ""
        elif following.startswith("="):
            raise ValueError(NO_SPACES)
        if self._opname:
            raise ValueError(f"expected the next instruction, found {token:.40}; {self._opname} has all its operands")
        raise ValueError(f"expected an opcode, found {token:.40}{suggestion(token, grammar.core().numbers)}")

    def _next_token(self, expected: str = "an operand") -> str:
        if self._at == self._end:
            raise ValueError(f"expected {expected} after this")
        self._at += 1
        return self._texts[self._at - 1]

    def _instruction(self, info: InstructionInfo) -> None:
        self._opname, self._opcode, opname_at = info.opname, info.opcode, self._at - 1
        if self._result and not plans.result_position(info.opcode):
            raise ValueError(f"{info.opname} has no result")
        if not self._result and plans.result_position(info.opcode):
            raise ValueError(f"expected `%id =` before {info.opname}")
        needs, version = info.requirements, self._context.version
        if version and needs.version and needs.version > version and not (needs.capabilities or needs.extensions):
            raise ValueError(f"{info.opname} needs SPIR-V 1.{needs.version[1]}, and the target is 1.{version[1]}")
        self.words.append(0)
        plans.walk(text_plan(info.opcode), self)
        while self._is_raw and self._at < self._end:
            self._raw_operand(self._next_token())
        if len(self.words) > MAX_WORD_COUNT:
            problem = f"this takes {len(self.words)} words, and an instruction holds at most {MAX_WORD_COUNT}"
            raise self._context.tokens.error(problem, self._begin + opname_at)
        self.words[0] = len(self.words) << WORD_COUNT_SHIFT | info.opcode
        if version and not self._is_raw:
            self._check_declaration(info.opname)

    def _check_declaration(self, opname: str) -> None:
        if opname == "OpExtInstImport" and not is_readable(name := parse_string(self._texts[self._at - 1])):
            warn(f"the instruction set {name!r:.80} is unknown")
        number = declared_number(self.words) if opname == "OpTypeFloat" else None
        if number and number.encoding and not number.is_supported:
            raise ValueError(f"{number.encoding} is not {number.width} bits wide")

    def _unknown_instruction(self) -> None:
        """`OpUnknown(opcode, word count)`, then operands of as many words."""
        if self._result:
            raise ValueError(f"{UNKNOWN_OPNAME} takes its result among its operands")
        self._opname, numbers = UNKNOWN_OPNAME, []
        for mark in "(,)":
            if self._next_token(f"`{mark}`") != mark:
                raise ValueError(f"expected `{mark}`, as in {UNKNOWN_OPNAME}(opcode, word count)")
            if mark != ")":
                numbers.append(parse_number(_HALF_WORD, self._next_token("a number")))
        opcode, word_count = numbers
        if not word_count:
            raise ValueError("the word count includes the opcode's own word, so it cannot be 0")
        self.words.append(word_count << WORD_COUNT_SHIFT | opcode)
        for left in range(word_count - 1, 0, -1):  # spirv-as counts a string as one, whatever its length.
            self._raw_operand(self._next_token(f"{left} more operands"))

    def offers(self, step: PlanStep) -> bool:
        return self._at < self._end and not self._is_raw

    def callee_plan(self, any_ids: Plan) -> Plan:
        return callee_plan(*self._called, any_ids)

    def take(self, step: PlanStep) -> int | None:
        if self._result and step.name == "result":
            self.words.append(~self._context.id_of(self._result))
            self._result = None
            return None
        if self._is_raw:
            return None
        if self._at == self._end:
            raise ValueError(f"expected the operand {step.name} of {self._opname} after this")
        token = self._next_token()
        if token[0] == "!":
            self._is_raw = True
            self._raw_operand(token)
        elif step.shape == "id":
            if token[0] != "%":
                raise ValueError(f"expected an id such as %x for {step.name}, found {token:.40}")
            self.words.append(~self._context.id_of(token))
        elif step.shape == "enumerant":
            self.words.append(step.schema.kind.value(token))
        elif step.shape == "callee":
            self._callee(token)
        elif step.shape == "string":
            self._string(token)
        else:
            self._number(self._number_type(step), token)
        return None if self._is_raw else self.words[-1]

    def _number_type(self, step: PlanStep) -> NumberType:
        if step.shape != "number":
            return FLOAT if step.shape == "float" else WORD
        number = self._context.definitions.literal_type(step.schema, self._deciding_id(), self._place)
        if not number:
            needed = "an integer or floating-point result type" if step.schema.to_end else "an integer selector"
            raise ValueError(f"the literal needs {needed} that is defined before this {self._opname}")
        return number

    def _deciding_id(self) -> int:
        return ~self.words[plans.dependent_step(self._opcode)[1]]

    def _number(self, number: NumberType, token: str) -> None:
        bits = parse_number(number, token)
        self.words += unpack(TypedLiteral.encode(bits, number.literal_words)) if number.width > WORD_BITS else [bits]

    def _string(self, token: str) -> None:
        if token[0] != '"':
            raise ValueError(f"expected a string in double quotes, found {token:.40}")
        self.words += unpack(String.encode(parse_string(token)))

    def _callee(self, token: str) -> None:
        set_name = self._context.definitions.import_name(self._deciding_id(), self._place)
        if set_name is None:
            self._at -= 1  # The fault is the set's.
            raise ValueError("expected the result of an earlier OpExtInstImport")
        instruction_set = named_set(set_name)
        if instruction_set and not (is_nonsemantic(set_name) and token[0].isdigit()):
            self._called = set_name, (info := instruction_set.instruction(token))
            self.words.append(info.opcode)
        else:
            self._number(WORD, token)

    def _raw_operand(self, token: str) -> None:
        if token[0] == "!":
            self._number(WORD, token[1:])
        elif token[0] == "%":
            self.words.append(~self._context.id_of(token))
        elif token[0] == '"':
            self._string(token)
        elif token[0] in "+-.0123456789":
            self._number(FLOAT if "." in token else _SIGNED_WORD if token[0] == "-" else WORD, token)
        else:
            raise ValueError(f"only numbers, strings and ids may follow a raw word, not {token:.40}")

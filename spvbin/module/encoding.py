"""From the arguments of `Instruction` to its words."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

from spvbin import grammar
from spvbin.errors import SpvbinError
from spvbin.grammar.tables import extended_sets, suggestion
from spvbin.schema import codec, plans
from spvbin.schema.instructions import UNKNOWN_OPNAME
from spvbin.schema.numbers import NumberType
from spvbin.schema.plans import Malformed, PlanStep
from spvbin.schema.words import MAX_WORD_COUNT, WORD_BITS, WORD_COUNT_SHIFT

_SINGLE, _DOUBLE = NumberType("float", 32), NumberType("float", 64)


class OperandContext(NamedTuple):
    """What it takes to read an instruction's words.

    A float has no bits until its type is known, and a callee no number until its set is. Only a module knows
    those, so the words hold a guess, and `unresolved` keeps what was given until the instruction is in one.
    """

    literal_words: int = 1
    extended_set: str | None = None
    unresolved: float | str | int | None = None


PLAIN = OperandContext()


def encode(
    opcode: int,
    operands: Iterable[Any],
    fields: dict[str, Any],
    literal_words: int,
    extended_set: str | None,
    extra: Iterable[int],
    droppable: Container[str] = (),
) -> tuple[tuple[int, ...], OperandContext]:
    """`droppable` names the fields that may turn out to have no place."""
    encoder = _GuessingEncoder(operands, fields, literal_words)
    encoder.extended_set = extended_set
    words = encoder.words
    try:
        plans.walk(plans.instruction_plan(opcode), encoder)
        if fields and (strays := [name for name in fields if fields[name] is not None and name not in droppable]):
            names = codec.decode([opcode, *words[1:]], encoder.literal_words)
            raise Malformed(f"has no field {strays[0]} here, only: {', '.join(names)}")
        if encoder.positional:
            raise Malformed(f"has no room for the operand {encoder.positional[0]!r:.80}")
        if extra := tuple(extra):
            plans.walk(plans.EXTRA_PLAN, rest := codec.Encoder(extra, {}, 1))
            words += rest.words[1:]
        if len(words) > MAX_WORD_COUNT:
            raise Malformed(f"would take {len(words)} words, and an instruction holds at most {MAX_WORD_COUNT}")
    except Malformed as fault:
        raise SpvbinError(f"{grammar.core().names.get(opcode, UNKNOWN_OPNAME)} {fault}") from None
    words[0] = len(words) << WORD_COUNT_SHIFT | opcode
    context = encoder.literal_words, encoder.extended_set, encoder.unresolved
    return tuple(words), PLAIN if context == PLAIN else OperandContext(*context)


class _GuessingEncoder(codec.Encoder):
    extended_set: str | None = None
    unresolved: float | str | int | None = None

    def words_of(self, step: PlanStep, value: Any) -> Sequence[int]:
        if step.shape == "callee":
            value = self._callee_number(value)
        elif step.shape == "number" and step.schema.to_end and isinstance(value, Real):
            value = value if isinstance(value, Integral) else self._float_bits(float(value))
        return super().words_of(step, value)

    def _callee_number(self, callee: Any) -> Any:
        if self.extended_set is None:
            self.unresolved = callee
        if not isinstance(callee, str):
            return callee
        if self.extended_set is None:
            self.extended_set = _first_set_with(callee)
        if not (instruction_set := grammar.extended_set(self.extended_set)):
            raise ValueError(f"the set {self.extended_set!r:.80} is unknown, so its instructions go by number")
        return instruction_set.instruction(callee).opcode

    def _float_bits(self, value: float) -> int:
        self.unresolved = value
        try:
            if _SINGLE.width == WORD_BITS * self.literal_words:
                return _SINGLE.encode(value)
        except SpvbinError:
            pass  # Only a wider type can hold it.
        self.literal_words = _DOUBLE.literal_words
        return _DOUBLE.encode(value)


def _first_set_with(name: str) -> str:
    for import_name, instruction_set in extended_sets():
        if name in instruction_set.numbers:
            return import_name
    names = (known for _, instruction_set in extended_sets() for known in instruction_set.numbers)
    raise ValueError(f"no extended instruction set has it{suggestion(name, names)}")

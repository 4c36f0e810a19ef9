"""An instruction's words as Python values, and back, by walking its plan."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cache, lru_cache
from itertools import chain
from operator import index
from typing import Any

from spvbin import grammar
from spvbin.schema.operands import String, TypedLiteral
from spvbin.schema.plans import Malformed, OperandSource, Plan, PlanStep, instruction_plan, walk
from spvbin.schema.words import MAX_WORD, OPCODE_MASK, pack, unpack

# Where one operand lies in an instruction: its step, first word and end. A pair gives one for each part.
Span = tuple[PlanStep, int, int]

_MAX_CACHED_WORDS = 16


def locate(words: Sequence[int], literal_words: int = 1, callee: Plan | None = None) -> list[Span]:
    """Where the operands lie. `callee` is the plan of the extended instruction called, if that is known."""
    locator = _Locator(words, literal_words, callee)
    walk(instruction_plan(words[0] & OPCODE_MASK), locator)
    return locator.spans


def decode(words: Sequence[int], literal_words: int = 1) -> dict[str, Any]:
    """Every operand by name, in order, with the parameters of enumerants."""
    decoder = _Decoder(words, literal_words)
    walk(instruction_plan(words[0] & OPCODE_MASK), decoder)
    return decoder.fields


def id_layout(words: Sequence[int], literal_words: int, callee: Plan | None) -> tuple[tuple[int, ...], int]:
    """Which words are ids, and where the operands end. Instructions that are alike in what decides it share that."""
    start, stop = _deciding_words(words[0] & OPCODE_MASK)
    layout = _id_layout if len(words) - start <= _MAX_CACHED_WORDS else _id_layout.__wrapped__
    return layout(words[0], len(words), start, tuple(words[start:stop]), literal_words, callee)


@cache
def _deciding_words(opcode: int) -> tuple[int, int | None]:
    """The slice of an instruction whose values can move its operands."""
    for at, step in enumerate(instruction_plan(opcode), 1):
        if step.shape == "string" or (step.shape == "enumerant" and step.schema.kind.has_parameters):
            return at, None
    return 1, 1


@lru_cache(maxsize=4096)
def _id_layout(
    first_word: int, word_count: int, start: int, deciding: tuple[int, ...], literal_words: int, callee: Plan | None
) -> tuple[tuple[int, ...], int]:
    words = [first_word] * word_count
    words[start : start + len(deciding)] = deciding
    spans = locate(words, literal_words, callee)
    return tuple(at for step, at, _ in spans if step.shape == "id"), spans[-1][2] if spans else 1


class _Locator(OperandSource):
    def __init__(self, words: Sequence[int], literal_words: int, callee: Plan | None = None) -> None:
        self.spans: list[Span] = []
        self._words = words
        self._at = 1
        self._literal_words = literal_words
        self._callee = callee

    def offers(self, step: PlanStep) -> bool:
        return self._at < len(self._words)

    def take(self, step: PlanStep) -> int:
        start = self._at
        if start >= len(self._words):
            raise Malformed(f"ends before its operand {step.name}")
        self._at = self._end_of(step) if step.shape in ("string", "number") else start + 1
        self._found(step, start, self._at)
        return self._words[start]

    def callee_plan(self, any_ids: Plan) -> Plan:
        return any_ids if self._callee is None else self._callee

    def _found(self, step: PlanStep, start: int, stop: int) -> None:
        self.spans.append((step, start, stop))

    def _end_of(self, step: PlanStep) -> int:
        words = self._words
        if step.shape == "string":
            for last in range(self._at, len(words)):
                if String.ends_in(words[last]):
                    return last + 1
            raise Malformed(f"ends inside its string {step.name}")
        if step.schema.to_end:
            return len(words)
        if self._at + self._literal_words > len(words):
            raise Malformed(f"ends inside its operand {step.name}")
        return self._at + self._literal_words


class _Decoder(_Locator):
    def __init__(self, words: Sequence[int], literal_words: int) -> None:
        super().__init__(words, literal_words)
        self.fields: dict[str, Any] = {}
        self._repeats: list[Any] | None = None  # The values so far of the repeated operand that is being read.

    def offers(self, step: PlanStep) -> bool:
        if self._at < len(self._words):
            if step.quantifier == "*" and self._repeats is None:
                self._repeats = []
            return True
        values, self._repeats = self._repeats or [], None
        if step.parts:
            values = list(zip(values[::2], values[1::2], strict=True))
        self.fields[step.name] = tuple(values) if step.quantifier == "*" else None
        return False

    def _found(self, step: PlanStep, start: int, stop: int) -> None:
        value = self._words[start] if step.shape == "id" else _value(step, self._words[start:stop])
        if self._repeats is None:
            self.fields[step.name] = value
        else:
            self._repeats.append(value)


def _value(step: PlanStep, words: Sequence[int]) -> Any:
    match step.shape:
        case "integer" | "callee":
            return words[0]
        case "enumerant":
            return step.schema.kind.enum(words[0])
        case "string":
            return String.decode(pack(words))
        case "number":
            return TypedLiteral.decode(pack(words))
    return step.schema.parse(pack(words))


class Encoder(OperandSource):
    """Adds operands to `words`. Each is taken out of `named`, or failing that off the front of `positional`."""

    _asked: PlanStep | None = None  # The optional or repeated operand that was last asked for.
    _absent: str | None = None  # The first of those that had no value.

    def __init__(self, positional: Iterable[Any], named: dict[str, Any], literal_words: int) -> None:
        self.words = [0]
        self.positional = list(positional)
        self.named = named
        self.literal_words = literal_words
        self._queue: list[Any] = []  # The values of `_asked` that are yet to be encoded, last first.

    def offers(self, step: PlanStep) -> bool:
        if step is not self._asked:
            self._asked, value = step, self._argument(step)
            try:
                self._queue = [] if value is None else _flatten(step, value)[::-1]
            except (TypeError, ValueError) as error:
                raise _refusal(step, value, error) from None
            if not self._queue:
                self._absent = self._absent or step.name
        return bool(self._queue)

    def take(self, step: PlanStep) -> int:
        value = self._queue.pop() if self._queue else self._argument(step)
        if value is None:
            raise Malformed(f"needs its operand {step.name}")
        if self._absent:
            raise Malformed(f"cannot have {step.name} without {self._absent}")
        try:
            if step.shape == "id":
                self.words.append(as_word(value))
            else:
                self.words += self.words_of(step, value)
        except (TypeError, ValueError, OverflowError, struct.error) as error:
            raise _refusal(step, value, error) from None
        return self.words[-1]

    def words_of(self, step: PlanStep, value: Any) -> Sequence[int]:
        match step.shape:
            case "enumerant":
                return (as_word(_enumerant_value(step.schema.kind, value)),)
            case "string":
                return unpack(String.encode(value))
            case "number":
                return unpack(TypedLiteral.encode(index(value), self.literal_words))
            case "float":
                return unpack(struct.pack(step.schema.fmtstr, value))
        return (as_word(value),)

    def _argument(self, step: PlanStep) -> Any:
        if step.name in self.named:
            return self.named.pop(step.name)
        if step.quantifier != "*":
            return self.positional.pop(0) if self.positional else None
        rest, self.positional = self.positional, []
        if len(rest) != 1 or not _is_list(rest[0]):
            return rest
        items = list(rest[0])
        is_one_pair = step.parts and items and not _is_list(items[0])
        return [items] if is_one_pair else items


def _is_list(value: Any) -> bool:
    return not isinstance(value, (int, str)) and isinstance(value, Iterable)


def _flatten(step: PlanStep, value: Any) -> list[Any]:
    if step.quantifier != "*":
        return [value]
    if not step.parts:
        return list(value)
    pairs = [tuple(pair) for pair in value]
    if any(len(pair) != len(step.parts) for pair in pairs):
        raise ValueError("pairs are needed")
    return list(chain.from_iterable(pairs))


def _refusal(step: PlanStep, value: Any, error: Exception) -> Malformed:
    return Malformed(f"cannot take {value!r:.80} as {step.name}: {error}")


def _enumerant_value(kind: grammar.OperandKind, value: Any) -> int:
    if isinstance(value, Enum) and type(value).__module__ == "spvbin.grammar" and type(value).__name__ != kind.name:
        raise ValueError(f"a {kind.name} is needed")
    return kind.value(value)


def as_word(value: Any) -> int:
    word = index(value)
    if not 0 <= word <= MAX_WORD:
        raise ValueError(f"a word holds 0 to {MAX_WORD}")
    return word

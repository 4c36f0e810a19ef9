"""Plans: the schemas, flattened into steps that run over words without Construct's cost per field."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import cache, lru_cache
from operator import index
from typing import Any, Literal, NamedTuple

from construct import Float32l

from spvbin import grammar
from spvbin.errors import SpvbinError
from spvbin.grammar import Operand
from spvbin.schema.instructions import EXTRA, instruction
from spvbin.schema.operands import (
    Callee,
    Enumerant,
    Id,
    Number,
    Operands,
    Pair,
    Repeated,
    Schema,
    String,
    Trailing,
    Word,
)

Shape = Literal["id", "integer", "float", "string", "number", "enumerant", "callee", "pair"]


class Step(NamedTuple):
    name: str
    shape: Shape
    quantifier: str
    schema: Any  # The leaf from which the step was derived.
    parts: tuple[Step, ...] = ()  # Of a pair.


Plan = tuple[Step, ...]

# Where one operand lies in an instruction: its step, first word and end. A pair gives one for each part.
Span = tuple[Step, int, int]

_SHAPES: dict[type, Shape] = {
    Id: "id",
    String: "string",
    Number: "number",
    Enumerant: "enumerant",
    Callee: "callee",
    Pair: "pair",
}
_WORD_SHAPES: dict[Schema, Shape] = {Word: "integer", Float32l: "float"}
_QUANTIFIERS = {Trailing: "?", Repeated: "*"}


class Malformed(SpvbinError):
    """An instruction's words do not fit its plan. The caller knows where it lies, and says so."""


def _derive(operands: Operands) -> Plan:
    return tuple(_step(name, subcon) for name, subcon in operands.subcons.items())


def _step(name: str, schema: Schema) -> Step:
    quantifier = _QUANTIFIERS.get(type(schema), "")
    leaf: Any = schema.subcon if isinstance(schema, Trailing | Repeated) else schema
    parts = tuple(_step(name, part) for part in leaf.subcons) if isinstance(leaf, Pair) else ()
    return Step(name, _WORD_SHAPES.get(leaf) or _SHAPES[type(leaf)], quantifier, leaf, parts)


EXTRA_PLAN = (_step("extra", EXTRA),)


@cache
def instruction_plan(opcode: int) -> Plan:
    return _derive(instruction(opcode).operands)


@cache
def plan_of(operands: tuple[Operand, ...]) -> Plan:
    """The plan for the operands of an extended instruction."""
    return _derive(Operands.of(operands))


@lru_cache(maxsize=4096)
def parameter_plan(enumerant: Enumerant, value: int) -> Plan:
    return _derive(enumerant.parameters(value)) if enumerant.kind.has_parameters else ()


@cache
def result_position(opcode: int) -> int:
    """The word of an instruction that holds its result id, or 0 if it has none."""
    return next((at for at, step in enumerate(instruction_plan(opcode)[:2], 1) if step.name == "result"), 0)


@lru_cache(maxsize=4096)
def fixed_id_positions(opcode: int, word_count: int) -> tuple[int, ...] | None:
    """Which words are ids, if all operands are single words whose values change nothing and that fill the count."""
    plan, spans = instruction_plan(opcode), list[Span]()
    if any(part.shape not in ("id", "integer") for step in plan for part in step.parts or (step,)):
        return None
    with suppress(Malformed):
        if locate(plan, range(word_count), 1, 1, spans) == word_count:
            return tuple(start for step, start, _ in spans if step.shape == "id")
    return None


def locate(plan: Plan, words: Sequence[int], at: int, literal_words: int, spans: list[Span]) -> int:
    """Add to `spans` the operands that begin at word `at`, and return where they end."""
    end = len(words)
    for step in plan:
        if step.quantifier == "*":
            while at < end:
                at = locate(step.parts or (step._replace(quantifier=""),), words, at, literal_words, spans)
        elif at < end:
            stop = at + 1 if step.shape == "id" else _operand_end(step, words, at, literal_words)
            spans.append((step, at, stop))
            if step.shape == "enumerant":
                stop = locate(parameter_plan(step.schema, words[at]), words, stop, literal_words, spans)
            at = stop
        elif not step.quantifier:
            raise Malformed(f"ends before its operand {step.name}")
    return at


def _operand_end(step: Step, words: Sequence[int], at: int, literal_words: int) -> int:
    if step.shape == "string":
        for last in range(at, len(words)):
            if 0 in words[last].to_bytes(4, "little"):
                return last + 1
        raise Malformed(f"ends inside its string {step.name}")
    if step.shape == "number":
        if step.schema.to_end:
            return len(words)
        if at + literal_words > len(words):
            raise Malformed(f"ends inside its operand {step.name}")
        return at + literal_words
    return at + 1


def pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def unpack(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 4}I", data)


def decode(plan: Plan, words: Sequence[int], at: int, literal_words: int) -> tuple[dict[str, Any], int]:
    """The fields that begin at word `at`, and where they end."""
    spans: list[Span] = []
    end = locate(plan, words, at, literal_words, spans)
    found: dict[str, list[Any]] = {}
    for step, start, stop in spans:
        found.setdefault(step.name, []).append(_value(step, words[start:stop]))
    return _gather(plan, found), end


def _gather(plan: Plan, found: Mapping[str, list[Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for step in plan:
        values = found.get(step.name, ())
        if step.quantifier == "*":
            fields[step.name] = tuple(zip(values[::2], values[1::2], strict=True) if step.parts else values)
        else:
            fields[step.name] = values[0] if values else None
            if values and step.shape == "enumerant":
                fields |= _gather(parameter_plan(step.schema, int(values[0])), found)
    return fields


def _value(step: Step, words: Sequence[int]) -> Any:
    match step.shape:
        case "id" | "integer" | "callee":
            return words[0]
        case "enumerant":
            return step.schema.kind.enum(words[0])
        case "string":
            return String.decode(pack(words))
        case "number":
            return int.from_bytes(pack(words), "little")
    return step.schema.parse(pack(words))


def encode(plan: Plan, positional: list[Any], named: dict[str, Any], literal_words: int, words: list[int]) -> None:
    """Add operands to `words`. Each is taken out of `named`, or failing that off the front of `positional`."""
    absent = None
    for step in plan:
        if step.name in named:
            value = named.pop(step.name)
        elif step.quantifier == "*":
            value, positional[:] = positional[:], []
        else:
            value = positional.pop(0) if positional else None
        start = len(words)
        if value is None and not step.quantifier:
            raise Malformed(f"needs its operand {step.name}")
        try:
            for one in () if value is None else value if step.quantifier == "*" else (value,):
                _encode_one(step, one, literal_words, words)
        except (TypeError, ValueError, OverflowError, struct.error) as error:
            raise Malformed(f"cannot take {value!r:.80} as {step.name}: {error}") from None
        if len(words) == start:
            absent = absent or step.name
        elif absent:
            raise Malformed(f"cannot have {step.name} without {absent}")
        elif step.shape == "enumerant":
            encode(parameter_plan(step.schema, words[start]), positional, named, literal_words, words)


def _encode_one(step: Step, value: Any, literal_words: int, words: list[int]) -> None:
    match step.shape:
        case "id" | "integer" | "callee":
            words.append(as_word(value))
        case "enumerant":
            words.append(as_word(_enumerant_value(step.schema.kind, value)))
        case "string":
            words += unpack(String.encode(value))
        case "number":
            words += unpack(Number.encode(index(value), literal_words))
        case "float":
            words += unpack(struct.pack(step.schema.fmtstr, value))
        case "pair":
            for part, one in zip(step.parts, value, strict=True):
                _encode_one(part, one, literal_words, words)


def _enumerant_value(kind: grammar.OperandKind, value: Any) -> int:
    if isinstance(value, Enum) and type(value).__module__ == "spvbin.grammar" and type(value).__name__ != kind.name:
        raise ValueError(f"a {kind.name} is needed")
    return kind.value(value)


def as_word(value: Any) -> int:
    word = index(value)
    if word >> 32:
        raise ValueError("a word holds 0 to 4294967295")
    return int(word)

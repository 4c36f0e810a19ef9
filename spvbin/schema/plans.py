"""Plans: the schemas, flattened into steps that run over words without Construct's cost per field."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from construct import Float32l

from spvbin.errors import SpvbinError
from spvbin.grammar import Operand
from spvbin.schema.instructions import EXTRA, instruction
from spvbin.schema.operands import (
    Callee,
    Enumerant,
    Id,
    OperandStruct,
    OptionalOperand,
    Pair,
    RepeatedOperand,
    String,
    TypedLiteral,
)
from spvbin.schema.words import Schema, Word

Shape = Literal["id", "integer", "float", "string", "number", "enumerant", "callee", "pair"]


class PlanStep(NamedTuple):
    name: str
    shape: Shape
    quantifier: str
    schema: Any  # The leaf from which the step was derived.
    parts: tuple[PlanStep, ...] = ()  # Of a pair.


Plan = tuple[PlanStep, ...]

_SHAPES: dict[type, Shape] = {
    Id: "id",
    String: "string",
    TypedLiteral: "number",
    Enumerant: "enumerant",
    Callee: "callee",
    Pair: "pair",
}
_WORD_SHAPES: dict[Schema, Shape] = {Word: "integer", Float32l: "float"}
_QUANTIFIERS = {OptionalOperand: "?", RepeatedOperand: "*"}


class Malformed(SpvbinError):
    """An instruction's words do not fit its plan. The caller knows where it lies, and says so."""


def _derive(operands: OperandStruct) -> Plan:
    return tuple(_step(name, subcon) for name, subcon in operands.subcons.items())


def _step(name: str, schema: Schema) -> PlanStep:
    quantifier = _QUANTIFIERS.get(type(schema), "")
    leaf: Any = schema.subcon if isinstance(schema, OptionalOperand | RepeatedOperand) else schema
    parts = tuple(_step(name, part) for part in leaf.subcons) if isinstance(leaf, Pair) else ()
    return PlanStep(name, _WORD_SHAPES.get(leaf) or _SHAPES[type(leaf)], quantifier, leaf, parts)


EXTRA_PLAN = (_step("extra", EXTRA),)


@cache
def instruction_plan(opcode: int) -> Plan:
    return _derive(instruction(opcode).operands)


@cache
def plan_of(operands: tuple[Operand, ...]) -> Plan:
    """The plan for the operands of an extended instruction."""
    return _derive(OperandStruct.of(operands))


@lru_cache(maxsize=4096)
def parameter_plan(enumerant: Enumerant, value: int) -> Plan:
    return _derive(enumerant.parameters(value)) if enumerant.kind.has_parameters else ()


@cache
def result_position(opcode: int) -> int:
    """The word of an instruction that holds its result id, or 0 if it has none."""
    return next((at for at, step in enumerate(instruction_plan(opcode)[:2], 1) if step.name == "result"), 0)


@cache
def dependent_step(opcode: int) -> tuple[PlanStep | None, int]:
    """The operand whose reading depends on an earlier instruction, if any, and the word with that one's id."""
    plan = instruction_plan(opcode)
    for part in (part for step in plan for part in step.parts or (step,)):
        if isinstance(part.schema, TypedLiteral | Callee):
            return part, 1 + [step.name for step in plan].index(part.schema.decided_by)
    return None, 0


class OperandSource:
    """Where `walk` gets an instruction's operands: from words, from Python values or from text."""

    def offers(self, step: PlanStep) -> bool:
        """Whether an optional operand is present, or a repeated one comes again."""
        raise NotImplementedError

    def take(self, step: PlanStep) -> int | None:
        """Consume one operand. For an enumerant, return its value if its parameters are to follow."""
        raise NotImplementedError

    def callee_plan(self, any_ids: Plan) -> Plan:
        """What follows the extended instruction that was just taken."""
        return any_ids


def walk(plan: Plan, source: OperandSource) -> None:
    """Take an instruction's operands in their order, each enumerant's parameters right after it."""
    for step in plan:
        if step.quantifier == "*":  # No kind that repeats has parameters.
            while source.offers(step):
                for part in step.parts or (step,):
                    source.take(part)
        elif not step.quantifier or source.offers(step):
            value = source.take(step)
            if step.shape == "enumerant" and value is not None:
                walk(parameter_plan(step.schema, value), source)
            elif step.shape == "callee":
                return walk(source.callee_plan(plan[plan.index(step) + 1 :]), source)

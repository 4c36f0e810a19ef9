"""`Module.find`: instructions by name and by the values of their fields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import cache
from numbers import Integral
from typing import Any

from spvbin import grammar
from spvbin.errors import SpvbinError
from spvbin.grammar.tables import extended_sets, suggestion
from spvbin.module.instruction import Instruction
from spvbin.module.instruction_list import InstructionList
from spvbin.schema import plans


def find(instructions: InstructionList, opnames: Iterable[str], fields: Mapping[str, Any]) -> list[Instruction]:
    opcodes = frozenset(grammar.instruction(opname).opcode for opname in opnames)
    for name, wanted in fields.items():
        _check(opcodes, name, wanted)
    found = _candidates(instructions, opcodes, fields)
    return [one for one in found if all(_matches(one, name, wanted) for name, wanted in fields.items())]


def _candidates(instructions: InstructionList, opcodes: frozenset[int], fields: Mapping[str, Any]) -> list[Instruction]:
    """A short list that holds every match."""
    index = instructions.lookup
    if isinstance(result := fields.get("result"), Integral):
        return [one for one in index.definitions(int(result)) if not opcodes or one.opcode in opcodes]
    # Any other string may be an enumerant's name, and a list is filed under each of its items.
    keys = [(name, value) for name, value in fields.items() if isinstance(value, Integral) or name == "name"]
    if keys:
        return index.with_rarest((_having(opcodes, name), name, value) for name, value in keys)
    return index.with_opcodes(opcodes) if opcodes else instructions


def _matches(instruction: Instruction, name: str, wanted: Any) -> bool:
    if name not in instruction.fields:
        return False
    value = instruction[name]
    if isinstance(wanted, str) and isinstance(value, Enum):
        wanted = grammar.kind(type(value).__name__).value(wanted)
    elif isinstance(wanted, str) and name == "instruction" and (callee := instruction.extended):
        value = callee.opname
    return bool(value == (tuple(wanted) if isinstance(wanted, list) else wanted))


def _check(opcodes: frozenset[int], name: str, wanted: Any) -> None:
    """Refuse a search that could match in no module, since it is a misspelling."""
    if not _having(opcodes, name):
        subject = " or ".join(sorted(grammar.instruction(opcode).opname for opcode in opcodes)) or "instruction"
        known = sorted({field for opcode in opcodes or grammar.core().names for field in _steps(opcode)})
        raise SpvbinError(f"no {subject} has a field {name}{suggestion(name, known) or _only(known)}")
    if not isinstance(wanted, str):
        return
    steps = [step for opcode in _having(opcodes, name) for step in _steps(opcode)[name]]
    if any(step.shape == "string" for step in steps):
        return
    if any(step.shape == "callee" for step in steps):
        names = [key for _, one in extended_sets() for key in one.numbers]
        parts = [wanted]
    else:
        names = [key for step in steps if step.shape == "enumerant" for key in step.schema.kind.numbers]
        parts = wanted.split("|")
    if strays := [part for part in parts if part not in names]:
        raise SpvbinError(f"{name} is never {strays[0]!r}{suggestion(strays[0], names)}")


def _only(names: list[str]) -> str:
    return f", only: {', '.join(names)}" if 0 < len(names) < 12 else ""


@cache
def _having(opcodes: frozenset[int], name: str) -> list[int]:
    """Those of the opcodes, or of all, that can have this field."""
    return [opcode for opcode in opcodes or grammar.core().names if name in _steps(opcode)]


@cache
def _steps(opcode: int) -> dict[str, list[plans.Step]]:
    steps: dict[str, list[plans.Step]] = {}
    for step in _with_parameters(plans.instruction_plan(opcode)):
        steps.setdefault(step.name, []).append(step)
    return steps


def _with_parameters(plan: plans.Plan) -> Iterator[plans.Step]:
    for step in plan:
        yield step
        if step.shape == "enumerant" and step.schema.kind.has_parameters:
            for value in step.schema.kind.names:
                yield from _with_parameters(plans.parameter_plan(step.schema, value))

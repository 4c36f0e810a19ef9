"""`Module.find`: instructions by name and by the values of their fields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import cache, lru_cache
from numbers import Integral
from typing import Any

from spvbin import grammar
from spvbin.errors import SpvbinError
from spvbin.grammar.tables import extended_sets, opcodes_of, suggestion
from spvbin.module.index import BY_RESULT, Filing
from spvbin.module.instruction import Instruction
from spvbin.module.instruction_list import InstructionList
from spvbin.schema import plans


def find(instructions: InstructionList, opnames: Iterable[str], fields: Mapping[str, Any]) -> list[Instruction]:
    opcodes = opcodes_of(*opnames)
    for name, wanted in fields.items():
        _check(opcodes, name, wanted if isinstance(wanted, str) else None)
    found = _candidates(instructions, opcodes, fields)
    for name, wanted in fields.items():
        found = [one for one in found if _matches(one, name, wanted)]
    return found


def _candidates(instructions: InstructionList, opcodes: frozenset[int], fields: Mapping[str, Any]) -> list[Instruction]:
    """A short list that holds every match."""
    index = instructions.lookup
    if isinstance(result := fields.get("result"), Integral):
        return [one for one in index.get(BY_RESULT, int(result)) if not opcodes or one.opcode in opcodes]
    # Any other string may be the name of an enumerant, which is filed under its number.
    exact = [name for name, value in fields.items() if isinstance(value, Integral if name != "name" else str)]
    if keys := [(_by_field(opcodes, name), fields[name]) for name in exact]:
        return index.get(*min(keys, key=lambda key: index.count(*key)))
    return index.with_opcodes(opcodes) if opcodes else instructions[:]


@cache
def _by_field(opcodes: frozenset[int], name: str) -> Filing:
    return Filing(lambda one: (one.fields.get(name),), _having(opcodes, name))


def _matches(instruction: Instruction, name: str, wanted: Any) -> bool:
    if name not in instruction.fields:
        return False
    value = instruction[name]
    if isinstance(wanted, str) and isinstance(value, Enum):
        wanted = grammar.kind(type(value).__name__).value(wanted)
    elif isinstance(wanted, str) and name == "instruction" and (callee := instruction.extended):
        value = callee.opname
    return bool(value == (tuple(wanted) if isinstance(wanted, list) else wanted))


@lru_cache(maxsize=1024)
def _check(opcodes: frozenset[int], name: str, wanted: str | None) -> None:
    """Refuse a search that could match in no module, since it is a misspelling."""
    if not _having(opcodes, name):
        subject = " or ".join(sorted(grammar.instruction(opcode).opname for opcode in opcodes)) or "instruction"
        known = sorted({field for opcode in opcodes or grammar.core().names for field in _steps(opcode)})
        raise SpvbinError(f"no {subject} has a field {name}{suggestion(name, known) or _only(known)}")
    if wanted is None:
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
def _having(opcodes: frozenset[int], name: str) -> frozenset[int]:
    """Those of the opcodes, or of all, that can have this field."""
    return frozenset(opcode for opcode in opcodes or grammar.core().names if name in _steps(opcode))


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

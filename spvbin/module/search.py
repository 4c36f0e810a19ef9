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
    keys = {name: _key(opcodes, name, wanted) for name, wanted in fields.items()}
    found = _candidates(instructions, opcodes, {name: key for name, key in keys.items() if key is not None})
    for name, wanted in fields.items():
        found = [one for one in found if _matches(one, name, wanted)]
    return found


def _candidates(
    instructions: InstructionList, opcodes: frozenset[int], keys: dict[str, int | str]
) -> list[Instruction]:
    """A short list that holds every match."""
    index = instructions.lookup
    if "result" in keys:
        return [one for one in index.get(BY_RESULT, keys["result"]) if not opcodes or one.opcode in opcodes]
    if choices := [(_by_field(opcodes, name), key) for name, key in keys.items()]:
        return index.get(*min(choices, key=lambda choice: index.count(*choice)))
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


def _key(opcodes: frozenset[int], name: str, wanted: Any) -> int | str | None:
    """The value under which every match is filed, if there is one. A search that no module could meet is refused."""
    if not _having(opcodes, name):
        subject = " or ".join(sorted(grammar.instruction(opcode).opname for opcode in opcodes)) or "instruction"
        known = sorted({field for opcode in opcodes or grammar.core().names for field in _steps(opcode)})
        raise SpvbinError(f"no {subject} has a field {name}{suggestion(name, known) or _only(known)}")
    if isinstance(wanted, str):
        return _key_of_text(opcodes, name, wanted)
    return int(wanted) if isinstance(wanted, Integral) else None


@lru_cache(maxsize=1024)
def _key_of_text(opcodes: frozenset[int], name: str, wanted: str) -> int | str | None:
    steps = [step for opcode in _having(opcodes, name) for step in _steps(opcode)[name]]
    shapes, kinds = {step.shape for step in steps}, {step.schema.kind for step in steps if step.shape == "enumerant"}
    if "string" in shapes:
        return None if kinds else wanted
    tables = (one for _, one in extended_sets()) if "callee" in shapes else kinds
    names = [known for table in tables for known in table.numbers]
    if strays := [part for part in wanted.split("|") if part not in names]:
        raise SpvbinError(f"{name} is never {strays[0]!r}{suggestion(strays[0], names)}")
    return kinds.pop().value(wanted) if len(kinds) == 1 else None


def _only(names: list[str]) -> str:
    return f", only: {', '.join(names)}" if 0 < len(names) < 12 else ""


@cache
def _having(opcodes: frozenset[int], name: str) -> frozenset[int]:
    """Those of the opcodes, or of all, that can have this field."""
    return frozenset(opcode for opcode in opcodes or grammar.core().names if name in _steps(opcode))


@cache
def _steps(opcode: int) -> dict[str, list[plans.PlanStep]]:
    steps: dict[str, list[plans.PlanStep]] = {}
    for step in _with_parameters(plans.instruction_plan(opcode)):
        steps.setdefault(step.name, []).append(step)
    return steps


def _with_parameters(plan: plans.Plan) -> Iterator[plans.PlanStep]:
    for step in plan:
        yield step
        if step.shape == "enumerant" and step.schema.kind.has_parameters:
            for value in step.schema.kind.names:
                yield from _with_parameters(plans.parameter_plan(step.schema, value))

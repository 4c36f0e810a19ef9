"""Where spirv-dis and spirv-as depart from the plans of the binary."""

from __future__ import annotations

from functools import cache

from spvbin import grammar
from spvbin.grammar import InstructionInfo, InstructionSet
from spvbin.grammar.tables import is_nonsemantic
from spvbin.schema.plans import Plan, instruction_plan, plan_of

# spirv-dis and spirv-as lack the grammars of these, and so go by number.
_NUMBERED_SETS = ("NonSemantic.DebugPrintf", "NonSemantic.DebugBreak")


@cache
def text_plan(opcode: int) -> Plan:
    return _unpaired(instruction_plan(opcode))


def named_set(import_name: str) -> InstructionSet | None:
    """The set, if text calls its instructions by name."""
    return None if import_name in _NUMBERED_SETS else grammar.extended_set(import_name)


def is_readable(import_name: str) -> bool:
    return is_nonsemantic(import_name) or named_set(import_name) is not None


def callee_plan(import_name: str, callee: InstructionInfo | None, any_ids: Plan) -> Plan:
    """The operands that follow an extended instruction's number. A later version may add non-semantic ones."""
    if not callee:
        return any_ids
    return _unpaired(plan_of(callee.operands)) + (any_ids if is_nonsemantic(import_name) else ())


def _unpaired(plan: Plan) -> Plan:
    """Text takes pairs of ids for any number of ids."""
    return tuple(
        step.parts[0]._replace(quantifier="*") if {part.shape for part in step.parts} == {"id"} else step
        for step in plan
    )

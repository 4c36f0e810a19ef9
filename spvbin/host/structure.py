"""Checking that a module is whole: what a driver takes for granted, and crashes without. It is no validator."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum

from spvbin.errors import DecodeError, SpvbinError
from spvbin.module import Instruction, Module
from spvbin.module.functions import TERMINATORS, branch_targets
from spvbin.module.sections import Section, section_of

_TRUNCATED = "is the file truncated?"
_MAX_BOUND = 4_194_303
"""The specification's limit. Drivers allocate a table of this length."""
_ANYWHERE = ("OpLine", "OpNoLine", "OpNop")
_EXTENDED = ("OpExtInst", "OpExtInstWithForwardRefsKHR")


class _Place(Enum):
    """Where an instruction stands, once the functions have begun."""

    OUTSIDE = "outside any function"
    HEAD = "before its function's first block"
    BLOCK = "inside a block, which has no terminator yet"
    BETWEEN = "after a block's terminator"


# For each instruction that shapes a function: where it may stand, and where the next one then does.
_STEPS = {
    "OpFunction": ({_Place.OUTSIDE}, _Place.HEAD),
    "OpFunctionParameter": ({_Place.HEAD}, _Place.HEAD),
    "OpLabel": ({_Place.HEAD, _Place.BETWEEN}, _Place.BLOCK),
    "OpFunctionEnd": ({_Place.BETWEEN}, _Place.OUTSIDE),  # Vulkan has no imported functions, which have no blocks.
    **dict.fromkeys(TERMINATORS, ({_Place.BLOCK}, _Place.BETWEEN)),
}


def check_structure(module: Module) -> None:
    """Raise unless the sections are in order, every function is whole, and every id is defined once."""
    instructions = list(module)
    for one in instructions:
        if not one.info:
            raise _fault(one, f"opcode {one.opcode} is unknown")
    _check_functions(instructions[_check_sections(instructions) :])
    _check_ids(module)
    for opname in ("OpMemoryModel", "OpEntryPoint"):
        if not module.find(opname):
            raise SpvbinError(f"the module has no {opname}, so it cannot be run")
    _check_targets(module)


def _check_sections(instructions: Sequence[Instruction]) -> int:
    """The position of the first function."""
    latest = None
    for position, one in enumerate(instructions):
        section = section_of(one.opname)
        if section is Section.FUNCTIONS:
            return position
        if one.opname in _STEPS:
            raise _fault(one, f"{one.opname} stands {_Place.OUTSIDE.value}")
        if one.opname not in _ANYWHERE:
            if latest and section < section_of(latest):
                raise _fault(one, f"{one.opname} must come before {latest}")
            latest = one.opname
    return len(instructions)


def _check_functions(instructions: Sequence[Instruction]) -> None:
    place = _Place.OUTSIDE
    for one in instructions:
        if one.opname in _ANYWHERE or one.opname in _EXTENDED:  # Debug information may stand outside blocks.
            continue
        allowed, following = _STEPS.get(one.opname, ({_Place.BLOCK}, place))
        if place not in allowed:
            raise _fault(one, f"{one.opname} stands {place.value}")
        if one.opname.startswith("OpType") or section_of(one.opname) < Section.GLOBALS:
            raise _fault(one, f"{one.opname} must come before the functions")
        place = following
    if place is not _Place.OUTSIDE:
        raise _fault(instructions[-1], f"the last function has no OpFunctionEnd; {_TRUNCATED}")


def _check_ids(module: Module) -> None:
    if module.bound > _MAX_BOUND:
        raise DecodeError(f"the bound {module.bound:,} is past SPIR-V's limit of {_MAX_BOUND:,}", 3)
    defined: set[int] = set()
    for one in module:
        if (id := one.result) is None:
            continue
        if id in defined:
            raise _fault(one, f"%{id} is defined twice")
        if not 0 < id < module.bound:
            raise _fault(one, f"%{id} is not between 0 and the header's bound of {module.bound}")
        defined.add(id)
    for one in module:
        for id in one.used_ids():
            if id not in defined:
                raise _fault(one, f"{one.opname} uses %{id}, which nothing defines; {_TRUNCATED}")


def _check_targets(module: Module) -> None:
    """Entry points and calls lead to functions, and branches to labels."""
    for one in module.find("OpEntryPoint", "OpFunctionCall", "OpBranch", "OpBranchConditional", "OpSwitch"):
        function = one.fields.get("entry_point") or one.fields.get("function")
        wanted, targets = ("OpFunction", [function]) if function else ("OpLabel", branch_targets(one))
        for id in targets:
            if (found := module.definition(id).opname) != wanted:
                raise _fault(one, f"{one.opname} leads to %{id}, which is an {found} and not an {wanted}")


def _fault(at: Instruction, problem: str) -> SpvbinError:
    return SpvbinError(problem) if at.word_offset is None else DecodeError(problem, at.word_offset)

"""Edits that reach beyond one instruction: replacing uses, removing with annotations, and renumbering."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from itertools import groupby

from spvbin.errors import SpvbinError
from spvbin.module.decorations import ANNOTATIONS, GROUP_DECORATIONS
from spvbin.module.index import BY_USED_ID
from spvbin.module.instruction import Instruction
from spvbin.module.instruction_list import InstructionList
from spvbin.schema.plans import result_position
from spvbin.schema.words import MAX_WORD

_ENTRY_POINTS = ("OpEntryPoint", "OpConditionalEntryPointINTEL")


def replace_uses(users: Iterable[Instruction], old: int, new: int) -> None:
    for one in users:
        if one.result == new or one.opname in GROUP_DECORATIONS:
            continue
        kept = 1 if one.opname in ANNOTATIONS else result_position(one.opcode)
        one.set_words({at: new for at in one.id_positions() if at != kept and one.words[at] == old})
        if one.opname in _ENTRY_POINTS:
            one.interface = dict.fromkeys(one.interface)  # From SPIR-V 1.4 on, a variable is listed once.


def remove(instructions: InstructionList, removed: Iterable[Instruction]) -> None:
    doomed = dict.fromkeys(removed)
    positions = set(map(instructions.position, doomed))
    ids = {one.result for one in doomed if one.result is not None}
    users = {user for id in ids for user in instructions.lookup.get(BY_USED_ID, id) if user not in doomed}
    positions.update(instructions.position(one) for one in users if not _outlives(one, ids))
    # From the back, so that positions hold, and run by run, so that a whole function moves the list once.
    for _, run in groupby(enumerate(sorted(positions, reverse=True)), key=sum):
        backward = [at for _, at in run]
        del instructions[backward[-1] : backward[0] + 1]


def _outlives(user: Instruction, ids: Container[int]) -> bool:
    """Take the ids out of a list that only mentions them, and tell whether the instruction still has a purpose."""
    if user.opname in _ENTRY_POINTS:
        user.interface = [id for id in user.interface if id not in ids]
    elif user.opname in GROUP_DECORATIONS:
        user.targets = [one for one in user.targets if (one[0] if isinstance(one, tuple) else one) not in ids]
        return bool(user.targets) and user.decoration_group not in ids
    elif user.opname in ANNOTATIONS or user.opname == "OpTypeForwardPointer":
        return user.words[1] not in ids
    return True


def renumber(instructions: InstructionList, mapping: Mapping[int, int] | None) -> dict[int, int]:
    """Returns the new number of every id. Nothing changes unless everything can."""
    positions = {one: one.id_positions(complete=True) for one in instructions}
    ids = dict.fromkeys(one.words[at] for one, found in positions.items() for at in found)
    numbers = {id: number if mapping is None else mapping.get(id, id) for number, id in enumerate(ids, 1)}
    owners: dict[int, int] = {}
    for id, number in numbers.items():
        if not 0 < number < MAX_WORD:
            raise SpvbinError(f"%{id} cannot become {number}; an id is from 1 to {MAX_WORD - 1}")
        if owners.setdefault(number, id) != id:
            raise SpvbinError(f"%{owners[number]} and %{id} would both become %{number}")
    instructions.drop_index()
    for one, found in positions.items():
        one.set_words({at: numbers[one.words[at]] for at in found})
    return numbers

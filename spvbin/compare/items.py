"""A module as its top-level items: whole functions, and the single instructions outside them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from spvbin.errors import SpvbinError
from spvbin.module import Instruction
from spvbin.module.sections import Section, section_of
from spvbin.schema.instructions import UNKNOWN_OPNAME
from spvbin.schema.plans import result_position

_ANYWHERE = ("OpNop", UNKNOWN_OPNAME)
_BODY_ENDS = {"OpFunction": "OpFunctionEnd", "OpGraphARM": "OpGraphEndARM"}


class Skeleton(NamedTuple):
    """An instruction with its ids taken out."""

    instruction: Instruction
    words: tuple[int, ...]
    """With zeros for the ids."""
    result: int | None
    operands: tuple[int, ...]
    """The ids that it uses."""
    unexplained: tuple[int, ...]
    """Words that may or may not be ids, since the instruction is damaged or newer than the grammar."""


def skeleton(one: Instruction) -> Skeleton:
    words, result_at = list(one.words), result_position(one.opcode)
    try:
        positions, unexplained = one.id_positions(complete=True), []
    except SpvbinError:
        positions = list(range(1, min(result_at + 1, len(words))))
        unexplained = words[len(positions) + 1 :]
    result = words[result_at] if 0 < result_at < len(words) else None
    operands = tuple([words[at] for at in positions if at != result_at])
    for at in positions:
        words[at] = 0
    return Skeleton(one, tuple(words), result, operands, tuple(unexplained))


@dataclass(eq=False)
class Item:
    """Instructions that move and go as one: a function, or another instruction with its continuations."""

    section: Section
    line_markers: list[Skeleton]
    """The OpLine and OpNoLine just before it."""
    parts: list[Skeleton]

    @property
    def id(self) -> int | None:
        return self.parts[0].result

    @property
    def head(self) -> Instruction:
        return self.parts[0].instruction

    @property
    def skeletons(self) -> list[Skeleton]:
        return self.line_markers + self.parts

    @property
    def instructions(self) -> list[Instruction]:
        return [one.instruction for one in self.skeletons]


def split_items(instructions: Iterable[Instruction]) -> list[Item]:
    """An instruction that comes too late for its own section counts as part of the one that it stands in."""
    items: list[Item] = []
    section, body_end, markers = Section.CAPABILITIES, None, list[Skeleton]()
    for one in map(skeleton, instructions):
        opname = one.instruction.opname
        if body_end and opname not in _BODY_ENDS:
            items[-1].parts.append(one)
            body_end = None if opname == body_end else body_end
        elif opname in ("OpLine", "OpNoLine"):
            markers.append(one)
        elif items and not markers and _is_continuation(one):
            items[-1].parts.append(one)
        else:
            if opname not in _ANYWHERE:
                section = max(section, section_of(opname))
            items.append(Item(section, markers, [one]))
            body_end, markers = _BODY_ENDS.get(opname), []
    return [*items, Item(section, [], markers)] if markers else items


def _is_continuation(one: Skeleton) -> bool:
    callee = None if one.unexplained or one.instruction.opname != "OpExtInst" else one.instruction.extended
    return "Continued" in (callee or one.instruction).opname

"""Names and decorations: the instructions that describe an id without using its value."""

from __future__ import annotations

from functools import cache

from spvbin import grammar
from spvbin.module.index import InstructionIndex
from spvbin.module.instruction import Instruction

DECORATIONS = ("OpDecorate", "OpDecorateId", "OpDecorateString")
MEMBER_DECORATIONS = ("OpMemberDecorate", "OpMemberDecorateIdEXT", "OpMemberDecorateString")

# Each of these has the id that it describes as its first operand.
ANNOTATIONS = frozenset({"OpName", "OpMemberName", *DECORATIONS, *MEMBER_DECORATIONS})
GROUP_DECORATIONS = ("OpGroupDecorate", "OpGroupMemberDecorate")


def name_of(index: InstructionIndex, id: int, member: int | None) -> str | None:
    found = index.with_field(_targets("OpName" if member is None else "OpMemberName"), id)
    return next((one["name"] for one in found if member is None or one["member"] == member), None)


def decorations_of(index: InstructionIndex, id: int, member: int | None) -> list[Instruction]:
    if member is None:
        found = index.with_field(_targets(*DECORATIONS), id)
    else:
        found = [one for one in index.with_field(_targets(*MEMBER_DECORATIONS), id) if one["member"] == member]
    opcode = grammar.instruction("OpGroupDecorate" if member is None else "OpGroupMemberDecorate").opcode
    for one in index.with_field([(opcode, "targets")], id if member is None else (id, member)):
        found += index.with_field(_targets(*DECORATIONS), one["decoration_group"])
    return found


@cache
def _targets(*opnames: str) -> list[tuple[int, str]]:
    return [(info.opcode, info.operands[0].name) for info in map(grammar.instruction, opnames)]

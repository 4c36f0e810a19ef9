"""Names and decorations: the instructions that describe an id without using its value."""

from __future__ import annotations

from functools import cache

from spvbin.grammar.tables import opcodes_of
from spvbin.module.index import Filing, InstructionIndex
from spvbin.module.instruction import Instruction

DECORATIONS = ("OpDecorate", "OpDecorateId", "OpDecorateString")
MEMBER_DECORATIONS = ("OpMemberDecorate", "OpMemberDecorateIdEXT", "OpMemberDecorateString")

# Each of these has the id that it describes as its first operand.
ANNOTATIONS = frozenset({"OpName", "OpMemberName", *DECORATIONS, *MEMBER_DECORATIONS})
GROUP_DECORATIONS = ("OpGroupDecorate", "OpGroupMemberDecorate")


def name_of(index: InstructionIndex, id: int, member: int | None) -> str | None:
    found = index.first(_by_target("OpName", "OpMemberName"), (id, member))
    return found["name"] if found else None


def decorations_of(index: InstructionIndex, id: int, member: int | None) -> list[Instruction]:
    direct = _by_target(*DECORATIONS, *MEMBER_DECORATIONS)
    found = index.get(direct, (id, member))
    for one in index.get(_by_target(*GROUP_DECORATIONS), (id, member)):
        found += index.get(direct, (one["decoration_group"], None))
    return found


@cache
def _by_target(*opnames: str) -> Filing:
    return Filing(_targets, opcodes_of(*opnames))


def _targets(annotation: Instruction) -> set[tuple[int, int | None]]:
    """Each id that it describes, with the number of a member or None for the whole."""
    fields = annotation.fields
    if "targets" in fields:
        return {target if isinstance(target, tuple) else (target, None) for target in fields["targets"]}
    return {(annotation.words[1], fields.get("member"))}

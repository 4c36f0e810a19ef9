"""Look-up tables over a list of instructions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from spvbin import grammar
from spvbin.module.instruction import Instruction

# An id, with the number of one of its members or None for the whole.
_Target = tuple[int, int | None]

_DECORATIONS = ("OpDecorate", "OpDecorateId", "OpDecorateString")
_MEMBER_DECORATIONS = ("OpMemberDecorate", "OpMemberDecorateIdEXT", "OpMemberDecorateString")


class Index:
    """Each table is made when first used. They hold instructions, so they stay true as other fields change."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.key_edits = Instruction.key_edits
        self._instructions = instructions

    def with_opcodes(self, opcodes: Iterable[int]) -> list[Instruction]:
        places = sorted(place for opcode in opcodes for place in self._places.get(opcode, ()))
        return [self._instructions[place] for place in places]

    @cached_property
    def definitions(self) -> dict[int, Instruction]:
        return {result: one for one in reversed(self._instructions) if (result := one.result) is not None}

    @cached_property
    def names(self) -> dict[_Target, Instruction]:
        return {_target(one): one for one in reversed(self._named("OpName", "OpMemberName"))}

    def decorations(self, id: int, member: int | None) -> list[Instruction]:
        targets = [(id, member), *((group, None) for group in self._groups.get((id, member), ()))]
        return [one for target in targets for one in self._direct.get(target, ())]

    @cached_property
    def _places(self) -> dict[int, list[int]]:
        places = defaultdict(list)
        for place, one in enumerate(self._instructions):
            places[one.opcode].append(place)
        return places

    @cached_property
    def _direct(self) -> dict[_Target, list[Instruction]]:
        direct = defaultdict(list)
        for one in self._named(*_DECORATIONS, *_MEMBER_DECORATIONS):
            direct[_target(one)].append(one)
        return direct

    @cached_property
    def _groups(self) -> dict[_Target, list[int]]:
        groups = defaultdict(list)
        for one in self._named("OpGroupDecorate", "OpGroupMemberDecorate"):
            for target in one.targets:
                groups[target if isinstance(target, tuple) else (target, None)].append(one.decoration_group)
        return groups

    def _named(self, *opnames: str) -> list[Instruction]:
        return self.with_opcodes(grammar.instruction(opname).opcode for opname in opnames)


def _target(annotation: Instruction) -> _Target:
    """What a name or decoration applies to. Its first field is the id, under one of several names."""
    return next(iter(annotation.fields.values())), annotation.fields.get("member")

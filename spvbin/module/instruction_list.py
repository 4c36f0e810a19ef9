"""The list behind `Module.instructions`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, SupportsIndex

from spvbin.errors import SpvbinError
from spvbin.module.index import InstructionIndex
from spvbin.module.instruction import Instruction


class InstructionList(list[Instruction]):
    """A list that tells its index of every change, and asks it where an instruction stands."""

    def __init__(self, instructions: Iterable[Instruction] = ()) -> None:
        super().__init__(instructions)
        _require_instructions(self)
        self._cursors: dict[object, int] = {}  # The position that each running iteration has reached.
        self.resolve(self)

    @cached_property
    def lookup(self) -> InstructionIndex:
        return InstructionIndex(self)

    def iterate_through_edits(self) -> Iterator[Instruction]:
        """Unlike a list's own iterator, this one neither repeats nor skips when the loop edits what lies behind it."""
        cursors, key = self._cursors, object()
        cursors[key] = 0
        try:
            while (position := cursors[key]) < len(self):
                yield self[position]
                cursors[key] += 1
        finally:
            del cursors[key]

    def drop_index(self) -> None:
        """Before an edit of most instructions, after which a new index costs less."""
        vars(self).pop("lookup", None)

    def resolve(self, instructions: Sequence[Instruction]) -> None:
        """Encode their floats and callees for the types and sets that are defined among them, or here."""
        if unresolved := [one for one in instructions if one.is_unresolved]:
            beside = {one.result: one for one in instructions}
            for one in unresolved:
                definition = beside.get(one.deciding_id)
                one.become(one.resolved(definition) if definition else self.lookup.resolved(one))

    def position(self, instruction: Instruction) -> int:
        if (position := self._position(instruction)) is None:
            raise SpvbinError(f"{instruction!r:.120} is not in this module")
        return position

    def index(self, instruction: Any, start: SupportsIndex = 0, stop: SupportsIndex = sys.maxsize, /) -> int:
        position = self._position(instruction) if (start, stop) == (0, sys.maxsize) else None
        return super().index(instruction, start, stop) if position is None else position

    def __contains__(self, instruction: object) -> bool:
        return self._position(instruction) is not None

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, slice):
            position = self._checked(key)
            self._splice(position, position + 1, [value])
        elif key.step in (None, 1):
            start, stop, _ = key.indices(len(self))
            self._splice(start, max(start, stop), list(value))
        else:
            super().__setitem__(key, value)
            self.drop_index()

    def __delitem__(self, key: SupportsIndex | slice) -> None:
        if not isinstance(key, slice):
            self.pop(key)
        elif key.step in (None, 1):
            self[key] = ()
        else:
            super().__delitem__(key)
            self.drop_index()

    def insert(self, position: SupportsIndex, instruction: Instruction, /) -> None:
        self[position:position] = [instruction]

    def append(self, instruction: Instruction, /) -> None:
        self.insert(len(self), instruction)

    def extend(self, instructions: Iterable[Instruction], /) -> None:
        self[len(self) :] = instructions

    def __iadd__(self, instructions: Iterable[Instruction], /) -> Self:  # type: ignore[override, misc]
        self.extend(instructions)
        return self

    def __imul__(self, count: SupportsIndex, /) -> Self:
        self[:] = self * count
        return self

    def pop(self, position: SupportsIndex = -1, /) -> Instruction:
        instruction = self[position := self._checked(position)]
        self._splice(position, position + 1, [])
        return instruction

    def remove(self, instruction: Instruction, /) -> None:
        self.pop(self.index(instruction))

    def clear(self) -> None:
        self[:] = ()

    def reverse(self) -> None:
        self[:] = self[::-1]

    def sort(self, **options: Any) -> None:
        self[:] = sorted(self, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return InstructionList, (list(self),)

    def _position(self, instruction: object) -> int | None:
        return self.lookup.position(instruction) if isinstance(instruction, Instruction) else None

    def _checked(self, position: SupportsIndex) -> int:
        if not -len(self) <= (position := operator.index(position)) < len(self):
            raise IndexError("list index out of range")
        return position % len(self)

    def _splice(self, start: int, stop: int, instructions: list[Instruction]) -> None:
        _require_instructions(instructions)
        self.resolve(instructions)
        if stop - start > len(self) // 2:
            self.drop_index()
        elif "lookup" in vars(self):
            self.lookup.splice(start, stop, instructions)
        super().__setitem__(slice(start, stop), instructions)
        new_stop = start + len(instructions)
        for key, position in list(self._cursors.items()):
            if position >= start:
                self._cursors[key] = position + new_stop - stop if position >= stop else min(position, new_stop - 1)


def _require_instructions(items: Iterable[object]) -> None:
    if strays := [one for one in items if not isinstance(one, Instruction)]:
        is_source = isinstance(strays[0], str | int)  # A character of a path, or a byte of a binary.
        advice = "; to read a file or bytes, call `spvbin.load`" if is_source else ""
        raise TypeError(f"a module holds instructions, not {type(strays[0]).__name__}{advice}")

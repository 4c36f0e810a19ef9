"""Look-up tables over a list of instructions, which follow its edits.

Each place in the list has a rank, and ranks rise along the list with gaps between them. An insertion therefore
renumbers few places or none, and a position is found by bisection.
"""

from __future__ import annotations

import weakref
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from operator import attrgetter

from spvbin.module.instruction import Instruction

_GAP = 1 << 32


class Filing:
    """What a table holds: the instructions with these opcodes, or else all, each under its distinct keys."""

    def __init__(self, keys_of: Callable[[Instruction], Iterable[Hashable]], opcodes: Collection[int] = ()) -> None:
        self.keys_of = keys_of
        self.opcodes = opcodes


BY_RESULT = Filing(lambda one: () if (result := one.result) is None else (result,))
BY_USED_ID = Filing(lambda one: set(one.used_ids()))
_BY_OPCODE = Filing(lambda one: (one.opcode,))
_BY_IDENTITY = Filing(lambda one: (one,))


class _RankedPlace:
    """One entry of the list. The same instruction may stand in several."""

    __slots__ = ("instruction", "rank")

    def __init__(self, instruction: Instruction, rank: int = 0) -> None:
        self.instruction = instruction
        self.rank = rank


_rank = attrgetter("rank")


class _Table:
    """Places in list order under each key. Keys are read at the next look-up, so an edit decodes nothing."""

    def __init__(self, filing: Filing, places: Iterable[_RankedPlace]) -> None:
        self.filing = filing
        self._filed: defaultdict[Hashable, list[_RankedPlace]] = defaultdict(list)
        self._unfiled = dict.fromkeys(places)

    def __getitem__(self, key: Hashable) -> Sequence[_RankedPlace]:
        if self._unfiled:
            self._file()
        return self._filed.get(key, ())

    def add(self, place: _RankedPlace) -> None:
        self._unfiled[place] = None

    def discard(self, place: _RankedPlace) -> None:
        if place in self._unfiled:
            del self._unfiled[place]
            return
        for key in self.filing.keys_of(place.instruction):
            places = self._filed[key]
            del places[bisect_left(places, place.rank, key=_rank)]

    def _file(self) -> None:
        # All keys come first, so that a damaged instruction leaves the table as it was.
        keys_of = self.filing.keys_of
        entries = [(key, place) for place in self._unfiled for key in keys_of(place.instruction)]
        self._unfiled = {}
        for key, place in entries:
            places = self._filed[key]
            if places and places[-1].rank > place.rank:
                insort(places, place, key=_rank)
            else:
                places.append(place)


class InstructionIndex:
    """Finds instructions by key or by position. A table costs one pass, when it is first asked."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._watchers = (weakref.ref(self),)
        self._places = [_RankedPlace(one, position * _GAP) for position, one in enumerate(instructions)]
        self._tables: dict[Filing, _Table] = {}
        for one in instructions:
            one.watch(self._watchers)

    def get(self, filing: Filing, key: Hashable) -> list[Instruction]:
        """The instructions under a key, in list order."""
        places = self._table(filing)[key]
        return [place.instruction for place in places] if places else []

    def first(self, filing: Filing, key: Hashable) -> Instruction | None:
        places = self._table(filing)[key]
        return places[0].instruction if places else None

    def count(self, filing: Filing, key: Hashable) -> int:
        return len(self._table(filing)[key])

    def with_opcodes(self, opcodes: Iterable[int]) -> list[Instruction]:
        return [place.instruction for place in self._places_of(opcodes)]

    def position(self, instruction: Instruction) -> int | None:
        """Where the instruction first stands in the list."""
        places = self._table(_BY_IDENTITY)[instruction]
        return bisect_left(self._places, places[0].rank, key=_rank) if places else None

    def last_up_to(self, position: int, opcodes: Iterable[int]) -> int:
        """The last position with one of the opcodes that is not after this one, or -1."""
        rank, found = self._places[position].rank, -1
        for opcode in opcodes:
            places = self._table(_BY_OPCODE)[opcode]
            if at := bisect_right(places, rank, key=_rank):
                found = max(found, bisect_left(self._places, places[at - 1].rank, key=_rank))
        return found

    def first_after(self, position: int, opcodes: Iterable[int]) -> int:
        """The first later position with one of the opcodes, or the length of the list."""
        rank, found = self._places[position].rank, len(self._places)
        for opcode in opcodes:
            places = self._table(_BY_OPCODE)[opcode]
            if (at := bisect_right(places, rank, key=_rank)) < len(places):
                found = min(found, bisect_left(self._places, places[at].rank, key=_rank))
        return found

    def splice(self, start: int, stop: int, instructions: Sequence[Instruction]) -> None:
        """Follow `list[start:stop] = instructions`."""
        for place in self._places[start:stop]:
            for table in self._tables_of(place.instruction):
                table.discard(place)
        self._places[start:stop] = added = [_RankedPlace(one) for one in instructions]
        self._spread_ranks(start, start + len(added))
        for place in added:
            place.instruction.watch(self._watchers)
            for table in self._tables_of(place.instruction):
                table.add(place)

    def resolved(self, instruction: Instruction) -> Instruction:
        """The instruction, or a copy with the operand that its type or set decides, once that is defined here."""
        definition = self.first(BY_RESULT, instruction.deciding_id) if instruction.is_unresolved else None
        return instruction.resolved(definition) if definition else instruction

    def before_change(self, instruction: Instruction) -> None:
        """Take an instruction out from under its keys while it still has them."""
        for place in self._table(_BY_IDENTITY)[instruction]:
            for table in self._tables_of(instruction):
                if table.filing not in (_BY_IDENTITY, _BY_OPCODE):
                    table.discard(place)
                    table.add(place)

    def _spread_ranks(self, start: int, stop: int) -> None:
        """Rank these places evenly between their neighbours, taking in more of those until there is room.

        A run of n places needs a span of n², which makes an insertion cost O(log n) on average (Dietz and Sleator).
        """
        places = self._places
        while count := stop - start:
            low, high = places[start - 1].rank if start else None, places[stop].rank if stop < len(places) else None
            if low is None:
                low = (high or 0) - (count + 1) * _GAP
            span = (count + 1) * _GAP if high is None else high - low
            if span > count * (count + 1):
                for number, place in enumerate(places[start:stop], 1):
                    place.rank = low + span * number // (count + 1)
                return
            start, stop = max(start - count, 0), min(stop + count, len(places))

    def _table(self, filing: Filing) -> _Table:
        if filing not in self._tables:
            places = self._places_of(filing.opcodes) if filing.opcodes else self._places
            self._tables[filing] = _Table(filing, places)
        return self._tables[filing]

    def _tables_of(self, instruction: Instruction) -> list[_Table]:
        opcode = instruction.opcode
        return [table for filing, table in self._tables.items() if not filing.opcodes or opcode in filing.opcodes]

    def _places_of(self, opcodes: Iterable[int]) -> list[_RankedPlace]:
        table = self._table(_BY_OPCODE)
        return sorted([place for opcode in opcodes for place in table[opcode]], key=_rank)

"""Look-up tables over a list of instructions, which follow its edits.

Each place in the list has a rank, and ranks rise along the list with gaps between them. An insertion therefore
renumbers few places or none, and a position is found by bisection.
"""

from __future__ import annotations

import weakref
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from operator import attrgetter

from spvbin.module.instruction import Instruction

_GAP = 1 << 32


class _Place:
    """One entry of the list. The same instruction may stand in several."""

    __slots__ = ("instruction", "rank")

    def __init__(self, instruction: Instruction, rank: int = 0) -> None:
        self.instruction = instruction
        self.rank = rank


_rank = attrgetter("rank")
_KeysOf = Callable[[Instruction], Iterable[Hashable]]


class _PlacesByKey:
    """Places in list order under each key. Keys are read at the next look-up, so an edit decodes nothing."""

    def __init__(self, keys_of: _KeysOf, places: Iterable[_Place]) -> None:
        self.keys_of = keys_of
        self._filed: defaultdict[Hashable, list[_Place]] = defaultdict(list)
        self._unfiled = dict.fromkeys(places)

    def __getitem__(self, key: Hashable) -> Sequence[_Place]:
        if self._unfiled:
            self._file()
        return self._filed.get(key, ())

    def add(self, place: _Place) -> None:
        self._unfiled[place] = None

    def discard(self, place: _Place) -> None:
        if place in self._unfiled:
            del self._unfiled[place]
            return
        for key in self.keys_of(place.instruction):
            places = self._filed[key]
            del places[bisect_left(places, place.rank, key=_rank)]

    def _file(self) -> None:
        # All keys come first, so that a damaged instruction leaves the table as it was.
        entries = [(key, place) for place in self._unfiled for key in self.keys_of(place.instruction)]
        self._unfiled = {}
        for key, place in entries:
            places = self._filed[key]
            if places and places[-1].rank > place.rank:
                insort(places, place, key=_rank)
            else:
                places.append(place)


class InstructionIndex:
    """Finds instructions by opcode, result, used id or field. A table costs one pass, when it is first asked."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._watchers = (weakref.ref(self),)
        self._places = [_Place(one, position * _GAP) for position, one in enumerate(instructions)]
        self._tables: dict[_KeysOf, _PlacesByKey] = {}
        self._field_tables: dict[int, dict[str, _PlacesByKey]] = {}  # By opcode, and then by the field's name.
        for one in instructions:
            one.watch(self._watchers)

    def with_opcodes(self, opcodes: Iterable[int]) -> list[Instruction]:
        return _merged(self._table(_opcode)[opcode] for opcode in opcodes)

    def with_field(self, fields: Iterable[tuple[int, str]], value: Hashable) -> list[Instruction]:
        """The instructions with this value in one of the fields, each of which is an opcode and a name."""
        return _merged(self._field_table(opcode, name)[value] for opcode, name in fields)

    def with_rarest(self, fields: Iterable[tuple[Iterable[int], str, Hashable]]) -> list[Instruction]:
        """The instructions that meet the rarest of several conditions: opcodes, a field's name and its value."""
        found = ([self._field_table(opcode, name)[value] for opcode in opcodes] for opcodes, name, value in fields)
        return _merged(min(found, key=lambda runs: sum(map(len, runs))))

    def definitions(self, id: int) -> list[Instruction]:
        return [place.instruction for place in self._table(_result)[id]]

    def uses(self, id: int) -> list[Instruction]:
        return [place.instruction for place in self._table(_used_ids)[id]]

    def position(self, instruction: Instruction) -> int | None:
        """Where the instruction first stands in the list."""
        places = self._table(_itself)[instruction]
        return bisect_left(self._places, places[0].rank, key=_rank) if places else None

    def last_up_to(self, position: int, opcodes: Iterable[int]) -> int:
        """The last position with one of the opcodes that is not after this one, or -1."""
        rank, found = self._places[position].rank, -1
        for opcode in opcodes:
            places = self._table(_opcode)[opcode]
            if at := bisect_right(places, rank, key=_rank):
                found = max(found, bisect_left(self._places, places[at - 1].rank, key=_rank))
        return found

    def first_after(self, position: int, opcodes: Iterable[int]) -> int:
        """The first later position with one of the opcodes, or the length of the list."""
        rank, found = self._places[position].rank, len(self._places)
        for opcode in opcodes:
            places = self._table(_opcode)[opcode]
            if (at := bisect_right(places, rank, key=_rank)) < len(places):
                found = min(found, bisect_left(self._places, places[at].rank, key=_rank))
        return found

    def splice(self, start: int, stop: int, instructions: Sequence[Instruction]) -> None:
        """Follow `list[start:stop] = instructions`."""
        for place in self._places[start:stop]:
            for table in self._tables_of(place.instruction):
                table.discard(place)
        self._places[start:stop] = added = [_Place(one) for one in instructions]
        self._spread_ranks(start, start + len(added))
        for place in added:
            place.instruction.watch(self._watchers)
            for table in self._tables_of(place.instruction):
                table.add(place)

    def resolved(self, instruction: Instruction) -> Instruction:
        """The instruction, or a copy with the operand that its type or set decides, once that is defined here."""
        definitions = self.definitions(instruction.deciding_id) if instruction.is_unresolved else []
        return instruction.resolved(definitions[0]) if definitions else instruction

    def before_change(self, instruction: Instruction) -> None:
        """Take an instruction out from under its keys while it still has them."""
        for place in self._table(_itself)[instruction]:
            for table in self._tables_of(instruction):
                if table.keys_of not in (_itself, _opcode):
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

    def _table(self, keys_of: _KeysOf) -> _PlacesByKey:
        if keys_of not in self._tables:
            self._tables[keys_of] = _PlacesByKey(keys_of, self._places)
        return self._tables[keys_of]

    def _field_table(self, opcode: int, name: str) -> _PlacesByKey:
        tables = self._field_tables.setdefault(opcode, {})
        if name not in tables:
            tables[name] = _PlacesByKey(partial(_field_values, name), self._table(_opcode)[opcode])
        return tables[name]

    def _tables_of(self, instruction: Instruction) -> list[_PlacesByKey]:
        return [*self._tables.values(), *self._field_tables.get(instruction.opcode, {}).values()]


def _merged(runs: Iterable[Sequence[_Place]]) -> list[Instruction]:
    return [place.instruction for place in sorted((place for run in runs for place in run), key=_rank)]


def _itself(one: Instruction) -> tuple[Instruction]:
    return (one,)


def _opcode(one: Instruction) -> tuple[int]:
    return (one.opcode,)


def _result(one: Instruction) -> tuple[int, ...]:
    return () if (result := one.result) is None else (result,)


def _used_ids(one: Instruction) -> set[int]:
    return set(one.used_ids())


def _field_values(name: str, one: Instruction) -> set[Hashable]:
    """A repeated operand is filed under each of its values."""
    value = one.fields.get(name)
    return set(value) if isinstance(value, tuple) else {value}

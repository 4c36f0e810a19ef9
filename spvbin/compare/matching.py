"""Which id of one module stands for which of another.

A poor match only makes a diff longer. It cannot hide a change, since no id is matched twice and every word is
compared afterwards.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from spvbin.compare.alignment import align, gaps
from spvbin.compare.items import Skeleton
from spvbin.compare.structure import Structure

_Votes = Counter[tuple[int, int]]

# Two ids that are defined alike count for more than two that are used alike once, but not twice.
_USE, _DEFINITION = 2, 3


def match_ids(old: Structure, new: Structure) -> dict[int, int]:
    """From ids of `new` to ids of `old`."""
    if (renumbering := _renumbering(old, new)) is not None:
        return renumbering
    matcher = _Matcher(_Side(old), _Side(new))
    matcher.run()
    return matcher.new.matched


def _renumbering(old: Structure, new: Structure) -> dict[int, int] | None:
    """The match if the modules are the same word for word, but for their ids. No symmetry can mislead this."""
    olds, news = ([one for item in side.items for one in item.skeletons] for side in (old, new))
    if [one.words for one in olds] != [one.words for one in news]:
        return None
    pairs = set(zip(_ids(news), _ids(olds), strict=False))
    matched = dict(pairs)
    return matched if len(pairs) == len(matched) == len(set(matched.values())) else None


def _ids(run: Sequence[Skeleton]) -> list[int]:
    return [one.result for one in run if one.result is not None] + [id for one in run for id in one.operands]


class _Temporary(NamedTuple):
    """A value inside a function that is used once, as the parts of an expression are."""

    value_number: int
    operands: tuple[int, ...]


class _Side:
    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.nodes = structure.nodes
        self.matched: dict[int, int] = {}  # To the old module's id, on both sides.

    @cached_property
    def named_fingerprints(self) -> dict[int, bytes]:
        return self.structure.fingerprints(lambda id: self.nodes[id].names)

    @cached_property
    def fingerprints(self) -> dict[int, bytes]:
        return self.structure.fingerprints()

    def unmatched(self) -> list[int]:
        return [id for id in self.nodes if id not in self.matched]

    def leftovers(self, functions: bool) -> list[Skeleton]:
        """The definitions of the unmatched functions, or of the other unmatched ids."""
        return [self.nodes[id].item.parts[0] for id in self.unmatched() if (self.kind(id) == "Function") == functions]

    def grouped(self, key: _Clue) -> Mapping[Hashable, list[int]]:
        groups = defaultdict(list)
        for id in self.unmatched():
            groups[key(self, id)].append(id)
        groups.pop(None, None)
        return groups

    def kind(self, id: int) -> str | None:
        """Ids of different kinds are never matched."""
        if id not in self.nodes:
            return None
        head = self.nodes[id].item.head
        return head.info.category if head.info else ""

    def likenesses(self, run: Sequence[Skeleton]) -> list[tuple[Hashable, ...]]:
        """For each instruction, keys that ask less and less of an instruction that is to be aligned with it."""
        return [((one.words, self._globals(one)), one.words, one.instruction.opcode, one.result is None) for one in run]

    def temporaries(self, run: Sequence[Skeleton]) -> dict[int, _Temporary]:
        uses = Counter(id for one in run for id in one.operands)
        values: dict[int | None, int] = {}
        found = {}
        for one in run:
            name = one.result and self.structure.names(one.result)
            values[one.result] = hash((one.words, self._globals(one), name, *map(values.get, one.operands)))
            if one.result and one.operands and one.result not in self.nodes and uses[one.result] == 1:
                found[one.result] = _Temporary(values[one.result], one.operands)
        return found

    def _globals(self, one: Skeleton) -> tuple[Hashable, ...]:
        return tuple([self.matched.get(id) or (id in self.nodes and self.nodes[id].form) for id in one.operands])


_Clue = Callable[[_Side, int], Hashable]


def _named_fingerprint(side: _Side, id: int) -> Hashable:
    return side.named_fingerprints[id]


def _name(side: _Side, id: int) -> Hashable:
    return (side.kind(id), side.nodes[id].names) if side.nodes[id].names else None


def _fingerprint(side: _Side, id: int) -> Hashable:
    return side.fingerprints[id]


def _code(side: _Side, id: int) -> Hashable:
    """A function's own code, whatever has become of its callees, types and constants."""
    return (side.nodes[id].form, side.nodes[id].decorations) if side.kind(id) == "Function" else None


# What identifies a global id if it is unique on both sides, the surest first. None says nothing.
_CLUES: tuple[_Clue, ...] = (_named_fingerprint, _name, _fingerprint, _code)


class _Matcher:
    def __init__(self, old: _Side, new: _Side) -> None:
        self.old, self.new = old, new
        self._unexplored: list[tuple[int, int]] = []

    def run(self) -> None:
        for clue in _CLUES:
            self._match_unique(clue)
        self._elect(self._votes_of_entry_points())
        self._explore()
        self._match_twins()
        # What is left goes by its place in the module.
        for functions in (True, False):
            self._elect(self._votes(self.old.leftovers(functions), self.new.leftovers(functions)))
            self._explore()

    def _match_unique(self, clue: _Clue) -> None:
        olds, news = self.old.grouped(clue), self.new.grouped(clue)
        for key, ids in olds.items():
            if len(ids) == len(news.get(key, ())) == 1:
                self._match(ids[0], news[key][0])

    def _match_twins(self) -> None:
        """Ids that nothing tells apart go by order. Users come first, so that their operands follow from them."""
        news = self.new.grouped(_named_fingerprint)
        for id in reversed(self.old.unmatched()):
            twins = news.get(_named_fingerprint(self.old, id), [])
            while twins and id not in self.old.matched:
                self._match(id, twins.pop())
            self._explore()

    def _match(self, old: int, new: int) -> None:
        if old not in self.old.matched and new not in self.new.matched and self.old.kind(old) == self.new.kind(new):
            self.old.matched[old] = self.new.matched[new] = old
            if old in self.old.nodes:
                self._unexplored.append((old, new))

    def _explore(self) -> None:
        """Match the ids inside matched items, and then those inside the items that this matches."""
        while self._unexplored:
            votes = _Votes()
            for old, new in self._unexplored:
                was, now = self.old.nodes[old], self.new.nodes[new]
                olds, news = was.item.skeletons, now.item.skeletons
                if was.form == now.form and len(olds) == len(news) and self._agree(was.operands, now.operands):
                    for pair in zip(_ids(olds), _ids(news), strict=False):
                        if pair[0] not in self.old.matched:
                            votes[pair] += _DEFINITION
                else:
                    votes.update(self._votes(olds, news))
            self._unexplored = []
            self._elect(votes)

    def _agree(self, old: Sequence[int], new: Sequence[int]) -> bool:
        return list(map(self.old.matched.get, old)) == list(map(self.new.matched.get, new))

    def _elect(self, votes: _Votes) -> None:
        for (old, new), _ in votes.most_common():
            self._match(old, new)

    def _votes_of_entry_points(self) -> _Votes:
        old, new = (
            [item.parts[0] for item in side.structure.items if item.head.opname == "OpEntryPoint"]
            for side in (self.old, self.new)
        )
        pairs = self._aligned(old, new)
        return Counter(pair for a, b in pairs for pair in zip(a.operands[:1], b.operands[:1], strict=False))

    def _votes(self, old: Sequence[Skeleton], new: Sequence[Skeleton]) -> _Votes:
        """Aligned instructions vote for the ids that they have in the same place."""
        votes = _Votes()
        aligned = self._aligned(old, new)
        uses = [
            pair for a, b in aligned if a.words[0] == b.words[0] for pair in zip(a.operands, b.operands, strict=False)
        ]
        self._match_expressions(self.old.temporaries(old), self.new.temporaries(new), uses)
        for a, b in aligned:
            if a.result is not None and b.result is not None:
                votes[a.result, b.result] += _DEFINITION
        for pair in uses:
            if pair[0] not in self.old.matched:
                votes[pair] += _USE
        return votes

    def _match_expressions(
        self, old: Mapping[int, _Temporary], new: Mapping[int, _Temporary], uses: Iterable[tuple[int, int]]
    ) -> None:
        """Equal expressions go by their users, since an alignment may tear one apart where statements begin alike."""
        pending = list(uses)  # The last comes first, and so a user before its operands.
        while pending:
            a, b = pending.pop()
            is_free = a not in self.old.matched and b not in self.new.matched
            if is_free and a in old and b in new and old[a].value_number == new[b].value_number:
                self._match(a, b)
                pending += zip(old[a].operands, new[b].operands, strict=False)

    def _aligned(self, old: Sequence[Skeleton], new: Sequence[Skeleton]) -> list[tuple[Skeleton, Skeleton]]:
        pairs = _align_in_steps(self.old.likenesses(old), self.new.likenesses(new))
        return [(old[i], new[j]) for i, j in sorted(pairs)]


def _align_in_steps(
    old: Sequence[tuple[Hashable, ...]], new: Sequence[tuple[Hashable, ...]], step: int = 0
) -> Iterator[tuple[int, int]]:
    """Align by each item's first key, then what is left between those by the second, and so on."""
    if old and new and step < len(old[0]):
        pairs = align([keys[step] for keys in old], [keys[step] for keys in new])
        yield from pairs
        for olds, news in gaps(pairs, len(old), len(new)):
            inner = _align_in_steps(old[olds.start : olds.stop], new[news.start : news.stop], step + 1)
            yield from ((olds[i], news[j]) for i, j in inner)

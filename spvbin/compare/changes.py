"""The instructions that two modules share, and those that only one has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

from spvbin.compare.alignment import Pairs, align
from spvbin.compare.items import Item, Skeleton
from spvbin.module import Instruction
from spvbin.module.sections import Section

_Entry = TypeVar("_Entry")

Change = tuple[Instruction | None, Instruction | None]
"""An instruction of the old module and its equal in the new. One of them is None if the other has no equal."""


def list_changes(old: Sequence[Item], new: Sequence[Item], matched: Mapping[int, int]) -> list[Change]:
    """In the old module's order. The order of a section's items means nothing, and so is no change."""
    old_keys = _keys(old, lambda id: id, lambda word: word)
    # An unexplained word may be an id, so it is the same only if that id has kept its number.
    moved = {id for pair in matched.items() if pair[0] != pair[1] for id in pair}
    new_keys = _keys(new, lambda id: matched.get(id, ~id), lambda word: ~word if word in moved else word)

    places = defaultdict(list)
    for place in reversed(range(len(old))):
        places[_identity(old[place], old_keys, old[place].id)].append(place)
    ranked, place = [], -1
    for item in new:
        partners = places[_identity(item, new_keys, item.id and matched.get(item.id, ~item.id))]
        is_new, place = not partners, partners.pop() if partners else place
        ranked.append((place, is_new, item))  # A new item stays behind the one that it follows.
    ranked.sort(key=lambda entry: entry[:2])
    pairs = [(place, at) for at, (place, is_new, _) in enumerate(ranked) if not is_new]

    changes: list[Change] = []
    for items in interleave(old, [item for _, _, item in ranked], pairs):
        olds, news = (item.instructions if item else [] for item in items)
        changes += interleave(olds, news, align([old_keys[one] for one in olds], [new_keys[one] for one in news]))
    return changes


def interleave(
    old: Sequence[_Entry], new: Sequence[_Entry], pairs: Pairs
) -> Iterator[tuple[_Entry | None, _Entry | None]]:
    """Every entry of both in order, each with its partner or with None."""
    old_at = new_at = 0
    for i, j in [*pairs, (len(old), len(new))]:
        yield from ((entry, None) for entry in old[old_at:i])
        yield from ((None, entry) for entry in new[new_at:j])
        if i < len(old):
            yield old[i], new[j]
        old_at, new_at = i + 1, j + 1


def _identity(item: Item, keys: Mapping[Instruction, Hashable], id: int | None) -> Hashable:
    return item.section, id or tuple(keys[one] for one in item.instructions)


def _keys(
    items: Sequence[Item], old_id: Callable[[int], int], old_word: Callable[[int], int]
) -> dict[Instruction, Hashable]:
    """What must be equal in equal instructions: every word, with ids as the old module numbers them."""
    keys: dict[Instruction, Hashable] = {}
    declared: set[int | None] = set()

    def key(one: Skeleton, *more: Hashable) -> Hashable:
        result = one.result and old_id(one.result)
        return one.words, result, *map(old_id, one.operands), *map(old_word, one.unexplained), *more

    for item in items:
        keys |= {one.instruction: key(one) for one in item.skeletons}
        head = item.parts[0]
        if item.section is Section.GLOBALS:  # Their order does count where it puts a use before its declaration.
            keys[item.head] = key(head, declared.issuperset(head.operands))
        declared.update(head.operands if item.head.opname == "OpTypeForwardPointer" else [item.id])
    return keys

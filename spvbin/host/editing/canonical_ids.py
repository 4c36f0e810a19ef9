"""Numbering ids by what they stand for, so that equal modules get equal bytes and similar ones compress together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from spvbin.compare.structure import Structure, digest
from spvbin.module import Module

# Modules share their numbers only if they hash into the same range, so all but large ones take this one.
_LEAST_RANGE = 1 << 12
_MAX_BOUND = 4_194_303  # The specification's universal limit.


def canonicalize_ids(module: Module) -> None:
    module.renumber()  # Raises where ids cannot be told from other words, and leaves no trace of the old numbers.
    size = _LEAST_RANGE
    while size < 2 * module.bound:
        size *= 2
    if size > _MAX_BOUND:
        return
    numbers: dict[int, int] = {}
    taken, attempts = {0}, Counter[bytes]()
    undefined = ((id, b"") for id in range(1, module.bound))
    for id, key in chain(_keys(Structure(module)), undefined):
        while id not in numbers:
            attempts[key] += 1
            if (number := int.from_bytes(digest(key, attempts[key])) % size) not in taken:
                numbers[id] = number
                taken.add(number)
    module.renumber(numbers)


def _keys(structure: Structure) -> Iterator[tuple[int, bytes]]:
    """Global ids come first, so that no change of code moves them. Names play no part, since they come and go."""
    fingerprints = structure.fingerprints()
    for id, node in structure.nodes.items():
        if node.item.head.opname == "OpFunction":  # It goes by its signature, and keeps its number as its body changes.
            fingerprints[id] = digest([fingerprints.get(one) for one in node.item.parts[0].operands])
    yield from sorted(fingerprints.items(), key=lambda entry: entry[1])
    for item in structure.items:
        forms = [digest(one.words, [fingerprints.get(id) for id in one.operands]) for one in item.parts]
        for at, one in enumerate(item.parts[1:], 1):
            if one.result is not None:
                yield one.result, forms[at]

"""Aligning two sequences: optimally where they differ little, and in near linear time however much they differ."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

Pairs = list[tuple[int, int]]
"""Positions in the old and the new sequence, both increasing."""

# Myers's algorithm takes time that grows with the square of the number of edits.
_MAX_EDITS = 100
_RUN_LENGTHS = (1, 4, 16)
_MAX_DEPTH = 6


def align(old: Sequence[Hashable], new: Sequence[Hashable]) -> Pairs:
    """Where a long common subsequence lies."""
    if old == new:
        return [(i, i) for i in range(len(old))]
    if set(old).isdisjoint(new):
        return []
    pairs, end = _search(old, new, (0, 0))
    if end == (len(old), len(new)):
        return pairs
    # Going on from the best point suits many small edits, and anchors suit large ones.
    while end[0] < len(old) and end[1] < len(new):
        more, end = _search(old, new, end)
        pairs += more
    return max(pairs, _align_at_anchors(old, new, _MAX_DEPTH), key=len)


def _align_at_anchors(old: Sequence[Hashable], new: Sequence[Hashable], depth: int) -> Pairs:
    """As in a patience diff."""
    pairs = _increasing(_anchors(old, new))
    for olds, news in list(gaps(pairs, len(old), len(new))) if pairs else ():
        if olds and news:
            parts = old[olds.start : olds.stop], new[news.start : news.stop]
            inner, end = _search(*parts, (0, 0))
            if end != (len(olds), len(news)) and depth:
                inner = _align_at_anchors(*parts, depth - 1)
            pairs += [(olds[i], news[j]) for i, j in inner]
    return sorted(pairs)


def gaps(pairs: Pairs, old_length: int, new_length: int) -> Iterator[tuple[range, range]]:
    """The stretches that `pairs` leaves unaligned. One side of each may be empty."""
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *pairs, (old_length, new_length)]):
        if next_i > i + 1 or next_j > j + 1:
            yield range(i + 1, next_i), range(j + 1, next_j)


def _search(old: Sequence[Hashable], new: Sequence[Hashable], start: tuple[int, int]) -> tuple[Pairs, tuple[int, int]]:
    """The path that comes furthest from `start` with few edits, and where it ends, by Myers's greedy search.

    Position `i` on diagonal `k` stands for the pair `(i, i - k)`.
    """
    old_length, new_length, first = len(old), len(new), start[0] - start[1]
    rounds = [{first + 1: start[0]}]  # How far each diagonal has come, for each number of edits.
    for edits in range(_MAX_EDITS + 1):
        reach: dict[int, int] = {}
        for k in range(first - edits, first + edits + 1, 2):
            i, _ = _step(rounds[-1], k)
            while i < old_length and i - k < new_length and old[i] == new[i - k]:
                i += 1
            reach[k] = i
            if i >= old_length and i - k >= new_length:
                return _trace_back(rounds, k, i), (old_length, new_length)
        rounds.append(reach)
    k, i = max(rounds.pop().items(), key=lambda point: 2 * point[1] - point[0])
    return _trace_back(rounds, k, i), (i, i - k)


def _step(reach: dict[int, int], k: int) -> tuple[int, int]:
    """How far one more edit leads on diagonal `k`, and from which diagonal."""
    inserted, deleted = reach.get(k + 1, -1), reach.get(k - 1, -2) + 1
    return (inserted, k + 1) if inserted >= deleted else (deleted, k - 1)


def _trace_back(rounds: list[dict[int, int]], k: int, end: int) -> Pairs:
    pairs = []
    for reach in reversed(rounds):
        start, previous = _step(reach, k)
        pairs += [(i, i - k) for i in reversed(range(start, end))]
        k, end = previous, reach[previous]
    return pairs[::-1]


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> Pairs:
    """The starts of runs that occur once on each side, or failing that each item's nth occurrence on both."""
    for length in _RUN_LENGTHS:
        old_runs, new_runs = _unique_runs(old, length), _unique_runs(new, length)
        if found := [(i, new_runs[run]) for run, i in old_runs.items() if run in new_runs]:
            return found
    places = defaultdict(list)
    for j in reversed(range(len(new))):
        places[new[j]].append(j)
    return [(i, places[item].pop()) for i, item in enumerate(old) if places[item]]


def _unique_runs(items: Sequence[Hashable], length: int) -> dict[Hashable, int]:
    runs = list(zip(*(items[skipped:] for skipped in range(length)), strict=False))
    counts = Counter(runs)
    return {run: start for start, run in enumerate(runs) if counts[run] == 1}


def _increasing(pairs: Pairs) -> Pairs:
    """The most pairs that keep their order on the new side too, by patience sorting."""
    piles: Pairs = []
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in pairs:
        at = bisect_left(piles, pair[1], key=lambda top: top[1])
        before[pair] = piles[at - 1] if at else None
        piles[at : at + 1] = [pair]
    chain = piles[-1:]
    while chain and (earlier := before[chain[-1]]):
        chain.append(earlier)
    return chain[::-1]

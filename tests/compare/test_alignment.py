import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spvbin.compare.alignment import align


def checked(old, new):
    pairs = align(old, new)
    assert all(old[i] == new[j] for i, j in pairs)
    assert all(i < k and j < m for (i, j), (k, m) in pairwise([(-1, -1), *pairs]))
    return pairs


def longest_common_length(old, new):
    row = [0] * (len(new) + 1)
    for item in old:
        above, row = row, [0]
        for j, other in enumerate(new):
            row.append(above[j] + 1 if item == other else max(row[j], above[j + 1]))
    return row[-1]


@given(st.text("abc", max_size=30), st.text("abcd", max_size=30))
def test_short_sequences_align_optimally(old, new):
    assert len(checked(old, new)) == longest_common_length(old, new)


@pytest.mark.parametrize("alphabet", [3, 20, 10**6])
def test_many_scattered_edits_leave_the_rest_aligned(alphabet):
    rng = random.Random(alphabet)
    old = [rng.randrange(alphabet) for _ in range(10_000)]
    new = list(old)
    for _ in range(150):
        del new[rng.randrange(len(new))]
        new.insert(rng.randrange(len(new)), rng.randrange(alphabet))
    assert len(checked(old, new)) >= len(old) - 170


def test_a_long_insertion_among_equal_items():
    assert len(checked("a" * 500, "a" * 200 + "b" * 300 + "a" * 300)) == 500


def test_scattered_edits_of_unrolled_code_do_not_shift_it():
    rng = random.Random(0)
    old, new = (["+" if rng.random() < 0.02 else at % 35 for at in range(10_000)] for _ in range(2))
    assert len(checked(old, new)) >= sum(a == b for a, b in zip(old, new, strict=True))


@pytest.mark.parametrize("lengths", [(5, 400), (400, 5), (300, 300)])
def test_unrelated_sequences_still_align_in_order(lengths):
    rng = random.Random(0)
    assert checked(*(rng.choices(range(9), k=length) for length in lengths))

"""Generated loops that accumulate, scheduled as if they were large."""

import pytest

from tests.compiler.reductions.generated import check, check_for_races


@pytest.mark.parametrize("seed", range(12))
def test_teams_and_chunks_do_not_race(seed):
    check_for_races(seed)


@pytest.mark.parametrize("seed", range(1000, 1002))
def test_they_give_the_result_of_cpython(device, seed):
    check(device, seed)

"""A few of the generated programs. scripts/fuzz.py runs many more."""

import pytest

from tests.compiler.python.programs import judge


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program_does_what_cpython_does(device, seed):
    assert judge(device, seed)

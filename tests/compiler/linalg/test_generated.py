"""Generated programs mean what they do in NumPy. `scripts/fuzz.py arrays` and `numpy` run more of them."""

import pytest

from tests.compiler.linalg import array_programs, numpy_programs


@pytest.mark.parametrize("seed", range(8))
def test_generics_views_and_control_flow(device, seed):
    verdicts = array_programs.judge(device, seed, statements=2, vectorize=False)  # Tiles take longer.
    assert verdicts == ["agreed"]


@pytest.mark.parametrize("seed", range(101, 111))
def test_numpy_in_a_python_kernel(device, seed):
    assert numpy_programs.judge(device, seed) == ["agreed"]

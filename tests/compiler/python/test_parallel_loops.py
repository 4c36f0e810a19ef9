import warnings

import numpy as np
import pytest

import spvbin
from tests.compiler.python.harness import agree, define

X = np.linspace(0.5, 1.5, 24, dtype=np.float32)
PLACES = np.int32(np.arange(24) * 7 % 24)


class prange:
    """As Numba defines it."""

    __module__ = "numba.misc.special"

    def __new__(cls, *bounds):
        return range(*bounds)


@pytest.mark.parametrize("promise", [spvbin.prange, prange])
@pytest.mark.parametrize("bounds", ["len(x)", "22, 1, -3"])
def test_a_prange_is_spread_whatever_its_indices(device, promise, bounds):
    function = define(f"def f(x, at, y):\n for i in prange({bounds}): y[at[i]] = x[i]", prange=promise)
    expected, actual = np.zeros((2, 24), np.float32)
    function(X, PLACES, expected)
    with warnings.catch_warnings(action="error"):
        device.run(spvbin.kernel(function), X, PLACES, actual)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("statement", ["y[labels == i] = i", "np.add(labels, 1, out=y, where=labels == i)"])
def test_the_rounds_of_a_prange_may_write_through_masks_that_are_apart(device, statement):
    function = define(f"def f(labels, y):\n for i in spvbin.prange(300): {statement}")
    agree(device, function, np.arange(400, dtype=np.int32)[::-1], np.full(400, -1, np.int32))


@pytest.mark.parametrize("statement", ["y += a[i]", "y[:] += a[i]", "y[0] += a[i, 0]"])
def test_a_prange_may_accumulate_into_an_array(device, statement):
    function = define(f"def f(a, y):\n for i in spvbin.prange(len(a)): {statement}")
    agree(device, function, np.ones((3000, 2), np.int32), np.zeros(2, np.int32))


@pytest.mark.parametrize(
    ("body", "marked"),
    [
        ("s += x[i]", 1),
        ("s *= x[i]", 1),
        ("s = s - x[i] + 1", 2),
        ("if x[i] > 1: s += x[i]", 1),
        ("for v in x: s += v * x[i]", 1),
        ("y[1] += x[i]", 1),
        ("y[at[i]] += x[i]", 1),
        ("y[at[i]] = y[at[i]] - x[i]", 1),
        ("y += x[i]", 1),
        ("y[at[i] : at[i] + 2] -= x[:2]", 1),
        ("y += x[i]; y *= 0.5", 0),
        ("y += x[i]; x[i] = y[3]", 0),
        ("y[i] += x[i]", 0),
        ("s = x[i] - s", 0),
        ("s += s", 0),
        ("s = s * x[i] + 1", 0),
        ("s += x[i]; y[i] = s", 0),
        ("s = x[i] if at[i] else s + x[i]", 0),
        ("if s < 4: s += x[i]", 0),
        ("y[1] += x[i]; x[i] = y[1]", 0),
    ],
)
def test_only_an_accumulator_that_nothing_else_touches_is_free_of_order(device, body, marked):
    function = define(f"def f(x, at, y):\n s = np.float32(1)\n for i in range(len(x)):\n  {body}\n y[0] = s")
    arguments = X, PLACES // 2, np.zeros(24, np.float32)
    assert spvbin.kernel(function).mlir(*arguments).count("reassoc") == marked
    agree(device, function, *arguments, rtol=1e-5)

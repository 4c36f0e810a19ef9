import math

import numpy as np
import pytest

from tests.compiler.python.harness import agree, define

RANDOM = np.random.default_rng(0)


def spread(low, high):
    """Evenly, and of every magnitude down to 1e-300."""
    even = RANDOM.uniform(low, high, 2000)
    small = even * 10 ** RANDOM.uniform(-300, 0, 2000)
    return np.concatenate([even, even / high, small]).clip(low, high)


EVERY_SIZE = np.concatenate([10 ** RANDOM.uniform(-307, 308, 3000), RANDOM.uniform(0.5, 2, 3000)])
OPERANDS = {
    "exp expm1 sinh cosh": spread(-708, 709),
    "exp2": spread(-1022, 1023),
    "log log2 log10": EVERY_SIZE,
    "log1p": np.concatenate([EVERY_SIZE, spread(-0.999, 1)]),
    "sin cos tan": np.concatenate([spread(-10, 10), spread(-1e9, 1e9), np.arange(50) * math.pi / 2]),
    "asin acos atanh": spread(-0.99999, 0.99999),
    "atan asinh tanh erf": np.concatenate([EVERY_SIZE, spread(-8, 8)]),
    "acosh": 1 + EVERY_SIZE,
}


@pytest.mark.parametrize(
    ("name", "x"),
    [(name, x) for names, x in OPERANDS.items() for name in names.split()],
    ids=lambda p: p if isinstance(p, str) else "",
)
def test_a_function_of_doubles_is_right_to_a_few_ulp(device, name, x):
    agree(device, define(f"def f(x):\n for i in range(len(x)): x[i] = math.{name}(x[i])"), x, rtol=2e-15)


def test_functions_that_magnify_their_operands_rounding_keep_12_digits(device):
    def f(x, y, out):
        for i in range(len(x)):
            out[i] = x[i] ** y[i], (-x[i]) ** round(y[i]), math.erfc(y[i] / 4), math.atan2(y[i], x[i] - 500)

    x, y = RANDOM.uniform(0.001, 1000, 3000), RANDOM.uniform(-100, 100, 3000)
    agree(device, f, x, y, np.zeros((3000, 4)), rtol=1e-12)


def test_whole_answers_are_exact(device):
    def f(out):
        for i in range(len(out)):
            out[i] = (
                math.log10(10.0**i),
                math.log2(2.0**-i),
                math.exp2(i),
                3.0**i,
                math.pow(i * i, 0.5),
                math.exp(i * 0),
            )

    agree(device, f, np.zeros((23, 6)))


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "sin", "atan", "tanh", "cosh", "asinh"])
def test_special_operands_give_numpys_results(device, name):
    x = np.array([0, -0.0, -1, -800, 800, math.inf, -math.inf, math.nan])
    function = define(f"def f(x):\n for i in range(len(x)): x[i] = np.{name}(x[i])")
    agree(device, function, x, rtol=2e-15, strict_float=True)

"""The error of each approximation. `python -m tests.compiler.arithmetic.accuracy` prints the table in the docs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import spvbin
from tests.compiler.arithmetic.harness import FLOATS, binary, run, unary


class Function(NamedTuple):
    reference: Callable
    """In doubles."""
    interval: tuple[float, float]
    """Sampled densely. Every other magnitude is sampled too."""
    bound_ulp: Callable
    """What Vulkan's precision rules allow for the instructions that it is made of, at these operands."""
    arity: int = 1


def _flat(ulp):
    return lambda *_: ulp


def _exponential(ulp):
    return lambda x: ulp + 2 * abs(x)


FUNCTIONS = {
    "exp": Function(np.exp, (-10, 10), _exponential(3)),
    "exp2": Function(np.exp2, (-10, 10), _exponential(3)),
    "expm1": Function(np.expm1, (-2, 2), _exponential(11)),
    "log": Function(np.log, (0.25, 4), _flat(9)),
    "log2": Function(np.log2, (0.25, 4), _flat(9)),
    "log10": Function(np.log10, (0.25, 4), _flat(12)),
    "log1p": Function(np.log1p, (-1, 3), _flat(9)),
    "powf": Function(np.power, (0, 4), lambda x, y: 5 + 14 * abs(y * np.log2(abs(x))), arity=2),
    "sqrt": Function(np.sqrt, (0, 4), _flat(7)),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x), (0, 4), _flat(2)),
    "cbrt": Function(np.cbrt, (-8, 8), _flat(3)),
    "sin": Function(np.sin, (-10, 10), _flat(4)),
    "cos": Function(np.cos, (-10, 10), _flat(4)),
    "tan": Function(np.tan, (-10, 10), _flat(10)),
    "asin": Function(np.arcsin, (-1, 1), _flat(16)),
    "acos": Function(np.arccos, (-1, 1), _flat(16)),
    "atan": Function(np.arctan, (-4, 4), _flat(6)),
    "atan2": Function(np.arctan2, (-4, 4), _flat(8), arity=2),
    "sinh": Function(np.sinh, (-4, 4), lambda x: 20 + 4 * abs(x)),
    "cosh": Function(np.cosh, (-4, 4), lambda x: 16 + 4 * abs(x)),
    "tanh": Function(np.tanh, (-4, 4), _flat(8)),
    "asinh": Function(np.arcsinh, (-4, 4), _flat(16)),
    "acosh": Function(np.arccosh, (1, 4), _flat(24)),
    "atanh": Function(np.arctanh, (-1, 1), _flat(10)),
    "erf": Function(np.vectorize(math.erf), (-4, 4), _flat(4)),
    "erfc": Function(np.vectorize(math.erfc), (-2, 4), lambda x: 16 + 5 * np.clip(x, 0, 11) ** 2),
}


def samples(function, type, count):
    """Operands: the first half in the function's interval, and the second of every magnitude and either sign."""
    rng, dtype = np.random.default_rng(0), FLOATS[type]
    limits = np.finfo(dtype)
    operands = []
    for _ in range(function.arity):
        spread = rng.choice([-1, 1], count // 2) * np.exp2(rng.uniform(limits.minexp, limits.maxexp - 0.01, count // 2))
        operands.append(np.concatenate([rng.uniform(*function.interval, count // 2), spread]).astype(dtype))
    return operands


def errors_ulp(actual, reference, operands):
    """Each result's distance from the truth, or zero where that is no normal number and so nothing is promised."""
    limits = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        exact = reference(*(operand.astype(float) for operand in operands))
        is_normal = (abs(exact) > 4 * limits.tiny) & (abs(exact) < 0.999 * limits.max)
        error = abs(actual - exact) / np.spacing(abs(exact).astype(actual.dtype))
    return np.where(is_normal, np.nan_to_num(error, nan=np.inf), 0)


def measure(device, name, type="f32", count=20_000, lanes=1):
    """The operands, and the error at each."""
    function = FUNCTIONS[name]
    operands = samples(function, type, count)
    case = (unary if function.arity == 1 else binary)(f"math.{name}", type)
    (actual,) = run(device, [case], [(type, operand) for operand in operands], lanes)
    return operands, errors_ulp(actual, function.reference, operands)


def main():
    with spvbin.Device() as device:
        print(f"{device.name}\n\n| Operation | Interval | f32, there | f32, anywhere | f64 |\n{'| --- ' * 5}|")
        for name, function in FUNCTIONS.items():
            inside, outside = np.split(measure(device, name, count=1_000_000)[1], 2)
            worst = max(inside.max(), outside.max())
            doubles = measure(device, name, "f64", count=1_000_000)[1].max()
            print(f"| `{name}` | {list(function.interval)} | {inside.max():.1f} | {worst:.1f} | {doubles:.0f} |")


if __name__ == "__main__":
    main()

"""Generated Python programs whose loops and branches, decided by the host or by data, hold several dispatches."""

import random

import numpy as np

import spvbin
from tests.compiler.loops.harness import assert_same, build, copies, numbers
from tests.compiler.loops.phased import eager_scheduling
from tests.compiler.python.harness import define

_EACH = "for i in range(len(a)):"
_NESTS = [
    [_EACH, " {x}[i] = {y}[len(a) - 1 - i] ^ {s}"],
    [_EACH, " {x}[i] += {y}[i] & 15"],
    [_EACH, " {x}[i] = 7"],
    [_EACH, " {s} ^= {x}[i]"],
    [_EACH, " {s} = max({s}, {x}[i])", " {y}[i] = {s}"],
    [_EACH, " if i:", "  {x}[i] ^= {x}[i - 1] >> 1"],
    ["t = np.zeros(size, np.int32)", _EACH, " t[i] += {x}[i]", _EACH, " {x}[i] = t[len(a) - 1 - i] + t[i // 2]"],
    ["{s} = {x}[1] + {r}"],
    ["{s}, {r} = {r}, {s}"],
    ["{x}[0] = {s}"],
    ["{x}, {y} = {y}, {x}"],
]
_TESTS = ["n > 1", "m & 1", "{x}[0] & 1", "{s} & 2", "{x}[2] > {s}"]
_COUNTS = ["n", "m", "2", "{x}[0] & 1", "{s} & 3"]


def _statement(rng, depth, is_control=False):
    names = dict(zip("xysr", [*rng.sample("abc", 2), *rng.sample("pq", 2)], strict=True))
    if not depth or (rng.random() < 0.4 and not is_control):
        return [line.format(**names) for line in rng.choice(_NESTS)]

    def block():
        return [f" {line}" for _ in range(rng.randint(1, 2)) for line in _statement(rng, depth - 1)]

    test, count, k = rng.choice(_TESTS).format(**names), rng.choice(_COUNTS).format(**names), f"k{depth}"
    match rng.randrange(6):
        case 0:
            return [f"if {test}:", *block()]
        case 1:
            return [f"if {test}:", *block(), "else:", *block()]
        case 2:
            return [f"for {k} in range({count}):", *block()]
        case 3:
            return [f"for {k} in range({count}):", *block(), f" if {test}:", "  break", *block()]
        case 4:
            return [f"{k} = 0", f"while {k} < 3 and {test}:", f" {k} += 1", *block()]
    return [f"{k} = 0", f"while {k} < 2 and {names['x']}.max() & 1:", f" {k} += 1", *block()]


def check(device, seed):
    rng = random.Random(seed)
    body = ["p, q, size = a[3], b[3], len(a)", *_statement(rng, 2, True), *_statement(rng, 0), "out[0], out[1] = p, q"]
    text = "def f(a, b, c, out, n, m):\n" + "".join(f" {line}\n" for line in body)
    function, arrays = define(text), [numbers(3, 40)[row].copy() for row in range(3)] + [numbers(2)]
    with eager_scheduling():
        module = build(spvbin.kernel(function).mlir(*arrays, 1, 1))
    for _ in range(4):
        given = [*(np.roll(array, rng.randrange(40)) for array in arrays), rng.randint(1, 3), rng.randint(1, 3)]
        with np.errstate(over="ignore"):
            function(*(expected := copies(given)))
        device.run(module, *(actual := copies(given)))
        assert_same(actual, expected)

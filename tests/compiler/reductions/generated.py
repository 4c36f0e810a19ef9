"""Generated Python loops that accumulate in every way at once, on every dtype, with ties, NaNs and signed zeros.

The numbers are small and whole, so that no order of a sum rounds.
"""

import random
import warnings

import numpy as np

import spvbin
from tests.compiler.loops.harness import transformed
from tests.compiler.loops.phased import eager_scheduling
from tests.compiler.loops.simulator import simulate
from tests.compiler.python.harness import copies, define

_FLOATS = np.float32, np.float32, np.float32, np.float64, np.float16
_INTEGERS = np.int32, np.int32, np.int64, np.int16, np.uint8, np.uint32

# In each update, S is the accumulator, P its place, X the element, and T a test of the data.
_FOLDS = ["S += X", "S = S - X", "S = X + S", "S += X * b[j]", "S *= 1 if X else one + one - one"]
_BITWISE = ["S ^= X", "S |= X", "S &= X | 1", "S = max(S, X)", "S = min(X, S)", "S += X; S += b[j]"]
_EXTREMES = [
    *(f"S = {function}" for function in ("max(S, X)", "max(X, S)", "min(S, X)", "min(X, S)", "X")),
    *(f"S = np.{function}(S, X)" for function in ("maximum", "minimum", "fmax", "fmin")),
    *(f"if X {sign} S: S, P = X, j" for sign in ("<", "<=", ">", ">=")),
    "if not S >= X: S, P = X, j",
    "if S < X or X != X and S == S: S, P = X, j",
    "if X > a[i, P]: P = j",
    "if abs(X) <= abs(a[i, P]): P = j",
    "if T: P += 1",
    "if P == 0 and T: P = j",
    "P = j if T else P",
]
_OTHERS = ["S = S * 0 + X", "S = X - S", "if S > 3: S = X", "if X > S: P = j", "if T: break"]
"""Most of these must stay in order."""
_EFFECTS = ["out[i, j] = S", "out[i, j] = X", "places[i, j] = P", "a[i, j] = S", "table[k[j]] += X"]
_EFFECTS += ["table[k[j]] = max(table[k[j]], X)", "if T: out[i, count] = X; count += 1"]
_RANGES = ["range(n)"] * 4 + [
    "range(1, n)",
    "range(i, n)",
    "range(n - 1, -1, -1)",
    "range(0, n, 2)",
    "range(min(n, 9))",
]


class Accumulations:
    def __init__(self, seed, dtype=None):
        self.random = rng = random.Random(seed)
        self.dtype = dtype or rng.choice([*_FLOATS, *_INTEGERS])
        self.is_float = np.dtype(self.dtype).kind == "f"
        count, is_whole = rng.choice([1, 1, 2, 2, 3]), rng.random() < 0.35
        starts = ["one", "a[0, 0]", "b[1]", "one - one"]
        begin = [f"s{n}, p{n} = {rng.choice(starts)}, 0" for n in range(count)]
        row = "0" if is_whole else "i"
        end = [f"totals[{row}, {n}], found[{row}, {n}] = s{n}, p{n}" for n in range(count)]
        loops = ["count = 0", *(line for _ in range(rng.choice([1, 1, 2])) for line in self._loop(count))]
        if is_whole:
            rows = ["i = 1", *loops] if rng.random() < 0.6 else ["for i in range(len(a)):", *_indented(loops)]
            body = [*begin, *rows, *end]
        else:
            body = ["for i in range(len(a)):", *_indented([*begin, *loops, *end])]
        body = ["n, one = a.shape[1], a.dtype.type(1)", *body]
        self.text = "\n".join(["def f(a, b, k, out, places, table, totals, found):", *_indented(body)])
        self.shape = rng.choice([2, 3, 7]), rng.choice([2, 5, 16, 33, 70])

    def _loop(self, count):
        rng, lines = self.random, []
        updates = [*_FOLDS, *_EXTREMES, *(_EXTREMES[:4] if self.is_float else _BITWISE)]
        for n in rng.sample(range(count), rng.randint(1, count)):
            line = rng.choice(_OTHERS if rng.random() < 0.08 else updates)
            block = [f"if {self._test()}:", f"    {line}"] if rng.random() < 0.25 else [line]
            if rng.random() < 0.35:
                block.insert(rng.choice([0, len(block)]), rng.choice(_EFFECTS))
            element = rng.choice(["a[i, j]"] * 4 + ["b[j]", "a[i, k[j] % n]", "a[i, n - 1 - j]"])
            names = {"S": f"s{n}", "P": f"p{n}", "X": element, "T": self._test()}
            lines += [line.translate(str.maketrans(names)) for line in block]
        return [f"for j in {rng.choice(_RANGES)}:", *_indented(lines)]

    def _test(self):
        return self.random.choice(["a[i, j] > 1", "b[j] == 2", "k[j] > 0", "j & 1 == 1"])

    def arguments(self, with_nans=False):
        rng, (rows, columns) = np.random.default_rng(self.shape), self.shape
        least = 0 if np.dtype(self.dtype).kind == "u" else -2
        a, b = (rng.integers(least, 3, shape).astype(self.dtype) for shape in (self.shape, columns))
        if self.is_float and with_nans:
            a[rng.random(a.shape) < 0.06] = np.nan
            a[a > 0] = -0.0
        outputs = [np.zeros_like(a), np.zeros(a.shape, np.int32), np.zeros(5, a.dtype), np.zeros((rows, 3), a.dtype)]
        return [a, b, rng.integers(0, 5, columns, np.int32), *outputs, np.zeros((rows, 3), np.int32)]


def _indented(lines):
    return [f"    {line}" for line in lines]


def _assert_agree(program, function, arguments, run):
    expected, actual = copies(arguments), copies(arguments)
    with np.errstate(all="ignore"):
        try:
            function(*expected)
        except IndexError:  # A count has served as a place.
            return
    run(actual)
    for ours, theirs in zip(actual, expected, strict=True):
        if np.abs(np.nan_to_num(theirs).astype(float)).max() > 1000 and program.is_float:
            return  # Sums of sums may have been rounded.
        np.testing.assert_array_equal(ours, theirs, err_msg=program.text)
        if program.is_float and not any(
            word in program.text for word in ("np.", "+", " - s", "= s0 -", "= s1 -", "= s2 -")
        ):
            assert np.array_equal(np.signbit(ours) | (ours != 0), np.signbit(theirs) | (theirs != 0)), program.text


def check(device, seed):
    program = Accumulations(seed)
    kernel = spvbin.kernel(function := define(program.text))
    with eager_scheduling(), warnings.catch_warnings(action="ignore", category=spvbin.SpvbinWarning):
        for with_nans in False, True:
            _assert_agree(program, function, program.arguments(with_nans), lambda given: device.run(kernel, *given))


def check_for_races(seed):
    program = Accumulations(seed, np.int32)
    text = spvbin.kernel(function := define(program.text)).mlir(*program.arguments())
    with eager_scheduling():
        _, host, _ = transformed(text, workgroup_size=[(4, 1, 1), (3, 2, 1), (8, 1, 1)][seed % 3])
    _assert_agree(program, function, program.arguments(), lambda given: simulate(host, given, (2, 1, 1)))

"""Seeded Python functions of array expressions, views and updates, to run as kernels and in NumPy.

Each piece is drawn from a table, tried in NumPy, and kept if NumPy takes it. Floats hold small whole numbers until
the last line, so neither rounding nor the order of a sum can change what a later comparison or cast gives.
"""

import random
import re
import warnings
from contextlib import suppress

import numpy as np

import spvbin
from tests.compiler.python.harness import assert_same, define

DTYPES = ["float32"] * 5 + ["int32"] * 3 + ["float64", "float16", "int64", "int16", "int8", "uint8", "uint32", "bool"]
LENGTHS = [0, 1, 2, 3, 3, 4, 5, 5, 6, 7, 9, 17, 40]
ARRAY = r"\b(?:[abc]|t\d)\b"
LARGEST_FLOAT, MOST_ELEMENTS = 100, 20_000


def forms(text):
    return [form.strip() for form in re.split(r"[;\n]", text) if form.strip()]


# $E is any array, $V a view of a variable, $N a variable, and $X an array or a number. The others are in CHOICES.
CHOICES = {
    "op": forms("+; +; -; *; *; //; %; &; |; ^"),
    "test": forms("<; <=; ==; !=; >"),
    "ufunc": forms("add; subtract; multiply; maximum; minimum; logical_and; logical_xor; fmin"),
    "unary": forms("abs; np.negative; np.square; np.sign; np.logical_not; np.invert; np.floor"),
    "fold": forms("sum; sum; prod; min; max; argmin; argmax; any; all"),
    "axis": forms("0; 0; 1; -1; -2"),
    "along": forms("axis=$axis; axis=$axis; axis=$axis, keepdims=True; axis=None; axis=(0, -1); keepdims=True"),
    "dtype": [f"np.{name}" for name in DTYPES],
    "number": forms("0; 1; 2; 3; -2; 2.0; True; k; np.int8(2); np.float32(3)"),
    "length": forms("1; 2; 3; k; len($N); $N.shape[-1]"),
    "slice": forms(":; :; 1:; :-1; 1:-1; ::2; ::-1; -2::-2; :$at; $at:; $at:$at + 2; :0"),
    "index": forms("$slice; $slice; $slice; $at; -1; None; ..."),
}
VIEWS = forms("""$N; $N; $N; $N[$index]; $N[$index]; $N[$index, $index]; $N[$index, $index]; $N[$index, $index, $index]
    $V.T; np.flip($V); np.flip($V, $axis); $V.transpose(1, 0, 2); np.swapaxes($V, 0, -1)""")
EXPRESSIONS = [
    forms("($E $op $X); ($E $op $X); ($X $op $E); ($E $test $X); np.$ufunc($E, $X); $unary($E); ($E ** 2)"),
    forms("($E $op $E); ($E[:, None] $op $E); np.where($E $test $X, $X, $X); np.clip($E, -1, $X); $E.astype($dtype)"),
    forms("""$E.$fold($along); np.$fold($E, $along); $E.sum($along, dtype=$dtype); np.cumsum($E, axis=$axis)
        $E.cumsum()"""),
    forms("($E @ $E); ($E @ $E.T); np.dot($E, $E); np.matmul($E, $E); np.outer($E, $E)"),
    forms("""$E[$index]; $E[$index, $index]; $E.T; $E.ravel(); $E.copy(); $E.reshape(-1, $length); $E.reshape(-1)
        $E.reshape($length, 1, -1); np.triu($E); np.tril($E, -1); $E[$E.astype(np.int32) % 2]; $E[:, p]; $E[p]"""),
    forms("""np.concatenate(($E, $E), axis=$axis); np.stack([$E, $E], axis=$axis); np.hstack(($E, $E))
        np.vstack([$E, $E]); np.zeros_like($E); np.full_like($E, $number); np.ones(($length, $length), $dtype)
        np.arange($length); np.eye($length, dtype=$dtype); np.full($N.shape, $number)"""),
]
UPDATES = forms("""$N[$index] = $X; $N[$index, $index] = $X; $V[...] = $E; $N[$index] $op= $X; $N[$index] $op= $V
    $N[$index, $index] $op= $E; $N[1:] $op= $N[:-1]; $V[...] = $V; np.$ufunc($E, $X, out=$V); $N[$E $test $X] = $number
    $N[$E $test $X] $op= $number; np.add.at($N, p, $X); $N[p] = $number; np.matmul($N[:, :], $E, out=$N)""")
REBINDINGS = forms("$N = $N $op $X; $N $op= $X; $N = np.where($E $test $X, $E, $N)")
HEADS = forms("for i in range($length):; for i in range(1, len($N)):; for i in range(len($N)):; if $E.sum() > 3:")
ENDINGS = forms("""$E; $E; $E; $E / 3; $E.mean($along); np.var($E, $along); $E.std($along); np.sqrt(abs($E))
    np.linalg.norm($E, axis=$axis); np.tanh($E); $E * 0.1""")
# What the caller passes: how it lies in memory, and what the second argument may share with the first.
LAYOUTS = forms("x; x; x; x; x.T.copy().T; x[::-1].copy()[::-1]; np.repeat(x, 2, -1)[..., ::2]")
ALIASES = forms("a; a[::-1]; a.T; a[1:]")


class UnfitError(Exception):
    """NumPy takes the piece, but its value may differ for a kernel that is right."""


def first_fit(draw, attempts):
    for _ in range(attempts):
        with suppress(UnfitError, TypeError, ValueError, IndexError, OverflowError, AttributeError):
            return draw()
    return None


class NumPyProgram:
    def __init__(self, seed, statements=3):
        self.random, self.seed = random.Random(seed), seed
        lengths = self.random.choices(LENGTHS, k=2)
        ranks = self.random.choices([1, 1, 2, 2, 2, 3], k=3)
        shapes = [[3, *self.random.choices(lengths, k=2)][-rank:] for rank in ranks]
        self.arrays = [(shape, self.random.choice(DTYPES), self.random.choice(LAYOUTS)) for shape in shapes]
        self.alias = self.random.choice(ALIASES) if self.random.random() < 0.15 else "b"
        self.lines, self.counters = [], []
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for _ in range(statements):
                self.add(self.statement)
            self.add(self.ending)
        self.text = "def f(a, b, c, p, k):\n" + "".join(f"    {line}\n" for line in "\n".join(self.lines).split("\n"))

    def add(self, draw):
        self.variables = self.state() | {"i": 1}
        self.names = arrays_in(self.variables)
        self.lines.append(first_fit(draw, 200) or "pass")

    def arguments(self):
        numbers, arrays = np.random.default_rng(self.seed), []
        for shape, dtype, layout in self.arrays:
            x = numbers.integers(0 if dtype.startswith(("u", "b")) else -3, 4, shape).astype(dtype)
            arrays.append(eval(layout, {"np": np, "x": x}))
        a, b, c = arrays
        return [a, eval(self.alias, {"a": a, "b": b}), c, np.array([1, 0, -1, 1], np.int32), 2]

    def state(self, *more):
        """The variables after the lines so far."""
        state = {"np": np, **dict(zip("abcpk", self.arguments(), strict=True))}
        exec("\n".join([*self.lines, *more]), state)
        return state

    def filled(self, form, depth):
        def part(found):
            kind = self.random.choice(["X", "X", "number"]) if found[1] == "X" else found[1]
            if kind in "EXV":
                is_computed = kind != "V" and depth and self.random.random() < 0.6
                return self.operand(self.random.choice(EXPRESSIONS) if is_computed else VIEWS, depth, kind == "X")
            if kind == "N":
                return self.random.choice(self.names + self.names[3:])
            choices = self.counters * 6 + ["0", "1", "k"] if kind == "at" else CHOICES[kind]
            return self.filled(self.random.choice(choices), depth)

        return re.sub(r"\$([A-Z]|[a-z]+)", part, form)

    def operand(self, choices, depth, may_be_number=False):
        """The form is chosen first, so that those with many conditions are not the rarer for it."""
        form = self.random.choice(choices)

        def draw():
            value = eval(text := self.filled(form, max(depth - 1, 0)), self.variables)
            check(value, text, self.variables)
            if not (value.ndim or may_be_number):
                raise UnfitError
            return text

        return first_fit(draw, 8) or self.filled("$N", 0)

    def statement(self):
        roll, self.counters = self.random.random(), []
        if roll < 0.35:
            text = f"t{len(self.lines)} = {self.operand(self.random.choice(EXPRESSIONS) if roll < 0.27 else VIEWS, 2)}"
        elif roll < 0.7:
            text = self.filled(self.random.choice(UPDATES), 1)
        else:
            head = self.filled(self.random.choice(HEADS), 0)
            self.counters = ["i"] * head.startswith("for")
            body = self.random.choices(UPDATES + REBINDINGS, k=self.random.choice([1, 1, 2]))
            text = "\n    ".join([head, *(self.filled(form, 1) for form in body)])
            self.counters = []
            self.check_effect("\n".join(["i = 1", *text.split("\n    ")[1:]]))  # Even if it never runs.
        self.check_effect(text)
        return text

    def check_effect(self, text):
        before, after = self.variables, self.state(text)
        for name in arrays_in(after):
            if name not in before or not np.array_equal(after[name], before[name]):
                check(after[name], text, before)
            if name in before and _kind(after[name]) != _kind(before[name]):
                raise UnfitError  # A variable has one type and one shape in a loop.

    def ending(self):
        results = ", ".join([self.filled(self.random.choice(ENDINGS), 2), *self.names[3:][-1:]])
        eval(results, self.variables)
        return f"return {results}"


def arrays_in(state):
    return sorted(filter(re.compile(ARRAY).fullmatch, state))


def _kind(value):
    return type(value), value.dtype, value.shape


def check(value, text, state):
    if not isinstance(value, np.ndarray | np.generic) or value.size > MOST_ELEMENTS:
        raise UnfitError
    if value.dtype.kind == "f" and not np.all((abs(value) <= LARGEST_FLOAT) & (value == np.floor(value))):
        raise UnfitError
    operands = [state[name] for name in re.findall(ARRAY, text) if name in state]
    has_floats = re.search(r"float|\.0", text) or any(operand.dtype.kind == "f" for operand in operands)
    if has_floats and ("uint" in text or value.dtype.kind == "u"):
        raise UnfitError  # C leaves open what a negative float is as an unsigned integer.


def judge(device, seed):
    """`agreed`, or `refused` for one of REFUSALS. Anything else fails."""
    program = NumPyProgram(seed)
    function, expected, actual = define(program.text), program.arguments(), program.arguments()
    context = f"seed {seed}\n{program.text}{program.arrays}, b = {program.alias}"
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        wanted = function(*expected)
        try:
            found = device.run(spvbin.kernel(function), *actual)
        except Exception as error:
            if isinstance(error, spvbin.SpvbinError) and any(reason in str(error) for reason in REFUSALS):
                return ["refused"]
            error.add_note(context)
            raise
    tolerance = 1e-2 if re.search("float16|int8|bool|True|[<>=]=|[<>]|any|all|logical", context) else 1e-4
    assert_same(found, wanted, tolerance, tolerance, context)
    assert_same(actual, expected, name=context)
    return ["agreed"]


REFUSALS = "overlaps argument", "a size of 0 is not", "expected a 1-D array", "does not fit in uint"
"""A written argument shares memory. Or NumPy lets a mistake pass: an empty mask of another shape, a product that is
broadcast to `out`, or a negative number that `where` wraps around."""

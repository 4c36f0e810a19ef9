"""Small programs from a seed, and a judge that holds each to what CPython does with it.

They mix Python's and NumPy's scalars at the edges of every width, with NaN and infinity, and many of them raise. Only
operations that IEEE 754 defines exactly feed a decision. The others go straight into `near`, which may be a little off.
"""

import ast
import math
import random
import warnings

import numpy as np

import spvbin
from tests.compiler.python.harness import copies, define

INTEGERS = [f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)]
EDGES = [
    sign * 2**bits + step for bits in (7, 8, 15, 16, 24, 26, 31, 32, 53, 63) for sign in (1, -1) for step in (-1, 0, 1)
]
EDGES = [n for n in EDGES if -(2**63) <= n < 2**63] + [46341, 10**8, 2 * 10**9, 600851475143]
REALS = [0.0, 0.5, -1.5, 2.5, 3.0, -7.25, 0.1, 255.5, 1000.0, 2.0**24, 2.0**31, -(2.0**31), 1.7e9, 2.0**63, 1e30]
REALS += [math.inf, -math.inf, math.nan]

# In a form, I is an integer, F a float, C a condition, S a small integer, K a subscript, and V and W are variables.
FORMS = {
    "I": """(I + I); (I - I); (I * I); (I + S); (I * S); (I // I); (I % I); (I // 3); (I % 7); (I % -4); (-I); (~I);
        abs(I); (I & I); (I | I); (I ^ I); (I >> S); (I << S); (I << (I & 63)); (I >> (I & 127)); (I ** 2);
        (S ** (I & 63)); ((I * 2654435761) & 0xFFFFFFFF); ((I * I + I) % 2**64 >> 33); ((I << 13 ^ I) & 0xFFFF);
        min(I, I); max(I, I);
        min(max(I, 0), 5); (I if C else I); (I or I); (I and I); int(I); int(I); int(F); round(F); math.floor(F);
        int(C); np.int32(I); np.uint8(I); np.int64(I); np.uint32(I & 0xFFFF); len(x[I:I]); len(x[::I]); x[K];
        len(range(S, I, I)); int(x[K]); int(y[K]); (3, 1, 4)[K]; helper(x, I, I)""",
    "F": """(F + F); (F - F); (F - I); (-F); abs(F); float(I); float(F); np.float32(I); np.float32(F); np.floor(F);
        min(F, F); max(F, 0); (F if C else F); (F if C else S); math.fmod(F, F); z[K]; float(z[K])""",
    "C": """I < I; I == I; I >= I; I != S; I > 0; 0 <= I < 4; F < F; F >= I; F == F; F > 0.1; (C and C); (C or C);
        (not C)""",
    "K": "I % 4; I % 4; I & 3; I % 8 - 4; min(max(I, -4), 3); S; S; I",
}
FUSIBLE = ["(F * F)", "(F * I)", "(I + 0.5)"]
INEXACT = """F / F; I / I; I * 0.1; math.sqrt(F); math.log(F); math.exp(min(F, 20)); math.asin(F); np.sqrt(F); F ** 2;
    S ** (I % 5 - 2); math.hypot(F, F)"""
STATEMENTS = """V = I; V = I; V += I; V += 1; V, V = I, V; W = F; W += F; out[K] = I; out[K] = I; out[K] += I; x[K] = I;
    real[K] = F; real[K] = I; out[K] = F; out[S:I] = I; out[:2] = x[S:]; assert C"""
ITERABLES = """range(S); range(len(x)); range(len(x)); range(I % 5); range(I % 4, -3, -2); reversed(range(3)); (1, I);
    range(int(n) - 2, int(n) + 1); range(int(n) + 1, int(n) - 3, -1); range(-int(n), int(n), int(n) // 2 or 1);
    x; x[I:I:S]"""


def _forms(text):
    return [form.strip() for form in text.split(";")]


class Author:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_strict = seed % 2 == 0
        self.is_wild = seed % 3 == 0
        """Whether extreme values are common. Elsewhere fewer programs raise before they have done much."""
        self.forms = {letter: _forms(text) for letter, text in FORMS.items()}
        self.forms["F"] += FUSIBLE * self.is_strict
        self.counters, self.loops, self.results = [], 0, 0
        self.dtypes = [self.random.choice([*INTEGERS, "int32", "int32", "int64"]) for _ in range(3)]
        self.dtypes[2] = self.random.choice([self.dtypes[2], "int64", "int64", "int64"])
        self.dtypes += [self.random.choice(["float32", "float64"]) for _ in range(2)]

    def leaf(self, letter):
        pick = self.random.choice
        if letter == "I":
            constant = pick(EDGES) if self.random.random() < 0.2 else pick(range(-2, 7))
            return pick(
                ["a", "b", "n", "m", "len(x)", "x[1]", "int(x[2])", "int(y[0])", f"({constant})", *self.counters * 3]
            )
        if letter == "F":
            return pick(["u", "u", "t", "z[0]", "z[1]", "float(z[2])", f"({pick(REALS[:-3])})", "0.0"])
        if letter == "C":
            return self.fill(pick(["I < I", "I > S", "F < F"]), 0)
        return pick({"S": ["0", "1", "2", "3", "(-1)"], "K": ["0", "1", "-1"], "V": "ab", "W": "u"}[letter])

    def fill(self, form, depth):
        def part(at, letter):
            if letter not in "IFCSKVW" or form[max(at - 1, 0) : at].isalnum() or form[at + 1 : at + 2].isalnum():
                return letter
            if letter not in self.forms or depth <= 0 or self.random.random() < 0.25:
                return self.leaf(letter)
            text = self.fill(self.random.choice(self.forms[letter]), depth - 1)
            return f"({text})" if letter == "C" else text

        return "".join(part(at, letter) for at, letter in enumerate(form))

    def block(self, depth, exits):
        return [f" {line}" for _ in range(self.random.randint(1, 2)) for line in self.statement(depth, exits)]

    def statement(self, depth, exits):
        kind = self.random.choice([*["simple"] * 5, "inexact", "exit", *["if", "for", "for", "while"] * (depth > 0)])
        if kind == "simple":
            forms = [form for form in _forms(STATEMENTS) if not (form == "out[K] = F" and self.dtypes[2][0] == "u")]
            return [self.fill(self.random.choice(forms), 2)]
        if kind == "inexact":
            self.results += 1
            return [f"near[{self.results % 4}] = {self.fill(self.random.choice(_forms(INEXACT)), 1)}"]
        if kind == "exit":
            return [self.fill(f"if C: {self.random.choice(exits)}", 1)]
        self.loops += 1
        counter, outer, inner_exits = f"i{self.loops}", list(self.counters), [*exits, "break", "continue"]
        if kind == "if":
            head, inner_exits = [self.fill("if C:", 2)], exits
        elif kind == "while":
            head = [f"{counter} = 0", self.fill(f"while {counter} < 3 and C:", 1), f" {counter} += 1"]
        else:
            iterable = self.fill(self.random.choice(_forms(ITERABLES)), 1)
            is_numbered = self.random.random() < 0.2
            head = [
                f"for b, {counter} in enumerate({iterable}, n):" if is_numbered else f"for {counter} in {iterable}:"
            ]
        self.counters += [counter] * (kind != "if")
        lines = head + self.block(depth - 1, inner_exits)
        self.counters = outer
        if self.random.random() < 0.2:
            return [*lines, "else:", *self.block(0, exits)]
        return lines + [f"out[3] = {counter}"] * (kind == "for" and self.random.random() < 0.1)

    def program(self):
        helper = self.random.choice(["return p + q", "return p if p > q else x[0]", "return q * 2 - 1"])
        start = self.fill(self.random.choice(["0, 1, 0.0", "n, 0, t", "I, I, F", "0, m, 0"]), 0)
        start = start if not {"a", "b", "u"} & set(start.replace(",", " ").split()) else "1, 0, 0.5"
        lines = [f"def helper(x, p, q):\n {helper}", "def f(x, y, out, z, real, near, n, m, t):", f" a, b, u = {start}"]
        body = [f" {line}" for _ in range(self.random.randint(2, 3)) for line in self.statement(2, ["return"])]
        return "\n".join([*lines, *body, " real[3] = u", " out[2] = b", " out[1] = a", ""])

    def arguments(self, count):
        """They have the same types, so that they may share a compilation."""
        pick, wild = self.random.choice, 0.5 if self.is_wild else 0.1

        def integer(dtype):
            info = np.iinfo(dtype)
            edges = [n for n in [*EDGES, info.max] if info.min <= n <= info.max]
            return pick(edges if self.random.random() < wild else range(max(info.min, -3), 8))

        def real():
            return pick(REALS if self.random.random() < 2 * wild else REALS[:7])

        width, scalar = pick(["int32", "int32", "int64"]), pick(["int32", "int64", "uint8", None, None])
        for _ in range(count):
            x, y, out = (np.array([integer(dtype) for _ in range(4)], dtype) for dtype in self.dtypes[:3])
            z, reals = (np.array([real() for _ in range(4)], dtype) for dtype in self.dtypes[3:])
            m = np.dtype(scalar).type(integer(scalar)) if scalar else integer("int16")
            yield x, y, out, z, reals, np.zeros(4, np.float32), integer(width), m, real()


class _Watcher(ast.NodeTransformer):
    """Passes every result through `watch`."""

    def visit(self, node):
        node = self.generic_visit(node)
        if isinstance(node, ast.AugAssign):
            old = ast.parse(ast.unparse(node.target), mode="eval").body
            return [node, ast.Expr(ast.Call(ast.Name("watch", ast.Load()), [old], []))]
        is_result = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call) or (
            isinstance(node, ast.Name) and node.id == "b"
        )
        is_read = not isinstance(getattr(node, "ctx", None), ast.Store)
        return ast.Call(ast.Name("watch", ast.Load()), [node], []) if is_result and is_read else node


class _TooLargeForCPythonError(Exception):
    pass


def _in_cpython(text, arguments):
    """What it raises, and whether an int passed 64 bits on the way."""
    passed = []

    def watch(result):
        if type(result) is int and not -(2**63) <= result < 2**63:
            passed.append(result)
            if result.bit_length() > 1000:
                raise _TooLargeForCPythonError
        return result

    scope = {"np": np, "math": math, "watch": watch}
    exec(compile(ast.fix_missing_locations(_Watcher().visit(ast.parse(text))), "<oracle>", "exec"), scope)
    try:
        with np.errstate(all="ignore"):
            scope["f"](*arguments)
    except Exception as error:
        return error, bool(passed)
    return None, bool(passed)


def _run(device, kernel, arguments, as_module):
    """What it raises."""
    try:
        with warnings.catch_warnings(action="ignore", category=spvbin.SpvbinWarning):
            device.run(kernel.module(*arguments) if as_module else kernel, *arguments)
    except spvbin.SpvbinError as error:
        return error
    return None


def judge(device, seed):
    """Each run's verdict: `agreed`, `raised` (as CPython did), `past 64 bits` or `refused`. Anything else fails."""
    author = Author(seed)
    text = author.program()
    kernel, verdicts = spvbin.kernel(strict_float=author.is_strict)(define(text)), []
    for arguments in author.arguments(2):
        expected, actual = copies(arguments), copies(arguments)
        theirs, is_past = _in_cpython(text, expected)
        as_module = seed % 5 == 0 and not (theirs or is_past)  # A module cannot raise.
        ours = _run(device, kernel, actual, as_module)
        context = f"seed {seed}\n{text}{arguments}\nCPython: {theirs!r}\nkernel: {ours}"
        if type(ours) in (spvbin.SourceError, spvbin.SpvbinError) or (as_module and ours):
            assert any(reason in str(ours) for reason in REFUSALS + MODULE_REFUSALS * as_module), context
            return ["refused"]
        is_far_index = "convert to C long" in str(theirs) and isinstance(ours, IndexError)  # NumPy's name for it.
        if theirs and (isinstance(ours, type(theirs)) or is_far_index):
            verdicts.append("raised")
        elif isinstance(theirs, _TooLargeForCPythonError) or (is_past and isinstance(ours, OverflowError)):
            verdicts.append("past 64 bits")
        else:
            assert ours is None and theirs is None, context
            for at in range(5):
                np.testing.assert_array_equal(actual[at], expected[at], context)
            np.testing.assert_allclose(actual[5], expected[5], rtol=1e-5, atol=1e-37, err_msg=context)
            verdicts.append("agreed")
    return verdicts


REFUSALS = "NumPy has no", "expected an integer", "may have no value", "may overlap", "an index must be"
"""What a program may be refused for. The first two are TypeErrors in CPython, if it gets there."""
MODULE_REFUSALS = "was built for", "does not fit", "by zero", "must not be zero", "negative", "Error:", "64 bits"
"""A precondition fails, or a line would always raise."""

import math

import numpy as np
import pytest

import spvbin
from tests.compiler.python.harness import agree, define, refused, well_formed

X = np.int32([3, -1, 4, 1, -5, 9, 2, 6, 0, 3, 5])


def first_above(x, limit):
    for i, value in enumerate(x):
        if value > limit:
            return i, value
    return -1, 0


def find_pair(x, wanted):
    for i in range(len(x)):
        for j in range(i):
            if x[i] + x[j] == wanted:
                return i * 16 + j
            if x[j] < 0:
                break
        else:
            if i > 5:
                return -2
    return -1


def sign_of_first(x, wanted):
    for value in x:
        if value == wanted:
            return 1
    else:
        return -1


def collatz(n):
    steps = 0
    while True:
        if n <= 1:
            return steps
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1


def break_and_continue(x, out, n):
    for i in range(len(x)):
        if x[i] < 0:
            continue
        if x[i] > n:
            break
        out[i] = x[i]
    out[-1] = i


def loop_else(x, out, n):
    for i in range(len(x)):
        if x[i] == n:
            found = i
            break
    else:
        found = -1
    k = 0
    while k < n:
        k += 2
        if k == 6:
            break
    else:
        k = -k
    out[0], out[1] = found, k


def else_leaves_the_outer_loop(x, out, n):
    for i in range(len(x)):
        for j in range(i):
            if x[j] > x[i]:
                break
        else:
            if i > n:
                break
            continue
        out[i] = 1


def early_return(x, out, n):
    if n > 5:
        return
    for i in range(len(x)):
        while x[i] > n:
            x[i] -= 2
            if x[i] == 5:
                return
        out[i] = 1
    out[0] = 7


def helpers_return_from_loops(x, out, n):
    out[0], out[1] = first_above(x, n)
    out[2] = find_pair(x, wanted=n)
    for i in range(3, len(x)):
        out[i] = collatz(x[i] + n) * sign_of_first(x, n)


def short_circuits(x, out, n):
    for i in range(len(x)):
        out[i] = (i + n < len(x) and x[i + n] > 0) + (x[i] or n) + (x[i] and 7) + (0 < x[i] <= n < 9 != i)
        if not (i in (2, 3) or x[i] not in (1, n)) or (x.shape == out.shape and x[i] and i / 2):
            out[i] += 100


def bump(out, value):
    out[0] = out[0] * 2 + 1
    return value


def operands_run_once_and_in_order(x, out, n):
    out[1] = bump(out, n) < bump(out, 4) < bump(out, 5)
    out[2] = bump(out, n) > 3 and bump(out, 1)
    out[bump(out, 3)] += out[0]
    out[4] = bump(out, 1) if n > 2 else out[0]


def swaps(x, out, n):
    for i in range(1, len(x)):
        j = i
        while j > 0 and x[j - 1] > x[j]:
            x[j], x[j - 1] = x[j - 1], x[j]
            j -= 1
    a, (b, c) = pair = n, (1, 2)
    for _ in range(n):
        a, b, c = b, c, a + b
        pair = b, (a, c)
    out[0] = out[1] = a + pair[1][1]
    out[2], out[3] = c, pair[0]


def loop_variables(x, out, n):
    i = last = -1
    for i in range(n):
        last = i
        i += 10
    for j in range(len(x) - 1):
        previous, rest = x[j], x[j:]
        n -= 1
    for k in range(n, 0):
        n = 0
        out[5] += k
    out[0], out[1], out[2], out[3] = i, last, j, previous + rest[1]


def bound_wherever_it_is_read(x, out, n):
    for i in range(len(x)):
        if x[i] > n:
            sign = 1
        elif x[i] < 0:
            sign = -1
        else:
            continue
        out[i] = sign
    while True:
        n -= 3
        if n > 0:
            continue
        last = n
        if n < -4:
            break
    out[0] = last


def iterators(x, out, n):
    pairs = zip(x, reversed(x[n:]), strict=False)
    if n == 4:
        return
    for i, (a, b) in enumerate(pairs, start=1):
        out[i - 1] = a * b
    for i in reversed(range(1, n, 3)):
        out[0] = out[0] * 2 + i
    for dx, dy in (0, 1), (2, -3), (n, 4):
        out[1] += dx * dy
    out[2] = sum(x[:n]) + max(x) * min(x[3:]) + any(x[8:9]) + all(x[:n]) + len(range(n, 20, 3))


def a_name_is_reused_for_other_things(x, out, n):
    t = x[1:]
    out[0] = t[0]
    if n > 3:
        t = 0.5
    for i in range(n):
        t = x[i] > 0
        if t:
            continue
        t = x[i] * 2**30
        out[i] = t


PROGRAMS = [
    break_and_continue,
    loop_else,
    else_leaves_the_outer_loop,
    early_return,
    helpers_return_from_loops,
    short_circuits,
    operands_run_once_and_in_order,
    swaps,
    loop_variables,
    bound_wherever_it_is_read,
    iterators,
    a_name_is_reused_for_other_things,
]


@pytest.mark.parametrize("function", PROGRAMS)
def test_control_flow_means_what_it_does_in_cpython(device, function):
    kernel = spvbin.kernel(function)
    for n in 0, 1, 4, 5, 8, 11:
        agree(device, kernel, X, np.zeros_like(X), n)
    well_formed(kernel, X, X, 0)


@pytest.mark.parametrize("step", ["step", "1", "3", "-1", "-4"])
@pytest.mark.parametrize("leave", ["pass", "if i == 5: break"])
def test_ranges_take_any_step(device, step, leave):
    function = define(f"""
        def f(cases, out):
            for row in range(len(cases)):
                start, stop, step = cases[row]
                for i in range(start, stop, {step}):
                    out[row] = out[row] * 3 + i + 100
                    {leave}
    """)
    cases = np.int32([(a, b, c) for a in (-3, 0, 9) for b in (-4, 0, 1, 9) for c in (-5, -1, 1, 2, 20)])
    agree(device, function, cases, np.zeros(len(cases), np.int32))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint32, np.float16, np.float32])
@pytest.mark.parametrize("start", ["0", "0.0", "False"])
def test_an_accumulator_takes_the_type_of_what_it_meets(device, dtype, start):
    function = define(f"""
        def f(x, out):
            always = sometimes = nested = {start}
            for i in range(len(x)):
                always += x[i]
                if i % 3:
                    sometimes += x[i]
                for j in range(i):
                    nested += x[j]
            out[0], out[1], out[2] = always * 3, sometimes * 3, nested * 3
    """)
    x = np.array([200.3, 100.7, 90.1, 250.9, 33.3]) * (2**23 if dtype in (np.int32, np.uint32) else 1)
    agree(device, function, x.astype(dtype), np.zeros(3), strict_float=True)


def test_a_variable_of_two_types_keeps_its_value(device):
    def f(x, out):
        a, b, c = x[0], 0, 1000
        best = math.inf
        for i in range(len(x)):
            out[0, i] = x[i] if i % 2 else -1
            out[1, i] = min(x[i], 300 - 90 * i)
            out[2, i] = max(x[i], 7.5)
            best = min(best, x[i])
            a, b = b, c
        out[3, 0], out[3, 1] = a, best

    agree(device, f, np.uint8([200, 3, 255, 9, 20]), np.zeros((4, 5)))


@pytest.mark.parametrize(
    "expression",
    [
        "min(x[i], 128) * 2",
        "(x[i] if i % 2 else 200) + x[i]",
        "-max(x[i], 100)",
        "(0.1 if x[i] > 99 else np.float32(x[i])) / 3",
        "(i if x[i] > 99 else 0.5) * x[i]",
        "(x[i] > 99 and i < 2) + True",
        "2 ** (i - 2) + (i + 1) ** int(x[i] % 3)",
    ],
)
def test_a_type_that_depends_on_the_path_is_that_of_the_path_taken(device, expression):
    function = define(f"def f(x, out):\n for i in range(len(x)):\n  out[i] = {expression}")
    agree(device, function, np.uint8([200, 3, 255, 9, 130]), np.zeros(5), rtol=1e-15)


def test_a_variable_keeps_its_value_through_a_loop_that_does_not_run(device):
    def f(starts, out):
        for row in range(len(out)):
            total = 0.1
            for k in range(starts[row], starts[row + 1]):
                last = k
                total += np.float32(k)
            out[row] = last, total

    agree(device, f, np.int32([0, 2, 2, 3]), np.zeros((3, 2)))


@pytest.mark.parametrize("form", ["{}if k == {n}:\n  t = {n} * {n}\n ", "if k == {n}:\n  return {n} * {n}\n "])
def test_a_long_flat_chain_is_not_deep_nesting(device, form):
    chain = "".join(form.format("el" * (n > 0), n=n) for n in range(300 if "t =" in form else 80))
    end = "else:\n  t = -1\n return t" if "t =" in form else "return -1"
    function = define(f"def g(k):\n {chain}{end}\ndef f(x):\n for i in range(len(x)): x[i] = g(x[i])")
    agree(device, function, np.int32([0, 11, 12, 13, 79, 299, 300]))


def test_helpers_that_double_at_each_level_are_refused_before_they_are_inlined():
    helpers = "".join(f"def g{n + 1}(v):\n return g{n}(g{n}(v))\n" for n in range(22))
    function = define(f"def g0(v):\n return v + 1\n{helpers}def f(x):\n x[0] = g22(x[0])")
    refused(function, X, match="passes 500,000 operations", at="g")


def test_a_count_in_a_deep_nest_translates_in_little_time():
    loops = "".join(f"{' ' * depth}for i{depth} in range(2):\n" for depth in range(1, 15))
    function = define(f"def f(x):\n s = 0\n{loops}{' ' * 15}s += int(x[0] > 0)\n x[0] = s // 3")
    assert "i64" not in spvbin.kernel(function).mlir(X)


@pytest.mark.parametrize("step", ["best = max(best, v)", "best += v", "if v > 0: best += 1"])
def test_an_integer_reduction_from_a_python_zero_is_spread(device, step):
    kernel = spvbin.kernel(define(f"def f(x, out):\n best = 0\n for v in x:\n  {step}\n out[0] = best"))
    assert "partial_results" in kernel.explain(np.resize(X, 10**6), np.zeros(1, np.int64))
    agree(device, kernel, X, np.zeros(1, np.int64))


def test_loops_carry_only_what_is_live():
    @spvbin.kernel
    def f(x, y):
        t = 0
        for i in range(len(x)):
            t = x[i] * 2
            if t < 0:
                continue
            y[i] = t

    assert "iter_args" not in f.mlir(X, X)


def test_deep_nests_translate_in_little_time():
    loops = "".join(f"{' ' * depth}for i{depth} in range(n):\n" for depth in range(1, 19))
    function = define(f"def f(x, n):\n s = 0\n{loops}{' ' * 19}s += x[0]\n x[0] = s")
    assert spvbin.kernel(function).mlir(np.zeros(1, np.float32), 1).count("iter_args") == 18


@pytest.mark.parametrize(
    ("body", "match", "at"),
    [
        ("if x[0]:\n  t = 1\n x[0] = t + 1", "`t` may have no value here", "t + 1"),
        ("for v in x:\n  s += v", "`s` may have no value", "s += v"),
        ("for v in x:\n  if v: t = 1\n x[0] = t + 1", "`t` may have no value", "t + 1"),
        ("t = x if x[0] else 1", "the result is a 1-D array on one path and a number", "x if"),
        ("x[0] = (x if x[0] else np.zeros(2))[0]", "has different dtypes or axes on different paths", "x if"),
        ("t = None\n if x[0]: t = 1\n x[0] = t + 1", "on one path and None on another", "t + 1"),
        ("for v in range(0, 5, 0): pass", "must not be zero", "range("),
        ("for v in range(len(x) / 2): pass", "divide with //", "range("),
        ("for v in x: t = reversed(x[v:])\n for v in t: pass", "not the same on every path", "t: pass"),
        ("t = zip(x, y)\n for v in t: break\n for v in t: pass", "may have been used already", "for v in t: pass"),
        ("t = zip(x, y)\n for v in x:\n  for p in t: break", "may have been used already", "for p"),
        ("if x: pass", "neither true nor false", "x: pass"),
    ],
)
def test_a_variable_without_one_meaning_is_refused_where_it_is_read(body, match, at):
    refused(define(f"def f(x, y):\n {body}"), X, X, match=match, at=at)

import itertools
import warnings

import numpy as np
import pytest

import spvbin
from tests.compiler.python.harness import agree, define, refused, well_formed

A = np.arange(30, dtype=np.int32).reshape(5, 6)


def test_negative_indices_count_from_the_end(device):
    def f(a, picks, out, k):
        for i in range(len(picks)):
            out[i] = a[-1, i - 1] + a[picks[i]][-2] * 100 + a[k, ~i] * 10_000

    for k in -2, 2:
        agree(device, f, A, np.int8([-5, -1, 0, 4]), np.zeros(4, np.int32), k)


@pytest.mark.parametrize("text", ["p:q:r", "p:q", "p:", ":q", "::r", "p::-1", ":q:-2", "p:q:3", "2:-1", "-9:9", "::-1"])
def test_slices_clamp_as_in_python(device, text):
    function = define(f"""
        def f(x, cases, out):
            for row in range(len(cases)):
                p, q, r = cases[row]
                part = x[{text}]
                out[row, -1] = len(part)
                for i in range(len(part)):
                    out[row, i] = part[i]
    """)
    bounds = [-9, -7, -3, -1, 0, 2, 7, 9]
    cases = np.int32(list(itertools.product(bounds, bounds, [-3, -1, 1, 2])))
    agree(device, function, np.arange(1, 8, dtype=np.int32), cases, np.zeros((len(cases), 8), np.int32))


def scale(view, factor=2):
    for i in range(len(view)):
        view[i] *= factor


def test_views_write_through_to_their_array(device):
    def f(a, n):
        scale(a[1])
        scale(a[::-2, 1:][1][::2], 3)
        scale(a.T[n], factor=-1)
        scale(a[..., -1], a.ndim + a.size)
        a[3:, :2] = n
        a[0, 1:4] = 7, 8, n
        row = a[0] if n > 1 else a[4]
        while len(row) > 2:
            row[0] += 1000
            row = row[2:]
        for line in a[1:3]:
            line[-2] = line[0]

    for n in 1, 2:
        agree(device, f, A, n)
    well_formed(spvbin.kernel(f), A, 1)


def test_assigning_to_a_view_broadcasts_as_in_numpy(device):
    def f(a, row, column, square):
        a += row
        a *= column
        a[0] = a[2]
        a[:, 1] -= a[:, 0]
        a[1, ::-1] = row
        a[3] //= 2
        square[:] = 1, 2, 3
        square[0] = WEIGHTS[1]

    agree(device, f, A, A[1] ** 2, A[:, :1] - 7, np.zeros((3, 3)))
    with pytest.raises(spvbin.SourceError, match="arrays differ"), warnings.catch_warnings(action="ignore"):
        device.run(spvbin.kernel(checked=True)(f), A.copy(), A[1, :2], A[:, :1], np.zeros((3, 3)))


@pytest.mark.parametrize("checked", [False, True])
def test_variables_may_trade_arrays(device, checked):
    def f(a, b, c, steps):
        old, new = np.zeros(2, np.int32), np.ones(2, np.int32)
        for step in range(steps):
            longer = a if len(a) > len(b) else b
            new[step % 2] += old[0] + longer[-1]
            a[-1] += b[0] * len(c) + new[1]
            a, b, c, old, new = b, c, a, new, old

    agree(device, f, A[0, :3], A[1], A[2, :4], 5, checked=checked)
    well_formed(spvbin.kernel(f), A[0], A[1], A[2], 5)


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::2, 1:], np.s_[::-1, 4:1:-1], np.s_[:0]])
@pytest.mark.parametrize("resident", [False, True])
def test_an_argument_may_be_any_view(device, view, resident):
    @spvbin.kernel
    def f(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] += 100 * i + 1000 * j

    expected, actual = A.copy(), device.array(A) if resident else A.copy()
    f.py_func(expected[view].T)
    device.run(f, actual[view].T)
    np.testing.assert_array_equal(actual, expected)


def test_an_array_may_have_no_axes(device):
    def f(total, x):
        for value in x:
            total[()] += value
        total[...] = total[()] * 2

    agree(device, f, np.array(1, np.int32), A[1])


def test_a_kernel_makes_small_arrays_of_its_own(device):
    def f(a, out):
        for i in range(len(a)):
            counts, ones = np.zeros(4, a.dtype), np.full((2, 2), 1.5, dtype=np.float32)
            for value in a[i]:
                counts[value * value % 4] += 1
            out[i] = counts[0] * 10 + counts[1] * ones[1, i % 2]

    agree(device, f, A**2 // 7, np.zeros(5, np.float32))


WEIGHTS = np.float32([[1, 2, 1], [2, 4, 2]]) / 16
SQUARES = [n * n for n in range(100)]
STEPS = {"down": (1, 0), "left": (0, -1)}


def test_constant_tables_take_any_index(device):
    def f(a, out):
        for i in range(len(a)):
            for j in range(WEIGHTS.shape[1]):
                out[i] += WEIGHTS[i % 2, j] * WEIGHTS[-1][-j] + SQUARES[a[i, j] - 20] + STEPS["left"][j % 2]
            out[i] += a.shape[i % 2] + sum(WEIGHTS[0])

    agree(device, f, A, np.zeros(5, np.float32))


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(1, n - 1): y[i] = x[i - 1] + x[i + 1]",
        "for i in range(n): y[n - 1 - i] = x[i]",
        "for i in range(n - 1, -1, -1): y[i] = x[i]",
        "for i in range(n - 1, 0, -2): y[i] = x[i - 1]",
        "for i in range(n // 2): y[2 * i] = x[n - 1 - i] + x[i % 3]",
        "for i in range(n): y[i] = x[max(i - 1, 0)] + x[min(i + 1, n - 1)]",
        "for i in range(n):\n  if i > 0 and x[i - 1] > 0: y[i] = x[i - 1]",
        "for i in range(n):\n  if i == 0: continue\n  y[i] = x[i - 1]",
        "for i in range(k):\n  for j in range(m): y[i * m + j] = x[j * k + i]",
        "assert k >= 0\n for i in range(n): y[i + k] = x[i]",
        "for i, v in enumerate(x[1:]): y[1:][i] = v",
    ],
)
def test_plain_indexing_stays_plain_and_is_spread_over_the_grid(body):
    kernel = spvbin.kernel(define(f"def f(x, y, k, m):\n n = len(x)\n {body}"))
    arguments = np.zeros(9, np.float32), np.zeros(9, np.float32), 2, 3
    text = kernel.mlir(*arguments)
    assert "select" not in text and "i64" not in text and "cast" not in text, text
    with warnings.catch_warnings(action="error"):
        kernel.module(*arguments)


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(0, n, k): x[i] += 1",
        "for b in range((n + k - 1) // k):\n  for i in range(b * k, min(b * k + k, n)): x[i] += b",
        "for b in range((n + 63) // 64):\n  for t in range(64):\n   if b * 64 + t < n: x[b * 64 + t] += b",
        "for i in range(n - k): x[i + k] *= 2",
    ],
)
def test_a_call_knows_the_signs_of_its_ints_and_spreads_blocked_loops(device, body):
    kernel = spvbin.kernel(define(f"def f(x, k):\n n = len(x)\n {body}"))
    expected, actual = np.ones((2, 200), np.int32)
    kernel.py_func(expected, 7)
    with warnings.catch_warnings(action="error"):
        device.run(kernel, actual, 7)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("integer", [np.int32, np.int64])
def test_numpy_integers_serve_as_offsets_and_widths_of_spread_loops(device, integer):
    @spvbin.kernel
    def f(x, rows, width, start):
        for i in range(rows):
            for j in range(width):
                x[start + i * width + j] = i - j

    expected, actual = np.ones((2, 40), np.int32)
    f.py_func(expected, 5, 7, 3)
    with warnings.catch_warnings(action="error"):
        device.run(f, actual, integer(5), integer(7), integer(3))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("statement", "match", "at"),
    [
        ("a[0, 0, 0] = 1", "too many indices for a 2-D array", "a[0, 0, 0]"),
        ("a[0.0] = 1", "expected an integer", "a[0.0]"),
        ("a[True] = 1", "an index must be an integer or a slice", "a[True]"),
        ("a[a * 0.5] = 1", "an array of np.float64 is no index", "a[a * 0.5]"),
        ("a[0] = a", "cannot broadcast a size of 5 to 1", "a[0] ="),
        ("a /= 2", "does not put np.float64 into an array of np.int32", "a /= 2"),
        ("a[0, 0] = a.sort()", "has no .sort", "a.sort"),
        ("a[0, 0] = np.median(a)", r"cannot call np.median\(\)", "np.median"),
        ("t = [0, 0]; t[0] = 1", r"make one with np.zeros\(\)", "t[0]"),
        ("TABLE[0] = 1", "cannot change a constant", "TABLE[0]"),
        ("a[0, 0] = HUGE[0]", "pass it as an array argument", "HUGE"),
        ("p, q, r = a.shape", "cannot unpack a tuple of 2 into 3", "p, q, r"),
    ],
)
def test_what_arrays_cannot_do_is_refused_with_advice(statement, match, at):
    function = define(f"def f(a):\n {statement}", TABLE=np.zeros(3), HUGE=[0] * 5000)
    refused(function, A, match=match, at=at)

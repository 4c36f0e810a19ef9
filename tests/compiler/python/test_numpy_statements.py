"""Statements that change arrays, against NumPy: views that overlap, `out=`, masks, scatters, and loops over arrays."""

import numpy as np
import pytest

import spvbin
from tests.compiler.python.harness import agree, assert_same, define

_random = np.random.default_rng(0)
ARGUMENTS = {
    "a": _random.normal(size=(6, 6)).astype(np.float32),
    "b": _random.normal(size=(6, 6)).astype(np.float32),
    "c": _random.normal(size=(5, 6, 7)).astype(np.float32),
    "x": _random.normal(size=6).astype(np.float32),
    "i": _random.integers(-9, 9, (6, 6)).astype(np.int32),
    "m": np.array([True, False, True, True, False, False]),
    "at": np.int32([4, -1, 0, 2, 2, 5, 4]),
    "k": 2,
}
MASK = np.arange(6) % 2 == 0

CASES = {
    "shifted views": """
        x[1:] = x[:-1]
        a[:, :-k] += a[:, k:]
        b[::-1] = b
    """,
    "crossed views": """
        a += a.T
        b -= b[0]
        i[k] = i[:, 3] * 2
    """,
    "products in place": """
        a @= a
        np.dot(b, x, out=a[0])
        x[:] = b @ x
    """,
    "batches that broadcast to out": """
        np.matmul(a, b[None], out=a)
        np.matmul(a, b, out=c[:, :, :6])
        np.matmul(a[None], c[:1], out=c)
        b @= a[None]
    """,
    "out": """
        np.add(a[1:], a[:-1], out=a[:-1])
        np.multiply(x, k, b)
        np.sqrt(a, out=b, where=a > 0)
        np.clip(i, -k, 3, out=i)
        np.sum(b, axis=0, out=x)
        np.copyto(a, x, where=m)
    """,
    "writes through views": """
        a.reshape(-1)[::5] = 9
        b.T.reshape(-1)[0] = 9
        np.flip(i, 1).T[0] += 100
        c.ravel()[k] = 9
        c.flatten()[3] = 9
        np.fill_diagonal(b, k)
    """,
    "aliases": """
        same, old = x, x + 0
        x += 1
        x = x * 2
        return same, old, x
    """,
    "arrays that a branch chooses": """
        if x[0] > 0:
            return a.sum(0), a
        return x, b if x[1] > 0 else a
    """,
    "an array that a branch hands to another variable": """
        best, second = x.copy(), 2 * x
        for row in range(len(a)):
            if a[row].sum() > 0:
                best, second = best + a[row], best
            second[0] += 1
            best *= 2
        return best, second
    """,
    "assignment through masks": """
        a[a < 0] = 0
        b[b > 0] = np.sqrt(b[b > 0]) + a[b > 0]
        i[m] *= 2
        c[:, m] = c[:, m] - c[0, 0]
        c[1, :, c[0, 0] > 0] = x
        x[MASK] = b[0][MASK]
    """,
    "negative exponents that a mask leaves out": """
        natural = i >= 0
        i[natural] **= i[natural] // 3
        np.power(2, i, out=i, where=(i >= 0) & (i < 9))
        return np.power(3, at[at > 0]).sum()
    """,
    "reductions of what a mask selects": """
        return a[a > 0].sum(), a[m].mean(axis=0), np.max(i[i < 0]), c[:, m].std((1, 2)), x[x > 99].prod()
    """,
    "selections in variables": """
        keep = a > 0
        first, second = a[keep], b[keep]
        a[:] = 0
        first *= 2
        b[keep] = first - first.mean()
        return (first * second).sum(), len(first), c[c[..., 0] > 0].shape
    """,
    "scatters": """
        a[at] = c[0].T
        b[at, at[::-1]] = c[0, 0]
        x[at] += 1
        i[[0, k]] = i[[k, 0]]
        c[:, at, 1] = k
    """,
    "ufunc.at": """
        np.add.at(x, at, c[0, 0])
        np.add.at(a, at, x)
        np.maximum.at(i, (at, 0), at)
        np.subtract.at(b, (slice_of_all, at), 1)
    """,
    "slices by a counter": """
        for row in range(len(a)):
            x[row] -= a[row, :row] @ x[:row]
            b[row, row + 1 :] = np.flip(a[row + 1 :, row]) * 2
    """,
    "a number that becomes an array": """
        total, best = 0, None
        for row in range(len(a)):
            total += a[row] * x[row]
            best = a[row] if best is None else np.maximum(best, a[row])
        for shift in range(3):
            i = i * 0.5 + np.roll(x, shift)
        return total, best, i, sum(b, x)
    """,
}


def function_of(body):
    names = define(f"def f():{body}").__code__
    used = [name for name in ARGUMENTS if name in names.co_names + names.co_varnames]
    function = define(f"def f({', '.join(used)}):{body}", MASK=MASK, slice_of_all=slice(None))
    return function, [ARGUMENTS[name] for name in used]


@pytest.mark.usefixtures("plain_schedule")
@pytest.mark.parametrize("case", CASES)
def test_statements_do_what_they_do_in_numpy(device, case):
    function, arguments = function_of(CASES[case])
    agree(device, function, *arguments, rtol=1e-5, atol=1e-5)


@pytest.mark.usefixtures("plain_schedule")
@pytest.mark.parametrize(
    "statement",
    [
        "return a + c",
        "return a @ at",
        "return x[:0].min()",
        "return x[6:].argmax()",
        "return x[x > 99].max()",
        "return a.sum(axis=2)",
        "return a.reshape(5, -1)",
        "return np.concatenate((a, c[0]))",
        "return np.zeros(-k)",
        "return x[at + k]",
        "return c[m]",
        "return m - m",
        "return a & 1",
        "return i + 2**40",
        "return a[x]",
        "return 1 if a > 0 else 2",
        "i += 0.5",
        "i /= 2",
        "i[m] *= 0.5",
        "i @= a",
        "x += a",
        "x[at + k] = 0",
        "x[0, 0] = 0",
        "np.sqrt(a, out=i)",
        "np.add(a, a, dtype=np.int32)",
        "np.clip(a, 0, 1, out=i)",
        "np.copyto(i, a)",
        "np.dot(a, a, out=i)",
        "np.matmul(a, c[:, :, :6], out=b)",
        "np.matmul(a[:1], b, out=b)",
        "a @= x",
        "for row in range(6): x[:row] += x[row:]",
    ],
)
def test_a_call_raises_what_numpy_raises(device, statement):
    function, arguments = function_of(f"\n {statement}")
    with pytest.raises((ValueError, TypeError, IndexError, OverflowError)) as expected:
        function(*(np.copy(each) if np.ndim(each) else each for each in arguments))
    public = next(error for error in expected.type.__mro__ if not error.__module__.startswith("numpy._"))
    with pytest.raises(public) as caught:
        device.run(spvbin.kernel(function), *(np.copy(each) if np.ndim(each) else each for each in arguments))
    assert isinstance(caught.value, spvbin.SourceError)


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("return x[m]", r"depends on data; .* np.where\(mask, x, 0\)"),
        ("return x[m][0]", "depends on data"),
        ("return a[m].sum(axis=1)", "depends on data"),
        ("return np.cumsum(x[m])", "depends on data"),
        ("x[m] = a[0, :3]", r"np.where\(mask, new, old\)"),
        ("x[m] = x[x > 0]", "keep one mask in a variable"),
        ("a[m] = x[m]", "keep one mask in a variable"),
        ("old = x[m]; m[0] = False; x[m] = old", "keep one mask in a variable"),
        ("return np.where(m)", r"np.where\(condition, x, y\)"),
        ("return x.nonzero()", "keep a mask"),
        ("return np.bincount(at)", "np.add.at"),
        ("return np.repeat(x, at)", "give one count"),
        ("return np.zeros(at[0])", "as large as it may get"),
        ("return x[: at[0]]", "as large as it may get"),
        ("return x * 1j", "no complex numbers"),
        ("return np.fft.fft(x)", "no complex numbers"),
        ("return np.random.rand(k)", "draw them outside"),
        ("return np.linalg.solve(a, x)", r"only norm\(\)"),
    ],
)
def test_what_has_no_known_size_or_is_out_of_scope_is_refused_with_advice(statement, advice):
    function, arguments = function_of(f" {statement}")
    with pytest.raises(spvbin.SourceError, match=advice):
        spvbin.kernel(function).mlir(*arguments)


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("view", [np.s_[:, :, ::2], np.s_[:, :, :2], np.s_[::2]])
def test_reshaping_a_strided_argument_gives_a_view_where_numpy_does(device, view, resident):
    @spvbin.kernel
    def f(c):
        c.reshape(len(c), -1)[:, 0] = -1

    expected = np.arange(72, dtype=np.int32).reshape(3, 4, 6)
    actual = device.array(expected) if resident else expected.copy()
    f.py_func(expected[view])
    device.run(f, actual[view])
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.filterwarnings("error")
def test_a_long_scatter_is_spread_and_the_last_write_to_a_place_stays(device):
    def f(places, values):
        out = np.zeros(500, np.float32)
        out[places] = values
        return out

    arguments = _random.integers(-500, 500, 20_000), np.arange(20_000, dtype=np.float32)
    assert_same(device.run(spvbin.kernel(f), *arguments), f(*arguments))


@pytest.mark.usefixtures("plain_schedule")
def test_a_broadcast_that_is_never_stored_is_not_miscounted(device):
    x = np.zeros(2**16, np.float32)
    with pytest.raises(OverflowError, match=r"2\*\*31 - 1 elements"):
        device.run(spvbin.kernel(lambda x: (x[:, None] - x).size), x)
    count = spvbin.kernel(lambda x: np.count_nonzero(x[:, None] < x))
    assert "memref<i64>" in count.mlir(x) and "memref<i64>" not in count.mlir(x[:100])


@pytest.mark.parametrize(
    "body",
    [
        "k = (x > 9).sum(); x[:k] = x[:k][::-1]",
        "k = x.argmax(); x[:k] = x[:k][::-1]",
        "k = at[0]; x[k:] = 2 * x[k:][::-1]",
        "k = x.argmax(); x[k:] = 2 * x[k:][::-1]",
        "for k in at[1:3]: x[k:] = np.maximum(x[k:], x[: len(x) - k] + 1)",
        "for i in range(3): x[i] = np.cumsum(x[at[i] : at[i + 1]]).sum()",
        "k = 0\n for v in x: k += 1 if v > 9 else 0\n x[:k] = x[:k][::-1]",
    ],
)
def test_a_temporary_may_be_as_long_as_a_slice_that_the_data_bounds(device, body):
    function = define(f"def f(x, at):\n {body}")
    agree(device, function, np.arange(40, dtype=np.float32) * 7 % 23, np.int32([-31, 5, 17, 99]))


@pytest.mark.parametrize(
    "body",
    [
        """
        u, v = x.copy(), 2 * x
        for _ in range(k):
            u = u + u[::-1]
            v = u{copy}
        v += 1
        return u + v
        """,
        """
        u, old = x{copy}, a[0]{copy}
        for _ in range(k):
            old, u = u, 2 * u - old
        u /= 2
        return u, old
        """,
    ],
    ids=["two names", "an argument"],
)
def test_a_shared_array_that_leaves_a_loop_may_change_once_it_is_copied(device, body):
    function, arguments = function_of(body.format(copy=""))
    with pytest.raises(spvbin.SourceError, match="give each name a copy of its own"):
        spvbin.kernel(function).module(*arguments)
    function, arguments = function_of(body.format(copy=".copy()"))
    agree(device, function, *arguments, rtol=1e-5)


def test_a_division_by_a_zero_that_only_the_driver_finds_is_infinite(device):
    function = define("""
        def f(x, signs):
            zero = ((signs > 0).astype(np.int32) * (signs < 0)).astype(np.float32)
            return x / zero, zero / x, x // zero
    """)
    agree(device, function, np.float32([0, 2, -3, np.nan] * 300), np.arange(1200, dtype=np.int32) - 7)


def test_a_division_of_inputs_needs_no_test_for_zero():
    function, arguments = function_of("""
        out = np.empty_like(x)
        for row in range(len(x)):
            square = np.float32(0)
            for axis in range(3):
                square += a[row, axis] * a[row, axis]
            out[row] = x[row] / np.sqrt(square)
        return out
    """)
    assert not spvbin.kernel(function).module(*arguments).find("OpFOrdEqual")

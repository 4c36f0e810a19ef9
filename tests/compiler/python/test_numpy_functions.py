"""Each of NumPy's functions, against NumPy. One kernel returns a whole group of expressions."""

import numpy as np
import pytest

import spvbin
from tests.compiler.python.harness import agree, define, well_formed

_random = np.random.default_rng(0)
ARGUMENTS = {
    "a": _random.normal(size=(5, 6)).astype(np.float32),
    "b": _random.normal(size=(6, 7)).astype(np.float32),
    "c": _random.normal(size=(5, 7, 6)),
    "x": _random.normal(size=6).astype(np.float32),
    "odd": np.float32([[1, np.nan, -np.inf, 0, np.nan], [2, -0.0, 7, 7, np.inf]]),
    "h": _random.random((5, 6)).astype(np.float16),
    "i": _random.integers(-9, 9, (5, 6)).astype(np.int32),
    "u": _random.integers(100, 256, (5, 6)).astype(np.uint8),
    "m": _random.random((5, 6)) < 0.5,
    "at": np.int32([4, -1, 0, 2, 2]),
    "none": np.zeros((0, 6), np.float32),
    "k": 2,
    "s": 0.75,
}
TABLE = np.arange(30, dtype=np.int16).reshape(5, 6)

GROUPS = {
    "operators": """
        a + x
        a * s - k
        -a / a[:, :1]
        a ** 2
        abs(a) ** 0.5
        i // 4 % 3
        i / 2
        u + 100
        u >> 2 | 1
        ~m
    """,
    "promotion": """
        u * i
        u * 0.5
        h * s
        h + a
        i + a
        m + m
        m * 2
        m ** 2
        m ** 3
        i ** 2.0
        u > 300
        i < a
        a * np.float64(s)
        (1, 2) + a[0, :2]
    """,
    "ufuncs": """
        np.exp(a)
        np.sqrt(u)
        np.maximum(odd, 0)
        np.isnan(odd)
        np.sign(odd)
        np.square(i)
        np.sign(i)
        np.logical_and(i, m)
        np.logical_not(a)
        np.power(u, k)
        np.add(u, u, dtype=np.int32)
        np.reciprocal(a)
    """,
    "rare ufuncs": """
        np.radians(a)
        np.degrees(i)
        np.heaviside(odd, 0.5)
        np.logaddexp(odd, 1)
        np.signbit(i)
        np.float_power(u, 2)
        np.arctan2(a, x)
        np.add.outer(x, at)
        np.floor(i)
        np.logical_xor(m, 300)
    """,
    "choices": """
        np.where(m, a, 0)
        np.where(i, u, s)
        np.clip(a, -s, x)
        u.clip(-5, 200)
        np.clip(i, None, 3)
        np.clip(m, -1, a)
        a.round(1)
        np.round(i, -1)
        np.isclose(a, a + 1e-6)
        np.nan_to_num(odd)
        np.float32(i)
        a.astype(np.int8)
    """,
    "sums": """
        a.sum()
        c.sum(k)
        np.sum(c, (0, 2), keepdims=True)
        u.sum(0)
        m.sum()
        h.sum(1)
        i.prod(-1)
        u.sum(dtype=np.uint8)
        a.sum(where=m, initial=2)
        np.prod(c.shape)
        none.sum(0)
        np.add.reduce(i)
        np.count_nonzero(i, 1)
        np.trace(a, 1)
    """,
    "extremes": """
        odd.max(1)
        np.min(odd, 0)
        u.min()
        m.max(0)
        none.max(1)
        none.max(initial=3)
        np.nanmax(odd, 1)
        np.ptp(i)
        m.any(1)
        np.all(i, axis=0)
        none.all()
        np.allclose(a, a)
        np.array_equal(i, i.copy())
        np.array_equal(a, a[:k])
    """,
    "positions": """
        odd.argmax(1)
        np.argmin(odd, axis=0)
        i.argmax()
        c.argmin(1, keepdims=True)
        m.argmin()
        x[x.argmax()]
    """,
    "statistics": """
        a.mean()
        i.mean(0)
        h.mean(1)
        none.mean(0)
        a.var(1, ddof=1)
        a.mean(1, where=m)
        a.max().std()
        np.std(c, axis=(1, 2), keepdims=True)
    """,
    "histograms": """
        np.histogram(i, 4 * k)
        np.histogram(a, 5, (-1, 1), weights=a)
        np.average(a, 0, at + 2)
        np.divmod(i, 4)
    """,
    "norms": """
        np.linalg.norm(a)
        np.linalg.norm(i, axis=1)
        np.linalg.norm(x, 1)
        np.linalg.norm(x, np.inf)
        np.linalg.norm(x, 3)
        np.linalg.norm(a, 1)
        np.linalg.norm(a, np.inf)
    """,
    "scans": """
        a.cumsum()
        np.cumsum(u, 0)
        i.cumprod(1)
        np.cumsum(m, dtype=np.int32)
        np.maximum.accumulate(odd, 1)
    """,
    "products": """
        a @ b
        a @ x
        x @ b
        x @ x
        c @ b
        c[:1] @ c.mT
        h @ h.T
        u.T @ u
        m @ m.T
        none.T @ none
        i.dot(b)
    """,
    "contractions": """
        np.dot(c, c.mT)
        np.dot(a, s)
        np.outer(x, a)
        np.inner(a, c)
        np.vdot(a, i)
        np.cross(a[:, :3], x[3:])
        np.vecdot(a, x)
        np.tensordot(c, b, ([1, 2], [1, 0]))
        np.einsum('ij,jk,lk', a, b, b)
        np.einsum('ii->i', b[:, :6])
        np.einsum('...j,j->...', c, x)
    """,
    "constant fills": """
        np.zeros(k)
        np.ones((k, 1, len(x)), bool)
        np.full(a.shape, s)
        np.full((2, 6), x)
        np.zeros(0)
        np.zeros(list(x.shape) * 2, np.result_type(a, i))
        np.zeros_like(u)
        np.ones_like(a, np.int8)
        np.full_like(i, s)
        np.empty_like(a).shape
        np.ndarray((k, 3)).size
    """,
    "formulas": """
        np.arange(k, 19, 3)
        np.arange(len(x), dtype=np.float32)
        np.arange(0, 3, s)
        np.arange(0.5, 2)
        np.linspace(0, 1, 4)
        np.linspace(s, 2, k + 3, endpoint=False)
        np.linspace(-1, k, 5, dtype=int)
        np.eye(k, 4, 1)
    """,
    "triangles": """
        np.triu(a, 1)
        np.tril(c, -k)
        np.tri(3)
        np.identity(k)
        np.diag(x, -1)
        np.diag(a, k)
        np.triu(x)
    """,
    "literals": """
        np.array([[s, 1], [k, x[0]]])
        np.array([x, x * 2])
        np.asarray(TABLE) + i
        TABLE[k] * 2
        TABLE.copy()
        np.meshgrid(x, at)
        np.array(k)
        x[:1].item()
        a * TABLE.max()
    """,
    "views": """
        a[:, None, ::-2]
        a[None, ..., k]
        c.transpose(2, 0, 1)
        np.flip(c, (0, 2))
        np.fliplr(a)
        c.swapaxes(0, 1)
        np.moveaxis(c, 0, -1)
        np.expand_dims(x, (0, 2))
        a[:1].squeeze()
        np.broadcast_to(x, (k, 6))
        np.shape(c)
        c.size
    """,
    "reshapes": """
        a.reshape(-1)
        a.reshape(3, k, -1)
        a.T.ravel()
        c.reshape(5, -1).sum(1)
        x.reshape(-1, 2).sum(1)
        c[:, ::2].reshape(-1, 6)
        (a + 1).flatten()
        none.reshape(3, 0, 2)
        np.reshape(x, (6, 1))
    """,
    "joins": """
        np.concatenate((a, i, x[None]))
        np.concatenate([a, none], None)
        np.stack((a, a * 2), -1)
        np.hstack((x, s, at))
        np.vstack([x, a])
        np.column_stack((x, b))
        np.append(x, 1)
    """,
    "repeats": """
        np.repeat(a, k, 1)
        x.repeat(2)
        np.tile(x, (k, 2))
        np.roll(a, -k, 1)
        np.roll(a, 7)
        np.diff(i, 2, 0)
        np.pad(a, ((1, 0), (k, 3)))
        np.pad(x, k, 'edge')
    """,
    "gathers": """
        a[at]
        a[:, at]
        a[at, at]
        a[at[:, None], [0, 5]]
        c[at, :, at]
        c[:, at, 1]
        c[1, ::2, None, at]
        np.take(a, at)
        TABLE[at]
        a[np.arange(5), a.argmax(1)]
    """,
}


def expressions_of(group):
    return [line.strip() for line in GROUPS[group].strip().splitlines()]


def kernel_of(expressions):
    used = [name for name in ARGUMENTS if name in compile(f"({', '.join(expressions)})", "", "eval").co_names]
    function = define(f"def f({', '.join(used)}):\n return {', '.join(expressions)},", TABLE=TABLE)
    return spvbin.kernel(function), [ARGUMENTS[name] for name in used]


@pytest.mark.usefixtures("plain_schedule")
@pytest.mark.parametrize("group", GROUPS)
def test_functions_give_what_numpy_gives(device, group):
    kernel, arguments = kernel_of(expressions_of(group))
    tolerance = 2e-3 if "h" in kernel.py_func.__code__.co_varnames or "sqrt" in GROUPS[group] else 1e-5
    agree(device, kernel, *arguments, rtol=tolerance, atol=1e-5)


@pytest.mark.usefixtures("plain_schedule")
@pytest.mark.parametrize("group", ["views", "literals", "reshapes"])
def test_their_ir_is_valid_mlir(group):
    kernel, arguments = kernel_of([each for each in expressions_of(group) if "squeeze()" not in each])
    well_formed(kernel, *arguments)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [0.5, 1.5])
def test_a_power_of_one_half_is_a_square_root(device, dtype, exponent):
    function = define("def f(x, s):\n return x ** s, np.power(x, s), np.power(x, 0.5), np.power(x[0], s), x[0] ** s")
    x = np.array([-np.inf, -0.0, -4, 0, 4, np.inf], dtype)
    with np.errstate(invalid="ignore"):
        expected = np.hstack(function(x, exponent))
    actual = np.hstack(device.run(spvbin.kernel(function), x, exponent))
    np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()

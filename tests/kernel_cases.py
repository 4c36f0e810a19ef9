"""Arguments and NumPy's answer for each kernel in fixtures/kernels."""

import math
from typing import NamedTuple

import numpy as np

from tests.support import FIXTURES

CASES = {}
UNSET = -77


class Case(NamedTuple):
    groups: tuple | None
    arguments: list
    expected: dict
    """What each written argument must hold afterwards, by position. The others must not change."""
    tolerance: float = 0


def source(name):
    return (FIXTURES / "kernels" / f"{name}.mlir").read_text()


def check(device, module, name):
    """Run `module` as the fixture `name`, and compare every array with NumPy's."""
    groups, arguments, expected, tolerance = CASES[name](np.random.default_rng(11))
    expected = {at: a.copy() for at, a in enumerate(arguments) if isinstance(a, np.ndarray)} | expected
    device.run(module, *arguments, groups=groups)
    for at, want in expected.items():
        np.testing.assert_allclose(arguments[at], want, tolerance, tolerance, err_msg=f"argument {at}")


def case(function):
    CASES[function.__name__] = function
    return function


def reals(rng, *shape):
    return rng.standard_normal(shape, dtype=np.float32)


def whole(rng, *shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return rng.integers(-40, 40, shape).astype(dtype)


def unset(*shape, dtype=np.float32):
    return np.full(shape, UNSET, dtype)


def padded(values, length):
    return np.concatenate([values, unset(length - len(values), dtype=values.dtype)])


@case
def basic_axpy(rng):
    x, y = reals(rng, 2, 1000)
    return Case((3, 1, 1), [2.5, x, y], {2: 2.5 * x + y}, 1e-5)


@case
def basic_collatz(rng):
    def orbit(n):
        return [n] if n == 1 else [n, *orbit(3 * n + 1 if n % 2 else n // 2)]

    orbits = [orbit(n) for n in range(1, 76)]
    arguments = [np.arange(1, 76, dtype=np.int32), *unset(2, 75, dtype=np.int32)]
    return Case((3, 1, 1), arguments, {1: [len(o) - 1 for o in orbits], 2: [max(o) for o in orbits]})


@case
def basic_elementwise(rng):
    a, b = whole(rng, 2, 203)
    return Case((4, 1, 1), [a, b, unset(256)], {2: padded(np.where(a * b > 0, a * b, a * b / 8), 256)})


@case
def basic_matmul(rng):
    a, b = whole(rng, 13, 21), whole(rng, 21, 19)
    return Case((3, 4, 1), [a, b, unset(13, 19)], {2: a @ b})


@case
def compute_arith_corners(rng):
    def pairs(first, second):
        return np.stack([np.repeat(first, 7), np.tile(second, 7)])

    a, b = ints = pairs([-(2**31), -13, -12, 0, 5, 12, 2**31 - 1], [-(2**31), -7, -4, 1, 2, 4, 2**31 - 1])
    x, y = floats = pairs(*[np.float32([np.nan, -np.inf, -2.5, 0, 1, 3e38, np.inf])] * 2)
    nan, rest = np.isnan(x) | np.isnan(y), np.fmod(a, b)
    expected = {
        2: [(a - rest) // b, rest, a // b, -(-a // b), x < y, (x < y) | nan, (x != y) & ~nan, nan],
        3: [np.minimum(x, y), np.maximum(x, y), np.fmin(x, y), np.fmax(x, y), np.fmod(np.arange(49) - 24.5, 4)],
    }
    return Case((4, 1, 1), [ints.astype(np.int32), floats, unset(8, 49, dtype=np.int32), unset(5, 49)], expected)


@case
def compute_gelu(rng):
    x = np.concatenate([np.float32([0, 1e-4, -12, 60, -60]), 2 * reals(rng, 96)])
    v = x.astype(float)
    gates = [np.vectorize(math.erf)(v / math.sqrt(2)), np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3))]
    return Case((4, 1, 1), [x, unset(2, 101)], {1: v / 2 * (1 + np.stack(gates))}, 2e-5)


@case
def compute_histogram(rng):
    x = rng.integers(-5000, 5000, 333, dtype=np.int32)
    bins = [x[x.view(np.uint32) % 11 == b] for b in range(11)]
    extremes = [[members.max(), members[members.view(np.uint32).argmin()]] for members in bins]
    arguments = [x, np.zeros(11, np.int32), np.tile(np.int32([-(2**31), -1]), (11, 1))]
    return Case((6, 1, 1), arguments, {1: list(map(len, bins)), 2: extremes})


@case
def compute_matmul_tiled(rng):
    return basic_matmul(rng)._replace(groups=(3, 2, 1))


@case
def compute_quantized_dot(rng):
    w, x = (rng.integers(-128, 128, shape, dtype=np.int8) for shape in [(23, 37), 37])
    sums = w.astype(int) @ (x.view(np.uint8).astype(int) - 128)
    return Case((2, 1, 1), [w, x, unset(27, dtype=np.int8)], {2: padded(np.clip(sums >> 8, -128, 127), 27)})


@case
def compute_reduce_workgroup(rng):
    x = whole(rng, 300)
    return Case((5, 1, 1), [x, unset(5)], {1: np.add.reduceat(x, range(0, 300, 64))})


@case
def compute_subgroup_reduce(rng):
    x = rng.integers(-9999, -1, 300, dtype=np.int32)
    expected = {1: [5 + x.sum()], 2: np.maximum.reduceat(x, [0, 128, 256])}
    return Case((3, 1, 1), [x, np.int32([5]), unset(3, dtype=np.int32)], expected)


def volume_copy(rng, dtype):
    volume = whole(rng, 3, 5, 7, dtype=dtype)
    return Case((2, 3, 2), [volume, unset(3, 5, 7, dtype=dtype)], {1: volume.copy()})


CASES["image_3d_cycle"] = CASES["layout_permuted"] = lambda rng: volume_copy(rng, np.float32)
CASES["image_3d_swap"] = lambda rng: volume_copy(rng, np.int32)


@case
def image_row_major(rng):
    image = whole(rng, 9, 14)
    edged = np.pad(image, (0, 1), mode="edge")
    return Case((2, 3, 1), [image, unset(9, 14)], {1: edged[:9, 1:] - edged[1:, :14]})


@case
def image_storage_rgba(rng):
    image, tint = whole(rng, 8, 15, 4), whole(rng, 3, 4)
    tinted = image[:7, :1:-1, [2, 1, 0, 3]] * tint[np.arange(7) % 3, None]
    return Case((2, 2, 1), [image, unset(7, 13, 4), tint], {1: tinted})


@case
def layout_affine(rng):
    x, e = whole(rng, 37, dtype=np.int32), np.arange(37)
    columns = [x[(e - 20) % 37], (e - 20) // 6, -((20 - e) // 6), np.where((e >= 3) & (e <= 33), x[e - 3], 0)]
    return Case((3, 1, 1), [x, unset(37, 4, dtype=np.int32)], {1: np.stack(columns, axis=1)})


@case
def layout_dynamic_strided(rng):
    a, b = whole(rng, 11, 16).T[2::2], whole(rng, 7, 11)
    return Case((2, 2, 1), [a, b, unset(8, 16)[1:, 3:14]], {2: a + b})


@case
def layout_subview(rng):
    block = whole(rng, 6, 4, 23)
    return Case((3, 2, 1), [block, 2, 3, unset(5, 9)], {3: block[1:6, 2, 3:21:2]})


@case
def layout_tiled(rng):
    matrix = whole(rng, 10, 27)
    return Case((4, 3, 1), [matrix, unset(10, 27)], {1: matrix.copy()})


@case
def loops_fill_matmul(rng):
    a, b = whole(rng, 21, 10), whole(rng, 10, 36)
    return Case(None, [a, b, unset(21, 36)], {2: a @ b})


@case
def loops_matmul_bias(rng):
    a, b, bias = whole(rng, 19, 23), whole(rng, 30, 23), whole(rng, 30)
    return Case(None, [a, b, bias, unset(19, 30)], {3: a @ b.T + bias})


@case
def loops_rebase(rng):
    a = rng.integers(1, 99, 4099, dtype=np.int32)
    return Case((64, 1, 1), [a], {0: a - a[0]})


@case
def loops_row_scan(rng):
    a = whole(rng, 37, 52, dtype=np.int32)
    return Case(None, [a], {0: a.cumsum(axis=1)})


@case
def loops_scale_tail(rng):
    x, y = whole(rng, 2, 5003)
    return Case((3, 2, 2), [3.0, x, y], {2: 3 * x + y})


@case
def vector_contract(rng):
    a, b, c = whole(rng, 6, 9), whole(rng, 9, 20), whole(rng, 6, 20)
    return Case((2, 2, 1), [a, b, c], {2: c + a @ b})


@case
def vector_load_store(rng):
    x = whole(rng, 85)
    return Case((3, 1, 1), [x, unset(90)], {1: padded(-np.diff(x), 90)})


@case
def vector_nd_broadcast(rng):
    x, scale, bias = whole(rng, 12, 40), whole(rng, 12), whole(rng, 40)
    return Case((2, 2, 1), [x, scale, bias, unset(12, 40)], {3: abs(x * scale[:, None] + bias)})


@case
def vector_transfer_padding(rng):
    matrix = whole(rng, 7, 10)
    corner = np.pad(matrix, [(0, 2), (0, 4)], constant_values=-1)
    return Case((1, 3, 1), [matrix, unset(12, 16)], {1: np.pad(corner, [(0, 3), (0, 2)], constant_values=UNSET)})


@case
def vector_transfer_transpose(rng):
    matrix = whole(rng, 10, 12)
    return Case((2, 2, 1), [matrix, unset(12, 10)], {1: matrix.T})


@case
def vector_wide(rng):
    x = whole(rng, 11, 16, dtype=np.float16) / 4
    gated = np.maximum(x[:, :8], 0).astype(float) * x[:, 8:]
    return Case((3, 1, 1), [x, unset(11, 9)], {1: np.hstack([gated, gated.sum(axis=1, keepdims=True)])})

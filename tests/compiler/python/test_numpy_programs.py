"""Scientific programs as NumPy's users write them, under default settings: each is right, and is spread."""

import warnings
from typing import Literal

import numpy as np
import pytest

import spvbin
from spvbin import gpu
from tests.compiler.python.harness import assert_same, copies
from tests.support import assert_valid


def random(*shape):
    return np.random.default_rng(len(shape)).random(shape, np.float32)


def cholesky(a):
    low = np.zeros_like(a)
    for j in range(len(a)):
        low[j, j] = np.sqrt(a[j, j] - low[j, :j] @ low[j, :j])
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ low[j, :j]) / low[j, j]
    return low


def covariance(data):
    data -= data.mean(axis=0)
    n = data.shape[1]
    result = np.zeros((n, n), data.dtype)
    for i in range(n):
        result[i:, i] = result[i, i:] = data[:, i] @ data[:, i:] / (len(data) - 1)
    return result


def fdtd(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def convolution(images, weights):
    count, height, width, _ = images.shape
    k = len(weights)
    out = np.empty((count, height - k + 1, width - k + 1, weights.shape[3]), np.float32)
    for i in range(height - k + 1):
        for j in range(width - k + 1):
            out[:, i, j] = np.sum(images[:, i : i + k, j : j + k, :, np.newaxis] * weights, axis=(1, 2, 3))
    return out


def sparse_product(starts, columns, values, x):
    y = np.empty(len(starts) - 1, values.dtype)
    for i in range(len(y)):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y


def ring_means(data, radius, rings):
    means = np.zeros(rings, data.dtype)
    for i in range(rings):
        values = data[(i / rings <= radius) & (radius < (i + 1) / rings)]
        means[i] = values.mean()
    return means


def shortest_paths(path):
    for k in range(len(path)):
        path[:] = np.minimum(path, np.add.outer(path[:, k], path[k, :]))


def reflections(normals, light):
    out = np.empty_like(normals)
    for i in range(len(normals)):
        unit = normals[i] / np.linalg.norm(normals[i])
        out[i] = np.cross(light - 2 * np.dot(light, unit) * unit, unit)
    return out


def haar(x):
    n = len(x)
    while n > 1:
        means, details = (x[0:n:2] + x[1:n:2]) / 2, (x[0:n:2] - x[1:n:2]) / 2
        n //= 2
        x[:n], x[n : 2 * n] = means, details


def pairwise_sum(x, levels):
    for level in range(levels):
        n = len(x) >> level
        x[: n // 2] = x[0:n:2] + x[1:n:2]


def doubling_scan(x):
    shift = 1
    while shift < len(x):
        x[shift:] = x[shift:] + x[:-shift]
        shift *= 2


def counted_scan(x, levels):
    for level in range(levels):
        x[1 << level :] = x[1 << level :] + x[: -(1 << level)]


def up_sweep(x, levels):
    for level in range(levels):
        stride = 2**level
        x[:: 2 * stride] = x[:: 2 * stride] + x[stride :: 2 * stride]


def reversed_tails(x, rounds):
    for k in range(rounds):
        x[k * k :] = x[k * k :][::-1]


def mirrored_sums(x, y, starts):
    for start in starts:
        x[start:] = x[start:] + y[start:][::-1]


PROGRAMS = {
    cholesky: [random(30, 30) / 30 + np.eye(30, dtype=np.float32)],
    covariance: [random(45, 33)],
    fdtd: [random(33, 41), random(33, 41), random(33, 41), random(4)],
    convolution: [random(2, 20, 21, 3), random(3, 3, 3, 5)],
    sparse_product: [np.arange(0, 901, 3, np.int32), np.int32(random(900) * 50), random(900), random(50)],
    ring_means: [random(3000) ** 2, random(3000), 7],
    shortest_paths: [np.int32(random(37, 37) * 99)],
    reflections: [random(500, 3), random(3)],
    haar: [random(2**14)],
    pairwise_sum: [random(2**14), 14],
    doubling_scan: [random(10_001)],
    counted_scan: [random(10_001), 14],
    up_sweep: [random(2**14), 14],
    reversed_tails: [random(10_001), 9],
    mirrored_sums: [random(10_001), random(10_001) ** 2, np.int32([5, -9000, 20_000, 0])],
}


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_a_program_is_right_and_draws_no_warning(device, program):
    actual, expected = copies(PROGRAMS[program]), copies(PROGRAMS[program])
    with warnings.catch_warnings(action="error"):
        result = device.run(spvbin.kernel(program), *actual)
    assert_same([result, actual], [program(*expected), expected], rtol=1e-4, atol=1e-5)


def test_short_rows_in_a_spread_loop_need_no_memory():
    report = spvbin.kernel(reflections).explain(random(50_000, 3), random(3))
    assert "1 dispatch" in report and "scratch" not in report, report


Row = np.ndarray[tuple[Literal[1], int], np.dtype[np.float32]]


@spvbin.kernel
def layer(x: gpu.Array2D[np.float32], weights: gpu.Array2D[np.float32], bias: Row, scale: float):
    hidden = np.maximum(x @ weights * scale + bias, 0)
    return hidden[:, 1:] - hidden[:, :1], hidden.max()


@pytest.mark.usefixtures("plain_schedule")
def test_an_annotated_array_kernel_builds_once_for_all_sizes_that_fit(device):
    assert_valid(module := layer.module())
    for rows, inner, columns in (5, 7, 3), (1, 1, 9), (12, 0, 2):
        arguments = random(rows, inner), random(inner, columns), random(1, columns), 0.3
        assert_same(device.run(module, *arguments), layer.py_func(*arguments), rtol=1e-5, atol=1e-6)
    with pytest.raises(spvbin.SpvbinError, match="x_size1"):
        device.run(module, random(5, 7), random(6, 3), random(1, 3), 0.3)


@spvbin.kernel
def rescale(a: gpu.Array2D[np.float32], factors: gpu.Array2D[np.float32]):
    a *= factors


def test_a_module_broadcasts_an_argument_that_it_applies_in_place(device):
    module = rescale.module()
    assert [entry.name for entry in module.find("OpEntryPoint")] == ["rescale"]
    for factors in random(5, 6), random(5, 1), random(1, 6):
        device.run(module, a := random(5, 6), factors)
        assert_same(a, random(5, 6) * factors)
    with pytest.raises(spvbin.SpvbinError, match="shapes of the arrays at line"):
        device.run(module, random(5, 6), random(5, 2))


@spvbin.kernel
def differences(x: gpu.Array2D[np.float32], n: int, k: int):
    return x[2 : n + 2] - 2 * x[1 : n + 1] + x[:n] - x[k : k + 1]


@pytest.mark.usefixtures("plain_schedule")
def test_a_module_checks_the_lengths_of_slices_before_it_runs(device):
    module, x = differences.module(), random(9, 4)
    for n, k in (7, 0), (1, -2), (0, 8):
        assert_same(device.run(module, x, n, k), differences.py_func(x, n, k), atol=1e-6)
    with pytest.raises(spvbin.SpvbinError, match="shapes of the arrays at line"):
        device.run(module, x, 8, 0)


@pytest.mark.usefixtures("plain_schedule")
def test_results_lie_where_the_arguments_do(device):
    kernel, x = spvbin.kernel(lambda x: (x, x[1:] * 2, x.sum(), len(x))), device.array(np.int32([1, 2, 3]))
    same, doubled, total, count = device.run(kernel, x)
    assert same is x and type(doubled) is type(x)
    assert_same((doubled.numpy(), total, count), (np.int32([4, 6]), np.int64(6), 3))

"""Python's ints are exact and its floats are doubles, and yet ordinary kernels need no 64-bit type."""

import math
import sys
import warnings
from contextlib import nullcontext

import numpy as np
import pytest

import spvbin
from spvbin import gpu
from tests.compiler.python.harness import agree, define

LEAST = -(2**31)


def without_64_bits(device, monkeypatch):
    monkeypatch.setattr(device, "_profile", device._profile._replace(missing_types=frozenset({"Float64", "Int64"})))


def capabilities(module):
    return {one.capability.name for one in module.find("OpCapability")}


@pytest.mark.parametrize(
    "bounds",
    [
        (10**8 - 2, 10**8, 1),
        (0, 2_100_000_000, 10**9),
        (2 * 10**9, -2 * 10**9, -(10**9)),
        (2**31 - 2, 2**31 + 2, 1),
        (-(2**62), 2**62, 2**61 + 1),
        (2**63 - 1, 2**63 - 4, -1),
        (5, 5 - 2**40, 1),
    ],
)
def test_a_range_takes_any_bounds(device, bounds):
    def f(start, stop, step, out):
        for k, value in enumerate(range(start, stop, step)):
            out[0, k] = value
        for k, value in enumerate(reversed(range(start, stop, step)), 2**40):
            out[1, k - 2**40] = value // 7 * 3
        out[2, 0] = len(range(start, stop, step))

    agree(device, f, *bounds, np.zeros((3, 5), np.int64))


def test_a_loop_that_ends_early_may_have_any_length(device):
    def f(n, limits, out):
        for p in range(2, n):
            if n % p == 0:
                out[0] = p
                break
        for k in range(limits[0], limits[1], 3):
            out[1] = k
            if k % 5 == 0:
                break

    agree(device, f, 600851475143, np.int64([2**40, 2**62]), np.zeros(2, np.int64))


@pytest.mark.parametrize("far", [sys.maxsize, 2**32 + 1, np.uint64(2**63), np.uint32(2**31)])
def test_a_slice_takes_any_bounds(device, far):
    def f(x, far):
        x[2:far] += 1
        x[-int(far) : 3] += 10
        x[far::-2] += 100
        x[1::far] += 1000

    agree(device, f, np.zeros(6, np.int32), far)


def test_the_least_integer_has_an_opposite(device):
    def f(x, out):
        least = int(x[0])
        out[:] = -least, least * -1, least // -1, least // int(x[1]), abs(least), least % int(x[1]), least - 1

    agree(device, f, np.int32([LEAST, -1]), np.zeros(7, np.int64))


@pytest.mark.parametrize(
    "expression", ["n * n", "n + n", "-n - n - 1", "n << 2", "3 ** (n % 100)", "math.comb(n % 90, 35)"]
)
def test_an_int_that_passes_64_bits_raises(device, expression):
    kernel = spvbin.kernel(define(f"def f(x, out):\n n = int(x[0])\n out[0] = ({expression}) / 3"))
    with pytest.raises(OverflowError, match="more than 64 bits"):
        device.run(kernel, np.int64([2**62 + 72]), np.zeros(1))


@pytest.mark.parametrize("terms", [[2**62, 2**62, -(2**62), -5], [2**62, 2**62, 1], [-(2**63), -1], [-(2**63), 0], []])
@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
def test_a_sum_that_may_overflow_is_checked_and_still_shared_by_a_workgroup(device, terms):
    @spvbin.kernel
    def f(x, out):
        total = 0
        for value in x:
            if value != 7:
                total += int(value)
        out[0] = total

    x, out = np.int64(terms + [0] * 999), np.zeros(1, np.int64)
    assert "OpControlBarrier" in spvbin.disassemble(f._specialize((x, out), None, device._profile).binary)
    with nullcontext() if -(2**63) <= sum(terms) < 2**63 else pytest.raises(OverflowError):
        device.run(f, x, out)
        assert out[0] == sum(terms)


def test_masked_arithmetic_needs_no_wide_type(device, monkeypatch):
    def f(x, out):
        for i in range(len(x)):
            h = 2166136261
            for byte in range(4):
                h = ((h ^ int(x[i]) >> 8 * byte & 255) * 16777619 + (h << 21)) & 0xFFFFFFFF
                h ^= h >> 15
            out[i] = h, h % 1000, h * h * h % 2**32

    without_64_bits(device, monkeypatch)
    agree(device, f, np.int32([0, -1, LEAST, 123456789]), np.zeros((4, 3), np.uint32))


def test_a_hash_may_fill_64_bits(device):
    def f(x, out):
        h = 14695981039346656037
        for i in range(len(x)):
            h = ((h ^ int(x[i])) * 1099511628211) % 2**64
            out[i] = h, h % 10, h >> 33, h > 2**63

    agree(device, f, np.uint64([2**63 + 5, 1, 2**64 - 1]), np.zeros((3, 4), np.uint64))


def test_the_explicit_style_is_exact_too(device):
    @spvbin.kernel(workgroup_size=4)
    def f(out, scale):
        out[gpu.global_id()] = gpu.global_id() * scale * gpu.group_count()

    for groups, scale in (1, 3), (2, 2**28), (3, 2**28):
        device.run(f, out := np.zeros(4 * groups, np.int64), scale, groups=groups)
        assert out.tolist() == [i * scale * groups for i in range(4 * groups)]


def test_ints_and_floats_compare_by_value(device):
    def f(x, y, out):
        for i in range(len(x)):
            n, v = int(x[i]), float(y[i])
            out[i] = n < v, n == v, v <= n, v < 0.1, v >= 2**24 + 1, n > 2.5, int(v) > 2**31 - 1

    x = np.int64([2**53 + 1, 2**63 - 1, 2**24 + 1, 0, 2**31])
    agree(device, f, x, np.float32([2**53, 2**63, 2**24, 0.1, 2**31]), np.zeros((5, 7), bool))


def test_python_floats_are_doubles(device):
    def f(start, end, x, out):
        total = squares = 0.0
        for value in x:
            total += float(value)
            squares += float(value) ** 2
        out[:] = end - start, squares / len(x) - (total / len(x)) ** 2, math.log(1 + math.exp(x[0] / 100))

    x = 10000 + np.arange(64, dtype=np.float32) / 64
    agree(device, f, 1.7e9, 1.7e9 + 30, x, np.zeros(3, np.float32), rtol=1e-5)


ORDINARY = [
    "y[i] = (1 - a) * x[i] + 0.5 * a * a / len(x) * y[i] if a > 0 else math.exp(-a)",
    "y[i] = np.exp(-0.5 * x[i]) + math.sqrt(x[i]) - np.floor(x[i]) + x[i] / len(x) + math.hypot(x[i], 2)",
    "k = math.floor(x[i]); t = x[i] - k; y[i] = x[k] * (1 - t) + x[min(max(k + 1, 0), len(x) - 1)] * t",
    "y[i] = round(x[i] * 3) + x[int(x[i]) - 1] + i / len(x) + i * 0.1",
    "k = int(x[i] * 3)\n  if 0 <= k < len(x): y[i] = x[k]",
    "total = 0.0\n  for v in x: total += max(v, 0) * 2\n  y[i] = np.sqrt(total / len(x) + 0.01)",
    "n = 0\n  for v in x:\n   if v > 1: n += 1\n  y[i] = n",
]


@pytest.mark.parametrize("body", ORDINARY)
def test_ordinary_float32_work_needs_no_64_bit_type(device, monkeypatch, body):
    kernel = spvbin.kernel(define(f"def f(a, x, y):\n for i in range(len(x)):\n  {body}"))
    arguments = 0.3, np.float32([0.5, 1.25, 3.5, 2, 0]), np.ones(5, np.float32)
    without_64_bits(device, monkeypatch)
    _, _, expected = agree(device, kernel, *arguments, rtol=1e-5)
    module = kernel.module(*arguments)
    assert not {"Float64", "Int64"} & capabilities(module)
    device.run(module, *arguments)
    np.testing.assert_allclose(arguments[2], expected, rtol=1e-5)


def test_a_module_has_the_host_do_the_arithmetic_on_its_floats(device):
    kernel = spvbin.kernel(define("def f(start, end, x):\n x[0] = (end - start) / (len(x) - 1) if end > start else -1"))
    module = kernel.module(0.0, 0.0, x := np.zeros(3, np.float32))
    assert "Float64" not in capabilities(module)
    device.run(module, 1.7e9, 1.7e9 + 30, x)
    assert x[0] == 15


@pytest.mark.parametrize(
    ("statement", "match"),
    [("x[0] = 1 / (1 + math.exp(x[1]))", r"Float64.*np.float32.*fastmath=True"), ("x[0] = int(x[1]) % 7", "Int64")],
)
def test_on_a_device_without_64_bits_the_error_names_the_line(device, monkeypatch, statement, match):
    without_64_bits(device, monkeypatch)
    with pytest.raises(spvbin.SourceError, match=match) as caught:
        device.run(spvbin.kernel(define(f"def f(x):\n x[1] *= 2\n {statement}")), np.ones(2, np.float32))
    assert caught.value.location.line == 3


def test_fastmath_makes_python_floats_single_unless_the_kernel_has_doubles(device):
    kernel = spvbin.kernel(fastmath=True)(define("def f(x, a):\n x[0] = a / (1 + math.exp(x[1]))"))
    assert "f64" not in (text := kernel.mlir(np.ones(2, np.float32), 2.0)) and "spvbin.fast_math" in text
    assert "%a: f64" in kernel.mlir(np.ones(2), 2.0)
    agree(device, kernel, np.ones(2, np.float32), 2.0, rtol=1e-5)
    with pytest.raises(spvbin.SpvbinError, match="choose one"):
        spvbin.kernel(fastmath=True, strict_float=True)


def test_an_annotated_float_has_32_bits_wherever_that_is_right(device):
    @spvbin.kernel
    def f(gain: float, start: float, end: float, x: gpu.Array1D[np.float32]):
        x[0] = -gain * x[0] + (end - start)

    assert "(%gain: f32, %start: f64, %end: f64," in f.mlir()
    with warnings.catch_warnings(action="error"):
        device.run(f.module(), 2.0, 1.7e9, 1.7e9 + 30, x := np.ones(1, np.float32))
    assert x[0] == 28

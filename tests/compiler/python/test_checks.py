import warnings

import numpy as np
import pytest

import spvbin
from spvbin import gpu
from tests.compiler.python.harness import agree, define, well_formed

pytestmark = pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")


def test_the_exception_names_the_line_and_the_index(device):
    @spvbin.kernel(checked=True)
    def shift(x, y):
        for i in range(len(x)):
            y[i] = x[i + 1]

    arguments = np.arange(1000, dtype=np.float32), np.zeros(1000, np.float32)
    with pytest.raises(IndexError) as caught, warnings.catch_warnings(action="error"):  # It is still spread.
        device.run(shift, *arguments)
    assert isinstance(caught.value, spvbin.SourceError)
    place = f"{__file__}:{shift.py_func.__code__.co_firstlineno + 3}:20"
    assert str(caught.value).startswith(f"{place}: error: index 1000 is out of bounds for axis 0 with size 1000\n")
    device.run(shift, arguments[0][:0], arguments[1])


@pytest.mark.parametrize(
    ("statement", "k"),
    [
        ("a[1, k] = 9", 4),
        ("a[1, k] = 9", -5),
        ("a[k][0] = 9", 3),
        ("a[k][0] += 9", -4),
        ("a[:2][k, 0] = 9", 2),
        ("a[1, ::-2][k] = 9", 2),
        ("a.T[0, k] = 9", 3),
        ("a[1][2:2][k] = 9", 0),
        ("a[k] = 9", 3),
        ("a[-4, k] = 9", 0),
        ("gpu.atomic_add(a, (0, k), 9)", np.uint8(200)),
        ("a[0, 0] *= a[0, k] * 0 + 1", 2**31 - 2),
        ("t = np.zeros(4, np.int32); t[k] = 9; a[0, 0] += t[3]", 4),
        ("a[0, 0] += (0, 0, 0)[k]", 3),
    ],
)
def test_the_access_is_reported_as_numpy_reports_it_and_never_performed(device, statement, k):
    kernel = spvbin.kernel(checked=True)(define(f"def f(a, k):\n {statement}"))
    whole = device.array(np.ones((9, 12), np.int32))
    with pytest.raises(IndexError) as theirs:
        kernel.py_func(np.ones((3, 4), np.int32), k)
    with pytest.raises(IndexError) as ours:
        kernel(whole[3:6, 4:8], k)
    assert ours.value.problem == str(theirs.value) or "tuple" in str(theirs.value)
    assert (whole.numpy() == 1).all()


@pytest.mark.parametrize("k", [2**32, -(2**32), np.uint32(2**32 - 1), np.uint64(2**63), np.int64(2**32 + 1)])
def test_an_index_beyond_32_bits_does_not_wrap_into_bounds(device, k):
    x = np.zeros(4, np.int32)
    with pytest.raises(IndexError, match="or beyond is out of bounds"):
        device.run(spvbin.kernel(checked=True)(define("def f(x, k):\n x[k] = 1")), x, k)
    assert not x.any()


def test_a_search_that_runs_off_the_end_stops(device):
    @spvbin.kernel(checked=True)
    def f(x):
        i = 0
        while x[i] != 5:
            i += 1
        x[0] = i

    with pytest.raises(IndexError, match="index 3 is"):
        device.run(f, np.int32([1, 2, 3]))


def test_guarded_accesses_raise_nothing(device):
    def f(x, out):
        for i in range(-2, len(x) + 2):
            if 0 <= i < len(x) and x[i] > 1:
                out[i] = x[i + 1] if i + 1 < len(x) else x[-len(x)]

    agree(device, f, np.int32([1, 2, 3]), np.zeros(3, np.int32), checked=True)


def test_an_explicit_kernel_is_checked_too(device):
    @spvbin.kernel(workgroup_size=8, checked=True)
    def f(x):
        tile = gpu.shared(8, np.int32)
        tile[gpu.local_id()] = x[gpu.global_id()]
        gpu.barrier()
        x[gpu.global_id()] = tile[7 - gpu.local_id()]

    with pytest.raises(IndexError, match="index 20 is out of bounds for axis 0 with size 20"):
        device.run(f, np.zeros(20, np.int32), groups=3)
    well_formed(f, np.zeros(20, np.int32))


@pytest.mark.parametrize(
    ("statement", "match"),
    [
        ("assert len(x) == 2, 'why'", r"assertion failed: len\(x\) == 2"),
        ("a, b = x", "a length of 2"),
        ("for a, b in zip(x, x[1:], strict=True): pass", "differ in length"),
    ],
)
def test_assertions_are_checked(device, statement, match):
    with pytest.raises(AssertionError, match=match):
        device.run(spvbin.kernel(checked=True)(define(f"def f(x):\n {statement}")), np.zeros(3, np.int32))

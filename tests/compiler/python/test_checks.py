import warnings

import numpy as np
import pytest

import spvbin
from spvbin import gpu
from tests.compiler.python.harness import agree, copies, define, well_formed

pytestmark = pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")


def test_the_exception_names_the_line_and_the_index(device):
    @spvbin.kernel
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
    kernel = spvbin.kernel(define(f"def f(a, k):\n {statement}"))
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
        device.run(spvbin.kernel(define("def f(x, k):\n x[k] = 1")), x, k)
    assert not x.any()


def test_a_search_that_runs_off_the_end_stops(device):
    @spvbin.kernel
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

    agree(device, f, np.int32([1, 2, 3]), np.zeros(3, np.int32))


def test_an_explicit_kernel_is_checked_too(device):
    @spvbin.kernel(workgroup_size=8)
    def f(x):
        tile = gpu.shared(8, np.int32)
        tile[gpu.local_id()] = x[gpu.global_id()]
        gpu.barrier()
        x[gpu.global_id()] = tile[7 - gpu.local_id()]

    with pytest.raises(IndexError, match="index 20 is out of bounds for axis 0 with size 20"):
        device.run(f, np.zeros(20, np.int32), groups=3)
    well_formed(f, np.zeros(20, np.int32))


FAULTS = {
    "assert len(x) == 2, 'why'": "assertion failed",
    "assert x[k] < 0": r"assertion failed: x\[k\] < 0",
    "a, b = x": "a length of 2",
    "for a, b in zip(x, x[1:], strict=True): pass": "differ in length",
    "x[:2] = y": "cannot broadcast a size of 3 to 2",
    "x[0] = 1 // (k - 1)": "by zero",
    "x[0] = k % int(x[0])": "by zero",
    "y[0] = k / float(y[0])": "by zero",
    "y[0] = float(y[0]) ** -k": "zero has no negative power",
    "x[0] = 1 << int(x[2])": "negative shift",
    "x[0] = x[1] ** x[2]": "no negative power",
    "for i in range(0, 3, x[0]): pass": "must not be zero",
    "y[0] = math.sqrt(y[1])": "math domain error",
    "y[0] = math.log(y[0])": "math domain error",
    "y[0] = math.acos(x[2] * 2)": "math domain error",
    "y[0] = math.sin(y[2])": "math domain error",
    "y[0] = math.gamma(y[0])": "math domain error",
    "y[0] = math.exp(1000 * k)": "math range error",
    "x[0] = math.isqrt(x[2])": "negative",
    "x[0] = math.factorial(x[2])": "negative",
    "x[0] = min(x[k:k])": "empty",
    "x[0] = y[2] * 0": "NaN",
    "x[0] = math.floor(y[2])": "infinity",
    "x[0] = y[1] * 1e10": "does not fit in int32",
    "x[0] = np.int64(x[1]) << 40": "does not fit in int32",
    "x[0] = np.uint8(x[1]) + (k + 255)": "does not fit in uint8",
    "if k: x[0] = np.uint8(x[1]) + 300": "300 does not fit in uint8",
    "y[0] = (y[0] if x[0] else 0.5).astype(np.int8)": "has no .astype",
    "for i in range(x[0]): last = i\n x[0] = last": "`last` has no value",
    "for row in y[k:k]: pass\n y[0] = row": "`row` has no value",
}


@pytest.mark.parametrize("statement", FAULTS)
def test_a_call_raises_what_cpython_raises(device, statement):
    function = define(f"def f(x, y, k):\n {statement}")
    arguments = np.int32([0, 1, -1]), np.float32([0, -1, np.inf]), 1
    with pytest.raises(Exception) as theirs, np.errstate(all="ignore"):
        function(*copies(arguments))
    with pytest.raises(theirs.type, match=FAULTS[statement]) as ours:
        device.run(spvbin.kernel(function), *arguments)
    assert ours.value.location.line == statement.count("\n") + 2


def test_what_is_never_reached_raises_nothing(device):
    function = define("def f(x, k):\n if x[0]: x[0] = k // 0 + math.log(0) + np.uint8(300)\n x[1] = k")
    agree(device, function, np.zeros(2, np.int32), 3)
    function = define("def f(x, k):\n for a, b in zip(x, range(k), strict=True):\n  if b: break")
    agree(device, function, np.zeros(2, np.int32), 3)


@pytest.mark.parametrize(
    ("zero", "far", "error"), [(3, 5, ZeroDivisionError), (5, 3, IndexError), (70, 66, IndexError)]
)
def test_of_several_faults_the_one_that_python_comes_to_first_is_raised(device, zero, far, error):
    @spvbin.kernel
    def f(divisors, places, out):
        for i in range(len(out)):
            for j in range(out.shape[1]):
                out[i, j] = 7 // int(divisors[i, j]) + divisors[0, places[i, j]]

    divisors, places = np.ones((9, 9), np.int32), np.zeros((9, 9), np.int32)
    divisors.flat[zero], places.flat[far] = 0, 9
    with pytest.raises(error):
        device.run(f, divisors, places, places.copy())


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = x[picks[i]]",
        "y[i] = math.sqrt(x[i]) + 5 // int(picks[i] + 1)",
        "assert picks[i] >= 0; y[i] = 1",
        "k = picks[i]\n  while x[k] < 1: k += 1\n  y[i] = k",
    ],
)
def test_a_check_does_not_keep_a_loop_from_being_spread(device, body):
    kernel = spvbin.kernel(define(f"def f(x, picks, y):\n for i in range(len(y)):\n  {body}"))
    with warnings.catch_warnings(action="error"):
        device.run(kernel, np.ones(99, np.float32), np.arange(99, dtype=np.int32), np.zeros(99, np.float32))


def test_a_fault_ends_a_later_loop_that_waits_for_its_result(device):
    @spvbin.kernel(workgroup_size=8)
    def f(x, k):
        x[gpu.local_id()] = x[k]
        while x[0] != 5:
            gpu.barrier()

    with pytest.raises(IndexError):
        device.run(f, np.full(8, 5, np.int32), 8, groups=1)


def test_nothing_relies_on_an_assertion_that_failed(device):
    @spvbin.kernel
    def f(x, k):
        for i in range(len(k)):
            at = k[i]
            assert 0 <= at < len(x)
            x[at] = 9

    whole = device.array(np.ones(12, np.int32))
    with pytest.raises(AssertionError):
        f(whole[4:8], np.int32([5, -7]))
    assert (whole.numpy() == 1).all()


def test_an_unchecked_kernel_raises_nothing(device):
    x = np.zeros(2, np.int32)
    device.run(spvbin.kernel(checked=False)(define("def f(x):\n assert x[0]\n x[1] = 3")), x)
    assert x.tolist() == [0, 3]


def test_a_while_loop_can_test_a_sum_that_may_overflow(device):
    @spvbin.kernel
    def f(x, out):
        rounds = total = 0
        while rounds < 3 and total < 50:
            rounds += 1
            for k in range(len(x)):
                total += int(x[k])
        out[:] = rounds, total

    assert agree(device, f, np.array([20, 8]), np.zeros(2, np.int64))[1].tolist() == [2, 56]


def test_a_constant_index_past_a_tuple_raises_only_if_it_is_reached(device):
    @spvbin.kernel
    def f(x):
        if x[0]:
            x[0] = (3, 1, 4)[3]

    agree(device, f, np.zeros(1, np.int32))
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        device.run(f, np.ones(1, np.int32))

"""Python's reductions, scans and searches give CPython's results, and use the grid."""

import numpy as np
import pytest

import spvbin
from tests.compiler.reductions import programs
from tests.compiler.reductions.harness import LONG, assert_like_cpython, becoming, whole

pytestmark = pytest.mark.filterwarnings("error::spvbin.SpvbinWarning")

MATRIX_STEPS = {
    programs.column_sums: "(GT|G)",
    programs.column_scans: "(GTG|G)",
    programs.whole_last_least: "(TT|T)TW",
    programs.in_a_parallel_loop: "TW",
}


@pytest.mark.parametrize("function", [*programs.SUMS, *programs.SELECTIONS])
def test_loops_over_wide_tall_and_tiny_matrices(device, function):
    calls = []
    for shape in (37, 45), (2, 17001), (1100, 3), (1, 1):
        a = whole(*shape)
        if function in programs.SELECTIONS:
            a[1::2, ::7] = np.nan
        calls.append((a, np.zeros_like(a), np.zeros(len(a), np.int32)))
    assert_like_cpython(device, function, MATRIX_STEPS.get(function, "T"), *calls)


def from_the_least(a, out):
    for i in range(len(a)):
        least, total = a[i, 0], np.float32(0)
        for j in range(a.shape[1]):
            least = min(least, a[i, j])
        for j in range(a.shape[1]):
            total += a[i, j]
        for j in range(a.shape[1]):
            a[i, j] -= total
        out[i] = least


@pytest.mark.parametrize("shape", [(601, 125), (601, 128), (513, 1001), (9, 8191), (9, 8192), (8, 9001)])
def test_rows_of_a_static_length_are_right_aligned_or_not(device, shape):
    a, out = whole(*shape, low=0), np.ones(shape[0], np.float32)
    a[(a == 0) & (whole(*shape[::-1]).T > 0)] = -0.0
    expected, first_zeros = a - a.sum(axis=1, keepdims=True), a[np.arange(len(a)), a.argmin(axis=1)]
    device.run(spvbin.kernel(from_the_least), a, out)
    np.testing.assert_array_equal(a, expected)
    assert out.tobytes() == first_zeros.tobytes()


def with_nans(x, *places):
    x = x.copy()
    x[list(places)] = np.nan
    return x


def test_the_order_of_the_operands_of_max_decides_what_a_nan_does(device):
    def f(x):
        keeps, restarts = x[0], x[0]
        for element in x:
            keeps, restarts = max(keeps, element), min(element, restarts)
        return keeps, restarts

    x = np.linspace(-5, 5, LONG, dtype=np.float32)
    calls = [[x], [x[:1]], *([with_nans(x, *places)] for places in ([0], [7, 30_000], [LONG - 1]))]
    assert_like_cpython(device, f, "TW", *calls)


def test_a_maximum_that_restarts_at_each_nan_is_spread_over_a_nest(device):
    def f(a, out):
        top, total = np.float32(0), np.float32(0)
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[i, j] = 2 * a[i, j]
                top, total = max(a[i, j], top), total + 1
        return top, total

    x = np.linspace(5, -5, 200 * 201, dtype=np.float32)
    inputs = (with_nans(x, *places).reshape(200, 201) for places in ([], [0], [7, 30_000], [200], [len(x) - 1]))
    assert_like_cpython(device, f, "(TT|T)TW", *([a, np.zeros_like(a)] for a in inputs))


def test_steps_that_only_reduce_use_the_grid_when_they_are_long(device):
    def f(a, b):
        x = np.zeros(len(a), np.float32)
        for i in range(len(a)):
            x[i] = a[i] @ np.minimum(b, x[i - 1] % 5 + 1)
        return x

    assert_like_cpython(device, f, "G((W)|(TW))", [whole(5, 30), whole(30)], [whole(3, 20_001), whole(20_001)])


def test_of_equal_zeros_the_first_stays(device):
    top = spvbin.kernel(lambda x: max(x))
    x = np.full(LONG, -1, np.float32)
    for first, second in (0.0, -0.0), (-0.0, 0.0):
        x[4099], x[4100:] = first, second
        assert np.signbit(device.run(top, x)) == np.signbit(first)


def test_a_loop_that_remembers_only_the_place_of_its_best_element(device):
    def f(x):
        best = 0
        for i in range(1, len(x)):
            if abs(x[i]) > abs(x[best]):
                best = i
        return best

    x = whole(LONG)
    assert_like_cpython(device, f, "TW", [x], [with_nans(x, 0)], [with_nans(x, 1)], [x[:1]], [x[:0]])


def test_a_loop_that_breaks_has_no_effect_past_that_element(device):
    def f(x, out):
        total = np.int32(0)
        for i in range(len(x)):
            if x[i] == 0:
                break
            total += x[i]
            out[i] = 2 * x[i]
        else:
            total = -total
        return total

    none = whole(LONG, dtype=np.int32, low=1)
    inputs = [none, none[:0], *(none * (np.arange(LONG) % period != period - 1) for period in (1, 9000, LONG))]
    assert_like_cpython(device, f, "TWTW", *([x, np.zeros(LONG, np.int32)] for x in inputs))


def test_a_search_raises_only_for_the_elements_that_it_reaches(device):
    def f(x, places):
        for i in range(len(places)):
            if x[places[i]] > 0:
                return i
        return -1

    x, places = np.float32([0, 1]), np.zeros(LONG, np.int32)
    places[20_000], places[30_000] = 1, 2**30
    kernel = spvbin.kernel(f)
    with becoming("TWG"):
        assert device.run(kernel, x, places) == 20_000
    with pytest.raises(IndexError):
        device.run(kernel, 0 * x, places)


def test_a_search_of_a_matrix(device):
    def f(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                if a[i, j] > 9:
                    return i, j
        return -1, -1

    nothing, found = whole(260, 300), whole(260, 300)
    found[200, 299] = found[201, 0] = 10
    assert_like_cpython(device, f, "TW", [nothing], [found], [nothing + 20])


def test_any_and_all(device):
    x = whole(LONG)
    assert_like_cpython(device, lambda x: any(x > 9) or all(x), "TWTW", [x], [x + 1], [x - 10], [x[:0]])


def running_total_in_place(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


def exclusive_and_backwards(x):
    total = np.int32(5)
    for i in reversed(range(len(x))):
        x[i], total = total, total ^ x[i]
    return total


def compacted(x):
    kept, count = np.zeros_like(x), 0
    for element in x:
        if element > 0:
            kept[count] = element
            count += 1
    return kept, count


@pytest.mark.parametrize(
    ("function", "steps"), [(running_total_in_place, "TWT"), (exclusive_and_backwards, "TWT"), (compacted, "TWGT")]
)
def test_scans_of_a_whole_array(device, function, steps):
    assert_like_cpython(device, function, steps, *([whole(n, dtype=np.int32)] for n in (LONG, 4096, 3, 0)))


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint64, np.float16])
def test_numpy_reductions_of_each_dtype(device, dtype):
    x = whole(LONG, dtype=dtype)
    x[20_000:20_002] = np.array([-100, 100]).astype(dtype)
    assert_like_cpython(device, lambda x: (x.max(), x.min(), x.any()), "TW", [x])


def test_a_middle_axis_with_few_results_is_split(device):
    a = whole(3, 6001, 5)
    a[1, 77, 2] = np.nan
    assert_like_cpython(device, lambda a: np.max(a, axis=1), "GT", [a])


def test_few_planes_of_short_rows_are_split_into_their_rows(device):
    def plane_sums(x):
        return x.sum(axis=(1, 2))

    assert_like_cpython(device, plane_sums, "TT", [whole(600, 33, 40)])


@pytest.mark.parametrize("length", [17, 20, 31])
def test_short_rows_are_shared_if_they_are_written(device, length):
    def centred(x, y):
        for i in range(len(x)):
            total = np.float32(0)
            for j in range(x.shape[1]):
                total += x[i, j]
            for j in range(x.shape[1]):
                y[i, j] = x[i, j] - total

    assert_like_cpython(device, centred, "T", [whole(4001, length), whole(4001, length)])


def test_the_loops_of_a_triangle_are_shared(device):
    def spread(points, out):
        for i in range(len(points)):
            for j in range(i):
                out[i] += abs(points[i, 0] - points[j, 1])

    assert_like_cpython(device, spread, "T", [whole(300, 2), whole(300)], [whole(1, 2), whole(1)])


def test_a_long_product_of_middling_width_is_split(device):
    def gradient(x, y):
        return x.T @ y

    assert_like_cpython(device, gradient, "GG", [whole(2050, 520), whole(2050, 510)])


def test_a_sum_into_an_element_beside_those_that_it_reads(device):
    def solve(lower, x):
        for i in range(len(x)):
            for j in range(i):
                x[i] -= lower[i, j] * x[j]

    assert_like_cpython(device, solve, "((W)|(TW))", [whole(150, 150, dtype=np.int32), whole(150, dtype=np.int32)])


def test_a_rounded_sum_is_the_same_on_every_grid(device):
    x = np.random.default_rng(0).random(LONG, np.float32)
    total = spvbin.kernel(lambda x: x.sum())
    with becoming("TW"):
        results = {device.run(total, x, groups=groups) for groups in (None, 1, 3, (2, 2, 2))}
    assert len(results) == 1
    assert results.pop() == pytest.approx(x.sum(dtype=np.float64), rel=1e-6)


def test_strict_floats_and_running_float_totals_keep_their_order(device):
    def total(x):
        result = np.float32(0)
        for element in x:
            result += element
        return result

    for function, strict_float in (total, True), (running_total_in_place, False):
        x = np.random.default_rng(0).random(LONG, np.float32)
        with pytest.warns(spvbin.SpvbinWarning, match="one invocation runs it"):
            assert_like_cpython(device, function, "I", [x], strict_float=strict_float)


def test_a_loop_with_more_iterations_than_an_index_holds_is_not_cut_into_chunks():
    def f(first: int, end: int) -> np.int32:
        total = np.int32(0)
        for i in range(first, end):
            total += np.int32(i & 1)
        return total

    with becoming("W"), pytest.warns(spvbin.SpvbinWarning):
        spvbin.kernel(f).module(-(2**30) - 8, 2**30 + 8)


def test_a_wide_nest_is_not_fused_with_a_tall_one(device):
    wide, tall = whole(2, 3000), whole(3000, 2)
    assert_like_cpython(device, lambda a, b: (a * 2, b + 1), "GG", [wide, tall])

"""What is spread and what is not. The kernels are Python functions, so that each is its own reference."""

import numpy as np
import pytest

import spvbin
from tests.compiler.loops.harness import assert_runs_like, assert_simulates_like, numbers, outcome

CASES = []
GRID, WORKGROUP, INVOCATION = "grid", "one workgroup", "one invocation"


def runs_on(expected, *arguments):
    def register(function):
        given = [numbers(*shape) if isinstance(shape, tuple) else shape for shape in arguments]
        CASES.append(pytest.param(function, given, expected, id=function.__name__))
        return function

    return register


@runs_on(GRID, (9, 13), (13, 22), (9, 22))
def sequential_loop_between_parallel_ones(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@runs_on(GRID, (9, 13))
def parallel_loop_inside_a_sequential_one(a):
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] += a[i - 1, j]


@runs_on(GRID, (150,), (150,), (150,), 12)
def matrices_in_flat_arrays(a, b, c, n):
    for i in range(n):
        for j in range(n):
            for k in range(n):
                c[i * n + j] += a[i * n + k] * b[k * n + j]


@runs_on(GRID, (60,), 3, 4, 5)
def volume_in_a_flat_array(a, n, m, k):
    for x in range(n):
        for y in range(m):
            for z in range(k):
                a[(x * m + y) * k + z] += 1


@runs_on(WORKGROUP, (60,), 6)
def flat_rows_that_overlap(a, n):
    for i in range(n):
        for j in range(n + 1):
            a[i * n + j] = a[i * n + j] * 2 + i


@runs_on(GRID, (7, 9))
def matrix_by_a_flat_index(a):
    for i in range(a.shape[0] * a.shape[1]):
        a[i // a.shape[1], i % a.shape[1]] += i


@runs_on(GRID, (14, 14))
def transpose_in_place(a):
    for i in range(len(a)):
        for j in range(i + 1, len(a)):
            a[i, j], a[j, i] = a[j, i], a[i, j]


@runs_on(WORKGROUP, (14, 14))
def transpose_onto_itself(a):
    for i in range(len(a)):
        for j in range(len(a)):
            a[i, j] = a[j, i] + 1


@runs_on(GRID, (33,))
def reverse_in_place(a):
    for i in range(len(a) // 2):
        a[i], a[len(a) - 1 - i] = a[len(a) - 1 - i], a[i]


@runs_on(GRID, (50,))
def even_elements_from_odd_ones(a):
    for i in range(23):
        a[2 * i] = a[2 * i + 3]


@runs_on(GRID, (50,))
def one_half_from_the_other(a):
    for i in range(25):
        a[i] = a[i + 25]


@runs_on(INVOCATION, (50,))
def halves_that_share_an_element(a):
    for i in range(25):
        a[i + 24] = a[i] + 1


@runs_on(INVOCATION, (50,), 3)
def shift_by_an_argument(a, k):
    for i in range(40):
        a[i + k] = a[i]


@runs_on(INVOCATION, (50,), 0)
def stride_that_may_be_zero(a, k):
    for i in range(40):
        a[i * k] += i


@runs_on(INVOCATION, (70,), (19,))
def index_from_data(a, bins):
    for i in range(len(a)):
        bins[a[i] + 9] = i


@runs_on(INVOCATION, (64,))
def index_that_wraps_around(a):
    for i in range(200):
        a[(i * 48) & 63] += i


@runs_on(GRID, (19, 21), (19, 21))
def tiled_by_hand(a, b):
    for i0 in range(0, a.shape[0], 8):
        for j0 in range(0, a.shape[1], 8):
            for i in range(i0, min(i0 + 8, a.shape[0])):
                for j in range(j0, min(j0 + 8, a.shape[1])):
                    b[i, j] += a[i, j]


@runs_on(GRID, (19, 24), (19, 24))
def window_with_clamped_edges(a, b):
    h, w = a.shape
    for i in range(h):
        for j in range(w):
            for di in range(-1, 2):
                for dj in range(-1, 2):
                    b[i, j] += a[min(max(i + di, 0), h - 1), min(max(j + dj, 0), w - 1)]


@runs_on(GRID, (19, 24), (19, 24))
def stencil_with_a_border(a, b):
    h, w = a.shape
    for i in range(h):
        for j in range(w):
            if i == 0 or j == 0 or i == h - 1 or j == w - 1:
                b[i, j] = 0
            else:
                b[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]


@runs_on(GRID, (50,), (50,))
def branch_on_data(a, b):
    for i in range(len(a)):
        if a[i] > 0:
            b[i] = a[i]
        else:
            b[i] = -1


@runs_on(GRID, (50,), (50,))
def ends_written_beside_the_loop(a, b):
    b[0] = 7
    for i in range(1, len(a) - 1):
        b[i] = a[i + 1] - a[i - 1]
    b[len(a) - 1] = 8


@runs_on(GRID, (50,), (50,), (50,))
def nests_fused_with_a_shift(a, b, c):
    for i in range(50):
        b[i] = a[i] * 2
    for i in range(47):
        c[i] = b[i + 3]


@runs_on(GRID, (9, 13), (9, 13), (13, 9))
def nests_fused_across_a_transpose(a, b, c):
    for i in range(9):
        for j in range(13):
            b[i, j] = a[i, j] * 2
    for j in range(13):
        for i in range(9):
            c[j, i] = b[i, j]


@runs_on(GRID, (70,), (9,))
def nests_of_different_lengths(a, b):
    for i in range(len(a)):
        a[i] += 1
    for i in range(len(b)):
        b[i] += 2


@runs_on(WORKGROUP, (50,), (50,))
def nests_that_need_a_barrier(a, b):
    for _ in range(3):
        for i in range(1, len(a) - 1):
            b[i] = a[i - 1] + a[i + 1]
        for i in range(1, len(a) - 1):
            a[i] = b[i]


@runs_on(WORKGROUP, (50, 3), (50, 3))
def few_channels_inside_wide_phases(a, b):
    for _ in range(2):
        for i in range(1, len(a)):
            for channel in range(3):
                b[i, channel] = a[i - 1, channel]
        for i in range(1, len(a)):
            for channel in range(3):
                a[i, channel] += b[i, channel]


@runs_on(WORKGROUP, (50,))
def load_before_the_loop(a):
    first = a[0]
    for i in range(len(a)):
        a[i] -= first


@runs_on(WORKGROUP, (50,), (1,))
def load_after_the_loop(a, b):
    for i in range(len(a)):
        a[i] += 1
    b[0] = a[0] + a[49]


@runs_on(WORKGROUP, (500,))
def sum_needed_by_a_later_loop(a):
    total = np.int32(0)
    for i in range(len(a)):
        if a[i] > 0:
            total += a[i]
    for i in range(len(a)):
        a[i] -= total


@runs_on(WORKGROUP, (9, 40), (1,))
def sum_through_memory(a, total):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total[0] += a[i, j]


@runs_on(WORKGROUP, (50,))
def running_sum(a):
    total = np.int32(0)
    for i in range(len(a)):
        total += a[i]
        a[i] = total


@runs_on(WORKGROUP, (50,), (50,))
def scan_whose_total_is_shared(a, b):
    total = np.int32(0)
    for i in range(len(a)):
        total += a[i]
        a[i] = total
    for i in range(len(a)):
        b[i] = a[len(a) - 1 - i] - total


@runs_on(GRID, (70,))
def private_memory_inside_the_loop(a):
    for i in range(len(a)):
        scratch = np.zeros(4, np.int32)
        scratch[a[i] & 3] = i
        a[i] = scratch[1] - scratch[2]


@runs_on(GRID, (70,))
def private_memory_that_each_iteration_overwrites(a):
    scratch = np.zeros(20, np.int32)
    for i in range(len(a)):
        for k in range(20):
            scratch[k] = a[i] * k
        a[i] = scratch[i & 15]


@runs_on(GRID, (70,))
def private_memory_that_each_iteration_adds_up_from_zero(a):
    sums = np.empty(20, np.int32)
    for i in range(len(a)):
        for k in range(20):
            sums[k] = 0
            for j in range(9):
                sums[k] += a[i] * j + k
        a[i] = sums[i & 15]


@runs_on(INVOCATION, (70,))
def private_memory_that_is_read_ahead_of_its_fill(a):
    sums = np.zeros(12, np.int32)
    for i in range(len(a)):
        for k in range(12):
            sums[k] = a[i]
            sums[k] += sums[11 - k]
        a[i] = sums[i & 7]


@runs_on(INVOCATION, (70,))
def private_memory_that_is_read_before_its_fill(a):
    sums = np.zeros(12, np.int32)
    for i in range(len(a)):
        for k in range(12):
            sums[k] += a[i]
        a[i] = sums[i & 7]


@runs_on(INVOCATION, (70,))
def private_memory_that_is_only_partly_overwritten(a):
    scratch = np.zeros(12, np.int32)
    for i in range(len(a)):
        for k in range(11):
            scratch[k] = a[i] * k
        a[i] = scratch[11]
        scratch[11] = scratch[i & 7]


@runs_on(GRID, (70,))
def private_table_before_the_loop(a):
    table = np.zeros(32, np.int32)
    for i in range(32):
        table[i] = i * i
    for i in range(len(a)):
        a[i] += table[i % 32]


@runs_on(INVOCATION, (70,))
def private_memory_between_iterations(a):
    history = np.zeros(4, np.int32)
    for i in range(len(a)):
        history[i & 3], a[i] = a[i], history[i & 3]


@runs_on(GRID, (9, 0), (9,), (9,))
def accumulator_of_a_loop_that_never_runs(a, sums, counts):
    for i in range(len(counts)):
        counts[i] = 1
        for j in range(a.shape[1]):
            sums[i + 1000] += a[i, j]


@pytest.mark.parametrize(("function", "arguments", "expected"), CASES)
def test_work_is_spread_as_far_as_its_dependences_allow(device, function, arguments, expected):
    text = spvbin.kernel(function).mlir(*arguments)
    assert outcome(text) == expected
    assert_simulates_like(text, function, arguments)
    assert_runs_like(device, text, function, arguments)

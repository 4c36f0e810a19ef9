"""Which dispatches a function becomes. The kernels are Python functions, so that each is its own reference."""

import re

import numpy as np
import pytest

import spvbin
from spvbin.compiler import driver
from spvbin.errors import Source
from tests.compiler.loops.harness import assert_runs_like, function, numbers, transformed

pytestmark = pytest.mark.filterwarnings("error::spvbin.SpvbinWarning")

CASES = []


def becomes(expected, *arguments):
    """`expected` has a `G` for a dispatch on the grid, `W` for one workgroup and `I` for one invocation.

    A loop of steps is in brackets, one that ends on data in braces, and the host's branches are in parentheses.
    """

    def register(function):
        given = [numbers(*shape) if isinstance(shape, tuple) else shape for shape in arguments]
        CASES.append(pytest.param(function, given, expected, id=function.__name__))
        return function

    return register


def plan(text, **options):
    def spelled(op):
        if op.name == "gpu.launch":
            return {"one workgroup": "W", "one invocation": "I"}.get(op["spvbin.note"].partition(";")[0], "G")
        inside = "|".join(filter(None, ("".join(map(spelled, block.operations)) for block in op.blocks)))
        left, right = {"scf.for": "[]", "scf.while": "{}", "scf.if": "()"}.get(op.name, ("", ""))
        return f"{left}{inside}{right}" if inside else ""

    found = {}
    driver.transform(driver.read(Source("kernel.mlir", text)), driver.Options(after_pass=found.__setitem__, **options))
    return spelled(found["schedule"])


@becomes("G", (70, 70), (70, 70))
def nests_that_stay_at_their_point(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            b[i, j] = a[i, j] * 2
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            a[i, j] += b[i, j]


@becomes("GG", (9, 13), (13, 13), (9, 13), (9, 13))
def chained_products(x, w, h, out):
    for i in range(x.shape[0]):
        for j in range(w.shape[1]):
            for k in range(x.shape[1]):
                h[i, j] += x[i, k] * w[k, j]
    for i in range(x.shape[0]):
        for j in range(w.shape[1]):
            for k in range(w.shape[0]):
                out[i, j] += h[i, k] * w[k, j]


@becomes("GG", (9, 13), (13, 13), (9, 13))
def chained_products_in_one_loop(x, w, out):
    for i in range(x.shape[0]):
        h = np.empty(w.shape[1], np.int32)
        for j in range(w.shape[1]):
            total = np.int32(0)
            for k in range(x.shape[1]):
                total += x[i, k] * w[k, j]
            h[j] = total
        for j in range(w.shape[1]):
            for k in range(w.shape[1]):
                out[i, j] += h[k] * w[k, j]


@becomes("IG", (90,))
def a_scalar_that_the_nest_overwrites(a):
    first = a[0]
    for i in range(len(a)):
        a[i] -= first


@becomes("GG", (90,), (90,))
def a_statement_that_reads_an_earlier_iteration_of_another(a, b):
    for i in range(1, len(a)):
        a[i] = i * i
        b[i] = a[i - 1] + a[i]


@becomes("W", (64,), (64,))
def many_small_steps(a, b):
    for _ in range(1000):
        for i in range(1, 63):
            b[i] = a[i - 1] ^ a[i + 1]
        for i in range(1, 63):
            a[i] = b[i - 1] + b[i + 1]


for size in 64, 4200:

    @becomes("([W]|[(G|G)])", 3, (size,), (size,))
    def buffers_swapped_by_name(steps, u, v):
        for _ in range(steps):
            for i in range(1, len(u) - 1):
                v[i] = u[i - 1] + u[i + 1]
            u, v = v, u

    @becomes("(I{W}|I{GGI})", (size,), (size,))
    def steps_until_the_data_say_so(a, b):
        while a[1] < 100:
            for i in range(1, len(a) - 1):
                b[i] = max(a[i - 1], a[i + 1]) + 7
            for i in range(1, len(a) - 1):
                a[i] = b[i - 1] // 2 + abs(b[i + 1])


@becomes("([W]|[G])", (66, 66))
def pivots_that_are_skipped(d):
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                if i != k and j != k:
                    d[i, j] = min(d[i, j], d[i, k] ^ d[k, j])


@becomes("([I]|[WG])", (4200,))
def a_pivot_that_changes(a):
    for k in range(2000, 2003):
        for i in range(len(a)):
            a[i] = a[i] * 3 + a[k]


@becomes("([W]|[G])", (67, 67))
def elimination(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k] ^= a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j]


@becomes("IGG", (90,), (90,))
def a_branch_on_data(a, b):
    if a[0] < 100:
        for i in range(1, len(a)):
            b[i] = a[i - 1]
        for i in range(1, len(a)):
            a[i - 1] = b[i - 1] + 200


@becomes("GG", (20000,))
def a_large_temporary(a):
    reverse = np.empty(len(a), np.int32)
    for i in range(len(a)):
        reverse[i] = a[len(a) - 1 - i]
    for i in range(len(a)):
        a[i] += reverse[i]


@becomes("[GWG]", (66, 66))
def pivots_under_a_test(d):
    for k in range(66):
        for i in range(66):
            for j in range(66):
                if d[i, k] ^ d[k, j] < d[i, j]:
                    d[i, j] = d[i, k] ^ d[k, j]


@becomes("[[G]]", 2, (70, 70))
def red_and_black_sweeps(steps, a):
    for _ in range(steps):
        for colour in range(2):
            for i in range(1, 69):
                for j in range(1, 69):
                    if (i + j) % 2 == colour:
                        a[i, j] = a[i - 1, j] + a[i, j - 1] - a[i, j + 1] - a[i + 1, j]


@becomes("GG", (300, 300), (300,), (300,))
def row_sums_and_column_sums_in_one_nest(a, rows, columns):
    for i in range(300):
        for j in range(300):
            columns[j] += a[i, j]
            rows[i] += a[i, j]


@becomes("GWG", (5000,))
def reductions_of_the_same_data(a):
    low = a.min()
    a[:] = (a - low) * a.max()


@becomes("([W]|[(G|G)])", 3, (5000,), (5000,))
def swapped_buffers_around_a_temporary(steps, u, v):
    for _ in range(steps):
        flux = np.empty(len(u), np.int32)
        for i in range(1, len(u)):
            flux[i] = u[i] - u[i - 1]
        for i in range(1, len(u)):
            v[i] = flux[i] * 3
        u, v = v, u


@becomes("(I{W}|I{GGGI})", (5000,), (5000,), (3,))
def a_fill_that_ends_the_last_round(a, b, rounds):
    done = 0
    while done < abs(rounds[0]) % 3 + 1:
        for i in range(len(a)):
            b[i] = a[len(a) - 1 - i] + 1
        for i in range(len(a)):
            a[i] = b[len(a) - 1 - i]
        for i in range(len(b)):
            b[i] = 7
        done += 1


@pytest.mark.parametrize(("function", "arguments", "expected"), CASES)
def test_a_function_becomes_the_steps_that_it_needs(device, function, arguments, expected):
    text = spvbin.kernel(function).mlir(*arguments)
    assert plan(text) == expected
    assert_runs_like(device, text, function, arguments, [None, (3, 2, 1)])


def test_a_while_loop_under_a_test_of_data_may_make_no_round(device):
    def f(a, b, settings):
        if settings[0]:
            done = 0
            while done < settings[1]:
                for i in range(len(a)):
                    b[i] = a[len(a) - 1 - i] + 1
                for i in range(len(a)):
                    a[i] = b[i]
                done += 1

    text = spvbin.kernel(f).mlir(numbers(5000), numbers(5000), numbers(2))
    assert "{GGI}" in plan(text)
    for settings in (1, 0), (0, 2), (1, 2):
        assert_runs_like(device, text, f, [numbers(5000), numbers(5000), np.int32(settings)], [None])


def test_a_global_in_workgroup_memory_outlasts_its_nest(device):
    table, row = "memref<99xi32, 3>", "memref<?xi32>"
    body = f"""%g = memref.get_global @g : {table}  %n = memref.dim %a, %c0 : {row}
        scf.for %i = %c0 to %c99 step %c1 {{ %v = memref.load %a[%i] : {row}  memref.store %v, %g[%i] : {table} }}
        scf.for %i = %c0 to %n step %c1 {{ %j = arith.remui %i, %c99 : index
            %v = memref.load %g[%j] : {table}  memref.store %v, %a[%i] : {row} }}"""
    text = f'memref.global "private" @g : {table} = uninitialized\n' + function(f"%a: {row}", body)
    assert_runs_like(device, text, lambda a: np.copyto(a, np.tile(a[:99], 9)), [numbers(9 * 99)])


def test_one_dispatch_is_right_on_any_grid(device):
    arguments = [numbers(*shape) for shape in [(9, 13), (13, 13), (9, 13), (9, 13)]]
    text = spvbin.kernel(chained_products).mlir(*arguments)
    assert plan(text, one_dispatch=True) == "G"
    assert_runs_like(device, text, chained_products, arguments, one_dispatch=True)


def test_a_fused_temporary_takes_no_memory(device):
    def f(a, b):
        twice = np.empty(a.shape, np.int32)
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                twice[i, j] = 2 * a[i, j]
        for _ in range(20):
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    twice[i, j] += a[i, j]
                    b[i, j] ^= twice[i, j]

    text = spvbin.kernel(f).mlir(*(arguments := [numbers(9, 13), numbers(9, 13)]))
    assert "memref.alloc" not in transformed(text)[0]
    assert_runs_like(device, text, f, arguments)


def test_a_row_of_any_length_gets_a_place_for_each_point(device):
    def f(a):
        for i in range(len(a)):
            row = np.empty(i + 1, np.int32)
            row[0] = 1
            for j in range(i):
                row[j + 1] = row[j] * a[i, j] + row[j // 2]
            a[i, 0] = row[i]

    text = spvbin.kernel(f).mlir(a := numbers(40, 40))
    assert plan(text) == "G"
    assert_runs_like(device, text, f, [a])


def test_vectors_may_use_a_temporary_whose_size_is_only_bounded(device):
    row, table = "memref<?xi32>", "memref<2x?xi32>"
    body = f"""%n = memref.dim %a, %c0 : {row}  %pad = arith.constant 1 : i32
        scf.for %i = %c1 to %n step %c1 {{ %last = arith.subi %i, %c1 : index  %t = memref.alloc(%i) : {table}
            scf.for %j = %c0 to %i step %c1 {{
                %v = memref.load %a[%j] : {row}  memref.store %v, %t[%c1, %j] : {table} }}
            %lanes = vector.transfer_read %t[%c1, %c0], %pad : {table}, vector<4xi32>
            %sum = vector.reduction <add>, %lanes : vector<4xi32> into i32
            memref.store %sum, %a[%i] : {row} }}"""

    def reference(a):
        for i in range(1, len(a)):
            a[i] = a[: min(i, 4)].sum() + max(4 - i, 0)

    assert_runs_like(device, function(f"%a: {row}", body), reference, [numbers(30)], [None])


def test_a_size_that_depends_on_data_is_refused_at_its_line():
    body = """%n = memref.load %a[%c0] : memref<?xindex>
        %t = memref.alloc(%n) : memref<?xindex>
        scf.for %i = %c1 to %n step %c1 { %j = arith.subi %i, %c1 : index
            %v = memref.load %t[%j] : memref<?xindex> %w = arith.addi %v, %i : index
            memref.store %w, %t[%i] : memref<?xindex> memref.store %w, %a[%i] : memref<?xindex> }"""
    with pytest.raises(spvbin.SourceError, match=r":3:\d+: error: this size depends on data"):
        spvbin.compile(function("%a: memref<?xindex>", body))


def test_many_small_steps_go_in_batches(device):
    def f(steps, a):
        for t in range(steps):
            for i in range(1, 31):
                a[1, i] = a[0, i - 1] ^ a[0, i + 1] + np.int32(t)
            for i in range(1, 31):
                a[0, i] = a[1, i - 1] - a[1, i + 1]

    text = spvbin.kernel(f).mlir(1, numbers(2, 32))
    assert plan(text) == "[W]"
    for steps in 0, 256, 700:
        assert_runs_like(device, text, f, [steps, numbers(2, 32)], [None])


def test_a_reused_temporary_stays_one_if_its_copies_would_not_fit():
    @spvbin.kernel
    def reuse(x, y):
        sums = np.empty(65536, np.float32)
        for i in range(65536):
            for j in range(65536):
                sums[j] = 0
                for k in range(40):
                    sums[j] += x[i] * x[j] * x[k]
            for j in range(65536):
                y[i] += sums[j] * sums[65535 - j]

    assert "sums: f32[65536]" in reuse.explain(*numbers(2, 65536, dtype=np.float32))


def test_a_large_temporary_is_not_copied_for_an_unknown_number_of_iterations():
    @spvbin.kernel
    def reuse(x, y):
        sums = np.empty(8192, np.float32)
        for i in range(len(x)):
            for j in range(8192):
                sums[j] = x[i]
                sums[j] += j
            y[i] = sums[7] + sums[8000]

    assert "sums: f32[8192]" in reuse.explain(*numbers(2, 70_000, dtype=np.float32))


def test_a_parallel_loop_always_gets_copies_of_a_reused_temporary(device):
    @spvbin.kernel
    def reuse(x, y):
        sums = np.empty(5000, np.float32)
        for i in spvbin.prange(len(x)):
            for j in range(5000):
                sums[j] = x[i]
                sums[j] += j
            y[i] = sums[7] + sums[int(x[i])]

    x, y = np.arange(300, dtype=np.float32), np.zeros(300, np.float32)
    device.run(reuse, x, y)
    np.testing.assert_array_equal(y, 3 * x + 7)


def test_the_scratch_buffer_does_not_grow_with_the_steps():
    @spvbin.kernel
    def descend(steps, x, w):
        for _ in range(steps):
            gradient = np.zeros(32, np.int32)
            for i in range(len(x)):
                error = np.int32(0)
                for j in range(32):
                    error += x[i, j] * w[j]
                for j in range(32):
                    gradient[j] += error * x[i, j]
            w -= gradient

    sizes = (re.search(r"scratch: (\d+) ", descend.explain(n, numbers(4096, 32), numbers(32)))[1] for n in (3, 30000))
    assert len(set(sizes)) == 1


def warning_of(kernel, *arguments):
    with pytest.warns(spvbin.SpvbinWarning) as caught:
        steps = plan(spvbin.kernel(kernel).mlir(*arguments))
    (warning,) = caught
    return steps, re.sub(r" at line \d+", "", str(warning.message).splitlines()[0].partition("warning: ")[2])


def test_long_serial_work_goes_in_steps_and_the_warning_looks_past_the_time_loop():
    def sweeps(steps, a):
        for _ in range(steps):
            for i in range(1, 9000):
                a[i] = a[i] * a[i - 1] + 1

    assert warning_of(sweeps, 3, numbers(9000)) == (
        "[I]",
        "the loop over %i is not spread over the grid: the load from %a and the store to %a may touch the same "
        "element; one invocation runs it",
    )


def test_the_warning_blames_the_access_and_not_the_accumulator_beside_it():
    def chase(a, b):
        total = np.int32(0)
        for i in range(len(a)):
            total += a[i]
            b[a[i] & 7] = b[i & 7] * 3
        a[0] = total

    assert "the load from %b and the store to %b" in warning_of(chase, numbers(99), numbers(8))[1]

"""Updates at places that the data chooses."""

import numpy as np
import pytest

import spvbin
from spvbin import gpu
from spvbin.compiler.passes.schedule import tables
from tests.compiler.reductions.harness import LONG, assert_like_cpython, becoming, whole

pytestmark = pytest.mark.filterwarnings("error::spvbin.SpvbinWarning")


def weighted(places, weights, sums):
    for i in range(len(places)):
        sums[places[i]] += weights[i]


def arguments(dtype, bins, length=LONG):
    return [whole(length, dtype=np.int32, low=-bins, high=bins), whole(length, dtype=dtype), whole(bins, dtype=dtype)]


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_tables_that_fit_workgroup_memory_and_tables_that_do_not(device, dtype):
    bins = tables._DYNAMIC_BYTES // np.dtype(dtype).itemsize
    calls = [arguments(dtype, *sizes) for sizes in ([50], [1], [bins], [bins + 1], [50, 3], [50, 0])]
    assert_like_cpython(device, weighted, "Tt", *calls)


def test_a_build_for_any_device_adds_floats_without_their_atomics(device):
    given, expected = arguments(np.float32, 7), arguments(np.float32, 7)
    weighted(*expected)
    module = spvbin.kernel(weighted).module(*given)
    assert "AtomicFloat32AddEXT" not in spvbin.disassemble(module)
    device.run(module, *given, groups=40)
    np.testing.assert_array_equal(given[-1], expected[-1])


def test_a_bad_place_is_raised(device):
    places, weights, sums = arguments(np.int32, 50)
    places[30_000] = 50
    with pytest.raises(IndexError, match="index 50 is out of bounds"):
        device.run(spvbin.kernel(weighted), places, weights, sums)


def test_rows_extremes_and_a_total_in_one_loop(device):
    def f(labels, points, sums, largest):
        total = np.float32(0)
        for i in range(len(points)):
            for axis in range(3):
                sums[labels[i], axis] += points[i, axis]
            largest[labels[i]] = np.maximum(largest[labels[i]], points[i, 0])
            total += points[i, 1]
        return total

    given = [whole(LONG, dtype=np.uint8, low=0), whole(LONG, 3), whole(10, 3), whole(10)]
    assert_like_cpython(device, f, "TtI", given)


def test_atomic_float_sums_at_one_place_become_a_tree(device):
    def f(x, total):
        for element in x:
            gpu.atomic_add(total, 0, element)

    assert_like_cpython(device, f, "TW", [whole(LONG), whole(1)], [whole(0), whole(1)])


def multiplied(places, weights, products):
    for i in range(len(places)):
        products[places[i]] *= weights[i]


@pytest.mark.parametrize(("function", "strict_float"), [(weighted, True), (multiplied, False)])
def test_only_a_float_sum_may_lose_its_order(device, function, strict_float):
    places, weights, table = arguments(np.float32, 50)
    with pytest.warns(spvbin.SpvbinWarning, match="may touch the same element"):
        assert_like_cpython(device, function, "I", [places, 1 + weights / 77, table], strict_float=strict_float)


def test_a_device_without_wide_atomics_counts_in_order(device, monkeypatch):
    monkeypatch.setattr(device, "_profile", device._profile._replace(missing_types=frozenset({"Int64Atomics"})))
    with becoming("I"), pytest.warns(spvbin.SpvbinWarning):
        device.run(spvbin.kernel(weighted), *arguments(np.int64, 50))


def test_rows_are_added_at_checked_places(device):
    def f(places, rows, sums):
        for i in range(len(places)):
            sums[places[i]] += rows[i]

    assert_like_cpython(device, f, "Gt", [whole(3000, dtype=np.int32, low=-7, high=7), whole(3000, 5), whole(7, 5)])


@pytest.mark.parametrize(("width", "steps"), [(7, "Gt"), (32, "G")])
def test_rows_go_straight_to_a_large_table(device, width, steps):
    def f(places, rows, sums):
        for i in range(len(places)):
            sums[places[i]] += rows[i]

    rows, sums = whole(10_001, width, dtype=np.int32), whole(100, width, dtype=np.int32)
    given = [whole(10_001, dtype=np.int32, low=0, high=100), rows, sums]
    assert_like_cpython(device, f, steps, given)
    assert "a tile of 1x1" in spvbin.kernel(f).explain(*given)

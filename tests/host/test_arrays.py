"""Device arrays, and other libraries' arrays as arguments, held to NumPy."""

import array
import copy
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import spvbin
from spvbin import SpvbinError
from spvbin.host.device.transfers import CHUNK_BYTES
from tests.host.shaders import axpy

NUMBERS = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
TILED = "memref<2x3x4xi16, affine_map<(i, j, k) -> (i, k floordiv 2, j, k mod 2)>>"


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge])
def test_comparisons_go_by_value(device, compare):
    resident = device.array(NUMBERS)
    assert compare(resident[0, 1, 1], 5) is compare(NUMBERS[0, 1, 1], 5)
    assert_array_equal(compare(7, resident), compare(7, NUMBERS), strict=True)
    assert_array_equal(compare(resident, resident[::-1]), compare(NUMBERS, NUMBERS[::-1]), strict=True)


def test_conversions_go_by_value(device):
    flags, real = device.array([0, 2]), device.array(2.75)
    assert [bool(flag) for flag in flags] == [False, True] and not flags[:1] and 2 in flags
    assert (int(real), float(real), f"{real:.1f}", "abc"[flags[1]], flags.tolist()) == (2, 2.75, "2.8", "c", [0, 2])
    with pytest.raises(ValueError, match="ambiguous"):
        bool(flags)
    with pytest.raises(TypeError):
        list(real)


@pytest.mark.parametrize("type", [None, TILED])
def test_item_and_sizes_are_numpys(device, type):
    resident = device.array(NUMBERS, type=type)
    for index in (17,), (-1,), (1, 0, 2), ((1, -1, 2),):
        assert resident.item(*index) == NUMBERS.item(*index)
    assert (len(resident), resident.size, resident.nbytes, device.array([[3.5]]).item()) == (2, 24, 48, 3.5)
    with pytest.raises(ValueError):
        resident.item()
    with pytest.raises(IndexError):
        resident.item(24)


@pytest.mark.parametrize("view", [np.s_[...], np.s_[1], np.s_[:, 1:], np.s_[::-1, :, ::-2], np.s_[:0]])
def test_reshape_is_a_view_and_copy_is_not_exactly_as_in_numpy(device, view):
    for derive in lambda a: a.reshape(-1), lambda a: a.reshape((1, *a.shape)), lambda a: a.T.copy(), copy.copy:
        actual, expected = device.array(NUMBERS), NUMBERS.copy()
        ours, theirs = derive(actual[view]), derive(expected[view])
        assert_array_equal(ours.numpy(), theirs, strict=True)
        ours[...] = theirs[...] = -1
        assert_array_equal(actual.numpy(), expected)
    assert device.array(NUMBERS, type=TILED).reshape(6, 4).tolist() == NUMBERS.reshape(6, 4).tolist()


@pytest.mark.parametrize(
    ("shape", "dtype"), [(5, np.uint8), ((2, 3), "f4"), ((), bool), ([0, 2], float), (2, "i2, f4")]
)
def test_zeros_and_empty_take_what_numpys_take(device, shape, dtype):
    device.array(np.full(64, -1))  # Memory that the driver may hand out again.
    expected, empty = np.zeros(shape, dtype), device.empty(shape, dtype)
    assert_array_equal(device.zeros(shape, dtype).numpy(), expected, strict=True)
    assert (empty.shape, empty.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize(("shape", "dtype"), [(-1, float), (1.5, float), (1, "real"), (1, object), (2**50, np.int8)])
def test_an_impossible_array_is_refused(device, shape, dtype):
    with pytest.raises(SpvbinError):
        device.empty(shape, dtype)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-2]])
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("size", [9, CHUNK_BYTES * 5 // 8 + 6])
def test_arrays_of_any_size_stride_and_byte_order_travel_whole(device, view, dtype, size):
    @spvbin.kernel
    def add(x, y):
        for i in range(len(x)):
            y[i] += x[i]

    x, y = np.arange(size, dtype=dtype), np.ones(size, dtype)
    expected = y.copy()
    expected[view] += x[view]
    device.run(add, x[view], y[view])
    assert_array_equal(y, expected, strict=True)
    resident = device.array(x)
    resident[view] = x[view] = y[view]
    assert np.array_equal(resident.numpy(), x) and np.array_equal(resident[view].numpy(), y[view])


class Wrapper:
    def __init__(self, values):
        self.values = np.float32(values)

    def __iter__(self):
        return iter(self.values)


class Tensor(Wrapper):
    def __array__(self, dtype=None):  # As PyTorch's, it knows nothing of `copy`.
        return self.values[...]


class Described(Wrapper):
    __array_interface__ = property(lambda self: self.values.__array_interface__)


class Packed(Wrapper):
    __dlpack__ = property(lambda self: self.values.__dlpack__)
    __dlpack_device__ = property(lambda self: self.values.__dlpack_device__)


class Copying(Wrapper):
    def __array__(self, dtype=None, copy=None):
        return self.values.copy()


class Elsewhere(Wrapper):
    def __array__(self, dtype=None):
        raise TypeError("it is on a GPU")


@spvbin.kernel
def saxpy(a, x, y):
    for i in range(len(x)):
        y[i] += a * x[i]


def buffer(values):
    return array.array("f", values)


@pytest.mark.parametrize("make", [Tensor, Described, Packed, buffer, lambda values: memoryview(buffer(values))])
def test_whatever_numpy_can_view_is_updated_in_place(device, make):
    x, y = make([1, 2]), make([10, 20])
    device.run(saxpy, 2.0, x, y)
    device.run(saxpy, 1.0, y, y)
    device.run(axpy(), 1, x, y)
    device.run(axpy(), bindings={1: x, 2: y}, push={"a": 1, "n": 2}, groups=1)
    assert list(y) == device.array(y).tolist() == [26, 52]
    assert "memref<?xf32>" in saxpy.mlir(2.0, x, y)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Copying, "`y` is written, but the array is read-only"),
        (Elsewhere, r"`y`.* is a Elsewhere that NumPy cannot view: it is on a GPU"),
        (lambda values: np.ma.masked_equal(np.float32(values), 1), r"`y`.* is a masked array"),
    ],
)
def test_an_array_that_would_lose_a_write_or_a_mask_is_refused(device, make, message):
    for module in saxpy, axpy():
        with pytest.raises(SpvbinError, match=message):
            device.run(module, 2.0, Copying([1]), make([1]))

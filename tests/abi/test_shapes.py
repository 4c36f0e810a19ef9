import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spvbin import SpvbinError
from spvbin.abi.shapes import delinearize, element_offsets, shape_ratio, slice_sizes, slice_strides


@pytest.mark.parametrize(
    ("shape", "sub_shape", "ratio"),
    [
        ((3, 4, 5, 8), (2, 5, 2), (3, 2, 1, 4)),
        ((4, 8), (4, 8), (1, 1)),
        ((4, 8), (), (4, 8)),
        ((), (), ()),
        ((3, 8), (4, 4), None),
        ((8, 6), (4,), None),
        ((8,), (1, 4), None),
    ],
)
def test_a_ratio_aligns_at_the_trailing_dimensions(shape, sub_shape, ratio):
    assert shape_ratio(shape, sub_shape) == ratio


@given(st.lists(st.tuples(st.integers(1, 7), st.integers(1, 5)), min_size=1, max_size=3))
def test_slices_are_those_of_numpy_in_row_major_order(dimensions):
    shape, sub_shape = zip(*dimensions, strict=True)
    strides = slice_strides(shape, sub_shape)
    corners = np.empty(shape)[tuple(slice(None, None, step) for step in sub_shape)]

    for number, expected in enumerate(np.ndindex(corners.shape)):
        assert delinearize(number, strides) == expected
        offsets = element_offsets(sub_shape, expected)
        assert offsets == tuple(np.multiply(expected, sub_shape))
        window = tuple(slice(start, start + size) for start, size in zip(offsets, sub_shape, strict=True))
        assert slice_sizes(shape, sub_shape, offsets) == np.empty(shape)[window].shape


@pytest.mark.parametrize(
    "call",
    [
        lambda: shape_ratio((4,), (0,)),
        lambda: slice_strides((4,), (2, 2)),
        lambda: delinearize(-1, (1,)),
        lambda: delinearize(1, (0, 1)),
        lambda: element_offsets((2, 2), (1,)),
        lambda: slice_sizes((4,), (2,), (4,)),
        lambda: slice_sizes((4, 4), (2,), (0,)),
    ],
)
def test_arguments_that_describe_no_slice_are_refused(call):
    with pytest.raises(SpvbinError):
        call()

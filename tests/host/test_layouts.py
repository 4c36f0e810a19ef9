"""Device puts each element where the ABI says. The shaders are GLSL, so that only the host is under test."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spvbin import SpvbinError, SpvbinWarning
from tests.host.shaders import described

DUMP = """
layout(binding = 0) readonly buffer A { uint a[]; };
layout(binding = 1) buffer Out { uint words[]; };
void main() { words[0] = a.length(); for (int i = 0; i < a.length(); i++) words[i + 1] = a[i]; }
"""
NUMBER = """
layout(binding = 0) buffer A { int a[]; };
void main() { for (int i = 0; i < a.length(); i++) a[i] = i; }
"""
DOUBLE = """
layout(binding = 0) buffer A { int a[]; };
layout(push_constant) uniform P { int offset, rows, columns, down, across; };
void main() { for (int i = 0; i < rows; i++) for (int j = 0; j < columns; j++) a[offset + i * down + j * across] *= 2; }
"""
ANY_VIEW = "memref<?x?xi32, strided<[?, ?], offset: ?>>"
TILED = "memref<3x5xi32, affine_map<(i, j) -> (i floordiv 2, j floordiv 4, i mod 2, j mod 4)>>"


def memory_of(device, type, array, **options):
    """The bytes that a kernel sees."""
    words = np.zeros(300, np.uint32)
    device.run(described(DUMP, f"a: {type}", "!out: memref<300xi32>"), array, words, groups=1, **options)
    return words[1 : 1 + words[0]].view(array.dtype.newbyteorder("="))


def places_of(device, type, shape, **options):
    array = np.zeros(shape, np.int32)
    device.run(described(NUMBER, f"!a: {type}"), array, groups=1, **options)
    return array


@pytest.mark.parametrize(
    ("type", "place"),
    [
        ("memref<3x5xi32>", lambda i, j: 5 * i + j),
        ("memref<?x?xi32>", lambda i, j: 5 * i + j),
        ("memref<?x5xi32, affine_map<(i, j) -> (j, i)>>", lambda i, j: i + 3 * j),
        ("memref<3x5xi32, strided<[12, 2], offset: 7>>", lambda i, j: 7 + 12 * i + 2 * j),
        ("memref<3x5xi32, strided<[-5, 1], offset: 10>>", lambda i, j: 10 - 5 * i + j),
        ("memref<3x5xi32, strided<[-5, -1], offset: ?>>", lambda i, j: 14 - 5 * i - j),
        ("memref<3x5xi32, strided<[1, ?]>>", lambda i, j: i + 3 * j),
        ("memref<3x5xi32, strided<[?, 2]>>", lambda i, j: 9 * i + 2 * j),
        ("memref<3x5xi32, affine_map<(i, j)[s, t] -> (i * s + j + t)>>", lambda i, j: 5 * i + j),
        (TILED, lambda i, j: (i // 2 * 2 + j // 4) * 8 + i % 2 * 4 + j % 4),
        (TILED.replace("3x5", "?x?"), lambda i, j: (i // 2 * 2 + j // 4) * 8 + i % 2 * 4 + j % 4),
        ("memref<3x5xi32, affine_map<(i, j) -> (i, (i + j) mod 5)>>", lambda i, j: 5 * i + (i + j) % 5),
    ],
)
def test_elements_travel_to_and_from_their_places(device, type, place):
    places = np.fromfunction(place, (3, 5), dtype=int)
    values = np.arange(1, 16, dtype=np.int32).reshape(3, 5)

    np.testing.assert_array_equal(memory_of(device, type, values)[places], values)
    np.testing.assert_array_equal(places_of(device, type, (3, 5)), places)


def test_tiled_memory_is_whole_tiles_with_zeros_in_the_gaps(device):
    memory = memory_of(device, TILED, np.ones((3, 5), np.int32))
    assert (len(memory), memory.sum()) == (32, 15)


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("i1", "?"),
        ("i8", "i1"),
        ("i8", "u1"),
        ("ui16", "u2"),
        ("f16", "f2"),
        ("index", "i4"),
        ("f32", ">f4"),
        ("f64", "f8"),
    ],
)
def test_elements_have_their_natural_size_and_buffers_whole_words(device, element, dtype):
    values = np.array([1, 0, 3, 4, 5]).astype(dtype)
    memory = memory_of(device, f"memref<?x{element}>", values)
    np.testing.assert_array_equal(memory[:5], values)
    assert memory.nbytes == -(-values.nbytes // 4) * 4


def test_three_lanes_take_the_room_of_four(device):
    values = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
    assert memory_of(device, "memref<2xvector<3xf32>>", values).tolist() == [1, 2, 3, 0, 4, 5, 6, 0]
    assert places_of(device, "memref<?xvector<3xi32>>", (2, 3)).tolist() == [[0, 1, 2], [4, 5, 6]]
    assert places_of(device, "memref<1xvector<2x3xi32>>", (1, 2, 3)).tolist() == [[[0, 1, 2], [3, 4, 5]]]


def test_rank_zero_and_empty_arrays_work(device):
    assert places_of(device, "memref<i32, strided<[], offset: 3>>", ()) == 3
    assert places_of(device, "memref<?x4xi32>", (0, 4)).shape == (0, 4)
    assert places_of(device, TILED.replace("3x5", "?x?"), (3, 0)).shape == (3, 0)


def test_a_symbol_that_the_array_does_not_tell_is_given_by_name(device):
    type = "memref<6xi32, affine_map<(i)[s] -> ((i + s) mod 6)>>"
    with pytest.raises(SpvbinError, match="--push a_symbol0=N"):
        places_of(device, type, 6)
    assert places_of(device, type, 6, push={"a_symbol0": 2}).tolist() == [2, 3, 4, 5, 0, 1]


def test_an_offset_and_a_stride_can_be_chosen(device):
    type = "memref<?xi32, strided<[?], offset: ?>>"
    assert places_of(device, type, 3, push={"a_offset": 9, "a_stride0": -4}).tolist() == [9, 5, 1]
    with pytest.raises(SpvbinError, match="only a_offset, a_stride0"):
        places_of(device, type, 3, push={"a_size0": 2})


def test_a_sparse_view_is_sent_without_its_gaps(device):
    view = np.arange(1_000_000, dtype=np.int32)[::100_000]
    np.testing.assert_array_equal(memory_of(device, "memref<?xi32, strided<[?]>>", view), view)


def test_a_field_of_records_has_strides_that_are_no_whole_elements(device):
    records = np.array([(1, 7), (2, 8), (3, 9)], "i4, i1")
    assert memory_of(device, "memref<?xi32, strided<[?]>>", records["f0"]).tolist() == [1, 2, 3]


def test_elements_that_share_a_place_must_be_equal(device):
    type, row = "memref<2x3xi32, strided<[0, 1]>>", np.arange(3, dtype=np.int32)
    assert memory_of(device, type, np.broadcast_to(row, (2, 3))).tolist() == [0, 1, 2]
    assert memory_of(device, type, np.stack([row, row])).tolist() == [0, 1, 2]
    with pytest.raises(SpvbinError, match="share one place"):
        memory_of(device, type, np.stack([row, row + 1]))


@pytest.mark.parametrize("layout", ["strided<[1, 1]>", "affine_map<(i, j) -> (i floordiv 2, j)>"])
def test_a_written_layout_must_not_overlap_itself(device, layout):
    with pytest.raises(SpvbinError, match="overlaps itself"):
        places_of(device, f"memref<2x3xi32, {layout}>", (2, 3))


def test_a_layout_that_starts_before_its_buffer_is_refused(device):
    with pytest.raises(SpvbinError, match="2 elements before the start"):
        places_of(device, "memref<3xi32, strided<[-1]>>", 3)


@given(st.slices(5), st.slices(7), st.booleans(), st.booleans())
def test_any_view_is_updated_in_place(device, rows, columns, transposed, resident):
    def view(array):
        return array[rows, columns].T if transposed else array[rows, columns]

    start = np.arange(35, dtype=np.int32).reshape(5, 7)
    expected, actual = start.copy(), device.array(start) if resident else start
    view(expected)[...] *= 2

    device.run(described(DOUBLE, f"!a: {ANY_VIEW}"), view(actual), groups=1)

    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("view", [np.s_[::-1, ::2], np.s_[1:, 1:], np.s_[:, ::-1]])
@pytest.mark.parametrize("layout", ["", ", strided<[?, 1]>", ", strided<[?, ?]>"])
def test_views_are_packed_for_a_layout_that_cannot_express_them(device, view, layout):
    values = np.arange(35, dtype=np.int32).reshape(5, 7)[view].T
    type = f"memref<?x?xi32{layout}>"
    places = np.zeros((5, 7), np.int32)[view].T
    device.run(described(NUMBER, f"!a: {type}"), places, groups=1)
    np.testing.assert_array_equal(memory_of(device, type, values)[places], values)


@pytest.mark.filterwarnings("error")
def test_a_device_array_can_be_made_in_a_layout(device):
    array = device.array(np.zeros((3, 5), np.int32), type=TILED)
    device.run(described(NUMBER, f"!a: {TILED}"), array, groups=1)
    np.testing.assert_array_equal(array.numpy(), places_of(device, TILED, (3, 5)))


@pytest.mark.filterwarnings("error")
def test_a_contiguous_part_of_a_device_array_stays_on_the_device(device):
    array = device.array(np.full((3, 2), -1, np.int32))
    device.run(described(NUMBER, "!a: memref<?xi32>"), array[1], groups=1)
    assert array.numpy().tolist() == [[-1, -1], [0, 1], [-1, -1]]


def test_a_device_array_in_another_layout_works_with_a_warning(device):
    array = device.array(np.full((2, 4), -1, np.int32))
    with pytest.warns(SpvbinWarning, match="rearranged on the host"):
        device.run(described(NUMBER, "!a: memref<2x2xi32>"), array[:, ::-2].T, groups=1)
    assert array.numpy().tolist() == [[-1, 2, -1, 0], [-1, 3, -1, 1]]


@pytest.mark.parametrize("order", ["(a, b, c)", "(b, c, a)", "(c, a, b)", "(a, c, b)"])
@pytest.mark.parametrize("resident", [False, True])
def test_an_image_coordinate_is_the_layout_reversed(device, order, resident):
    x, y, z = reversed(order.strip("()").split(", "))
    source = f"""
    layout(binding = 0) uniform isampler3D source;
    layout(binding = 1, r32i) uniform iimage3D target;
    void main() {{
        int a = int(gl_WorkGroupID.x), b = int(gl_WorkGroupID.y), c = int(gl_WorkGroupID.z);
        imageStore(target, ivec3(c, b, a), texelFetch(source, ivec3({x}, {y}, {z}), 0));
    }}"""
    image = "#spirv.storage_class<Image>"
    types = f"memref<?x3x4xi16, affine_map<(a, b, c) -> {order}>, {image}>", f"memref<2x3x4xi32, {image}>"
    values, result = np.arange(-12, 12, dtype=np.int16).reshape(2, 3, 4), np.zeros((2, 3, 4), np.int32)
    arrays = [
        device.array(one, type=type) if resident else one for one, type in zip((values, result), types, strict=True)
    ]

    device.run(described(source, f"source: {types[0]}", f"!target: {types[1]}"), *arrays, groups=(2, 3, 4))

    np.testing.assert_array_equal(arrays[1], values)

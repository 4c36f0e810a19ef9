import numpy as np
import pytest

from tests.compiler.loops.harness import build, function
from tests.compiler.vectors.kernels import DTYPES, Kernel, numbers, vector
from tests.support import tool


def counting(*shape, start=0):
    return np.arange(start, start + np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    ("source", "shape"),
    [
        ((), ()),
        ((), (2, 5)),
        ((1,), (7,)),
        ((6,), (3, 6)),
        ((3, 1), (2, 3, 9)),
        ((1, 5), (4, 5)),
        ((2, 1, 3), (2, 2, 3)),
    ],
)
def test_broadcast_stretches_as_numpy_does(device, source, shape):
    k, a = Kernel(), counting(*source, start=2)
    wide = np.broadcast_to(a, shape)
    k.expect(k.let(f"vector.broadcast {k.vector(a)} : {vector(a)} to {vector(wide)}"), wide)
    k.expect(k.let(f"vector.broadcast {k.scalar(np.float32(3))} : f32 to {vector(wide)}"), np.full_like(wide, 3))
    k.check(device)


@pytest.mark.parametrize("element", DTYPES)
def test_lanes_of_every_type_can_be_rearranged(device, element):
    k, a = Kernel(), numbers(np.random.default_rng(1), (2, 3, 5), element)
    value, type = k.vector(a, element), vector(a, element)
    for order in ([2, 0, 1], [1, 0, 2], [0, 2, 1]):
        turned = a.transpose(order)
        k.expect(k.let(f"vector.transpose {value}, {order} : {type} to {vector(turned, element)}"), turned, element)
    for shape in ((30,), (5, 6), (15, 1, 2)):
        cast = a.reshape(shape)
        k.expect(k.let(f"vector.shape_cast {value} : {type} to {vector(cast, element)}"), cast, element)
    k.check(device)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 5)])
def test_elements_come_and_go_in_row_major_order(device, shape):
    k, a = Kernel(), counting(*shape, start=5)
    elements = np.atleast_1d(k.let(f"vector.to_elements {k.vector(a)} : {vector(a)}", a.size))
    k.expect(k.let(f"vector.from_elements {', '.join(elements[::-1])} : {vector(a)}"), np.flip(a))
    k.check(device)


@pytest.mark.parametrize("length", [1, 4, 9])
def test_step_counts_from_zero(device, length):
    k = Kernel()
    k.expect(k.let(f"vector.step : vector<{length}xindex>"), np.arange(length, dtype=np.int32), "index")
    k.check(device)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (4,), (9,), (3, 6), (2, 3, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_extract_and_insert_take_static_and_dynamic_positions(device, shape, seed):
    rng = np.random.default_rng(seed)
    k, a = Kernel(), counting(*shape)
    value = k.vector(a)
    for depth in range(len(shape) + 1):
        for dynamic in (0, 0.5, 1):
            position = tuple(rng.integers(size) for size in shape[:depth])
            spelled = ", ".join(k.dynamic(at) if rng.random() < dynamic else str(at) for at in position)
            part, scalar = a[position], depth == len(shape)
            type = "f32" if scalar else vector(part)
            taken = k.let(f"vector.extract {value}[{spelled}] : {type} from {vector(a)}")
            changed = k.let(f"arith.negf {k.let(f'math.floor {taken} : {type}')} : {type}")
            expected = a.copy()
            expected[position] = -part
            k.expect(k.let(f"vector.insert {changed}, {value}[{spelled}] : {type} into {vector(a)}"), expected)
    k.check(device)


def test_a_position_out_of_range_gives_poison_and_no_fault(device):
    k, a = Kernel(), counting(2, 6)
    value, far = k.vector(a), k.dynamic(1 << 30)
    for position in (f"0, {far}", f"{far}, 1", "-1, -1"):
        poison = k.let(f"vector.extract {value}[{position}] : f32 from {vector(a)}")
        changed = k.let(f"vector.insert {poison}, {value}[0, 0] : f32 into {vector(a)}")
        k.expect(k.let(f"vector.extract {changed}[1] : vector<6xf32> from {vector(a)}"), a[1])
    k.check(device)


def test_strided_slices_match_numpy(device):
    k, a, b = Kernel(), counting(3, 4, 9), counting(2, 6, start=200)
    value = k.vector(a)
    for offsets, sizes in (([1], [2]), ([0, 1], [2, 3]), ([1, 2, 3], [1, 2, 5]), ([0, 0, 4], [3, 4, 4])):
        part = a[tuple(slice(start, start + size) for start, size in zip(offsets, sizes, strict=True))]
        where = f"{{offsets = {offsets}, sizes = {sizes}, strides = {[1] * len(sizes)}}}"
        k.expect(k.let(f"vector.extract_strided_slice {value} {where} : {vector(a)} to {vector(part)}"), part)
    expected = a.copy()
    expected[2, 1:3, 3:9] = b
    where = "{offsets = [2, 1, 3], strides = [1, 1]}"
    k.expect(
        k.let(f"vector.insert_strided_slice {k.vector(b)}, {value} {where} : {vector(b)} into {vector(a)}"), expected
    )
    k.check(device)


@pytest.mark.parametrize(
    ("left", "right", "mask"),
    [
        ((), (), [1, 0, 1]),
        ((4,), (2,), [5, 0, 4, 3]),
        ((9,), (6,), [14, 0, 8, 4, 4, 4, 4, 4, 10]),
        ((1,), (1,), [1]),
        ((2, 5), (1, 5), [2, 0, 0, 1]),
    ],
)
def test_shuffle_picks_along_the_first_dimension(device, left, right, mask):
    k, a, b = Kernel(), counting(*left), counting(*right, start=50)
    expected = np.concatenate([np.atleast_1d(a), np.atleast_1d(b)])[mask]
    k.expect(k.let(f"vector.shuffle {k.vector(a)}, {k.vector(b)} {mask} : {vector(a)}, {vector(b)}"), expected)
    k.check(device)


def test_poison_lanes_of_a_shuffle_leave_the_others_right(device):
    k, a = Kernel(), counting(6)
    value = k.vector(a)
    holes = k.let(f"vector.shuffle {value}, {value} [-1, 11, -1, 2, -1, 6] : vector<6xf32>, vector<6xf32>")
    k.expect(k.let(f"vector.deinterleave {holes} : vector<6xf32> -> vector<3xf32>", 2)[1], a[[5, 2, 0]])
    k.check(device)


@pytest.mark.parametrize("shape", [(), (1,), (4,), (2, 5)])
def test_deinterleave_undoes_interleave(device, shape):
    k, a, b = Kernel(), counting(*shape), counting(*shape, start=50)
    both = np.stack([a, b], -1).reshape(*shape[:-1], -1)
    value = k.let(f"vector.interleave {k.vector(a)}, {k.vector(b)} : {vector(a)} -> {vector(both)}")
    k.expect(value, both)
    halves = k.let(f"vector.deinterleave {value} : {vector(both)} -> {vector(both[..., ::2])}", 2)
    k.expect(halves[0], both[..., ::2])
    k.expect(halves[1], both[..., 1::2])
    k.check(device)


@pytest.mark.parametrize(
    ("shape", "source", "target"),
    [
        ((), "f32", "i32"),
        ((2, 5), "f32", "i32"),
        ((3,), "i32", "i32"),
        ((2, 3), "i32", "i16"),
        ((1,), "f32", "i8"),
        ((5,), "f64", "i32"),
        ((2, 3), "i64", "i8"),
        ((3,), "i64", "i16"),
        ((3,), "f16", "i8"),
        ((2, 3), "i8", "i1"),
        ((1,), "f32", "i1"),
    ],
)
def test_bitcast_is_little_endian_both_ways(device, shape, source, target):
    k, a = Kernel(), np.array(numbers(np.random.default_rng(2), shape, source) * 13)
    b = (
        np.unpackbits(a.view(np.uint8), -1, bitorder="little").astype(bool)
        if target == "i1"
        else a.view(DTYPES[target])
    )
    k.expect(k.let(f"vector.bitcast {k.vector(a)} : {vector(a)} to {vector(b)}"), b)
    k.expect(k.let(f"vector.bitcast {k.vector(b)} : {vector(b)} to {vector(a)}"), a)
    k.check(device)


def test_a_scalar_and_a_vector_of_one_lane_stand_for_each_other(device):
    body = """%column = vector.load %x[%c0, %c0] : memref<4x1xf32>, vector<4x1xf32>
        %scalar = vector.extract %column[2] : f32 from vector<4x1xf32>
        %row = vector.from_elements %scalar, %a : vector<2xf32>
        %lane = vector.extract %row[0] : vector<1xf32> from vector<2xf32>
        vector.store %lane, %x[%c0, %c0] : memref<4x1xf32>, vector<1xf32>"""
    text, x = function("%a: f32, %x: memref<4x1xf32>", body), np.arange(4, dtype=np.float32).reshape(4, 1)
    tool("mlir-opt", stdin=text)
    device.run(build(text), 9.0, x)
    assert x.ravel().tolist() == [2, 1, 2, 3]

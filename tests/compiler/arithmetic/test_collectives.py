"""Operations across invocations. No test assumes a subgroup size: each asks the kernel which lanes went together."""

from functools import reduce

import numpy as np
import pytest

import spvbin
from tests.compiler.arithmetic.harness import DTYPES, FLOATS, Case, assert_same_floats, instructions, run, source
from tests.compiler.kernels import assert_refused
from tests.support import assert_valid


def unsigned(function):
    return lambda a, b: function(*(x.view(f"u{x.itemsize}") for x in (a, b))).view(a.dtype)


INTEGER_KINDS = {
    "add": lambda a, b: a ^ b if a.dtype == bool else a + b,
    "mul": np.multiply,
    "minsi": lambda a, b: a | b if a.dtype == bool else np.minimum(a, b),
    "maxsi": lambda a, b: a & b if a.dtype == bool else np.maximum(a, b),
    "minui": unsigned(np.minimum),
    "maxui": unsigned(np.maximum),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
FLOAT_KINDS = {"add": np.add, "mul": np.multiply}
EXTREMES = {"minimumf": np.minimum, "maximumf": np.maximum, "minnumf": np.fmin, "maxnumf": np.fmax}
TYPES = ["i1", "i8", "i16", "i32", "i64", *FLOATS]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def kinds_of(type):
    return FLOAT_KINDS | EXTREMES if type in FLOATS else INTEGER_KINDS


def numbers(type, count):
    """Whose sums and products are the same in any order."""
    rng = np.random.default_rng(count)
    if type in FLOATS:
        return rng.choice([-1, 1, 2, -0.5], count, p=[0.45, 0.45, 0.05, 0.05]).astype(DTYPES[type])
    if type == "i1":
        return rng.random(count) < np.linspace(-0.2, 1.2, count)
    return (rng.integers(-(2**62), 2**62, count) | 1).astype(DTYPES[type])


def reduced(function, values, teams):
    """For each row of `values`, the reduction of all the rows that are in its team."""
    rows = values.reshape(len(teams), -1)
    totals = {team: reduce(function, rows[teams == team]) for team in set(teams)}
    return np.ravel([totals[team] for team in teams])


class Geometry:
    """Where each invocation of two workgroups stands."""

    def __init__(self, device, size):
        self.count = 2 * size
        cases = [
            Case(f"%r = gpu.{name} : index", "index") for name in ("subgroup_id", "subgroup_size", "num_subgroups")
        ]
        results = run(
            device, [*cases, Case("%r = gpu.lane_id", "index")], [("i32", [0] * self.count)], size=(size, 1, 1)
        )
        self.subgroup_id, self.subgroup_size, self.num_subgroups, self.lane = results
        self.subgroup = np.arange(self.count) // size * size + self.subgroup_id

    def read(self, values, lanes):
        """For each invocation, the row of `values` at that lane of its subgroup. A lane that is not there gives any."""
        places = {place: row for row, place in enumerate(zip(self.subgroup, self.lane, strict=True))}
        return values.reshape(self.count, -1)[
            [places.get(place, 0) for place in zip(self.subgroup, lanes, strict=True)]
        ]


@pytest.fixture(scope="module")
def full(device):
    return Geometry(device, 128)


@pytest.fixture(scope="module")
def ragged(device):
    return Geometry(device, 45)


@pytest.mark.usefixtures("current_driver")
def test_ids_give_each_invocation_a_lane_of_its_own(ragged):
    assert len(set(zip(ragged.subgroup, ragged.lane, strict=True))) == ragged.count
    assert (ragged.lane < ragged.subgroup_size).all()
    assert set(ragged.subgroup_id) == set(range(ragged.num_subgroups[0]))


def subgroup_reduce(kind, type, clause=""):
    return Case(f"%r = gpu.subgroup_reduce {kind} %a {clause} : (!{type}) -> !{type}", type)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("lanes", [1, 2])
def test_subgroup_reduce_takes_every_kind_and_type(device, ragged, type, lanes):
    values, kinds = numbers(type, ragged.count * lanes), kinds_of(type)
    results = run(device, [subgroup_reduce(kind, type) for kind in kinds], [(type, values)], lanes, (45, 1, 1))
    for (kind, function), actual in zip(kinds.items(), results, strict=True):
        np.testing.assert_array_equal(actual, reduced(function, values, ragged.subgroup), kind)


@pytest.mark.parametrize("type", ["i8", "i32", "f32"])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (4, 1), (2, 2), (4, 2), (2, 4)])
@pytest.mark.parametrize("uniform", [True, False])
@pytest.mark.usefixtures("current_driver")
def test_clusters_reduce_apart(device, full, ragged, type, size, stride, uniform):
    geometry = full if uniform else ragged
    if size * stride > geometry.subgroup_size[0]:
        pytest.skip("the cluster is wider than this device's subgroups")
    values, kinds = numbers(type, geometry.count), kinds_of(type)
    cases = [
        subgroup_reduce(kind, type, f"{'uniform' * uniform} cluster(size = {size}, stride = {stride})")
        for kind in kinds
    ]

    results = run(device, cases, [(type, values)], size=(geometry.count // 2, 1, 1))

    teams = geometry.subgroup * 128 + geometry.lane // (size * stride) * stride + geometry.lane % stride
    for (kind, function), actual in zip(kinds.items(), results, strict=True):
        np.testing.assert_array_equal(actual, reduced(function, values, teams), kind)


def test_subgroup_reduce_counts_only_the_active_lanes(device, full):
    values = numbers("i32", full.count) >> 8
    text = """%zero = arith.constant 0 : i32
        %p = arith.cmpi sgt, %a, %zero : i32
        %r = scf.if %p -> i32 {
          %sum = gpu.subgroup_reduce add %a : (i32) -> i32
          scf.yield %sum : i32
        } else {
          %first = gpu.subgroup_broadcast %a, first_active_lane : i32
          scf.yield %first : i32
        }"""
    (actual,) = run(device, [Case(text, "i32")], [("i32", values)], size=(128, 1, 1))
    teams = full.subgroup * 2 + (values > 0)
    expected = np.where(values > 0, reduced(np.add, values, teams), reduced(lambda a, _: a, values, teams))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.usefixtures("current_driver")
def test_float_extremes_across_lanes_mind_nan_and_the_sign_of_zero(device, full, type):
    pairs = np.array(
        [[np.nan, 1], [-2, np.nan], [np.nan, np.nan], [-np.inf, np.inf], [0.0, -0.0], [-0.0, 0.0], [-3, -2]]
    )
    values = np.resize(pairs, full.count).astype(DTYPES[type])
    cases = [subgroup_reduce(kind, type, "cluster(size = 2)") for kind in EXTREMES]
    for (kind, function), actual in zip(
        EXTREMES.items(), run(device, cases, [(type, values)], size=(128, 1, 1)), strict=True
    ):
        expected = reduced(function, values, full.subgroup * 128 + full.lane // 2)
        assert_same_floats(actual, np.where(expected == 0, -0.0 if "min" in kind else 0.0, expected), kind)


def test_a_cluster_wider_than_any_subgroup_is_an_error():
    text = source([subgroup_reduce("add", "i32", "cluster(size = 2, stride = 256)")], ["i32"])
    assert_refused(text, "spans 512 lanes", at="cluster")


SOURCES = {"xor": np.bitwise_xor, "up": np.subtract, "down": np.add, "idx": lambda lane, offset: 0 * lane + offset}


@pytest.mark.parametrize("mode", SOURCES)
@pytest.mark.parametrize("is_whole", [True, False])
def test_shuffle_says_which_lanes_are_valid(device, full, mode, is_whole):
    width = full.subgroup_size[0] if is_whole else 3
    values, offsets = numbers("i32", full.count), np.random.default_rng(0).integers(0, 4, full.count)
    constants = f"%width = arith.constant {width} : i32\n%two = arith.constant 2 : i32\n"
    cases = [
        Case(f"{constants}{results} = gpu.shuffle {mode} %a, {offset}, %width : i32", type)
        for offset in ("%two", "%b")
        for results, type in (("%r, %valid", "i32"), ("%moved, %r", "i1"))
    ]
    results = run(device, cases, [("i32", values), ("i32", offsets)], size=(128, 1, 1))
    for offset, (actual, valid) in zip((2, offsets), (results[:2], results[2:]), strict=True):
        lanes = SOURCES[mode](full.lane, offset)
        np.testing.assert_array_equal(valid, (full.lane < width) & (lanes >= 0) & (lanes < width))
        np.testing.assert_array_equal(actual[valid], full.read(values, lanes).ravel()[valid])


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.usefixtures("current_driver")
def test_values_of_any_type_move_between_lanes(device, full, type, lanes):
    width, values = full.subgroup_size[0], numbers(type, full.count * lanes)
    constants = f"%width = arith.constant {width} : i32\n%one = arith.constant 1 : i32\n"
    moves = {
        "%r, %valid = gpu.shuffle xor %a, %one, %width": full.lane ^ 1,
        f"%r, %valid = gpu.rotate %a, 3, {width}": (full.lane + 3) % width,
        "%r = gpu.subgroup_broadcast %a, specific_lane %one": 0 * full.lane + 1,
        "%r = gpu.subgroup_broadcast %a, first_active_lane": 0 * full.lane,
    }
    cases = [Case(f"{constants}{text} : !{type}", type) for text in moves]
    for text, actual in zip(moves, run(device, cases, [(type, values)], lanes, (128, 1, 1)), strict=True):
        np.testing.assert_array_equal(actual, full.read(values, moves[text]).ravel(), text)


def test_rotate_is_valid_within_its_width(device, full):
    values = numbers("i32", full.count)
    cases = [
        Case("%r, %valid = gpu.rotate %a, 1, 4 : i32", "i32"),
        Case("%moved, %r = gpu.rotate %a, 1, 4 : i32", "i1"),
    ]
    actual, valid = run(device, cases, [("i32", values)], size=(128, 1, 1))
    np.testing.assert_array_equal(valid, full.lane < 4)
    np.testing.assert_array_equal(actual[valid], full.read(values, (full.lane + 1) % 4).ravel()[valid])


def all_reduce(kind, type):
    return Case(f"%r = gpu.all_reduce {kind} %a uniform {{}} : ({type}) -> {type}", type)


@pytest.mark.parametrize("type", TYPES)
def test_all_reduce_takes_every_kind_and_type(device, type):
    values, kinds = numbers(type, 5 * 21), kinds_of(type)
    results = run(device, [all_reduce(kind, type) for kind in kinds], [(type, values)], size=(21, 1, 1))
    for (kind, function), actual in zip(kinds.items(), results, strict=True):
        np.testing.assert_array_equal(actual, reduced(function, values, np.arange(len(values)) // 21), kind)


@pytest.mark.parametrize("size", [(1, 1, 1), (3, 1, 1), (5, 1, 1), (1, 17, 1), (7, 3, 5), (8, 8, 2), (127, 1, 1)])
def test_all_reduce_works_at_any_workgroup_size_and_inside_loops(device, size):
    count = int(np.prod(size))
    values = numbers("i32", 3 * count)
    text = """%zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %three = arith.constant 3 : index
        %r = scf.for %i = %zero to %three step %one iter_args(%x = %a) -> i32 {
          %total = gpu.all_reduce %x uniform {
          ^bb0(%left: i32, %right: i32):
            %sum = arith.addi %left, %right : i32
            %k = arith.constant 5 : i32
            %more = arith.addi %sum, %k : i32
            "gpu.yield"(%more) : (i32) -> ()
          } : (i32) -> i32
          %next = arith.xori %x, %total : i32
          scf.yield %next : i32
        }"""
    (actual,) = run(device, [Case(text, "i32")], [("i32", values)], size=size)
    for _ in range(3):
        values ^= reduced(lambda a, b: a + b + 5, values, np.arange(3 * count) // count)
    np.testing.assert_array_equal(actual, values)


def test_all_reduce_needs_no_subgroups():
    module = spvbin.compile(source([all_reduce("minimumf", "f32")], ["f32"]), target_env="vulkan1.0")
    assert_valid(module, "vulkan1.0")


@pytest.mark.parametrize("case", [subgroup_reduce("add", "i32"), Case("%r = gpu.lane_id", "index")])
def test_subgroups_are_an_error_at_their_line_before_vulkan_1_1(case):
    assert_refused(source([case], ["i32"]), r"1\.3", at=case.text.split()[2], target_env="vulkan1.0")


@pytest.mark.parametrize("type", ["i1", "i8", "f16"])
def test_narrow_values_cross_lanes_in_32_bits(type):
    module = spvbin.compile(source([subgroup_reduce(kind, type) for kind in kinds_of(type)], [type]))
    assert_valid(module)
    crossings = [each for each in module.instructions if each.opname.startswith("OpGroupNonUniform")]
    assert {module.number_type(each.result_type).width for each in crossings} == {32}
    assert not instructions(module).keys() & {"OpGroupNonUniformFMin", "OpGroupNonUniformFMax"}

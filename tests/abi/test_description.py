from pathlib import Path

import numpy as np
import pytest

from spvbin import SpvbinError
from spvbin.abi.constants import key_of, read_constants, write_constants
from spvbin.abi.description import read_description, write_description
from spvbin.abi.formulas import evaluate
from spvbin.abi.integer_text import Speller
from spvbin.abi.program import ConstantsBuffer

# Users' binaries hold this text. Add a new version beside it; never change it.
VERSION_1 = (
    'spvbin.kernels 1 [{"name":"scale","arguments":['
    '{"name":"flag","type":"i1"},{"name":"gain","type":"f16"},'
    '{"name":"x","type":"memref<?x?xf32, strided<[?, 1], offset: ?>>","set":0,"binding":2,"written":true},'
    '{"name":"image","type":"memref<?xf32, #spirv.storage_class<Image>>","set":1,"binding":0,"written":false},'
    '{"name":"count","type":"i64"},{"name":"last","type":"i8"}],'
    '"workgroup_size":[64,1,1],"grid":"()[s0, s1, s2, s3, s4, s5, s6, s7, s8] -> (s4 ceildiv 64, s3, s6)",'
    '"accesses":[{"argument":2,"axis":1,"map":"()[s0, s1, s2, s3, s4, s5, s6, s7, s8] -> (s6 - 1, s6)"}]}]'
)


def test_version_1_keeps_its_meaning():
    (kernel,) = read_description(VERSION_1)
    assert {quantity.name: quantity.offset_bytes for quantity in kernel.quantities} == {
        "flag": 0,
        "gain": 2,
        "x_offset": 4,
        "x_size0": 8,
        "x_size1": 12,
        "x_stride0": 16,
        "image_size0": None,
        "count": 24,
        "last": 32,
    }
    assert kernel.push_bytes == 36
    assert [(argument.slot, argument.written) for argument in kernel.arguments[2:4]] == [
        ((0, 2), True),
        ((1, 0), False),
    ]
    assert kernel.groups([1, float("nan"), 0, 100_000, 65, 65, 0, 0, 0]) == (2, 65535, 1)
    assert [kernel.accesses[0].reached([0] * 6 + [size, 0, 0]) for size in (9, 0)] == [8, None]
    assert write_description([kernel]) == VERSION_1


VERSION_2 = (
    'spvbin.kernels 2 [{"name":"fill","arguments":[{"name":"n","type":"index"},'
    '{"name":"x","type":"memref<?xf32>","set":0,"binding":1,"written":true},{"name":"step","type":"f32"}],'
    '"workgroup_size":[64,1,1],"preconditions":"()[s0, s1, s2, s3, s4, s5] -> (s0 + 5, s3 * -64 - s1 + 1000)",'
    '"computed":[["div",["sub",0,0.5],1]]}]'
)


def test_version_2_keeps_its_meaning():
    (kernel,) = read_description(VERSION_2)
    assert [*map(kernel.spelled, kernel.inequalities)] == ["n >= -5", "groups_x * 64 + x_size0 <= 1000"]
    kernel.check_preconditions([-5, 40, 0], (15, 1, 1))
    with pytest.raises(SpvbinError, match="was built for groups_x"):
        kernel.check_preconditions([-5, 41, 0], (15, 1, 1))
    assert write_description([kernel]) == VERSION_2
    assert (len(kernel.given), evaluate(kernel.arguments[2].formula, [3, 10])) == (2, 0.25)
    for old, new in (", s5]", "]"), ("div", "exec"), (",1]]", ",2]]"), (",0.5", ""), ('"type":"f32"', '"type":"i32"'):
        with pytest.raises(SpvbinError, match="damaged"):
            read_description(VERSION_2.replace(old, new))


PROGRAM = (
    'spvbin.kernels 2 [{"name":"solve","arguments":[{"name":"gain","type":"f32"},'
    '{"name":"x","type":"memref<?xf32>","set":0,"binding":1,"written":false}],'
    '"results":[{"name":"y","type":"memref<?x3xi8>","set":0,"binding":2,"sizes":[["sub","s1",1],3]},'
    '{"name":"total","type":"f64","set":0,"binding":3,"sizes":[]}],'
    '"scratch":{"set":0,"binding":4,"bytes":["mul","s1",16]},"constants":{"set":0,"binding":5,"bytes":8,"key":"ab"},'
    '"steps":[{"run":"first","grid":0},{"while":16,"steps":[{"repeat":["min","s1",9],"steps":['
    '{"run":"second","grid":1},{"run":"third","grid":0,"barrier":false}]}]}],'
    '"grids":[{"workgroup_size":[1,1,1],"groups":[1,1,1]},'
    '{"workgroup_size":[64,1,1],"subgroup_size":32,'
    '"groups":[["floordiv","s1","d0"],["select",["lt","d0",2],0,7],1]}],'
    '"assertions":[{"holds":["ne","s1",0],"message":"x is empty"}]}]'
)


def test_a_program_keeps_its_meaning():
    (kernel,) = read_description(PROGRAM)
    assert write_description([kernel]) == PROGRAM
    assert (kernel.counter_offset(0), kernel.push_bytes) == (8, 12)
    assert [one.name for one in kernel.bindings] == ["x", "y", "total", "scratch", "constants"]
    assert [(one.shape([0, 4]), one.size_bytes([0, 4])) for one in kernel.results] == [((3, 3), 12), ((), 8)]
    assert [step.barrier for step in kernel.dispatches.values()] == [True, True, False]
    second = kernel.dispatches["second"]
    assert [second.grid([0.5, 90_000], [round]) for round in range(3)] == [(1, 1, 1), (65535, 1, 1), (45000, 7, 1)]
    assert Speller(["gain", "n"]).spell(second.groups[1]) == "select(round0 < 2, 0, 7)"
    with pytest.raises(SpvbinError, match="x is empty"):
        kernel.check_preconditions([0, 0])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[('"sub"', '"exec"'), ('"s1",1]', '"s1"]'), ('"s1",1]', '"s0",1]'), ('"s1",1]', '"s2",1]'), (",3]}", "]}")],
        *[('"s1",9', '"d0",9'), ('"grid":1', '"grid":2'), ('"while":16', '"while":2'), ('"binding":4', '"binding":1')],
        *[("x3xi8>", "x3xi8, strided<[4, 1]>>"), ('"scratch"', '"other"'), ("[1,1,1]}", "[1,1]}"), (",16]", ",1.5]")],
    ],
)
def test_damage_to_a_program_is_explained(old, new):
    assert old in PROGRAM
    with pytest.raises(SpvbinError, match="damaged"):
        read_description(PROGRAM.replace(old, new))


def test_constants_are_found_in_any_order_and_checked():
    data = np.random.default_rng(0).bytes(100_000)
    buffer, strings = ConstantsBuffer((0, 0), len(data), key_of(data)), write_constants(data)
    assert max(map(len, strings)) <= 65535
    assert read_constants(buffer, ["a.mlir", *write_constants(b"other"), *reversed(strings)]) == data
    for damaged in strings[1:], [strings[0][:-1], *strings[1:]], [strings[0][:-4] + "AAAA", *strings[1:]]:
        with pytest.raises(SpvbinError, match="damaged"):
            read_constants(buffer, damaged)


def test_a_binary_that_the_first_release_stored_still_runs(device):
    x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
    device.run(Path(__file__).with_name("saxpy_version_1.spv").read_bytes(), 2.0, x, y)
    np.testing.assert_array_equal(y, 2 * x + 1)


def test_a_later_version_is_named():
    with pytest.raises(SpvbinError, match="version '3'"):
        read_description(VERSION_1.replace(" 1 ", " 3 ", 1))


@pytest.mark.parametrize(
    ("old", "new"),
    [("}]", "}"), ('"i1"', "7"), ('"i8"', '"i7"'), ('"set":0', '"set":-1'), (", s8]", "]"), ("[64,", "[")],
)
def test_damage_is_explained(old, new):
    with pytest.raises(SpvbinError, match="damaged"):
        read_description(VERSION_1.replace(old, new))


def test_opposite_preconditions_are_one_equation():
    (kernel,) = read_description(VERSION_2.replace("s0 + 5, s3 * -64 - s1 + 1000", "s1 - s0, s0 - 2, s0 - s1"))
    assert [*map(kernel.spelled, kernel.inequalities)] == ["x_size0 == n", "n >= 2"]
    kernel.check_preconditions([3, 3, 0])
    for values in [3, 4, 0], [4, 3, 0]:
        with pytest.raises(SpvbinError, match="was built for x_size0 == n"):
            kernel.check_preconditions(values)

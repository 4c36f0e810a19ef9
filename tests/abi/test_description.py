import pytest

from spvbin import SpvbinError
from spvbin.abi.description import read_description, write_description
from spvbin.abi.formulas import evaluate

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

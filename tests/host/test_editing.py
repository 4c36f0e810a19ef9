import numpy as np
import pytest

import spvbin
from spvbin import SpvbinError
from tests.host.samples import SAMPLES, TWO_STAGES, sample
from tests.host.shaders import axpy, described, glsl
from tests.support import assert_valid, tool


def slots(module):
    return {one["name"]: (one["set"], one["binding"]) for one in spvbin.reflect(module).as_dict()["bindings"]}


def changed_words(before, after):
    before, after = (np.frombuffer(bytes(module), np.uint32) for module in (before, after))
    return after[before != after].tolist()


def two_stages():
    module = spvbin.assemble(TWO_STAGES)
    module.version = (1, 0)
    return module


def test_no_change_keeps_every_byte_and_the_original_is_never_touched():
    module = spvbin.load(sample("blocks"))
    module.byte_order, module.padding_words = "big", 1
    original = bytes(module)
    assert bytes(spvbin.edit(module, rebind={(0, 1): (0, 1)}, specialize={8: 3})) == original
    assert bytes(spvbin.edit(module, strip=True, compact_bindings=True))[:4] == original[:4]
    assert bytes(module) == original


@pytest.mark.parametrize("name", SAMPLES)
def test_strip_removes_what_spirv_opt_removes(name):
    module = sample(name, "-g")
    expected = tool("spirv-opt", "--strip-debug", "-", "-o", "-", stdin=module).stdout
    assert bytes(spvbin.edit(module, strip=True))[20:] == expected[20:]


@pytest.mark.parametrize("statement", ["", 'debugPrintfEXT("kept %d", helper(1));'])
def test_strip_removes_debug_instructions_but_not_printf(statement):
    source = (
        f"#extension GL_EXT_debug_printf : require\nint helper(int a) {{ return a; }} void main() {{ {statement} }}"
    )
    stripped = spvbin.edit(glsl(source, flags=("-gVS",)), strip=True)
    assert_valid(stripped)
    assert [one.string for one in stripped.find("OpString")] == ["kept %d"] * bool(statement)
    assert len(stripped.find("OpExtension")) == len(stripped.find("OpExtInst")) == bool(statement)


def test_bindings_move_all_at_once_and_only_their_words_change():
    edited = spvbin.edit(sample("blocks"), rebind={(0, 0): (0, 1), (0, 1): (0, 0), (1, 2): (5, 6)})
    assert slots(edited) == {"inputs": (0, 1), "Out": (0, 0), "unused": (0, 4), "scene": (5, 6)}
    assert sorted(changed_words(sample("blocks"), edited)) == [0, 1, 5, 6]


def test_a_whole_set_moves_except_for_bindings_that_move_by_themselves():
    edited = spvbin.edit(sample("blocks"), rebind={(0, 4): (3, 0), 0: 1})
    assert slots(edited) == {"inputs": (1, 0), "Out": (1, 1), "scene": (1, 2), "unused": (3, 0)}


def test_compacting_numbers_each_set_from_zero_after_the_moves():
    edited = spvbin.edit(sample("blocks"), rebind={(0, 0): (0, 9)}, compact_bindings=True)
    assert slots(edited) == {"Out": (0, 0), "unused": (0, 1), "inputs": (0, 2), "scene": (1, 0)}


def test_views_of_one_binding_move_together():
    source = (
        "layout(binding = 3) buffer A { float x; }; layout(binding = 3) buffer B { int y; }; void main() { x = y; }"
    )
    edited = spvbin.edit(glsl(source), compact_bindings=True)
    assert [one.binding_point for one in edited.find("OpDecorate", decoration="Binding")] == [0, 0]


def test_a_decoration_group_is_split_only_when_its_members_part():
    assert changed_words(two_stages(), spvbin.edit(two_stages(), rebind={1: 2})) == [2]
    parted = spvbin.edit(two_stages(), rebind={(1, 4): (0, 0)})
    assert_valid(parted)
    assert sorted(slots(parted).values()) == [(0, 0), (1, 7)]


def test_a_variable_with_no_set_gains_one():
    module = spvbin.assemble(TWO_STAGES.replace("OpDecorate %group DescriptorSet 1", ""))
    assert sorted(slots(spvbin.edit(module, rebind={(0, 4): (2, 4)})).values()) == [(0, 7), (2, 4)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("blocks", {7: 1.5, 8: 4, 9: False, 10: 0.1, 11: 2**32 - 1}),
        ("pointers", {1: 4, 2: -(2**63), 3: 2.0, 4: -128}),
    ],
)
def test_defaults_are_set_as_spirv_opt_sets_them(name, values):
    spelt = " ".join(f"{id}:{str(value).lower()}" for id, value in values.items())
    expected = tool("spirv-opt", "--set-spec-const-default-value", spelt, "-", "-o", "-", stdin=sample(name)).stdout
    assert bytes(spvbin.edit(sample(name), specialize=values))[20:] == expected[20:]


def test_a_constant_goes_by_name_too():
    assert changed_words(sample("blocks"), spvbin.edit(sample("blocks"), specialize={"count": 77})) == [77]


def test_entry_points_can_swap_names_or_share_one_across_stages():
    for names in ({"vertex": "fragment", "fragment": "vertex"}, {"vertex": "größer", "fragment": "größer"}):
        edited = spvbin.edit(two_stages(), rename_entry=names)
        assert_valid(edited)
        assert [one.name for one in edited.find("OpEntryPoint")] == [names["fragment"], names["vertex"]]


def test_an_edited_kernel_still_runs(device):
    edited = spvbin.edit(
        axpy(), strip=True, rebind={(0, 1): (2, 5)}, compact_bindings=True, rename_entry={"main": "axpy"}
    )
    y = np.ones(9, np.float32)
    device.run(edited, 2, np.ones(9, np.float32), y, entry="axpy")
    assert y.tolist() == [3] * 9
    assert not edited.find("OpName")


def test_an_argument_without_a_variable_still_has_its_binding():
    module = described("void main() {}", "a: memref<f32>", "b: memref<f32>")
    with pytest.raises(SpvbinError, match="collide"):
        spvbin.edit(module, rebind={(0, 0): (0, 1)})
    (kernel,) = spvbin.reflect(spvbin.edit(module, rebind={(0, 0): (0, 2)})).as_dict()["kernels"]
    assert [argument["binding"] for argument in kernel["arguments"]] == [2, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rebind": {(0, 0): (0, 4)}}, "bindings 0:0 and 0:4 would collide at 0:4"),
        ({"rebind": {(0, 0): (7, 7), (0, 1): (7, 7)}}, "collide at 7:7"),
        ({"rebind": {(0, 2): (0, 3)}}, "no binding 0:2; the module has 0:0, 0:1, 0:4, 1:2"),
        ({"rebind": {2: 3}}, "no set 2"),
        ({"rebind": {(0, 0): (0, 2**32)}}, "of 32 bits"),
        ({"rebind": {(0, 0): 1}}, "two sets or two"),
        ({"specialize": {99: 1}}, r"no specialization constant `99`; the module has .*8 \(`count`\)"),
        ({"specialize": {8: 1.5}}, "int32 cannot hold 1.5"),
        ({"specialize": {11: -1}}, "uint32 cannot hold -1"),
        ({"specialize": {7: 1e39}}, "float32 cannot hold"),
        ({"specialize": {9: 2}}, "a Boolean cannot hold 2"),
        ({"rename_entry": {"other": "x"}}, "no entry point `other`"),
        ({"rename_entry": {"main": "a\0b"}}, "cannot be the name"),
    ],
)
def test_a_bad_edit_is_explained(options, message):
    with pytest.raises(SpvbinError, match=message):
        spvbin.edit(sample("blocks"), **options)


def test_two_entry_points_of_one_stage_cannot_share_a_name():
    module = spvbin.assemble(TWO_STAGES.replace("OpEntryPoint Vertex", "OpEntryPoint Fragment"))
    with pytest.raises(SpvbinError, match="collide under the name `vertex`"):
        spvbin.edit(module, rename_entry={"fragment": "vertex"})


SIZES = """
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int rows = 4;
layout(constant_id = 2) const int columns = 2;
layout(constant_id = 3) const int bias = 1;
shared float tile[rows - columns], parts[8 / columns];
void main() { tile[0] = parts[0] + bias; }
"""


@pytest.mark.parametrize("target", ["vulkan1.1", "vulkan1.3"])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({0: 0}, "`0` to 0 makes a workgroup size 0"),
        ({"rows": 2}, "`rows` to 2 makes the length of an array 0"),
        ({"rows": -1}, "array -3"),
        ({"columns": 0}, "array undefined"),
    ],
)
def test_a_size_cannot_be_specialized_below_one(target, values, message):
    with pytest.raises(SpvbinError, match=message):
        spvbin.edit(glsl(SIZES, target=target), specialize=values)


def test_only_the_final_sizes_count():
    assert_valid(spvbin.edit(glsl(SIZES), specialize={"rows": 2, "columns": 1, "bias": 0}))


def stages():
    tint = "layout(binding = 5) uniform Tint { vec4 tint; };"
    fragment = "layout(binding = 2) uniform sampler2D picture; layout(constant_id = 0) const float gain = 1;"
    return glsl(f"{tint} void main() {{}}", "vert"), glsl(f"{tint} {fragment} void main() {{}}", "frag")


def test_the_stages_of_a_pipeline_are_compacted_together():
    vertex, fragment = spvbin.edit_pipeline(stages(), compact_bindings=True)
    assert slots(vertex) == {"Tint": (0, 1)} and slots(fragment) == {"picture": (0, 0), "Tint": (0, 1)}


def test_compacting_a_lone_graphics_stage_warns():
    with pytest.warns(spvbin.SpvbinWarning, match="Vertex stage were compacted alone"):
        spvbin.edit(stages()[0], compact_bindings=True)


def test_an_edit_need_concern_only_one_stage_but_may_collide_with_any():
    vertex, fragment = spvbin.edit_pipeline(stages(), rebind={(0, 2): (1, 0)}, specialize={"gain": 2})
    assert bytes(vertex) == stages()[0] and slots(fragment)["picture"] == (1, 0)
    other = glsl("layout(binding = 2) uniform sampler2D picture; void main() {}", "frag")
    with pytest.raises(SpvbinError, match="0:2 and 0:5 would collide"):
        spvbin.edit_pipeline([stages()[0], other], rebind={(0, 5): (0, 2)})


def test_a_misspelt_edit_is_an_error():
    with pytest.raises(TypeError, match="no edit 'stirp'"):
        spvbin.edit(axpy(), stirp=True)

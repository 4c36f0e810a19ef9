"""Running modules that spvbin did not build."""

import struct

import numpy as np
import pytest

import spvbin
from spvbin import SpvbinError
from tests.host.shaders import AXPY, axpy, glsl
from tests.support import missing, need_current_spirv_tools

FLOATS = np.ones(4, np.float32)


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3", "vulkan1.4"])
def test_every_version_of_vulkan_runs(device, hardware, target):
    if hardware.version == "1.2" < target[-3:]:
        pytest.skip("the device is open under Vulkan 1.2")
    if target == "vulkan1.4":  # An older glslang does not know it.
        need_current_spirv_tools()
    y = FLOATS.copy()
    device.run(glsl(AXPY, target=target), bindings={1: FLOATS, 2: y}, push={"a": 2, "n": 3}, groups=1)
    assert y.tolist() == [3, 3, 3, 1]


@pytest.mark.parametrize("keys", [((0, 1), (0, 2)), ("X", "Y"), ("0:1", 2)])
def test_a_binding_goes_by_slot_or_name_and_works_for_our_kernels_too(device, keys):
    y = np.ones(8, np.float32)
    device.run(axpy(), bindings=dict(zip(keys, (FLOATS, y[::-2]), strict=True)), push=struct.pack("fI", 2, 4), groups=1)
    assert y.tolist() == [1, 3] * 4


def test_blocks_are_packed_from_their_members(device):
    source = """
    struct Light { vec3 colour; float power; };
    layout(set = 2, binding = 3) uniform Scene {
        float steps[2]; layout(row_major) mat2x3 skew; Light lights[2];
    } scene;
    layout(push_constant) uniform P { layout(offset = 16) ivec2 at; bool on; Light key; };
    layout(binding = 0) buffer Out { float results[]; };
    void main() {
        results[0] = scene.steps[1]; results[1] = scene.skew[1][0]; results[2] = scene.lights[1].colour.y;
        results[3] = on ? at.y : 0; results[4] = key.power;
    }"""
    scene = {"steps": [1, 2], "skew": [[3, 4, 5], [6, 7, 8]], "lights.colour": range(10, 16), "lights.power": [0, 0]}
    push = {"at": (1, -9), "on": True, "key.colour": np.zeros(3), "key.power": 0.5}
    results = np.zeros(5, np.float32)
    device.run(glsl(source), bindings={"scene": scene, "Out": results}, push=push, groups=1)
    assert results.tolist() == [2, 6, 14, -9, 0.5]


def test_an_array_in_the_shape_of_its_block_gets_the_padding_that_the_block_has(device):
    source = """
    layout(binding = 0) buffer Points { vec3 points[]; };
    layout(binding = 1) uniform Scales { float scales[2]; };
    void main() { for (int i = 0; i < points.length(); i++) points[i] *= scales[i]; }"""
    points = np.ones((2, 3), np.float32)
    device.run(glsl(source), bindings={0: points, 1: np.float32([2, 3])}, groups=1)
    assert points.tolist() == [[2] * 3, [3] * 3]


def test_records_are_passed_as_their_bytes(device):
    source = "struct R { int a; float b; }; layout(binding = 0) buffer B { R r[]; }; void main() { r[1].b = r[0].a; }"
    records = np.array([(7, 0), (0, 0)], "i4, f4")
    device.run(glsl(source), bindings={0: records}, groups=1)
    assert records.tolist() == [(7, 0), (0, 7)]


@pytest.mark.parametrize("length", ["3", ""])
def test_an_array_of_descriptors_takes_a_list(device, hardware, length):
    if not length and "runtimeDescriptorArray" not in hardware.features:
        missing("the device has no arrays of descriptors of open length")
    source = f"""
    #extension GL_EXT_nonuniform_qualifier : require
    layout(binding = 0) buffer B {{ uint value; }} parts[{length}];
    void main() {{ parts[gl_WorkGroupID.x].value = gl_WorkGroupID.x + 5; }}"""
    parts = [np.zeros(1, np.uint32), device.array(np.zeros(1, np.uint32)), np.zeros((), np.int32)]
    device.run(glsl(source), bindings={0: parts}, groups=3)
    assert [np.asarray(part).item() for part in parts] == [5, 6, 7]


def test_images_samplers_and_layers(device):
    source = """
    layout(binding = 0) uniform texture2DArray source;
    layout(binding = 1) uniform sampler nearest;
    layout(binding = 2, rgba8) uniform image2D target;
    void main() {
        ivec2 at = ivec2(gl_WorkGroupID.xy);
        imageStore(target, at, textureLod(sampler2DArray(source, nearest), vec3((at + 0.5) / vec2(3, 2), 1), 0).abgr);
    }"""
    layers, target = np.arange(48, dtype=np.uint8).reshape(2, 2, 3, 4), np.zeros((2, 3, 4), np.uint8)
    device.run(glsl(source), bindings={0: layers, 2: target}, groups=(3, 2))
    np.testing.assert_array_equal(target, layers[1, ..., ::-1])


def test_texel_buffers(device):
    source = """
    layout(binding = 0) uniform isamplerBuffer source;
    layout(binding = 1, rg32f) uniform imageBuffer target;
    void main() { imageStore(target, 1, vec4(texelFetch(source, 2).x, textureSize(source), 0, 0)); }"""
    target = np.zeros((2, 2), np.float32)
    device.run(glsl(source), bindings={0: np.int8([4, 5, -6]), 1: target}, groups=1)
    assert target.tolist() == [[0, 0], [-6, 3]]


def test_buffer_references_are_refused(device):
    source = """
    #extension GL_EXT_buffer_reference : require
    layout(buffer_reference) buffer Cell { int value; };
    layout(push_constant) uniform P { Cell cell; };
    void main() { cell.value = 1; }"""
    with pytest.raises(SpvbinError, match="buffer device addresses"):
        device.run(glsl(source), push={"cell": 0}, groups=1)


def test_features_and_extensions_are_enabled(device):
    source = """
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    #extension GL_EXT_shader_atomic_float : require
    #extension GL_EXT_debug_printf : require
    #extension GL_EXT_scalar_block_layout : require
    #extension GL_KHR_shader_subgroup_arithmetic : require
    #extension GL_EXT_shader_subgroup_extended_types_int8 : require
    layout(local_size_x = 4) in;
    layout(binding = 0, scalar) buffer A { float16_t half_; int8_t small; float total; vec3 straddles; };
    void main() { atomicAdd(total, float(half_) + float(subgroupMax(small))); if (total < 0) debugPrintfEXT("no"); }"""
    record = np.array((0.5, 2, 0, 0), np.dtype("f2, i1, f4, 3f4", align=True))
    device.run(glsl(source), bindings={0: record}, groups=2)
    assert record["f2"] == 20


def test_specialization_defaults_size_the_workgroup(device):
    source = "layout(local_size_x_id = 5) in; layout(binding = 0) buffer B { int n; }; void main() { atomicAdd(n, 1); }"
    count = np.zeros(1, np.int32)
    device.run(spvbin.edit(glsl(source), specialize={5: 6}), bindings={0: count}, groups=2)
    assert count == 12


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bindings": {1: FLOATS}}, r"uses binding 0:2 \(`Y`\), but nothing is bound"),
        ({"bindings": {(1, 1): FLOATS}}, r"no binding is `1:1`; the module has 0:1 \(`X`\), 0:2"),
        ({"bindings": {1: FLOATS, "X": FLOATS}}, "given twice"),
        ({"bindings": {1: np.ones(4), 2: FLOATS}}, "has dtype float64, but its block holds float32"),
        ({"bindings": {1: FLOATS, 2: FLOATS}}, "is written, and overlaps"),
        ({"bindings": {1: [1.0, 2.0], 2: FLOATS}}, "takes one NumPy array"),
        ({"push": {"a": 1}}, "no value is given for `n`"),
        ({"push": {"a": 1, "n": 1, "m": 1}}, "no member `m` in the push constants, only: a, n"),
        ({"push": {"a": [1, 2], "n": 1}}, r"`a` takes the shape \(\), not \(2,\)"),
        ({"push": {"a": 1, "n": -1}}, "cannot hold -1"),
        ({"push": b"1234"}, "take 8 bytes, not 4"),
        ({"push": [1, 2]}, "`push` takes a dictionary or bytes"),
        ({"bindings": [FLOATS]}, "`bindings` takes a dictionary"),
        ({"groups": None}, r"give the number of workgroups.*\(4, 1, 1\)"),
    ],
)
def test_a_bad_call_is_explained(device, changes, message):
    call = {"bindings": {1: FLOATS, 2: FLOATS.copy()}, "push": {"a": 1, "n": 1}, "groups": 1}
    with pytest.raises(SpvbinError, match=message):
        device.run(glsl(AXPY), **call | changes)


@pytest.mark.parametrize(
    ("declaration", "use", "value", "message"),
    [
        ("uniform U { vec4 a[2]; }", "a[1]", FLOATS, "has 16 bytes, but its block takes 32"),
        ("uniform samplerCube a", "textureLod(a, vec3(1), 0)", FLOATS, "is a Cube image"),
        ("uniform sampler2D a", "textureLod(a, vec2(1), 0)", FLOATS, "takes 2 axes"),
        ("uniform sampler1D a", "textureLod(a, 1, 0)", np.ones(4), "has dtype float64"),
        ("uniform sampler1D a", "textureLod(a, 1, 0)", FLOATS[:0], "an image cannot be"),
        ("uniform sampler1D a", "textureLod(a, 1, 0)", np.ones(1 << 20, np.uint8), "maxImageDimension1D"),
        ("layout(rg16f) uniform image1D a", "imageLoad(a, 0)", FLOATS, "2 channels of float16, not 1 of float32"),
    ],
)
def test_a_resource_that_does_not_fit_is_explained(device, declaration, use, value, message):
    source = f"layout(binding = 0) {declaration}; void main() {{ vec4 v = {use}; }}"
    with pytest.raises(SpvbinError, match=message):
        device.run(glsl(source), bindings={0: value}, groups=1)

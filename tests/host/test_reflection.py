import json
import sys
import warnings
from itertools import product

import pytest

import spvbin
from spvbin import SpvbinError, SpvbinWarning
from tests.host.samples import SAMPLES, TWO_STAGES, sample
from tests.host.shaders import axpy, described, glsl
from tests.support import ROOT, missing, tool


def report(module, **options):
    return spvbin.reflect(module, **options).as_dict()


def restricted(ours, theirs):
    """Our report without the keys that theirs lacks."""
    if isinstance(theirs, dict):
        return {key: restricted(ours[key], value) for key, value in theirs.items() if key in ours}
    if isinstance(theirs, list) and len(ours) == len(theirs):
        return [restricted(*pair) for pair in zip(ours, theirs, strict=True)]
    return ours


def assert_agrees_with_spirv_cross(module):
    theirs = json.loads(tool("spirv-cross", "-", "--reflect", stdin=bytes(module)).stdout)
    ours = report(module)
    # Older releases of SPIRV-Cross know neither mesh shaders nor LocalSizeId.
    if any(one["mode"] == "???" or 0 in one.get("workgroup_size", ()) for one in theirs["entryPoints"]):
        del theirs["entryPoints"]
    assert restricted(ours, theirs) == theirs
    assert ours.keys() - theirs.keys() <= {"entryPoints", "bindings", "requirements", "shader_record_buffers"}


@pytest.mark.parametrize(("name", "flags"), list(product(SAMPLES, [(), ("-g0",)])))
def test_the_report_holds_all_that_spirv_cross_prints(name, flags):
    assert_agrees_with_spirv_cross(sample(name, *flags))


@pytest.mark.parametrize("version", [(1, 0), (1, 4)])
def test_several_entry_points_are_listed_as_spirv_cross_lists_them(version):
    module = spvbin.assemble(TWO_STAGES)
    module.version = version
    assert_agrees_with_spirv_cross(module)
    assert "inputs" not in report(module)
    assert [one["location"] for one in report(module, entry="vertex")["inputs"]] == [3]


def test_each_entry_point_lists_what_it_really_uses():
    found = report(spvbin.assemble(TWO_STAGES))
    used = {entry["name"]: [one["binding"] for one in entry["bindings"]] for entry in found["entryPoints"]}
    assert used == {"vertex": [], "fragment": [4]}
    assert [one["binding"] for one in found["bindings"]] == [4, 7]


@pytest.mark.parametrize("flags", [(), ("-gVS",)])
def test_use_follows_calls_but_not_debug_information(flags):
    (entry,) = report(sample("blocks", *flags))["entryPoints"]
    assert [one["name"] for one in entry["bindings"]] == ["inputs", "Out", "scene"]
    assert (entry["push_constant_size"], entry["workgroup_memory_size"]) == (52, 80)


def test_each_resource_has_its_descriptor_type_and_count():
    found = report(sample("images"))
    types = [one["descriptor_type"].removeprefix("VK_DESCRIPTOR_TYPE_") for one in found["bindings"][1:10]]
    assert types == [
        *("COMBINED_IMAGE_SAMPLER", "SAMPLED_IMAGE", "SAMPLER", "UNIFORM_TEXEL_BUFFER", "UNIFORM_TEXEL_BUFFER"),
        *("STORAGE_TEXEL_BUFFER", "STORAGE_IMAGE", "STORAGE_IMAGE", "INPUT_ATTACHMENT"),
    ]
    assert [one["count"] for one in found["separate_images"]] == [1, 6, 1]
    assert report(sample("pointers"))["ssbos"][0]["count"] == 0


def test_views_of_one_binding_are_one_binding():
    source = """
    layout(binding = 3) readonly buffer Scalars { float x[]; };
    layout(binding = 3) buffer Vectors { vec4 v[]; };
    void main() { v[1] = vec4(x[0]); }"""
    found = report(glsl(source))
    assert len(found["ssbos"]) == 2
    assert [(one["binding"], one["written"]) for one in found["bindings"]] == [(3, True)]


@pytest.mark.parametrize(
    ("length", "count"),
    [("n * 3 - 1", 14), ("-n / 2 + 9", 7), ("n > 4 ? n << 1 : 1", 10), ("uint(n) % 3u", 2), ("gl_WorkGroupSize.y", 6)],
)
def test_a_length_that_can_be_specialized_counts_at_its_default(length, count):
    source = f"""
    layout(local_size_x_id = 1, local_size_y = 6) in;
    layout(constant_id = 0) const int n = 5;
    layout(binding = 0) uniform sampler2D images[{length}];
    void main() {{}}"""
    assert report(glsl(source))["bindings"][0]["count"] == count


TYPES = "#extension GL_EXT_shader_explicit_arithmetic_types : require\n"
BYTES = TYPES + "layout(binding = 0) buffer B { int8_t b; }; void main() { b += b; }"
SCALAR = "#extension GL_EXT_scalar_block_layout : require\nvoid main() {}\n"
SUBGROUP = """#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_EXT_shader_subgroup_extended_types_int16 : require
"""
ATOMIC = "#extension GL_EXT_shader_atomic_float : require\n"


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("void main() {}", "1.0", []),
        (BYTES, "1.1", ["shaderInt8", "storageBuffer8BitAccess", "VK_KHR_8bit_storage", "VK_KHR_shader_float16_int8"]),
        (BYTES, "1.2", ["shaderInt8", "storageBuffer8BitAccess"]),
        ("layout(local_size_x_id = 2) in; void main() {}", "1.3", ["maintenance4"]),
        (
            ATOMIC + "shared float s; void main() { atomicAdd(s, 1); }",
            "1.1",
            ["shaderSharedFloat32AtomicAdd", "VK_EXT_shader_atomic_float"],
        ),
        (
            TYPES + SUBGROUP + "shared int16_t s; void main() { s = subgroupAdd(s); }",
            "1.2",
            [
                *("shaderInt16", "shaderSubgroupExtendedTypes"),
                *("VK_SUBGROUP_FEATURE_ARITHMETIC_BIT", "VK_SUBGROUP_FEATURE_BASIC_BIT"),
            ],
        ),
        (SCALAR + "layout(binding = 0, scalar) buffer B { float a; vec3 b; vec2 c; };", "1.2", []),
        (SCALAR + "layout(binding = 0, scalar) buffer B { float a; vec3 b; };", "1.0", ["VK_KHR_relaxed_block_layout"]),
        (SCALAR + "layout(binding = 0, scalar) buffer B { vec3 a[2]; };", "1.2", ["scalarBlockLayout"]),
        (SCALAR + "layout(binding = 0, scalar) buffer B { vec2 a; vec3 b; };", "1.2", ["scalarBlockLayout"]),
        (SCALAR + "layout(binding = 0, std430) uniform B { float a[2]; };", "1.2", ["uniformBufferStandardLayout"]),
    ],
)
def test_requirements_are_what_must_be_enabled(source, target, expected):
    needs = report(glsl(source, target=f"vulkan{target}"))["requirements"]
    assert needs["vulkan_version"] == target
    assert needs["features"] + needs["extensions"] + needs["properties"] == expected


def test_a_module_for_opencl_says_what_vulkan_lacks():
    module = spvbin.assemble("OpCapability Kernel\nOpCapability Addresses\nOpMemoryModel Physical64 OpenCL")
    assert report(module)["requirements"]["not_in_vulkan"] == ["the capability Kernel", "the capability Addresses"]


def test_a_kernel_tells_its_arguments_and_its_grid():
    (kernel,) = report(axpy())["kernels"]
    assert kernel["arguments"][0] == {
        "name": "a",
        "type": "f32",
        "push_constants": [{"name": "a", "type": "f32", "offset": 0}],
    }
    assert kernel["arguments"][2] == {
        "name": "y",
        "type": "memref<?xf32>",
        "set": 0,
        "binding": 2,
        "written": True,
        "descriptor_type": "VK_DESCRIPTOR_TYPE_STORAGE_BUFFER",
        "push_constants": [{"name": "y_size0", "type": "i32", "offset": 8}],
    }
    assert kernel["grid"]["groups"] == ["x_size0 ceildiv 4", "1", "1"]
    assert spvbin.AffineMap.parse(kernel["grid"]["map"]).evaluate((), (0, 9, 9)) == (3, 1, 1)


def test_a_stale_description_is_left_out_with_a_warning():
    module = axpy()
    module.find("OpEntryPoint")[0].name = "other"
    with pytest.warns(SpvbinWarning, match="stale"):
        assert "kernels" not in report(module)


def test_the_table_shows_blocks_and_keeps_names_from_the_terminal():
    rows = [line.split() for line in str(spvbin.reflect(sample("blocks"))).splitlines()]
    assert ["0:0", "inputs", "STORAGE_BUFFER", "2", "read", "In[2]"] in rows
    assert ["48", "bones", "mat4[2][3]", "192"] in rows
    assert ["8", "count", "int", "3"] in rows
    assert "a\\x1b[2J\\nb" in str(spvbin.reflect(described("void main() {}", "a\x1b[2J\nb: f32")))


def test_json_has_no_infinity():
    module = spvbin.edit(sample("blocks"), specialize={"scale": float("inf")})
    assert '"default_value": "inf"' in json.dumps(report(module), allow_nan=False)


@pytest.mark.parametrize("element", ["%array", "%nowhere"])
def test_declarations_that_lead_nowhere_are_an_error(element):
    text = f"%array = OpTypeRuntimeArray {element}\n%p = OpTypePointer Uniform %array\n%v = OpVariable %p Uniform"
    with pytest.raises(SpvbinError):
        spvbin.reflect(spvbin.assemble(text))


def test_structures_that_double_at_each_level_are_refused_quickly():
    levels = "".join(f"%s{level + 1} = OpTypeStruct %s{level} %s{level}\n" for level in range(60))
    text = f"%s0 = OpTypeFloat 32\n{levels}%p = OpTypePointer Uniform %s60\n%v = OpVariable %p Uniform"
    with pytest.raises(SpvbinError, match="100,000 nested members"):
        spvbin.reflect(spvbin.assemble(text))


def test_an_unknown_entry_point_lists_those_that_exist():
    with pytest.raises(SpvbinError, match="no entry point `x`; the module has main"):
        spvbin.reflect(axpy(), entry="x")


def test_the_table_of_requirements_is_what_the_script_extracts(tmp_path):
    if not (ROOT / ".tools/share/vulkan/registry/vk.xml").exists():
        missing("needs the Vulkan headers that scripts/setup takes from conda-forge")
    tool(sys.executable, ROOT / "scripts/extract_vulkan.py", "-o", tmp_path / "vulkan.json")
    assert (tmp_path / "vulkan.json").read_text() == (ROOT / "spec/vulkan.json").read_text()


def test_inputs_tell_how_they_are_interpolated():
    source = """
    layout(location = 0, component = 2) noperspective centroid in vec2 a;
    layout(location = 1) in Block { flat int b; sample float c; };
    layout(location = 3) in float d;
    layout(early_fragment_tests) in;
    void main() { gl_FragDepth = gl_FragCoord.z; }"""
    found = report(module := glsl(source, "frag"))
    a, block, d = sorted(found["inputs"], key=lambda one: one["location"])
    b, c = found["types"][block["type"]]["members"]
    assert (a["component"], a["interpolation"], a["centroid"]) == (2, "noperspective", True)
    assert (b["interpolation"], c["sample"], d["interpolation"]) == ("flat", True, "smooth")
    (entry,) = found["entryPoints"]
    assert {(one["name"], one["direction"]) for one in entry["built_ins"]} == {
        ("FragCoord", "input"),
        ("FragDepth", "output"),
    }
    assert {one["name"] for one in entry["execution_modes"]} >= {"OriginUpperLeft", "EarlyFragmentTests"}
    assert ["0", "2", "a", "vec2", "noperspective", "centroid"] in map(
        str.split, str(spvbin.reflect(module)).splitlines()
    )


@pytest.mark.parametrize("flags", [(), ("-gVS",)])
def test_of_a_block_of_built_ins_only_the_used_members_count(flags):
    (entry,) = report(sample("patches", *flags))["entryPoints"]
    assert sorted((one["direction"], one["name"]) for one in entry["built_ins"]) == [
        ("input", "InvocationId"),
        ("input", "Position"),
        ("output", "Position"),
    ]
    assert entry["execution_modes"] == [{"name": "OutputVertices", "operands": [3]}]


def test_a_mode_that_takes_ids_shows_their_values():
    assert report(sample("pointers"))["entryPoints"][0]["execution_modes"] == [
        {"name": "LocalSizeId", "operands": [8, 1, 1]}
    ]


def test_hlsl_semantics_come_from_decorations_or_from_dxcs_names(tmp_path):
    (tmp_path / "s.vert").write_text("float4 main(float4 p : POSITION0) : SV_Position { return p; }")
    flags = ["-V", "-D", "-e", "main", "-fhlsl_functionality1"]
    tool("glslangValidator", *flags, tmp_path / "s.vert", "-o", tmp_path / "s.spv")
    found = report(tmp_path / "s.spv")
    assert found["inputs"][0]["semantic"] == "POSITION0"
    assert found["entryPoints"][0]["built_ins"][0]["semantic"].upper() == "SV_POSITION"
    module = spvbin.load(sample("feedback"))
    module.find("OpName", name="model")[0].name = "in.var.TEXCOORD3"
    assert report(module)["inputs"][0]["semantic"] == "TEXCOORD3"


def test_the_table_shows_workgroup_memory_and_no_grid_beyond_the_limit():
    assert "80 bytes" in str(spvbin.reflect(sample("blocks"))).splitlines()[2]
    assert "best grid (65535, 2, 1)\n" in str(
        spvbin.reflect(described("void main() {}", "a: f32", grid="()[a] -> (70000, 2, 1)"))
    )
    assert "each from 1 to 65535" in str(spvbin.reflect(axpy()))


def test_another_compilers_entry_point_may_stand_beside_a_kernel():
    module = axpy()
    (entry,) = module.find("OpEntryPoint")
    module.insert_after(entry, spvbin.Instruction("OpEntryPoint", "GLCompute", entry.entry_point, "other"))
    with warnings.catch_warnings(action="error"):
        assert [one["name"] for one in report(module)["kernels"]] == ["main"]

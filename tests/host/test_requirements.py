"""The report alone is enough to make the device and the pipeline. The validation layer is the judge."""

import pytest

import spvbin
from spvbin.host.requirements import Need, Option, summary, vulkan_table
from tests.host.application import make_pipeline
from tests.host.pipelines import EMPTY, GRAPHICS, MESHES, RAY_TRACING, TESSELLATION, compiled
from tests.host.shaders import glsl
from tests.support import missing, need_current_spirv_tools, spvbin_cli


def using(*extensions):
    return "".join(f"#extension GL_{name} : require\n" for name in extensions)


TYPES = using("EXT_shader_explicit_arithmetic_types")
BUFFER = "layout(binding = 0) buffer B { uint x; float f; };"
COLOUR = "layout(location = 0) out vec4 colour;"
MODE = using("EXT_spirv_intrinsics") + 'spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], {});\n'

# Each has its stages, its version of Vulkan, and something that it must be found to need.
CASES = {
    "graphics": (GRAPHICS, "1.0", "shaderSampledImageArrayDynamicIndexing"),
    "tessellation": (TESSELLATION, "1.0", "tessellationShader"),
    "mesh": (MESHES, "1.2", "taskShader"),
    "ray tracing": (RAY_TRACING, "1.2", "VK_KHR_deferred_host_operations"),
    "ray query": (
        {
            "comp": using("EXT_ray_query")
            + """layout(binding = 0) uniform accelerationStructureEXT world;
            void main() { rayQueryEXT q; rayQueryInitializeEXT(q, world, 0, 1, vec3(0), 0, vec3(1), 1); }"""
        },
        "1.2",
        "accelerationStructure",
    ),
    "narrow types on 1.0": (
        {"comp": TYPES + "layout(binding = 0) buffer B { int8_t b; float16_t h; }; void main() { b += b; h *= h; }"},
        "1.0",
        "VK_KHR_get_physical_device_properties2",
    ),
    "an extension of an extension": (
        {"comp": using("EXT_shader_atomic_float2") + BUFFER + "void main() { atomicMin(f, 1); }"},
        "1.1",
        "VK_EXT_shader_atomic_float",
    ),
    "reconvergence": (
        {"comp": using("EXT_maximal_reconvergence") + "void main() [[maximally_reconverges]] {}"},
        "1.1",
        "shaderMaximalReconvergence",
    ),
    "float controls": (
        {"comp": MODE.format("capabilities = [4466], 4461, 32") + EMPTY},
        "1.1",
        "shaderSignedZeroInfNanPreserveFloat32",
    ),
    "buffer references": (
        {
            "comp": using("EXT_buffer_reference")
            + """layout(buffer_reference) buffer R { int x; }; layout(push_constant) uniform P { R r; };
            void main() { r.x = 1; }"""
        },
        "1.1",
        "bufferDeviceAddress",
    ),
    "unsized arrays": (
        {
            "comp": using("EXT_nonuniform_qualifier")
            + "layout(binding = 0) buffer B { uint x; } all[]; void main() { all[nonuniformEXT(all[0].x)].x = 1; }"
        },
        "1.0",
        "VK_KHR_maintenance3",
    ),
    "a part of an output": (
        {
            "vert": "layout(location = 0) out vec4 a; void main() { a = vec4(1); }",
            "frag": COLOUR + "layout(location = 0) in vec2 a; void main() { colour = a.xyxy; }",
        },
        "1.0",
        "maintenance4",
    ),
    "subgroups in a fragment": (
        {
            "vert": EMPTY,
            "frag": using("KHR_shader_subgroup_ballot") + BUFFER + "void main() { f = subgroupBroadcast(f, x); }",
        },
        "1.2",
        "subgroupSupportedStages & VK_SHADER_STAGE_FRAGMENT_BIT",
    ),
    "two memory models": (
        {
            "vert": "#pragma use_vulkan_memory_model\n" + using("KHR_memory_scope_semantics") + EMPTY,
            "frag": BUFFER + "void main() { atomicAdd(x, 1); }",
        },
        "1.2",
        "vulkanMemoryModelDeviceScope",
    ),
    "layers from a vertex": (
        {"vert": using("ARB_shader_viewport_layer_array") + "void main() { gl_Layer = gl_BaseVertex; }", "frag": EMPTY},
        "1.1",
        "VK_EXT_shader_viewport_index_layer",
    ),
}


def listed(needs):
    return [*needs["features"], *needs["extensions"], *needs["instance_extensions"], *needs["properties"]]


@pytest.mark.usefixtures("current_driver")
@pytest.mark.parametrize(("sources", "version", "expected"), CASES.values(), ids=CASES)
def test_the_report_is_enough_to_make_the_pipeline(tmp_path, sources, version, expected):
    need_current_spirv_tools()
    modules = compiled(sources, f"vulkan{version}")
    assert expected in listed(spvbin.reflect_pipeline(modules).as_dict()["requirements"])
    if (errors := make_pipeline(tmp_path, modules)) is None:
        missing("the device does not offer all that these shaders need")
    assert errors == []


@pytest.mark.usefixtures("current_driver")
@pytest.mark.parametrize(
    ("sources", "left_out"), [(MESHES, "meshShader"), (RAY_TRACING, "VK_KHR_deferred_host_operations")]
)
def test_the_judge_notices_what_is_left_out(tmp_path, sources, left_out):
    assert make_pipeline(tmp_path, compiled(sources), without=[left_out])


@pytest.mark.parametrize(
    ("stage", "source", "version", "expected"),
    [
        (
            "comp",
            using("EXT_subgroup_uniform_control_flow") + "void main() [[subgroup_uniform_control_flow]] {}",
            "1.1",
            ["shaderSubgroupUniformControlFlow", "VK_KHR_shader_subgroup_uniform_control_flow"],
        ),
        (
            "comp",
            using("NV_compute_shader_derivatives")
            + "layout(derivative_group_linearNV, local_size_x = 4) in; void main() {}",
            "1.1",
            ["computeDerivativeGroupLinear", "VK_NV_compute_shader_derivatives"],
        ),
        (
            "vert",
            using("EXT_fragment_shading_rate") + "void main() { gl_PrimitiveShadingRateEXT = 1; }",
            "1.2",
            ["primitiveFragmentShadingRate", "VK_KHR_fragment_shading_rate"],
        ),
        (
            "mesh",
            using("NV_mesh_shader") + "layout(triangles, max_vertices = 3, max_primitives = 1) out; void main() {}",
            "1.1",
            ["meshShader", "VK_NV_mesh_shader"],
        ),
        (
            "comp",
            MODE.format("capabilities = [4466], 4461, 64") + MODE.format("capabilities = [4464], 4459, 16") + EMPTY,
            "1.2",
            ["shaderDenormPreserveFloat16", "shaderSignedZeroInfNanPreserveFloat64"],
        ),
    ],
)
def test_what_lavapipe_cannot_judge_is_as_the_specification_says(stage, source, version, expected):
    assert listed(spvbin.reflect(glsl(source, stage, f"vulkan{version}")).as_dict()["requirements"]) == expected


def test_val_says_when_valid_spirv_is_not_valid_for_vulkan():
    module = spvbin.load(glsl(EMPTY, "frag"))
    module.find("OpExecutionMode")[0].mode = "OriginLowerLeft"
    done = spvbin_cli("val", stdin=bytes(module))
    assert done.returncode == 0
    assert b"valid SPIR-V, but not valid for Vulkan" in done.stderr and b"OriginLowerLeft" in done.stderr
    assert spvbin_cli("val", "--target-env", "vulkan1.1", stdin=bytes(module)).returncode == 1
    assert spvbin_cli("val", "--target-env", "spv1.3", stdin=bytes(module)).stderr == b""


def test_val_is_silent_about_opencl_and_about_what_a_feature_allows():
    scalar = using("EXT_scalar_block_layout") + "layout(binding = 0, scalar) buffer B { vec3 a[2]; };" + EMPTY
    kernel = "OpCapability Kernel\nOpCapability Addresses\nOpCapability Linkage\nOpMemoryModel Physical64 OpenCL"
    for module in (glsl(scalar), bytes(spvbin.assemble(kernel))):
        done = spvbin_cli("val", stdin=module)
        assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2", "1.3", "1.4"])
def test_every_need_in_the_registry_can_be_met(version):
    table = vulkan_table()
    rows = [row for section in ("capabilities", "extensions", "features") for row in table[section].values()]
    for options in filter(None, rows):
        needs = [Need("", (Option(version),)), Need("", tuple(Option(**option) for option in options))]
        found = summary(needs)
        assert found["vulkan_version"] >= version and not found["not_in_vulkan"]
        enabled = {*found["extensions"], *found["instance_extensions"]}
        for name in enabled:
            assert any(
                all(has(found, enabled, one) for one in names) for names in table["dependencies"][name]["depends"]
            )


def has(found, enabled, name):
    core = name if name[0].isdigit() else vulkan_table()["dependencies"][name].get("version", "9")
    return name in enabled or core <= found["vulkan_version"]

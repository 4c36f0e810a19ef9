import numpy as np
import pytest

import spvbin
from spvbin import Instruction, SpvbinError, SpvbinWarning
from tests.host.samples import TWO_STAGES, sample
from tests.host.shaders import axpy, glsl
from tests.support import FIXTURES, assert_valid, tool

DATA = "layout(binding = 0) buffer Data { float x[]; };"


def named(module, name):
    return spvbin.edit(module, rename_entry={"main": name})


def linkable(source, linkage, target="vulkan1.1", flags=()):
    """GLSL whose function `shade` is imported, and loses its body; or is exported, and the module its entry point."""
    module = spvbin.load(glsl(source + "void main() {}" * (linkage != "Import"), "comp", target, ("--ku", *flags)))
    [function] = [one for one in module.functions if one.name.startswith("shade(")]
    module.instructions.insert(0, Instruction("OpCapability", "Linkage"))
    decoration = Instruction("OpDecorate", function.id, "LinkageAttributes", "shade", linkage)
    module.insert_before(module.find("OpTypeVoid", "OpTypeInt")[0], decoration)
    if linkage == "Import":
        declaration = [function.definition, *function.parameters, function.instructions[-1]]
        module.remove(*(one for one in function.instructions if one not in declaration))
        module.instructions = [one for one in module if one not in declaration]
        module.insert_before(module.find("OpFunction")[0], *declaration)
    else:
        module.remove(*module.find("OpEntryPoint", "OpExecutionMode", "OpExecutionModeId"))
    return module


def caller(declarations="", **options):
    source = f"{DATA} {declarations} float shade(float v) {{ return 0; }} void main() {{ x[1] = shade(x[0]); }}"
    return linkable(source, "Import", **options)


def library(declarations="", result="v * v", linkage="Export", **options):
    return linkable(f"{declarations} float shade(float v) {{ return {result}; }}", linkage, **options)


def ran(device, module, size=2, **options):
    x = np.float32([3] + [0] * (size - 1))
    device.run(module, bindings={0: x}, groups=1, **options)
    return x.tolist()


@pytest.mark.filterwarnings("ignore:.*LocalSizeId")
@pytest.mark.parametrize("names", ["blocks patches feedback rays mesh", "pointers patches mesh", "blocks patches"])
def test_shaders_of_any_stage_and_version_link_and_bind_as_they_did(names):
    parts = [named(sample(name, "-g"), name) for name in names.split()]
    linked = spvbin.link(parts)
    assert_valid(linked, "vulkan1.3")
    assert linked.version == max(part.version for part in parts)

    def entry_points(module):
        keys = ("bindings", "push_constant_size", "default_workgroup_size")
        return {one["name"]: [*map(one.get, keys)] for one in spvbin.reflect(module).as_dict()["entryPoints"]}

    assert entry_points(linked) == {name: one for part in parts for name, one in entry_points(part).items()}


@pytest.mark.parametrize("flags", [(), ("-g",), ("-gVS",)])
def test_equal_declarations_merge_even_where_they_point_to_each_other(flags):
    one = sample("pointers", *flags)
    linked = spvbin.link([named(one, "a"), named(one, "b")])
    assert_valid(linked, "vulkan1.3")
    for opname in ("OpTypeStruct", "OpTypePointer", "OpTypeForwardPointer", "OpSpecConstant", "OpMemberDecorate"):
        assert len(linked.find(opname)) == len(spvbin.link([one]).find(opname)) > 0


def test_types_that_differ_in_decorations_or_names_stay_apart():
    blocks = {
        "a": "std140) buffer A { float x[2]",
        "b": "std430) buffer A { float x[2]",
        "c": "std430) buffer C { float y[2]",
    }
    parts = [named(glsl(f"layout(binding = 0, {text}; }}; void main() {{}}"), name) for name, text in blocks.items()]
    report = spvbin.reflect(spvbin.link(parts)).as_dict()
    types = [report["types"][one["type"]] for one in report["ssbos"]]
    found = [(one["name"], one["members"][0]["name"], one["members"][0]["array_stride"]) for one in types]
    assert found == [("A", "x", 16), ("A", "x", 4), ("C", "y", 4)]


def test_decoration_groups_keep_to_their_own_targets():
    grouped = spvbin.assemble(TWO_STAGES.replace('" %colour', '" %colour %tint'))
    moved = spvbin.edit(grouped, rebind={1: 2}, rename_entry={"vertex": "v", "fragment": "f"})
    linked = spvbin.link([grouped, moved])
    assert_valid(linked, "vulkan1.3")
    slots = [(one["set"], one["binding"]) for one in spvbin.reflect(linked).as_dict()["bindings"]]
    assert slots == [(1, 4), (1, 7), (2, 4), (2, 7)]


@pytest.mark.parametrize("flags", [(), ("-g",), ("-gVS",)])
@pytest.mark.parametrize("order", [1, -1])
def test_an_import_calls_its_export(device, order, flags):
    linked = spvbin.link([caller(flags=flags), library(flags=flags)][::order])
    assert_valid(linked)
    assert ran(device, linked) == [3, 9]


@pytest.mark.parametrize(
    "targets", [("vulkan1.0", "vulkan1.3"), ("vulkan1.3", "vulkan1.0"), ("vulkan1.0", "vulkan1.1")]
)
def test_an_older_module_is_upgraded_and_a_library_shares_its_callers_resources(device, targets):
    shared = "layout(push_constant) uniform Push { float gain; };"
    main = f"{DATA} {shared} float shade(float v) {{ return 0; }}"
    main += "void main() { x[gl_GlobalInvocationID.x + 1] = shade(gain); }"
    code = library(
        shared + "float own = 1;", "v * gain + gl_GlobalInvocationID.y + gl_NumWorkGroups.x", target=targets[1]
    )
    linked = spvbin.link([linkable(main, "Import", targets[0]), spvbin.edit(code, strip=True)])
    assert_valid(linked, max(targets))
    assert ran(device, linked, push={"gain": 4}) == [3, 17]


def test_sharing_a_structure_costs_no_other_its_name():
    shade = "struct Light { float power; }; float shade(Light light) { return light.power; }"
    main = f"{DATA} struct Other {{ float y; }}; {shade} void main() {{ Other o; x[0] = shade(Light(o.y)); }}"
    linked = spvbin.link([spvbin.edit(linkable(shade, "Export"), strip=True), linkable(main, "Import")])
    assert_valid(linked)
    assert sorted(linked.name(one.result) for one in linked.find("OpTypeStruct")) == ["Data", "Light", "Other"]


def test_a_library_keeps_its_exports_and_can_be_linked_again(device):
    partial = spvbin.link([caller(), named(glsl("void main() {}"), "other")], library=True)
    assert_valid(partial, "spv1.3")
    assert ran(device, spvbin.link([partial, spvbin.link([library()])]), entry="main") == [3, 9]


def test_a_definition_that_may_be_repeated_gives_way_to_an_export(device):
    weak = [library(result="v", linkage="LinkOnceODR") for _ in range(2)]
    assert ran(device, spvbin.link([caller(), *weak])) == [3, 3]
    assert ran(device, spvbin.link([caller(), *weak, library()])) == [3, 9]


KERNEL = """
    OpCapability Addresses
    OpCapability Kernel
    OpCapability Linkage
    OpMemoryModel Physical32 OpenCL
    OpDecorate %table LinkageAttributes "table" {linkage}
    OpDecorate %size LinkageAttributes "__spirv_BuiltInWorkgroupSize" Import
    OpDecorate %size BuiltIn WorkgroupSize
    %int = OpTypeInt 32 0
    %int3 = OpTypeVector %int 3
    %input = OpTypePointer Input %int3
    %size = OpVariable %input Input
    %pointer = OpTypePointer CrossWorkgroup %int
    {rest}
"""


def test_an_imported_variable_is_declared_before_an_initializer_names_it():
    user = """%table = OpVariable %pointer CrossWorkgroup
        %indirect = OpTypePointer CrossWorkgroup %pointer
        %alias = OpVariable %indirect CrossWorkgroup %table"""
    owner = "%seven = OpConstant %int 7\n%table = OpVariable %pointer CrossWorkgroup %seven"
    texts = KERNEL.format(linkage="Import", rest=user), KERNEL.format(linkage="Export", rest=owner)
    linked = spvbin.link(map(spvbin.assemble, texts))
    assert_valid(linked, "spv1.6")
    table, alias = linked.find("OpVariable", storage_class="CrossWorkgroup")
    assert alias.initializer == table.result and linked.constant_value(table.initializer) == 7


def counter(name, size):
    return named(
        glsl(f"layout({size}) in; {DATA} void main() {{ x[gl_LocalInvocationID.x] = gl_WorkGroupSize.x; }}"), name
    )


def test_each_entry_point_keeps_its_workgroup_size(device):
    linked = spvbin.link([counter("two", "local_size_x = 2"), counter("three", "local_size_x = 3")])
    assert_valid(linked)
    assert [ran(device, linked, 3, entry=name) for name in ("two", "three")] == [[2, 2, 0], [3, 3, 3]]


@pytest.mark.usefixtures("current_driver")
def test_a_workgroup_size_stays_specializable(device):
    parts = [counter("open", "local_size_x_id = 0"), counter("two", "local_size_x = 2")]
    with pytest.warns(SpvbinWarning, match="module 0 .*maintenance4"):
        linked = spvbin.edit(spvbin.link(parts), specialize={0: 3})
    assert_valid(linked, "vulkan1.3")
    assert [ran(device, linked, 3, entry=name) for name in ("open", "two")] == [[3, 3, 3], [2, 2, 0]]
    assert_valid(spvbin.link([parts[0], counter("same", "local_size_x_id = 0")]), "vulkan1.1")


def test_entry_points_keep_their_own_defaults_of_one_specialization_id(device):
    sources = {
        n: f"{DATA} layout(constant_id = 1) const float gain = {n}; void main() {{ x[1] = gain; }}" for n in "57"
    }
    linked = spvbin.link([named(glsl(source), name) for name, source in sources.items()])
    assert [ran(device, linked, entry=name) for name in "57"] == [[3, 5], [3, 7]]


def test_kernels_stay_described_beside_other_shaders(device):
    built = spvbin.compile((FIXTURES / "kernels/loops_scale_tail.mlir").read_text())
    linked = spvbin.link([counter("plain", "local_size_x = 2"), named(axpy(), "axpy"), built])
    assert_valid(linked)
    assert spvbin.reflect(linked).as_dict()["kernels"][1:] == spvbin.reflect(built).as_dict()["kernels"]
    device.run(linked, 2, np.ones(9, np.float32), y := np.ones(9, np.float32), entry="axpy")
    assert y.tolist() == [3] * 9
    assert ran(device, linked, entry="plain") == [2, 2]


def with_vulkan_memory_model():
    module = glsl(f"{DATA} void main() {{ x[0] = 1; }}")
    return named(tool("spirv-opt", "--upgrade-memory-model", "-", "-o", "-", stdin=module).stdout, "new")


def laid_out_local():
    module = spvbin.load(glsl("struct Pair { float a; }; void main() { Pair pairs[2]; pairs[0].a = 1; }"))
    offset = Instruction("OpMemberDecorate", module.find("OpTypeStruct")[0].result, 0, "Offset", 0)
    module.insert_before(module.find("OpTypeVoid")[0], offset)
    return module


def test_a_module_that_shares_no_memory_takes_the_vulkan_memory_model():
    linked = spvbin.link([glsl("void main() {}"), with_vulkan_memory_model()])
    assert_valid(linked)
    assert linked.find("OpMemoryModel")[0].memory_model.name == "Vulkan"


@pytest.mark.filterwarnings("ignore:.*LocalSizeId")
@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (lambda: [], "at least one module"),
        (lambda: [axpy(), b"text"], "module 1: word 0"),
        (lambda: [axpy(), axpy()], "module 0 and module 1 both have the GLCompute entry point `main`"),
        (lambda: [sample("images"), sample("pointers")], r"module 0: .*texel buffer .*, which SPIR-V 1\.6 forbids"),
        (
            lambda: [sample("blocks"), named(sample("pointers"), "b")],
            "id 3 has 32 bits in module 0, but 16 in module 1",
        ),
        (lambda: [laid_out_local(), sample("mesh")], r"module 0: .*buffer's layout, which SPIR-V 1\.5 forbids"),
        (lambda: {"app": caller()}, "app imports `shade`, which no module exports"),
        (lambda: [caller(), library(), library()], "`shade` is exported by both module 1 and module 2"),
        (
            lambda: [caller(), linkable("int shade(vec2 v) { return 1; }", "Export")],
            r"`shade` has the type float32\(Function float32\*\) in module 0, but int32\(Function float32x2\*\) in",
        ),
        (
            lambda: [caller(), library("layout(binding = 0) uniform Gain { float k; } gain;", "gain.k")],
            r"`main` uses the binding 0:0, declared in one way in module 0 and in another in module 1 \(`gain`\)",
        ),
        (
            lambda: [
                linkable(
                    "layout(constant_id = 2) const float a = 1; float shade(float v) { return 0; }"
                    "void main() { shade(a); }",
                    "Import",
                ),
                library("layout(constant_id = 2) const float b = 2;", "b"),
            ],
            r"uses the specialization id 2, .*\(`a`\) .*\(`b`\)",
        ),
        (
            lambda: [glsl("void main() { barrier(); }"), with_vulkan_memory_model()],
            "memory model GLSL450, and module 1 has Vulkan, under which its OpControlBarrier",
        ),
        (
            lambda: [axpy(), spvbin.assemble("OpMemoryModel Physical64 OpenCL")],
            "module 1 has the addressing model Physical64, and module 0 has Logical",
        ),
    ],
)
def test_what_cannot_be_linked_is_named(parts, message):
    with pytest.raises(SpvbinError, match=message):
        spvbin.link(parts())

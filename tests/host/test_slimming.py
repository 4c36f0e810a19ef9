import lzma

import numpy as np
import pytest

import spvbin
from spvbin import Instruction, SpvbinError
from tests.host.samples import SAMPLES, TWO_STAGES, sample
from tests.host.shaders import axpy, glsl
from tests.support import assert_valid, shuffled, tool

SPARE = """
layout(local_size_x = 2) in;
layout(binding = 0) buffer Spare { double never[]; };
layout(binding = 3) buffer Data { float x[]; };
layout(constant_id = 5) const int idle = 1;
shared float cache[8];
float only_from_dead(float v) { return float(never[0]) + v; }
float dead(float v) { return only_from_dead(v) * cache[1]; }
float twice(float v) { return 2 * v; }
void main() { x[gl_LocalInvocationIndex] = twice(x[gl_LocalInvocationIndex]); }
"""
HLSL = """
AppendStructuredBuffer<float4> log;
float4 main(float4 colour : COLOR) : SV_Target { log.Append(colour); return colour; }
"""
HEAD = """
    OpCapability Shader
    OpCapability Linkage
    OpExtension "SPV_KHR_non_semantic_info"
    %notes = OpExtInstImport "NonSemantic.Notes"
    OpMemoryModel Logical GLSL450
"""


def function(name):
    return f"%{name} = OpFunction %void None %type\n%{name}_entry = OpLabel\nOpReturn\nOpFunctionEnd\n"


LIBRARY = f"""{HEAD}
    OpEntryPoint Vertex %main "main"
    %kept = OpString "about main"
    %lost = OpString "about hidden"
    OpName %hidden "hidden"
    OpDecorate %exported LinkageAttributes "exported" Export
    %void = OpTypeVoid
    %type = OpTypeFunction %void
    {function("main")}{function("exported")}{function("hidden")}
    %a = OpExtInst %void %notes 1 %main %kept
    %b = OpExtInst %void %notes 1 %hidden %lost
    %c = OpExtInst %void %notes 2 %b
"""


def capabilities(module):
    return {one.capability.name for one in module.find("OpCapability")}


@pytest.mark.parametrize(("target", "debug"), [("vulkan1.0", "-g"), ("vulkan1.2", "-gVS"), ("vulkan1.3", "-g")])
def test_what_no_entry_point_reaches_goes_and_the_rest_runs(device, target, debug):
    lean = spvbin.edit(glsl(SPARE, target=target, flags=("--keep-uncalled", debug)), remove_unused=True)
    assert_valid(lean, target)
    assert [one.name for one in lean.functions] == ["main", "twice(f1;"]
    assert capabilities(lean) == {"Shader"}
    assert not lean.find("OpSpecConstant") and not lean.find(storage_class="Workgroup")
    assert spvbin.edit(lean, remove_unused=True) == lean
    device.run(lean, bindings={3: (x := np.float32([1, 2, 3]))}, groups=1)
    assert x.tolist() == [2, 4, 3]


def test_the_debug_information_of_what_stays_stays():
    lean = spvbin.edit(glsl(SPARE, flags=("--keep-uncalled", "-gVS")), remove_unused=True)
    described = lean.find("OpExtInst", instruction="DebugGlobalVariable")
    variables = [one for one in lean.find("OpVariable") if one.storage_class.name != "Function"]
    assert {one.operands[7] for one in described} >= {one.result for one in variables}
    assert len(lean.find("OpExtInst", instruction="DebugFunction")) == 2


def test_opencl_debug_information_keeps_no_function_alive():
    def described(name):
        operands = "%file %signature %source 1 1 %unit %file FlagIsPublic 1"
        return f"%about_{name} = OpExtInst %void %debug DebugFunction {operands} %{name}"

    text = f"""
        OpCapability Shader
        %debug = OpExtInstImport "OpenCL.DebugInfo.100"
        OpMemoryModel Logical GLSL450
        OpEntryPoint Vertex %main "main"
        %file = OpString "a.hlsl"
        %void = OpTypeVoid
        %type = OpTypeFunction %void
        %source = OpExtInst %void %debug DebugSource %file
        %unit = OpExtInst %void %debug DebugCompilationUnit 1 4 %source HLSL
        %signature = OpExtInst %void %debug DebugTypeFunction FlagIsPublic %void
        {described("main")}
        {described("dead")}
        {function("main")}{function("dead")}
    """
    lean = spvbin.edit(spvbin.assemble(text), remove_unused=True)
    assert_valid(spvbin.link([lean, spvbin.edit(lean, rename_entry={"main": "other"})]), "vulkan1.3")
    assert len(lean.functions) == len(lean.find("OpExtInst", instruction="DebugFunction")) == 1


def test_bindings_are_compacted_after_the_unused_ones_go():
    lean = spvbin.edit(glsl(SPARE), remove_unused=True, compact_bindings=True)
    assert [(one["name"], one["binding"]) for one in spvbin.reflect(lean).as_dict()["bindings"]] == [("Data", 0)]


@pytest.mark.parametrize("name", SAMPLES)
def test_slimming_keeps_the_stage_interface_and_workgroup_size(name):
    lean = spvbin.edit(sample(name, "-g"), remove_unused=True, canonical_ids=True)
    assert_valid(lean, SAMPLES[name][1])

    def outside(module):
        report = spvbin.reflect(module).as_dict()
        names = [[one["name"] for one in report.get(key, ())] for key in ("inputs", "outputs")]
        return *map(sorted, names), report["entryPoints"][0].get("default_workgroup_size")

    assert outside(lean) == outside(sample(name))


def test_an_output_that_nothing_writes_stays_for_the_next_stage():
    lean = spvbin.edit(glsl("layout(location = 2) out vec2 uv; void main() {}", "vert"), remove_unused=True)
    assert [one["location"] for one in spvbin.reflect(lean).as_dict()["outputs"]] == [2]


def test_exports_count_as_used_and_notes_go_with_their_subjects():
    lean = spvbin.edit(spvbin.assemble(LIBRARY), remove_unused=True)
    assert_valid(lean, "spv1.6")
    assert [one.name for one in lean.functions] == ["main", "exported"]
    assert [one.string for one in lean.find("OpString")] == ["about main"] and len(lean.find("OpExtInst")) == 1
    alone = spvbin.edit(lean, keep_entry="main")
    assert_valid(alone, "vulkan1.3")
    assert len(alone.functions) == 1


def test_an_unknown_instruction_keeps_whatever_it_may_name():
    module = spvbin.load(glsl(SPARE))
    [cache] = module.find("OpVariable", storage_class="Workgroup")
    module.insert_before(module.find("OpReturn")[0], Instruction.from_words([2 << 16 | 9999, cache.result]))
    lean = spvbin.edit(module, remove_unused=True)
    assert lean.defines(cache.result) and "Float64" in capabilities(lean)
    with pytest.raises(SpvbinError, match="which words are ids"):
        spvbin.edit(module, canonical_ids=True)


@pytest.mark.parametrize(("name", "groups", "variables"), [("vertex", 0, 1), ("fragment", 1, 2)])
def test_one_entry_point_is_kept_with_its_modes_and_decoration_groups(name, groups, variables):
    alone = spvbin.edit(spvbin.assemble(TWO_STAGES.replace('" %colour', '" %colour %tint')), keep_entry=name)
    assert_valid(alone, "vulkan1.3")
    counts = [len(alone.find(opname)) for opname in ("OpFunction", "OpDecorationGroup", "OpVariable")]
    assert counts == [1, groups, variables]


@pytest.mark.parametrize("other", ["rays", "mesh", "pointers", "patches", "images"])
def test_an_entry_point_kept_from_a_link_asks_no_more_of_the_device(other):
    vertex = glsl("void main() { gl_Position = vec4(1); }", "vert", SAMPLES[other][1])
    alone = spvbin.edit(spvbin.link([sample(other), vertex]), keep_entry="main:vert")
    assert_valid(alone, SAMPLES[other][1])
    if other in ("rays", "mesh", "patches"):
        spvbin.testing.assert_same(*(spvbin.edit(one, strip=True, remove_unused=True) for one in (vertex, alone)))
    assert capabilities(alone).isdisjoint({"Float64", "Int8", "RayQueryKHR", "PhysicalStorageBufferAddresses"})


def test_a_missing_entry_point_is_explained():
    both = spvbin.link([sample("patches"), sample("images")])
    with pytest.raises(SpvbinError, match="no entry point `blur`; the module has main:tesc, main:frag"):
        spvbin.edit(both, keep_entry="blur")


def test_the_kernel_description_loses_the_kernels_that_go(device):
    both = spvbin.link([spvbin.edit(axpy(), rename_entry={"main": name}) for name in ("first", "second")])
    alone = spvbin.edit(both, keep_entry="second", strip=True, canonical_ids=True)
    assert b"first" not in bytes(alone)
    device.run(alone, 2, np.ones(9, np.float32), y := np.ones(9, np.float32))
    assert y.tolist() == [3] * 9


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.2"])
def test_reflection_decorations_go_as_with_spirv_opt(target, tmp_path):
    flags = ("-D", "-e", "main", "-fhlsl_functionality1", "--amb", "--target-env", target)
    tool("glslangValidator", *flags, "--stdin", "-S", "frag", "-o", path := tmp_path / "hlsl.spv", stdin=HLSL)
    assert b"GOOGLE" in path.read_bytes() and b"COLOR" in path.read_bytes()
    expected = tool("spirv-opt", "--skip-validation", "--strip-nonsemantic", path, "-o", "-").stdout
    stripped = spvbin.edit(path, strip_reflection=True)
    assert_valid(stripped, target)
    spvbin.testing.assert_same(expected, stripped)


@pytest.mark.parametrize("name", SAMPLES)
def test_canonical_ids_do_not_depend_on_the_old_ones(name):
    canonical = spvbin.edit(sample(name, "-g"), canonical_ids=True)
    assert canonical == spvbin.edit(shuffled(sample(name, "-g")), canonical_ids=True)
    assert not spvbin.diff(canonical, sample(name, "-g"))


def test_canonical_ids_let_variants_compress_together():
    steps = ["x[0] += sin(x[1]);", "x[2] = x[3] * 7;", "if (x[4] > 1) x[5] -= 3;", "x[6] = float(int(x[7]) >> 2);"] * 3
    sources = ("".join(steps[:at] + steps[at + 1 :]) for at in range(8))
    variants = [glsl(f"layout(binding = 0) buffer Data {{ float x[]; }}; void main() {{ {code} }}") for code in sources]
    canonical = [bytes(spvbin.edit(one, canonical_ids=True)) for one in variants]
    assert len(lzma.compress(b"".join(canonical))) < 0.8 * len(lzma.compress(b"".join(variants)))

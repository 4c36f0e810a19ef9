"""`Builder(module)` on other compilers' modules: valid by spirv-val, and right on Vulkan."""

import cProfile
import pstats

import numpy as np
import pytest

import spvbin
from spvbin.module.functions import TERMINATORS
from tests.builder.shaders import capabilities, extensions, refused
from tests.host.shaders import glsl
from tests.support import FIXTURES, assert_valid, tool

COLLATZ = """layout(binding = 0) buffer Data { uint x[]; };
uint steps(uint n) {
    uint count = 0;
    while (n > 1) {
        if (count > 50 && n < 100) break;
        count++;
        if (n % 2 == 0) { n /= 2; continue; }
        n = 3 * n + 1;
    }
    return count;
}
void main() {
    uint i = gl_GlobalInvocationID.x, n = steps(x[i]);
    switch (n % 4) { case 0: n += 100; case 1: n += 1000; break; case 2: return; }
    do { n += 7; } while (n % 3 != 0);
    x[i] = n;
}"""
DOUBLE = "layout(binding = 0) buffer Data { float x[]; };\nvoid main() { if (x[0] > 0) x[1] = x[0] * 2; }"

HEAD = """OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize 1 1 1
OpDecorate %block BufferBlock
OpMemberDecorate %block 0 Offset 0
OpDecorate %data DescriptorSet 0
OpDecorate %data Binding 0
%void = OpTypeVoid
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%zero = OpConstant %uint 0
%one = OpConstant %uint 1
%nine = OpConstant %uint 9
%block = OpTypeStruct %uint
%block_pointer = OpTypePointer Uniform %block
%pointer = OpTypePointer Uniform %uint
%data = OpVariable %block_pointer Uniform
%signature = OpTypeFunction %void
%main = OpFunction %void None %signature
%entry = OpLabel
%slot = OpAccessChain %pointer %data %zero
OpBranch %header
%header = OpLabel
"""
TAIL = """%merge = OpLabel
%last = OpPhi %uint %next {}
OpStore %slot %last
OpReturn
OpFunctionEnd"""
ONE_BLOCK_LOOP = f"""{HEAD}%i = OpPhi %uint %zero %entry %next %header
%next = OpIAdd %uint %i %one
%more = OpULessThan %bool %next %nine
OpLoopMerge %merge %header None
OpBranchConditional %more %header %merge
{TAIL.format("%header")}"""
HEADER_THAT_CONTINUES = f"""{HEAD}%i = OpPhi %uint %zero %entry %next %latch
%first = OpIEqual %bool %i %zero
OpLoopMerge %merge %latch None
OpBranchConditional %first %latch %body
%body = OpLabel
OpBranch %latch
%latch = OpLabel
%step = OpPhi %uint %one %header %nine %body
%next = OpIAdd %uint %i %step
%more = OpULessThan %bool %next %nine
OpBranchConditional %more %header %merge
{TAIL.format("%latch")}"""


def optimized(binary):
    return tool("spirv-opt", "-O", "-", "-o", "-", stdin=binary).stdout


SHADERS = {
    "glslang": lambda: glsl(COLLATZ),
    "vulkan 1.0": lambda: glsl(COLLATZ, target="vulkan1.0"),
    "vulkan 1.3": lambda: glsl(COLLATZ, target="vulkan1.3"),
    "optimized": lambda: optimized(glsl(COLLATZ)),
    "lines": lambda: glsl(COLLATZ, flags=("-g",)),
    "debug info": lambda: glsl(COLLATZ, flags=("-gVS",)),
    "loop of one block": lambda: bytes(spvbin.assemble(ONE_BLOCK_LOOP, target_env="vulkan1.0")),
    "header that continues": lambda: bytes(spvbin.assemble(HEADER_THAT_CONTINUES, target_env="vulkan1.0")),
}


def opened(binary, **options):
    module = spvbin.load(binary)
    return module, spvbin.Builder(module, **options)


def counters(b):
    block = b.struct_type([b.array_type(b.u32)], layout="std430", Block=True)
    return b.variable(block, "StorageBuffer", DescriptorSet=0, Binding=1, name="counters")


def straight(b):
    return 6


def selection(b):
    with b.if_(b.load(b.built_in("NumWorkgroups")).y > 1) as choice:
        choice.yield_(0)
    with choice.else_():
        b.store(local := b.variable(b.u32), 6)
        choice.yield_(b.load(local))
    return choice.results[0]


def loop(b):
    with b.for_(0, 4, carried=[0]) as each:
        each.continue_(each.carried[0] + each.index)
    return each.results[0]


def run(device, module, counts=None):
    data = np.array([1, 2, 3, 6, 7, 27], np.uint32)
    device.run(module, bindings={(0, 0): data} | ({} if counts is None else {(0, 1): counts}), groups=len(data))
    return data.tolist()


def instrumented(binary, six, anchors):
    """Adds 6 to its block's counter at each of `anchors(block)`."""
    module, b = opened(binary)
    buffer, blocks = counters(b), [block for function in module.functions for block in function.blocks]
    places = [(number, one) for number, block in enumerate(blocks) for one in anchors(block)]
    for number, one in places:
        with b.before(one) if one.opname in TERMINATORS else b.after(one):
            b.op.AtomicIAdd(buffer[0, number], "Device", "Relaxed", six(b))
    assert_valid(module, "vulkan1.3")  # Before `build`, which has nothing left to do.
    assert bytes(module) == bytes(b.build())
    return module, np.bincount([number for number, _ in places])


@pytest.mark.parametrize("six", [straight, selection, loop])
@pytest.mark.parametrize("shader", SHADERS)
def test_code_at_every_place_runs_as_often_as_its_block_and_changes_nothing_else(device, shader, six):
    binary = SHADERS[shader]()
    once, places = instrumented(binary, straight, lambda block: [block.definition])
    run(device, once, expected := np.zeros(len(places), np.uint32))
    everywhere, places = instrumented(binary, six, lambda block: block.instructions[::-1])
    assert run(device, everywhere, counts := np.zeros_like(expected)) == run(device, binary)
    assert counts.tolist() == (expected * places).tolist() and expected[0] == 6 * 6


def test_a_loops_blocks_are_counted_right(device):
    module, _ = instrumented(SHADERS["loop of one block"](), selection, lambda block: [block.terminator])
    assert run(device, module, counts := np.zeros(3, np.uint32))[0] == 9
    assert counts.tolist() == [36, 36 * 9, 36]


@pytest.mark.parametrize("path", sorted((FIXTURES / "assembly").glob("*.spvasm")), ids=lambda path: path.stem)
def test_wrapping_every_id_changes_no_byte(path):
    module, b = opened(binary := bytes(spvbin.assemble(path.read_text())))
    for one in [one for one in module if one.result]:
        value = b.value(one.result)
        assert value.id == one.result and b.value(one) is value
        assert not one.result_type or one.opname == "OpFunction" or value.type is b.value(one.result_type)
    assert b.build() is module and bytes(module) == binary


def test_types_constants_imports_and_built_ins_are_reused():
    source = "layout(binding = 0) uniform sampler2D s;\nlayout(location = 0) out vec4 c;\n"
    module, b = opened(glsl(source + "void main() { c = texture(s, sqrt(gl_FragCoord.xy + vec2(1, 2))); }", "frag"))
    outside = module.instructions.index(module.functions[0].definition)
    with b.before(module.find("OpReturn")[0]):
        b.glsl.Sqrt(b.load(b.built_in("FragCoord")).xy + b.constant(b.vector_type(b.f32, 2), (1, 2)))
    b.pointer_type(b.sampled_image_type(b.image_type(b.f32, "2D")), "UniformConstant")
    assert module.instructions.index(module.functions[0].definition) == outside
    assert_valid(module)


def test_a_wrapped_type_knows_its_members_and_may_refer_to_itself():
    source = """#extension GL_EXT_buffer_reference : require
    layout(buffer_reference) buffer Node;
    layout(buffer_reference, std430) buffer Node { Node next; float weights[3]; };
    layout(push_constant) uniform Push { Node first; };
    void main() { first.next.weights[1] = 2; }"""
    module, b = opened(glsl(source))
    node = b.value(module.find("OpVariable")[0]).type.element.members[0].type.element
    assert [(one.name, one.offset) for one in node.members] == [("next", 0), ("weights", 8)]
    assert node.members[0].type.element is node
    assert node.members[1].type is b.array_type(b.f32, 3, stride=4)


def test_a_constant_that_was_changed_or_means_more_is_not_reused():
    module, b = opened(glsl("layout(local_size_x = 4) in;\n" + DOUBLE))
    two = b.constant(b.f32, 2)
    module.set_constant_value(two.id, 5)
    assert module.constant_value(b.constant(b.f32, 2).id) == 2 and b.value(two.id).constant == 5
    assert not module.decorations(b.constant(b.vector_type(b.u32, 3), (4, 1, 1)).id)


def test_two_builders_share_a_module():
    module, first = opened(glsl(DOUBLE))
    second = spvbin.Builder(module)
    first.int_type(32, signed=True)
    assert second.int_type(64, signed=True).id == first.int_type(64, signed=True).id
    assert_valid(module)


def test_uses_that_are_replaced_inside_the_block_spare_the_new_code(device):
    module, b = opened(glsl(DOUBLE))
    [product] = module.find("OpFMul")
    with b.after(product):
        old = b.value(product.result)
        module.replace_uses(old.id, (old * old + old).id)
    device.run(module, bindings={0: (x := np.array([3, 0], np.float32))}, groups=1)
    assert x.tolist() == [3, 42]


def test_the_anchor_can_be_removed_inside_the_block(device):
    module, b = opened(glsl(DOUBLE))
    [store] = module.find("OpStore")
    with b.before(store):
        b.store(b.value(store.pointer), -b.value(store.object))
        module.remove(store)
    device.run(module, bindings={0: (x := np.array([3, 0], np.float32))}, groups=1)
    assert x.tolist() == [3, -6]


def test_a_value_serves_in_later_blocks_and_the_code_may_return(device):
    module, b = opened(glsl(DOUBLE))
    [store] = module.find("OpStore")
    with b.after(module.functions[0].definition):
        groups = b.load(b.built_in("NumWorkgroups")).x
    with b.before(store), b.if_(groups > 1):
        b.return_()
    for count, expected in [(1, 6), (2, 0)]:
        device.run(module, bindings={0: (x := np.array([3, 0], np.float32))}, groups=count)
        assert x[1] == expected
    with b.before(store):
        b.return_()
    assert_valid(module)


def test_results_can_be_asked_for_after_the_block(device):
    module, b = opened(glsl(DOUBLE))
    [store] = module.find("OpStore")
    with b.before(store):
        with b.if_(b.value(store.object) > 5) as choice:
            choice.yield_(5.0)
        with choice.else_():
            choice.yield_(b.value(store.object))
    store.object = choice.results[0].id
    device.run(module, bindings={0: (x := np.array([3, 0], np.float32))}, groups=1)
    assert x.tolist() == [3, 5]


def test_blocks_can_be_nested(device):
    module, b = opened(glsl(DOUBLE))
    [store], entry = module.find("OpStore"), module.functions[0].definition
    with b.after(entry):
        six = b.op.ConvertUToF(loop(b), result_type=b.f32)
        with b.before(store):
            total = b.value(store.object) + six
            store.object = total.id
            with refused("does not compute it"), b.after(entry):
                total + 1
    device.run(module, bindings={0: (x := np.array([3, 0], np.float32))}, groups=1)
    assert x.tolist() == [3, 12]


def test_a_block_that_raises_leaves_the_module_as_it_was():
    module, b = opened(binary := glsl(DOUBLE))
    [product] = module.find("OpFMul")
    with refused("cannot hold"), b.after(product), b.if_(b.value(product) > 0):
        b.name(lost := b.value(product) * 2, "lost")
        lost + "1"
    assert [one.words for one in module] == [one.words for one in spvbin.load(binary)]


def test_requirements_follow_at_once():
    module, b = opened(glsl(DOUBLE, target="vulkan1.0"))
    with b.before(module.find("OpReturn")[0]):
        b.op.GroupNonUniformFAdd("Subgroup", "Reduce", b.constant(b.float_type(64), 1))
        b.extended("NonSemantic.DebugPrintf").DebugPrintf("here")
        halves = b.struct_type([b.float_type(16)], layout="std430", Block=True)
        b.name(b.load(b.variable(halves, "StorageBuffer", DescriptorSet=0, Binding=1)[0]), "half")
    assert capabilities(module) == {"GroupNonUniformArithmetic", "Float64", "StorageBuffer16BitAccess"}
    assert (module.version, extensions(module)) == ((1, 3), {"SPV_KHR_non_semantic_info"})
    assert_valid(module)


def test_a_version_from_1_4_on_lists_every_global():
    module, b = opened(glsl(DOUBLE), target_env="vulkan1.2")
    with b.before(module.find("OpReturn")[0]):
        b.op.Select(True, b.null(b.vector_type(b.f32, 2)), 1)
    assert module.version == (1, 4)
    assert_valid(module, "vulkan1.2")


def test_the_addressing_model_follows():
    module, b = opened(glsl(DOUBLE))
    with b.before(module.find("OpReturn")[0]):
        pointer = b.pointer_type(b.f32, "PhysicalStorageBuffer")
        b.load(b.op.ConvertUToPtr(b.constant(b.int_type(64, signed=False), 0), result_type=pointer), Aligned=4)
    assert_valid(module)


def two_stages():
    b = spvbin.Builder(target_env="vulkan1.2", min_version=(1, 5))
    for model, modes in [("Vertex", {}), ("Fragment", {"OriginUpperLeft": True})]:
        with b.function(f"{model}_helper") as helper:
            if model == "Vertex":
                b.load(b.built_in("ViewIndex"))
        with b.function(model) as main:
            b.call(helper)
        b.entry_point(model, main, **modes)
    return b.build()


def test_only_the_entry_points_that_reach_new_code_are_changed():
    module, b = opened(two_stages())
    vertex, fragment = module.find("OpEntryPoint")
    [helper] = [one for one in module.functions if one.name == "Fragment_helper"]
    with b.function("new") as new:
        b.store(b.built_in("FragDepth"), b.load(b.variable(b.f32, "Private")))
    with b.after(helper.definition):
        b.call(new)
        b.load(b.built_in("ViewIndex"))
    assert (len(vertex.interface), len(fragment.interface)) == (1, 3)
    assert_valid(module, "vulkan1.2")


def test_an_existing_function_can_be_called_and_become_an_entry_point(device):
    module, b = opened(glsl(DOUBLE, target="vulkan1.2"))
    [entry] = module.find("OpEntryPoint")
    with b.function("other") as other:
        b.call(b.value(module.functions[0]))
    module.remove(entry, *module.find("OpExecutionMode"))
    b.entry_point("GLCompute", other, name="main", LocalSize=(1, 1, 1))
    assert_valid(b.build(), "vulkan1.2")
    device.run(module, bindings={0: (x := np.array([3, 0], np.float32))}, groups=1)
    assert x.tolist() == [3, 6]


def test_build_lists_what_a_replaced_function_uses():
    module, b = opened(glsl("void f() {}\nvoid main() { f(); }", target="vulkan1.2"))
    with b.function("g") as new:
        b.store(counters(b)[0, 0], b.load(b.built_in("LocalInvocationIndex")))
    old = module.functions[1]
    module.replace_uses(old.id, new.id)
    module.remove(*old.instructions)
    assert_valid(b.build(), "vulkan1.2")


def test_a_library_can_gain_an_import():
    b = spvbin.Builder(target_env="spv1.0")
    with b.function("f", LinkageAttributes=("f", "Export")):
        pass
    module, b = opened(b.build())
    with b.before(module.find("OpReturn")[0]):
        b.call(b.function("g", LinkageAttributes=("g", "Import")))
    assert_valid(b.build(), "spv1.0")


def test_a_sampled_image_stays_in_the_block_of_its_user():
    source = """#extension GL_EXT_nonuniform_qualifier : require
    layout(binding = 0) uniform texture2D t[];
    layout(binding = 1) uniform sampler s;
    layout(location = 0) flat in int i;
    layout(location = 0) out vec4 c;
    void main() { c = texture(nonuniformEXT(sampler2D(t[i], s)), vec2(i)); }"""
    module, b = opened(glsl(source, "frag"))
    [combined] = module.find("OpSampledImage")
    b.decorate(b.value(combined), NonUniform=True)
    with b.after(combined), b.if_(b.load(b.built_in("FrontFacing"))):
        b.op.ImageSampleExplicitLod(b.value(combined), (0, 0), Lod=0)
    assert_valid(module)
    assert [bool(module.decoration(one.result, "NonUniform")) for one in module.find("OpSampledImage")] == [True] * 3


@pytest.mark.parametrize(("flag", "name"), [("-g", "OpLine"), ("-gVS", "DebugLine"), ("-gVS", "DebugScope")])
def test_the_rest_of_a_split_block_keeps_its_place_in_the_source(flag, name):
    def source_place():
        block = module.block_of(product).instructions
        marks = [one for one in block[: block.index(product)] if (one.extended or one).opname == name]
        return marks[-1].words[1 if name == "OpLine" else 3 :]

    module, b = opened(glsl(DOUBLE, flags=(flag,)))
    [product] = module.find("OpFMul")
    before = source_place()
    with b.before(product):
        b.line("patch.py", 99)
        loop(b)
    assert source_place() == before


def test_names_are_replaced_and_decorations_are_not_contradicted():
    module, b = opened(glsl(DOUBLE))
    buffer = b.value(module.find("OpVariable")[0])
    b.name(buffer, "data")
    b.decorate(buffer, Binding=0, Restrict=True)
    assert (module.name(buffer.id), len(module.decorations(buffer.id))) == ("data", 3)
    with refused("already has Binding 0"):
        b.decorate(buffer, Binding=1)


def inside(module, b, anchor, code):
    with b.before(module.find(anchor)[0]):
        code()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m, b: inside(m, b, "OpReturn", lambda: -b.value(m.find("OpFMul")[0])), "does not compute it"),
        (lambda m, b: inside(m, b, "OpFMul", lambda: -b.value(m.find("OpFMul")[0])), "does not compute it"),
        (lambda m, b: inside(m, b, "OpReturn", lambda: b.call(b.value(m.functions[0]))), "recursion"),
        (lambda m, b: inside(m, b, "OpReturn", lambda: b.op.Branch(b.label())), "never placed"),
        (lambda m, b: inside(m, b, "OpReturn", b.build), "after the `with` block"),
        (
            lambda m, b: inside(m, b, "OpReturn", lambda: b.op.MemoryBarrier("QueueFamily", 0)),
            "memory model from GLSL450",
        ),
        (lambda m, b: inside(m, b, "OpReturn", lambda: b.op.CopyLogical(1, result_type=b.u32)), "BufferBlock"),
        (lambda m, b: inside(m, b, "OpTypeVoid", None), "only inside a function"),
        (lambda m, b: inside(m, b, "OpLabel", None), "insert after it"),
        (lambda m, b: b.after(m.find("OpReturn")[0]).__enter__(), "insert before it"),
        (lambda m, b: b.after(spvbin.Instruction("OpNop")).__enter__(), "not in this module"),
        (lambda m, b: b.value(m.bound), "no instruction defines"),
        (lambda m, b: b.value(m.find("OpReturn")[0]), "has no result"),
        (lambda m, b: -b.value(m.find("OpFMul")[0]), "belongs to function main"),
        (lambda m, b: b.value(m.functions[0]).__enter__(), "already has a body"),
        (lambda m, b: b.entry_point("GLCompute", b.value(m.functions[0])), "already a GLCompute entry point"),
        (lambda m, b: b.execution_mode(b.value(m.functions[0]), LocalSize=(8, 1, 1)), "already has LocalSize 1, 1, 1"),
        (lambda m, b: [b.function("f"), b.build()], "has no body"),
        (lambda m, b: spvbin.Builder(m, memory_model="Vulkan"), "has its own"),
        (lambda m, b: spvbin.Builder(spvbin.Module()), "one OpMemoryModel"),
        (lambda m, b: spvbin.Builder(two_stages(), target_env="vulkan1.1"), "SPIR-V 1.5, which vulkan1.1 lacks"),
    ],
)
def test_misuse_raises(misuse, message):
    with refused(message):
        misuse(*opened(glsl(DOUBLE, target="vulkan1.0"), target_env="vulkan1.2"))


def test_a_new_descriptor_needs_a_slot():
    module, b = opened(glsl(DOUBLE))
    inside(module, b, "OpReturn", lambda: b.load(b.variable(b.image_type(b.f32, "2D"), "UniformConstant")))
    with refused("needs a DescriptorSet and a Binding"):
        b.build()


@pytest.mark.parametrize("direction", [1, -1])
def test_many_inserts_take_linear_work(direction):
    def python_calls(count):
        body = "".join(f"x[{i}] = texture(s, vec2(x[{i + 1}])).x;" for i in range(count))
        resources = "layout(binding = 0) buffer Data { float x[]; };\nlayout(binding = 1) uniform sampler2D s;\n"
        module, b = opened(glsl(f"{resources}void main() {{ {body} }}"))
        with cProfile.Profile() as profile:
            for number, store in enumerate(module.find("OpStore")[::direction]):
                with b.before(store), b.if_(b.value(store.object) > number):
                    b.store(b.variable(b.u32), b.load(b.built_in("LocalInvocationIndex")))
        return pstats.Stats(profile).total_calls

    assert python_calls(120) < 8.5 * python_calls(15)

"""Binaries that MLIR did not write."""

import contextlib
import random

import pytest

import spvbin
from spvbin.compiler.dialect import to_mlir
from tests.compiler.dialect.reference import round_trip
from tests.support import FIXTURES, assert_valid, spvbin_cli, tool

SHADER = """
OpCapability Shader
%glsl = OpExtInstImport "GLSL.std.450"
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
{entry}
OpExecutionMode %main LocalSize 1 1 1
{notes}
%void = OpTypeVoid
%fn = OpTypeFunction %void
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%float = OpTypeFloat 32
%v3uint = OpTypeVector %uint 3
%true = OpConstantTrue %bool
%two = OpConstant %uint 2
%half = OpConstant %float 0.5
%array = OpTypeArray %float %two
%private = OpTypePointer Private %array
%table = OpVariable %private Private {initializer}
{globals}
%main = OpFunction %void None %fn
%entry = OpLabel
{body}
OpReturn
OpFunctionEnd
"""


def shader(**parts):
    blank = dict.fromkeys(["entry", "notes", "initializer", "globals", "body"], "")
    return spvbin.load(bytes(spvbin.assemble("; Version: 1.3" + SHADER.format(**blank | parts))))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"body": "%x = OpDPdx %float %half"}, r"word \d+: OpDPdx %\d+: the dialect has no operation"),
        ({"body": "%x = OpExtInst %float %glsl Step %half %half"}, "OpExtInst .* GLSL.std.450 Step"),
        ({"globals": "%sampler = OpTypeSampler", "body": "%x = OpUndef %sampler"}, "OpTypeSampler"),
        ({"entry": 'OpEntryPoint Vertex %main "other"'}, "OpEntryPoint: .* a name of its own"),
        ({"notes": "OpDecorate %array ArrayStride 0"}, "OpDecorate: ArrayStride must be greater than zero"),
        (
            {"notes": "OpDecorate %private ArrayStride 8", "body": "%x = OpPtrAccessChain %private %table %two"},
            "OpTypePointer .* ArrayStride",
        ),
        (
            {"globals": "%n = OpSpecConstant %uint 2\n%a = OpTypeArray %uint %n", "body": "%x = OpUndef %a"},
            "OpTypeArray",
        ),
        ({"body": "%x = OpIAdd %float %half %half"}, "OpIAdd .* the dialect does not allow this"),
        ({"body": "%x = OpFNegate %float %y\n%y = OpFNegate %float %half"}, "OpFNegate .* does not dominate"),
        ({"body": "%x = OpNot %uint %two\n%y = OpGroupNonUniformBroadcast %uint %two %two %x"}, "constant as its id"),
        ({"body": "OpBranch %two\n%next = OpLabel"}, "OpBranch: .* is not a block"),
        ({"notes": 'OpExtension "SPV_NOBODY_nothing"'}, "OpExtension: .* SPV_NOBODY_nothing"),
    ],
)
def test_what_the_dialect_cannot_express_is_an_error_that_names_the_instruction(parts, message):
    with pytest.raises(spvbin.SpvbinError, match=message):
        to_mlir(shader(**parts))


@pytest.mark.parametrize("literals", [(), (4, 4)])
def test_an_array_stride_needs_exactly_one_literal(literals):
    module = shader(notes="OpDecorate %array ArrayStride 4")
    stride = module.find("OpDecorate")[0]
    words = (3 + len(literals)) << 16 | stride.opcode, *stride.words[1:3], *literals
    module.instructions[module.instructions.index(stride)] = spvbin.Instruction.from_words(words)
    with pytest.raises(spvbin.SpvbinError, match=r"OpDecorate.*(exactly 1 literal, not 2|array_stride)"):
        to_mlir(spvbin.load(bytes(module)))


def test_a_constant_initializer_becomes_a_store_in_the_entry_point():
    module = shader(
        globals="%halves = OpConstantComposite %array %half %half\n%more = OpVariable %private Private %halves"
    )
    assert_valid(rebuilt := round_trip(module))
    (store,) = rebuilt.find("OpStore")
    assert [rebuilt.constant_value(id) for id in rebuilt.definition(store.object).constituents] == [0.5, 0.5]


@pytest.mark.parametrize("kind", ["Constant", "SpecConstant"])
def test_the_workgroup_size_built_in_keeps_overriding_local_size(kind):
    size = f"%x = Op{kind} %uint 8\n%size = Op{kind}Composite %v3uint %x %two %two"
    assert_valid(rebuilt := round_trip(shader(notes="OpDecorate %size BuiltIn WorkgroupSize", globals=size)))
    if kind == "Constant":
        assert rebuilt.find("OpExecutionMode")[0].parameters == (8, 2, 2)
    else:
        size = rebuilt.definition(rebuilt.find("OpDecorate", built_in="WorkgroupSize")[0].target)
        assert [rebuilt.constant_value(id) for id in size.constituents] == [8, 2, 2]


UNUSUAL = {
    "symbols that clash": {"notes": 'OpName %table "main"\nOpName %main "other"'},
    "odd names": {
        "notes": r'OpName %table "a \"b\" \\ é"' + '\nOpName %s "1 <x>"',
        "globals": "%s = OpTypeStruct %uint",
        "body": "%x = OpUndef %s",
    },
    "structs of one name": {
        "notes": 'OpName %s "S"\nOpName %t "S"',
        "globals": "%s = OpTypeStruct %uint\n%t = OpTypeStruct %s",
        "body": "%x = OpUndef %t",
    },
    "a null struct": {
        "globals": "%s = OpTypeStruct %uint %array\n%null = OpConstantNull %s",
        "body": "%x = OpCompositeExtract %uint %null 0",
    },
    "an unreachable entry block": {"body": "OpUnreachable\n%dead = OpLabel"},
    "copies": {"body": "%x = OpCopyObject %uint %two\n%y = OpBitcast %uint %x\n%z = OpIAdd %uint %x %y"},
    "mixed signs": {
        "globals": "%int = OpTypeInt 32 1\n%one = OpConstant %int 1\n%sum = OpSpecConstantOp %int IAdd %one %two",
        "body": "%x = OpExtInst %int %glsl SClamp %two %sum %two\n%y = OpULessThan %bool %x %two",
    },
    "a stride that nothing steps by": {
        "notes": "OpDecorate %pointer ArrayStride 4",
        "globals": "%pointer = OpTypePointer StorageBuffer %uint",
        "body": "%x = OpUndef %pointer",
    },
    "a loop of one block": {
        "body": """OpBranch %loop
            %loop = OpLabel
            %i = OpPhi %uint %two %entry %j %loop
            %j = OpIAdd %uint %i %two
            OpLoopMerge %end %loop DontUnroll|DependencyLength 4
            OpBranchConditional %true %end %loop
            %end = OpLabel
            %k = OpNot %uint %j"""
    },
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_binaries_come_back_valid(name):
    assert_valid(module := shader(**UNUSUAL[name]))
    assert_valid(rebuilt := round_trip(module))
    assert rebuilt.find("OpEntryPoint")[0].name == "main"


def test_a_fetch_from_level_0_keeps_its_other_image_operands():
    b = spvbin.Builder(target_env="spv1.4")
    with b.function("f", [b.image_type(b.i32, "2D")]) as f:
        b.op.ImageFetch(f.parameters[0], (0, 0), Lod=0, SignExtend=True)
    assert round_trip(b.build()).find("OpImageFetch")[0].image_operands.name == "SignExtend"


def test_parameters_and_variables_that_hold_buffer_addresses_come_back_valid():
    b = spvbin.Builder(target_env="spv1.5")
    address = b.pointer_type(b.u32, "PhysicalStorageBuffer")
    holders = [b.pointer_type(held, "Function") for held in (address, b.array_type(address, 2))]
    with b.function("f", [address, *holders]):
        b.variable(address)
    assert_valid(round_trip(b.build()), "spv1.5")


DOUBLING = "%s0 = OpTypeStruct %uint\n" + "".join(f"%s{n + 1} = OpTypeStruct %s{n} %s{n}\n" for n in range(40))
HUGE = "%huge = OpConstant %uint 4000000000\n%a = OpTypeArray %uint %huge\n%n = OpConstantNull %a"


@pytest.mark.parametrize(
    "parts",
    [
        {"globals": HUGE, "body": "%x = OpCompositeExtract %uint %n 0"},
        {"globals": DOUBLING, "body": "%x = OpUndef %s40"},
    ],
)
def test_a_small_binary_that_stands_for_endless_text_is_refused(parts):
    with pytest.raises(spvbin.SpvbinError, match="more than 65536 parts"):
        to_mlir(shader(**parts))


@pytest.mark.parametrize("name", ["constants", "control_flow", "decorations", "image_queries"])
def test_a_damaged_binary_gives_text_or_an_error(name):
    data, rng = bytes(spvbin.compile((FIXTURES / "dialect" / f"{name}.mlir").read_text())), random.Random(name)
    for _ in range(150):
        damaged = bytearray(data)
        damaged[4 * rng.randrange(5, len(data) // 4)] = rng.randrange(80)
        with contextlib.suppress(spvbin.SpvbinError):
            assert to_mlir(spvbin.load(damaged)).startswith("spirv.module")


def test_the_commands_go_both_ways():
    binary = spvbin_cli("build", FIXTURES / "dialect" / "array_strides.mlir", "-o", "-").stdout
    text = spvbin_cli("dis", "--format", "mlir", "-", stdin=binary).stdout
    assert b"stride=128" in tool("mlir-opt", stdin=text).stdout

import re

import numpy as np
import pytest

import spvbin
from tests.builder.shaders import compute, refused
from tests.support import assert_valid, tool


def test_types_and_constants_are_interned(b):
    vec3 = b.vector_type(b.f32, 3)
    assert vec3 is b.vector_type(b.float_type(32), 3)
    assert b.constant(vec3, 1) is b.constant(vec3, np.ones(3, np.float32))
    assert b.constant(b.f32, 0.0) is not b.constant(b.f32, -0.0)
    assert b.constant(b.f32, 1.0) is b.constant_from_bits(b.f32, 0x3F800000)
    assert b.pointer_type(vec3, "Private") is b.pointer_type(vec3, spvbin.grammar.StorageClass.Private)
    assert b.struct_type([vec3], Block=True) is b.struct_type([vec3], Block=True) is not b.struct_type([vec3])


def test_arrays_that_differ_in_stride_each_get_their_own_decoration():
    module = compute(lambda b: [b.array_type(b.f32, 4, stride=stride) for stride in (4, 16, 4, None)])
    strides = [module.decoration(one.result, "ArrayStride") for one in module.find("OpTypeArray")]
    assert [one and one.array_stride for one in strides] == [4, 16, None]


@pytest.mark.parametrize(
    ("make", "bits", "shown"),
    [
        (lambda b: b.f32, 0x7FC00123, "0x1.800246p+128"),
        (lambda b: b.float_type(64), 1 << 63, "-0"),
        (lambda b: b.float_type(16), 0x3C00, "0x1p+0"),
        (lambda b: b.int_type(8, signed=True), 0x80, "-128"),
        (lambda b: b.int_type(16, signed=False), -1, "65535"),
        (lambda b: b.int_type(64, signed=True), -2, "-2"),
    ],
)
def test_a_constant_has_exactly_the_bits_given(make, bits, shown):
    module = compute(lambda b: b.constant_from_bits(make(b), bits))
    assert re.search(r"OpConstant \S+ (.*)", tool("spirv-dis", "-", stdin=bytes(module)).stdout.decode())[1] == shown


GLSL_BLOCK = """#version 450
#extension GL_EXT_scalar_block_layout : enable
struct Inner { vec2 a; float b[3]; };
struct Ragged { double a; float b; };
layout(binding = 0, %s) buffer B {
    float a; vec3 b; float c; mat3 d; Inner e[2]; float f; layout(row_major) mat2x3 g[2]; dvec3 h;
    Ragged k; float l; Ragged m[2]; vec2 i; vec3 j[];
};
void main() { a = 1; }
"""


def layout_of(module, id):
    """The offsets and strides within a type, as nested tuples."""
    type = module.definition(id)
    if type.opname == "OpTypeStruct":
        return [
            (
                sorted((one.decoration.name, one.parameters) for one in module.decorations(id, at)),
                layout_of(module, member),
            )
            for at, member in enumerate(type.member_types)
        ]
    return "Array" in type.opname and (
        module.decoration(id, "ArrayStride").parameters,
        layout_of(module, type.element_type),
    )


@pytest.mark.parametrize("rule", ["std140", "std430", "scalar"])
def test_layouts_agree_with_glslang(rule, tmp_path):
    tool("glslangValidator", "-V", "--stdin", "-S", "comp", "-o", tmp_path / "b.spv", stdin=GLSL_BLOCK % rule)
    theirs = spvbin.load(tmp_path / "b.spv")

    b = spvbin.Builder(target_env="spv1.0")
    vec2, vec3 = b.vector_type(b.f32, 2), b.vector_type(b.f32, 3)
    inner = b.struct_type([vec2, b.array_type(b.f32, 3)])
    rows = b.member(b.array_type(b.matrix_type(vec3, 2), 2), RowMajor=True)
    members = [b.f32, vec3, b.f32, b.matrix_type(vec3, 3), b.array_type(inner, 2), b.f32, rows]
    ragged = b.struct_type([b.float_type(64), b.f32])
    members += [b.vector_type(b.float_type(64), 3), ragged, b.f32, b.array_type(ragged, 2)]
    block = b.struct_type([*members, vec2, b.array_type(vec3)], layout=rule)

    assert layout_of(b.build(), block.id) == layout_of(theirs, theirs.find("OpName", name="B")[0].target)


def test_a_layout_keeps_the_offsets_and_strides_given(b):
    members = [b.f32, b.member(b.array_type(b.f32, 2, stride=32), offset=64), b.f32]
    assert [member.offset for member in b.struct_type(members, layout="std430").members] == [0, 64, 128]


def test_a_struct_can_point_to_itself():
    def body(b):
        link = b.forward_pointer("PhysicalStorageBuffer")
        b.complete_pointer(link, b.struct_type({"value": b.u32, "next": link}, layout="std430", Block=True))
        head = b.variable(b.struct_type([link], layout="std430", Block=True), "PushConstant")
        second = b.load(b.access_chain(b.load(b.access_chain(head, 0)), "next"), Aligned=8)
        b.store(b.access_chain(second, "value"), 7, Aligned=4)

    assert compute(body).find("OpMemoryModel")[0].addressing_model.name == "PhysicalStorageBuffer64"


def test_specialization_constants_size_arrays_and_workgroups():
    b = spvbin.Builder(target_env="vulkan1.3")
    size = b.spec_constant(b.u32, 8, SpecId=3)
    assert size is not b.spec_constant(b.u32, 8)
    b.variable(b.array_type(b.f32, b.op.SpecConstantOp("IMul", size, 2, result_type=b.u32)), "Workgroup")
    b.constant(b.vector_type(b.u32, 2), [size, 1])
    with b.function("main") as main:
        pass
    b.entry_point("GLCompute", main, LocalSizeId=(size, 1, 1))
    assert_valid(module := b.build(), "vulkan1.3")
    assert len(module.find("OpSpecConstantComposite")) == len(module.find("OpExecutionModeId")) == 1


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda b: b.array_type(b.f32, 4, stride=0), "ArrayStride must be an integer greater than 0"),
        (lambda b: b.array_type(b.f32, 0), "at least 1, not 0"),
        (lambda b: b.array_type(b.f32, 2.5), "integer constant"),
        (lambda b: b.array_type(b.void, 2), "cannot be of type void"),
        (lambda b: b.member(b.f32, offset=-4), "not negative"),
        (lambda b: b.struct_type([b.member(b.f32, offset=0), b.f32]), "every member"),
        (lambda b: b.struct_type([b.array_type(b.f32), b.f32]), "only the last member"),
        (lambda b: b.struct_type([b.boolean], layout="std430"), "no size in memory"),
        (lambda b: b.struct_type([b.f32], layout="std999"), "unknown layout"),
        (lambda b: b.struct_type([b.f32], Blok=True), "did you mean Block"),
        (lambda b: b.vector_type(b.f32, 5), "2, 3, 4, 8 or 16"),
        (lambda b: b.vector_type("f32", 2), "a type is needed"),
        (lambda b: b.matrix_type(b.vector_type(b.u32, 2), 2), "vectors of floats"),
        (lambda b: b.int_type(7, signed=True), "8, 16, 32, 64"),
        (lambda b: b.vector_type(spvbin.Builder().f32, 2), "another Builder"),
        (lambda b: b.constant(b.u32, -1), "cannot hold -1"),
        (lambda b: b.constant(b.u32, 1.5), "cannot hold 1.5"),
        (lambda b: b.constant(b.boolean, 2), "cannot hold 2"),
        (lambda b: b.constant(b.vector_type(b.f32, 3), [1, 2]), "3 constituents, but 2"),
        (lambda b: b.constant(b.u32, b.constant(b.u32, 1) + 1), "not a constant"),
        (lambda b: b.constant_from_bits(b.f32, 1 << 32), "cannot hold the bits"),
        (lambda b: b.decorate(b.f32, RelaxedPrecision=True), "part of a type's identity"),
        (lambda b: b.decorate(b.variable(b.f32, "Input", Location=0), Location=1), "already has Location 0"),
        (lambda b: b.variable(b.f32, "Input", Location=(0, 1)), "too many operands"),
        (lambda b: b.variable(b.f32, "Input", Location=True), "needs its operand location"),
        (lambda b: b.variable(b.f32, spvbin.grammar.Scope.Workgroup), "a StorageClass is needed"),
        (lambda b: b.declare_type("OpTypeArray", b.f32, 4), "Builder.array_type"),
    ],
)
def test_misuse_raises_at_the_call(b, misuse, message):
    with refused(message):
        misuse(b)

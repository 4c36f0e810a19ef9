"""What only Vulkan forbids raises for a Vulkan target."""

import pytest

import spvbin
from tests.builder.shaders import compute, refused


def block(b, member):
    return b.variable(b.struct_type([member], Block=True), "StorageBuffer")


MISUSES = {
    "Block=True": lambda b: b.variable(b.struct_type([b.f32], layout="std430"), "StorageBuffer"),
    "lacks offsets": lambda b: block(b, b.f32),
    "lacks a stride": lambda b: block(b, b.member(b.array_type(b.f32, 2), offset=0)),
    "lacks a MatrixStride": lambda b: block(b, b.member(b.matrix_type(b.vector_type(b.f32, 2), 2), offset=0)),
    "cannot hold a runtime array": lambda b: b.variable(b.struct_type([b.array_type(b.f32)]), "Private"),
    "only the last member": lambda b: b.struct_type([b.array_type(b.f32), b.f32]),
    "cannot have an initializer": lambda b: b.variable(b.f32, "Input", initializer=1),
    "is Builder.null": lambda b: b.variable(b.f32, "Workgroup", initializer=1),
    "not f16": lambda b: b.image_type(b.float_type(16), "2D"),
    "cannot have Sampled 1": lambda b: b.image_type(b.f32, "SubpassData"),
    "does not give texels of f32": lambda b: b.image_type(b.f32, "2D", sampled=2, format="R32ui"),
}


@pytest.mark.parametrize("message", MISUSES)
def test_misuse_raises_at_the_call_and_only_for_vulkan(message):
    with refused(message):
        MISUSES[message](spvbin.Builder())
    MISUSES[message](spvbin.Builder(target_env="spv1.3"))


@pytest.mark.parametrize(("model", "mode"), [("GLCompute", "LocalSize"), ("Fragment", "OriginUpperLeft")])
def test_an_entry_point_needs_its_execution_mode(model, mode):
    b = spvbin.Builder()
    with b.function("main") as main:
        pass
    b.entry_point(model, main)
    with refused(f"needs the execution mode {mode}"):
        b.build()


def test_a_constant_can_give_the_workgroup_size():
    b = spvbin.Builder()
    size = b.constant(b.vector_type(b.u32, 3), (b.spec_constant(b.u32, 64, SpecId=0), 1, 1))
    b.decorate(size, BuiltIn="WorkgroupSize")
    with b.function("main") as main:
        pass
    b.entry_point("GLCompute", main)
    spvbin.validate(b.build(), target_env="vulkan1.1")


def test_a_descriptor_that_is_used_needs_a_slot():
    with refused("needs a DescriptorSet and a Binding"):
        compute(lambda b: b.load(b.variable(b.image_type(b.f32, "2D"), "UniformConstant", Binding=0)))

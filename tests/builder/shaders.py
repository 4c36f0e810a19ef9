"""Small shaders around the code under test."""

import pytest

import spvbin
from tests.support import assert_valid


def compute(body, **options):
    """The module whose entry point is `body(builder)`, once spirv-val has accepted it."""
    b = spvbin.Builder(**options)
    with b.function("main") as main:
        body(b)
    b.entry_point("GLCompute", main, LocalSize=(1, 1, 1))
    module = b.build()
    assert_valid(module, options.get("target_env", "vulkan1.1"))
    return module


def buffer(b, element, storage_class="StorageBuffer", length=None):
    """A pointer to the first element of a new buffer."""
    layout = "std140" if storage_class == "Uniform" else "std430"
    block = b.struct_type([b.array_type(element, length)], layout=layout, Block=True)
    slot = {} if storage_class == "PushConstant" else {"DescriptorSet": 0, "Binding": 0}
    return b.access_chain(b.variable(block, storage_class, **slot), 0, 0)


def image(b, dim="2D", *, combined=False, texel=None, **traits):
    """A loaded image."""
    type = b.image_type(texel or b.f32, dim, **traits)
    type = b.sampled_image_type(type) if combined else type
    return b.load(b.variable(type, "UniformConstant", DescriptorSet=0, Binding=0))


def capabilities(module):
    return {one.capability.name for one in module.find("OpCapability")} - {"Shader"}


def extensions(module):
    return {one.name for one in module.find("OpExtension")}


def refused(message):
    return pytest.raises(spvbin.SpvbinError, match=message)

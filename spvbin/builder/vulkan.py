"""Vulkan's own rules for variables, images and entry points. Other targets are spared them."""

from __future__ import annotations

from collections.abc import Callable, Collection

from spvbin.builder.values import Member, Type, Value
from spvbin.errors import SpvbinError

_DESCRIPTOR_CLASSES = ("UniformConstant", "Uniform", "StorageBuffer")
_BLOCK_CLASSES = ("Uniform", "StorageBuffer", "PushConstant")
_INITIALIZED_CLASSES = ("Function", "Private", "Output")
# An entry point of each model needs one of these execution modes.
_NEEDED_MODES = {
    "GLCompute": ("LocalSize", "LocalSizeId", "TileShadingRateQCOM"),
    "Fragment": ("OriginUpperLeft",),
}


def check_variable(type: Type, storage_class: str, initializer: Value | None) -> None:
    if storage_class in _BLOCK_CLASSES:
        is_descriptor_array = type.kind in ("array", "runtime_array") and storage_class != "PushConstant"
        block = type.element if is_descriptor_array else type
        if not (block.has_decoration("Block") or block.has_decoration("BufferBlock")):
            raise SpvbinError(f"a {storage_class} variable must be a struct that was made with Block=True, not {type}")
        if missing := next(filter(None, map(_missing_layout, block.members)), None):
            raise SpvbinError(f"{block} lacks {missing}; give it, or give struct_type a layout")
    elif storage_class in (*_INITIALIZED_CLASSES, "Input") and type.is_unsized:
        raise SpvbinError(f"a {storage_class} variable cannot hold a runtime array")
    if initializer and storage_class not in _INITIALIZED_CLASSES:
        if storage_class != "Workgroup":
            raise SpvbinError(f"a {storage_class} variable cannot have an initializer")
        if initializer.opname != "OpConstantNull":
            raise SpvbinError("the only initializer that a Workgroup variable can have is Builder.null")


def _missing_layout(member: Member) -> str | None:
    """Nested structs are left to spirv-val, since one type can hold another exponentially often."""
    type = member.type
    while type.kind in ("array", "runtime_array") and type.stride:
        type = type.element
    if member.offset is None or any(inner.offset is None for inner in type.members):
        return "offsets"
    if type.kind in ("array", "runtime_array"):
        return f"a stride for {type}"
    if type.kind == "matrix" and "MatrixStride" not in dict(member.decorations):
        return f"a MatrixStride for {type}"
    return None


def check_image(sampled_type: Type, dim: str, sampled: int, format: str) -> None:
    if (sampled_type.kind, sampled_type.width) not in (("float", 32), ("int", 32), ("int", 64)):
        raise SpvbinError(f"in Vulkan an image's sampled type is f32 or has 32 or 64 integer bits, not {sampled_type}")
    if sampled == 0 or (dim == "SubpassData" and sampled != 2):
        raise SpvbinError(f"in Vulkan a {dim} image cannot have Sampled {sampled}")
    if format != "Unknown" and format.endswith("i") != (sampled_type.kind == "int"):
        raise SpvbinError(f"the format {format} does not give texels of {sampled_type}")


def check_modes(model: str, name: str, given: Collection[str], has_workgroup_size: Callable[[], bool]) -> None:
    """The built-in WorkgroupSize can stand in for LocalSize."""
    needed = _NEEDED_MODES.get(model)
    if needed and not any(mode in given for mode in needed) and not ("LocalSize" in needed and has_workgroup_size()):
        raise SpvbinError(f"the {model} entry point {name!r} needs the execution mode {needed[0]}")


def check_slot(variable: Value, decorations: Collection[str]) -> None:
    is_bound = "DescriptorSet" in decorations and "Binding" in decorations
    if variable.type.storage_class in _DESCRIPTOR_CLASSES and not is_bound and "BuiltIn" not in decorations:
        raise SpvbinError(f"{variable!r} needs a DescriptorSet and a Binding")

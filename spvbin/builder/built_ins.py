"""What Vulkan says of built-in and other interface variables: their types, and what each stage adds to them."""

from __future__ import annotations

from typing import NamedTuple

from spvbin.builder.draft import ModuleDraft
from spvbin.builder.sections import enumerant_at
from spvbin.builder.values import Value


class BuiltInShape(NamedTuple):
    storage_class: str
    component: str  # A property of the builder.
    lanes: int


# The shape that Vulkan gives a built-in wherever it is most used.
SHAPES = {
    name: BuiltInShape(*shape)
    for shape, names in {
        ("Input", "u32", 3): "GlobalInvocationId LocalInvocationId WorkgroupId NumWorkgroups",
        ("Input", "u32", 1): "LocalInvocationIndex SubgroupSize SubgroupId NumSubgroups SubgroupLocalInvocationId",
        ("Input", "u32", 4): "SubgroupEqMask SubgroupGeMask SubgroupGtMask SubgroupLeMask SubgroupLtMask",
        ("Input", "i32", 1): "VertexIndex InstanceIndex BaseVertex BaseInstance DrawIndex ViewIndex SampleId",
        ("Input", "f32", 4): "FragCoord",
        ("Input", "f32", 2): "PointCoord SamplePosition",
        ("Input", "boolean", 1): "FrontFacing HelperInvocation",
        ("Output", "f32", 4): "Position",
        ("Output", "f32", 1): "PointSize FragDepth",
        ("Output", "i32", 1): "FragStencilRefEXT",
    }.items()
    for name in names.split()
}

_REPLACING_MODES = {"FragDepth": "DepthReplacing", "FragStencilRefEXT": "StencilRefReplacingEXT"}
_PER_PATCH = ("TessLevelOuter", "TessLevelInner")
_PER_PRIMITIVE = ("PrimitiveId", "Layer", "ViewportIndex", "CullPrimitiveEXT", "PrimitiveShadingRateKHR")
# Before the geometry stage, these take more than the capabilities that the grammar lists.
_EARLY_OUTPUTS = {
    "Layer": ("ShaderLayer", "ShaderViewportIndexLayerEXT"),
    "ViewportIndex": ("ShaderViewportIndex", "ShaderViewportIndexLayerEXT"),
}
# In these stages an invocation may move to another subgroup whenever it calls a shader.
_REPACKING_MODELS = ("RayGenerationKHR", "IntersectionKHR", "ClosestHitKHR", "MissKHR", "CallableKHR")
_UNINTERPOLATED = ("Flat", "PerVertexKHR", "ExplicitInterpAMD")


def built_in_of(draft: ModuleDraft, variable: Value) -> str:
    """The name of the built-in that a value is, or "" if it is none."""
    decoration = draft.decorations(variable).get("BuiltIn")
    return enumerant_at(decoration, 3, "BuiltIn") if decoration else ""


def lacks_flat(draft: ModuleDraft, variable: Value) -> bool:
    """Whether, as an input of a fragment shader, it would be interpolated though its type cannot be."""
    if variable.type.kind != "pointer" or variable.type.storage_class != "Input":
        return False
    type = variable.type.element
    while type.kind in ("array", "matrix"):
        type = type.element
    is_exact = type.scalar.kind == "int" or type.width == 64
    return is_exact and draft.decorations(variable).keys().isdisjoint(_UNINTERPOLATED)


def fit_to_stage(draft: ModuleDraft, model: str, variable: Value) -> str | None:
    """Give a variable the decorations and capabilities that a stage asks of it. Returns any execution mode it needs."""
    name, is_output = built_in_of(draft, variable), variable.type.storage_class == "Output"
    needs = draft.needs
    if name in _EARLY_OUTPUTS and model in ("Vertex", "TessellationEvaluation"):
        needs.any_capability(_EARLY_OUTPUTS[name], f"BuiltIn {name} in a {model} shader")
    changes = (name.startswith("Subgroup") or name in ("SMIDNV", "WarpIDNV")) and model in _REPACKING_MODELS
    changes |= name == "HelperInvocation" and (needs.version >= (1, 6) or "DemoteToHelperInvocation" in needs.enabled)
    decorations = {
        "Flat": model == "Fragment" and lacks_flat(draft, variable),
        "Patch": name in _PER_PATCH,
        "PerPrimitiveEXT": name in _PER_PRIMITIVE and is_output and model.startswith("Mesh"),
        "Volatile": changes and "VulkanMemoryModel" not in needs.enabled,
    }
    draft.decorate(variable, decorations)
    return _REPLACING_MODES.get(name) if is_output else None

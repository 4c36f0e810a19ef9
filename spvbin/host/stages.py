"""Shader stages, in pipeline order."""

from __future__ import annotations

from typing import NamedTuple


class Stage(NamedTuple):
    name: str
    """As glslang's file suffixes and SPIRV-Cross have it."""
    flag: str
    """The VkShaderStageFlagBits."""
    pipeline: str | None
    """The kind of pipeline that has it. The fragment stage ends both graphics and mesh pipelines."""


def _stage(name: str, bit: str, pipeline: str | None) -> Stage:
    return Stage(name, f"VK_SHADER_STAGE_{bit}", pipeline)


# By execution model.
STAGES = {
    "Vertex": _stage("vert", "VERTEX_BIT", "graphics"),
    "TessellationControl": _stage("tesc", "TESSELLATION_CONTROL_BIT", "graphics"),
    "TessellationEvaluation": _stage("tese", "TESSELLATION_EVALUATION_BIT", "graphics"),
    "Geometry": _stage("geom", "GEOMETRY_BIT", "graphics"),
    "TaskNV": _stage("task", "TASK_BIT_EXT", "mesh"),
    "TaskEXT": _stage("task", "TASK_BIT_EXT", "mesh"),
    "MeshNV": _stage("mesh", "MESH_BIT_EXT", "mesh"),
    "MeshEXT": _stage("mesh", "MESH_BIT_EXT", "mesh"),
    "Fragment": _stage("frag", "FRAGMENT_BIT", None),
    "GLCompute": _stage("comp", "COMPUTE_BIT", "compute"),
    "RayGenerationKHR": _stage("rgen", "RAYGEN_BIT_KHR", "ray-tracing"),
    "IntersectionKHR": _stage("rint", "INTERSECTION_BIT_KHR", "ray-tracing"),
    "AnyHitKHR": _stage("rahit", "ANY_HIT_BIT_KHR", "ray-tracing"),
    "ClosestHitKHR": _stage("rchit", "CLOSEST_HIT_BIT_KHR", "ray-tracing"),
    "MissKHR": _stage("rmiss", "MISS_BIT_KHR", "ray-tracing"),
    "CallableKHR": _stage("rcall", "CALLABLE_BIT_KHR", "ray-tracing"),
}
STAGE_FLAGS = {stage.name: stage.flag for stage in STAGES.values()}

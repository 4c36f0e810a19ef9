"""Removing capabilities and extensions that nothing needs any more, so that a device need not have them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from enum import Enum

from spvbin import grammar
from spvbin.grammar import Requirements
from spvbin.grammar.tables import is_nonsemantic
from spvbin.module import Instruction, Module

DEBUG_EXTENSIONS = ("SPV_KHR_non_semantic_info", "SPV_KHR_relaxed_extended_instruction")

# Many capabilities are needed by rules that the grammar does not record, so only those in these tables are removed.
# The grammar names each of the first wherever it is needed.
_EXPLICIT = """
    Geometry GeometryPointSize GeometryStreams Tessellation TessellationPointSize TransformFeedback
    MeshShadingEXT MeshShadingNV RayTracingKHR RayTracingNV RayQueryKHR
    ClipDistance CullDistance DrawParameters MultiView MultiViewport ShaderLayer ShaderViewportIndex
    ShaderViewportIndexLayerEXT SampleRateShading DerivativeControl InterpolationFunction InputAttachment
    Sampled1D SampledBuffer SampledRect PhysicalStorageBufferAddresses
    DemoteToHelperInvocation FragmentBarycentricKHR FragmentShadingRateKHR StencilExportEXT
    ImageQuery SparseResidency MinLod ShaderClockKHR CooperativeMatrixKHR Linkage
    GroupNonUniformVote GroupNonUniformArithmetic GroupNonUniformBallot GroupNonUniformShuffle
    GroupNonUniformShuffleRelative GroupNonUniformClustered GroupNonUniformQuad
""".split()  # noqa: SIM905
# The others are needed only along with one of some scalar types.
_BY_TYPE = {
    "Int8": {"OpTypeInt 8"},
    "Int16": {"OpTypeInt 16"},
    "Int64": {"OpTypeInt 64"},
    "Int64Atomics": {"OpTypeInt 64"},
    "Float16": {"OpTypeFloat 16"},
    "Float64": {"OpTypeFloat 64"},
    **{
        name: {f"OpTypeInt {width}", f"OpTypeFloat {width}"}
        for width in (8, 16)
        for name in (
            f"StorageBuffer{width}BitAccess",
            f"UniformAndStorageBuffer{width}BitAccess",
            f"StoragePushConstant{width}",
            f"StorageInputOutput{width}",
        )
    },
}
# No instruction names these, which let a stage write PointSize, so they go with their stage.
_BY_STAGE = {"GeometryPointSize": "Geometry", "TessellationPointSize": "Tessellation"}


def remove_unused_capabilities(module: Module) -> None:
    """Remove their extensions with them. A capability that only a removed one implied is declared in its place."""
    if not module.find("OpTypePointer", "OpTypeUntypedPointerKHR", storage_class="PhysicalStorageBuffer"):
        for one in module.find("OpMemoryModel", addressing_model="PhysicalStorageBuffer64"):
            one.update(addressing_model="Logical")
    declarations = module.find("OpCapability")
    code = (one for one in module if one.opname != "OpCapability")
    named = {name for requirements in _requirements(code) for name in requirements.capabilities}
    if not module.find("OpEntryPoint"):
        named.add("Linkage")
    types = {f"{one.opname} {one['width']}" for one in module.find("OpTypeInt", "OpTypeFloat")}

    def is_unused(name: str) -> bool:
        if name in _BY_TYPE:
            return name not in named and types.isdisjoint(_BY_TYPE[name])
        return name in _EXPLICIT and _BY_STAGE.get(name, name) not in named

    unused = [one for one in declarations if is_unused(one["capability"].name)]
    kept = {
        name
        for one in declarations
        if one not in unused
        for name in grammar.implied_capabilities(one["capability"].name)
    }
    extensions: list[str] = []
    for one in unused:
        for name in grammar.implied_capabilities(one["capability"].name):
            extensions += _requirements_of(name).extensions
            if name not in kept and not is_unused(name):
                module.insert_before(one, Instruction("OpCapability", name))
                kept.update(grammar.implied_capabilities(name))
    module.remove(*unused)
    remove_unused_extensions(module, [*extensions, *DEBUG_EXTENSIONS, "SPV_KHR_storage_buffer_storage_class"])


def remove_unused_extensions(module: Module, candidates: Collection[str]) -> None:
    """Of the `candidates`, remove those that the module does not need at its version."""
    if not (declarations := [one for one in module.find("OpExtension") if one["name"] in candidates]):
        return
    implied = (
        name for one in module.find("OpCapability") for name in grammar.implied_capabilities(one["capability"].name)
    )
    every = {*_requirements(module), *map(_requirements_of, implied)}
    needed = {name for one in every if not one.version or one.version > module.version for name in one.extensions}
    if any(is_nonsemantic(one["name"]) for one in module.find("OpExtInstImport")):
        needed.add("SPV_KHR_non_semantic_info")
    module.remove(*(one for one in declarations if one["name"] not in needed))


def _requirements(instructions: Iterable[Instruction]) -> Iterator[Requirements]:
    """What the grammar asks for the opcodes, extended instructions and enumerants."""
    seen: set[object] = set()
    for one in instructions:
        ids, is_call = set(one.id_positions()), one.opname == "OpExtInst"
        # Decoding is slow, and instructions that differ only in their ids ask for the same.
        key = is_call and one.words[3], *(word for at, word in enumerate(one.words) if at not in ids)
        if key in seen:
            continue
        seen.add(key)
        yield from (info.requirements for info in (one.info, is_call and one.extended) if info)
        for value in one.fields.values():
            if isinstance(value, Enum) and isinstance(value, int):
                yield from (found.requirements for found in grammar.kind(type(value).__name__).selected(value))


def _requirements_of(capability: str) -> Requirements:
    found = grammar.kind("Capability").find(capability)
    return found.requirements if found else Requirements((), (), None, None)

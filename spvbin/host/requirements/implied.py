"""The needs that follow from what a module does. The registry has these only as prose, in its valid usage rules."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache

from spvbin import grammar
from spvbin.host.blocks import has_loose_vector, is_aligned
from spvbin.host.declarations import decorated, default_value
from spvbin.host.interface import EntryPoint, Interface, Variable
from spvbin.host.requirements.registry import Need, Option, capability_need, feature_need, vulkan_table
from spvbin.host.stages import STAGES
from spvbin.module import Instruction, Module

_DEVICE_SCOPE, _WORKGROUP_SCOPE, _SUBGROUP_SCOPE = 1, 2, 3
_SUBGROUP_TYPES = ("int32", "uint32", "float32", "float64")
_WIDE_TYPES = {"OpTypeInt": "Int64", "OpTypeFloat": "Float64"}

_STORE_FEATURES = {"frag": "fragmentStoresAndAtomics"} | dict.fromkeys(
    ["vert", "tesc", "tese", "geom"], "vertexPipelineStoresAndAtomics"
)
_STAGE_CAPABILITIES = {"geom": "Geometry", "tesc": "Tessellation", "tese": "Tessellation"}
_STAGE_FEATURES = {"task": "taskShader", "mesh": "meshShader"}
_MULTIVIEW_FEATURES = {"geom": "multiviewGeometryShader", "mesh": "multiviewMeshShader"} | dict.fromkeys(
    ["tesc", "tese"], "multiviewTessellationShader"
)
_MODE_FEATURES = {
    "LocalSizeId": "maintenance4",
    "SubgroupUniformControlFlowKHR": "shaderSubgroupUniformControlFlow",
    "MaximallyReconvergesKHR": "shaderMaximalReconvergence",
    "EarlyAndLateFragmentTestsAMD": "shaderEarlyAndLateFragmentTests",
} | {
    f"StencilRef{change}{face}AMD": "shaderEarlyAndLateFragmentTests"
    for change in ("Unchanged", "Greater", "Less")
    for face in ("Front", "Back")
}
_FLOAT_CONTROLS = (
    "DenormPreserve",
    "DenormFlushToZero",
    "SignedZeroInfNanPreserve",
    "RoundingModeRTE",
    "RoundingModeRTZ",
)
_FINITE_MATH = 0b111  # NotNaN, NotInf and NSZ.
_CAPABILITY_FEATURES = {
    "VariablePointers": "variablePointersStorageBuffer",
    "ShaderInvocationReorderNV": "rayTracingInvocationReorder",
    "ShaderInvocationReorderEXT": "rayTracingInvocationReorder",
    "RayTracingOpacityMicromapEXT": "micromap",
}
_BIT_OPERATIONS = ("OpBitCount", "OpBitReverse", "OpBitFieldInsert", "OpBitFieldSExtract", "OpBitFieldUExtract")
_INDEXED_AS = {
    "UNIFORM_BUFFER": "UniformBuffer",
    "STORAGE_BUFFER": "StorageBuffer",
    "STORAGE_IMAGE": "StorageImage",
    "INPUT_ATTACHMENT": "InputAttachment",
    "UNIFORM_TEXEL_BUFFER": "UniformTexelBuffer",
    "STORAGE_TEXEL_BUFFER": "StorageTexelBuffer",
} | dict.fromkeys(["SAMPLER", "SAMPLED_IMAGE", "COMBINED_IMAGE_SAMPLER"], "SampledImage")
_NARROW_ACCESS = {
    "StorageBuffer": "StorageBuffer{}BitAccess",
    "ShaderRecordBufferKHR": "StorageBuffer{}BitAccess",
    "Uniform": "UniformAndStorageBuffer{}BitAccess",  # The validation layer asks this of a BufferBlock too.
    "PushConstant": "StoragePushConstant{}",
}


def implied_needs(interface: Interface) -> Iterator[Need]:
    module = interface.module
    for entry in interface.entry_points:
        if entry.model in STAGES:
            yield from _stage_needs(interface, entry)
            yield from _mode_needs(module, entry)
    for variable in interface.variables.values():
        yield from _variable_needs(interface, variable)
    yield from _indexing_needs(interface)
    for pointer in module.find("OpTypePointer", storage_class="PhysicalStorageBuffer"):
        if not is_aligned(interface.layouts.of(pointer["type"])):
            yield feature_need("scalarBlockLayout", "the layout of a buffer reference")
    if _declares(module, "Shader"):  # An OpenCL module is beyond Vulkan already, and may be very large.
        yield from _type_needs(module)
        yield from (feature_need(feature, one.opname) for one, feature in _instruction_features(module))
    for one in module.find("OpCapability"):
        if feature := _CAPABILITY_FEATURES.get(name := one["capability"].name):
            yield feature_need(feature, f"the capability {name}")


def joint_needs(modules: Collection[Module]) -> Iterator[Need]:
    """What modules need only because they share a device: one's memory model changes the rules for all."""
    if any(_declares(module, "VulkanMemoryModel") for module in modules):
        for module in modules:
            scoped = module.find("OpControlBarrier", "OpMemoryBarrier", *_opnames("OpAtomic"))
            if any(default_value(module, one["memory"]) == _DEVICE_SCOPE for one in scoped):
                yield feature_need("vulkanMemoryModelDeviceScope", "the Device scope beside Vulkan's memory model")


def _stage_needs(interface: Interface, entry: EntryPoint) -> Iterator[Need]:
    module, stage, cause = interface.module, STAGES[entry.model], f"the {entry.model} stage"
    if stage.name in _STAGE_CAPABILITIES:
        yield capability_need(_STAGE_CAPABILITIES[stage.name], cause)
    if stage.name in _STAGE_FEATURES:
        yield feature_need(_STAGE_FEATURES[stage.name], cause)
    if stage.name in _STORE_FEATURES and any(variable.written for variable in entry.variables):
        yield feature_need(_STORE_FEATURES[stage.name], f"a writable resource in {cause}")
    if stage.name in _MULTIVIEW_FEATURES and _declares(module, "MultiView"):
        yield feature_need(_MULTIVIEW_FEATURES[stage.name], f"multiview in {cause}")
    if stage.name != "frag" and stage.pipeline in ("graphics", "mesh") and _declares(module, "FragmentShadingRateKHR"):
        yield feature_need("primitiveFragmentShadingRate", f"a shading rate from {cause}")
        if stage.name == "mesh":
            yield feature_need("primitiveFragmentShadingRateMeshShader", f"a shading rate from {cause}")
    if stage.name != "comp":
        used = {one.opname for one in interface.among_reached(entry, module.find(*_opnames("OpGroupNonUniform")))}
        if used or "SubgroupUniformControlFlowKHR" in dict(entry.modes):
            yield Need(f"subgroups in {cause}", (Option("1.1", property="subgroupSupportedStages", flag=stage.flag),))
        if stage.name != "frag" and used & {"OpGroupNonUniformQuadBroadcast", "OpGroupNonUniformQuadSwap"}:
            yield Need(f"quads in {cause}", (Option("1.1", property="subgroupQuadOperationsInAllStages"),))


def _mode_needs(module: Module, entry: EntryPoint) -> Iterator[Need]:
    for mode, parameters in entry.modes:
        if mode in _MODE_FEATURES:
            yield feature_need(_MODE_FEATURES[mode], mode)
        elif mode in _FLOAT_CONTROLS:
            yield _float_control(mode, parameters[0])
        elif mode == "FPFastMathDefault" and ~(default_value(module, parameters[1]) or 0) & _FINITE_MATH:
            yield _float_control("SignedZeroInfNanPreserve", module.definition(parameters[0])["width"])


def _float_control(mode: str, width: int) -> Need:
    need = capability_need(mode, f"{mode} for {width}-bit floats")
    return need._replace(options=tuple(one for one in need.options if str(one.property).endswith(f"Float{width}")))


def _variable_needs(interface: Interface, variable: Variable) -> Iterator[Need]:
    module, storage, cause = interface.module, variable.storage, f"`{variable.name}`"
    if storage in _NARROW_ACCESS:
        yield from _block_needs(interface, variable)
    elif storage == "Workgroup":
        if module.definition(variable.id).fields.get("initializer"):
            yield feature_need("shaderZeroInitializeWorkgroupMemory", "initialized workgroup memory")
        if decorated(module, variable.element["result"], "Block") and not is_aligned(interface.block(variable)):
            yield feature_need("workgroupMemoryExplicitLayoutScalarBlockLayout", f"the layout of {cause}")
    elif storage in ("Input", "Output"):
        if any(scalar.element_bytes == 2 for scalar in interface.block(variable).scalars()):
            yield capability_need("StorageInputOutput16", cause)
        if decorated(module, variable.id, "Index") == 1:
            yield feature_need("dualSrcBlend", cause)
    elif variable.descriptor_type == "INPUT_ATTACHMENT" and not module.decoration(variable.id, "InputAttachmentIndex"):
        yield feature_need("dynamicRenderingLocalRead", cause)


def _block_needs(interface: Interface, variable: Variable) -> Iterator[Need]:
    block, cause = interface.block(variable), f"the layout of `{variable.name}`"
    is_uniform = variable.descriptor_type == "UNIFORM_BUFFER"
    if not is_aligned(block):
        yield feature_need("scalarBlockLayout", cause)
    else:
        if is_uniform and not is_aligned(block, 16):
            yield feature_need("uniformBufferStandardLayout", cause)
        if has_loose_vector(block):
            yield Need("a vector's place in a block", (Option("1.1", "VK_KHR_relaxed_block_layout"),))
    if is_uniform and any(
        interface.module.definition(type).opname == "OpTypeRuntimeArray"
        for type in variable.element.fields.get("member_types", ())
    ):
        yield feature_need("shaderUniformBufferUnsizedArray", cause)
    if not _declares(interface.module, "UntypedPointersKHR"):  # These may read narrow members as whole words.
        access = _NARROW_ACCESS[variable.storage]
        for width in sorted({8 * scalar.element_bytes for scalar in block.scalars()} & {8, 16}):
            yield capability_need(access.format(width), f"{width}-bit members of `{variable.name}`")


def _indexing_needs(interface: Interface) -> Iterator[Need]:
    """glslang leaves out the capabilities for indexing an array of descriptors, but the features are still needed."""
    module = interface.module
    arrays = {
        id: one for id, one in interface.variables.items() if one.descriptor_type in _INDEXED_AS and one.length != 1
    }
    for chain in module.find("OpAccessChain", "OpInBoundsAccessChain") if arrays else ():
        variable, indexes = arrays.get(chain["base"]), chain["indexes"]
        if variable and indexes and not _is_constant(module, indexes[0]):
            kind = _INDEXED_AS[str(variable.descriptor_type)]
            yield capability_need(f"{kind}ArrayDynamicIndexing", f"a computed index into `{variable.name}`")


def _type_needs(module: Module) -> Iterator[Need]:
    # A capability such as Int64Atomics declares these implicitly.
    for one in module.find(*_WIDE_TYPES, width=64):
        yield capability_need(_WIDE_TYPES[one.opname], "a 64-bit type")
    if module.find("OpTypeAccelerationStructureKHR") and not _declares(module, "RayTracingNV"):
        yield feature_need("accelerationStructure", "an acceleration structure")
    for one in module.find("OpTypeCooperativeMatrixKHR"):
        if default_value(module, one["scope"]) == _WORKGROUP_SCOPE:
            yield feature_need("cooperativeMatrixWorkgroupScope", "a cooperative matrix of a workgroup")
    if _declares(module, "FloatControls2"):
        for one in module.find("OpDecorate", decoration="FPFastMathMode"):
            if ~one.parameters[0] & _FINITE_MATH and (width := _float_width(module, one["target"])):
                yield _float_control("SignedZeroInfNanPreserve", width)


def _instruction_features(module: Module) -> Iterator[tuple[Instruction, str]]:
    for one in module.find(*_opnames("OpAtomic")):
        if (feature := _atomic_feature(module, one)) in vulkan_table()["features"]:
            yield one, feature
    for one in module.find(*_opnames("OpGroupNonUniform")):
        type = _scalar(module, one.fields.get("value") or one["result"])
        if "width" in type.fields and str(module.number_type(type["result"])) not in _SUBGROUP_TYPES:
            yield one, "shaderSubgroupExtendedTypes"
    for one in module.find("OpGroupNonUniformBroadcast", "OpGroupNonUniformQuadBroadcast"):
        if not _is_constant(module, one.words[5]):
            yield one, "subgroupBroadcastDynamicId"
    for one in module.find("OpGroupNonUniformRotateKHR"):
        if one["cluster_size"]:
            yield one, "shaderSubgroupRotateClustered"
    for one in module.find("OpReadClockKHR"):
        yield one, f"shader{'Subgroup' if default_value(module, one['scope']) == _SUBGROUP_SCOPE else 'Device'}Clock"
    for one in module.find("OpFmaKHR"):
        yield one, f"shaderFmaFloat{_float_width(module, one['result'])}"
    for one in module.find(*_BIT_OPERATIONS):
        if _scalar(module, one["base"])["width"] != 32:
            yield one, "maintenance9"
    for one in module.find(*_opnames("OpImage")):
        if "Gather" not in one.opname and one.fields.get("offset"):
            yield one, "maintenance8"
    for one in module.find("OpExtInstWithForwardRefsKHR"):
        yield one, "shaderRelaxedExtendedInstruction"
    for one in module.find("OpTerminateInvocation"):
        yield one, "shaderTerminateInvocation"


def _atomic_feature(module: Module, atomic: Instruction) -> str:
    """The feature's name, as it would be if Vulkan has one for this operation, memory and type."""
    type = module.type_of(atomic.result or atomic.fields.get("value") or atomic["pointer"])
    storage = module.type_of(atomic["pointer"])["storage_class"].name
    memory = {"Workgroup": "Shared", "TaskPayloadWorkgroupEXT": "Shared", "Image": "Image"}.get(storage, "Buffer")
    operation = {"OpAtomicFAddEXT": "Add", "OpAtomicFMinEXT": "MinMax", "OpAtomicFMaxEXT": "MinMax"}
    number = f"{type.opname.removeprefix('OpType')}{type.fields.get('width')}"
    return f"shader{memory}{number}Atomic{operation.get(atomic.opname, 's')}"


@cache
def _opnames(prefix: str) -> list[str]:
    return [name for name in grammar.core().names.values() if name.startswith(prefix)]


def _declares(module: Module, capability: str) -> bool:
    return bool(module.find("OpCapability", capability=capability))


def _is_constant(module: Module, id: int) -> bool:
    return module.definition(id).opname.startswith(("OpConstant", "OpSpecConstant"))


def _scalar(module: Module, value: int) -> Instruction:
    type = module.type_of(value)
    return module.definition(type["component_type"]) if type.opname == "OpTypeVector" else type


def _float_width(module: Module, value: int) -> int | None:
    type = _scalar(module, value)
    return int(type["width"]) if type.opname == "OpTypeFloat" and type["width"] >= 16 else None

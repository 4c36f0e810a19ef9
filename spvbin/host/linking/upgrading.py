"""Making modules agree on what a module has only one of: its version, memory model and WorkgroupSize built-in."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.compare.structure import Structure, ungrouped
from spvbin.errors import SpvbinError, warn
from spvbin.host.declarations import ARRAYS, without_arrays
from spvbin.host.inputs import NamedModule, reading
from spvbin.host.interface import MODELS_WITH_WORKGROUPS
from spvbin.module import Instruction, Module
from spvbin.module.decorations import DECORATIONS, MEMBER_DECORATIONS

Version = tuple[int, int]

# A module keeps its meaning under any later model of the same list.
_MODEL_UPGRADES = {
    "addressing_model": ("Logical", "PhysicalStorageBuffer64"),
    "memory_model": ("Simple", "GLSL450", "Vulkan"),
}
# Instructions that ended with some version, and their exact equals.
_SUCCESSORS = {"OpAtomicCompareExchangeWeak": "OpAtomicCompareExchange", "OpLessOrGreater": "OpFOrdNotEqual"}
_DERIVED_POINTERS = ("OpAccessChain", "OpInBoundsAccessChain", "OpCopyObject")


def reconcile(inputs: Sequence[NamedModule]) -> None:
    for name, module in inputs:
        with reading(name):
            module.renumber()  # Raises where ids cannot be told from other words.
            module.instructions = ungrouped(module)
            if len(module.find("OpMemoryModel")) != 1:
                raise SpvbinError("a module needs one OpMemoryModel")
    for field in _MODEL_UPGRADES:
        _agree_on_model(inputs, field)
    version = max(_localize_workgroup_sizes(inputs), *(module.version for _, module in inputs))
    for name, module in inputs:
        with reading(name):
            _upgrade(module, version)


def _agree_on_model(inputs: Sequence[NamedModule], field: str) -> None:
    models = [module.find("OpMemoryModel")[0][field].name for _, module in inputs]
    upgrades = _MODEL_UPGRADES[field]
    best = max(models, key=lambda model: upgrades.index(model) if model in upgrades else -1)
    for (name, module), model in zip(inputs, models, strict=True):
        clash = f"{name} has the {field.replace('_', ' ')} {model}, and {inputs[models.index(best)].name} has {best}"
        if model != best and model not in upgrades:
            raise SpvbinError(clash)
        if model != best == "Vulkan" and (cause := _synchronization(module)):
            raise SpvbinError(f"{clash}, under which its {cause} means something else; compile both for one model")
        module.find("OpMemoryModel")[0].update(**{field: best})


def _synchronization(module: Module) -> str | None:
    """Something by which invocations share memory. Without any, the memory models do not differ."""
    for one in module.find(*DECORATIONS, *MEMBER_DECORATIONS):
        if one["decoration"].name in ("Coherent", "Volatile"):
            return f"{one['decoration'].name} decoration"
    return next((one.opname for one in module if one.info and one.info.category in ("Atomic", "Barrier")), None)


def _localize_workgroup_sizes(inputs: Sequence[NamedModule]) -> Version:
    """The built-in would set the size of other modules' entry points too. Returns the version that the cure needs."""
    concerned = [one for one in inputs if _size_built_in(one.module) or _workgroup_entry_points(one.module)]
    version = (1, 0)
    if len(concerned) < 2 or _have_one_size([module for _, module in concerned]):
        return version
    for name, module in concerned:
        if not (built_in := _size_built_in(module)):
            continue
        ids = module.definition(built_in["target"])["constituents"]
        is_fixed = all(module.definition(id).opname == "OpConstant" for id in ids)
        functions = dict.fromkeys(one["entry_point"] for one in _workgroup_entry_points(module))
        modes = module.find("OpExecutionMode", "OpExecutionModeId")
        sizes = [one for one in modes if one["mode"].name in ("LocalSize", "LocalSizeId")]
        module.remove(built_in, *(one for one in sizes if one["entry_point"] in functions))
        for function in functions:
            if is_fixed:
                size = Instruction("OpExecutionMode", function, "LocalSize", *map(module.constant_value, ids))
            else:
                size = Instruction("OpExecutionModeId", function, "LocalSizeId", *ids)
            module.insert_after(module.find("OpEntryPoint")[-1], size)
        if functions and not is_fixed:
            warn(f"{name} now uses LocalSizeId for its specializable workgroup size, which needs Vulkan's maintenance4")
            version = (1, 2)
    return version


def _have_one_size(modules: Sequence[Module]) -> bool:
    """Whether all have built-ins that will merge."""
    sizes = set()
    for module in modules:
        if not (built_in := _size_built_in(module)):
            return False
        structure = Structure(module)
        sizes.add(structure.fingerprints(structure.names)[built_in["target"]])
    return len(sizes) == 1


def _size_built_in(module: Module) -> Instruction | None:
    """The decoration, if it is on a constant. In OpenCL it is on a variable, and sets nothing."""
    found = module.find("OpDecorate", decoration="BuiltIn", built_in="WorkgroupSize")
    return next((one for one in found if "constituents" in module.definition(one["target"]).fields), None)


def _workgroup_entry_points(module: Module) -> list[Instruction]:
    return [one for one in module.find("OpEntryPoint") if one["execution_model"].name in MODELS_WITH_WORKGROUPS]


def _upgrade(module: Module, version: Version) -> None:
    """Entry points also list more variables from SPIR-V 1.4 on. They are completed once their code is known."""
    if module.version < (1, 4) <= version:
        _replace_buffer_blocks(module)
    for cause, (since, is_present) in _FORBIDDEN.items():
        if module.version < since <= version and is_present(module):
            raise SpvbinError(
                f"it has {cause}, which SPIR-V {since[0]}.{since[1]} forbids; compile all the modules for one version"
            )
    for one in module.find(*_SUCCESSORS):
        if one.info and version > (one.info.requirements.last_version or version):
            module.instructions[module.instructions.index(one)] = Instruction(_SUCCESSORS[one.opname], *one.words[1:])
    module.version = version


def _replace_buffer_blocks(module: Module) -> None:
    """A BufferBlock in Uniform storage becomes a Block in StorageBuffer storage, and so do the pointers into it."""
    blocks = {one["target"]: one for one in module.find("OpDecorate", decoration="BufferBlock")}
    twins: dict[int, int] = {}  # Pointer types, from Uniform to StorageBuffer.
    pointers: set[int] = set()
    for one in module.find("OpVariable", *_DERIVED_POINTERS) if blocks else ():
        type = module.definition(one["result_type"])
        if one.opname != "OpVariable":
            if one.words[3] not in pointers:
                continue
        elif one["storage_class"].name == "Uniform" and without_arrays(module, type["type"])[0].result in blocks:
            one.update(storage_class="StorageBuffer")
        else:
            continue
        if type["result"] not in twins:
            twins[type["result"]] = module.new_id()
            module.insert_after(type, type.replace(result=twins[type["result"]], storage_class="StorageBuffer"))
        one.update(result_type=twins[type["result"]])
        pointers.add(one["result"])
    module.remove(*(module.definition(id) for id in twins if not module.uses(id)))
    for one in blocks.values():
        one.update(decoration="Block")


def _has_laid_out_private_data(module: Module) -> bool:
    laid_out: set[int] = set()
    for one in module.find("OpTypeStruct", *ARRAYS):
        has_own = module.decoration(one["result"], "Offset", 0) or module.decoration(one["result"], "ArrayStride")
        if has_own or not laid_out.isdisjoint(one.used_ids()):
            laid_out.add(one["result"])
    pointers = (one for one in module.find("OpTypePointer") if one["type"] in laid_out)
    return any(one["storage_class"].name in ("Function", "Private") for one in pointers)


def _has_sampled_buffer(module: Module) -> bool:
    images = (module.definition(one["image_type"]) for one in module.find("OpTypeSampledImage"))
    return any(image["dim"].name == "Buffer" for image in images)


def _has_branch_to_one_label(module: Module) -> bool:
    return any(one["true_label"] == one["false_label"] for one in module.find("OpBranchConditional"))


# What a version, or Vulkan under it, no longer allows, and only a compiler could put right.
_FORBIDDEN = {
    "a local or private variable with a buffer's layout": ((1, 5), _has_laid_out_private_data),
    "a texel buffer with a sampler": ((1, 6), _has_sampled_buffer),
    "an OpBranchConditional with one label twice": ((1, 6), _has_branch_to_one_label),
}

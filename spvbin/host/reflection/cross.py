"""The keys that `spirv-cross --reflect` prints, each with its meaning there, and a few more on each resource."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, TypeAlias

from spvbin import grammar
from spvbin.errors import SpvbinError
from spvbin.host.declarations import ARRAYS, decorated, specialization_ids, without_arrays
from spvbin.host.glsl_names import format_name, type_name
from spvbin.host.interface import EntryPoint, Interface, Variable
from spvbin.host.stages import STAGES
from spvbin.host.varyings import is_built_in, semantic
from spvbin.module import Instruction, Module

Record: TypeAlias = dict[str, Any]

_GROUPS = (
    *("subpass_inputs", "inputs", "outputs", "textures", "separate_images", "separate_samplers", "images"),
    *("ssbos", "ubos", "push_constants", "counters", "acceleration_structures", "shader_record_buffers"),
)
_GROUP_OF_STORAGE = {
    "Input": "inputs",
    "Output": "outputs",
    "PushConstant": "push_constants",
    "AtomicCounter": "counters",
    "ShaderRecordBufferKHR": "shader_record_buffers",
}
_GROUP_OF_DESCRIPTOR = {
    "INPUT_ATTACHMENT": "subpass_inputs",
    "COMBINED_IMAGE_SAMPLER": "textures",
    "SAMPLED_IMAGE": "separate_images",
    "UNIFORM_TEXEL_BUFFER": "separate_images",
    "SAMPLER": "separate_samplers",
    "STORAGE_IMAGE": "images",
    "STORAGE_TEXEL_BUFFER": "images",
    "STORAGE_BUFFER": "ssbos",
    "UNIFORM_BUFFER": "ubos",
    "ACCELERATION_STRUCTURE_KHR": "acceleration_structures",
}
_MODES = {model: stage.name for model, stage in STAGES.items()} | {"Kernel": "kernel"}
_QUALIFIERS = {
    "centroid": "Centroid",
    "sample": "Sample",
    "patch": "Patch",
    "invariant": "Invariant",
    "per_primitive": "PerPrimitiveEXT",
}
_INTERPOLATIONS = {"flat": "Flat", "noperspective": "NoPerspective", "per_vertex": "PerVertexKHR"}
_ACCESS = {
    "writeonly": "NonReadable",
    "readonly": "NonWritable",
    "restrict": "Restrict",
    "coherent": "Coherent",
    "volatile": "Volatile",
}
_PLACES = {
    "location": "Location",
    "component": "Component",
    "set": "DescriptorSet",
    "binding": "Binding",
    "input_attachment_index": "InputAttachmentIndex",
    "offset": "Offset",
    "index": "Index",
    "user_type": "UserTypeGOOGLE",
}


def in_order(entries: list[EntryPoint]) -> list[EntryPoint]:
    return sorted(entries, key=lambda entry: (grammar.kind("ExecutionModel").numbers.get(entry.model, 0), entry.name))


def entry_point(module: Module, entry: EntryPoint) -> Record:
    """Where a workgroup size can be specialized, `workgroup_size` holds the constant's id."""
    record: Record = {"name": entry.name, "mode": _MODES.get(entry.model, "???")}
    if entry.workgroup_size:
        ids = [decorated(module, id, "SpecId") for id in entry.size_ids] or [None] * 3
        sizes = [size if id is None else id for size, id in zip(entry.workgroup_size, ids, strict=True)]
        record |= {"workgroup_size": sizes, "workgroup_size_is_spec_constant_id": [id is not None for id in ids]}
    return record


def types(module: Module) -> dict[str, Record]:
    """Every structure, and then whatever else a buffer reference leads to."""
    declared = module.find("OpTypeStruct", "OpTypePointer", *ARRAYS)
    found = {f"_{one['result']}": _struct(module, one) for one in declared if one.opname == "OpTypeStruct"}
    for target in filter(None, (_referent(module, one) for one in declared)):
        if f"_{target}" not in found:
            found[f"_{target}"] = _referent_record(module, module.definition(target))
    return found


def resources(interface: Interface, entry: EntryPoint | None) -> dict[str, list[Record]]:
    """The variables by kind. As far as the module's version lists an entry point's variables, they are `entry`'s."""
    groups: dict[str, list[Record]] = {group: [] for group in _GROUPS}
    by_instance = _buffers_go_by_instance(interface)
    for variable in interface.variables.values():
        group = _group(variable)
        if group and _is_listed(interface, entry, variable) and not is_built_in(interface.module, variable):
            record = _resource(interface, variable, group, by_instance)
            if group in ("inputs", "outputs"):
                is_interpolated = entry is not None and (entry.model, group) == ("Fragment", "inputs")
                record |= {"interpolation": "smooth"} if is_interpolated else {}
                record |= _qualifiers(interface.module, variable.id)
            groups[group].append(record)
    return groups


def specialization_constants(module: Module) -> list[Record]:
    return [
        {
            "name": module.name(one["result"]) or "",
            "id": id,
            "type": type_name(module, one["result_type"]),
            "variable_id": one["result"],
            "default_value": _default_value(module, one["result"]),
        }
        for one, id in specialization_ids(module).items()
    ]


def _default_value(module: Module, id: int) -> object:
    try:
        value = module.constant_value(id)
    except SpvbinError:  # A number format that is not known.
        return None
    return value if not isinstance(value, float) or math.isfinite(value) else str(value)


def _group(variable: Variable) -> str | None:
    if variable.element.opname == "OpTypeSampledImage" and variable.descriptor_type:
        return "textures"
    return _GROUP_OF_STORAGE.get(variable.storage) or _GROUP_OF_DESCRIPTOR.get(variable.descriptor_type or "")


def _is_listed(interface: Interface, entry: EntryPoint | None, variable: Variable) -> bool:
    if not entry or variable.id in entry.listed:
        return True
    if interface.module.version >= (1, 4):
        return False
    return variable.storage not in ("Input", "Output") or len(interface.entry_points) == 1


def _buffers_go_by_instance(interface: Interface) -> bool:
    """HLSL's buffers share their types, so only the variable's name tells them apart."""
    languages = {one["source_language"].name for one in interface.module.find("OpSource")}
    if languages & {"HLSL", "GLSL", "ESSL"}:
        return "HLSL" in languages
    buffers = (one for one in interface.variables.values() if one.descriptor_type == "STORAGE_BUFFER")
    return any(count > 1 for count in Counter(one.element["result"] for one in buffers).values())


def _resource(interface: Interface, variable: Variable, group: str, by_instance: bool) -> Record:
    module, id, element = interface.module, variable.id, variable.element
    name = module.name(id) or f"_{id}"
    is_block = any(decorated(module, element["result"], kind) for kind in ("Block", "BufferBlock"))
    if is_block and group != "push_constants" and not (group == "ssbos" and by_instance):
        name = module.name(element["result"]) or module.name(id) or f"_{element['result']}_{id}"
    record: Record = {"type": _reference(module, variable.type), "name": name}
    record |= {key: True for key, decoration in _ACCESS.items() if interface.has(id, element, decoration)}
    record |= _array(module, variable.type)
    if group in ("ssbos", "ubos"):
        record["block_size"] = interface.block(variable).size_bytes
    if group == "push_constants":
        record |= {"push_constant": True, "size": interface.block(variable).size_bytes}
    record |= _present({key: decorated(module, id, decoration) for key, decoration in _PLACES.items()})
    if group == "images" and element["image_format"].name != "Unknown":
        record["format"] = format_name(element["image_format"].name)
    if variable.descriptor_type:
        record |= {"descriptor_type": f"VK_DESCRIPTOR_TYPE_{variable.descriptor_type}", "count": variable.length}
    return record


def _struct(module: Module, struct: Instruction) -> Record:
    members = [_member(module, struct["result"], at, type) for at, type in enumerate(struct["member_types"])]
    return {"name": type_name(module, struct["result"]), "members": members}


def _member(module: Module, struct: int, at: int, type: int) -> Record:
    return _present(
        {
            "name": module.name(struct, at) or f"_m{at}",
            "type": _reference(module, type),
            **_array(module, type),
            "location": decorated(module, struct, "Location", at),
            "component": decorated(module, struct, "Component", at),
            **_qualifiers(module, struct, at),
            "offset": decorated(module, struct, "Offset", at),
            "array_stride": decorated(module, type, "ArrayStride"),
            "matrix_stride": decorated(module, struct, "MatrixStride", at),
            "row_major": decorated(module, struct, "RowMajor", at),
            "physical_pointer": _is_reference(module.definition(type)) or None,
        }
    )


def _qualifiers(module: Module, id: int, member: int | None = None) -> Record:
    """How an input or output, or a member of one, passes between stages."""
    record = {key: decorated(module, id, decoration, member) for key, decoration in _QUALIFIERS.items()}
    kinds = (kind for kind, decoration in _INTERPOLATIONS.items() if decorated(module, id, decoration, member))
    return _present(record | {"interpolation": next(kinds, None), "semantic": semantic(module, id, member)})


def _referent_record(module: Module, type: Instruction) -> Record:
    record: Record = {"name": type_name(module, type["result"])}
    if _is_reference(type):
        return record | {"type": f"_{type['type']}", "physical_pointer": True}
    if type.opname not in ARRAYS:
        return record | {"members": []}
    stride = decorated(module, type["result"], "ArrayStride") or 0
    return record | _array(module, type["result"]) | {"type": f"_{type['element_type']}", "array_stride": stride}


def _is_reference(type: Instruction) -> bool:
    return type.opname == "OpTypePointer" and type["storage_class"].name == "PhysicalStorageBuffer"


def _referent(module: Module, type: Instruction) -> int | None:
    """The type that a buffer reference points to, or the element of an array of them."""
    if _is_reference(without_arrays(module, type["result"])[0]):
        return int(type["element_type" if type.opname in ARRAYS else "type"])
    return None


def _reference(module: Module, type_id: int) -> str:
    """A key of `types`, or GLSL's name."""
    element, _ = without_arrays(module, type_id)
    if referent := _referent(module, module.definition(type_id)):
        return f"_{referent}"
    return f"_{element['result']}" if element.opname == "OpTypeStruct" else type_name(module, type_id)


def _array(module: Module, type_id: int) -> Record:
    """Sizes from the inside out. A size that can be specialized is the id of its constant."""
    lengths = [array.fields.get("length") for array in reversed(without_arrays(module, type_id)[1])]
    literal = [not id or module.definition(id).opname == "OpConstant" for id in lengths]
    sizes = [
        (module.constant_value(id) if fixed else id) if id else 0 for id, fixed in zip(lengths, literal, strict=True)
    ]
    return {"array": sizes, "array_size_is_literal": literal} if lengths else {}


def _present(record: Record) -> Record:
    return {key: value for key, value in record.items() if value is not None}

"""The whole report: what SPIRV-Cross tells, and what a Vulkan application needs besides."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import Any, cast

from spvbin import grammar
from spvbin.abi.kernel import KernelDescription
from spvbin.errors import SpvbinError
from spvbin.host import requirements
from spvbin.host.declarations import assuming_valid, default_value, private_copy
from spvbin.host.glsl_names import type_name
from spvbin.host.interface import Binding, EntryPoint, Interface, by_slot
from spvbin.host.reflection import cross
from spvbin.host.reflection.cross import Record
from spvbin.host.reflection.kernels import kernel_record
from spvbin.host.reflection.table import table
from spvbin.host.varyings import built_ins
from spvbin.module import Module
from spvbin.module.model import ModuleSource


class Reflection:
    """How to bind a module. `str` gives the table that `spvbin reflect` prints."""

    def __init__(self, report: Record) -> None:
        self._report = report

    def as_dict(self) -> dict[str, Any]:
        """What `spvbin reflect --json` prints."""
        return deepcopy(self._report)

    def __str__(self) -> str:
        return table(self._report)

    def __repr__(self) -> str:
        return f"<Reflection of {', '.join(entry['name'] for entry in self._report['entryPoints']) or 'a library'}>"


def reflect(module: ModuleSource, *, entry: str | None = None) -> Reflection:
    """Report how to bind a module. The keys shared with SPIRV-Cross describe `entry`, or else the first entry point."""
    interface = Interface(private_copy(module))
    with assuming_valid():
        chosen = next(
            (one for one in interface.entry_points if entry is None or interface.is_named(one.name, [entry])), None
        )
        if entry is not None and not chosen:
            listing = ", ".join(one.name for one in interface.entry_points) or "none"
            raise SpvbinError(f"there is no entry point `{entry}`; the module has {listing}")
        kernels = interface.current_kernels().values()
        sections = {
            "types": cross.types(interface.module),
            **cross.resources(interface, chosen),
            "specialization_constants": cross.specialization_constants(interface.module),
            "kernels": [*map(kernel_record, kernels)],
        }
        return Reflection(
            {
                "entryPoints": [_entry_point(interface, one) for one in cross.in_order(interface.entry_points)],
                **{key: section for key, section in sections.items() if section},
                "bindings": _bindings(interface, kernels),
                "requirements": requirements_record(requirements.needs(interface), [interface.module]),
            }
        )


def _bindings(interface: Interface, kernels: Collection[KernelDescription]) -> list[Record]:
    """A program declares a variable for each part of its further buffers, so their names come from its description."""
    names = {one.slot: {"name": one.name} for kernel in kernels for one in kernel.bindings if kernel.steps}
    bindings = by_slot(interface.variables.values()).items()
    return [binding_record(binding) | (names.get(slot, {}) if len(kernels) == 1 else {}) for slot, binding in bindings]


def _entry_point(interface: Interface, entry: EntryPoint) -> Record:
    record = cross.entry_point(interface.module, entry)
    if entry.workgroup_size:
        record["default_workgroup_size"] = list(entry.workgroup_size)
        record["workgroup_memory_size"] = interface.workgroup_bytes(entry)
    return record | {
        "bindings": [*map(binding_record, entry.bindings.values())],
        "push_constant_size": interface.push_bytes(entry),
        "built_ins": [
            {"name": one.name, "direction": one.storage.lower()} | ({"semantic": one.semantic} if one.semantic else {})
            for one in built_ins(interface, entry)
        ],
        "execution_modes": [_execution_mode(interface.module, *mode) for mode in entry.modes],
    }


def _execution_mode(module: Module, name: str, operands: Sequence[object]) -> Record:
    """An operand that is an id is given as its constant's default, or as its type's name."""
    kind = grammar.kind("ExecutionMode")
    parameters = kind.enumerant(name).parameters if name in kind.numbers else ()
    if any(parameter.kind.name == "IdRef" for parameter in parameters):
        ids = cast("Sequence[int]", operands)
        operands = [
            default_value(module, id) if module.definition(id).result_type else type_name(module, id) for id in ids
        ]
    return {"name": name, "operands": [getattr(operand, "name", operand) for operand in operands]}


def binding_record(binding: Binding) -> Record:
    return {
        "name": binding.name,
        "set": binding.slot[0],
        "binding": binding.slot[1],
        "descriptor_type": f"VK_DESCRIPTOR_TYPE_{binding.descriptor_type}",
        "count": binding.length,
        "written": binding.written,
    }


def requirements_record(needs: Sequence[requirements.Need], modules: Sequence[Module]) -> Record:
    def declared(opname: str, field: str) -> list[Any]:
        return list(dict.fromkeys(one[field] for module in modules for one in module.find(opname)))

    return requirements.summary(needs) | {
        "spirv_version": ".".join(map(str, max(module.version for module in modules))),
        "spirv_capabilities": [capability.name for capability in declared("OpCapability", "capability")],
        "spirv_extensions": declared("OpExtension", "name"),
    }

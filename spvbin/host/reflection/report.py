"""The whole report: what SPIRV-Cross tells, and what a Vulkan application needs besides."""

from __future__ import annotations

import re
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from spvbin.abi.kernel import MAX_GROUPS, Kernel
from spvbin.abi.memref import MemRefType, Space
from spvbin.errors import SpvbinError
from spvbin.host import requirements
from spvbin.host.declarations import assuming_valid, private_copy
from spvbin.host.formats import format_of
from spvbin.host.interface import Binding, EntryPoint, Interface, by_slot, descriptor_type_of
from spvbin.host.reflection import cross
from spvbin.host.reflection.cross import Record
from spvbin.host.reflection.table import table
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
    """Tell how to bind a module. The keys shared with SPIRV-Cross describe `entry`, or else the first entry point."""
    interface = Interface(private_copy(module))
    with assuming_valid():
        chosen = next((one for one in interface.entry_points if entry in (None, one.name)), None)
        if entry is not None and not chosen:
            listing = ", ".join(one.name for one in interface.entry_points) or "none"
            raise SpvbinError(f"there is no entry point `{entry}`; the module has {listing}")
        sections = {
            "types": cross.types(interface.module),
            **cross.resources(interface, chosen),
            "specialization_constants": cross.specialization_constants(interface.module),
            "kernels": [_kernel(kernel) for kernel in interface.current_kernels().values()],
        }
        return Reflection(
            {
                "entryPoints": [_entry_point(interface, one) for one in cross.in_order(interface.entry_points)],
                **{key: section for key, section in sections.items() if section},
                "bindings": _bindings(by_slot(interface.variables.values()).values()),
                "requirements": _requirements(interface),
            }
        )


def _entry_point(interface: Interface, entry: EntryPoint) -> Record:
    record = cross.entry_point(interface.module, entry)
    if entry.workgroup_size:
        record["default_workgroup_size"] = list(entry.workgroup_size)
        record["workgroup_memory_size"] = interface.workgroup_bytes(entry)
    return record | {"bindings": _bindings(entry.bindings.values()), "push_constant_size": interface.push_bytes(entry)}


def _bindings(bindings: Iterable[Binding]) -> list[Record]:
    return [
        {
            "name": binding.name,
            "set": binding.slot[0],
            "binding": binding.slot[1],
            "descriptor_type": f"VK_DESCRIPTOR_TYPE_{binding.descriptor_type}",
            "count": binding.length,
            "written": binding.written,
        }
        for binding in bindings
    ]


def _requirements(interface: Interface) -> Record:
    module = interface.module
    return requirements.summary(interface) | {
        "spirv_version": f"{module.version[0]}.{module.version[1]}",
        "spirv_capabilities": [one["capability"].name for one in module.find("OpCapability")],
        "spirv_extensions": [one["name"] for one in module.find("OpExtension")],
    }


def _kernel(kernel: Kernel) -> Record:
    return {
        "name": kernel.name,
        "workgroup_size": list(kernel.workgroup_size),
        "push_constant_size": kernel.push_bytes,
        "arguments": [_argument(kernel, position) for position in range(len(kernel.arguments))],
        "grid": _grid(kernel),
    }


def _argument(kernel: Kernel, position: int) -> Record:
    argument = kernel.arguments[position]
    record: Record = {"name": argument.name, "type": str(argument.type)}
    if isinstance(argument.type, MemRefType) and argument.slot:
        record |= {"set": argument.slot[0], "binding": argument.slot[1], "written": argument.written}
        record["descriptor_type"] = f"VK_DESCRIPTOR_TYPE_{descriptor_type_of(argument)}"
        if argument.type.space is Space.IMAGE:
            record["format"] = format_of(argument.type.element)
    pushed = (one for one in kernel.quantities if one.argument == position and one.offset_bytes is not None)
    record["push_constants"] = [{"name": one.name, "type": str(one.type), "offset": one.offset_bytes} for one in pushed]
    return record


def _grid(kernel: Kernel) -> Record | None:
    if not kernel.grid:
        return None
    names = [quantity.name for quantity in kernel.quantities]
    groups = [re.sub(r"\bs(\d+)", lambda found: names[int(found[1])], str(axis)) for axis in kernel.grid.results]
    return {"groups": groups, "max_groups": MAX_GROUPS, "map": str(kernel.grid), "symbols": names}

"""What a stage takes in and hands on: its varyings location by location, and its built-ins."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from spvbin.errors import SpvbinError
from spvbin.host.declarations import ARRAYS, array_length, decorated, default_value, without_arrays
from spvbin.host.glsl_names import type_name
from spvbin.host.interface import EntryPoint, Interface, Variable
from spvbin.module import Instruction, Module

_MAX_PARTS = 1024
"""Far more than any device has locations for."""

# These have one more axis, over vertices or primitives, which takes no locations.
_ARRAYED = {
    *(("TessellationControl", storage) for storage in ("Input", "Output")),
    *((model, "Input") for model in ("TessellationEvaluation", "Geometry")),
    *((model, "Output") for model in ("MeshNV", "MeshEXT")),
}


class Varying(NamedTuple):
    """A scalar or a vector. Arrays, matrices and structures are several."""

    name: str
    location: int
    component: int
    type_name: str
    dtype: str
    lanes: int
    rate: str
    """Whether there is one for each `vertex`, `patch` or `primitive`."""
    variable: Variable


class BuiltIn(NamedTuple):
    name: str
    storage: str
    semantic: str | None


def varyings(interface: Interface, entry: EntryPoint, storage: str) -> list[Varying]:
    """The user's own inputs or outputs that an entry point lists, in order of location."""
    flattener = _Flattener(interface.module)
    for variable in _listed(interface, entry, storage):
        if not is_built_in(interface.module, variable) and not decorated(interface.module, variable.id, "PerTaskNV"):
            flattener.add(variable, _per_vertex_type(interface, entry, variable))
    return sorted(flattener.found, key=lambda one: (one.location, one.component))


def built_ins(interface: Interface, entry: EntryPoint) -> Iterator[BuiltIn]:
    """Those that an entry point's code refers to. Of a block such as gl_PerVertex, that may be only a part."""
    module = interface.module
    for variable in (one for one in entry.variables if one.storage in ("Input", "Output")):
        places: list[tuple[int, int | None]] = [(variable.id, None)]
        if is_built_in(module, variable):
            places += [(variable.element["result"], member) for member in _used_members(interface, entry, variable)]
        for id, member in places:
            if (found := decorated(module, id, "BuiltIn", member)) is not None:
                yield BuiltIn(found.name, variable.storage, semantic(module, id, member))


def is_built_in(module: Module, variable: Variable) -> bool:
    members = range(len(variable.element.fields.get("member_types", ())))
    targets = [(variable.id, None), *((variable.element["result"], member) for member in members)]
    return any(module.decoration(id, "BuiltIn", member) for id, member in targets)


def semantic(module: Module, id: int, member: int | None = None) -> str | None:
    """HLSL's name for an input or output. Without -fspv-reflect, DXC leaves it only in the variable's name."""
    if declared := decorated(module, id, "UserSemantic", member):
        return str(declared)
    found = re.fullmatch(r"(?:in|out)\.var\.(\w+)", module.name(id, member) or "")
    return found[1] if found else None


def _listed(interface: Interface, entry: EntryPoint, storage: str) -> list[Variable]:
    variables = (interface.variables.get(id) for id in dict.fromkeys(entry.listed))
    return [one for one in variables if one and one.storage == storage]


def _per_vertex_type(interface: Interface, entry: EntryPoint, variable: Variable) -> int:
    def has(decoration: str) -> bool:
        return interface.has(variable.id, variable.element, decoration)

    module, type = interface.module, variable.type
    is_arrayed = ((entry.model, variable.storage) in _ARRAYED and not has("Patch")) or has("PerVertexKHR")
    for _ in range(is_arrayed + has("PerViewNV")):
        type = module.definition(type).fields.get("element_type", type)
    return type


def _used_members(interface: Interface, entry: EntryPoint, variable: Variable) -> list[int]:
    module, members = interface.module, range(len(variable.element.fields.get("member_types", ())))
    depth, used = len(without_arrays(module, variable.type)[1]), set[int | None]()
    for use in interface.among_reached(entry, module.uses(variable.id)) if members else ():
        indexes = use["indexes"] if use.opname in ("OpAccessChain", "OpInBoundsAccessChain") else ()
        used.add(default_value(module, indexes[depth]) if len(indexes) > depth else None)
    return [member for member in members if member in used or None in used]


class _Flattener:
    """Hands out locations by Vulkan's rules: each part follows the one before, unless it has a place of its own."""

    def __init__(self, module: Module) -> None:
        self.found: list[Varying] = []
        self._module = module
        self._location: int | None = None
        self._parts = 0

    def add(self, variable: Variable, type_id: int) -> None:
        self._location = None
        whole = Varying(variable.name, 0, 0, "", "", 0, "vertex", variable)
        self._add(self._decorated(whole, variable.id), self._module.definition(type_id))

    def _decorated(self, part: Varying, id: int, member: int | None = None) -> Varying:
        location, component, patch, primitive = (
            decorated(self._module, id, name, member) for name in ("Location", "Component", "Patch", "PerPrimitiveEXT")
        )
        self._location = self._location if location is None else location
        return part._replace(
            component=component or 0, rate="patch" if patch else "primitive" if primitive else part.rate
        )

    def _add(self, part: Varying, type: Instruction) -> None:
        module, id = self._module, type["result"]
        self._parts += 1
        if self._parts > _MAX_PARTS:
            raise SpvbinError(f"with `{part.variable.name}`, the stage exceeds the limit of {_MAX_PARTS:,} varyings")
        if type.opname == "OpTypeStruct":
            for at, member_type in enumerate(type["member_types"]):
                member = part._replace(name=f"{part.name}.{module.name(id, at) or f'_m{at}'}")
                self._add(self._decorated(member, id, at), module.definition(member_type))
        elif type.opname in (*ARRAYS, "OpTypeMatrix"):
            element = module.definition(type.fields.get("element_type") or type["column_type"])
            for at in range(type.fields.get("column_count") or array_length(module, type) or 0):
                self._add(part._replace(name=f"{part.name}[{at}]"), element)
        elif self._location is None:
            raise SpvbinError(f"`{part.name}` has no location, which Vulkan needs for every input and output")
        else:
            number = module.number_type(type.fields.get("component_type", id))
            lanes = type.fields.get("component_count", 1)
            part = part._replace(
                location=self._location, type_name=type_name(module, id), dtype=str(number), lanes=lanes
            )
            self.found.append(part)
            self._location += 2 if number.width * lanes > 128 else 1

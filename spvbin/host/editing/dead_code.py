"""Removing the functions and declarations that no entry point or export can reach."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from spvbin.abi.constants import holds_constants
from spvbin.compare.items import Item, Skeleton
from spvbin.compare.structure import Structure
from spvbin.host.editing.capabilities import remove_unused_capabilities
from spvbin.host.editing.stripping import DEBUG_SETS, EXTENDED
from spvbin.host.interface import Interface
from spvbin.module import Instruction, Module
from spvbin.module.sections import Section

_VARIABLES = ("OpVariable", "OpUntypedVariableKHR")

# A variable of any other class is part of what one stage hands the next, so it counts even if no code uses it.
_OWN_STORAGE = {"UniformConstant", "Uniform", "StorageBuffer", "PushConstant", "Workgroup", "Private"}

# Nothing refers to these debug instructions. Each lives as long as the id in one of its operands.
_DEBUG_SUBJECTS = {
    "DebugGlobalVariable": "variable",
    "DebugLocalVariable": "parent",
    "DebugFunction": "function",
    "DebugEntryPoint": "entry_point",
    "DebugImportedEntity": "parent",
    "DebugTypeInheritance": "child",
    "DebugTypeTemplate": "target",
    "DebugMacroDef": "source",
    "DebugMacroUndef": "source",
    "DebugBuildIdentifier": "set",
    "DebugStoragePath": "set",
}


def remove_dead_code(module: Module, *, keep_exports: bool = True) -> None:
    """Function bodies stay as they are, and so do all ids."""
    structure = Structure(module)
    unexplained = [word for item in structure.items for one in item.parts for word in one.unexplained]
    exports = [id for id in structure.nodes if keep_exports and _is_export(module, id)]
    live = _live_ids(module, structure, [*_roots(module, structure), *exports, *unexplained])
    markers = list(_live_markers(structure.items, live))
    live.update(id for one in markers for id in one.operands)

    kept = {one.instruction for one in markers}
    dead = [one.instruction for item in structure.items for one in item.line_markers if one.instruction not in kept]
    for id, node in structure.nodes.items():
        if id not in live and node.item.head.opname != "OpDecorationGroup":
            dead += [one.instruction for one in node.item.parts]
    module.remove(*dead)
    groups = module.find("OpDecorationGroup")
    applied = {one["decoration_group"] for one in module.find("OpGroupDecorate", "OpGroupMemberDecorate")}
    module.remove(*(group for group in groups if group.result not in applied))
    if not keep_exports:
        linked = module.find("OpDecorate", decoration="LinkageAttributes")
        module.remove(*(one for one in linked if _is_export(module, one["target"])))
    if not unexplained and all(one.info for one in module):
        remove_unused_capabilities(module)


def _roots(module: Module, structure: Structure) -> Iterator[int]:
    interface = Interface(module)
    yield from (one["result"] for one in interface.descriptions)
    buffers = [kernel.constants for kernel in interface.kernels.values() if kernel.constants]
    strings = module.find("OpString")
    yield from (one["result"] for buffer in buffers for one in strings if holds_constants(one["string"], buffer))
    for entry in interface.entry_points:
        yield entry.function
        yield from (id for id in entry.listed if module.definition(id)["storage_class"].name not in _OWN_STORAGE)
    if any(entry.size_ids for entry in interface.entry_points) or not interface.entry_points:
        yield from (one["target"] for one in module.find("OpDecorate", decoration="BuiltIn", built_in="WorkgroupSize"))
    if module.find("OpTraceNV", "OpExecuteCallableNV", "OpTraceMotionNV"):  # These name a payload by its location.
        payloads = (one for one in interface.variables.values() if one.storage in ("RayPayloadKHR", "CallableDataKHR"))
        yield from (one.id for one in payloads)
    for item in structure.items:
        describes = item.section in (Section.NAMES, Section.ANNOTATIONS) or item.head.opname == "OpTypeForwardPointer"
        if item.id is None and not describes and item.head.opname != "OpEntryPoint":
            yield from (id for one in item.parts for id in one.operands)


def _live_ids(module: Module, structure: Structure, roots: list[int]) -> set[int]:
    debug_information: defaultdict[int | None, list[int]] = defaultdict(list)
    observers = []
    for id, node in structure.nodes.items():
        if (head := node.item.head).opname in EXTENDED:
            if module.definition(head["set"])["name"].startswith(DEBUG_SETS):
                debug_information[_debug_subject(head)].append(id)
            else:
                observers.append(id)
    live: set[int] = set()
    while reached := structure.reach(roots, live):
        live |= reached
        roots = [id for subject in reached for id in debug_information.get(subject, ())]
    # Other non-semantic instructions stay, unless they speak of code or data that goes.
    for id in observers:
        reached = structure.reach([id], live)
        if not any(structure.nodes[one].item.head.opname in ("OpFunction", *_VARIABLES) for one in reached):
            live |= reached
    return live


def _is_export(module: Module, id: int) -> bool:
    linkage = module.decoration(id, "LinkageAttributes")
    return linkage is not None and linkage["linkage_type"].name != "Import"


def _debug_subject(one: Instruction) -> int | None:
    if not (callee := one.extended):
        return None
    operands = dict(zip((operand.name for operand in callee.operands), one["operands"], strict=False))
    return {"set": one["set"], **operands}.get(_DEBUG_SUBJECTS.get(callee.opname, ""))


def _live_markers(items: Sequence[Item], live: set[int]) -> Iterator[Skeleton]:
    """An OpLine holds for the declarations up to the next one, and for no more than one function."""
    pending: list[Skeleton] = []
    for item in items:
        pending = item.line_markers or pending
        if is_live := item.id is None or item.id in live:
            yield from pending
        if is_live or item.section is Section.FUNCTIONS:
            pending = []

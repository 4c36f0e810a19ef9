"""Removing debug information."""

from __future__ import annotations

from spvbin.abi.description import is_description
from spvbin.module import Instruction, Module

_DEBUG = {
    *("OpSource", "OpSourceContinued", "OpSourceExtension", "OpModuleProcessed"),
    *("OpName", "OpMemberName", "OpLine", "OpNoLine"),
}
_DEBUG_SETS = ("NonSemantic.Shader.DebugInfo.", "OpenCL.DebugInfo.", "DebugInfo")
_EXTENDED = ("OpExtInst", "OpExtInstWithForwardRefsKHR")


def strip_debug_information(module: Module) -> None:
    """Keep the kernel description, and the strings that something else still uses, such as printf's formats."""
    imports = {one["result"]: one["name"] for one in module.find("OpExtInstImport")}
    dead = {id for id, name in imports.items() if name.startswith(_DEBUG_SETS)}
    for one in module.find(*_EXTENDED):
        # Other non-semantic instructions may build on debug information, and cannot outlive it.
        optional = imports.get(one["set"], "").startswith("NonSemantic.")
        if one["set"] in dead or (optional and not dead.isdisjoint(one["operands"])):
            dead.add(one["result"])
    kept = [one for one in module if one.opname not in _DEBUG and _subject(one) not in dead]

    strings = {one["result"] for one in module.find("OpString") if not is_description(one["string"])}
    for one in kept:
        if one.opname != "OpString" and not strings.isdisjoint(one.words):
            strings.difference_update(one.used_ids() + list(one.extra))
    idle = _idle_extensions(module.instructions) ^ _idle_extensions(kept)
    module.instructions = [
        one
        for one in kept
        if _subject(one) not in strings and not (one.opname == "OpExtension" and one["name"] in idle)
    ]


def _subject(one: Instruction) -> int | None:
    """The id without which an instruction has no reason to stay."""
    return int(one["target"]) if one.opname in ("OpDecorate", "OpDecorateString") else one.result


def _idle_extensions(instructions: list[Instruction]) -> set[str]:
    """Of the extensions that debug information brings along, those that nothing here needs."""
    imported = (one["name"] for one in instructions if one.opname == "OpExtInstImport")
    needed = {
        "SPV_KHR_non_semantic_info": any(name.startswith("NonSemantic.") for name in imported),
        "SPV_KHR_relaxed_extended_instruction": any(one.opname == _EXTENDED[1] for one in instructions),
    }
    return {extension for extension, is_needed in needed.items() if not is_needed}

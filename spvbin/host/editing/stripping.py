"""Removing what is only there for debuggers and for reflection."""

from __future__ import annotations

from spvbin.abi.constants import holds_constants
from spvbin.abi.description import is_description
from spvbin.host.editing.capabilities import DEBUG_EXTENSIONS, remove_unused_extensions
from spvbin.module import Instruction, Module
from spvbin.module.decorations import DECORATIONS, MEMBER_DECORATIONS

_DEBUG = {
    *("OpSource", "OpSourceContinued", "OpSourceExtension", "OpModuleProcessed"),
    *("OpName", "OpMemberName", "OpLine", "OpNoLine"),
}
DEBUG_SETS = ("NonSemantic.Shader.DebugInfo.", "OpenCL.DebugInfo.", "DebugInfo")
EXTENDED = ("OpExtInst", "OpExtInstWithForwardRefsKHR")

_REFLECTION = ("UserSemantic", "UserTypeGOOGLE", "CounterBuffer")
_REFLECTION_EXTENSIONS = ("SPV_GOOGLE_hlsl_functionality1", "SPV_GOOGLE_user_type", "SPV_GOOGLE_decorate_string")


def strip_debug_information(module: Module) -> None:
    """Keep kernels' descriptions and constants, and the strings that are still used, such as printf's formats."""
    imports = {one["result"]: one["name"] for one in module.find("OpExtInstImport")}
    dead = {id for id, name in imports.items() if name.startswith(DEBUG_SETS)}
    for one in module.find(*EXTENDED):
        # Other non-semantic instructions may build on debug information, and cannot outlive it.
        optional = imports.get(one["set"], "").startswith("NonSemantic.")
        if one["set"] in dead or (optional and not dead.isdisjoint(one["operands"])):
            dead.add(one["result"])
    kept = [one for one in module if one.opname not in _DEBUG and _subject(one) not in dead]

    texts = {one["result"]: one["string"] for one in module.find("OpString")}
    strings = {id for id, text in texts.items() if not (is_description(text) or holds_constants(text))}
    for one in kept:
        if one.opname != "OpString" and not strings.isdisjoint(one.words):
            strings.difference_update(one.used_ids() + list(one.extra))
    module.instructions = [one for one in kept if _subject(one) not in strings]
    if dead:
        remove_unused_extensions(module, DEBUG_EXTENSIONS)


def strip_reflection_decorations(module: Module) -> None:
    """Remove HLSL's semantics, type names and links to counter buffers, which a driver needs extensions to ignore."""
    decorations = module.find(*DECORATIONS, *MEMBER_DECORATIONS)
    module.remove(*(one for one in decorations if one["decoration"].name in _REFLECTION))
    remove_unused_extensions(module, _REFLECTION_EXTENSIONS)


def _subject(one: Instruction) -> int | None:
    """The id without which an instruction has no reason to stay."""
    return int(one["target"]) if one.opname in ("OpDecorate", "OpDecorateString") else one.result

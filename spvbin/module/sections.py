"""The logical layout of a module: the order in which the specification wants its parts."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum, auto

from spvbin.module.decorations import DECORATIONS, GROUP_DECORATIONS, MEMBER_DECORATIONS
from spvbin.module.instruction import Instruction


class Section(IntEnum):
    CAPABILITIES = auto()
    EXTENSIONS = auto()
    IMPORTS = auto()
    MEMORY_MODEL = auto()
    ENTRY_POINTS = auto()
    EXECUTION_MODES = auto()
    SOURCES = auto()
    NAMES = auto()
    PROCESSES = auto()
    ANNOTATIONS = auto()
    GLOBALS = auto()  # Types, constants, variables and whatever else comes before the first function.
    FUNCTIONS = auto()


_OPNAMES = {
    Section.CAPABILITIES: ("OpCapability", "OpConditionalCapabilityINTEL"),
    Section.EXTENSIONS: ("OpExtension", "OpConditionalExtensionINTEL"),
    Section.IMPORTS: ("OpExtInstImport",),
    Section.MEMORY_MODEL: ("OpMemoryModel", "OpSamplerImageAddressingModeNV"),
    Section.ENTRY_POINTS: ("OpEntryPoint", "OpConditionalEntryPointINTEL"),
    Section.EXECUTION_MODES: ("OpExecutionMode", "OpExecutionModeId"),
    Section.SOURCES: ("OpString", "OpSource", "OpSourceContinued", "OpSourceExtension"),
    Section.NAMES: ("OpName", "OpMemberName"),
    Section.PROCESSES: ("OpModuleProcessed",),
    Section.ANNOTATIONS: (*DECORATIONS, *MEMBER_DECORATIONS, *GROUP_DECORATIONS, "OpDecorationGroup"),
    Section.FUNCTIONS: ("OpFunction", "OpGraphARM", "OpGraphEntryPointARM"),
}
_SECTIONS = {opname: section for section, opnames in _OPNAMES.items() for opname in opnames}


def section_of(opname: str) -> Section:
    """Where an instruction belongs when it comes before the first function, or begins one."""
    return _SECTIONS.get(opname, Section.GLOBALS)


def split_sections(instructions: Iterable[Instruction]) -> dict[Section, list[Instruction]]:
    """Every section in order, with its instructions. All from the first function on count as FUNCTIONS."""
    sections: dict[Section, list[Instruction]] = {section: [] for section in Section}
    remaining = iter(instructions)
    for one in remaining:
        sections[section := section_of(one.opname)].append(one)
        if section is Section.FUNCTIONS:
            sections[section] += remaining
    return sections

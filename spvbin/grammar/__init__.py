"""What the SPIR-V grammar says: instructions, operand kinds, enumerants and their requirements.

Each enumerated operand kind is an attribute, built on first use: `grammar.StorageClass.Workgroup`,
`grammar.Dim["2D"]`, `grammar.ImageOperands.Lod | grammar.ImageOperands.ConstOffset`.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from spvbin.grammar.tables import (
    EnumerantInfo,
    InstructionInfo,
    InstructionSet,
    Operand,
    OperandKind,
    Requirements,
    core,
    extended_set,
)

__all__ = [
    "EnumerantInfo",
    "InstructionInfo",
    "InstructionSet",
    "Operand",
    "OperandKind",
    "Requirements",
    "core",
    "extended_set",
    "instruction",
    "kind",
]


def instruction(key: str | int) -> InstructionInfo:
    """The core instruction of this name, alias or opcode."""
    return core().instruction(key)


def kind(name: str) -> OperandKind:
    """The core operand kind of this name."""
    return core().kind(name)


@cache
def implied_capabilities(name: str) -> tuple[str, ...]:
    """A capability under its main name, and then all that declaring it also declares."""
    if not (found := kind("Capability").find(name)):
        return (name,)
    return (found.name, *(other for one in found.requirements.capabilities for other in implied_capabilities(one)))


if TYPE_CHECKING:  # A visible __getattr__ would hide users' misspellings from mypy.
    from spvbin.grammar.enums import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name.startswith("_") or name not in core().kind_names or not kind(name).is_enum:
            raise AttributeError(f"module 'spvbin.grammar' has no attribute {name!r}")
        return globals().setdefault(name, kind(name).enum)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in core().kind_names if kind(name).is_enum)]

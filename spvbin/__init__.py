"""Read, write, build and compile SPIR-V."""

from importlib import import_module
from typing import TYPE_CHECKING

from spvbin.errors import DecodeError, SourceError, SpvbinError, SpvbinWarning

if TYPE_CHECKING:
    from spvbin import gpu, grammar, schema, testing
    from spvbin.abi.affine import AffineMap
    from spvbin.assembly.assembler import assemble
    from spvbin.builder import Builder
    from spvbin.compare.report import diff
    from spvbin.compiler.driver import compile
    from spvbin.compiler.mlir import parse_type
    from spvbin.gpu import prange
    from spvbin.host.device import Device
    from spvbin.host.editing import edit, edit_pipeline
    from spvbin.host.embedding import embed
    from spvbin.host.linking import link
    from spvbin.host.reflection import reflect, reflect_pipeline
    from spvbin.jit import kernel
    from spvbin.listing import disassemble
    from spvbin.module import Instruction, Module, load, validate

__all__ = [
    "AffineMap",
    "Builder",
    "DecodeError",
    "Device",
    "Instruction",
    "Module",
    "SourceError",
    "SpvbinError",
    "SpvbinWarning",
    "assemble",
    "compile",
    "diff",
    "disassemble",
    "edit",
    "edit_pipeline",
    "embed",
    "gpu",
    "grammar",
    "kernel",
    "link",
    "load",
    "parse_type",
    "prange",
    "reflect",
    "reflect_pipeline",
    "schema",
    "testing",
    "validate",
]

# Each layer loads on first use, so that `spvbin dis` never pays for the compiler.
_HOMES = {
    "AffineMap": "abi.affine",
    "Builder": "builder",
    "Device": "host.device",
    "Instruction": "module",
    "Module": "module",
    "assemble": "assembly.assembler",
    "compile": "compiler.driver",
    "diff": "compare.report",
    "disassemble": "listing",
    "edit": "host.editing",
    "edit_pipeline": "host.editing",
    "embed": "host.embedding",
    "kernel": "jit",
    "link": "host.linking",
    "load": "module",
    "parse_type": "compiler.mlir",
    "prange": "gpu",
    "reflect": "host.reflection",
    "reflect_pipeline": "host.reflection",
    "validate": "module",
}

if not TYPE_CHECKING:  # A visible __getattr__ would hide users' misspellings from mypy.

    def __getattr__(name):
        if name in _HOMES:
            return getattr(import_module(f"spvbin.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"spvbin.{name}")
        raise AttributeError(f"module 'spvbin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

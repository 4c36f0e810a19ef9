"""SPIR-V assembly text, as spirv-dis prints it and spirv-as reads it."""

from spvbin.assembly.assembler import assemble
from spvbin.assembly.disassembler import disassemble

__all__ = ["assemble", "disassemble"]

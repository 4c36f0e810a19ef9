"""Construct schemas for SPIR-V: the description of its wire format, from which the faster paths are derived."""

from spvbin.schema.instructions import extended_instruction, instruction, operand
from spvbin.schema.layout import header, module

__all__ = ["extended_instruction", "header", "instruction", "module", "operand"]

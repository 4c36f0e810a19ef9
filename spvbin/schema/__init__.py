"""Construct schemas for SPIR-V: the one description of its wire format."""

from spvbin.schema.instructions import extended_instruction, instruction, operand
from spvbin.schema.layout import header, module

__all__ = ["extended_instruction", "header", "instruction", "module", "operand"]

"""Construct schemas for SPIR-V: the one description of its wire format."""

from spvbin.schema.instructions import extended_instruction, instruction
from spvbin.schema.layout import header, module
from spvbin.schema.operands import operand

__all__ = ["extended_instruction", "header", "instruction", "module", "operand"]

"""A module as instructions that can be read, searched and changed."""

from spvbin.module.functions import BlockView, FunctionView
from spvbin.module.instruction import Instruction
from spvbin.module.model import Module, load
from spvbin.module.validation import validate
from spvbin.schema.layout import Header
from spvbin.schema.numbers import NumberType

__all__ = ["BlockView", "FunctionView", "Header", "Instruction", "Module", "NumberType", "load", "validate"]

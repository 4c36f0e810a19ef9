"""A module as instructions that can be read, searched and changed."""

from spvbin.module.functions import BlockView, FunctionView
from spvbin.module.instruction import Instruction
from spvbin.module.model import Header, Module, load
from spvbin.module.numbers import NumberType
from spvbin.module.validation import validate

__all__ = ["BlockView", "FunctionView", "Header", "Instruction", "Module", "NumberType", "load", "validate"]

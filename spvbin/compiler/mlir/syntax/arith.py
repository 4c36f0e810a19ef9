"""The arith dialect."""

from __future__ import annotations

from spvbin.abi.types import I1
from spvbin.compiler.mlir.format_elements import Directive, OperationLine
from spvbin.compiler.mlir.operation_state import OperationState
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.spelling import commas

FORMATS = {"arith.select": "operands attr-dict `:` custom<SelectTypes>()"}


class SelectTypes(Directive):
    """`type`, or `condition's type, type`."""

    def read(self, parser: Parser, state: OperationState) -> None:
        first = parser.type()
        condition, result = (first, parser.type()) if parser.accept(",") else (I1, first)
        state.types |= {"condition": [condition], "result": [result]}

    def write(self, line: OperationLine) -> None:
        condition, result = line.parts.type("condition"), line.op.result.type
        line.add(commas([result] if condition == I1 else [condition, result]))

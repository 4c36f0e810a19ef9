"""The func dialect."""

from __future__ import annotations

from spvbin.compiler.mlir.format_elements import Directive, OperationLine
from spvbin.compiler.mlir.operation_state import OperationState
from spvbin.compiler.mlir.parser import Parser

FORMATS = {"func.func": "custom<Visibility>() $sym_name custom<FunctionSignature>() attr-dict-with-keyword ($body^)?"}


class Visibility(Directive):
    spelled = ("sym_visibility",)

    def read(self, parser: Parser, state: OperationState) -> None:
        if parser.peek_word() in ("public", "private", "nested"):
            state.attributes["sym_visibility"] = parser.word()

    def write(self, line: OperationLine) -> None:
        line.add(line.op.get("sym_visibility", ""))

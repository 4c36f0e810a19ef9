"""The func dialect."""

from __future__ import annotations

from spvbin.compiler.mlir.draft import Draft
from spvbin.compiler.mlir.elements import Directive, Line
from spvbin.compiler.mlir.parser import Parser

FORMATS = {"func.func": "custom<Visibility>() $sym_name custom<FunctionSignature>() attr-dict-with-keyword ($body^)?"}


class Visibility(Directive):
    spelled = ("sym_visibility",)

    def read(self, parser: Parser, draft: Draft) -> None:
        if parser.peek_word() in ("public", "private", "nested"):
            draft.attributes["sym_visibility"] = parser.word()

    def write(self, line: Line) -> None:
        line.add(line.op.get("sym_visibility", ""))

"""Turns an operation's assembly format, in MLIR's own notation, into elements that read and write it.

Where MLIR has C++ in place of a format, or of a part of one, the dialect's file in `syntax` supplies it.
"""

from __future__ import annotations

import re
from functools import cache
from importlib import import_module
from typing import Any

from spvbin.compiler.mlir import format_elements as elements
from spvbin.compiler.mlir.format_elements import ElementList, FormatElement, Types
from spvbin.compiler.mlir.signatures import OperationSignature, ValueField

_TOKEN = re.compile(r'`[^`]*`|"[^"]*"|custom<\w+>|\$?[\w.-]+|\S')
_WITH_SYNTAX = {"affine", "arith", "bufferization", "func", "gpu", "linalg", "memref", "scf", "spirv", "vector"}


def _syntax(name: str) -> Any:
    """These files import the parser, which imports this one."""
    return import_module(f"spvbin.compiler.mlir.syntax.{name}")


@cache
def format_of(signature: OperationSignature) -> ElementList | None:
    """The operation's custom form, if spvbin can read and write it."""
    dialect = signature.name.partition(".")[0]
    text = signature.format
    if dialect in _WITH_SYNTAX:
        text = _syntax(dialect).FORMATS.get(signature.name, text)
    if not text or signature.has_result_segments:
        return None
    return _FormatParser(signature, text).element_list()


class _FormatParser:
    def __init__(self, signature: OperationSignature, text: str) -> None:
        self.signature = signature
        self.tokens = ["", *reversed(_TOKEN.findall(text))]
        self.anchors: list[FormatElement] = []

    def accept(self, token: str) -> bool:
        return self.tokens[-1] == token and bool(self.tokens.pop())

    def element_list(self) -> ElementList:
        found = []
        while self.tokens[-1] not in ("", ")", "|"):
            found.append(element := self.element(self.tokens.pop()))
            if self.accept("^"):
                self.anchors.append(element)
        return ElementList(found)

    def element(self, token: str) -> FormatElement:
        if token[0] == "`":
            return (elements.Spacing if token in ("``", "` `", "`\\n`") else elements.LiteralText)(token[1:-1])
        if token.startswith("attr-dict"):
            return elements.AttributeDictionary("attributes" if token.endswith("keyword") else "")
        if token.startswith("custom<"):
            return self.directive(token[7:-1])
        match token:
            case "(":
                body = self.element_list()
                del self.tokens[-2:]  # `)?`
                return elements.OptionalGroup(body, self.anchors.pop())
            case "oilist":
                clauses = []
                while self.tokens.pop() != ")":
                    clauses.append(self.element_list())
                return elements.AnyOrder(clauses)
            case "qualified":
                self.accept("(")
                inner = self.element(self.tokens.pop())
                self.accept(")")
                return inner
            case "type":
                return Types(self.fields(*self.parameters()))
            case "functional-type":
                return elements.FunctionalType(*(Types(self.fields(name)) for name in self.parameters()))
        return self.variable(token)

    def directive(self, name: str) -> FormatElement:
        owner = _syntax("common" if hasattr(_syntax("common"), name) else self.signature.name.partition(".")[0])
        make: type[elements.Directive] = getattr(owner, name)
        return make(*dict.fromkeys(token.strip('$"') for token in self.parameters()))

    def variable(self, token: str) -> FormatElement:
        signature, name = self.signature, token[1:]
        if name in signature.attributes:
            return elements.NamedAttribute(signature.attributes[name])
        for region in signature.regions:
            if region.name == name:
                return elements.Regions(region)
        for position, successor in enumerate(signature.successors):
            if successor.name == name:
                return elements.Successor(successor, position)
        return elements.Operands(self.fields(token))

    def fields(self, token: str) -> list[ValueField]:
        whole = {"operands": self.signature.operands, "results": self.signature.results}
        return whole.get(token) or [f for f in self.signature.operands + self.signature.results if f.name == token[1:]]

    def parameters(self) -> list[str]:
        """The words between the next pair of parentheses, however deep."""
        found, depth = [], 0
        while (token := self.tokens.pop()) != ")" or depth > 1:
            depth += (token == "(") - (token == ")")
            if token not in ("(", ")", ",", "type", "ref"):
                found.append(token)
        return found

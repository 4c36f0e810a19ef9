"""MLIR text: the parser, the verifier and the printer, all driven by the tables in spec/."""

from __future__ import annotations

from spvbin.abi.types import Type
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.reader import Reader
from spvbin.compiler.mlir.verifier import verify
from spvbin.errors import Source

__all__ = ["parse", "parse_type", "to_text", "verify"]


def parse(source: Source) -> Operation:
    """The file's `builtin.module`. Operations that stand outside any are wrapped in one."""
    return Parser(source).file()


def parse_type(text: str) -> Type:
    """Any MLIR type, those of the spirv dialect too. `str` prints it."""
    reader = Reader.of(text)
    return reader.whole(reader.type)


def to_text(op: Operation) -> str:
    """`op` in MLIR's custom form."""
    from spvbin.compiler.mlir.printer import Printer

    return Printer().operation(op) + "\n"

"""MLIR's spirv dialect, to and from a `Module`. Both directions follow the table of operations in spec/."""

from spvbin.compiler.dialect.deserializer import to_mlir
from spvbin.compiler.dialect.modules import from_mlir

__all__ = ["from_mlir", "to_mlir"]

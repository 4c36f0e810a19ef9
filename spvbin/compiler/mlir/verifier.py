"""The verifier."""

from spvbin.compiler.ir.core import Operation


def verify(op: Operation) -> None:
    """Not yet written."""

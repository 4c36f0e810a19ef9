"""Takes a condition apart into the comparisons of integers that it implies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from spvbin.abi.types import I1
from spvbin.compiler.ir.accessors import sides_of
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import constant_of

_OPPOSITES = [("eq", "ne"), ("slt", "sge"), ("sle", "sgt"), ("ult", "uge"), ("ule", "ugt")]
NEGATED = {this: that for pair in _OPPOSITES for this, that in (pair, pair[::-1])}

_MAX_PARTS = 64


class Comparison(NamedTuple):
    """Its predicate is never a `gt` or a `ge`."""

    predicate: str
    left: Value
    right: Value

    @staticmethod
    def of(predicate: str, left: Value, right: Value) -> Comparison:
        return Comparison(predicate.replace("g", "l"), *((right, left) if "g" in predicate else (left, right)))


def comparisons(condition: Value, truth: bool) -> Iterator[Comparison]:
    """Those that hold where `condition` has this truth."""
    parts = [(condition, truth)]
    for value, truth in parts:  # It grows meanwhile.
        if (op := value.definition) is None or len(parts) > _MAX_PARTS:
            continue
        if op.name == "arith.cmpi" and op.left.type != I1:
            yield Comparison.of(op["predicate"] if truth else NEGATED[op["predicate"]], *op.operands)
        elif op.name == ("arith.andi" if truth else "arith.ori"):
            parts += [(operand, truth) for operand in op.operands]
        elif op.name == "arith.xori" and constant_of(op.right):
            parts.append((op.left, not truth))
        elif op.name in ("arith.select", "scf.if"):  # As `and` and `or` are, when they skip their second operand.
            sides = sides_of(value)
            for taken, (side, other) in (True, sides), (False, sides[::-1]):
                if constant_of(other) == (not truth):
                    parts += [(op.condition, taken), (side, truth)]

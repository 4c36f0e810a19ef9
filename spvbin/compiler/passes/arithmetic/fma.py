"""Fuses each product and sum that are both marked `contract`, as the driver is not allowed to.

    %p = arith.mulf %a, %b fastmath<contract> : f32      %n = arith.negf %a : f32
    %r = arith.subf %c, %p fastmath<contract> : f32      %r = math.fma %n, %b, %c : f32

A product that is left without a use goes in the next `simplify`.
"""

from __future__ import annotations

from spvbin.compiler.ir.accessors import allows
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.rewriter import Rules
from spvbin.compiler.ir.terms import Term
from spvbin.compiler.passes.arithmetic.expander import Expander, Expansion

_RULES = Rules[Expander, Expansion]()


def form_fma(function: Operation) -> Operation:
    return Expander(function, _RULES).run()


@_RULES("arith.addf", "arith.subf")
def _fuse(ctx: Expander, op: Operation) -> Expansion:
    for at in (1, 0) if allows(op, "contract") else ():
        if product := _product(op.operands[at]):
            left, right = (Term(ctx, _broadcast(ctx, ctx[factor], op.result)) for factor in product.operands)
            addend = Term(ctx, ctx[op.operands[1 - at]])
            if op.name == "arith.subf":
                left, addend = (-left, addend) if at else (left, -addend)
            return left.apply("math.fma", right, addend, fastmath=op["fastmath"] & product["fastmath"])
    return None


def _product(value: Value) -> Operation | None:
    """Vectorizing leaves a product a scalar if it is the same in every lane."""
    if broadcast := value.made_by("vector.broadcast"):
        return _product(broadcast.source)
    return product if (product := value.made_by("arith.mulf")) and allows(product, "contract") else None


def _broadcast(ctx: Expander, value: Value, like: Value) -> Value:
    return value if value.type == like.type else ctx.value("vector.broadcast", [value], like.type)

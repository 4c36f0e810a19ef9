"""Widens the operations on 8- and 16-bit integers whose result depends on where the integer ends.

    %r = arith.divsi %a, %b : i8      %x = arith.extsi %a : i8 to i32
                                      %y = arith.extsi %b : i8 to i32
                                      %q = arith.divsi %x, %y : i32
                                      %r = arith.trunci %q : i32 to i8

`lowering` keeps a narrow integer in the low bits of a 32-bit one, and does not mind what the others hold. That is
enough for all that remains: sums, products, bitwise operations, casts, and whatever only moves values. So a kernel
needs neither `Int8` nor `Int16`, whose arithmetic NVIDIA's driver (580) gets wrong.
"""

from __future__ import annotations

from collections.abc import Callable

from spvbin.abi.types import I32, IntegerType, Type, VectorType, scalar_of
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.rewriter import Rules
from spvbin.compiler.ir.terms import Term
from spvbin.compiler.passes.arithmetic.expander import Expander, Expansion

_RULES = Rules[Expander, Expansion]()

_SIGNED = ("arith.divsi", "arith.shrsi", "arith.minsi", "arith.maxsi", "arith.sitofp", "math.absi")
_UNSIGNED = ("arith.divui", "arith.remui", "arith.shli", "arith.shrui", "arith.minui", "arith.maxui", "arith.uitofp")


def widen_integers(function: Operation) -> Operation:
    return _Widener(function, _RULES).run()


def is_narrow(type: Type) -> bool:
    """Whether it is an integer of 8 or 16 bits, or a vector of them."""
    scalar = type.element if isinstance(type, VectorType) else type
    return isinstance(scalar, IntegerType) and scalar.width in (8, 16)


class _Widener(Expander):
    def rule(self, op: Operation) -> Callable[[Expander, Operation], Expansion] | None:
        return _RULES[op.name] if op.name in _RULES and is_narrow(op.left.type) else None


@_RULES(*_SIGNED, *_UNSIGNED, "arith.cmpi")
def _widen_operands(ctx: Expander, op: Operation) -> Term:
    signed = op.name in _SIGNED or op.get("predicate", "").startswith("s")
    first, *others = (operand.widened(signed=signed) for operand in ctx.terms(op))
    scalar = scalar_of(op.result.type)
    attributes = {"predicate": op["predicate"]} if op.name == "arith.cmpi" else {}
    return first.apply(op.name, *others, to=I32 if is_narrow(scalar) else scalar, **attributes).to(scalar)


@_RULES("scf.for")
def _widen_counter(ctx: Expander, op: Operation) -> Expansion:
    loop = ForLoop.of(op, ctx.operands(op))
    bounds = (Term(ctx, bound).widened(signed=not loop.is_unsigned) for bound in (loop.lower, loop.upper, loop.step))
    lower, upper, step = (bound.value for bound in bounds)

    def body(counter: Value, *carried: Value) -> list[Value]:
        return ctx.inline(op.body, [Term(ctx, counter).to(scalar_of(loop.counter.type)).value, *carried])

    results = ctx.for_(lower, upper, step, loop.initial, body)
    ctx.block.operations[-1].attributes |= op.attributes
    return [Term(ctx, result) for result in results]

"""Guards the float divisions that lavapipe could get wrong.

It takes a constant zero over anything for zero, and anything over a constant zero for undefined. It finds constants
that spvbin does not, such as a sum over a loop that never runs. But it must keep NaN, so it can never fold a number
that arithmetic makes from the kernel's input arrays. A division of any other gets a mark for `expand-arith`:

    %n = arith.sitofp %count : i32 to f32      %n = arith.sitofp %count : i32 to f32
    %r = arith.divf %x, %n : f32               %r = arith.divf %x, %n {spvbin.guarded} : f32

The marks are set before tiling, which passes inputs through memory that hides where they came from.
"""

from __future__ import annotations

import math

from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.ir.accessors import allows, trip_count
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import GUARDED
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.ir.terms import Term, where

_KEEPS_NAN = {
    *(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "negf", "extf", "truncf")),
    *(f"math.{name}" for name in ("absf", "fma", "sqrt", "rsqrt", "exp", "exp2")),
}


def guard_divisions(function: Operation) -> Operation:
    if not any(op.name == "arith.divf" for op in function.walk()):
        return function
    function = Rewriter(function).run()
    unknown = _made_from_inputs(function)
    for op in function.walk():
        if op.name == "arith.divf" and not allows(op, "nnan"):
            divisor = constant_of(op.right)
            is_right_for_zero = divisor is not None and divisor > 0
            if not is_right_for_zero and not all(value in unknown or constant_of(value) for value in op.operands):
                op.attributes[GUARDED] = True
    return function


def _made_from_inputs(function: Operation) -> set[Value]:
    """A load from memory that the kernel writes does not count, as the driver may know what was stored."""
    origins, found = Origins(function), set[Value]()
    inputs = set(function.body.arguments) - origins.written()
    loops_that_run = {op.body.terminator: op for op in function.walk() if trip_count(op)}
    for op in function.walk():
        if loop := loops_that_run.get(op):
            found.update(result for result, last in zip(loop.results, op.operands, strict=True) if last in found)
        is_input = op.name in ("memref.load", "vector.load") and inputs.issuperset(origins.of(op.source))
        if is_input or (op.name in _KEEPS_NAN and not found.isdisjoint(op.operands)):
            found.add(op.result)
    return found


def guarded(quotient: Term, a: Term, b: Term) -> Term:
    """`quotient`, which is `a / b`, with a product in its place where either is zero."""
    factor = where(b.equals(0), math.inf, where(b.is_nan, b, 1)).with_sign_of(b)
    return where(a.equals(0) | b.equals(0), a.precisely("mulf", factor), quotient)


def divide(a: Term, b: Term) -> Term:
    """For an expansion whose result depends on a division of zero or by zero."""
    return guarded(a.precisely("divf", b), a, b)

"""Lets a kernel compute for itself a number that the host has an expression for."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.expr import Variable
from spvbin.abi.integers import Applied, IntegerExpr
from spvbin.abi.kernel import Quantity
from spvbin.abi.types import I32, I64, INDEX, IntegerType, scalar_of
from spvbin.compiler.analysis.intervals import Interval
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import to_index

_ARITHMETIC = {"add": "addi", "sub": "subi", "mul": "muli", "min": "minsi", "max": "maxsi"}
_PREDICATES = {"lt": "slt", "le": "sle", "eq": "eq", "ne": "ne"}


def emit_integer(emit: Emitter, expr: IntegerExpr, quantities: Sequence[Quantity], arguments: Sequence[Value]) -> Value:
    """As an `index`. The expression has no counters, and `quantities` are those of `arguments`."""
    type = I64 if _needs_64_bits(expr, quantities) else INDEX

    def value(part: IntegerExpr) -> Value:
        if isinstance(part, Variable):
            return quantity(quantities[part.position])
        if not isinstance(part, Applied):
            return emit.constant(part, type)
        first, second, *third = map(value, part.operands)
        if part.operator == "wrap":
            excess = emit.arith("subi", emit.constant(type.width, type), second)
            return emit.arith("shrsi", emit.arith("shli", first, excess), excess)
        if third:
            return emit.select(emit.cmpi("ne", first, 0), second, *third)
        if part.operator in _ARITHMETIC:
            return emit.arith(_ARITHMETIC[part.operator], first, second)
        if part.operator in _PREDICATES:
            return emit.select(emit.cmpi(_PREDICATES[part.operator], first, second), emit.constant(1, type), 0)
        is_zero = emit.cmpi("eq", second, 0)
        quotient = emit.arith("floordivsi", first, emit.select(is_zero, emit.constant(1, type), second))
        found = emit.arith("subi", first, emit.arith("muli", quotient, second)) if part.operator == "mod" else quotient
        return emit.select(is_zero, emit.constant(0, type), found)

    def quantity(given: Quantity) -> Value:
        number = arguments[given.argument]
        if given.parameter:
            number = emit.dim(number, given.parameter.position)
        scalar = scalar_of(number.type)
        if isinstance(scalar, IntegerType) and scalar.sign:
            number = emit.value("builtin.unrealized_conversion_cast", [number], IntegerType(scalar.width))
        if number.type == type:
            return number
        is_unsigned = scalar.width == 1 or scalar == IntegerType(scalar.width, "u")
        names = ("index_cast", "index_castui") if INDEX in (scalar, type) else ("extsi", "extui")
        return emit.value(f"arith.{names[is_unsigned]}", [number], type)

    return to_index(emit, value(expr))


def _needs_64_bits(expr: IntegerExpr, quantities: Sequence[Quantity]) -> bool:
    if isinstance(expr, Variable):
        type = quantities[expr.position].type
        return scalar_of(type).width > 32
    if not isinstance(expr, Applied):
        return not Interval.of(I32).holds(Interval(expr, expr))
    is_wide = expr.operator == "wrap" and expr.operands[1] not in range(INDEX.width + 1)
    return is_wide or any(_needs_64_bits(part, quantities) for part in expr.operands)

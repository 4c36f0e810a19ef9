"""Builds the region that the text of a named linalg operation leaves out.

The `body` of its `definition` in spec/mlir.linalg.json is an expression. A number is an argument of the region, and a
list is `[function, operands...]`. A cast's first operand is a type, or the argument that has it. `$name` is the
function that an attribute names.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from spvbin.abi.types import F64, I1, I32, I64, INDEX, FloatType, IntegerType, Type
from spvbin.compiler.ir.core import Region, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.types import OpaqueType
from spvbin.compiler.mlir.signatures import dialect
from spvbin.compiler.mlir.spelling import commas
from spvbin.errors import Location, SpvbinError

_TYPES = {"i32": I32, "i64": I64, "f64": F64}

# The operation that each function is on floats, on integers and on booleans.
_FUNCTIONS: dict[str, Sequence[str]] = {
    **{name: [f"math.{name}"] for name in ("ceil", "erf", "exp", "floor", "log", "powf", "round", "rsqrt", "sqrt")},
    "tanh": ["math.tanh"],
    "abs": ["math.absf"],
    "negf": ["arith.negf"],
    "reciprocal": ["arith.divf"],
    "square": ["arith.mulf"],
    "add": ["arith.addf", "arith.addi", "arith.ori"],
    "sub": ["arith.subf", "arith.subi"],
    "mul": ["arith.mulf", "arith.muli", "arith.andi"],
    "div": ["arith.divf", "arith.divsi"],
    "div_unsigned": ["", "arith.divui"],
    "max_signed": ["arith.maximumf", "arith.maxsi", "arith.maxsi"],
    "min_signed": ["arith.minimumf", "arith.minsi", "arith.minsi"],
    "max_unsigned": ["arith.maximumf", "arith.maxui", "arith.maxui"],
    "min_unsigned": ["arith.minimumf", "arith.minui", "arith.minui"],
}


def definition_of(name: str, attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    """What a named operation computes: its number of `inputs`, and its `body`. Empty for any other operation."""
    linalg = dialect("linalg")
    if name != "linalg.elementwise":
        return linalg.rows[name].get("definition") or {}
    kind, groups = attributes["kind"], ("unary", "binary", "ternary")
    count = next(count for count, group in enumerate(groups, 1) if kind in linalg.enums[f"linalg.{group}_fn"].cases)
    return {"inputs": count, "body": [kind, *range(count)]}


def build_body(expression: Any, types: Sequence[Type], attributes: Mapping[str, Any], location: Location) -> Region:
    """The region that computes `expression` from arguments of these types."""
    emit = Emitter(location)

    def evaluate(term: Any, arguments: Sequence[Value]) -> Value:
        match term:
            case int():
                return arguments[term]
            case ["index", loop]:
                return emit.value("linalg.index", [], INDEX, dim=int(loop))
            case ["constant", text]:
                number, _, type = text.partition(" : ")
                return emit.constant(float(number), _TYPES[type])
            case [function, *operands] if function.startswith("$"):
                return evaluate([attributes.get(function[1:], "cast_signed"), *operands], arguments)
            case ["cast_signed" | "cast_unsigned" as function, like, operand]:
                target = _TYPES[like] if like in _TYPES else types[like]
                return _cast(emit, evaluate(operand, arguments), target, "si" if function == "cast_signed" else "ui")
        return _apply(emit, term[0], [evaluate(operand, arguments) for operand in term[1:]])

    if any(isinstance(type, OpaqueType) for type in types):
        expression = -1  # Only host code may have such types, and nothing reads its bodies.
    return emit.region(types, lambda *arguments: [evaluate(expression, arguments)], "linalg.yield")


def _cast(emit: Emitter, value: Value, target: Type, sign: str) -> Value:
    match value.type, target:
        case source, _ if source == target:
            return value
        case FloatType(before), FloatType(after) if before != after:
            name = "extf" if before < after else "truncf"
        case IntegerType(before), IntegerType(after) if before != after:
            name = f"ext{sign}" if before < after else "trunci"
        case FloatType(), IntegerType():
            name = f"fpto{sign}"
        case IntegerType(), FloatType():
            name = f"{sign}tofp"
        case source, IntegerType() if source == INDEX:
            name = "index_cast"
        case _:
            raise SpvbinError(f"it cannot convert {value.type} to {target}")
    return emit.value(f"arith.{name}", [value], target)


def _apply(emit: Emitter, function: str, operands: list[Value]) -> Value:
    if function == "select":
        return emit.select(*operands)
    types = [operand.type for operand in operands]
    if len(set(types)) > 1:
        raise SpvbinError(f"the operands of {function} must have one element type, but have {commas(types)}")
    type = types[0]
    column = 0 if isinstance(type, FloatType) else 2 if type == I1 else 1 if isinstance(type, IntegerType) else None
    if not (name := dict(enumerate(_FUNCTIONS[function])).get(column) if column is not None else None):
        raise SpvbinError(f"{function} does not apply to {type}")
    if function == "reciprocal":
        operands = [emit.constant(1, type), *operands]
    return emit.value(name, operands * 2 if function == "square" else operands)

"""What `arith` and `math` operations give on constants."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from spvbin.abi.types import FloatType, ScalarType, dtype_of, scalar_of
from spvbin.compiler.ir.attributes import Constant, decode, encode, signed
from spvbin.compiler.ir.core import Operation
from spvbin.schema.numbers import FloatFormat, NumberType

Table = dict[str, Callable[..., Any]]


def evaluate(op: Operation, operands: Sequence[Constant]) -> Constant | None:
    """The one result of `op`, or None if it is undefined, or better left to the device."""
    lanes = max(len(operand.bits) for operand in operands)
    columns = [operand.bits * (lanes // len(operand.bits)) for operand in operands]
    types = [scalar_of(operand.type) for operand in operands]
    try:
        bits = tuple(_lane(op, lane, types) for lane in zip(*columns, strict=True))
    except (ArithmeticError, KeyError, ValueError):
        return None
    return Constant(op.result.type, bits[:1] if len(set(bits)) == 1 else bits)


def float_format(scalar: ScalarType) -> FloatFormat:
    dtype_of(scalar)  # Refuses the floats that kernels do not have.
    layout = NumberType("float", scalar.width).float_format
    assert layout
    return layout


def _lane(op: Operation, bits: Sequence[int], types: Sequence[ScalarType]) -> int:
    name, result, width = op.name.partition(".")[2], scalar_of(op.result.type), types[0].width
    if name in _ON_BITS:
        return int(_ON_BITS[name](width, *bits)) & ((1 << result.width) - 1)
    function, is_signed = _function(op, name)
    numbers = [
        decode(each, type) if isinstance(type, FloatType) else signed(each, type.width) if is_signed else each
        for each, type in zip(bits, types, strict=True)
    ]
    number = function(*numbers)
    if name in ("fptosi", "fptoui") and not 0 <= number + ((name == "fptosi") << result.width >> 1) < 1 << result.width:
        raise OverflowError
    return _round(number, result) if isinstance(result, FloatType) else encode(number, result)


def _function(op: Operation, name: str) -> tuple[Callable[..., Any], bool]:
    """What computes `op`, and whether it reads integers as signed."""
    if name == "cmpi":
        return RELATIONS[op["predicate"][-2:]], op["predicate"][0] == "s"
    if name == "cmpf":
        return partial(_compare_floats, op["predicate"]), False
    if name in TRANSCENDENTAL:
        return TRANSCENDENTAL[name], False
    if op.get("roundingmode"):
        raise KeyError(name)
    return (_SIGNED[name], True) if name in _SIGNED else (_PLAIN[name], False)


def _round(number: Any, scalar: FloatType) -> int:
    """Round once: an integer or a fraction that went through a double would be rounded twice."""
    if isinstance(number, float):
        return encode(number, scalar)
    layout = float_format(scalar)
    return encode(-0.0 if number < 0 else 0.0, scalar) | layout.round(*abs(number).as_integer_ratio())


def _compare_floats(predicate: str, left: float, right: float) -> bool:
    if predicate in ("true", "false"):
        return predicate == "true"
    if math.isnan(left) or math.isnan(right):
        return predicate[0] == "u"
    return predicate == "ord" if predicate in ("ord", "uno") else bool(RELATIONS[predicate[1:]](left, right))


def _shift(function: Callable[[int, int], int], width: int, number: int, amount: int) -> int:
    if amount >= width:
        raise OverflowError
    return function(number, amount)


def _truncated_quotient(left: int, right: int) -> int:
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def _integer_power(width: int, base: int, power: int) -> int:
    if signed(power, width) < 0:
        base, power = _truncated_quotient(1, signed(base, width)), -signed(power, width)
    return pow(base, power, 1 << width)


def _extreme(choose: Callable[..., float], nan_wins: bool, left: float, right: float) -> float:
    if math.isnan(left) or math.isnan(right):
        return left if math.isnan(left) == nan_wins else right
    return choose(left, right, key=lambda number: (number, math.copysign(1, number)))


def _fused_multiply_add(left: float, right: float, addend: float) -> Any:
    from fractions import Fraction

    return Fraction(left) * Fraction(right) + Fraction(addend) or left * right + addend


def _rounding(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda number: math.copysign(function(number), number)


RELATIONS: Table = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

# These take the first operand's width, and then bit patterns.
_ON_BITS: Table = {
    "bitcast": lambda width, a: a,
    "select": lambda width, condition, a, b: a if condition else b,
    "shli": partial(_shift, operator.lshift),
    "shrui": partial(_shift, operator.rshift),
    "shrsi": lambda width, a, b: _shift(operator.rshift, width, signed(a, width), b),
    "ipowi": _integer_power,
    "ctpop": lambda width, a: a.bit_count(),
    "ctlz": lambda width, a: width - a.bit_length(),
    "cttz": lambda width, a: (a & -a).bit_length() - 1 if a else width,
    "negf": lambda width, a: a ^ 1 << (width - 1),
    "absf": lambda width, a: a & ~(1 << (width - 1)),
    "copysign": lambda width, a, b: a ^ (a ^ b) & 1 << (width - 1),
}

_SIGNED: Table = {
    "divsi": _truncated_quotient,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "remsi": lambda a, b: a - b * _truncated_quotient(a, b),
    "minsi": min,
    "maxsi": max,
    "absi": abs,
    **dict.fromkeys(("extsi", "index_cast", "sitofp"), int),
}

# Unsigned integers, and floats. A double is wide enough that rounding its sum, product, quotient or root to f32 or f16
# gives what rounding the exact result would.
_PLAIN: Table = {
    **dict.fromkeys(("addi", "addf"), operator.add),
    **dict.fromkeys(("subi", "subf"), operator.sub),
    **dict.fromkeys(("muli", "mulf"), operator.mul),
    **dict.fromkeys(("extui", "trunci", "index_castui", "uitofp", "fptosi", "fptoui"), int),
    **dict.fromkeys(("extf", "truncf"), float),
    "divui": operator.floordiv,
    "ceildivui": lambda a, b: -(-a // b),
    "remui": operator.mod,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "minui": min,
    "maxui": max,
    "divf": operator.truediv,
    "remf": math.fmod,
    "minimumf": partial(_extreme, min, True),
    "maximumf": partial(_extreme, max, True),
    "minnumf": partial(_extreme, min, False),
    "maxnumf": partial(_extreme, max, False),
    "fma": _fused_multiply_add,
    "sqrt": math.sqrt,
    "rsqrt": lambda a: 1 / math.sqrt(a),
    "cbrt": math.cbrt,
    "floor": _rounding(math.floor),
    "ceil": _rounding(math.ceil),
    "trunc": _rounding(math.trunc),
    "roundeven": _rounding(round),
    "round": _rounding(lambda a: int(abs(a)) + (abs(a) % 1 >= 0.5)),
    "isnan": math.isnan,
    "isinf": math.isinf,
    "isfinite": math.isfinite,
}

TRANSCENDENTAL: Table = {
    "powf": math.pow,
    **{
        name: getattr(math, name)
        for family in (
            ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc"),
            ("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
            ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        )
        for name in family
    },
}

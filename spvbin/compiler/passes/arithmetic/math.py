"""Says the `math` operations that Vulkan lacks, or has too loosely, as simpler ones.

%r = math.isfinite %x : f32       %nan = math.isnan %x : f32
                                  %inf = math.isinf %x : f32
                                  %either = arith.ori %nan, %inf : i1
                                  %r = arith.xori %either, %true : i1
"""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import methodcaller

from spvbin.abi.types import F64, I1, I32
from spvbin.compiler.ir.accessors import allows
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.rewriter import Rules
from spvbin.compiler.ir.terms import Term, until_zero, where
from spvbin.compiler.passes.arithmetic.arith import round_half_away
from spvbin.compiler.passes.arithmetic.expander import Expander, Expansion
from spvbin.compiler.passes.arithmetic.zero_division import divide
from spvbin.compiler.passes.simplify.evaluate import TRANSCENDENTAL, float_format

RULES = Rules[Expander, Expansion]()

_LONGEST_PRODUCT = 32
"""`math.powf` multiplies out a whole constant power up to this one."""


def expand_math(function: Operation) -> Operation:
    return Expander(function, RULES).run()


Formula = Callable[..., Term | tuple[Term, ...]]

# What the flag `afn` chooses: quick, and only as close as Vulkan requires.
_QUICK: dict[str, Formula] = {
    **{name: methodcaller("math", name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "log", "log2")},
    "log10": lambda x: x.math("log2") * math.log10(2),
    "sincos": lambda x: (x.math("sin"), x.math("cos")),
}


@RULES("math.cbrt", "math.sincos", *(f"math.{name}" for name in TRANSCENDENTAL))
def _expand_function(ctx: Expander, op: Operation) -> Expansion:
    operands = ctx.terms(op)
    scalar = operands[0].scalar
    results = _formula(op, operands)(*(operand.widened() for operand in operands))
    return [result.to(scalar) for result in (results if isinstance(results, tuple) else [results])]


def _formula(op: Operation, operands: list[Term]) -> Formula:
    name = op.name.removeprefix("math.")
    if name in _QUICK and allows(op, "afn") and operands[0].scalar != F64:
        return _QUICK[name]
    power = operands[1].constant if name == "powf" else None
    if power is not None and abs(power) <= _LONGEST_PRODUCT and power.is_integer():
        return lambda x, _: _constant_power(x, int(power))

    from spvbin.compiler.passes.arithmetic import approximations

    formula: Formula = getattr(approximations, name)
    return formula


@RULES("math.sqrt", "math.rsqrt")
def _expand_root(ctx: Expander, op: Operation) -> Expansion:
    """The device's own, where the operand is sure to be one for which that is defined."""
    least = max(_lower_bound(op.source), 0 if allows(op, "nnan") else -math.inf)
    if least > 0 or (least == 0 and (op.name == "math.sqrt" or allows(op, "ninf"))):
        return None

    from spvbin.compiler.passes.arithmetic import approximations

    return (approximations.sqrt if op.name == "math.sqrt" else approximations.rsqrt)(*ctx.terms(op))


def _lower_bound(value: Value, depth: int = 6) -> float:
    """A number that a float is not below. It sees through sums of squares, which are what most roots are taken of."""
    if (number := constant_of(value)) is not None:
        return -math.inf if math.isnan(number) else float(number)
    match value.definition if depth else None:
        case Operation(name="math.absf" | "arith.uitofp"):
            return 0
        case Operation(name="arith.addf", operands=terms):
            bounds = [_lower_bound(term, depth - 1) for term in terms]
            return max(bounds) if min(bounds) >= 0 else -math.inf
        case Operation(name="arith.mulf" | "math.fma", operands=[left, right, *addend]) if left is right:
            return _lower_bound(addend[0], depth - 1) if addend else 0
    return -math.inf


@RULES("math.fpowi")
def _expand_fpowi(ctx: Expander, op: Operation) -> Term:
    x, power = ctx.terms(op)
    if power.constant is not None and power.scalar != I1:
        return _constant_power(x.widened(), power.constant).to(x.scalar)
    power = power.widened(signed=True)
    product = _power(x.widened(), abs(power))
    return where(power < 0, divide(product.like(1), product), product).to(x.scalar)


@RULES("math.ipowi")
def _expand_ipowi(ctx: Expander, op: Operation) -> Term:
    x, power = ctx.terms(op)
    if power.constant is not None and power.constant >= 0:
        return _constant_power(x, power.constant)
    base, power = x.widened(signed=True), power.widened(signed=True)
    # A negative power is a division, which leaves nothing unless the base is 1 or -1.
    return where((power < 0) & abs(base).compare("ne", 1), 0, _power(base, abs(power))).to(x.scalar)


def _constant_power(x: Term, power: int) -> Term:
    if power < 0:
        return divide(x.like(1), _constant_power(x, -power))
    if power < 2:
        return x if power else x.like(1)
    root = _constant_power(x, power // 2)
    return root * root * x if power % 2 else root * root


def _power(x: Term, power: Term) -> Term:
    def take_one_bit(bits: Term, square: Term, product: Term) -> tuple[Term, ...]:
        return bits >> 1, square * square, where((bits & 1).equals(0), product, product * square)

    return until_zero(power, [x, x.like(1)], take_one_bit)[1]


@RULES("math.ctpop", "math.ctlz", "math.cttz")
def _expand_bit_count(ctx: Expander, op: Operation) -> Expansion:
    """Vulkan counts bits only in 32-bit integers."""
    (x,) = ctx.terms(op)
    if x.width == 32:
        return None
    if x.width < 32:
        wide = x.to(I32) | 1 << x.width if op.name == "math.cttz" else x.to(I32)
        return (wide.apply(op.name) - (32 - x.width if op.name == "math.ctlz" else 0)).to(x.scalar)
    low, high = x.to(I32).apply(op.name), (x >> 32).to(I32).apply(op.name)
    if op.name == "math.ctpop":
        return (low + high).to(x.scalar)
    first, second = (high, low) if op.name == "math.ctlz" else (low, high)
    return where(first.equals(32), second + 32, first).to(x.scalar)


@RULES("math.absi")
def _expand_absi(ctx: Expander, op: Operation) -> Expansion:
    (x,) = ctx.terms(op)
    return x if x.scalar == I1 else None


@RULES("math.round")
def _expand_round(ctx: Expander, op: Operation) -> Term:
    return round_half_away(*ctx.terms(op))


@RULES("math.copysign")
def _expand_copysign(ctx: Expander, op: Operation) -> Term:
    magnitude, sign = ctx.terms(op)
    return magnitude.with_sign_of(sign)


@RULES("math.clampf")
def _expand_clampf(ctx: Expander, op: Operation) -> Term:
    x, low, high = ctx.terms(op)
    return x.arith("minimumf", high, **op.attributes).arith("maximumf", low, **op.attributes)


@RULES("math.isfinite", "math.isnormal")
def _expand_classification(ctx: Expander, op: Operation) -> Term:
    (x,) = ctx.terms(op)
    is_finite = ~(x.is_nan | x.math("isinf", to=I1))
    return is_finite if op.name == "math.isfinite" else is_finite & (abs(x) >= 2.0 ** (1 - float_format(x.scalar).bias))

"""Says `index` operations as `arith` ones, and those `arith` operations that Vulkan lacks as simpler ones.

%r = index.ceildivu %a, %b        %less = arith.subi %a, %c1 : index
                                  %down = arith.divui %less, %b : index
                                  %up = arith.addi %down, %c1 : index
                                  %none = arith.cmpi eq, %a, %c0 : index
                                  %r = arith.select %none, %c0, %up : index
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

from spvbin.abi.types import F32, I1, I32, INDEX, scalar_of
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.accessors import allows
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.private import GUARDED
from spvbin.compiler.ir.rewriter import Rules
from spvbin.compiler.ir.terms import Term, until_zero, where
from spvbin.compiler.passes.arithmetic.expander import Expander, Expansion
from spvbin.compiler.passes.arithmetic.zero_division import guarded
from spvbin.compiler.passes.simplify.evaluate import float_format

INDEX_RULES = Rules[Expander, Expansion]()
RULES: Rules[_ArithExpander, Expansion] = Rules()
_ON_BOOLEANS = Rules[Expander, Expansion]()


def expand_index(function: Operation) -> Operation:
    return Expander(function, INDEX_RULES).run()


def expand_arith(function: Operation) -> Operation:
    return _ArithExpander(function, RULES).run()


class _ArithExpander(Expander):
    @cached_property
    def facts(self) -> Facts:
        """Of the original function's values."""
        return Facts.of(self.function)

    def rule(self, op: Operation) -> Callable[[_ArithExpander, Operation], Expansion] | None:
        """SPIR-V's booleans are no integers, so operations on `i1` have rules of their own."""
        if op.name in _ON_BOOLEANS and scalar_of(op.left.type) == I1:
            return _ON_BOOLEANS[op.name]
        if op.name in _TO_BOOLEAN and scalar_of(op.result.type) == I1:
            return _expand_cast_to_boolean
        return super().rule(op)


_INDEX_NAMES = {
    f"index.{name}": f"arith.{name}i"
    for family in (
        ("add", "sub", "mul", "divs", "divu", "ceildivs", "ceildivu", "floordivs", "rems", "remu"),
        ("maxs", "maxu", "mins", "minu", "shl", "shrs", "shru", "and", "or", "xor"),
    )
    for name in family
}


@INDEX_RULES(*_INDEX_NAMES)
def _rename_index_operation(ctx: Expander, op: Operation) -> Term:
    left, right = ctx.terms(op)
    return left.apply(_INDEX_NAMES[op.name], right)


@INDEX_RULES("index.cmp")
def _expand_index_cmp(ctx: Expander, op: Operation) -> Term:
    left, right = ctx.terms(op)
    return left.compare(op["pred"], right)


@INDEX_RULES("index.casts", "index.castu")
def _expand_index_cast(ctx: Expander, op: Operation) -> Term:
    return ctx.terms(op)[0].to(scalar_of(op.result.type), signed=op.name == "index.casts")


@INDEX_RULES("index.constant", "index.bool.constant", "index.sizeof")
def _expand_index_constant(ctx: Expander, op: Operation) -> Term:
    number = INDEX.width if op.name == "index.sizeof" else op.get("value", False)
    return Term(ctx, ctx.constant(number.value if isinstance(number, Constant) else number, op.result.type))


@RULES("arith.remsi")
def _expand_remsi(ctx: Expander, op: Operation) -> Term:
    a, b = ctx.terms(op)
    # Vulkan leaves OpSRem undefined on negative operands. The least integer is its own magnitude, read as unsigned.
    magnitude = abs(a).arith("remui", abs(b))
    return where(a < 0, -magnitude, magnitude)


@RULES("arith.floordivsi", "arith.ceildivsi")
def _expand_rounded_division(ctx: _ArithExpander, op: Operation) -> Term:
    a, b = ctx.terms(op)
    if ctx.facts.is_nonnegative(*op.operands):
        return (a if op.name == "arith.floordivsi" else a + b - 1).arith("divui", b)
    by_positive = ctx.facts.is_nonnegative(op.right)
    if op.name == "arith.floordivsi" and by_positive:
        sign = a.arith("shrsi", a.width - 1)
        return (a ^ sign).arith("divui", b) ^ sign
    quotient = a / b
    inexact = (quotient * b).compare("ne", a)
    if op.name == "arith.floordivsi":
        return where(inexact & ((a ^ b) < 0), quotient - 1, quotient)
    return where(inexact & ((a if by_positive else a ^ b) >= 0), quotient + 1, quotient)


@RULES("arith.divui", "arith.remui")
def _expand_unsigned_division(ctx: _ArithExpander, op: Operation) -> Expansion:
    """NVIDIA's driver (580) divides in floats if the dividend has many equal high bits, even if those are ones."""
    a, b = ctx.terms(op)
    if a.width < 32 or b.constant is not None:
        return None
    low, high = ctx.facts.interval(op.left)
    if not (-(2**24) <= low < 0 and high < 2**24):
        return None
    even = (a >> 1).arith("divui", b) << 1
    quotient = even + where((a - even * b).compare("uge", b), a.like(1), 0)
    return quotient if op.name == "arith.divui" else a - quotient * b


@RULES("arith.ceildivui")
def _expand_ceildivui(ctx: Expander, op: Operation) -> Term:
    a, b = ctx.terms(op)
    return where(a.equals(0), 0, (a - 1).arith("divui", b) + 1)


@RULES("arith.addui_extended")
def _expand_addui_extended(ctx: Expander, op: Operation) -> Expansion:
    a, b = ctx.terms(op)
    total = a + b
    return total, total.compare("ult", a)


@RULES("arith.mulsi_extended", "arith.mului_extended")
def _expand_extended_product(ctx: Expander, op: Operation) -> Expansion:
    """Drivers have the instructions at 32 bits, and not reliably at other widths."""
    a, b = ctx.terms(op)
    signed = op.name == "arith.mulsi_extended"
    if a.width == 32:
        return None
    if a.width < 32:
        product = a.widened(signed=signed) * b.widened(signed=signed)
        return product.to(a.scalar), (product >> a.width).to(a.scalar)
    (a_high, a_low), (b_high, b_low) = ((x >> 32, x & 0xFFFFFFFF) for x in (a, b))
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & 0xFFFFFFFF)
    high = a_high * b_high + (first >> 32) + (second >> 32)
    return a * b, high - (a.arith("shrsi", 63) & b) - (b.arith("shrsi", 63) & a) if signed else high


@RULES("arith.minimumf", "arith.maximumf")
def _expand_extreme(ctx: Expander, op: Operation) -> Term:
    a, b = ctx.terms(op)
    least = op.name == "arith.minimumf"
    zeros_matter = not allows(op, "nsz") and not b.constant
    if allows(op, "nnan") and not zeros_matter:
        return a.arith("minnumf" if least else "maxnumf", b)
    first = a < b if least else a > b  # False if `b` is a NaN, which is then chosen.
    if zeros_matter:
        first |= a.equals(b) & (~b.sign_bit if least else b.sign_bit)
    return where(first if allows(op, "nnan") else first | a.is_nan, a, b)


@RULES("arith.cmpf")
def _expand_cmpf(ctx: Expander, op: Operation) -> Expansion:
    a, b = ctx.terms(op)
    if op["predicate"] in ("true", "false"):
        return a.like(op["predicate"] == "true", I1)
    if op["predicate"] in ("ord", "uno"):  # OpOrdered and OpUnordered belong to OpenCL.
        unordered = a.is_nan | b.is_nan
        return unordered if op["predicate"] == "uno" else ~unordered
    return None


@RULES("arith.select")
def _expand_select(ctx: Expander, op: Operation) -> Expansion:
    """Drivers take `a < b ? a : b` for a minimum, which drops a NaN that the select would have chosen."""
    test = op.condition.definition
    if not test or test.name != "arith.cmpf" or allows(test, "nnan") or {*test.operands} != {*op.operands[1:]}:
        return None
    condition, if_true, if_false = ctx.terms(op)
    is_ordered = test["predicate"].startswith("o")
    on_nan = if_false if is_ordered else if_true
    if on_nan.constant is not None:
        return None
    return where(condition & ~on_nan.is_nan if is_ordered else condition | on_nan.is_nan, if_true, if_false)


@RULES("arith.divf")
def _expand_divf(ctx: Expander, op: Operation) -> Expansion:
    a, b = ctx.terms(op)
    if op.get(GUARDED) or 0 in (a.constant, b.constant):
        return guarded(a.apply(op.name, b, **op.attributes), a, b)
    return None


@RULES("arith.remf")
def _expand_remf(ctx: Expander, op: Operation) -> Expansion:
    """Long division of the significands. OpFRem may be off by a whole divisor, even for x % x."""
    if allows(op, "afn"):
        return None
    x, y = (term.widened() for term in ctx.terms(op))
    layout = float_format(x.scalar)
    (x_significand, x_exponent), (y_significand, y_exponent) = _unpack(x), _unpack(y)
    divisor = y_significand.arith("maxui", 1)

    def bring_down(bits_left: Term, rest: Term) -> tuple[Term, Term]:
        count = bits_left.arith("minui", layout.exponent_bits)
        return bits_left - count, (rest << count.to(rest.scalar)).arith("remui", divisor)

    gap = (x_exponent - y_exponent).to(I32).arith("maxsi", 0)
    (rest,) = until_zero(gap, [x_significand.arith("remui", divisor)], bring_down)
    scale = (y_exponent << layout.fraction_bits).as_float
    magnitude = rest.to(x.scalar).precisely("mulf", 2.0**-layout.fraction_bits).precisely("mulf", scale)
    invalid = x.is_nan | y.is_nan | x.math("isinf", to=I1) | y.equals(0)
    return where(invalid, math.nan, where(abs(x) < abs(y), x, magnitude.with_sign_of(x))).to(scalar_of(op.result.type))


def _unpack(x: Term) -> tuple[Term, Term]:
    """The integer significand and the biased exponent. Subnormal numbers share the least normal one's."""
    layout = float_format(x.scalar)
    magnitude = x.bits & layout.sign_bit - 1
    exponent = (magnitude >> layout.fraction_bits).arith("maxui", 1)
    return magnitude - (exponent - 1 << layout.fraction_bits), exponent


def round_half_away(x: Term) -> Term:
    """GLSL's Round may take a half either way, and floor(x + 0.5) is wrong just under a half."""
    whole = x.math("trunc")
    return where(abs(x.precisely("subf", whole)) >= 0.5, whole + where(x < 0, x.like(-1), 1), whole)


_ROUNDINGS = {"to_nearest_even": "roundeven", "downward": "floor", "upward": "ceil", "toward_zero": "trunc"}


@RULES("arith.fptosi", "arith.fptoui", "arith.extf")
def _expand_second_conversion(ctx: Expander, op: Operation) -> Expansion:
    """Drivers skip the float between two conversions of an integer, and its rounding, unless a sum comes between."""
    if not op.source.made_by("arith.sitofp", "arith.uitofp"):
        return None
    return ctx.terms(op)[0].precisely("addf", 0).apply(op.name, to=scalar_of(op.result.type))


@RULES("arith.truncf")
def _expand_truncf(ctx: Expander, op: Operation) -> Expansion:
    mode = op.get("roundingmode")
    return _narrow(ctx.terms(op)[0], op, mode) if mode else None


def _narrow(x: Term, op: Operation, mode: str) -> Term:
    """Round to a multiple of the result's last place, so that the conversion itself has nothing left to round."""
    scalar = scalar_of(op.result.type)
    wide, narrow = float_format(x.scalar), float_format(scalar)
    place = _unpack(x)[1].arith("maxui", wide.bias - narrow.bias + 1) - narrow.fraction_bits
    places = x.precisely("mulf", (2 * wide.bias - place << wide.fraction_bits).as_float)
    whole = places.math(_ROUNDINGS[mode]) if mode in _ROUNDINGS else round_half_away(places)
    rounded = whole.precisely("mulf", (place << wide.fraction_bits).as_float)
    largest = narrow.decode(narrow.overflow_bits - 1)
    above = x.like(largest if mode in ("downward", "toward_zero") else math.inf)
    below = x.like(-largest if mode in ("upward", "toward_zero") else -math.inf)
    bounded = where(rounded > largest, above, where(rounded < -largest, below, rounded))
    return where(x.math("isinf", to=I1), x, bounded).to(scalar)


@RULES("arith.scaling_extf", "arith.scaling_truncf")
def _expand_scaling(ctx: Expander, op: Operation) -> Term:
    x, scale = ctx.terms(op)
    scalar = scalar_of(op.result.type)
    # Only the scale's exponent counts, as if it had been cut down to the format f8E8M0FNU.
    power = where(scale.is_nan, math.nan, (scale.to(F32).bits & 0x7F800000).as_float)
    if op.name == "arith.scaling_extf":
        return x.to(scalar) * power.to(scalar)
    quotient = x / power.to(x.scalar)
    return _narrow(quotient, op, op["roundingmode"]) if op.get("roundingmode") else quotient.to(scalar)


# Read as signed, true is -1. The only divisor is true, and the only amount to shift by is false.
_LOGIC: dict[str, Callable[[Term, Term], Expansion]] = {
    f"arith.{name}": formula
    for names, formula in (
        (("addi", "subi"), lambda a, b: a ^ b),
        (("muli", "minui", "maxsi"), lambda a, b: a & b),
        (("maxui", "minsi"), lambda a, b: a | b),
        (("divui", "divsi", "ceildivui", "ceildivsi", "floordivsi", "shli", "shrui", "shrsi"), lambda a, b: a),
        (("remui", "remsi"), lambda a, b: a.like(0)),
        (("addui_extended",), lambda a, b: (a ^ b, a & b)),
        (("mului_extended", "mulsi_extended"), lambda a, b: (a & b, a.like(0))),
    )
    for name in names
}


@_ON_BOOLEANS(*_LOGIC)
def _expand_boolean_arithmetic(ctx: Expander, op: Operation) -> Expansion:
    return _LOGIC[op.name](*ctx.terms(op))


@_ON_BOOLEANS("arith.cmpi")
def _expand_boolean_order(ctx: Expander, op: Operation) -> Expansion:
    predicate = op["predicate"]
    if predicate in ("eq", "ne"):
        return None
    low, high = ctx.terms(op)[:: 1 if predicate[:2] in ("ul", "sg") else -1]
    return ~low & high if predicate[2] == "t" else ~low | high


_TRUE_AS = {
    **dict.fromkeys(("arith.extui", "arith.uitofp", "arith.index_castui"), 1),
    **dict.fromkeys(("arith.extsi", "arith.sitofp", "arith.index_cast"), -1),
}


@_ON_BOOLEANS(*_TRUE_AS)
def _expand_cast_from_boolean(ctx: Expander, op: Operation) -> Term:
    (condition,) = ctx.terms(op)
    return where(condition, condition.like(_TRUE_AS[op.name], scalar_of(op.result.type)), 0)


_TO_BOOLEAN = {"arith.trunci", "arith.index_cast", "arith.index_castui", "arith.fptoui", "arith.fptosi"}


def _expand_cast_to_boolean(ctx: Expander, op: Operation) -> Term:
    (x,) = ctx.terms(op)
    return abs(x) >= 1 if x.is_float else (x & 1).compare("ne", 0)

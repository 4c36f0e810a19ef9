"""Folds `arith` and `math` operations: constants, identities, and cheaper code that gives the same bits.

Folding runs after the expansions too, so no rule turns an operation that can be lowered into one that cannot.
"""

from __future__ import annotations

import math

from spvbin.abi.types import I1, INDEX, IntegerType, scalar_of
from spvbin.compiler.analysis.arithmetic import CASTS
from spvbin.compiler.analysis.conditions import NEGATED
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.accessors import allows
from spvbin.compiler.ir.attributes import Constant, signed
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules
from spvbin.compiler.ir.terms import Term
from spvbin.compiler.passes.simplify.evaluate import RELATIONS, evaluate, float_format


class Folder(Rewriter):
    """What a rule works with. `facts` covers the values that have been emitted."""

    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.facts = Facts(function.get("known_block_size"))


_rules = Rules[Folder, Replacement]()

_COMMUTATIVE = {
    f"arith.{name}"
    for family in (
        ("addi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"),
        ("addf", "mulf", "minimumf", "maximumf", "minnumf", "maxnumf"),
    )
    for name in family
}


def fold(emit: Folder, op: Operation) -> Replacement:
    """What can stand for `op`, whose operands are already folded, or None if it should stay."""
    if not op.operands or not op.name.startswith(("arith.", "math.")):
        return None
    constants = [constant for operand in op.operands if (constant := _constant(operand))]
    if len(constants) == len(op.operands) and len(op.results) == 1:
        if op.name == "arith.mulf" and allows(op, "contract"):
            return None  # Another copy of this code may have a variable here, and both must be fused.
        if result := evaluate(op, constants):
            return emit.value("arith.constant", [], result.type, value=result)
    elif op.name in _COMMUTATIVE and _constant(op.left):  # The rules look for constants on the right.
        return emit.value(op.name, op.operands[::-1], **op.attributes)
    return _rules[op.name](emit, op) if op.name in _rules else None


def _constant(value: Value) -> Constant | None:
    op = value.made_by("arith.constant")
    return op["value"] if op else None


def _bits(value: Value) -> int | None:
    """The bit pattern in every lane of `value`, if that is known."""
    constant = _constant(value)
    return constant.bits[0] if constant and len(constant.bits) == 1 else None


def _width(value: Value) -> int:
    return scalar_of(value.type).width


def _all_ones(value: Value) -> int:
    return (1 << _width(value)) - 1


@_rules("arith.addi", "arith.subi")
def _fold_sum(emit: Folder, op: Operation) -> Value | None:
    left, right = op.operands
    if op.name == "arith.subi":
        if left is right:
            return emit.constant(0, left.type)
        if (total := left.made_by("arith.addi")) and right in total.operands:
            return total.right if total.left is right else total.left
        product = right.made_by("arith.muli")
        quotient = product and product.left.made_by("arith.divui")
        if product and quotient and quotient.operands == [left, product.right]:
            return emit.arith("remui", *quotient.operands)
    if (step := _step(op)) is None:
        return None
    inner = left.made_by("arith.addi", "arith.subi")
    if inner and (earlier := _step(inner)) is not None:
        step = signed((step + earlier) & _all_ones(left), _width(left))
        return emit.arith("subi" if step < 0 else "addi", inner.left, abs(step))
    return None if step else left


def _step(op: Operation) -> int | None:
    """The constant that an addition or a subtraction adds."""
    bits = _bits(op.right)
    return -bits if bits and op.name == "arith.subi" else bits


@_rules("arith.muli", "arith.andi", "arith.ori", "arith.xori")
@_rules("arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui")
def _fold_associative(emit: Folder, op: Operation) -> Value | None:
    name, (left, right) = op.name.removeprefix("arith."), op.operands
    if left is right and name != "muli":
        return emit.constant(0, left.type) if name == "xori" else left
    if (bits := _bits(right)) is None:
        return None
    ones = _all_ones(left)
    neutral, absorbing = {
        "muli": (1, 0),
        "andi": (ones, 0),
        "ori": (0, ones),
        "xori": (0, None),
        "minui": (ones, 0),
        "maxui": (0, ones),
        "minsi": (ones >> 1, ones ^ ones >> 1),
        "maxsi": (ones ^ ones >> 1, ones >> 1),
    }[name]
    if bits in (neutral, absorbing):
        return left if bits == neutral else right
    if (inner := left.made_by(op.name)) and _constant(inner.right):
        return emit.arith(name, inner.left, emit.arith(name, inner.right, right))
    if name == "xori" and (comparison := left.made_by("arith.cmpi")):
        return emit.cmpi(NEGATED[comparison["predicate"]], *comparison.operands)
    return None


@_rules("arith.mului_extended", "arith.mulsi_extended")
def _fold_extended_product(emit: Folder, op: Operation) -> list[Value] | None:
    if not all(map(_constant, op.operands)):
        return None
    a, b = (Term(emit, operand) for operand in op.operands)
    wide, is_signed = IntegerType(2 * a.width), op.name == "arith.mulsi_extended"
    product = a.to(wide, signed=is_signed) * b.to(wide, signed=is_signed)
    return [half.to(a.scalar).value for half in (product, product >> a.width)]


@_rules("arith.shli", "arith.shrui", "arith.shrsi")
def _fold_shift(emit: Folder, op: Operation) -> Value | None:
    name, (left, right) = op.name.removeprefix("arith."), op.operands
    amount = _bits(right)
    if amount == 0 or _bits(left) == 0:
        return left
    inner = left.made_by(op.name)
    if amount and inner and (earlier := _bits(inner.right)) and amount + earlier < _width(left):
        return emit.arith(name, inner.left, amount + earlier)
    return None


_UNSIGNED_DIVISION = {"divsi": "divui", "remsi": "remui"}


@_rules("arith.divui", "arith.ceildivui", "arith.remui")
@_rules("arith.divsi", "arith.floordivsi", "arith.ceildivsi", "arith.remsi")
def _fold_division(emit: Folder, op: Operation) -> Value | None:
    name, (left, right) = op.name.removeprefix("arith."), op.operands
    divisor = _bits(right) or 0
    if divisor == 1:
        return emit.constant(0, left.type) if name.startswith("rem") else left
    if name in _UNSIGNED_DIVISION and emit.facts.is_nonnegative(left, right):
        return emit.arith(_UNSIGNED_DIVISION[name], left, right)
    if divisor.bit_count() != 1:
        return None
    if name == "remui":
        return emit.arith("andi", left, divisor - 1)
    if name == "divui" or (name == "floordivsi" and emit.facts.is_nonnegative(right)):
        return emit.arith("shrui" if name == "divui" else "shrsi", left, divisor.bit_length() - 1)
    return None


@_rules("arith.cmpi")
def _fold_cmpi(emit: Folder, op: Operation) -> Value | None:
    predicate, (left, right) = op["predicate"], op.operands
    if left is right:
        return emit.constant(predicate[-2:] in ("eq", "le", "ge"), op.result.type)
    if _bits(right) == 0 and predicate in ("ult", "uge"):
        return emit.constant(predicate == "uge", op.result.type)
    if predicate == "eq" and (choice := left.made_by("arith.select")) and choice.condition.type == op.result.type:
        first, second, wanted = map(_bits, (*choice.operands[1:], right))
        if None not in (first, second) and first != second and wanted in (first, second):
            return choice.condition if wanted == first else emit.arith("xori", choice.condition, 1)
    if predicate in ("eq", "ne") or (predicate[0] == "u" and not emit.facts.is_nonnegative(left, right)):
        return None
    truths = {RELATIONS[predicate[1:]](a, b) for a in emit.facts.interval(left) for b in emit.facts.interval(right)}
    return emit.constant(truths.pop(), op.result.type) if len(truths) == 1 else None


@_rules("arith.select")
def _fold_select(emit: Folder, op: Operation) -> Value | None:
    condition, if_true, if_false = op.operands
    if if_true is if_false or _bits(condition) is not None:
        return if_true if _bits(condition) else if_false
    if condition.type == if_true.type and (_bits(if_true), _bits(if_false)) == (1, 0):
        return condition
    if (negation := condition.made_by("arith.xori")) and _bits(negation.right) == 1:
        return emit.select(negation.left, if_false, if_true)
    return None


@_rules(*CASTS)
def _fold_integer_cast(emit: Folder, op: Operation) -> Value | None:
    (middle,), result = op.operands, op.result
    if op.name == "arith.index_castui" and _width(middle) == _width(result):  # Facts read integers as signed.
        return emit.value("arith.index_cast", [middle], result.type)
    if not (inner := middle.made_by(*CASTS)):
        return None
    (source,) = inner.operands
    if source.type == result.type:
        least = -(1 << _width(middle) - 1) if op.name in ("arith.extsi", "arith.index_cast") else 0
        low, high = emit.facts.interval(source)
        if _width(middle) >= _width(source) or least <= low <= high < least + (1 << _width(middle)):
            return source
    if inner.name == op.name and not {I1, INDEX} & {scalar_of(value.type) for value in (source, middle, result)}:
        return emit.value(op.name, [source], result.type)
    return None


_INVERSES = {"arith.bitcast": "arith.bitcast", "arith.truncf": "arith.extf", "arith.negf": "arith.negf"}


@_rules(*_INVERSES)
def _fold_round_trip(emit: Folder, op: Operation) -> Value | None:
    (operand,) = op.operands
    if op.name == "arith.bitcast" and operand.type == op.result.type:
        return operand
    inner = operand.made_by(_INVERSES[op.name])
    return inner.source if inner and inner.source.type == op.result.type else None


@_rules("arith.addf", "arith.subf")
def _fold_float_sum(emit: Folder, op: Operation) -> Value | None:
    left, right = op.operands
    # Adding +0.0 turns -0.0 into +0.0, so the zero that changes nothing is the negative one.
    if constant_of(right) == 0 and (bool(_bits(right)) == (op.name == "arith.addf") or allows(op, "nsz")):
        return left
    return None


@_rules("arith.mulf", "arith.divf")
def _fold_float_product(emit: Folder, op: Operation) -> Value | None:
    left, right = op.operands
    number = constant_of(right)
    if number == 1:
        return left
    if op.name == "arith.divf" and number:
        fraction, exponent = math.frexp(number)
        if abs(fraction) == 0.5 and abs(exponent - 1) < float_format(scalar_of(left.type)).bias:
            return emit.value("arith.mulf", [left, emit.constant(1 / number, left.type)], **op.attributes)
    return None

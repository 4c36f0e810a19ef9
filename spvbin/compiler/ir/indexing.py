"""Between index arithmetic and affine expressions whose atoms are SSA values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Atom, Division, Product
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.attributes import signed
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.errors import SpvbinError


def apply_map(map: AffineMap, operands: Sequence[AffineExpr | Value]) -> tuple[AffineExpr, ...]:
    """The results of `map` on operands that list its dimensions and then its symbols."""
    exprs = [as_expr(operand) if isinstance(operand, Value) else operand for operand in operands]
    return map.substitute(exprs[: map.dim_count], exprs[map.dim_count :])


def as_expr(value: Value) -> AffineExpr:
    """A constant as itself, and any other value as an atom."""
    number = constant_of(value)
    return AffineExpr.of(value if number is None else number)


def mixed_list(static: Sequence[int | None], dynamic: Sequence[Value]) -> list[AffineExpr]:
    """A list such as a subview's offsets, whose dynamic entries are operands."""
    operands = iter(dynamic)
    return [as_expr(next(operands)) if number is None else AffineExpr.of(number) for number in static]


def values_in(*exprs: AffineExpr) -> list[Value]:
    return list({atom: None for expr in exprs for atom in expr.atoms() if isinstance(atom, Value)})


def replaced(expr: AffineExpr, replacements: Mapping[Value, AffineExpr]) -> AffineExpr:
    if not replacements or replacements.keys().isdisjoint(expr.atoms()):
        return expr
    return expr.substitute(lambda value: replacements.get(value, value))


def slope(expr: AffineExpr, value: Value) -> int | None:
    """How much `expr` grows when `value` grows by one, if that is a constant."""
    factor = expr.terms.get((value,), 0)
    return None if value in values_in(expr - as_expr(value) * factor if factor else expr) else factor


def wrapped(expr: AffineExpr, width: int) -> AffineExpr:
    """With each coefficient as a signed number of this width, which leaves those bits of the result as they are."""
    if not any(abs(factor) >> width - 1 for factor in expr.terms.values()):
        return expr
    return AffineExpr((product, signed(factor % 2**width, width)) for product, factor in expr.terms.items())


def to_index(emit: Emitter, value: Value) -> Value:
    return value if value.type == INDEX else emit.value("arith.index_cast", [value], INDEX)


def compute(emit: Emitter, expr: AffineExpr, rename: Callable[[Value], Value] = lambda value: value) -> Value:
    """Emit `expr` as an `index`, with `rename(value)` for each value in it, whatever its type."""
    indices = {value: as_expr(to_index(emit, rename(value))) for value in values_in(expr)}
    return materialize(emit, wrapped(replaced(expr, indices), INDEX.width))


def materialize(emit: Emitter, expr: AffineExpr) -> Value:
    """Emit `arith` operations that compute `expr`.

    Older values are summed first and the constant last, so that neighbouring accesses share all but the final
    addition, and what does not change in a loop can be hoisted out of it.
    """
    terms = sorted(expr.terms.items(), key=lambda term: (not term[0], _newest(term[0])))
    result: Value | None = None
    for product, coefficient in terms:
        if result is None:
            result = _term(emit, product, coefficient)
        else:
            result = emit.arith("addi" if coefficient > 0 else "subi", result, _term(emit, product, abs(coefficient)))
    return result or emit.constant(0)


def _newest(product: Product) -> int:
    atoms = AffineExpr([(product, 1)]).atoms()
    return max((atom.serial for atom in atoms if isinstance(atom, Value)), default=0)


def _term(emit: Emitter, product: Product, coefficient: int) -> Value:
    if not -(2**31) <= coefficient < 2**32:
        raise SpvbinError(f"{coefficient} does not fit in an index, which has 32 bits")
    factors = [_factor(emit, atom) for atom in product]
    if coefficient != 1 or not factors:
        factors.append(emit.constant(coefficient))
    return reduce(lambda left, right: emit.arith("muli", left, right), factors)


def _factor(emit: Emitter, atom: Atom) -> Value:
    if isinstance(atom, Value):
        return atom
    assert isinstance(atom, Division)
    dividend, divisor = materialize(emit, atom.dividend), materialize(emit, atom.divisor)
    fixed = atom.divisor.constant or 0
    if fixed.bit_count() == 1 and atom.kind != "ceildiv":  # In two's complement these round down already.
        shift = fixed.bit_length() - 1
        return emit.arith("andi", dividend, fixed - 1) if atom.kind == "mod" else emit.arith("shrsi", dividend, shift)
    if atom.kind == "ceildiv":
        return emit.arith("ceildivsi", dividend, divisor)
    quotient = emit.arith("floordivsi", dividend, divisor)
    return quotient if atom.kind == "floordiv" else emit.arith("subi", dividend, emit.arith("muli", quotient, divisor))

"""Between index arithmetic and affine expressions whose atoms are SSA values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Atom, Division, Product
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.errors import SpvbinError

_MAX_FACTORS = 24


def apply_map(map: AffineMap, operands: Sequence[AffineExpr | Value]) -> tuple[AffineExpr, ...]:
    """The results of `map` on operands that list its dimensions and then its symbols."""
    exprs = [as_expr(operand) if isinstance(operand, Value) else operand for operand in operands]
    return map.substitute(exprs[: map.dim_count], exprs[map.dim_count :])


def as_expr(value: Value) -> AffineExpr:
    """A constant as itself, and any other value as an atom."""
    number = constant_of(value)
    return AffineExpr.of(value if number is None else number)


def is_small(expr: AffineExpr) -> bool:
    """Whether an analysis may put it in place of a value, and still be linear and within an index's 32 bits."""
    return expr.size <= _MAX_FACTORS and all(abs(factor) < 2**31 for factor in expr.terms.values())


def mixed_list(static: Sequence[int | None], dynamic: Sequence[Value]) -> list[AffineExpr]:
    """A list such as a subview's offsets, whose dynamic entries are operands."""
    operands = iter(dynamic)
    return [as_expr(next(operands)) if number is None else AffineExpr.of(number) for number in static]


def offsets_sizes_strides(op: Operation, mixed: Callable[..., list[AffineExpr]] = mixed_list) -> list[list[AffineExpr]]:
    """The three lists of a subview or a reinterpreting cast. A rewriter passes its own `mixed`."""
    names = ("static_offsets", "static_sizes", "static_strides")
    return [mixed(op[name], dynamic) for name, dynamic in zip(names, op.groups[1:], strict=True)]


def kept_axes(sizes: Sequence[int | None], shape: Sequence[int | None]) -> list[int]:
    """Which axes a rank-reducing subview keeps. Among unit axes any choice gives the same elements."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(axis)
    if len(kept) < len(shape) or any(size != 1 for axis, size in enumerate(sizes) if axis not in kept):
        raise SpvbinError("the result's shape must be the sizes of the subview, less some that are 1")
    return kept


class IndexExprs(dict[Value, AffineExpr]):
    """Each `index` value of a block as a polynomial in the values that cannot be seen through."""

    def __init__(self, operations: Sequence[Operation] = ()) -> None:
        for outer in operations:
            for op in outer.walk():
                self.learn(op)

    def __missing__(self, value: Value) -> AffineExpr:
        return as_expr(value)

    def learn(self, op: Operation) -> None:
        """Take in one more operation, after those that give its operands."""
        if op.name not in _POLYNOMIAL or op.result.type != INDEX:
            return
        try:
            expr = _polynomial(op, [self[operand] for operand in op.operands])
        except SpvbinError:
            return
        if expr is not None and is_small(expr):
            self[op.result] = expr

    def expand(self, expr: AffineExpr) -> AffineExpr:
        return expr.substitute(self.__getitem__)


_POLYNOMIAL = {"arith.addi", "arith.subi", "arith.muli", "arith.shli", "affine.apply"}


def _polynomial(op: Operation, operands: list[AffineExpr]) -> AffineExpr | None:
    if op.name == "affine.apply":
        return apply_map(op["map"], operands)[0]
    left, right = operands
    if op.name == "arith.shli":
        return left * (1 << right.constant) if right.constant is not None and 0 <= right.constant < 31 else None
    return left + right if op.name == "arith.addi" else left - right if op.name == "arith.subi" else left * right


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
    return max((atom.key[1] for atom in atoms if isinstance(atom, Value)), default=0)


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

"""Shows which addresses are multiples of two or four, so that a vector access can be a real one."""

from __future__ import annotations

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import IndexExprs

_CHOICES = {"arith.minsi", "arith.minui", "arith.maxsi", "arith.maxui", "arith.select"}


class Alignment:
    """Index values as polynomials, in which a value known to be `4 * q + r` is written that way.

    An address is then aligned exactly when all of its coefficients are.
    """

    def __init__(self, emit: Emitter) -> None:
        self._emit = emit
        self._exprs = IndexExprs()

    def learn(self, op: Operation) -> None:
        self._exprs.learn(op)
        if len(op.results) != 1 or op.result.type != INDEX:
            return
        if op.name in _CHOICES:
            self._restate_like(op.result, op.operands[-2], self._exprs[op.operands[-1]] - self._exprs[op.operands[-2]])
        elif op.name == "arith.andi":
            for mask in op.operands:
                if modulus := _modulus(self._exprs[mask]):
                    self._restate(op.result, modulus, 0)

    def learn_loop(self, index: Value, lower: Value, step: Value) -> None:
        if index.type == INDEX:
            self._restate_like(index, lower, self._exprs[step])

    def in_units(self, address: AffineExpr, unit: int) -> AffineExpr | None:
        """`address / unit`, if that is proven to be whole."""
        address = self._exprs.expand(address)
        return address // unit if all(factor % unit == 0 for factor in address.terms.values()) else None

    def _restate_like(self, value: Value, model: Value, step: AffineExpr) -> None:
        """`value` is `model` plus some multiple of `step`."""
        remainder = self._exprs[model].terms.get((), 0)
        if modulus := min(_modulus(step), _modulus(self._exprs[model] - remainder)):
            self._restate(value, modulus, remainder % modulus)

    def _restate(self, value: Value, modulus: int, remainder: int) -> None:
        quotient = self._emit.arith("shrsi", value, modulus.bit_length() - 1)
        self._exprs[value] = AffineExpr.of(quotient) * modulus + remainder


def _modulus(expr: AffineExpr) -> int:
    """The widest native vector whose length divides `expr`, or 0."""
    return next((lanes for lanes in (4, 2) if all(factor % lanes == 0 for factor in expr.terms.values())), 0)

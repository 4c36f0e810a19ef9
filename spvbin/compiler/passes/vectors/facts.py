"""What is certain about index values, so that an access is guarded only where it might leave its memref.

Like the rest of the compiler, this takes it that index arithmetic does not overflow.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from math import gcd, inf, prod

from spvbin.abi.expr import AffineExpr, Atom, Product
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import IndexExprs
from spvbin.compiler.ir.ranges import Ranges

_ORDERS = {"lt": (False, 1), "le": (False, 0), "gt": (True, 1), "ge": (True, 0)}
"""For a predicate: whether the lesser operand is the second, and the least gap between the two."""


class Facts:
    """Lower bounds and divisors, from ids, sizes, loop bounds and the conditions of the enclosing `scf.if`s."""

    def __init__(self, function: Operation) -> None:
        self.exprs = IndexExprs()
        self._ranges = Ranges.of(function)
        self._sizes: dict[tuple[Value, int], Value] = {}
        self._divisors: dict[Atom, int] = {}
        self._floors: ChainMap[AffineExpr, int] = ChainMap()
        """The least value of expressions that have no constant term."""
        self._holders: dict[Block, Operation] = {}
        """The `scf.if` or `scf.for` of which a block is the first."""
        for op in function.walk():
            self._learn(op)

    def size(self, memref: Value, axis: int) -> AffineExpr:
        static = memref.typed(MemRefType).shape[axis]
        if static is not None:
            return AffineExpr.of(static)
        return AffineExpr.of(self._sizes.setdefault((memref, axis), Value(INDEX, "size")))

    def divisor(self, expr: AffineExpr) -> int:
        """A number that `expr` is always a multiple of; 0 if it is always zero."""
        return gcd(*(coefficient * self._product_divisor(product) for product, coefficient in expr.terms.items()))

    def least(self, expr: AffineExpr) -> float:
        variable, constant = _split(expr)
        by_terms = sum(self._least_term(product, coefficient) for product, coefficient in variable.terms.items())
        return constant + max(by_terms, self._floor(variable))

    def greatest(self, expr: AffineExpr) -> float:
        return -self.least(-expr)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Assume what must hold for `block` to run."""
        outer = self._floors
        self._floors = outer.new_child()
        match self._holders.get(block):
            case Operation(name="scf.if", operands=[condition]):
                self._assume(condition)
            case Operation(name="scf.for", operands=[lower, upper, step, *_]) as loop if not loop.get("unsignedCmp"):
                self._assume_counter(block.arguments[0], self.exprs[lower], self.exprs[upper], self.exprs[step])
        yield
        self._floors = outer

    def _learn(self, op: Operation) -> None:
        self.exprs.learn(op)
        if op.name == "memref.dim":
            memref, axis = op.operands[0], constant_of(op.operands[1])
            if isinstance(memref.type, MemRefType) and axis in range(memref.type.rank):
                self.exprs[op.result] = self.size(memref, axis)
                self._not_negative(self.exprs[op.result])
        elif op.name in ("scf.if", "scf.for"):
            self._holders[op.body] = op
        for result in op.results:
            if result in self._ranges and result.type == INDEX and (expr := self.exprs[result]).atom is result:
                self._not_negative(expr - self._ranges[result].low)
                self._not_negative(self._ranges[result].high - expr)

    def _assume_counter(self, counter: Value, lower: AffineExpr, upper: AffineExpr, step: AffineExpr) -> None:
        self._divisors[counter] = gcd(self.divisor(lower), self.divisor(step)) or 1
        self._order(lower, self.exprs[counter], 0)
        self._order(self.exprs[counter], upper, 1)

    def _assume(self, condition: Value) -> None:
        pending, seen = [condition.definition], set()
        while pending:
            if (op := pending.pop()) is None or op in seen:
                continue
            seen.add(op)
            if op.name == "arith.andi":
                pending += [operand.definition for operand in op.operands]
            elif op.name == "arith.cmpi" and op.operands[0].type == INDEX and op["predicate"][1:] in _ORDERS:
                self._assume_comparison(op)

    def _assume_comparison(self, op: Operation) -> None:
        swapped, gap = _ORDERS[op["predicate"][1:]]
        lesser, greater = (self.exprs[operand] for operand in op.operands[:: -1 if swapped else 1])
        if op["predicate"][0] == "u":
            if self.least(greater) < 0:
                return  # As unsigned, a negative number is above all others.
            self._not_negative(lesser)
        self._order(lesser, greater, gap)

    def _order(self, lesser: AffineExpr, greater: AffineExpr, gap: int) -> None:
        """Record that `lesser + gap <= greater`, and what that says of each side alone."""
        self._not_negative(greater - lesser - gap)
        if greater.atom is not None and (least := self.least(lesser)) > -inf:
            self._not_negative(greater - int(least) - gap)
        if lesser.atom is not None and (greatest := self.greatest(greater)) < inf:
            self._not_negative(int(greatest) - lesser - gap)

    def _not_negative(self, expr: AffineExpr) -> None:
        variable, constant = _split(expr)
        if variable.terms:
            self._floors[variable] = max(-constant, self._floors.get(variable, -constant))

    def _floor(self, variable: AffineExpr) -> float:
        if variable not in self._floors:
            return -inf
        divisor = self.divisor(variable)
        return -(-self._floors[variable] // divisor) * divisor

    def _least_term(self, product: Product, coefficient: int) -> float:
        if len(product) == 1:
            return abs(coefficient) * self._floor(AffineExpr([(product, 1 if coefficient > 0 else -1)]))
        return 0 if coefficient > 0 and all(self._floor(AffineExpr.of(atom)) >= 0 for atom in product) else -inf

    def _product_divisor(self, product: Product) -> int:
        return prod(self._divisors.get(atom, 1) for atom in product)


def _split(expr: AffineExpr) -> tuple[AffineExpr, int]:
    constant = expr.terms.get((), 0)
    return expr - constant, constant

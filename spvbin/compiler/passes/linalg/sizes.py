"""The sizes of memrefs, in terms of the earliest values that are known to equal them.

The operands of a `linalg.generic` agree in size along each loop. That holds throughout the block that it stands in.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.views import Extent, size_asked_by, sizes_of
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.ir.structured import GenericOp

Unknown = Value | Extent


class Sizes:
    def __init__(self, function: Operation) -> None:
        self._facts = Facts()
        self._arguments = set(function.body.arguments)
        self._positions = {
            value: position
            for position, op in enumerate(function.walk())
            for values in (op.results, *(block.arguments for block in op.blocks))
            for value in values
        }
        self._expansions: dict[Unknown, AffineExpr] = {}
        self._equals: ChainMap[Unknown, AffineExpr] = ChainMap()
        for op in function.walk():  # In order, so that a long chain of temporaries needs no deep recursion.
            if op.name == "memref.dim":
                self._expansion(op.result)

    def stated(self, memref: Value) -> list[AffineExpr]:
        """As the operations that made it say, with no use of what is known to agree."""
        return [size.substitute(self._expansion) for size in sizes_of(memref)]

    def of(self, memref: Value) -> list[AffineExpr]:
        return [self.earliest(size) for size in self.stated(memref)]

    def along_loops(self, generic: GenericOp) -> list[list[AffineExpr]]:
        """For each loop, the stated size of each axis that it runs along."""
        found: list[list[AffineExpr]] = [[] for _ in generic.iterators]
        for operand, map in zip(generic.operands, generic.maps, strict=True):
            sizes = self.stated(operand) if isinstance(operand.type, MemRefType) else []
            for loop, size in zip(map.projection, sizes, strict=True):
                if loop is not None:
                    found[loop].append(size)
        return found

    def earliest(self, size: AffineExpr) -> AffineExpr:
        def resolved(atom: Unknown) -> AffineExpr | Unknown:
            return self.earliest(self._equals[atom]) if atom in self._equals else atom

        return size.substitute(resolved)

    def equate(self, first: AffineExpr, second: AffineExpr) -> bool:
        """Take them to be equal until the scope ends, and say whether that is news."""
        zero = self.earliest(first - second)
        if unknowns := _unknowns(zero):
            latest = max(unknowns, key=self._age)
            sign = zero.terms.get((latest,), 0)
            rest = zero - AffineExpr.of(latest) * sign
            if abs(sign) == 1 and latest not in _unknowns(rest):
                self._equals[latest] = rest * -sign
        return bool(zero.terms)

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._equals = self._equals.new_child()
        yield
        self._equals = self._equals.parents

    def follows_from_arguments(self, size: AffineExpr) -> bool:
        return all(_value(atom) in self._arguments for atom in _unknowns(size))

    def _age(self, atom: Unknown) -> tuple[object, ...]:
        return self._positions[_value(atom)], isinstance(atom, Value), atom.key

    def _expansion(self, atom: Unknown) -> AffineExpr:
        if atom not in self._expansions:
            expr = AffineExpr.of(atom)
            if isinstance(atom, Value):
                expr = size_asked_by(atom) or self._facts.index_polynomial(atom)
            self._expansions[atom] = expr if expr.atom == atom else expr.substitute(self._expansion)
        return self._expansions[atom]


def emit_size(rw: Rewriter, size: AffineExpr) -> Value:
    """Compute in the new function a size from the old."""

    def value(atom: Unknown) -> Value:
        if isinstance(atom, Value):
            return rw[atom]
        return rw.value("memref.dim", [rw[atom.memref], rw.constant(atom.axis)], INDEX)

    return materialize(rw, size.substitute(value))


def _unknowns(size: AffineExpr) -> list[Unknown]:
    return [atom for atom in size.atoms() if isinstance(atom, Value | Extent)]


def _value(atom: Unknown) -> Value:
    return atom if isinstance(atom, Value) else atom.memref

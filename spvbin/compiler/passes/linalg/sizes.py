"""The sizes of memrefs, in terms of the earliest values that are known to equal them.

The operands of a `linalg.generic` agree in size along each loop, as do the two sides of a cast. That holds throughout
the block that it stands in.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.compiler.analysis.origins import rotation_of
from spvbin.compiler.analysis.views import Extent, size_asked_by, sizes_of, unknowns_in
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import LOOPS, is_speculatable
from spvbin.compiler.ir.indexing import materialize
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.ir.structured import GenericOp
from spvbin.compiler.passes.linalg.nesting import Nesting
from spvbin.errors import SpvbinError

Unknown = Value | Extent
Agreement = tuple[AffineExpr, AffineExpr]


class Sizes:
    """What is known in one block."""

    def __init__(self, nesting: Nesting, outer: Sizes | None = None) -> None:
        self._nesting = nesting
        self._facts: Facts = outer._facts if outer else Facts()
        self._expansions: dict[Unknown, AffineExpr] = outer._expansions if outer else {}
        self._equals: ChainMap[Unknown, AffineExpr] = outer._equals.new_child() if outer else ChainMap()
        for op in () if outer else nesting.start:  # In order, so that a chain of temporaries needs no deep recursion.
            if op.name == "memref.dim":
                self._expansion(op.result)

    def of(self, memref: Value) -> list[AffineExpr]:
        return [self.earliest(size.substitute(self._expansion)) for size in sizes_of(memref)]

    def of_value(self, size: Value) -> AffineExpr:
        return self.earliest(self._expansion(size))

    def along_loops(self, generic: GenericOp) -> list[list[AffineExpr]]:
        """For each loop, the size of each axis that it runs along."""
        found: list[list[AffineExpr]] = [[] for _ in generic.iterators]
        for operand, map in zip(generic.operands, generic.maps, strict=True):
            sizes = self.of(operand) if isinstance(operand.type, MemRefType) else []
            for loop, size in zip(map.projection, sizes, strict=True):
                if loop is not None:
                    found[loop].append(size)
        return found

    def earliest(self, size: AffineExpr) -> AffineExpr:
        def resolved(atom: Unknown) -> AffineExpr | Unknown:
            if atom not in self._equals:
                return atom
            self._equals[atom] = self.earliest(self._equals[atom])
            return self._equals[atom]

        return size.substitute(resolved) if size.size else size

    def learn(self, op: Operation) -> Iterator[Agreement]:
        """Take in the sizes that `op` needs to agree, and give those that were not known to."""
        pairs: list[Agreement] = []
        if op.name == "linalg.generic":
            pairs = [(first, size) for first, *others in self.along_loops(GenericOp.of(op)) for size in others]
        elif op.name == "memref.cast" and all(isinstance(v.type, MemRefType) for v in (op.source, op.result)):
            pairs = list(zip(self.of(op.source), self.of(op.result), strict=True))
        elif op.name in LOOPS:
            self._learn_rotation(op)
        for first, second in (map(self.earliest, pair) for pair in pairs):
            if first != second:
                self.equate(first, second)
                yield first, second

    def _learn_rotation(self, loop: Operation) -> None:
        """Memrefs of one size have it still when a loop has exchanged them."""
        rotation = {memref: turns for memref, turns in rotation_of(loop).items() if isinstance(memref.type, MemRefType)}
        for memref, turns in rotation.items():
            for own, *sizes in zip(*map(self.of, [memref, *turns]), strict=True):
                if len(set(sizes)) == 1:
                    self.equate(own, sizes[0])

    def equate(self, first: AffineExpr, second: AffineExpr) -> None:
        zero = self.earliest(first - second)
        if unknowns := unknowns_in(zero):
            latest = max(unknowns, key=self._age)
            sign = zero.terms.get((latest,), 0)
            rest = zero - AffineExpr.of(latest) * sign
            if abs(sign) == 1 and latest not in unknowns_in(rest):
                self._equals[latest] = rest * -sign

    def _age(self, atom: Unknown) -> tuple[object, ...]:
        return self._nesting.start[self._nesting.definition(_value(atom))], isinstance(atom, Value), atom.key

    def _expansion(self, atom: Unknown) -> AffineExpr:
        if atom not in self._expansions:
            expr = AffineExpr.of(atom)
            if isinstance(atom, Value):
                expr = size_asked_by(atom) or self._facts.index_polynomial(atom)
            self._expansions[atom] = expr if expr.atom == atom else expr.substitute(self._expansion)
        return self._expansions[atom]


class SizeRewriter(Rewriter):
    """Knows the sizes in the block that it is copying. They are in terms of the old function's values."""

    def __init__(self, function: Operation, rules: Mapping[str, Callable[[Any, Operation], Any]] = {}) -> None:
        super().__init__(function, rules)
        self.nesting = Nesting(function)
        self.sizes = Sizes(self.nesting)
        self.agreements: dict[Operation, list[Agreement]] = {}
        """What each operation is the first to need."""
        self.choices: dict[Extent, tuple[Operation, list[AffineExpr]]] = {}
        """The sizes that a branch chooses, each with what it is in each block."""
        self._top = self.block

    def copy_block(self, block: Block) -> Block:
        with self.inside(Block(Value(argument.type) for argument in block.arguments)) as copy:
            self._top = copy if block is self.function.body else self._top
            self.bind(block.arguments, copy.arguments)
            self.visit_with(self.sizes_in(block), block.operations)
        return copy

    def sizes_in(self, block: Block) -> Sizes:
        sizes = Sizes(self.nesting, self.sizes)
        self.agreements |= {op: list(sizes.learn(op)) for op in block.operations}
        return sizes

    def visit_with(self, sizes: Sizes, operations: list[Operation]) -> None:
        outer, self.sizes = self.sizes, sizes
        self.visit(operations)
        self.sizes = outer

    def emit_size(self, size: AffineExpr, before: Operation | None = None) -> Value:
        """With `before`, what the size needs from inside that operation is computed again."""
        clones = Rewriter(self.function)
        clones.block, clones.location = self.block, self.location

        def visible(value: Value) -> Value:
            if before is None or not self.nesting.is_inside(value, before):
                return self[value]
            if value not in clones.values:
                if not (op := value.definition) or not is_speculatable(op):
                    raise SpvbinError("the size of this array must be known before the loop or branch that makes it")
                clones.values |= {operand: visible(operand) for operand in op.operands}
                clones.visit([op])
            return clones[value]

        def number(atom: Unknown) -> Value:
            if isinstance(atom, Value):
                return visible(atom)
            if before and atom in self.choices:
                branch, sizes = self.choices[atom]
                return self._choose(branch, visible(branch.source), [self.emit_size(size, before) for size in sizes])
            return self.dim(visible(atom.memref), atom.axis)

        return materialize(self, size.substitute(number))

    def _choose(self, branch: Operation, selector: Value, sizes: list[Value]) -> Value:
        if branch.name == "scf.if":
            return self.select(selector, *sizes)
        chosen, *others = sizes
        for case, size in zip(branch["cases"], others, strict=True):
            chosen = self.select(self.cmpi("eq", selector, case), size, chosen)
        return chosen

    def check_on_host(self, op: Operation, agreement: Agreement, message: str) -> bool:
        """Have the host refuse a call in which two sizes at `op` differ, if it knows them and they can agree."""
        if (agreement[0] - agreement[1]).constant or not all(map(self._host_knows, unknowns_in(*agreement))):
            return False
        outermost = [op, *self.nesting.around(op)][-2]
        with self.inside(self._top):
            first, second = (self.emit_size(size, outermost) for size in agreement)
            self.op("cf.assert", [self.cmpi("eq", first, second)], msg=message)
        return True

    def _host_knows(self, atom: Unknown) -> bool:
        if isinstance(atom, Value):
            return self.host.knows(atom)
        if atom in self.choices:
            branch, sizes = self.choices[atom]
            return all(map(self._host_knows, [branch.source, *unknowns_in(*sizes)]))
        return atom.memref in self.function.body.arguments

    @cached_property
    def host(self) -> HostIntegers:
        return HostIntegers(self.function)


def _value(atom: Unknown) -> Value:
    return atom if isinstance(atom, Value) else atom.memref

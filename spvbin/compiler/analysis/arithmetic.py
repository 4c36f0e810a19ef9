"""What follows from a value's definition with no proof: its interval, its polynomial and its residue.

Each is worked out when it is first asked for, so the simplifier pays only for intervals.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import gcd
from typing import NamedTuple, TypeVar

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import INDEX, scalar_of
from spvbin.compiler.analysis.conditions import Comparison
from spvbin.compiler.analysis.intervals import Interval, inputs_of, interval_of_result, is_integer
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.attributes import signed
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import apply_map, replaced, values_in, wrapped

Key = TypeVar("Key")
T = TypeVar("T")

CASTS = tuple(f"arith.{name}" for name in ("index_cast", "index_castui", "extsi", "extui", "trunci"))
CHOICES = tuple(f"arith.{name}" for name in ("minsi", "minui", "maxsi", "maxui", "select"))
RING: dict[str, Callable[[AffineExpr, AffineExpr], AffineExpr | None]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.shli": lambda left, right: left * (1 << right.offset) if right.constant in range(31) else None,
}
"""These give the same low bits whether or not their operands have wrapped around."""

MAX_FACTORS = 24


class Memo(dict[Key, T]):
    """Computes an entry after those of its inputs. It does not recurse, as a chain of values may be very long."""

    def __init__(self, inputs: Callable[[Key], Iterable[Key]], compute: Callable[[Key], T]) -> None:
        self.inputs, self._compute = inputs, compute

    def __missing__(self, value: Key) -> T:
        return self.filled([value])[value]

    def filled(self, values: Iterable[Key]) -> dict[Key, T]:
        """All entries, with these among them. Each comes after those of its inputs."""
        pending = list(values)
        while pending:
            if missing := [other for other in self.inputs(pending[-1]) if other not in self]:
                pending += missing
            elif (ready := pending.pop()) not in self:
                self[ready] = self._compute(ready)
        return self


_Polynomials = Memo[Value, AffineExpr]


class Residue(NamedTuple):
    """A number is `remainder` more than a multiple of `modulus`. With a modulus of 0 it is `remainder`."""

    modulus: int = 1
    remainder: int = 0


class Arithmetic:
    """The part of `Facts` that holds everywhere."""

    def __init__(self, workgroup_size: Sequence[int]) -> None:
        self.workgroup_size = workgroup_size
        self.loops: dict[Value, ForLoop] = {}
        """By their counters."""
        self.intervals = Memo(self._interval_inputs, self._interval)
        self.polynomials: _Polynomials = Memo(_ring_inputs, lambda v: _polynomial(v, self.polynomials))
        self.index_polynomials: _Polynomials = Memo(index_inputs, lambda v: _polynomial(v, self.index_polynomials))
        self.residues = Memo(self._residue_inputs, self._residue)

    def in_multiples(self, expr: AffineExpr, given: Mapping[Value, Residue], unit: int = 0) -> AffineExpr:
        """With `4 * (x floordiv 4) + 1` for a value `x` that is known to be so. A `unit` limits the factor."""
        forms = {}
        for value in values_in(expr):
            modulus, remainder = given.get(value) or self.residues[value]
            if not modulus:
                forms[value] = AffineExpr.of(remainder)
            elif (modulus := gcd(modulus, unit)) > 1:
                forms[value] = AffineExpr.of(value) // modulus * modulus + remainder % modulus
        return replaced(expr, forms)

    def residues_where(self, comparison: Comparison) -> dict[Value, Residue]:
        """What `x & 3 == 0` or `x == 1` tells."""
        predicate, value, right = comparison
        if predicate != "eq" or (number := self.polynomials[right].constant) is None:
            return {}
        masked = value.made_by("arith.andi")
        if not masked or (modulus := (constant_of(masked.right) or 0) + 1) < 2 or modulus.bit_count() != 1:
            return {value: Residue(0, number)}
        sums = self.polynomials[masked.left], self.index_polynomials[masked.left]
        atoms = (((expr - expr.offset).atom, expr.offset) for expr in sums)
        return {atom: Residue(modulus, number - offset) for atom, offset in atoms if isinstance(atom, Value)}

    def _interval_inputs(self, value: Value) -> Sequence[Value]:
        if loop := self.loops.get(value):
            return loop.lower, loop.upper
        return inputs_of(value.definition) if value.definition and is_integer(value) else ()

    def _interval(self, value: Value) -> Interval:
        if loop := self.loops.get(value):
            lower, upper = self.intervals[loop.lower], self.intervals[loop.upper]
            if not loop.is_unsigned or min(lower.low, upper.low) >= 0:
                return Interval(lower.low, max(lower.low, upper.high - 1))
        elif value.definition and len(value.definition.results) == 1 and is_integer(value):
            return interval_of_result(value.definition, self.intervals.__getitem__, self.workgroup_size)
        return Interval.of(value.type)

    def _residue_inputs(self, value: Value) -> list[Value]:
        loop, op = self.loops.get(value), value.made_by(*CHOICES, "arith.andi")
        operands = (loop.lower, loop.step) if loop else op.operands[-2:] if op else [value]
        return [other for other in values_in(*map(self.polynomials.__getitem__, operands)) if other is not value]

    def _residue(self, value: Value) -> Residue:
        """Wrapping around keeps only a modulus that is a power of two."""

        def of(operand: Value) -> Residue:
            width = scalar_of(operand.type).width
            expr = wrapped(self.in_multiples(self.polynomials[operand], {}), width)
            modulus = gcd(*(expr - expr.offset).terms.values())
            return Residue(modulus and gcd(modulus, 2**width), expr.offset)

        if loop := self.loops.get(value):
            start = of(loop.lower)
            modulus = gcd(start.modulus, *of(loop.step))
            modulus = modulus & -modulus if loop.is_unsigned else modulus
            return Residue(modulus, start.remainder % modulus) if modulus else Residue()
        if op := value.made_by(*CHOICES):
            first, second = map(of, op.operands[-2:])
            return Residue(gcd(first.modulus, second.modulus, first.remainder - second.remainder), first.remainder)
        if op := value.made_by("arith.andi"):
            return Residue(max(divisor & -divisor for divisor in (gcd(*of(operand)) for operand in op.operands)) or 1)
        return Residue() if self.polynomials[value].atom is value else of(value)


def atom_of(value: Value) -> AffineExpr:
    """A constant as its signed number, and any other value as itself."""
    number = constant_of(value)
    return AffineExpr.of(value if number is None else signed(number % 2 ** (w := scalar_of(value.type).width), w))


def ring_result(op: Operation, operands: Sequence[AffineExpr]) -> AffineExpr | None:
    """The result as if nothing wrapped around, unless it is so large that the analysis would not stay linear."""
    found = RING[op.name](*operands)
    return found if found is not None and found.size <= MAX_FACTORS else None


def _polynomial(value: Value, known: _Polynomials) -> AffineExpr:
    op, operands = value.definition, [known[operand] for operand in known.inputs(value)]
    if op and op.name == "index.constant":  # No pass expands host code, which gives the sizes of launches.
        return AffineExpr.of(op["value"])
    if op and op.name == "affine.apply" and len(operands) == len(op.operands):
        return atom_of(value) if values_in(*operands) else apply_map(op["map"], operands)[0]
    found = (ring_result(op, operands) if op.name in RING else operands[0]) if op and operands else None
    return atom_of(value) if found is None else wrapped(found, scalar_of(value.type).width)


def index_inputs(value: Value) -> Sequence[Value]:
    return op.operands if (op := value.made_by(*RING)) and value.type == INDEX else ()


def _ring_inputs(value: Value) -> Sequence[Value]:
    op = value.made_by(*RING, *CASTS, "affine.apply")
    widens = op and op.name in CASTS and scalar_of(op.source.type).width < scalar_of(value.type).width
    return op.operands if op and not widens else ()

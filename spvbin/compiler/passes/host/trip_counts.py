"""Sees to it that an `index` can count the iterations of each loop that the scheduler will number from zero.

    scf.for %i = 0 to %n : i64 { ... }      ->      cf.assert %n < 2**31      or      scf.while (%k < %n) { ... }
                                                    scf.for %i ...

Most loops need neither: their bounds are close enough, or their counter is a subscript. Of the others, the host checks
those whose bounds it knows, and the rest become `while` loops, which keep their own width.
"""

from __future__ import annotations

from collections.abc import Iterator

from spvbin.abi.types import I64, scalar_of
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.compiler.analysis.intervals import MAX_INDEX
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import slope, values_in
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.terms import Term


def limit_trip_counts(function: Operation) -> Operation:
    if all(ForLoop.of(op).is_plain for op in function.walk() if op.name == "scf.for"):
        return function
    long_loops = dict(_long_loops(function.body, HostIntegers(function), host_sees_it=True))
    return _Limiter(function, long_loops).run() if long_loops else function


def _long_loops(block: Block, host: HostIntegers, host_sees_it: bool) -> Iterator[tuple[Operation, bool]]:
    """Each loop that may be too long, and whether the host can tell when it is."""
    for op in block.operations:
        if op.name == "scf.for" and not (ForLoop.of(op).is_plain or _is_short(op, host.facts)):
            loop = ForLoop.of(op)
            is_too_wide = loop.is_unsigned and scalar_of(loop.counter.type).width > 32
            yield op, host_sees_it and not is_too_wide and all(map(host.knows, (loop.lower, loop.upper, loop.step)))
        for inner in () if op.name == "gpu.launch" else op.blocks:
            yield from _long_loops(inner, host, host_sees_it and host.enters(op, inner) is not None)


def _is_short(op: Operation, facts: Facts) -> bool:
    loop = ForLoop.of(op)
    if scalar_of(loop.counter.type).width < 32 or None not in map(constant_of, (loop.lower, loop.upper, loop.step)):
        return True  # A loop of constants that is too long is refused when it is numbered.
    with facts.at(op):
        lower, upper, step = facts[loop.lower], facts[loop.upper], max(facts.interval(loop.step).low, 1)
        is_signed = not loop.is_unsigned or facts.proves(upper)
        return (is_signed and facts.proves(MAX_INDEX * step - upper + lower)) or _counts_elements(op, facts)


def _counts_elements(op: Operation, facts: Facts) -> bool:
    """Whether each iteration is sure to access another element of one memref, which has fewer than 2**31."""
    counter = ForLoop.of(op).counter
    varying = defined_in([op]) - {counter}
    accesses = (MemoryAccess.of(one) for one in op.body.operations if one.name in ("memref.load", "memref.store"))
    subscripts = (facts.polynomial(index) for access in accesses for index in access.indices)
    return any(slope(expr, counter) and varying.isdisjoint(values_in(expr)) for expr in subscripts)


class _Limiter(Rewriter):
    def __init__(self, function: Operation, long_loops: dict[Operation, bool]) -> None:
        super().__init__(function)
        self._long_loops = long_loops

    def rewrite(self, op: Operation) -> Replacement:
        if op in self._long_loops:
            loop = ForLoop.of(op, self.operands(op))
            if not self._long_loops[op]:
                return self._as_while(loop, op.body)
            bounds = loop.lower, loop.upper, loop.step
            lower, upper, step = (Term(self, bound).to(I64, signed=not loop.is_unsigned) for bound in bounds)
            fits = (upper - lower - 1).arith("floordivsi", step) < MAX_INDEX
            message = f"the loop at line {op.location.line} may have 2**31 - 1 iterations; write it as a nest of two"
            self.op("cf.assert", [fits.value], msg=message)
        return self.copy(op).results

    def _as_while(self, loop: ForLoop, body: Block) -> list[Value]:
        """It counts iterations, as one more step past the upper bound could wrap around."""
        end = self.arith("maxui" if loop.is_unsigned else "maxsi", loop.upper, loop.lower)
        trips = self.arith("ceildivui", self.arith("subi", end, loop.lower), loop.step)

        def test(done: Value, *carried: Value) -> list[Value]:
            return [self.cmpi("ult", done, trips), done, *carried]

        def iterate(done: Value, *carried: Value) -> list[Value]:
            counter = self.arith("addi", loop.lower, self.arith("muli", done, loop.step))
            return [self.arith("addi", done, 1), *self.inline(body, [counter, *carried])]

        return self.while_([self.constant(0, trips.type), *loop.initial], test, iterate)[1:]

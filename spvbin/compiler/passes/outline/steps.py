"""Reads a host function, as `schedule` leaves it, as a tree of steps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from spvbin.abi.expr import Variable
from spvbin.abi.integers import IntegerExpr, apply
from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in
from spvbin.compiler.ir.effects import ALLOCATIONS, READS, is_pure
from spvbin.compiler.ir.emitter import constant_of


class HostScope(NamedTuple):
    """What the loops and branches around an operation give it."""

    counters: Mapping[Value, IntegerExpr] = {}
    loops: tuple[Operation | None, ...] = ()
    """For each counter among the push constants, its `scf.for`, or None for a branch."""
    flags: tuple[Value, ...] = ()
    """Those of the loops that end on data."""
    is_reached: IntegerExpr = 1
    """Zero if the arguments alone rule it out."""


class HostLaunch(NamedTuple):
    op: Operation
    scope: HostScope
    used: frozenset[Value]
    """The arguments, temporaries and globals that it touches, with its flags."""
    written: frozenset[Value]


class HostLoop(NamedTuple):
    """An `scf.for` or one side of an `scf.if`, which have `rounds`, or an `scf.while`, which has a `flag`."""

    op: Operation
    steps: list[HostLaunch | HostLoop]
    rounds: IntegerExpr = 0
    flag: Value | None = None


HostStep = HostLaunch | HostLoop


def launches_in(steps: list[HostStep]) -> Iterator[HostLaunch]:
    for step in steps:
        yield from [step] if isinstance(step, HostLaunch) else launches_in(step.steps)


class HostFunction:
    def __init__(self, function: Operation) -> None:
        self.function = function
        self.integers = HostIntegers(function)
        self.allocations: dict[Value, HostScope] = {}
        """The temporaries."""
        self.holders: dict[Value, tuple[Operation, ...]] = {}
        """For each temporary, the loops and branches that it is made in."""
        self.sources: dict[Value, tuple[int, Operation]] = {}
        """For each value that is made outside the launches: a number that gives their order, and its operation."""
        self._origins = Origins(function)
        self.steps = self._read(function.body, HostScope(), ())

    def _read(self, block: Block, scope: HostScope, holders: tuple[Operation, ...]) -> list[HostStep]:
        steps: list[HostStep] = []
        for op in block.operations[:-1]:
            given = op.body.arguments if op.name == "scf.for" else op.results
            self.sources |= dict.fromkeys(given, (len(self.sources), op))
            if op.name == "gpu.launch":
                steps.append(self._launch(op, scope))
            elif op.name in ("scf.for", "scf.if", "scf.while") and not op.results:
                for body, inner, loop in self._bodies(op, scope):
                    if held := self._read(body, inner, (*holders, op)):
                        steps.append(loop._replace(steps=held))
            elif op.name in ALLOCATIONS:
                self.allocations[op.result], self.holders[op.result] = scope, holders
            elif not is_pure(op) and op.name != "memref.dealloc":
                raise op.error(f"the host cannot run {op.name}; put it in a launch")
        return steps

    def _launch(self, op: Operation, scope: HostScope) -> HostLaunch:
        inside, effects = defined_in([op]), [one for one in op.walk() if not is_pure(one)]

        def memories(operations: Iterable[Operation]) -> frozenset[Value]:
            memrefs = (value for one in operations for value in one.operands if isinstance(value.type, MemRefType))
            return frozenset(self._origins.of(*memrefs)) - inside

        writes = (one for one in effects if one.name not in READS and not one.name.startswith("scf."))
        return HostLaunch(op, scope, memories(effects).union(scope.flags), memories(writes))

    def _bodies(self, op: Operation, scope: HostScope) -> Iterator[tuple[Block, HostScope, HostLoop]]:
        if op.name == "scf.while":
            flag = _flag(op)
            yield op.blocks[1], scope._replace(flags=(*scope.flags, flag)), HostLoop(op, [], flag=flag)
            return
        for block in op.blocks:
            inner = scope._replace(loops=(*scope.loops, op if op.name == "scf.for" else None))
            if (enters := self.integers.enters(op, block)) is not None:
                inner = inner._replace(is_reached=apply("mul", scope.is_reached, enters))
            if op.name == "scf.if":
                rounds = self.integers.enters(op, block, scope.counters)
            else:
                rounds, inner = self._rounds(ForLoop.of(op), inner)
            if rounds is None:
                raise op.error(f"the host cannot tell how often this {op.name} runs its launches")
            yield block, inner, HostLoop(op, [], rounds)

    def _rounds(self, loop: ForLoop, scope: HostScope) -> tuple[IntegerExpr | None, HostScope]:
        lower, upper = (self.integers.expression(bound, scope.counters) for bound in (loop.lower, loop.upper))
        if lower is None or upper is None or constant_of(loop.step) != 1 or loop.is_unsigned:
            return None, scope
        counter = apply("add", Variable("d", len(scope.loops) - 1), lower)
        return apply("sub", upper, lower), scope._replace(counters={**scope.counters, loop.counter: counter})


def _flag(loop: Operation) -> Value:
    test = loop.body.terminator.condition.made_by("arith.cmpi")
    load = test.left.made_by("memref.load") if test and test["predicate"] == "ne" else None
    if not test or not load or constant_of(test.right) != 0 or not load.source.made_by(*ALLOCATIONS):
        raise loop.error("the host cannot tell when this scf.while ends")
    return load.source

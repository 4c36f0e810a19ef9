"""Finds indices that a loop kernel is certain to use, so that the host can refuse an array that lacks them.

Each is that of one iteration, at a corner of the loops around an access. Passing over an access only loses a check.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Variable
from spvbin.abi.kernel import Access
from spvbin.abi.memref import MemRefType, Parameter
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import as_expr, is_small
from spvbin.compiler.passes.expand_affine import expand_affine
from spvbin.compiler.passes.loops.grid import host_symbols
from spvbin.compiler.passes.loops.integers import TYPES
from spvbin.compiler.passes.loops.views import look_through, size_of
from spvbin.errors import SpvbinError

_MAX_ACCESSES = 64

# Unlike `Integers`, this must not take arithmetic to be free of overflow. These stay right modulo 2**32.
_ARITHMETIC: dict[str, Callable[..., AffineExpr]] = {
    "arith.addi": lambda a, b: a + b,
    "arith.subi": lambda a, b: a - b,
    "arith.muli": lambda a, b: a * b,
    "arith.index_cast": lambda a: a,
}
_MEMREF_POSITIONS = {"memref.load": 0, "memref.store": 1, "memref.atomic_rmw": 1}


def certain_accesses(function: Operation) -> tuple[Access, ...]:
    """Those of a `func.func` without calls, less any that are in bounds whatever the arguments."""
    function = expand_affine(function)
    finder = _Finder(function)
    finder.read(function.body, ())
    return tuple(access for _, access in finder.tightest.values())[:_MAX_ACCESSES]


class _Loop(NamedTuple):
    variable: Variable
    first: AffineExpr
    last: AffineExpr
    span: AffineExpr
    """The loop runs if this is positive."""


class _Finder:
    def __init__(self, function: Operation) -> None:
        arguments = function.body.arguments
        self._positions = {value: position for position, value in enumerate(arguments)}
        self._symbols = host_symbols(function)
        self._known = {value: self._symbols[value, None] for value in arguments if value.type in TYPES}
        self.tightest: dict[Hashable, tuple[int, Access]] = {}
        """Of accesses that differ only by a constant, the one with the least room to spare."""

    def read(self, block: Block, loops: Sequence[_Loop]) -> None:
        for op in block.operations:
            with suppress(_UnknownError, SpvbinError):  # The second: an expression has grown too large.
                if op.name == "scf.for":
                    self.read(op.body, [*loops, self._loop(op, len(loops))])
                elif op.name in _MEMREF_POSITIONS:
                    memref, *indices = op.operands[_MEMREF_POSITIONS[op.name] :]
                    self._access(*look_through(memref, [as_expr(index) for index in indices]), loops)
                elif op.name == "memref.dim":
                    self._known[op.result] = self._size(op.operands[0], constant_of(op.operands[1]))
                elif op.name in _ARITHMETIC and op.result.type in TYPES:
                    self._known[op.result] = _small(_ARITHMETIC[op.name](*map(self._value, op.operands)))

    def _value(self, value: Value) -> AffineExpr:
        if value.type in TYPES and constant_of(value) is not None:
            return as_expr(value)
        if value not in self._known:
            raise _UnknownError
        return self._known[value]

    def _size(self, memref: Value, axis: int | None) -> AffineExpr:
        if not isinstance(memref.type, MemRefType) or axis is None or not 0 <= axis < memref.type.rank:
            raise _UnknownError
        if isinstance(size := size_of(memref, axis), AffineExpr):
            return size.substitute(self._value)
        memref, axis = size
        if (static := memref.typed(MemRefType).shape[axis]) is not None:
            return AffineExpr.of(static)
        if memref not in self._positions:
            raise _UnknownError
        return self._symbols[memref, Parameter("size", axis)]

    def _loop(self, op: Operation, depth: int) -> _Loop:
        lower, upper, step = map(self._value, op.operands[:3])
        if op.get("unsignedCmp") or (step.constant or 0) <= 0:
            raise _UnknownError
        index = Variable("d", depth)
        self._known[op.body.arguments[0]] = AffineExpr.of(index)
        return _Loop(index, lower, lower + (upper - 1 - lower) // step * step, upper - lower)

    def _access(self, memref: Value, indices: Sequence[AffineExpr], loops: Sequence[_Loop]) -> None:
        for axis, expr in enumerate(indices if memref in self._positions else ()):
            for upwards in (True, False):
                with suppress(_UnknownError):
                    index, spans = _corner(_small(expr.substitute(self._value)), loops, upwards)
                    room = self._size(memref, axis) - 1 - index if upwards else index
                    map = AffineMap(0, len(self._symbols), (index, *spans))
                    self._note(Access(self._positions[memref], axis, map), room)

    def _note(self, access: Access, room: AffineExpr) -> None:
        spare = room.terms.get((), 0)
        key = access.argument, access.axis, room - spare, frozenset(access.map.results[1:])
        if (room.size or spare < 0) and (key not in self.tightest or spare < self.tightest[key][0]):
            self.tightest[key] = spare, access


class _UnknownError(Exception):
    """A value does not follow from the arguments and the loops' indices."""


def _small(expr: AffineExpr) -> AffineExpr:
    if not is_small(expr):
        raise _UnknownError
    return expr


def _corner(index: AffineExpr, loops: Sequence[_Loop], upwards: bool) -> tuple[AffineExpr, list[AffineExpr]]:
    """The index in the iteration that takes it furthest, and what must be positive for that iteration to run."""
    spans: list[AffineExpr] = []
    for loop in reversed(loops):
        slope = index.coefficient(loop.variable).evaluate(lambda _: 1)
        end = loop.last if slope and (slope > 0) == upwards else loop.first
        index, *spans = (_replaced(expr, loop.variable, end) for expr in (index, *spans))
        spans.append(loop.span)
    return index, [span for span in dict.fromkeys(spans) if (span.constant or 0) <= 0]


def _replaced(expr: AffineExpr, variable: Variable, value: AffineExpr) -> AffineExpr:
    if variable not in expr.atoms():
        return expr
    return _small(expr.substitute(lambda other: value if other == variable else other))

"""Finds indices that a loop kernel is certain to use, so that the host can refuse an array that lacks them.

Each is that of one iteration, at a corner of the loops around an access. Passing over an access only loses a check.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Atom
from spvbin.abi.kernel import CertainAccess
from spvbin.abi.types import I32, I64, INDEX
from spvbin.compiler.analysis.arithmetic import MAX_FACTORS
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.views import look_through, size_asked_by
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.indexing import as_expr, replaced
from spvbin.compiler.signature import host_symbols
from spvbin.errors import SpvbinError

_MAX_ACCESSES = 64


def certain_accesses(function: Operation) -> tuple[CertainAccess, ...]:
    """Those of a `func.func` without calls or affine operations, less any that are in bounds whatever the arguments."""
    finder = _Finder(function)
    finder.read(function.body, ())
    return tuple(access for _, access in finder.tightest.values())[:_MAX_ACCESSES]


class _Loop(NamedTuple):
    counter: Value
    first: AffineExpr
    last: AffineExpr
    span: AffineExpr
    """The loop runs if this is positive."""


class _Finder:
    def __init__(self, function: Operation) -> None:
        arguments = function.body.arguments
        self._positions = {value: position for position, value in enumerate(arguments)}
        self._symbols, self._facts = host_symbols(function), Facts()
        self._counters: set[Value] = set()
        self.tightest: dict[Hashable, tuple[int, CertainAccess]] = {}
        """Of accesses that differ only by a constant, the one with the least room to spare."""

    def read(self, block: Block, loops: Sequence[_Loop]) -> None:
        for op in block.operations:
            with suppress(_UnknownError, SpvbinError):  # The second: an expression has grown too large.
                if op.name == "scf.for":
                    self.read(op.body, [*loops, self._loop(ForLoop.of(op))])
                elif op.name in ("memref.load", "memref.store", "memref.atomic_rmw"):
                    self._access(MemoryAccess.of(op), loops)

    def _known(self, atom: Atom) -> AffineExpr:
        """In terms of the host's symbols and the loops' counters. As a polynomial does, it holds modulo 2**32."""
        if isinstance(atom, Value):
            if (expr := self._facts.polynomial(atom)).atom is not atom:
                return _small(expr.substitute(self._known))
            if atom in self._counters:
                return AffineExpr.of(atom)
            if (op := atom.made_by("arith.index_cast")) and op.source.type == INDEX:
                return self._known(op.source)
            if size := size_asked_by(atom):
                return size.substitute(self._known)
        if atom not in self._symbols or (isinstance(atom, Value) and atom.type not in (INDEX, I32, I64)):
            raise _UnknownError
        return self._symbols[atom]

    def _loop(self, loop: ForLoop) -> _Loop:
        lower, upper, step = map(self._known, (loop.lower, loop.upper, loop.step))
        if loop.is_unsigned or (step.constant or 0) <= 0 or loop.counter.type not in (INDEX, I32, I64):
            raise _UnknownError
        self._counters.add(loop.counter)
        return _Loop(loop.counter, lower, lower + (upper - 1 - lower) // step * step, upper - lower)

    def _access(self, access: MemoryAccess, loops: Sequence[_Loop]) -> None:
        memref, view = look_through(access.memref)
        sizes = look_through(memref)[1].sizes
        for axis, expr in enumerate(view.at(list(map(as_expr, access.indices))) if memref in self._positions else ()):
            for upwards in (True, False):
                with suppress(_UnknownError):
                    index, spans = _corner(_small(expr.substitute(self._known)), loops, upwards)
                    room = sizes[axis].substitute(self._known) - 1 - index if upwards else index
                    map_ = AffineMap(0, len(self._symbols), (index, *spans))
                    self._note(CertainAccess(self._positions[memref], axis, map_), room)

    def _note(self, access: CertainAccess, room: AffineExpr) -> None:
        spare = room.offset
        key = access.argument, access.axis, room - spare, frozenset(access.map.results[1:])
        if (room.size or spare < 0) and (key not in self.tightest or spare < self.tightest[key][0]):
            self.tightest[key] = spare, access


class _UnknownError(Exception):
    """A value does not follow from the arguments and the loops' indices."""


def _small(expr: AffineExpr) -> AffineExpr:
    if expr.size > MAX_FACTORS or any(abs(factor) >= 2**31 for factor in expr.terms.values()):
        raise _UnknownError
    return expr


def _corner(index: AffineExpr, loops: Sequence[_Loop], upwards: bool) -> tuple[AffineExpr, list[AffineExpr]]:
    """The index in the iteration that takes it furthest, and what must be positive for that iteration to run."""
    spans: list[AffineExpr] = []
    for loop in reversed(loops):
        slope = index.coefficient(loop.counter).evaluate(lambda _: 1)
        end = loop.last if slope and (slope > 0) == upwards else loop.first
        index, *spans = (_small(replaced(expr, {loop.counter: end})) for expr in (index, *spans))
        spans.append(loop.span)
    return index, [span for span in dict.fromkeys(spans) if (span.constant or 0) <= 0]

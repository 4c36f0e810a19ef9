"""Turns each `linalg.generic` on memrefs into a nest of loops: the parallel ones outside, and the reductions inside.

    linalg.generic (parallel, reduction)          scf.for %i {
        ins(%a) outs(%sums) {                       %sum = scf.for %j iter_args(%s = %sums[%i]) {
      ^bb0(%x, %s):                         ->        yield arith.addf %s, %a[%i, %j] fastmath<reassoc>
        yield arith.addf %s, %x                     }
    }                                               %sums[%i] = %sum
                                                  } {spvbin.parallel}

Loops whose sizes are known to agree get the same bound, and the host checks the sizes that it can.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Variable
from spvbin.abi.memref import MemRefType
from spvbin.compiler.analysis.views import look_through, size_asked_by
from spvbin.compiler.ir.core import Block, Operation, Value, used_in
from spvbin.compiler.ir.effects import ALLOCATIONS, BRANCHES
from spvbin.compiler.ir.indexing import as_expr, materialize
from spvbin.compiler.ir.private import PARALLEL, SIZES_AGREE
from spvbin.compiler.ir.rewriter import Replacement, Rules
from spvbin.compiler.ir.structured import GenericOp, element_of
from spvbin.compiler.passes.linalg.sizes import SizeRewriter
from spvbin.compiler.passes.linalg.versions import Versions
from spvbin.compiler.passes.simplify import simplify
from spvbin.compiler.passes.simplify.dead_code import drop_dead_code

RULES: Rules[_LoopWriter, Replacement] = Rules()

SHORT = 4
"""The most iterations that are written out, so that they can share work and count as elementwise."""

Point = Mapping[int, AffineExpr]
"""The counters of some of a generic's loops."""


def linalg_to_loops(function: Operation) -> Operation:
    drop_dead_code(loops := _LoopWriter(simplify(function)).run())
    return loops


class _LoopWriter(SizeRewriter):
    def __init__(self, function: Operation) -> None:
        super().__init__(function, RULES)
        self.versions = Versions(self.nesting)
        self.point: Point = {}
        self.free_updates: set[Operation] = set()
        self._checks_sizes = function.name == "func.func" and not function.get(SIZES_AGREE)

    def rewrite(self, op: Operation) -> Replacement:
        for agreement in self.agreements.get(op, ()) if self._checks_sizes else ():
            if any(outer.name in BRANCHES for outer in self.nesting.around(op)):
                break
            if (agreement[0] - agreement[1]).constant:
                raise op.error("the operands differ in size, whatever the arguments are")
            self.check_on_host(op, agreement, f"the operands at line {op.location.line} differ in size")
        return super().rewrite(op)

    def copy(self, op: Operation) -> Operation:
        copy = super().copy(op)
        if op in self.free_updates:
            copy.attributes["fastmath"] = frozenset({*op.get("fastmath", ()), "reassoc"})
        return copy


@RULES("linalg.index")
def _index(rw: _LoopWriter, op: Operation) -> Replacement:
    return materialize(rw, rw.point[op["dim"]])


@RULES("memref.dim")
def _dim(rw: _LoopWriter, op: Operation) -> Replacement:
    """Asking for its size keeps no temporary alive."""
    size = size_asked_by(op.result)
    return rw.copy(op).results if size is None else rw.emit_size(size)


@RULES(*ALLOCATIONS)
def _allocation(rw: _LoopWriter, op: Operation) -> Replacement:
    return _allocate(rw, op)


def _allocate(rw: _LoopWriter, op: Operation) -> Value:
    pairs = zip(op.result.typed(MemRefType).shape, rw.sizes.of(op.result), strict=True)
    sizes = [rw.emit_size(size) for static, size in pairs if static is None]
    copy = rw.copy(op)
    copy.operands[: len(sizes)], copy.result.name = sizes, op.result.name
    return copy.result


@RULES("memref.dealloc")
def _dealloc(rw: _LoopWriter, op: Operation) -> Replacement:
    return None


@RULES("linalg.generic")
def _generic(rw: _LoopWriter, op: Operation) -> Replacement:
    _Nest(rw, op).emit()
    return None


class _Nest:
    def __init__(self, rw: _LoopWriter, op: Operation) -> None:
        self.rw, self.generic = rw, (generic := GenericOp.of(op))
        self.used = used_in(generic.body.operations)
        self.sizes = [sizes[0] for sizes in rw.sizes.along_loops(generic)]
        self.bounds = [rw.emit_size(size) for size in self.sizes]
        self.parallel = [
            loop
            for loop in dict.fromkeys(generic.output_maps[0].projection if generic.outputs else ())
            if loop is not None and generic.iterators[loop] == "parallel"
            if all(loop in map.projection for map in generic.output_maps)
        ]
        self.ordered = [loop for loop in range(len(self.sizes)) if loop not in self.parallel]
        self.carried = [at for at in range(len(generic.outputs)) if self._stays_in_place(at)]
        """The outputs whose element is held in a value while the ordered loops run."""
        self.versions = {at: self._new_version(op, at) for at in range(len(generic.outputs))}
        if "reduction" in generic.iterators:
            for total, updated in zip(generic.output_elements, generic.body.terminator.operands, strict=True):
                rw.free_updates.update(_float_updates(total, updated))

    def emit(self) -> None:
        """A short last axis goes inside a long reduction, where its elements can share what they have in common."""
        is_jammed = self.parallel and self._is_short(self.parallel[-1:]) and not self._is_short(self.ordered)
        split = len(self.parallel) - bool(is_jammed)
        lanes = self._points(self.parallel[split:])
        self._loops(self.parallel[:split], {}, [], lambda point, _: self._reduce([{**point, **at} for at in lanes]))
        self.rw.values.update(filter(None, self.versions.values()))

    def _new_version(self, op: Operation, at: int) -> tuple[Value, Value] | None:
        """The temporary that an output overwrites, and the memory that takes its place."""
        rw, output = self.rw, self.generic.outputs[at]
        if self.ordered and at not in self.carried:
            return None
        base = rw.versions.replaced_by(op, output, self.generic.output_maps[at], rw.sizes)
        if base is None or [look_through(other)[0] for other in self.generic.outputs].count(base) > 1:
            return None
        return base, _allocate(rw, rw.nesting.definition(base))

    def _reduce(self, points: Sequence[Point]) -> list[Value]:
        places = list(product(points, self.carried))

        def step(inner: Point, totals: Sequence[Value]) -> list[Value]:
            remaining = iter(totals)
            held = [{at: next(remaining) for at in self.carried} for _ in points]
            return [v for point, own in zip(points, held, strict=True) for v in self._body({**point, **inner}, own)]

        totals = [self._load(self.generic.outputs[at], self.generic.output_maps[at], point) for point, at in places]
        if self._is_short(self.ordered):
            for inner in self._points(self.ordered):
                totals = step(inner, totals)
        else:
            totals = self._loops(self.ordered, {}, totals, step)
        for (point, at), total in zip(places, totals, strict=True):
            self._store(total, at, point)
        return []

    def _body(self, point: Point, totals: Mapping[int, Value]) -> list[Value]:
        rw, generic = self.rw, self.generic
        rw.values.update({generic.output_elements[at]: total for at, total in totals.items()})
        for at, (element, operand) in enumerate(zip(generic.body.arguments, generic.operands, strict=True)):
            if element in self.used and at - len(generic.inputs) not in totals:
                rw.values[element] = self._load(operand, generic.maps[at], point)
        outer, rw.point = rw.point, point
        results = rw.inline(Block([], generic.body.operations))
        rw.point = outer
        for at, result in enumerate(results):
            if at not in totals:
                self._store(result, at, point)
        return [results[at] for at in totals]

    def _loops(
        self,
        loops: Sequence[int],
        point: Point,
        initial: Sequence[Value],
        body: Callable[[Point, Sequence[Value]], list[Value]],
    ) -> list[Value]:
        if not loops:
            return body(point, initial)
        rw, (loop, *inner) = self.rw, loops
        if self.sizes[loop].constant == 1:
            return self._loops(inner, {**point, loop: AffineExpr()}, initial, body)

        def iteration(counter: Value, *carried: Value) -> list[Value]:
            return self._loops(inner, {**point, loop: as_expr(counter)}, carried, body)

        marks = {PARALLEL: True} if loop in self.parallel else {}
        return rw.for_(rw.constant(0), self.bounds[loop], rw.constant(1), initial, iteration, marks)

    def _load(self, operand: Value, map: AffineMap, point: Point) -> Value:
        if not isinstance(operand.type, MemRefType):
            return self.rw[operand]
        return self.rw.value("memref.load", [self.rw[operand], *self._indices(map, point)], element_of(operand.type))

    def _store(self, element: Value, at: int, point: Point) -> None:
        output, map = self.generic.outputs[at], self.generic.output_maps[at]
        if version := self.versions[at]:
            map = replace(map, results=look_through(output)[1].at(map.results))
        self.rw.op("memref.store", [element, version[1] if version else self.rw[output], *self._indices(map, point)])

    def _indices(self, map: AffineMap, point: Point) -> list[Value]:
        return [materialize(self.rw, index.substitute(lambda loop: point[loop.position])) for index in map.results]

    def _stays_in_place(self, at: int) -> bool:
        output, indices = self.generic.outputs[at], self.generic.output_maps[at].results
        loops = {atom.position for index in indices for atom in index.atoms() if isinstance(atom, Variable)}
        is_seen = output in self.used or self.generic.operands.count(output) > 1
        return bool(self.ordered) and loops.isdisjoint(self.ordered) and not is_seen

    def _is_short(self, loops: Sequence[int]) -> bool:
        return 0 < prod(self.sizes[loop].constant or 0 for loop in loops) <= SHORT

    def _points(self, loops: Sequence[int]) -> list[Point]:
        ranges = (map(AffineExpr.of, range(self.sizes[loop].offset)) for loop in loops)
        return [dict(zip(loops, counters, strict=True)) for counters in product(*ranges)]


def _float_updates(total: Value, updated: Value) -> list[Operation]:
    """The float operations of one kind that lead from `total` to `updated`."""
    last = updated.made_by("arith.addf", "arith.mulf", "arith.maximumf", "arith.minimumf")
    paths, seen = [[last]] if last else [], set[Operation]()
    for path in paths:  # It grows meanwhile.
        if total in path[-1].operands:
            return path
        earlier = {op for operand in path[-1].operands if (op := operand.made_by(path[-1].name))} - seen
        seen |= earlier
        paths += [[*path, op] for op in earlier]
    return []

"""Leaves `scf.for` and `scf.if` on plain indices in place of affine operations, parallel loops, copies and reshapes.

affine.parallel (%i) = (0) to (8) {           scf.for %i = %c0 to %c8 step %c1 {
  affine.load %x[%i * 2]                ->      memref.load %x[arith.muli %i, %c2]
}                                             } {spvbin.parallel}
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType, row_major
from spvbin.abi.types import I1, VectorType
from spvbin.compiler.ir.combining import combiner, neutral
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.indexing import apply_map, as_expr, materialize, to_index
from spvbin.compiler.ir.private import PARALLEL
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules
from spvbin.compiler.ir.view_builders import emit_reshape
from spvbin.errors import SpvbinError

RULES: Rules[_Expander, Replacement] = Rules()


def expand_affine(function: Operation) -> Operation:
    return _Expander(function, RULES).run()


class _Expander(Rewriter):
    def apply(self, map: AffineMap, operands: Sequence[Value]) -> list[Value]:
        for number in (number for result in map.results for number in result.terms.values()):
            if not -(2**31) <= number < 2**31:
                raise SpvbinError(f"{number} does not fit in an index, which has 32 bits")
        return [materialize(self, expr) for expr in apply_map(map, [self[operand] for operand in operands])]

    def combine(self, name: str, values: Sequence[Value]) -> Value:
        return reduce(lambda left, right: self.arith(name, left, right), values)


@RULES("affine.apply")
def _apply(rw: _Expander, op: Operation) -> Replacement:
    return rw.apply(op["map"], op.operands)


@RULES("affine.min", "affine.max")
def _extreme(rw: _Expander, op: Operation) -> Replacement:
    return rw.combine(f"{op.name.removeprefix('affine.')}si", rw.apply(op["map"], op.operands))


_ACCESSES = {
    "affine.load": "memref.load",
    "affine.store": "memref.store",
    "affine.vector_load": "vector.load",
    "affine.vector_store": "vector.store",
}


@RULES(*_ACCESSES)
def _access(rw: _Expander, op: Operation) -> Replacement:
    leading = 1 if op.results else 2
    operands = rw.operands(op)[:leading] + rw.apply(op["map"], op.operands[leading:])
    return rw.op(_ACCESSES[op.name], operands, [result.type for result in op.results]).results


@RULES("affine.prefetch", "memref.prefetch")
def _prefetch(rw: _Expander, op: Operation) -> Replacement:
    return None


@RULES("affine.linearize_index")
def _linearize(rw: _Expander, op: Operation) -> Replacement:
    indices, dynamic = op.groups
    basis = _inner_basis(rw.mixed(op["static_basis"], dynamic), len(indices))
    return materialize(rw, row_major([as_expr(rw[index]) for index in indices], [AffineExpr(), *basis]))


@RULES("affine.delinearize_index")
def _delinearize(rw: _Expander, op: Operation) -> Replacement:
    rest, digits = as_expr(rw[op.source]), list[AffineExpr]()
    for size in reversed(_inner_basis(rw.mixed(op["static_basis"], op.operands[1:]), len(op.results))):
        rest, digits = rest // size, [rest % size, *digits]
    return [materialize(rw, digit) for digit in (rest, *digits)]


def _inner_basis(basis: list[AffineExpr], rank: int) -> list[AffineExpr]:
    """The outermost size is optional, and only a hint."""
    return basis[len(basis) - rank + 1 :]


@RULES("affine.for")
def _for(rw: _Expander, op: Operation) -> Replacement:
    lower, upper, initial = op.groups
    return rw.for_(
        rw.combine("maxsi", rw.apply(op["lowerBoundMap"], lower)),
        rw.combine("minsi", rw.apply(op["upperBoundMap"], upper)),
        materialize(rw, AffineExpr.of(op["step"])),
        [rw[value] for value in initial],
        lambda *arguments: rw.inline(op.body, arguments),
    )


@RULES("affine.if")
def _if(rw: _Expander, op: Operation) -> Replacement:
    constraints = zip(rw.apply(op["condition"].map, op.operands), op["condition"].equalities, strict=True)
    tests = [rw.cmpi("eq" if equal else "sge", value, 0) for value, equal in constraints]
    otherwise = (lambda: rw.inline(op.regions[1][0])) if op.regions[1] else None
    return rw.if_(rw.combine("andi", tests or [rw.constant(1, I1)]), lambda: rw.inline(op.body), otherwise)


@RULES("affine.parallel")
def _affine_parallel(rw: _Expander, op: Operation) -> Replacement:
    def bounds(side: str, operands: Sequence[Value], tightest: str) -> list[Value]:
        values = rw.apply(op[f"{side}BoundsMap"], operands)
        ends = accumulate(op[f"{side}BoundsGroups"], initial=0)
        return [rw.combine(tightest, values[start:end]) for start, end in pairwise(ends)]

    def body(indices: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        parts = zip(op["reductions"], totals, rw.inline(op.body, indices), strict=True)
        return [rw.arith(combiner(kind), total, part) for kind, total, part in parts]

    split = op["lowerBoundsMap"].dim_count + op["lowerBoundsMap"].symbol_count
    lower, upper = bounds("lower", op.operands[:split], "maxsi"), bounds("upper", op.operands[split:], "minsi")
    ranges = list(zip(lower, upper, map(rw.constant, op["steps"]), strict=True))
    kinds = zip(op["reductions"], op.results, strict=True)
    # As in MLIR, a sum of nothing is the positive zero.
    initial = [rw.constant(neutral(kind, total.type) or 0, total.type) for kind, total in kinds]
    return rw.nest(ranges, initial, body, {PARALLEL: True})


@RULES("scf.parallel")
def _scf_parallel(rw: _Expander, op: Operation) -> Replacement:
    def body(indices: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        parts = zip(op.body.terminator.blocks, totals, rw.inline(op.body, indices), strict=True)
        return [rw.inline(reduction, [total, part])[0] for reduction, total, part in parts]

    lower, upper, steps, initial = ([rw[value] for value in group] for group in op.groups)
    return rw.nest(list(zip(lower, upper, steps, strict=True)), initial, body, {PARALLEL: True})


@RULES("scf.forall")
def _forall(rw: _Expander, op: Operation) -> Replacement:
    """Its shared tensors are carried from each iteration to the next."""

    def body(indices: Sequence[Value], shared: Sequence[Value]) -> list[Value]:
        rw.inline(op.body, [*indices, *shared])
        tensors = dict(zip(op.body.arguments[len(indices) :], shared, strict=True))
        for insertion in op.body.terminator.body.operations:
            groups, whole = [[rw[value] for value in group] for group in insertion.groups], insertion.operands[1]
            groups[1] = [tensors[whole]]
            tensors[whole] = rw.grouped("tensor.insert_slice", groups, [whole.type], **insertion.attributes).result
        return list(tensors.values())

    lower, upper, steps = (
        [materialize(rw, expr) for expr in rw.mixed(op[f"static{name}"], dynamic)]
        for name, dynamic in zip(("LowerBound", "UpperBound", "Step"), op.groups, strict=False)
    )
    return rw.nest(
        list(zip(lower, upper, steps, strict=True)), [rw[tensor] for tensor in op.groups[3]], body, {PARALLEL: True}
    )


@RULES("vector.extract")
def _extract(rw: _Expander, op: Operation) -> Replacement:
    """Where a scalar and a vector of one lane stand for each other, the scalar is what is extracted."""
    source, position = op.source.typed(VectorType), op["static_position"]
    if (rest := source.shape[len(position) :]) not in ((), (1,)):
        return rw.copy(op).results
    scalar = rw.value(op.name, rw.operands(op), source.element, static_position=position + (0,) * len(rest))
    return scalar if op.result.type == scalar.type else rw.value("vector.broadcast", [scalar], op.result.type)


@RULES("memref.reshape")
def _reshape(rw: _Expander, op: Operation) -> Replacement:
    (source, shape), type = rw.operands(op), op.result.typed(MemRefType)

    def load_size(axis: int) -> Value:
        return to_index(rw, rw.value("memref.load", [shape, rw.constant(axis)], shape.typed(MemRefType).element))

    return emit_reshape(rw, source, [load_size(axis) if size is None else size for axis, size in enumerate(type.shape)])


@RULES("memref.copy")
def _copy(rw: _Expander, op: Operation) -> Replacement:
    source, target = rw.operands(op)
    type = source.typed(MemRefType)

    def body(indices: Sequence[Value], _: Sequence[Value]) -> list[Value]:
        rw.op("memref.store", [rw.value("memref.load", [source, *indices], type.element), target, *indices])
        return []

    sizes = [rw.dim(source, axis) for axis in range(type.rank)]
    ranges = [(rw.constant(0), size, rw.constant(1)) for size in sizes]
    return rw.nest(ranges, [], body)  # The two may be views that overlap.

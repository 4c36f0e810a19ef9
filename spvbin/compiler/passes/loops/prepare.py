"""Brings a function into the one form that the other modules here read.

Every counted loop is an `scf.for` over `index` that steps by one. Loads and stores name the memref behind their
views. Integers and views that depend on the arguments alone stand at the top level, outside every branch.
"""

from __future__ import annotations

from spvbin.abi.expr import AffineExpr
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX, scalar_of
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import is_speculatable
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.indexing import as_expr, materialize
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules
from spvbin.compiler.passes.expand_affine import expand_affine
from spvbin.compiler.passes.loops.integers import TYPES, made_by, to_index
from spvbin.compiler.passes.loops.scratch import privatize_scratch
from spvbin.compiler.passes.loops.views import look_through, size_of
from spvbin.compiler.passes.simplify import simplify

RULES: Rules[_Normalizer, Replacement] = Rules()


def prepare(function: Operation) -> Operation:
    normal = _Normalizer(expand_affine(function)).run()
    _lift_invariants(normal.body)
    normal = simplify(normal)
    privatize_scratch(normal.body)
    return normal


class _Normalizer(Rewriter):
    def rewrite(self, op: Operation) -> Replacement:
        if op.name.startswith("gpu.") and op.name != "gpu.printf":
            raise op.error(f"{op.name} has no meaning in a loop kernel, which runs as if once; put it in a gpu.func")
        return RULES[op.name](self, op) if op.name in RULES else self.copy(op).results


@RULES("memref.dealloc")
def _dealloc(rw: _Normalizer, op: Operation) -> None:
    return None


@RULES("memref.load", "memref.store", "memref.atomic_rmw")
def _access(rw: _Normalizer, op: Operation) -> Replacement:
    at = int(op.name != "memref.load")
    operands = rw.operands(op)
    memref, indices = look_through(operands[at], [as_expr(index) for index in operands[at + 1 :]])
    operands[at:] = [memref, *(materialize(rw, index) for index in indices)]
    return rw.op(op.name, operands, [result.type for result in op.results], **op.attributes).results


@RULES("memref.dim")
def _dim(rw: _Normalizer, op: Operation) -> Replacement:
    memref, axis = rw[op.operands[0]], constant_of(rw[op.operands[1]])
    if not isinstance(memref.type, MemRefType) or axis not in range(memref.type.rank):
        return rw.copy(op).results
    size = size_of(memref, axis)
    if isinstance(size, AffineExpr):
        return materialize(rw, size)
    return rw.value("memref.dim", [size[0], rw.constant(size[1])], INDEX)


@RULES("arith.select")
def _select(rw: _Normalizer, op: Operation) -> Replacement:
    """Minima, maxima and conditional sums are written as such."""
    condition, chosen, other = rw.operands(op)
    if chosen.type in TYPES:
        test, addition = made_by(condition, "arith.cmpi"), made_by(chosen, "arith.addi")
        if test and test["predicate"][0] == "s" and test.operands in ([chosen, other], [other, chosen]):
            less = (test["predicate"][1] == "l") == (test.operands[0] is chosen)
            return rw.arith("minsi" if less else "maxsi", chosen, other)
        if addition and other in addition.operands:
            return rw.arith("addi", other, rw.select(condition, addition.operands[addition.operands[0] is other], 0))
    return rw.copy(op).results


@RULES("scf.for")
def _for(rw: _Normalizer, op: Operation) -> Replacement:
    lower, upper, step, *initial = rw.operands(op)
    unsigned, type = op.get("unsignedCmp"), lower.type
    in_place = constant_of(step) == 1 and not unsigned and scalar_of(type).width <= 32

    def body(index: Value, *carried: Value) -> list[Value]:
        index = index if type == INDEX else rw.value("arith.index_cast", [index], type)
        index = index if in_place else rw.arith("addi", lower, rw.arith("muli", index, step))
        return rw.inline(op.body, [index, *carried])

    if in_place:
        first, end = to_index(rw, lower), to_index(rw, upper)
    else:
        # Unsigned, the distance between the bounds is right however far apart they are.
        span = rw.arith("subi", rw.arith("maxui" if unsigned else "maxsi", upper, lower), lower)
        count = rw.arith("ceildivui", span, step)
        first, end = rw.constant(0), count if type == INDEX else rw.value("arith.index_castui", [count], INDEX)
    results = rw.for_(first, end, rw.constant(1), initial, body)
    rw.block.operations[-1].attributes = {key: value for key, value in op.attributes.items() if key != "unsignedCmp"}
    return results


def _lift_invariants(top: Block) -> None:
    visible = set(top.arguments)
    operations: list[Operation] = []

    def lift_from(holder: Operation) -> None:
        for block in holder.blocks:
            kept = []
            for op in block.operations:
                wanted = all(result.type in TYPES or isinstance(result.type, MemRefType) for result in op.results)
                if wanted and is_speculatable(op) and visible.issuperset(op.operands):
                    operations.append(op)
                    visible.update(op.results)
                else:
                    lift_from(op)
                    kept.append(op)
            block.operations = kept

    for op in top.operations:
        lift_from(op)
        operations.append(op)
        visible.update(op.results)
    top.operations = operations

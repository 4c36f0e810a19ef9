"""Brings a loop kernel into the one form that the scheduler reads.

    scf.for %i = 2 to %n step 3 : i32 {           scf.for %k = 0 to %count step 1 {
      memref.load %subview[%i]              ->      memref.load %whole[%offset + 2 + %k * 3]
    }                                             }

Every allocation gets a number. Integers and views that depend on the arguments alone move to the top level.
"""

from __future__ import annotations

from itertools import count

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import I32, I64, INDEX
from spvbin.compiler.analysis.intervals import MAX_INDEX
from spvbin.compiler.analysis.views import Extent, look_through, size_asked_by
from spvbin.compiler.discovery import Symbols
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.effects import ALLOCATIONS, is_speculatable
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.indexing import as_expr, materialize, to_index
from spvbin.compiler.ir.private import ALLOCATION
from spvbin.compiler.ir.rewriter import Replacement, Rewriter, Rules
from spvbin.compiler.ir.terms import Term
from spvbin.compiler.passes.cells import promote_cells
from spvbin.compiler.passes.schedule.privatize import privatize_scratch
from spvbin.compiler.passes.schedule.swaps import resolve_swaps
from spvbin.compiler.passes.simplify import simplify
from spvbin.errors import SpvbinError

RULES: Rules[_Normalizer, Replacement] = Rules()

_INTEGERS = (INDEX, I32, I64)


def normalize_loops(function: Operation, symbols: Symbols) -> Operation:
    normal = _Normalizer(function, symbols).run()
    _lift_invariants(normal.body)
    normal = simplify(normal)
    privatize_scratch(normal.body)
    if (further := promote_cells(resolve_swaps(normal))) is normal:
        return normal
    _lift_invariants(further.body)
    return simplify(further)


class _Normalizer(Rewriter):
    def __init__(self, function: Operation, symbols: Symbols) -> None:
        super().__init__(function, RULES)
        self.symbols, self.allocations = symbols, count()
        self.globals: dict[str, Operation] = {}
        """The allocation that stands for each global in workgroup memory."""

    def run(self) -> Operation:
        normal = super().run()
        normal.body.operations[:0] = self.globals.values()
        return normal

    def rewrite(self, op: Operation) -> Replacement:
        if op.name == "gpu.launch":  # It stays as the source wrote it.
            self.rules = dict.fromkeys(ALLOCATIONS, _allocation)
            results, self.rules = self.copy(op).results, RULES
            return results
        if op.name.startswith("gpu.") and op.name != "gpu.printf" and self.rules is RULES:
            raise op.error(f"{op.name} has no meaning in a loop kernel, which runs as if once; put it in a gpu.func")
        return super().rewrite(op)


@RULES("memref.dealloc")
def _dealloc(rw: _Normalizer, op: Operation) -> None:
    return None


@RULES(*ALLOCATIONS)
def _allocation(rw: _Normalizer, op: Operation) -> Replacement:
    copy = rw.copy(op)
    copy.attributes[ALLOCATION] = Constant.of(next(rw.allocations), I32)
    return copy.results


@RULES("memref.get_global")
def _global(rw: _Normalizer, op: Operation) -> Replacement:
    """Workgroup memory lasts for one dispatch, and the scheduler keeps the users of an allocation in one."""
    is_table = isinstance(rw.symbols[op["name"]].get("initial_value"), Constant)
    if is_table or op.result.typed(MemRefType).space is not Space.WORKGROUP:
        return rw.copy(op).results
    if op["name"] not in rw.globals:
        number = {ALLOCATION: Constant.of(next(rw.allocations), I32)}
        rw.globals[op["name"]] = Emitter(op.location).grouped("memref.alloc", [[], []], [op.result.type], **number)
    return rw.globals[op["name"]].results


@RULES("memref.load", "memref.store", "memref.atomic_rmw")
def _access(rw: _Normalizer, op: Operation) -> Replacement:
    memref, indices, stored = MemoryAccess.of(op, rw.operands(op))
    base, view = look_through(memref)
    operands = [*filter(None, [stored]), base, *(materialize(rw, at) for at in view.at(list(map(as_expr, indices))))]
    return rw.op(op.name, operands, [result.type for result in op.results], **op.attributes).results


@RULES("memref.dim")
def _dim(rw: _Normalizer, op: Operation) -> Replacement:
    def ask(atom: Value | Extent) -> Value:
        return atom if isinstance(atom, Value) else rw.dim(atom.memref, atom.axis)

    size = size_asked_by(copy := rw.copy(op).result)
    return copy if size is None else materialize(rw, size.substitute(ask))


@RULES("arith.select")
def _select(rw: _Normalizer, op: Operation) -> Replacement:
    """Minima, maxima and conditional sums are written as such."""
    condition, chosen, other = rw.operands(op)
    if chosen.type in _INTEGERS:
        test, addition = condition.made_by("arith.cmpi"), chosen.made_by("arith.addi")
        if test and test["predicate"][0] == "s" and test.operands in ([chosen, other], [other, chosen]):
            less = (test["predicate"][1] == "l") == (test.left is chosen)
            return rw.arith("minsi" if less else "maxsi", chosen, other)
        if addition and other in addition.operands:
            return rw.arith("addi", other, rw.select(condition, addition.operands[addition.left is other], 0))
    return rw.copy(op).results


@RULES("scf.for")
def _for(rw: _Normalizer, op: Operation) -> Replacement:
    loop = ForLoop.of(op, rw.operands(op))
    type, in_place = loop.lower.type, loop.is_plain
    # A step is positive, which the analysis assumes only of an index.
    if type != INDEX and not loop.is_unsigned and constant_of(loop.step) is None:
        loop = loop._replace(step=rw.arith("maxsi", loop.step, 1))

    def body(index: Value, *carried: Value) -> list[Value]:
        index = index if type == INDEX else rw.value("arith.index_cast", [index], type)
        index = index if in_place else rw.arith("addi", loop.lower, rw.arith("muli", index, loop.step))
        return rw.inline(op.body, [index, *carried])

    bounds = (to_index(rw, loop.lower), to_index(rw, loop.upper)) if in_place else (rw.constant(0), _trips(rw, loop))
    marks = {key: value for key, value in op.attributes.items() if key != "unsignedCmp"}
    return rw.for_(*bounds, rw.constant(1), loop.initial, body, marks)


def _trips(rw: _Normalizer, loop: ForLoop) -> Value:
    """The number of iterations, as an index."""
    lower, upper, step = (Term(rw, value) for value in (loop.lower, loop.upper, loop.step))
    if None not in (lower.constant, upper.constant, step.constant) and step.constant > 0:
        first, end = (n.constant % 2**n.width if loop.is_unsigned else n.constant for n in (lower, upper))
        if end - first > MAX_INDEX * step.constant:
            raise SpvbinError("this loop has more iterations than an index can count; write it as a nest of two")
    if loop.is_unsigned and step.scalar == INDEX:  # It may pass the sign bit, which the analysis takes no index to do.
        lower, upper = lower.to(I32), upper.to(I32)
    # Unsigned, the distance between the bounds is right however far apart they are.
    span = upper.arith("maxui" if loop.is_unsigned else "maxsi", lower) - lower
    return span.to(step.scalar).arith("ceildivui", step).to(INDEX, signed=step.width > 32).value


def _lift_invariants(top: Block) -> None:
    """Works in place."""
    visible = set(top.arguments)
    operations: list[Operation] = []

    def lift_from(holder: Operation) -> None:
        for block in holder.blocks:
            kept = []
            for op in block.operations:
                wanted = all(result.type in _INTEGERS or isinstance(result.type, MemRefType) for result in op.results)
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

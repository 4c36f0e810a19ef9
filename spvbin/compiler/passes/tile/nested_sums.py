"""Makes one sum of a sum of sums, so that all its loops can be the steps of one contraction.

    scf.for %tap iter_args(%total = %start) {               scf.for %tap iter_args(%total = %start + 0.0) {
      %part = scf.for %k iter_args(%s = 0.0) { ... }   ->     %part = scf.for %k iter_args(%s = %total) { ... }
      scf.yield %total + %part                                scf.yield %part
    }                                                       }

Both sums must be free to have any order, and no loop may be empty.
"""

from __future__ import annotations

from spvbin.compiler.ir.accessors import ForLoop, allows
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.emitter import Emitter, constant_of
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.passes.tile.band import holder_of


def join_nested_sums(body: Block) -> Block | None:
    """None if it has no such sum."""
    if not any(map(_find_parts, body.operations)):
        return None
    body = Rewriter(holder_of(body)).run().body
    emit = Emitter(body.terminator.location, Block(body.arguments))
    for op in body.operations:
        if found := _find_parts(op):
            outer, inner = found
            op.operands[-1] = emit.arith("addf", op.operands[-1], inner.operands[-1])  # That settles a zero's sign.
            inner.operands[-1], outer.terminator.operands = outer.arguments[-1], [inner.result]
        emit.append(op)
    return emit.block


def _find_parts(loop: Operation) -> tuple[Block, Operation] | None:
    """The body in this nest that adds up the parts, and the loop that makes each."""
    if not (addend := _addend(loop)):
        return None
    outer, part = addend
    inner = part.made_by("scf.for")
    if not inner or inner not in outer.operations or not _addend(inner) or _uses(outer, part) > 1:
        return None
    return (outer, inner) if constant_of(ForLoop.of(inner).initial[0]) == 0 else None


def _addend(loop: Operation) -> tuple[Block, Value] | None:
    """What a nest adds, in any order, to the one value that it carries, and the body that does so."""
    if loop.name != "scf.for" or len(loop.results) != 1 or _uses(loop.body, total := loop.body.arguments[-1]) != 1:
        return None
    update = loop.body.terminator.operands[0].definition
    if not update or total not in update.operands or _uses(loop.body, update.results[0]) != 1:
        return None
    if update.name == "arith.addf" and allows(update, "reassoc"):
        return loop.body, update.right if update.left is total else update.left
    return _addend(update)


def _uses(block: Block, value: Value) -> int:
    return sum(op.operands.count(value) for op in block.walk())

"""Vectors carried through control flow: each becomes its native pieces."""

from __future__ import annotations

from spvbin.compiler.ir.core import Operation
from spvbin.compiler.passes.vectors.lanes import Lanes, piece_types
from spvbin.compiler.passes.vectors.unroller import RULES, Unroller


@RULES("scf.for", "scf.while", "scf.if", "scf.index_switch", "scf.condition", "scf.yield")
def unroll_carried(u: Unroller, op: Operation) -> list[Lanes]:
    operands = u.unrolled(op.operands)
    regions = [[u.copy_block(block) for block in region] for region in op.regions]
    types = [type for result in op.results for type in piece_types(result.type)]
    return u.regroup(op.results, u.op(op.name, operands, types, regions, **op.attributes).results)

"""Reads a constant table whose elements are all the same as a constant, so that a module need not hold the table.

%zeros = memref.get_global @zeros : memref<4096x4096xf32>
%v = memref.load %zeros[%i, %j]                              ->    %v = arith.constant 0.0
"""

from __future__ import annotations

from spvbin.abi.types import scalar_of
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.discovery import Symbols
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.rewriter import Replacement, Rewriter


def fold_splat_tables(function: Operation, symbols: Symbols) -> Operation:
    tables = {op.result: symbols[op["name"]] for op in function.walk() if op.name == "memref.get_global"}
    initial = {memref: table.get("initial_value") for memref, table in tables.items() if table.get("constant")}
    splats = {memref: one.bits for memref, one in initial.items() if isinstance(one, Constant) and len(one.bits) == 1}
    if not splats:
        return function
    origins = Origins(function)

    def load(rw: Rewriter, op: Operation) -> Replacement:
        first, *others = origins.of(op.source)
        is_signless = not getattr(scalar_of(op.result.type), "sign", None)  # `arith` has no other constants.
        if others or first not in splats or not is_signless:
            return rw.copy(op).results
        return rw.value("arith.constant", [], op.result.type, value=Constant(op.result.type, splats[first]))

    return Rewriter(function, {"memref.load": load}).run()

"""Folds constants, merges common subexpressions, hoists what a loop does not change, and drops dead code.

scf.for %i {                                %a = arith.addi %n, 3
  %a = arith.addi (%n + 1), 2       ->      scf.for %i {
  use(%a, %n + 3)                             use(%a, %a)
}                                           }
"""

from spvbin.compiler.ir.core import Operation
from spvbin.compiler.passes.simplify.dead_code import drop_dead_code
from spvbin.compiler.passes.simplify.simplifier import Simplifier

__all__ = ["simplify"]


def simplify(function: Operation) -> Operation:
    simplified = Simplifier(function).run()
    drop_dead_code(simplified)
    return simplified

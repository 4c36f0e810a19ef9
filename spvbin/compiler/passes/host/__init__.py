"""Takes out of a function what is the host's business, so that the scheduler sees only loops and launches.

func.func @f(%x) -> memref<?xf32> {         func.func @f(%x, %y {spvbin.result}) {spvbin.assertions} {
  cf.assert %fits, "too short"
  %y = memref.alloc(%n)               ->      ...
  ...                                         return
  return %y                                 }
}
"""

from __future__ import annotations

from spvbin.compiler.ir.core import Operation
from spvbin.compiler.passes.host.assertions import lift_assertions
from spvbin.compiler.passes.host.launches import settle_launches
from spvbin.compiler.passes.host.results import results_to_arguments
from spvbin.compiler.passes.simplify import simplify


def prepare_host(function: Operation) -> Operation:
    names = {op.name for op in function.walk()}
    if "cf.assert" in names:
        function = lift_assertions(function)
    if function["function_type"].results:
        function = results_to_arguments(function)
    if "gpu.launch" in names:
        function = settle_launches(simplify(function))
    return function

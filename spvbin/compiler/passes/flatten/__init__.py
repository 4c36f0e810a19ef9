"""Removes memref views, leaving accesses to flat arrays and to images.

    %row = memref.subview %a[%i, 0] [1, 64] [1, 1]
    vector.load %row[8] : vector<4xf32>               ->    spvbin.load %a[%i * 16 + 2] : vector<4xf32>

Vulkan has no pointer arithmetic, so a view exists only while compiling, as expressions for its sizes and addresses.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from spvbin.compiler.ir.core import Operation
from spvbin.compiler.passes.flatten import accesses, atomics, carried, views
from spvbin.compiler.passes.flatten.flattener import RULES, Flattener

__all__ = ["RULES", "accesses", "atomics", "carried", "flatten_memrefs", "views"]


def flatten_memrefs(
    kernel: Operation, symbols: Mapping[str, Operation], capabilities: Collection[str], *, one_dispatch: bool = False
) -> Operation:
    """`capabilities` are those that the source says its target has, or else the device's."""
    return Flattener(kernel, symbols, capabilities, one_dispatch).run()

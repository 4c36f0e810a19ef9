"""Removes memref views, leaving accesses to flat arrays and to images.

Vulkan has no pointer arithmetic, so a view exists only while compiling, as expressions for its sizes and
addresses. What remains are these operations, in which `%memory` is a kernel argument or an allocation:

    spvbin.allocate {initial}              flat private or workgroup memory, as its result's type says
    spvbin.quantity %memory {parameter}    a buffer's dynamic offset, size, stride or symbol
    spvbin.image_size %memory              an image's width, height and depth
    spvbin.load %memory, %at... {invariant}
    spvbin.store %memory, %value, %at...
    spvbin.atomic %memory, %at..., %operands... {kind}

In an array `%at` is one index, counted in units of the accessed type. In an image it is x, y and z.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from spvbin.compiler.ir.core import Operation
from spvbin.compiler.passes.flatten import accesses, atomics, carried, views
from spvbin.compiler.passes.flatten.flattener import RULES, Flattener

__all__ = ["RULES", "accesses", "atomics", "carried", "flatten_memrefs", "views"]


def flatten_memrefs(kernel: Operation, symbols: Mapping[str, Operation], capabilities: Collection[str]) -> Operation:
    """`capabilities` are those that the source says its target has."""
    return Flattener(kernel, symbols, capabilities).run()

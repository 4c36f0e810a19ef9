"""Moves large constant tables to a buffer. As a kernel's own array, one is slow to compile and slow to index."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import NamedTuple

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import scalar_of, size_bytes
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.ir.attributes import WORD_FORMATS, Constant
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.private import BUFFER_UNIT_BYTES
from spvbin.compiler.passes.flatten.memories import laid_out, scalar_count
from spvbin.errors import located

_MAX_KEPT = 64
_MAX_KEPT_BY_ONE_DISPATCH = 1024
"""A function that needs nothing else of its host is worth a slower table, as it then stays one plain entry point."""


class ConstantsPlan(NamedTuple):
    starts: Mapping[str, int]
    """By the globals' names, in units of `BUFFER_UNIT_BYTES`."""
    data: bytes


def plan_constants(function: Operation, symbols: Mapping[str, Operation], *, is_plain: bool) -> ConstantsPlan:
    uses = [op for op in function.walk() if op.name == "memref.get_global"]
    written = Origins(function).written() if uses else set()
    changed = {op["name"] for op in uses if op.result in written}
    tables: dict[str, tuple[Constant, MemRefType, int]] = {}
    for op in uses:
        type, initial = op.result.typed(MemRefType), symbols[op["name"]].get("initial_value")
        if isinstance(initial, Constant) and op["name"] not in changed and type.space is not Space.WORKGROUP:
            with located(op.location):
                tables[op["name"]] = initial, type, scalar_count(type, [])
    if is_plain and sum(count for *_, count in tables.values()) <= _MAX_KEPT_BY_ONE_DISPATCH:
        return ConstantsPlan({}, b"")
    starts, data = {}, bytearray()
    for name, (initial, type, count) in tables.items():
        if count > _MAX_KEPT:
            starts[name] = len(data) // BUFFER_UNIT_BYTES
            code = WORD_FORMATS[8 * size_bytes(scalar_of(type.element))]
            data += struct.pack(f"<{count}{code}", *laid_out(initial, type, count))
            data += bytes(-len(data) % BUFFER_UNIT_BYTES)
    return ConstantsPlan(starts, bytes(data))

"""How a kernel accesses each of its memories, which decides how they are declared."""

from __future__ import annotations

from collections import defaultdict

from spvbin.abi.types import Type
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Operation, Value


class Usage:
    def __init__(self) -> None:
        self.types: dict[Type, Operation] = {}
        """Each type that is loaded or stored, with the first access of it."""
        self.atomic_types: dict[Type, Operation] = {}
        self.is_read = False
        self.is_written = False
        self.is_coherent = False
        """Whether an invocation may read what another wrote before a barrier."""


def survey(kernel: Operation) -> defaultdict[Value, Usage]:
    usages: defaultdict[Value, Usage] = defaultdict(Usage)
    has_barrier = False
    for op in kernel.walk():
        has_barrier |= op.name == "gpu.barrier"
        if op.name in ("spvbin.load", "spvbin.store", "spvbin.atomic"):
            memory, _, stored = MemoryAccess.of(op)
            usage, accessed = usages[memory], stored or op.result
            (usage.atomic_types if op.name == "spvbin.atomic" else usage.types).setdefault(accessed.type, op)
            usage.is_read |= op.name != "spvbin.store"
            usage.is_written |= op.name != "spvbin.load"
    for usage in usages.values():
        usage.is_coherent = has_barrier and usage.is_read and usage.is_written
    return usages

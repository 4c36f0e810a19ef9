"""How a kernel accesses each of its memories, which decides how they are declared."""

from __future__ import annotations

from collections import defaultdict

from spvbin.abi.types import Type
from spvbin.compiler.ir.accessors import MemoryAccess
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import LOOPS


class Usage:
    def __init__(self) -> None:
        self.types: dict[Type, Operation] = {}
        """Each type that is loaded or stored, with the first access of it."""
        self.atomic_types: dict[Type, Operation] = {}
        self.is_read = False
        self.is_written = False
        self.phases: set[int] = set()
        """For each access, how many barriers may have come before it."""

    @property
    def is_coherent(self) -> bool:
        """Whether a barrier orders a write of one invocation and an access of another."""
        return self.is_written and len(self.phases) > 1


def survey(kernel: Operation) -> defaultdict[Value, Usage]:
    usages: defaultdict[Value, Usage] = defaultdict(Usage)
    loops = (op for op in kernel.walk() if op.name in LOOPS and any(inner.name == "gpu.barrier" for inner in op.walk()))
    repeated = {inner for loop in loops for inner in loop.walk()}
    phase = 0
    for op in kernel.walk():
        phase += op.name == "gpu.barrier"
        if op.name in ("spvbin.load", "spvbin.store", "spvbin.atomic"):
            memory, _, stored = MemoryAccess.of(op)
            usage, accessed = usages[memory], stored or op.result
            (usage.atomic_types if op.name == "spvbin.atomic" else usage.types).setdefault(accessed.type, op)
            usage.is_read |= op.name != "spvbin.store"
            usage.is_written |= op.name != "spvbin.load"
            usage.phases |= {phase, phase + (op in repeated)}
    return usages

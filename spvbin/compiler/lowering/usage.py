"""How a kernel accesses each of its memories, which decides how they are declared."""

from __future__ import annotations

from collections import defaultdict

from spvbin.abi.types import Type, VectorType
from spvbin.compiler.ir.accessors import MemoryAccess, accessed_memref
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import LOOPS, READS, WRITES
from spvbin.compiler.ir.private import WORKGROUP_ONLY
from spvbin.compiler.ir.spirv_types import CooperativeMatrixType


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
    loops = (op for op in kernel.walk() if op.name in LOOPS and any(map(_orders_buffers, op.walk())))
    repeated = {inner for loop in loops for inner in loop.walk()}
    phase = 0
    for op in kernel.walk():
        phase += _orders_buffers(op)
        if memory := accessed_memref(op):
            usage = usages[memory]
            (usage.atomic_types if op.name == "spvbin.atomic" else usage.types).setdefault(accessed_type(op), op)
            usage.is_read |= op.name not in WRITES
            usage.is_written |= op.name not in READS
            usage.phases |= {phase, phase + (op in repeated)}
    return usages


def accessed_type(op: Operation) -> Type:
    """What the index of an access counts."""
    type = (MemoryAccess.of(op).stored or op.result).type
    return VectorType((4,), type.element) if isinstance(type, CooperativeMatrixType) else type


def _orders_buffers(op: Operation) -> bool:
    return op.name == "gpu.barrier" and WORKGROUP_ONLY not in op.attributes

"""The parts of loops and of memory accesses, by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from spvbin.abi.memref import MemRefType, Parameter
from spvbin.abi.types import INDEX, scalar_of
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.effects import ATOMICS, READS, WRITES
from spvbin.compiler.ir.emitter import Emitter, constant_of


class ForLoop(NamedTuple):
    """An `scf.for`."""

    counter: Value
    lower: Value
    upper: Value
    step: Value
    is_unsigned: bool = False
    initial: Sequence[Value] = ()
    carried: Sequence[Value] = ()
    """The arguments of the body that start as `initial`."""

    @staticmethod
    def of(op: Operation, operands: Sequence[Value] = (), arguments: Sequence[Value] = ()) -> ForLoop:
        """A pass that is copying `op` gives the copy's operands and the arguments of its body."""
        (lower, upper, step, *initial), (counter, *carried) = operands or op.operands, arguments or op.body.arguments
        return ForLoop(counter, lower, upper, step, bool(op.get("unsignedCmp")), initial, carried)

    @property
    def is_plain(self) -> bool:
        """Whether it steps by one over signed numbers that fit an `index`."""
        return constant_of(self.step) == 1 and not self.is_unsigned and scalar_of(self.step.type).width <= 32


def trip_count(op: Operation) -> int | None:
    """How often a loop that steps by one runs, if it is an `scf.for` with constant bounds."""
    if op.name != "scf.for":
        return None
    loop = ForLoop.of(op)
    lower, upper = constant_of(loop.lower), constant_of(loop.upper)
    return None if lower is None or upper is None else max(upper - lower, 0)


class GpuLaunch(NamedTuple):
    """A `gpu.launch` with no tokens and no clusters. Its body takes the block's and thread's ids, and then these."""

    grid: Sequence[Value]
    block_size: Sequence[Value]

    @staticmethod
    def of(op: Operation) -> GpuLaunch:
        return GpuLaunch(op.operands[:3], op.operands[3:])

    def emit(self, emit: Emitter, body: Callable[..., None], **attributes: Any) -> Operation:
        operands = [[], *([size] for size in (*self.grid, *self.block_size)), [], [], [], []]
        region = emit.region([INDEX] * 12, body, "gpu.terminator")
        return emit.grouped("gpu.launch", operands, [], [region], **attributes)


class MemoryAccess(NamedTuple):
    """A load, store, transfer or atomic update."""

    memref: Value
    indices: Sequence[Value]
    stored: Value | None
    """What a store or an update puts there, if that is the operand before the memref."""

    @staticmethod
    def of(op: Operation, operands: Sequence[Value] = ()) -> MemoryAccess:
        """A pass that is copying `op` gives the copy's operands."""
        operands = operands or op.operands
        at, type = next((at, v.type) for at, v in enumerate(operands) if isinstance(v.type, MemRefType))
        return MemoryAccess(operands[at], operands[at + 1 : at + 1 + type.rank], operands[0] if at else None)


def sides_of(chosen: Value) -> Sequence[Value]:
    """What each side gives, for a result of a branch, a selection, a minimum or a maximum."""
    op = chosen.definition
    assert op
    return [block.terminator.operands[op.results.index(chosen)] for block in op.blocks] or op.operands[-2:]


def allows(op: Operation, flag: str) -> bool:
    """Whether `op` has this `fastmath` flag."""
    return flag in op.get("fastmath", ())


def accessed_memref(op: Operation) -> Value | None:
    return MemoryAccess.of(op).memref if op.name in READS or op.name in WRITES or op.name in ATOMICS else None


def parameters_of(allocation: Operation) -> list[Value]:
    """Its operands, in the order of its type's parameters. MLIR lists the sizes first, even before a dynamic offset."""
    parameters = allocation.result.typed(MemRefType).parameters
    given = dict(zip(sorted(parameters, key=lambda one: one.kind != "size"), allocation.operands, strict=True))
    return [given[parameter] for parameter in parameters]


def parameter_of(op: Operation) -> Parameter | None:
    """The number of a buffer that `op` gives, if it is a `spvbin.quantity`."""
    return Parameter(op["kind"], op["position"]) if op.name == "spvbin.quantity" else None

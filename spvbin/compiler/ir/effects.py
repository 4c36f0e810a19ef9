"""What the operations that `expand-affine` leaves do besides giving results, and how values pass through them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of


def _named(dialect: str, names: str) -> frozenset[str]:
    return frozenset(f"{dialect}.{name}" for name in names.split())


VIEWS = _named(
    "memref",
    "subview cast reinterpret_cast expand_shape collapse_shape transpose extract_strided_metadata "
    "memory_space_cast assume_alignment reshape",
) | {"vector.type_cast"}
"""Their first result is the memory of their first operand."""

READS = (
    _named("memref", "load")
    | _named("vector", "load maskedload expandload gather transfer_read")
    | _named("spvbin", "load load_lanes matrix_load")
)
WRITES = (
    _named("memref", "store")
    | _named("vector", "store maskedstore compressstore scatter transfer_write")
    | _named("spvbin", "store store_lanes matrix_store")
)
ATOMICS = _named("memref", "atomic_rmw generic_atomic_rmw") | _named("spvbin", "atomic")
ALLOCATIONS = _named("memref", "alloc alloca") | _named("spvbin", "allocate")
LOOPS = _named("scf", "for while")
BRANCHES = _named("scf", "if index_switch")
BRANCHES_AND_LOOPS = BRANCHES | LOOPS
INVOCATION_IDS = _named(
    "gpu", "thread_id block_id global_id block_dim grid_dim lane_id subgroup_id num_subgroups subgroup_size"
)

_PURE = (
    VIEWS
    | INVOCATION_IDS
    | _named("memref", "dim rank get_global")
    | _named("spvbin", "quantity image_size bitcast")
    | _named("builtin", "unrealized_conversion_cast")
)
_PURE_DIALECTS = ("arith.", "math.", "ub.", "vector.")
_IMPURE = READS | WRITES | _named("vector", "print yield mask")
_DIVISIONS = _named("arith", "divsi divui remsi remui floordivsi ceildivsi ceildivui")


def is_pure(op: Operation) -> bool:
    """Whether its results depend on its operands alone, so that two alike are one."""
    if op.name.startswith(_PURE_DIALECTS):
        return op.name not in _IMPURE
    return op.name in _PURE or "invariant" in op.attributes


def is_speculatable(op: Operation) -> bool:
    """Whether it may also run where the program would not have run it."""
    if op.name in _DIVISIONS:
        return (constant_of(op.right) or 0) > 0
    if op.name in ("vector.extract", "vector.insert"):
        return None not in op["static_position"]
    return is_pure(op) and op.name not in READS


class Flow(NamedTuple):
    """One value that a branch yields or a loop carries."""

    sources: list[tuple[Operation, int]]
    """The operands, by operation and position, that supply it."""
    targets: list[Value]
    """The block arguments and results that receive it."""


def flows(op: Operation) -> Iterator[Flow]:
    if op.name in BRANCHES:
        for at, result in enumerate(op.results):
            yield Flow([(block.terminator, at) for block in op.blocks], [result])
    elif op.name == "scf.for":
        first = len(op.operands) - len(op.results)
        for at, result in enumerate(op.results):
            yield Flow([(op, first + at), (op.body.terminator, at)], [op.body.arguments[1 + at], result])
    elif op.name == "scf.while":
        before, after = op.blocks
        for at, argument in enumerate(before.arguments):
            yield Flow([(op, at), (after.terminator, at)], [argument])
        for at, result in enumerate(op.results):
            yield Flow([(before.terminator, 1 + at)], [after.arguments[at], result])

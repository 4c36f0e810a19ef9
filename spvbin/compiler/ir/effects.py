"""What operations do besides giving results, and how values pass through control flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from spvbin.abi.memref import MemRefType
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
    | _named("affine", "load vector_load")
    | _named("vector", "load maskedload expandload gather transfer_read")
    | _named("spvbin", "load load_lanes")
)
WRITES = (
    _named("memref", "store")
    | _named("affine", "store vector_store")
    | _named("vector", "store maskedstore compressstore scatter transfer_write")
    | _named("spvbin", "store store_lanes")
)
ATOMICS = _named("memref", "atomic_rmw generic_atomic_rmw") | _named("spvbin", "atomic")
ALLOCATIONS = _named("memref", "alloc alloca") | _named("spvbin", "allocate")
LOOPS = _named("scf", "for while parallel forall") | _named("affine", "for parallel")
INVOCATION_IDS = _named(
    "gpu", "thread_id block_id global_id block_dim grid_dim lane_id subgroup_id num_subgroups subgroup_size"
)

_PURE = (
    VIEWS
    | INVOCATION_IDS
    | _named("memref", "dim rank get_global")
    | _named("affine", "apply min max linearize_index delinearize_index")
    | _named("spvbin", "quantity image_size bitcast")
    | _named("builtin", "unrealized_conversion_cast")
)
_PURE_DIALECTS = ("arith.", "math.", "index.", "ub.", "vector.")
_IMPURE = READS | WRITES | _named("vector", "print yield mask")
_DIVISIONS = _named("arith", "divsi divui remsi remui floordivsi ceildivsi ceildivui") | _named(
    "index", "divs divu rems remu floordivs ceildivs ceildivu"
)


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


def memref_written_by(op: Operation) -> Value | None:
    if op.name == "memref.copy":
        return op.operands[-1]
    if op.name in WRITES or op.name in ATOMICS:
        return next((operand for operand in op.operands if isinstance(operand.type, MemRefType)), None)
    return None


class Flow(NamedTuple):
    """One value that a branch yields or a loop carries."""

    sources: list[tuple[Operation, int]]
    """The operands, by operation and position, that supply it."""
    targets: list[Value]
    """The block arguments and results that receive it."""


def flows(op: Operation) -> Iterator[Flow]:
    if op.name in ("scf.if", "affine.if", "scf.index_switch"):
        for at, result in enumerate(op.results):
            yield Flow([(block.terminator, at) for block in op.blocks], [result])
    elif op.name in ("scf.for", "affine.for"):
        first = len(op.operands) - len(op.results)
        for at, result in enumerate(op.results):
            yield Flow([(op, first + at), (op.body.terminator, at)], [op.body.arguments[1 + at], result])
    elif op.name == "scf.while":
        before, after = op.blocks
        for at, argument in enumerate(before.arguments):
            yield Flow([(op, at), (after.terminator, at)], [argument])
        for at, result in enumerate(op.results):
            yield Flow([(before.terminator, 1 + at)], [after.arguments[at], result])


class Origins:
    """For each memref of a function, the arguments, allocations and globals whose memory it may be."""

    def __init__(self, function: Operation) -> None:
        self._function = function
        self._parents: defaultdict[Value, list[Value]] = defaultdict(list)
        self._only_parent: dict[Value, Value] = {}
        for op in function.walk():
            if op.name in VIEWS:
                self._only_parent[op.results[0]] = self._only_parent.get(op.source, op.source)
            elif op.name == "arith.select":
                self._parents[op.result] += op.operands[1:]
            for sources, targets in flows(op) if op.regions else ():
                for target in targets:
                    self._parents[target] += [source.operands[at] for source, at in sources]

    def of(self, *memrefs: Value) -> list[Value]:
        seen: dict[Value, None] = {}
        pending = list(memrefs)
        while pending:
            value = pending.pop()
            if (value := self._only_parent.get(value, value)) not in seen:
                seen[value] = None
                pending += self._parents.get(value, [])
        return sorted((value for value in seen if value not in self._parents), key=lambda value: value.key)

    def written(self) -> set[Value]:
        """The origins that the function may write."""
        return set(self.of(*filter(None, map(memref_written_by, self._function.walk()))))

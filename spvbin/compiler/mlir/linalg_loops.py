"""The loops that each structured linalg operation stands for: its indexing maps and iterator types.

A named operation's `definition` in spec/mlir.linalg.json gives them, with its strides and then its dilations as the
maps' symbols. One that has no maps there is elementwise, or has them in an attribute.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import dim
from spvbin.abi.types import Type
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.structured import shape_of
from spvbin.compiler.mlir.signatures import counted, dialect
from spvbin.errors import SpvbinError

STRUCTURED = frozenset(name for name, row in dialect("linalg").rows.items() if "regions" in row)
"""`linalg.generic`, and the operations that are short for one."""


class LoopNest(NamedTuple):
    maps: tuple[AffineMap, ...]
    """For each operand, the element that an iteration uses."""
    iterators: tuple[str, ...]


def rank_of(type: Type) -> int:
    return len(shape_of(type))


def split_operands(op: Operation) -> tuple[list[Value], list[Value]]:
    """The inputs and the outputs."""
    count = op.segments[0] if op.segments else len(op.operands) // 2 if op.name == "linalg.reduce" else -1
    return op.operands[:count], op.operands[count:]


def _projection(rank: int, axes: Iterable[int]) -> AffineMap:
    return AffineMap(rank, 0, tuple(map(dim, axes)))


def loop_nest(op: Operation) -> LoopNest:
    return _SPECIAL.get(op.name, _named)(op)


def _named(op: Operation) -> LoopNest:
    definition = dialect("linalg").rows[op.name].get("definition", {})
    if "maps" not in definition:
        rank = rank_of(op.operands[-1].type)
        maps = tuple(_projection(rank, range(rank) if rank_of(operand.type) else ()) for operand in op.operands)
        return LoopNest(op.get("indexing_maps", maps), ("parallel",) * rank)
    maps = tuple(map(AffineMap.parse, definition["maps"]))
    if rank := maps[0].symbol_count // 2:
        dims, steps = list(map(dim, range(maps[0].dim_count))), _window_steps(op, rank)
        maps = tuple(AffineMap(len(dims), 0, each.substitute(dims, steps)) for each in maps)
    iterators = tuple("parallel" if letter == "p" else "reduction" for letter in definition["iterators"])
    return LoopNest(op.get("indexing_maps", maps), iterators)


def _window_steps(op: Operation, rank: int) -> list[int]:
    steps: list[int] = []
    for name in ("strides", "dilations"):
        if len(numbers := op.get(name, (1,) * rank)) != rank:
            raise SpvbinError(f"'{name}' needs {counted(rank, 'number')}, but has {len(numbers)}")
        steps += numbers
    return steps


def _contract(op: Operation) -> LoopNest:
    if not (maps := op["indexing_maps"]):
        return LoopNest((), ())
    kept = maps[-1].projection
    return LoopNest(maps, tuple("parallel" if loop in kept else "reduction" for loop in range(maps[-1].dim_count)))


def _others(dimensions: Sequence[int], rank: int) -> AffineMap:
    """The map that leaves these dimensions out."""
    if len(set(dimensions)) != len(dimensions) or not set(dimensions) <= set(range(rank)):
        raise SpvbinError(f"dimensions = {list(dimensions)} must be distinct axes of an operand of rank {rank}")
    return _projection(rank, (axis for axis in range(rank) if axis not in dimensions))


def reduction_nest(rank: int, dimensions: Sequence[int], count: int = 1) -> LoopNest:
    """The loops that reduce `count` inputs along these dimensions, each into an output."""
    maps = (AffineMap.identity(rank),) * count + (_others(dimensions, rank),) * count
    return LoopNest(maps, tuple("reduction" if axis in dimensions else "parallel" for axis in range(rank)))


def _broadcast(op: Operation) -> LoopNest:
    rank = rank_of(op.operands[-1].type)
    return LoopNest((_others(op["dimensions"], rank), AffineMap.identity(rank)), ("parallel",) * rank)


def _transpose(op: Operation) -> LoopNest:
    if None in (order := op["permutation"]):
        raise SpvbinError("'permutation' cannot be dynamic")
    maps = AffineMap.from_permutation(order).inverse(), AffineMap.identity(len(order))
    return LoopNest(maps, ("parallel",) * len(order))


_SPECIAL: dict[str, Callable[[Operation], LoopNest]] = {
    "linalg.broadcast": _broadcast,
    "linalg.contract": _contract,
    "linalg.generic": lambda op: LoopNest(op["indexing_maps"], op["iterator_types"]),
    "linalg.reduce": lambda op: reduction_nest(rank_of(op.source.type), op["dimensions"], len(op.operands) // 2),
    "linalg.transpose": _transpose,
}

"""Where an operation stands. The IR has no parent links, so a pass that needs them walks with paths."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from spvbin.compiler.ir.core import Block, Operation

Path = tuple[tuple[Block, Operation], ...]
"""Leads to an operation: at each level, the block and the operation in it."""


def paths(
    block: Block, enters: Callable[[Operation], bool] = lambda _: True, outer: Path = ()
) -> Iterator[tuple[Operation, Path]]:
    """Each operation in order, with its path. It looks inside those that it `enters`."""
    for op in block.operations:
        yield op, (path := (*outer, (block, op)))
        for inner in op.blocks if enters(op) else ():
            yield from paths(inner, enters, path)

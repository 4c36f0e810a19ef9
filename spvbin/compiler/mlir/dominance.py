"""Which blocks of a region lie on every path to which others."""

from __future__ import annotations

from spvbin.compiler.ir.core import Block, Region


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """For each block that can be reached, those that it immediately dominates. After Cooper, Harvey and Kennedy."""
    order = _postorder(region[0])
    rank = {block: position for position, block in enumerate(order)}
    predecessors: list[list[int]] = [[] for _ in order]
    for block in reversed(order):
        for successor in _successors(block):
            predecessors[rank[successor]].append(rank[block])

    entry = len(order) - 1
    dominator, changed = {entry: entry}, True
    while changed:
        changed = False
        for position in reversed(range(entry)):
            common, *others = (other for other in reversed(predecessors[position]) if other in dominator)
            for other in others:
                while other != common:
                    other, common = (dominator[other], common) if other < common else (other, dominator[common])
            changed |= dominator.get(position) != common
            dominator[position] = common

    children: dict[Block, list[Block]] = {block: [] for block in order}
    for position in reversed(range(entry)):
        children[order[dominator[position]]].append(order[position])
    return children


def _successors(block: Block) -> list[Block]:
    return list(block.terminator.successors) if block.operations else []


def _postorder(entry: Block) -> list[Block]:
    order, seen, path = [], {entry}, [(entry, iter(_successors(entry)))]
    while path:
        if (block := next((block for block in path[-1][1] if block not in seen), None)) is None:
            order.append(path.pop()[0])
        else:
            seen.add(block)
            path.append((block, iter(_successors(block))))
    return order

"""The order and depth in which spirv-dis shows a function's blocks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spvbin.assembly.batches import Batch
from spvbin.module.functions import MERGES, label_operands

# SPIR-V's own limit is 1023 constructs, each two levels deep. Without one, text could grow as depth squared.
MAX_LEVEL = 2048


class NestedBlock(NamedTuple):
    starts: list[int]  # Of its instructions.
    level: int


class _Exits(NamedTuple):
    """The labels to which a block leads, in the order of their display."""

    branches: list[int]
    branch_depth: int
    continue_target: list[int]
    merge: list[int]


def arrange(blocks: Sequence[list[int]], batch_at: Mapping[int, Batch], *, reorder: bool) -> list[NestedBlock]:
    """Give each block its level, and with `reorder` sort them in reverse postorder, the unreachable ones last."""
    by_label = {batch_at[label].words[label + 1]: index for index, (label, *_) in enumerate(blocks)}
    levels, visited, postorder = {0: 0}, set(), []
    stack = [(0, False)] if blocks else []
    while stack:
        index, finished = stack.pop()
        if finished:
            postorder.append(index)
        elif index not in visited:
            visited.add(index)
            exits = _exits(blocks[index], batch_at)
            for labels, depth in (exits.merge, 0), (exits.continue_target, 1), (exits.branches, exits.branch_depth):
                for label in labels:
                    levels.setdefault(by_label.get(label, 0), min(levels[index] + depth, MAX_LEVEL))
            stack.append((index, True))
            stack += [(by_label.get(label, 0), False) for label in exits.branches + exits.continue_target + exits.merge]
    unreachable = [index for index in range(len(blocks)) if index not in visited]
    order = postorder[::-1] + unreachable if reorder else range(len(blocks))
    return [NestedBlock(blocks[index], levels.get(index, 0)) for index in order]


def _exits(starts: list[int], batch_at: Mapping[int, Batch]) -> _Exits:
    def ids(start: int) -> list[int]:
        batch = batch_at[start]
        return [batch.words[start + field.start] for field in batch.fields if field.step.shape == "id"]

    merged = ids(starts[-2]) if len(starts) > 2 and batch_at[starts[-2]].opname in MERGES else []
    terminator = batch_at[starts[-1]].opname
    branch_depth = 0 if terminator == "OpBranch" and not merged else 2
    return _Exits(label_operands(terminator, ids(starts[-1])), branch_depth, merged[1:2], merged[:1])

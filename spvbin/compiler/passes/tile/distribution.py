"""Distributes numbered tasks among invocations, so that each is done exactly once on any grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod
from typing import NamedTuple

from spvbin.abi.kernel import MAX_GROUPS
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.emitter import Emitter

Side = tuple[Value, Callable[[Value], Value]]
"""How many points a box has along an axis, read as unsigned, and how to find the one with a given number."""


class Workers(NamedTuple):
    """The invocations along one dimension: this one's number, and how many there are."""

    number: Value
    total: Value


def local_workers(emit: Emitter, size: Sequence[int], rank: int) -> list[Workers]:
    """A workgroup seen as having `rank` dimensions. Those that it has beyond them lengthen the first."""
    numbers, counts = [_id(emit, "thread_id", axis) for axis in range(3)], list(size)
    for axis in range(rank, 3):
        numbers[0] = emit.arith("addi", numbers[0], emit.arith("muli", numbers[axis], counts[0]))
        counts[0] *= counts[axis]
    return [Workers(numbers[axis], emit.constant(counts[axis])) for axis in range(rank)]


def grid_workers(emit: Emitter, size: Sequence[int], rank: int) -> tuple[list[Workers], Value]:
    """The grid seen as having `rank` dimensions, and whether this invocation is part of it."""
    workers, tests = [], [is_first_group(emit, range(rank, 3))]
    for axis, local in enumerate(local_workers(emit, size, rank)):
        # With the groups capped, the count cannot overflow.
        group, groups = _id(emit, "block_id", axis), emit.arith("minui", _id(emit, "grid_dim", axis), MAX_GROUPS)
        tests.append(emit.cmpi("ult", group, groups))
        number = emit.arith("addi", emit.arith("muli", group, local.total), local.number)
        workers.append(Workers(number, emit.arith("muli", groups, local.total)))
    return workers, emit.all_of(tests)


def group_workers(emit: Emitter) -> list[Workers]:
    """The workgroups along each dimension."""
    return [Workers(_id(emit, "block_id", axis), _id(emit, "grid_dim", axis)) for axis in range(3)]


def in_one_line(emit: Emitter, workers: Sequence[Workers]) -> tuple[Workers, Value]:
    """As many of the workers as can be numbered along one dimension, and whether this one is among them."""
    (number, total), tests = workers[0], []
    for row, rows in workers[1:]:
        rows = emit.arith("minui", rows, emit.arith("divui", emit.constant(2**30), total))
        tests.append(emit.cmpi("ult", row, rows))
        number, total = emit.arith("addi", number, emit.arith("muli", row, total)), emit.arith("muli", total, rows)
    return Workers(number, total), emit.all_of(tests)


def is_first_group(emit: Emitter, axes: Sequence[int] = range(3)) -> Value:
    return emit.all_of([emit.cmpi("eq", _id(emit, "block_id", axis), 0) for axis in axes])


def distribute(
    emit: Emitter,
    sides: Sequence[Side],
    dimensions: Sequence[Sequence[int]],
    workers: Sequence[Workers],
    task: Callable[[Sequence[Value]], object],
) -> None:
    """Run `task` for each point of a box.

    `dimensions` lists, for each of `workers`, the axes that share them, fastest first. They are shared by dividing the
    workers and not by multiplying the counts, which could overflow. Constant counts spare that slow division.
    """
    shares: dict[tuple[int, ...], Workers] = {}
    counts, tests = [count for count, _ in sides], []
    for axes, (number, count) in zip(dimensions, workers, strict=True):
        pending = tuple(axes)
        while len(pending) > 1 and not _are_small_constants([counts[axis] for axis in pending]):
            width = emit.arith("maxui", emit.arith("minui", counts[pending[0]], count), 1)
            row, rows = emit.arith("divui", number, width), emit.arith("divui", count, width)
            shares[pending[:1]] = Workers(emit.arith("subi", number, emit.arith("muli", row, width)), width)
            number, count, pending = row, rows, pending[1:]
            tests.append(emit.cmpi("ult", number, count))
        shares[pending] = Workers(number, count)

    def nest(pending: list[tuple[int, ...]], point: dict[int, Value]) -> None:
        if not pending:
            task([find(point[axis]) for axis, (_, find) in enumerate(sides)])
            return
        *inner, axes = pending

        def round(number: Value) -> None:
            digits = {}
            for axis in axes[:-1]:
                digits[axis], number = (emit.arith(name, number, counts[axis]) for name in ("remui", "divui"))
            nest(inner, point | digits | {axes[-1]: number})

        total = reduce(partial(emit.arith, "muli"), (counts[axis] for axis in axes))
        emit.for_(shares[axes].number, total, shares[axes].total, [], round, {"unsignedCmp": True})

    emit.if_(emit.all_of(tests), lambda: nest(list(shares), {}))


def _are_small_constants(counts: Sequence[Value]) -> bool:
    spans = [*map(Facts().interval, counts)]
    return all(0 < low == high for low, high in spans) and prod(span.high for span in spans) <= 2**30


def _id(emit: Emitter, name: str, axis: int) -> Value:
    return emit.value(f"gpu.{name}", [], INDEX, dimension="xyz"[axis])

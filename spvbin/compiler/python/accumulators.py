"""Marks with `reassoc` the updates of each float that a loop only adds to, or only multiplies.

    for j in range(n):                %new = arith.addf %total, %x fastmath<reassoc>
        total += x[j]         ->

The accumulator is a variable, an array's element, or a whole array. One that the loop also
reads, as a prefix sum or a compensated sum is, keeps its order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import FloatType
from spvbin.compiler.analysis.origins import Origins
from spvbin.compiler.ir.accessors import ForLoop, MemoryAccess
from spvbin.compiler.ir.attributes import REASSOC
from spvbin.compiler.ir.core import Operation, Value, defined_in
from spvbin.compiler.ir.effects import VIEWS, flows
from spvbin.compiler.ir.structured import GenericOp

_KINDS = {"arith.addf": "sum", "arith.subf": "sum", "arith.mulf": "product"}


def mark_accumulators(function: Operation) -> None:
    """Works in place."""
    uses, origins = _Uses(function), Origins(function)
    for loop in (op for op in function.walk() if op.name == "scf.for"):
        carried = (update for total in ForLoop.of(loop).carried for update in uses.updates(loop, total))
        for update in [*carried, *_element_updates(loop, uses), *_array_updates(loop, origins)]:
            update.attributes["fastmath"] = REASSOC


class _Uses:
    def __init__(self, function: Operation) -> None:
        self.of: defaultdict[Value, list[tuple[Operation, int]]] = defaultdict(list)
        for op in function.walk():
            for at, operand in enumerate(op.operands):
                self.of[operand].append((op, at))
        every_flow = (flow for op in function.walk() if op.regions for flow in flows(op))
        self._flows = {source: flow for flow in every_flow for source in flow.sources}

    def updates(self, loop: Operation, total: Value) -> list[Operation]:
        """What accumulates into a value that the loop carries, unless something else sets it or looks at it."""
        if not isinstance(total.type, FloatType):
            return []
        totals, updates, joined = [total], [], []
        for value in totals:  # It grows meanwhile.
            for op, at in self.of[value]:
                if _accumulates(op, at):
                    updates.append(op)
                    following = op.results
                elif op.name == "arith.select":
                    joined += op.operands[1:]
                    following = op.results
                elif (flow := self._flows.get((op, at))) and (op is not loop.body.terminator or total in flow.targets):
                    joined += [source.operands[place] for source, place in flow.sources if source is not loop]
                    following = [target for target in flow.targets if target.definition is not loop]
                else:
                    return []
                totals += [each for each in following if each not in totals]
        is_closed = joined and set(joined) <= set(totals) and len(set(updates)) == len(updates)
        return updates if is_closed and _are_of_one_kind(updates) else []

    def chain(self, load: Operation) -> list[Operation]:
        """The updates through which alone an element goes back to where it was loaded from."""
        updates: list[Operation] = []
        value = load.result
        while len(self.of[value]) == 1:
            ((op, at),) = self.of[value]
            if not _accumulates(op, at):
                is_put_back = op.name == "memref.store" and op.operands[1:] == load.operands
                return updates if is_put_back and _are_of_one_kind(updates) else []
            updates.append(op)
            value = op.result
        return []


def _accumulates(op: Operation, operand: int) -> bool:
    return op.name in _KINDS and (op.name, operand) != ("arith.subf", 1)


def _are_of_one_kind(updates: Sequence[Operation]) -> bool:
    return len({_KINDS[op.name] for op in updates}) == 1


def _element_updates(loop: Operation, uses: _Uses) -> Iterator[Operation]:
    """Those of the elements that several of the loop's rounds may share, and that it reads for nothing else."""
    chains = {op: uses.chain(op) for op in loop.walk() if op.name == "memref.load"}
    read = {tuple(load.operands) for load, chain in chains.items() if not chain}
    for load, chain in chains.items():
        if tuple(load.operands) not in read and ForLoop.of(loop).counter not in MemoryAccess.of(load).indices:
            yield from chain


def _array_updates(loop: Operation, origins: Origins) -> Iterator[Operation]:
    """Those like `total += a[i]` or `totals[k] += a[i]`, where the loop does nothing else with that array."""
    counter, local = ForLoop.of(loop).counter, defined_in([loop])
    updates: defaultdict[Value, list[Operation]] = defaultdict(list)
    others: list[Value] = []
    for op in (op for op in loop.walk() if op.name not in VIEWS and op.name != "memref.dim"):
        operands = op.operands
        if update := _update_in_place(op):
            total, *operands, _ = operands
            view = total.made_by(*VIEWS)
            if view and counter in view.operands:  # Each round has a part of its own.
                others.append(total)
            for memory in origins.of(total):
                updates[memory].append(update)
        others += (value for value in operands if isinstance(value.type, MemRefType))
    used = local.union(origins.of(*others))
    unfit = {op for memory, ops in updates.items() if memory in used or not _are_of_one_kind(ops) for op in ops}
    return (op for ops in updates.values() for op in ops if op not in unfit)


def _update_in_place(op: Operation) -> Operation | None:
    """What accumulates into each element of an array that is both the first input and the output."""
    if op.name != "linalg.generic":
        return None
    inputs, outputs, _, _, body = GenericOp.of(op)
    update, element = body.terminator.operands[0].made_by(*_KINDS), body.arguments[0]
    is_read_once = sum(inner.operands.count(element) for inner in op.walk()) == 1
    is_update = update and update.operands[0] is element and is_read_once
    return update if is_update and [*inputs[:1]] == [*outputs] else None

"""Finds the launches that must wait for those before them.

All temporaries count as one memory. Vulkan's synchronization validation sees only whole bindings, so it would report a
hazard between two steps that use different parts of the scratch buffer. This also covers those that share their room.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.passes.outline.steps import HostFunction, HostLaunch, HostStep, launches_in


class _Traffic(NamedTuple):
    used: frozenset[Hashable] = frozenset()
    written: frozenset[Hashable] = frozenset()

    def joined(self, others: Iterable[_Traffic]) -> _Traffic:
        used, written = zip(self, *others, strict=True)
        return _Traffic(frozenset().union(*used), frozenset().union(*written))


def launches_that_wait(host: HostFunction) -> set[Operation]:
    waiting: set[Operation] = set()

    def traffic(launch: HostLaunch) -> _Traffic:
        def bindings(memories: Iterable[Value]) -> frozenset[Hashable]:
            return frozenset("scratch" if memory in host.allocations else memory for memory in memories)

        output = {"output" for op in launch.op.walk() if op.name == "gpu.printf"}
        return _Traffic(bindings(launch.used) | output, bindings(launch.written) | output)

    def visit(steps: list[HostStep], pending: _Traffic) -> _Traffic:
        """`pending` is what may have been done since the last barrier."""
        for step in steps:
            if not isinstance(step, HostLaunch):
                # A round may follow another, and there may be none at all.
                earlier = () if step.op.name == "scf.if" else map(traffic, launches_in(step.steps))
                pending = pending.joined([visit(step.steps, pending.joined(earlier))])
            elif (own := traffic(step)).used & pending.written or own.written & pending.used:
                waiting.add(step.op)
                pending = own
            else:
                pending = pending.joined([own])
        return pending

    visit(host.steps, _Traffic())
    return waiting

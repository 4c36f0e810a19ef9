"""Has the host check each `cf.assert` before anything runs, or else the device, if it depends on data.

    cf.assert %fits, "out of range"           scf.if !%fits { memref.atomic_rmw maxu 1, %failure[] }
    %v = memref.load %table[%i]         ->    %v = scf.if %fits { memref.load %table[%i] } else { 0 }

Vulkan cannot stop a kernel. It notes the failure in one more result, and skips the block's later accesses. A `while`
loop may then be waiting for what never comes, so it looks at that result now and then.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager

from spvbin.abi.integers import IntegerExpr, apply, to_record
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I1, I32
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.compiler.ir.accessors import accessed_memref
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.private import ASSERTIONS, RESULT, UNORDERED
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.passes.host.launches import is_collective
from spvbin.compiler.signature import assertions_of

_POLLED_ROUNDS = 64


def lift_assertions(function: Operation) -> Operation:
    conditions = dict(_conditions(function.body, HostIntegers(function), 1))
    on_host = dict(assertions_of(function))
    for op, holds in conditions.items():
        if holds is not None and holds != 1:
            on_host.setdefault(holds, op["msg"])
    lifted = _DeviceChecker(function, [op for op, holds in conditions.items() if holds is None]).run()
    if on_host:
        lifted.attributes[ASSERTIONS] = json.dumps([[to_record(holds), text] for holds, text in on_host.items()])
    return lifted


def _conditions(
    block: Block, host: HostIntegers, is_reached: IntegerExpr | None
) -> Iterator[tuple[Operation, IntegerExpr | None]]:
    """Each assertion, with what the arguments must satisfy, or None if only the device can tell."""
    for op in block.operations:
        if op.name == "cf.assert":
            if (holds := host.expression(op.condition)) == 1 or is_reached == 0:
                yield op, 1
            else:
                yield op, None if holds is None or is_reached is None else apply("select", is_reached, holds, 1)
        for inner in op.blocks:
            enters = host.enters(op, inner)
            both = None if is_reached is None or enters is None else apply("mul", is_reached, enters)
            yield from _conditions(inner, host, both)


class _DeviceChecker(Rewriter):
    def __init__(self, function: Operation, checks: list[Operation]) -> None:
        super().__init__(function)
        if checks and function.name == "gpu.func":
            raise checks[0].error(
                "the host checks a gpu.func's cf.assert, from sizes and integer arguments, and this one depends on "
                "more; remove it, or launch the kernel from a func.func and name that with --entry"
            )
        self._messages = [*dict.fromkeys(op["msg"] for op in checks)][::-1]
        """Of several failures the greatest number stays, which is that of the first in the text."""
        self._numbers = {op: self._messages.index(op["msg"]) + 1 for op in checks}
        self._failure = Value(MemRefType((), I32), "failure")
        self._passed: Value | None = None
        """Whether all the checks so far have, in this block and those around it."""
        self._may_have_failed = False

    def run(self) -> Operation:
        checked = super().run()
        if self._messages:
            with self.inside(Block()) as start:
                self.op("memref.store", [self.constant(0, I32), self._failure])
            checked.body.operations[:0] = start.operations
            type, declared = checked["function_type"], checked.get("arg_attrs") or [{}] * len(checked.body.arguments)
            checked.body.arguments.append(self._failure)
            checked.attributes |= {
                "function_type": FunctionType((*type.inputs, self._failure.type), type.results),
                "arg_attrs": (*declared, {RESULT: json.dumps({"sizes": [], "failures": self._messages})}),
            }
        return checked

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer = self._passed
        with super().inside(block):
            yield block
        self._passed = outer

    def rewrite(self, op: Operation) -> Replacement:
        if op in self._numbers:
            self._check(self[op.condition], self._numbers[op])
        if op.name == "cf.assert":
            return None
        if op.name == "scf.while" and self._must_poll(op):
            return self._polling_loop(op)
        if self._passed and accessed_memref(op):
            return self.if_(
                self._passed, lambda: self.copy(op).results, lambda: [self.constant(0, v.type) for v in op.results]
            )
        return self.copy(op).results

    def _check(self, holds: Value, number: int) -> None:
        passed = self._passed or self.constant(1, I1)

        def note() -> None:
            self._raise_to(number)

        self.if_(self.arith("andi", passed, self.arith("xori", holds, 1)), note)
        self._passed, self._may_have_failed = self.arith("andi", passed, holds), True

    def _raise_to(self, number: int, **marks: bool) -> Value:
        return self.value("memref.atomic_rmw", [self.constant(number, I32), self._failure], kind="maxu", **marks)

    def _must_poll(self, loop: Operation) -> bool:
        inside = [*loop.walk()]
        if any(map(is_collective, inside)):  # The invocations of a workgroup would not leave it together.
            return False
        return self._may_have_failed or any(op in self._numbers for op in inside)

    def _polling_loop(self, op: Operation) -> list[Value]:
        before, after = op.blocks

        def is_clean() -> list[Value]:
            return [self.cmpi("eq", self._raise_to(0, **{UNORDERED: True}), 0)]

        def test(round: Value, *carried: Value) -> list[Value]:
            goes_on, *forwarded = self.inline(before, carried)
            is_due = self.cmpi("eq", self.arith("andi", round, _POLLED_ROUNDS - 1), _POLLED_ROUNDS - 1)
            (may_go_on,) = self.if_(is_due, is_clean, lambda: [self.constant(1, I1)])
            return [self.arith("andi", goes_on, may_go_on), round, *forwarded]

        def body(round: Value, *forwarded: Value) -> list[Value]:
            return [self.arith("addi", round, 1), *self.inline(after, forwarded)]

        return self.while_([self.constant(0, I32), *self.operands(op)], test, body)[1:]

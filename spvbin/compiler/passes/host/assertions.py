"""Turns each `cf.assert` into a condition that the host checks before anything runs."""

from __future__ import annotations

import json

from spvbin.abi.integers import IntegerExpr, apply, to_record
from spvbin.abi.program import Assertion
from spvbin.compiler.analysis.host_integers import HostIntegers
from spvbin.compiler.ir.core import Block, Operation
from spvbin.compiler.ir.private import ASSERTIONS
from spvbin.compiler.ir.rewriter import Rewriter
from spvbin.compiler.signature import assertions_of


def lift_assertions(function: Operation) -> Operation:
    host, found = HostIntegers(function), dict(assertions_of(function))

    def read(block: Block, is_reached: IntegerExpr | None) -> None:
        for op in block.operations:
            if op.name == "cf.assert" and (holds := _condition(op, host, is_reached)) != 1:
                found.setdefault(holds, op["msg"])
            for inner in op.blocks:
                enters = host.enters(op, inner)
                read(inner, None if is_reached is None or enters is None else apply("mul", is_reached, enters))

    read(function.body, 1)
    lifted = Rewriter(function, {"cf.assert": lambda *_: None}).run()
    return with_assertions(lifted, [Assertion(*pair) for pair in found.items()])


def with_assertions(function: Operation, assertions: list[Assertion]) -> Operation:
    """Works in place."""
    if assertions:
        function.attributes[ASSERTIONS] = json.dumps([[to_record(holds), message] for holds, message in assertions])
    return function


def _condition(op: Operation, host: HostIntegers, is_reached: IntegerExpr | None) -> IntegerExpr:
    holds = host.expression(op.condition)
    if holds == 1 or is_reached == 0:
        return 1
    if holds is None or is_reached is None:
        subject = "this one" if holds is None else "whether this one is reached"
        raise op.error(
            f"Vulkan cannot stop a kernel, so the host checks a cf.assert first, from sizes and integer arguments; "
            f"{subject} depends on more. Remove it, or store the condition in a memref"
        )
    return apply("select", is_reached, holds, 1)

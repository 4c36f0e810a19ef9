"""The report on spvbin's own kernels, from their description."""

from __future__ import annotations

import re
from collections.abc import Iterator

from spvbin.abi import integers
from spvbin.abi.integer_text import Speller
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.program import MAX_GROUPS, DispatchStep, KernelResult, LoopStep, Step, walk
from spvbin.host.formats import format_of
from spvbin.host.interface import Slot, descriptor_type_of
from spvbin.host.reflection.cross import Record


def kernel_record(kernel: KernelDescription) -> Record:
    speller = Speller([quantity.name for quantity in kernel.quantities], _program_expressions(kernel))
    record = {
        "name": kernel.name,
        "push_constant_size": kernel.push_bytes,
        "arguments": [_argument(kernel, position) for position in range(len(kernel.arguments))],
        "preconditions": [*map(kernel.spelled, kernel.inequalities)],
        "assertions": [{"holds": _expression(speller, holds), "message": text} for holds, text in kernel.assertions],
        "symbols": [quantity.name for quantity in kernel.quantities],
    }
    if kernel.steps:
        return record | _program(kernel, speller)
    return record | _sizes(kernel.dispatches[kernel.name]) | {"grid": _grid(kernel)}


def _argument(kernel: KernelDescription, position: int) -> Record:
    argument = kernel.arguments[position]
    record: Record = {"name": argument.name, "type": str(argument.type)}
    if isinstance(argument.type, MemRefType) and argument.slot:
        record |= _slot(argument.slot) | {"written": argument.written}
        record["descriptor_type"] = f"VK_DESCRIPTOR_TYPE_{descriptor_type_of(argument)}"
        if argument.type.space is Space.IMAGE:
            record["format"] = format_of(argument.type.element)
    pushed = (one for one in kernel.quantities if one.argument == position and one.offset_bytes is not None)
    record["push_constants"] = [{"name": one.name, "type": str(one.type), "offset": one.offset_bytes} for one in pushed]
    return record


def _grid(kernel: KernelDescription) -> Record | None:
    if not kernel.grid:
        return None
    names = [quantity.name for quantity in kernel.quantities]
    groups = [re.sub(r"\bs(\d+)", lambda found: names[int(found[1])], str(axis)) for axis in kernel.grid.results]
    groups = [str(min(max(int(axis), 1), MAX_GROUPS)) if re.fullmatch(r"-?\d+", axis) else axis for axis in groups]
    return {"groups": groups, "max_groups": MAX_GROUPS, "map": str(kernel.grid), "symbols": names}


def _program(kernel: KernelDescription, speller: Speller) -> Record:
    scratch, constants = kernel.scratch, kernel.constants
    return {
        "results": [_result(speller, result) for result in kernel.results],
        "scratch": scratch and _slot(scratch.slot) | {"size": _expression(speller, scratch.size_bytes)},
        "constants": constants and _slot(constants.slot) | {"size": constants.size_bytes, "key": constants.key},
        "steps": [_step(kernel, speller, step, 0) for step in kernel.steps],
        "max_groups": MAX_GROUPS,
        "where": speller.definitions,
    }


def _program_expressions(kernel: KernelDescription) -> Iterator[integers.IntegerExpr]:
    yield from [kernel.scratch.size_bytes] if kernel.scratch else ()
    for result in kernel.results:
        yield from result.sizes
    for step in walk(kernel.steps):
        if isinstance(step, DispatchStep):
            yield from step.groups or ()
        elif isinstance(step, LoopStep):
            yield step.rounds


def _result(speller: Speller, result: KernelResult) -> Record:
    record = {"name": result.name, "type": str(result.type), **_slot(result.slot)}
    record["shape"] = [_expression(speller, size) for size in result.sizes]
    return record | ({"failures": list(result.failures)} if result.failures else {})


def _step(kernel: KernelDescription, speller: Speller, step: Step, depth: int) -> Record:
    if isinstance(step, DispatchStep):
        groups = [_expression(speller, count) for count in step.groups or ()]
        return {"dispatch": step.entry_point, **_sizes(step), "groups": groups, "barrier": step.barrier}
    if isinstance(step, LoopStep):
        counter = {"name": f"round{depth}", "type": "i32", "offset": kernel.counter_offset(depth)}
        steps = [_step(kernel, speller, inner, depth + 1) for inner in step.steps]
        return {"repeat": _expression(speller, step.rounds), "counter": counter, "steps": steps}
    return {"while": step.flag_offset, "steps": [_step(kernel, speller, inner, depth) for inner in step.steps]}


def _sizes(step: DispatchStep) -> Record:
    required = {"subgroup_size": step.subgroup_size} if step.subgroup_size else {}
    return {"workgroup_size": list(step.workgroup_size), **required}


def _slot(slot: Slot) -> Record:
    return {"set": slot[0], "binding": slot[1]}


def _expression(speller: Speller, expr: integers.IntegerExpr) -> Record:
    return {"formula": speller.spell(expr), "tree": integers.to_record(expr)}

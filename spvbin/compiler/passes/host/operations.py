"""The rules by which `inline` says a host function's `gpu` operations in plainer ones.

Steps run in the order of the text, which is one that every token allows, and all memory is the device's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.accessors import GpuLaunch
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.emitter import constant_of
from spvbin.compiler.ir.private import ANY_GRID, NOTE, SUBGROUP_SIZE
from spvbin.compiler.ir.rewriter import Replacement, Rules

if TYPE_CHECKING:
    from spvbin.compiler.passes.inline import Inliner

RULES: Rules[Inliner, Replacement] = Rules()

_IDS = ("gpu.block_id", "gpu.thread_id", "gpu.grid_dim", "gpu.block_dim")
"""In the order of a launch's arguments."""


def _memrefs(rw: Inliner, op: Operation) -> list[Value]:
    return [rw[value] for value in op.operands if isinstance(value.type, MemRefType)]


def _tokens(rw: Inliner, results: Sequence[Value]) -> list[Value]:
    """Loops may carry a token, so one stands in for each until it is dropped as dead."""
    return [rw.value("ub.poison", [], result.type) for result in results]


@RULES("gpu.wait", "gpu.dealloc", "gpu.host_register", "gpu.host_unregister", "gpu.set_default_device")
def _nothing(rw: Inliner, op: Operation) -> Replacement:
    return _tokens(rw, op.results)


@RULES("gpu.alloc")
def _alloc(rw: Inliner, op: Operation) -> Replacement:
    operands = [[rw[value] for value in group] for group in op.groups[1:]]
    return [rw.grouped("memref.alloc", operands, [op.results[0].type]).result, *_tokens(rw, op.results[1:])]


@RULES("gpu.memcpy")
def _memcpy(rw: Inliner, op: Operation) -> Replacement:
    rw.op("memref.copy", _memrefs(rw, op)[::-1])
    return _tokens(rw, op.results)


@RULES("gpu.memset")
def _memset(rw: Inliner, op: Operation) -> Replacement:
    *_, target, value = rw.operands(op)
    sizes = [rw.dim(target, axis) for axis in range(target.typed(MemRefType).rank)]

    def fill(indices: Sequence[Value]) -> None:
        rw.op("memref.store", [value, target, *indices])

    rw.for_each_point(sizes, fill)
    return _tokens(rw, op.results)


@RULES("gpu.launch", "gpu.launch_func")
def _launch(rw: Inliner, op: Operation) -> Replacement:
    """Leaves a launch with no tokens and no attributions, which reads its ids from its arguments."""
    if any(op.groups[7:10]):
        raise op.error("Vulkan has no clusters of blocks")
    if any(constant_of(rw[size]) != 0 for size in op.groups[10]):
        raise op.error("Vulkan has no dynamic shared memory; use a workgroup attribution, which has a static size")
    if rw.launch:
        raise op.error("a kernel cannot launch another")
    sizes = [rw[size] for (size,) in op.groups[1:7]]
    sizes = [size if size.type == INDEX else rw.value("arith.index_cast", [size], INDEX) for size in sizes]
    kernel = op if op.regions else rw.callee(op)

    def body(*ids: Value) -> None:
        given = list(ids) if op.regions else [rw[value] for value in op.groups[11]]
        shared = kernel.get("workgroup_attributions", 0)
        attributions = enumerate(kernel.body.arguments[len(given) :])
        given += [
            _attribution(rw, value, Space.WORKGROUP if at < shared else Space.PRIVATE) for at, value in attributions
        ]
        rw.launch = ids
        rw.inline_body(op, kernel.body, given)
        rw.launch = ()

    marks = {name: kernel[name] for name in (ANY_GRID, NOTE, SUBGROUP_SIZE) if name in kernel.attributes}
    GpuLaunch(sizes[:3], sizes[3:]).emit(rw, body, **marks)
    return _tokens(rw, op.results)


def _attribution(rw: Inliner, argument: Value, space: Space) -> Value:
    type = argument.typed(MemRefType)
    if type.parameters:
        raise rw.function.error(f"%{argument.name} needs a static shape and layout, as Vulkan sizes it when compiling")
    held = type if type.space is space else replace(type, memory_space=space.value)
    memory = rw.grouped("memref.alloc" if space is Space.WORKGROUP else "memref.alloca", [[], []], [held]).result
    return memory if held == type else rw.value("memref.memory_space_cast", [memory], type)


@RULES(*_IDS, "gpu.global_id")
def _id(rw: Inliner, op: Operation) -> Replacement:
    if not rw.launch:
        return rw.copy(op).results
    block, thread, _, size = ids = rw.launch["xyz".index(op["dimension"]) :: 3]
    return ids[_IDS.index(op.name)] if op.name in _IDS else rw.arith("addi", rw.arith("muli", block, size), thread)

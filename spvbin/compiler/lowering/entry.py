"""Lowers whole kernels: the module around them, their entry points and their arguments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from spvbin import builder as spv
from spvbin import grammar
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.memref import MemRefType, Space
from spvbin.abi.read_only import settle_read_only
from spvbin.compiler.discovery import Entry, abi_fields
from spvbin.compiler.ir.core import Operation, used_in
from spvbin.compiler.ir.private import FAST_MATH, STRICT_FLOAT
from spvbin.compiler.lowering.arith import float_widths
from spvbin.compiler.lowering.arrays import FlatArray
from spvbin.compiler.lowering.context import Lowering
from spvbin.compiler.lowering.images import ImageVariable
from spvbin.compiler.lowering.push_constants import load_push_constants
from spvbin.compiler.lowering.workgroup_pools import pool_workgroup_memory
from spvbin.compiler.options import Options
from spvbin.errors import located
from spvbin.module import Module


class NativeKernel(NamedTuple):
    """The code of an entry point, and how it takes its arguments."""

    signature: KernelDescription
    entry: Entry
    is_step: bool


def lower_kernels(kernels: Sequence[NativeKernel], strings: Iterable[str], options: Options) -> Module:
    """`strings` describe the kernels, and hold their constants."""
    targets = [abi_fields(kernel.entry.target) for kernel in kernels if kernel.entry.target]
    builder = spv.Builder(target_env=options.target_env or "vulkan1.1", **_bounds(targets))
    has_matrices = any(op.name == "spvbin.matrix_fill" for kernel in kernels for op in kernel.entry.function.walk())
    contexts = [Lowering(builder, one.entry.function, options, explicit_sharing=has_matrices) for one in kernels]
    pool_workgroup_memory(contexts)
    for ctx, (signature, entry, is_step) in zip(contexts, kernels, strict=True):
        with located(entry.function.location):
            _lower_kernel(ctx, signature, entry.function, is_step)
    with located(kernels[0].entry.function.location):
        for text in strings:
            builder.string(text)
        module = builder.build()
    settle_read_only(module)
    return module


def _bounds(targets: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What every `spirv.target_env` allows, as capabilities belong to the whole module."""
    if not targets:
        return {}
    return {
        "max_version": min(target["version"] for target in targets),
        "capabilities": set.intersection(*({"Shader", *target["capabilities"]} for target in targets)),
        "extensions": set.intersection(*map(_extensions, targets)),
    }


def _extensions(target: Mapping[str, Any]) -> set[str]:
    """Those that it lists, and those that its version absorbed: the module's own version may be lower."""
    features = [grammar.kind("Capability").enumerant(name) for name in target["capabilities"]]
    needs = [feature.requirements for feature in (grammar.kind("StorageClass").enumerant("StorageBuffer"), *features)]
    absorbed = [need.extensions for need in needs if need.version and need.version <= target["version"]]
    return set(target["extensions"]).union(*absorbed)


def _lower_kernel(ctx: Lowering, kernel: KernelDescription, source: Operation, is_step: bool) -> None:
    builder, arguments, used = ctx.builder, source.body.arguments, used_in([source])
    for value, argument in zip(arguments, kernel.arguments, strict=True):
        if isinstance(value.type, MemRefType) and (value in used or not is_step):
            declare = ImageVariable if value.type.space is Space.IMAGE else FlatArray.of_argument
            ctx.memories[value] = declare(ctx, argument, value.type, ctx.usages[value])
    with builder.function(kernel.name) as function:
        load_push_constants(ctx, kernel, source)
        ctx.lower(source.body.operations[:-1])
    builder.line(None)
    builder.entry_point("GLCompute", function, LocalSize=kernel.workgroup_size)
    # Unless strict floats were asked for, a target that lacks the mode gets its devices' own behaviour.
    preserves = source.get(STRICT_FLOAT) or builder.allows("SignedZeroInfNanPreserve")
    for width in float_widths(source) if preserves and not source.get(FAST_MATH) else ():
        builder.execution_mode(function, SignedZeroInfNanPreserve=width)

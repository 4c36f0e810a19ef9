"""The passes, by name and in order. None changes the function that it is given, and each leaves IR that verifies.

The larger ones are imported only when needed, to start quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pkgutil import resolve_name

from spvbin.abi.types import VectorType
from spvbin.compiler.discovery import Entry, abi_fields, chosen_workgroup_size, with_launch_sizes
from spvbin.compiler.ir.core import Block, Operation
from spvbin.compiler.ir.private import KERNEL
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.options import Options
from spvbin.compiler.passes.arithmetic.arith import expand_arith, expand_index
from spvbin.compiler.passes.arithmetic.collectives import expand_collectives
from spvbin.compiler.passes.arithmetic.float_flags import keep_roundings, set_float_flags
from spvbin.compiler.passes.arithmetic.fma import form_fma
from spvbin.compiler.passes.arithmetic.math import expand_math
from spvbin.compiler.passes.arithmetic.narrow_integers import widen_integers
from spvbin.compiler.passes.arithmetic.zero_division import guard_divisions
from spvbin.compiler.passes.expand_affine import expand_affine
from spvbin.compiler.passes.flatten import flatten_memrefs
from spvbin.compiler.passes.inline import inline_calls
from spvbin.compiler.passes.masked_loops import exit_masked_loops
from spvbin.compiler.passes.simplify import simplify
from spvbin.compiler.passes.splat_tables import fold_splat_tables
from spvbin.errors import located

Pass = Callable[[Entry, Options], Entry]


def _on_function(transform: Callable[[Operation], Operation]) -> Pass:
    return lambda entry, _: entry._replace(function=transform(entry.function))


def _if_it_has(wanted: str, name: str) -> Pass:
    """The pass `module:function` of `passes`, for a function that has this operation or this dialect."""

    def transform(function: Operation) -> Operation:
        is_needed = any(wanted in (op.name, op.name.partition(".")[0]) for op in function.walk())
        return resolve_name(f"spvbin.compiler.passes.{name}")(function) if is_needed else function

    return _on_function(transform)


def _inline(entry: Entry, _: Options) -> Entry:
    function, symbols = inline_calls(entry.function, entry.symbols)
    return entry._replace(function=function, symbols=symbols)


def _bufferize(entry: Entry, _: Options) -> Entry:
    function, operations = entry.function, list(entry.function.walk())
    types = (value.type for op in operations for value in (*op.results, *op.operands))
    if any(isinstance(type, TensorType) for type in (*types, *function["function_type"].inputs)) or any(
        op.name.startswith("bufferization.") for op in operations
    ):
        from spvbin.compiler.passes.linalg.tensors import bufferize

        function, constants = bufferize(function, list(entry.symbols))
        return entry._replace(function=function, symbols={**entry.symbols, **constants})
    return entry


def _fold_splat_tables(entry: Entry, _: Options) -> Entry:
    return entry._replace(function=fold_splat_tables(entry.function, entry.symbols))


def _set_float_flags(entry: Entry, options: Options) -> Entry:
    return entry._replace(function=set_float_flags(entry.function, strict=options.strict_float, fast=options.fast_math))


def _guard_divisions(entry: Entry, options: Options) -> Entry:
    return entry._replace(function=guard_divisions(entry.function)) if options.device.may_be_cpu else entry


def _prepare_host(entry: Entry, options: Options) -> Entry:
    function = entry.function
    if function.name == "func.func":
        from spvbin.compiler.passes.host.trip_counts import limit_trip_counts

        function = limit_trip_counts(function)
    names = {op.name for op in function.walk()}
    if function["function_type"].results:
        from spvbin.compiler.passes.host.results import results_to_arguments

        function = results_to_arguments(function)
    if "cf.assert" in names:
        from spvbin.compiler.passes.host.assertions import lift_assertions

        function = lift_assertions(function)
    if "gpu.launch" in names:
        from spvbin.compiler.passes.host.launches import settle_launches

        function = settle_launches(simplify(function), one_dispatch=options.one_dispatch)
    return entry._replace(function=function)


def _normalize_loops(entry: Entry, _: Options) -> Entry:
    if entry.function.name != "func.func":
        return entry
    from spvbin.compiler.analysis.certain_accesses import certain_accesses
    from spvbin.compiler.passes.schedule.normalize import normalize_loops

    normal = normalize_loops(entry.function, entry.symbols)
    return entry._replace(accesses=certain_accesses(entry.function), function=normal)


def _schedule(entry: Entry, options: Options) -> Entry:
    """Leaves a `gpu.func` or a host function, whose attributes say all that its surroundings and the options did."""
    kernel, size = entry.function, chosen_workgroup_size(entry, options.workgroup_size)
    if kernel.name == "func.func":
        from spvbin.compiler.passes.schedule.host_function import schedule

        kernel = schedule(kernel, options._replace(workgroup_size=size))
        attributes = kernel.attributes
    else:
        attributes = with_launch_sizes(entry, size, keep_grid=not options.workgroup_size)
    attributes = {name: value for name, value in attributes.items() if name != "spirv.entry_point_abi"}
    attributes |= {"sym_name": entry.name} | ({"spirv.target_env": entry.target} if entry.target else {})
    return entry._replace(function=Operation(kernel.name, kernel.location, [], [], attributes, kernel.regions))


def _outline(entry: Entry, options: Options) -> Entry:
    if entry.function.name == "gpu.func":
        if options.explain:
            from spvbin.compiler.passes.outline.explanation import explain_kernel

            options.explain(explain_kernel(entry))
        return entry
    from spvbin.compiler.passes.outline import outline

    return outline(entry, options)


def _unroll_vectors(kernel: Operation) -> Operation:
    if not any(isinstance(result.type, VectorType) for op in kernel.walk() for result in op.results):
        return kernel
    from spvbin.compiler.passes.vectors import unroll_vectors

    return unroll_vectors(kernel)


def _flatten(entry: Entry, options: Options) -> Entry:
    capabilities = abi_fields(entry.target)["capabilities"] if entry.target else options.device.atomic_capabilities
    flat = flatten_memrefs(entry.function, entry.symbols, capabilities, one_dispatch=options.one_dispatch)
    return entry._replace(function=flat)


TO_GPU: dict[str, Pass] = {
    "inline": _inline,
    "generalize": _if_it_has("linalg", "linalg.generalize:generalize"),
    "expand-index": _on_function(expand_index),
    "expand-affine": _on_function(expand_affine),
    "bufferize": _bufferize,
    "hoist-carried": _if_it_has("memref.alloc", "linalg.carried:hoist_carried"),
    "linalg-to-loops": _if_it_has("linalg.generic", "linalg.to_loops:linalg_to_loops"),
    "fold-splat-tables": _fold_splat_tables,
    "fuse-producers": _if_it_has("memref.alloc", "linalg.fusion:fuse_producers"),
    "double-buffer": _if_it_has("memref.alloc", "linalg.double_buffers:double_buffer"),
    "set-float-flags": _set_float_flags,
    "guard-divisions": _guard_divisions,
    "prepare-host": _prepare_host,
    "normalize-loops": _normalize_loops,
    "schedule": _schedule,
    "outline": _outline,
}
"""These leave what `--format mlir` prints, and what a kernel's description is taken from."""

TO_NATIVE: dict[str, Pass] = {
    "exit-masked-loops": _on_function(exit_masked_loops),
    "form-fma": _on_function(form_fma),
    "unroll-vectors": _on_function(_unroll_vectors),
    "expand-collectives": _on_function(expand_collectives),
    "simplify": _on_function(simplify),
    "flatten": _flatten,
    "keep-roundings": _on_function(keep_roundings),
    "expand-math": _on_function(expand_math),
    "expand-arith": _on_function(expand_arith),
    "widen-integers": _on_function(widen_integers),
    "simplify-native": _on_function(simplify),
}
"""These leave only the operations that `lowering` maps to instructions."""

PASSES = TO_GPU | TO_NATIVE


def run(passes: Mapping[str, Pass], entry: Entry, options: Options) -> Entry:
    with located(entry.function.location):
        for name, transform in passes.items():
            entry = transform(entry, options)
            if options.after_pass:
                options.after_pass(name, as_module(entry.dispatches))
    return entry


def as_module(entries: Sequence[Entry]) -> Operation:
    """The functions and the globals that they use, with a module for those that shared one and are of one kind."""
    modules: dict[tuple[Operation, str], dict[str, Operation]] = {}
    for entry in entries:
        function, kind = entry.function, "gpu.module" if entry.function.name == "gpu.func" else "builtin.module"
        if kind == "builtin.module":
            attributes = function.attributes | {KERNEL: True}
            function = Operation(function.name, function.location, [], [], attributes, function.regions)
        tables = [op["name"] for op in function.walk() if op.name == "memref.get_global"]
        members = modules.setdefault((entry.module, kind), {})
        members |= {name: entry.symbols[name] for name in tables} | {entry.name: function}
    inner = [
        container(kind, module, members.values(), {"sym_name": f"kernels{number or ''}"})
        for number, ((module, kind), members) in enumerate(modules.items())
    ]
    return container("builtin.module", inner[0], inner, {"gpu.container_module": True})


def container(name: str, like: Operation, members: Iterable[Operation], attributes: dict[str, object]) -> Operation:
    return Operation(name, like.location, attributes=attributes, regions=[[Block(operations=members)]])

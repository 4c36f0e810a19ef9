"""The pipeline, from text to a `Module`. The larger passes are imported only when needed, to start quickly."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.types import VectorType
from spvbin.compiler import mlir
from spvbin.compiler.discovery import Entry, abi_fields, as_size, declared_grid, declared_workgroup_size, find_entries
from spvbin.compiler.ir.core import Block, Operation
from spvbin.compiler.lowering.entry import lower_kernels
from spvbin.compiler.options import Options
from spvbin.compiler.passes.arithmetic.arith import expand_arith, expand_index
from spvbin.compiler.passes.arithmetic.collectives import expand_collectives
from spvbin.compiler.passes.arithmetic.math import expand_math
from spvbin.compiler.passes.expand_affine import expand_affine
from spvbin.compiler.passes.flatten import flatten_memrefs
from spvbin.compiler.passes.inline import inline_calls
from spvbin.compiler.passes.simplify import simplify
from spvbin.compiler.signature import arguments_of, describe
from spvbin.errors import Source, SpvbinError, located, warn
from spvbin.module import Module

__all__ = ["Options", "compile", "compile_ir", "read", "transform"]


def compile(
    text: str,
    *,
    filename: str = "<string>",
    target_env: str | None = None,
    vectorize: bool = True,
    workgroup_size: int | Sequence[int] | None = None,
    strict_float: bool = False,
    debug: bool = False,
) -> Module:
    """Compile MLIR text: memref kernels, or a `spirv.module`. The keywords are the flags of `spvbin build`."""
    if not isinstance(text, str):
        raise SpvbinError(f"compile takes MLIR text, not {type(text).__name__}; read the file first")
    size = None if workgroup_size is None else as_size(workgroup_size)
    root = read(Source(filename, text.removeprefix("\ufeff")))
    return compile_ir(root, Options(target_env, vectorize, size, strict_float, debug))


def read(source: Source) -> Operation:
    root = mlir.parse(source)
    mlir.verify(root)
    return root


def compile_ir(root: Operation, options: Options) -> Module:
    if _spirv_modules(root):
        from spvbin.compiler.dialect import from_mlir

        return from_mlir(root, target_env=options.target_env)
    kernels = []
    for entry in _gpu_kernels(root, options):
        with located(entry.function.location):
            kernels.append((describe(entry), entry._replace(function=_to_native(entry))))
    return lower_kernels(kernels, options)


def transform(root: Operation, options: Options) -> Operation:
    """The kernels alone, as `gpu.func`s with their calls inlined and their loops spread and vectorized."""
    if spirv := _spirv_modules(root):
        return spirv[0] if len(spirv) == 1 else _container("builtin.module", root, spirv, {})
    modules: dict[Operation, dict[str, Operation]] = {}
    for entry in _gpu_kernels(root, options):
        tables = [op["name"] for op in entry.function.walk() if op.name == "memref.get_global"]
        members = modules.setdefault(entry.module, {})
        members |= {name: entry.symbols[name] for name in tables} | {entry.name: entry.function}
    gpu_modules = [
        _container("gpu.module", module, list(members.values()), {"sym_name": f"kernels{number or ''}"})
        for number, (module, members) in enumerate(modules.items())
    ]
    return _container("builtin.module", root, gpu_modules, {"gpu.container_module": True})


def _container(name: str, like: Operation, members: list[Operation], attributes: dict[str, object]) -> Operation:
    return Operation(name, like.location, attributes=attributes, regions=[[Block(operations=members)]])


def _spirv_modules(root: Operation) -> list[Operation]:
    in_dialect = [op for op in root.walk() if op.name.startswith("spirv.")]
    modules = [op for op in in_dialect if op.name == "spirv.module"]
    if in_dialect and not modules:
        raise in_dialect[0].error(f"{in_dialect[0].name} can be built only inside a spirv.module")
    return modules


def _gpu_kernels(root: Operation, options: Options) -> list[Entry]:
    entries = []
    for entry in find_entries(root):
        with located(entry.function.location):
            entries.append(_gpu_kernel(entry, options))
    return entries


def _gpu_kernel(entry: Entry, options: Options) -> Entry:
    """The entry as a `gpu.func` without calls, whose attributes say all that its surroundings and the options did."""
    size = as_size(options.workgroup_size) if options.workgroup_size else declared_workgroup_size(entry)
    if entry.function.get("spvbin.fixed_block_size") and size != (own := declared_workgroup_size(entry)):
        warn(f"@{entry.name} keeps its workgroup size, which its code depends on", entry.function.location)
        size = own
    kernel = expand_index(inline_calls(entry.function, entry.symbols))
    if kernel.name == "func.func":
        from spvbin.compiler.passes.loops import certain_accesses, map_to_grid

        arguments_of(kernel)  # Refuse a bad signature before any work is spent on it.
        entry = entry._replace(accesses=certain_accesses(kernel))
        kernel = map_to_grid(kernel, vectorize=options.vectorize, workgroup_size=size)
    elif size is None:
        raise kernel.error(
            f"@{kernel['sym_name']} has no workgroup size; pass --workgroup-size, or give it the attribute "
            "known_block_size = array<i32: X, Y, Z> or spirv.entry_point_abi"
        )
    else:
        kernel.attributes["known_block_size"] = size
        if not options.workgroup_size and (groups := declared_grid(entry)):
            kernel.attributes.setdefault("known_grid_size", groups)
        elif options.workgroup_size:  # The declared grid was meant for other workgroups.
            kernel.attributes.pop("known_grid_size", None)
    kernel.attributes.pop("spirv.entry_point_abi", None)
    kernel.attributes |= {"sym_name": entry.name} | ({"spirv.target_env": entry.target} if entry.target else {})
    return entry._replace(function=kernel)


def _to_native(entry: Entry) -> Operation:
    """Reduce a kernel to the operations that `lowering` maps to instructions."""
    kernel = expand_affine(entry.function)
    if any(isinstance(result.type, VectorType) for op in kernel.walk() for result in op.results):
        from spvbin.compiler.passes.vectors import unroll_vectors

        kernel = unroll_vectors(kernel)
    kernel = simplify(expand_collectives(kernel, kernel["known_block_size"]))
    kernel = flatten_memrefs(kernel, entry.symbols, abi_fields(entry.target).get("capabilities", ()))
    return simplify(expand_arith(expand_math(kernel)))

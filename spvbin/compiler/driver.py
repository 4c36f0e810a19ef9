"""From MLIR text or IR to a `Module`."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.compiler import mlir, pipeline
from spvbin.compiler.discovery import Entry, as_size, find_entries
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering.entry import lower_kernels
from spvbin.compiler.options import Options
from spvbin.compiler.signature import describe
from spvbin.errors import Source, SpvbinError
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
    fast_math: bool = False,
    debug: bool = False,
) -> Module:
    """Compile MLIR text: memref kernels, or a `spirv.module`. The keywords are the flags of `spvbin build`."""
    if not isinstance(text, str):
        raise SpvbinError(f"compile takes MLIR text, not {type(text).__name__}; read the file first")
    size = None if workgroup_size is None else as_size(workgroup_size)
    root = read(Source(filename, text.removeprefix("\ufeff")))
    return compile_ir(root, Options(target_env, vectorize, size, strict_float, fast_math, debug))


def read(source: Source) -> Operation:
    root = mlir.parse(source)
    mlir.verify(root)
    return root


def compile_ir(root: Operation, options: Options) -> Module:
    if _spirv_modules(root):
        from spvbin.compiler.dialect import from_mlir

        return from_mlir(root, target_env=options.target_env)
    entries = _gpu_kernels(root, options)
    kernels = [(describe(entry), pipeline.run(pipeline.TO_NATIVE, entry, options)) for entry in entries]
    return lower_kernels(kernels, options)


def transform(root: Operation, options: Options) -> Operation:
    """The kernels alone, as `gpu.func`s with their calls inlined and their loops spread and vectorized."""
    if spirv := _spirv_modules(root):
        return spirv[0] if len(spirv) == 1 else pipeline.container("builtin.module", root, spirv, {})
    return pipeline.as_module(_gpu_kernels(root, options))


def _spirv_modules(root: Operation) -> list[Operation]:
    in_dialect = [op for op in root.walk() if op.name.startswith("spirv.")]
    modules = [op for op in in_dialect if op.name == "spirv.module"]
    if in_dialect and not modules:
        raise in_dialect[0].error(f"{in_dialect[0].name} can be built only inside a spirv.module")
    return modules


def _gpu_kernels(root: Operation, options: Options) -> list[Entry]:
    return [pipeline.run(pipeline.TO_GPU, entry, options) for entry in find_entries(root)]

"""From MLIR text or IR to a `Module`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from spvbin.abi.constants import write_constants
from spvbin.abi.description import write_description
from spvbin.abi.kernel import KernelDescription
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler import mlir, pipeline
from spvbin.compiler.discovery import Entry, as_size, find_entries
from spvbin.compiler.garbage import rare_collections
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering.entry import NativeKernel, lower_kernels
from spvbin.compiler.options import Options
from spvbin.compiler.portability import exceeded_limits
from spvbin.compiler.signature import describe, warn_of_signature
from spvbin.errors import Source, SpvbinError
from spvbin.module import Module

__all__ = ["Options", "compile", "compile_ir", "explain", "read", "transform"]


def compile(
    text: str,
    *,
    entry: str | None = None,
    one_dispatch: bool = False,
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
    if text.endswith(".mlir") and len(text.split()) == 1:
        raise SpvbinError("compile takes MLIR text, not a path; read the file first")
    size = None if workgroup_size is None else as_size(workgroup_size)
    root = read(Source(filename, text.removeprefix("\ufeff")), entry)
    options = Options(target_env, vectorize, size, strict_float, fast_math, debug)
    return compile_ir(root, options._replace(entry=entry, one_dispatch=one_dispatch))


@rare_collections()
def read(source: Source, entry: str | None = None) -> Operation:
    root = mlir.parse(source)
    mlir.verify(root, entry)
    return root


@rare_collections()
def compile_ir(root: Operation, options: Options) -> Module:
    if spirv := _spirv_modules(root):
        if options.entry is not None:
            raise spirv[0].error("a spirv.module is built whole; `spvbin edit --keep-entry` then keeps one entry point")
        from spvbin.compiler.dialect import from_mlir

        return from_mlir(root, target_env=options.target_env)
    entries = _gpu_kernels(root, options)
    descriptions = [entry.program.description if entry.program else describe(entry) for entry in entries]
    kernels, strings = [], [write_description(descriptions)]
    for entry, description in zip(entries, descriptions, strict=True):
        warn_of_signature(entry.function, description)
        for dispatch in entry.dispatches:
            signature = _signature_of_step(dispatch, description) if entry.program else description
            native = pipeline.run(pipeline.TO_NATIVE, dispatch, options)
            kernels.append(NativeKernel(signature, native, is_step=bool(entry.program)))
        if options.note:
            code = [kernel.entry.function for kernel in kernels[-len(description.dispatches) :]]
            for line in exceeded_limits(description, code, options.device):
                options.note(line)
        strings += write_constants(entry.program.constants) if entry.program else ()
    return lower_kernels(kernels, strings, options)


def _signature_of_step(step: Entry, program: KernelDescription) -> KernelDescription:
    """A step may declare a buffer read-only that another writes, but an image has one type of descriptor."""
    signature = describe(step)
    images = {
        position: argument
        for position, argument in enumerate(program.arguments)
        if isinstance(argument.type, MemRefType) and argument.type.space is Space.IMAGE
    }
    return replace(signature, arguments=tuple(images.get(at, own) for at, own in enumerate(signature.arguments)))


def explain(root: Operation, options: Options) -> str:
    """Each kernel's steps, with their grids and temporaries, and what kept a loop in order."""
    texts: list[str] = []
    _gpu_kernels(root, options._replace(explain=texts.append))
    return "".join(texts)


def transform(root: Operation, options: Options) -> Operation:
    """The kernels alone, with their loops spread and vectorized: `gpu.func`s, and the host functions of programs."""
    if spirv := _spirv_modules(root):
        return spirv[0] if len(spirv) == 1 else pipeline.container("builtin.module", root, spirv, {})
    return pipeline.as_module(_gpu_kernels(root, options))


def _spirv_modules(root: Operation) -> list[Operation]:
    in_dialect = [op for op in root.walk() if op.name.startswith("spirv.")]
    modules = [op for op in in_dialect if op.name == "spirv.module"]
    if in_dialect and not modules:
        raise in_dialect[0].error(f"{in_dialect[0].name} can be built only inside a spirv.module")
    return modules


@rare_collections()
def _gpu_kernels(root: Operation, options: Options) -> list[Entry]:
    return [pipeline.run(pipeline.TO_GPU, entry, options) for entry in find_entries(root, options.entry)]

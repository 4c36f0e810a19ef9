"""`spvbin build`: compile MLIR or Python kernels."""

from __future__ import annotations

import argparse
import re
import sys
from functools import partial
from pathlib import Path

from spvbin.abi.limits import DeviceLimits, read_profile
from spvbin.cli.batch import STREAM, Job, for_each, is_batch, protect, usage_error
from spvbin.cli.depfile import Depfile
from spvbin.compiler import driver, mlir
from spvbin.compiler.discovery import as_size
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.pipeline import PASSES
from spvbin.errors import Source, SpvbinError, warn
from spvbin.files import decode_text, names_folder
from spvbin.module import validate

_SUFFIXES = {"spv": ".spv", "c": ".h", "rust": ".rs", "mlir": ".mlir"}
_TARGETS = ["vulkan1.0", "vulkan1.1", "vulkan1.1spv1.4", "vulkan1.2", "vulkan1.3", "vulkan1.4"]
_PRINT_AFTER = f"print the IR to standard error after a pass: {', '.join(PASSES)}, or all"
_OTHER_INPUTS = {
    rb"\x03\x02\x23\x07": "a SPIR-V binary; try `spvbin dis`",
    rb"ML\xefR": "MLIR bytecode; `mlir-opt` prints it as text",
    rb"\s*(;|OpCapability\s)": "SPIR-V assembly text; try `spvbin as`",
    rb"(\s|//.*\n)*#version \d+( \w+)?\r?\n": "GLSL; compile it with `glslangValidator -V`",
}
"""By how they start."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help=".mlir or .py files, folders of .mlir files, or - for standard input")
    add(
        "-o", "--output", metavar="OUT", help="a file, a folder for several inputs, or -, which is the default for text"
    )
    add("--target-env", choices=_TARGETS, metavar="ENV", help="vulkan1.0 to vulkan1.4 (default: vulkan1.1)")
    add("--format", choices=_SUFFIXES, help="a binary, source that embeds it, or the IR (default: as OUT is named)")
    add("--validate", action="store_true", help="check the result with spirv-val")
    add("-g", dest="debug", action="store_true", help="record source lines")
    add("--entry", metavar="NAME", help="build only this function, which may have results or launch kernels")
    add("--one-dispatch", action="store_true", help="compile each function to one entry point, even if that is slower")
    add("--checked", action="store_true", help="keep the bounds and value checks that a call from Python makes")
    add("--explain", action="store_true", help="print each step, its grid and temporaries, to standard error")
    add("--device-profile", metavar="FILE", help="build for the device that `vulkaninfo --json` describes there")
    add("--no-vectorize", dest="vectorize", action="store_false", help="spread loops without vectorizing them")
    add(
        "--workgroup-size", type=_size, metavar="X,Y,Z", help="use this size for every kernel, but not for a gpu.launch"
    )
    add("--strict-float", action="store_true", help="never fuse or reorder float operations")
    add("--fast-math", action="store_true", help="give up NaN, infinity, -0.0 and some accuracy for speed")
    add("--print-after", choices=[*PASSES, "all"], metavar="PASS", help=_PRINT_AFTER)
    add("--depfile", metavar="FILE", help="write the inputs as a rule for Make, Ninja or CMake")


def _size(text: str) -> tuple[int, ...]:
    try:
        return as_size([int(part) for part in text.split(",")])
    except (ValueError, SpvbinError):
        raise argparse.ArgumentTypeError(
            f"expected one to three positive integers, such as 8,8; found {text}"
        ) from None


def run(args: argparse.Namespace) -> int:
    if not args.output and args.format in (None, "spv"):
        raise usage_error("name the binary with -o")
    args.output = args.output or STREAM
    if args.output == STREAM and (args.depfile or is_batch(args.inputs)):
        raise usage_error("-o must name a file for --depfile, and a folder for several inputs")
    depfile = Depfile(args.depfile, [*args.inputs, args.output]) if args.depfile else None
    options = driver.Options(
        args.target_env, args.vectorize, args.workgroup_size, args.strict_float, args.fast_math, args.debug
    )
    options = options._replace(entry=args.entry, one_dispatch=args.one_dispatch)
    profiles = [args.device_profile] if args.device_profile else []
    if profiles:
        options = options._replace(device=_read_profile(args.device_profile))
    if args.explain:
        options = options._replace(explain=partial(print, end="", file=sys.stderr))
    if args.print_after:
        options = options._replace(after_pass=partial(_print_after, args.print_after))
    suffix = "" if is_batch(args.inputs) or names_folder(args.output) else Path(args.output).suffix
    args.format = args.format or next((name for name in _SUFFIXES if _SUFFIXES[name] == suffix), "spv")

    def build(job: Job) -> None:
        root, dependencies = read_source(job, job.read(), args.entry, checked=args.checked)
        protect(profiles, [job.target])
        if args.checked and job.source.lower().endswith(".py"):
            _warn_of_unchecked(root)
        if depfile:
            depfile.add(job.target, [*dependencies, *profiles])
        noting = options._replace(note=partial(print, f"{job.name}: note:", file=sys.stderr))
        job.write(_output(root, noting, args, name=Path(job.source if job.target == STREAM else job.target).stem))

    status = for_each(args.inputs, args.output, build, reads=[".mlir"], writes=_SUFFIXES[args.format])
    if depfile and not status:
        depfile.write()
    return status


def _read_profile(path: str) -> DeviceLimits:
    try:
        return read_profile(decode_text(Path(path).read_bytes()))
    except SpvbinError as error:
        raise SpvbinError(f"{path}: {error}") from None


def _warn_of_unchecked(root: Operation) -> None:
    for kernel in (op for op in root.walk() if op.name == "gpu.func"):
        warn(f"{kernel['sym_name']} is built without checks, because it has a workgroup size", kernel.location)


def _print_after(wanted: str, name: str, module: Operation) -> None:
    if wanted in (name, "all"):
        print(f"// ----- after {name}\n{mlir.to_text(module)}", end="", file=sys.stderr)


def read_source(
    job: Job, data: bytes, entry: str | None = None, *, checked: bool = False
) -> tuple[Operation, list[str]]:
    """The input's IR, and the files that it came from, none of which may be the job's target."""
    is_python = job.source.lower().endswith(".py")
    for start, kind in _OTHER_INPUTS.items():
        if not is_python and re.match(start, data[:4096]):
            raise SpvbinError(f"this is {kind}")
    source = Source(job.name, decode_text(data))
    if not is_python:
        return driver.read(source, entry), [] if job.source == STREAM else [job.source]
    from spvbin.jit import translate_file

    root, imported = translate_file(source, checked=checked)
    protect(imported, [job.target])
    return root, [job.source, *imported]


def _output(root: Operation, options: driver.Options, args: argparse.Namespace, name: str) -> bytes | str:
    if args.format == "mlir" and not args.validate:
        return mlir.to_text(driver.transform(root, options))
    module = driver.compile_ir(root, options)
    if args.validate:
        is_dialect = any(op.name == "spirv.module" for op in root.walk())
        validate(module, target_env=options.target_env or (None if is_dialect else "vulkan1.1"))
    if args.format == "spv":
        return bytes(module)
    if args.format == "mlir":
        return mlir.to_text(driver.transform(root, options._replace(explain=None, after_pass=None)))
    from spvbin.host.embedding import embed

    return embed(module, language=args.format, name="shader" if name == STREAM else name)

"""`spvbin run`: run a compute module on .npy files and numbers."""

from __future__ import annotations

import argparse
import io
import re
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spvbin.cli.batch import STREAM, Job, protect, reporting, usage_error
from spvbin.cli.values import assignment, number, unique
from spvbin.errors import SpvbinError
from spvbin.host.device import Device
from spvbin.host.device.bindings import find_slot
from spvbin.host.device.placement import Array
from spvbin.host.device.target import choose_target
from spvbin.host.interface import Interface, Slot, spell_slot
from spvbin.module import Module, load
from spvbin.schema.layout import MAGIC


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a binary, a .mlir or .py file, or - for standard input")
    parser.add_argument(
        "arguments",
        nargs="*",
        default=[],
        metavar="ARG",
        help="the arguments of a kernel that spvbin built: .npy files and numbers",
    )
    parser.add_argument("--entry", metavar="NAME", help="the kernel or entry point, if there are several")
    parser.add_argument("--groups", type=_counts, metavar="X,Y,Z", help="workgroups; a loop kernel needs none")
    parser.add_argument("--workgroup-size", type=_counts, metavar="X,Y,Z", help="compile .mlir or .py with this size")
    parser.add_argument("--device", metavar="NAME", help="part of a device's name, or its position (default: a GPU)")
    parser.add_argument(
        "-o", "--output", metavar="OUT.npz", help="save the results and written arrays, and do not print them"
    )
    many: dict[str, Any] = {"action": "append", "default": [], "type": assignment}
    parser.add_argument("--bind", **many, metavar="0:1=FILE.npy", help="a binding; repeat it for an array of them")
    parser.add_argument("--push", **many, metavar="MEMBER=VALUE", help="a push constant: 2.5, or 1,2,3, or FILE.npy")
    parser.add_argument("--time", action="store_true", help="also measure a run, for about a second")
    # argparse would take -1e-3 and -inf for flags.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf$|nan$)")


def run(args: argparse.Namespace) -> int:
    if args.arguments and args.bind:
        raise usage_error("give either arguments in order or --bind, not both")
    job = Job(args.input, STREAM if args.output is None else args.output)
    push = unique(args.push, "--push")
    files = [*args.arguments, *push.values(), *(path for _, path in args.bind)]
    with reporting(job.name):
        protect([job.source, *files], [job.target])
        interface = Interface(_module(job, args.entry, args.workgroup_size, checked=not args.bind))
        arguments = [_value(text) for text in args.arguments]
        bindings = _bindings(interface, args.bind)
        options = {"entry": args.entry, "groups": args.groups, "bindings": bindings or None}
        options["push"] = {member: _value(text, several=True) for member, text in push.items()}
        with Device(args.device) as device:
            if args.time:
                seconds = device.time(interface.module, *arguments, **options)
                print(f"{seconds * 1e6:,.1f} microseconds a run on {device.name}", file=sys.stderr)
            returned = device.run(interface.module, *arguments, **options)
        results = dict(_results(interface, args.entry, arguments, bindings, returned))
        job.write(_npz(results) if args.output else "".join(f"{name} =\n{one}\n" for name, one in results.items()))
        return 0
    return 1


def _counts(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,10}(,[0-9]{1,10}){0,2}", text):
        raise argparse.ArgumentTypeError(f"expected one to three counts such as 8,8,1, not {text!r}")
    return tuple(map(int, text.split(",")))


def _module(job: Job, entry: str | None, workgroup_size: tuple[int, ...] | None, *, checked: bool) -> Module:
    data = job.read()
    is_binary = MAGIC in (int.from_bytes(data[:4], "little"), int.from_bytes(data[:4], "big"))
    if is_binary or not (job.source == STREAM or job.source.lower().endswith((".mlir", ".py"))):
        if workgroup_size:
            raise usage_error("--workgroup-size is for .mlir and .py files; a binary has its own")
        return load(data)
    from spvbin.cli.build import read_source
    from spvbin.compiler import driver

    root, _ = read_source(job, data, entry, checked=checked)
    return driver.compile_ir(root, driver.Options(entry=entry, workgroup_size=workgroup_size))


def _value(text: str, *, several: bool = False) -> object:
    try:
        return [number(part) for part in text.split(",")] if several and "," in text else number(text)
    except ValueError:
        if not text.endswith(".npy") and not Path(text).exists():
            raise SpvbinError(f"`{text}` is neither a number nor a .npy file") from None
    return _array(text)


def _array(path: str) -> Array:
    with open(path, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except Exception as error:  # NumPy's reader lets through whatever its parsers raise.
            raise SpvbinError(f"{path} is not a .npy file of numbers, as numpy.save writes: {error}") from None


def _bindings(interface: Interface, given: list[tuple[str, str]]) -> dict[Slot, list[Array]]:
    bindings = defaultdict(list)
    for key, path in given:
        bindings[find_slot(interface, int(key) if key.isdecimal() else key)].append(_array(path))
    return bindings


def _results(
    interface: Interface, name: str | None, arguments: list[Any], bindings: dict[Slot, list[Array]], returned: Any
) -> Iterator[tuple[str, Array]]:
    target = choose_target(interface, name)
    if (arguments or target.program) and (kernel := target.kernel(interface)):
        written = {one.name: array for one, array in zip(kernel.given, arguments, strict=True) if one.written}
        yield from written.items()
        results = [result for result in kernel.results if not result.failures]
        for result, value in zip(results, returned if len(results) > 1 else [returned], strict=False):
            label = result.name
            while label in written:
                label += "_"
            yield label, np.asarray(value)
    for slot, binding in target.stages[0].entry.bindings.items():
        for at, array in enumerate(bindings.get(slot, ()) if binding.written else ()):
            yield spell_slot(slot) + f"[{at}]" * (binding.length != 1), array


def _npz(arrays: dict[str, Array]) -> bytes:
    """As numpy.savez writes it, but for any names: that function keeps `file` and `allow_pickle` for itself."""
    memory = io.BytesIO()
    with zipfile.ZipFile(memory, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array)
    return memory.getvalue()

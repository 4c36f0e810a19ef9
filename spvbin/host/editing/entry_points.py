"""Choosing and renaming entry points."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from spvbin.errors import SpvbinError
from spvbin.host.editing.descriptions import redescribe
from spvbin.host.inputs import NamedModule, missing, reading
from spvbin.host.stages import STAGES
from spvbin.module import Instruction, Module


def keep_entry_points(inputs: Sequence[NamedModule], wanted: Collection[str]) -> None:
    """Remove every other entry point, but not yet its code. Each is wanted as `NAME`, or as `NAME:STAGE`."""
    entries = [one for _, module in inputs for one in module.find("OpEntryPoint")]
    for name in wanted:
        if not any(name in _spellings(one) for one in entries):
            raise missing(f"there is no entry point `{name}`", inputs, _listing(entries))
    for name, module in inputs:
        with reading(name):
            _keep(module, wanted)


def _keep(module: Module, wanted: Collection[str]) -> None:
    entries = module.find("OpEntryPoint")
    kept = [one for one in entries if any(name in wanted for name in _spellings(one))]
    if not kept:
        raise missing("no entry point would be left", [module], _listing(entries))
    functions = {one["entry_point"] for one in entries} - {one["entry_point"] for one in kept}
    modes = [one for one in module.find("OpExecutionMode", "OpExecutionModeId") if one["entry_point"] in functions]
    module.remove(*(one for one in entries if one not in kept), *modes)
    kernels = {one["name"] for one in kept if one["execution_model"].name == "GLCompute"}
    redescribe(module, lambda kernel: kernel if kernel.name in kernels else None)


def _spellings(entry: Instruction) -> tuple[str, str]:
    model = entry["execution_model"].name
    return entry["name"], f"{entry['name']}:{STAGES[model].name if model in STAGES else model.lower()}"


def _listing(entries: Sequence[Instruction]) -> list[str]:
    """Stages are shown where they tell two entry points apart."""
    spellings = dict.fromkeys(map(_spellings, entries))
    uses = Counter(name for name, _ in spellings)
    return [name if uses[name] == 1 else with_stage for name, with_stage in spellings]


def rename_entry_points(inputs: Sequence[NamedModule], names: Mapping[str, str]) -> None:
    """Make all the renames at once."""
    present = dict.fromkeys(one["name"] for _, module in inputs for one in module.find("OpEntryPoint"))
    for old, new in names.items():
        if old not in present:
            raise missing(f"there is no entry point `{old}`", inputs, present)
        if not new or "\0" in new:
            raise SpvbinError(f"{new!r} cannot be the name of an entry point")
    for name, module in inputs:
        with reading(name):
            _rename(module, names)


def _rename(module: Module, names: Mapping[str, str]) -> None:
    entries = module.find("OpEntryPoint")
    for one in entries:
        if one["name"] in names:
            one.update(name=names[one["name"]])
    for (model, name), uses in Counter((one["execution_model"].name, one["name"]) for one in entries).items():
        if uses > 1 and name in names.values():
            raise SpvbinError(f"two {model} entry points would collide under the name `{name}`")
    redescribe(module, lambda kernel: replace(kernel, name=names.get(kernel.name, kernel.name)))

"""Choosing and renaming entry points."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from spvbin.abi.kernel import KernelDescription
from spvbin.abi.program import DispatchStep, Step
from spvbin.errors import SpvbinError, warn
from spvbin.host.editing.descriptions import redescribe
from spvbin.host.inputs import NamedModule, missing, reading
from spvbin.host.interface import Interface, claimed_names
from spvbin.host.stages import STAGES
from spvbin.module import Instruction, Module


def keep_entry_points(inputs: Sequence[NamedModule], wanted: Collection[str]) -> None:
    """Remove every other entry point, but not yet its code. Each is wanted as `NAME`, or as `NAME:STAGE`."""
    choices = [_choices(module) for _, module in inputs]
    present = [spellings for of_module in choices for spellings in of_module.values()]
    for name in wanted:
        if not any(name in spellings for spellings in present):
            raise missing(f"there is no entry point `{name}`", inputs, _listing(present))
    for (name, module), of_module in zip(inputs, choices, strict=True):
        with reading(name):
            _keep(module, of_module, wanted)


def _keep(module: Module, choices: Mapping[Instruction, Sequence[str]], wanted: Collection[str]) -> None:
    kept = {one for one, spellings in choices.items() if any(name in wanted for name in spellings)}
    if not kept:
        raise missing("no entry point would be left", [module], _listing(choices.values()))
    functions = {one["entry_point"] for one in choices} - {one["entry_point"] for one in kept}
    modes = [one for one in module.find("OpExecutionMode", "OpExecutionModeId") if one["entry_point"] in functions]
    module.remove(*(one for one in choices if one not in kept), *modes)
    names = {one["name"] for one in kept if one["execution_model"].name == "GLCompute"}

    def if_whole(kernel: KernelDescription) -> KernelDescription | None:
        if names.issuperset(kernel.dispatches):
            return kernel
        if not names.isdisjoint(kernel.dispatches):
            warn(f"only some steps of `{kernel.name}` are kept, so they are no longer described as a program")
        return None

    redescribe(module, if_whole)


def _choices(module: Module) -> Mapping[Instruction, Sequence[str]]:
    """The spellings that choose each entry point: its program's name and then its own, without the stage and with."""
    owners, choices = Interface(module).owners, {}
    for entry in module.find("OpEntryPoint"):
        name, model = entry["name"], entry["execution_model"].name
        stage = STAGES[model].name if model in STAGES else model.lower()
        whole = owners[name].name if name in owners and model == "GLCompute" else name
        choices[entry] = whole, f"{whole}:{stage}", name, f"{name}:{stage}"
    return choices


def _listing(choices: Iterable[Sequence[str]]) -> list[str]:
    """Stages are shown where they tell two entry points apart."""
    spellings = dict.fromkeys((name, with_stage) for name, with_stage, *_ in choices)
    uses = Counter(name for name, _ in spellings)
    return [name if uses[name] == 1 else with_stage for name, with_stage in spellings]


def rename_entry_points(inputs: Sequence[NamedModule], names: Mapping[str, str]) -> None:
    """Make all the renames at once. The steps of a program follow its name."""
    choices = [spellings for _, module in inputs for spellings in _choices(module).values()]
    for old, new in names.items():
        if not any(old in spellings[::2] for spellings in choices):
            raise missing(f"there is no entry point `{old}`", inputs, dict.fromkeys(one[0] for one in choices))
        if not new or "\0" in new:
            raise SpvbinError(f"{new!r} cannot be the name of an entry point")
    for name, module in inputs:
        with reading(name):
            _rename(module, names)


def _rename(module: Module, given: Mapping[str, str]) -> None:
    names = {
        step: given[kernel.name] + step.removeprefix(kernel.name)
        for step, kernel in Interface(module).owners.items()
        if kernel.name in given and step.startswith(kernel.name)
    } | dict(given)
    for (model, name), uses in Counter((model, names.get(name, name)) for model, name in claimed_names(module)).items():
        if uses > 1 and name in names.values():
            raise SpvbinError(f"two {model} entry points would collide under the name `{name}`")
    for one in module.find("OpEntryPoint"):
        if one["name"] in names:
            one.update(name=names[one["name"]])

    def renamed(steps: Sequence[Step]) -> tuple[Step, ...]:
        return tuple(
            step._replace(entry_point=names.get(step.entry_point, step.entry_point))
            if isinstance(step, DispatchStep)
            else step._replace(steps=renamed(step.steps))
            for step in steps
        )

    redescribe(module, lambda one: replace(one, name=names.get(one.name, one.name), steps=renamed(one.steps)))

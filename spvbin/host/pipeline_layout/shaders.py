"""The entry points of several modules as the stages of a pipeline."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from spvbin.errors import SpvbinError, warn
from spvbin.host.inputs import Modules, named_copies, reading
from spvbin.host.interface import EntryPoint, Interface
from spvbin.host.stages import STAGE_FLAGS, STAGES, Stage
from spvbin.module.model import ModuleSource

_FIRST_STAGES = {"graphics": "vert", "mesh": "mesh", "ray-tracing": "rgen", "compute": "comp"}
_PARTNERS = {"tesc": "tese", "tese": "tesc"}


class Shader(NamedTuple):
    """An entry point as one stage."""

    file: str
    interface: Interface
    entry: EntryPoint

    @property
    def stage(self) -> Stage:
        return STAGES[self.entry.model]

    def __str__(self) -> str:
        which = f" `{self.entry.name}`" if len(self.interface.entry_points) > 1 else ""
        return f"the {self.stage.name} stage{which} of {self.file}"


def read_modules(given: ModuleSource | Modules) -> dict[str, Interface]:
    return {file: Interface(module) for file, module in named_copies(given)}


def shaders_of(interfaces: Mapping[str, Interface], entries: Collection[str] = ()) -> list[Shader]:
    """In pipeline order. A module that has any of `entries` gives only those, and another gives all that it has."""
    shaders, entries = [], [entries] if isinstance(entries, str) else entries
    for file, interface in interfaces.items():
        with reading(file):
            named = [one for one in interface.entry_points if entries and interface.is_named(one.name, entries)]
            chosen = named or interface.entry_points
            if not chosen:
                raise SpvbinError("the module has no entry point")
            if foreign := next((one for one in chosen if one.model not in STAGES), None):
                raise SpvbinError(f"no Vulkan pipeline takes the {foreign.model} entry point `{foreign.name}`")
            shaders += [Shader(file, interface, entry) for entry in chosen]
    if absent := [name for name in entries if not any(s.interface.is_named(s.entry.name, [name]) for s in shaders)]:
        raise SpvbinError(f"no module has an entry point `{min(absent)}`")
    return sorted(shaders, key=lambda shader: in_pipeline_order(shader.stage.name))


def in_pipeline_order(stage: str) -> int:
    return list(STAGE_FLAGS).index(stage)


def kind_of(shaders: Sequence[Shader]) -> str:
    """Raises unless one pipeline can hold them all. Compute and ray-tracing stages may come many times."""
    leader = next((shader for shader in shaders if shader.stage.pipeline), shaders[0])
    kind = leader.stage.pipeline or "graphics"
    rasterizes = kind in ("graphics", "mesh")
    for shader in shaders:
        if shader.stage.pipeline != kind and not (rasterizes and shader.stage.name == "frag"):
            raise SpvbinError(f"{leader} and {shader} cannot be in one pipeline")
    for one, other in pairwise(shaders):
        if rasterizes and one.stage.name == other.stage.name:
            advice = "; choose one with --entry" if one.interface is other.interface else ""
            raise SpvbinError(f"a {kind} pipeline has each stage once, but here are {one} and {other}{advice}")
    return kind


def warn_of_missing_stages(kind: str, shaders: Sequence[Shader]) -> None:
    """A pipeline library may hold a part, so this is no error."""
    for stage in _missing_stages(kind, shaders):
        warn(f"this {kind} pipeline has no {stage} stage")


def is_whole_pipeline(interfaces: Mapping[str, Interface]) -> bool:
    """Whether the modules are the stages of just one pipeline that draws or traces, whether or not they match."""
    try:
        kind = kind_of(shaders := shaders_of(interfaces))
    except SpvbinError:
        return False
    return kind != "compute" and not _missing_stages(kind, shaders)


def _missing_stages(kind: str, shaders: Sequence[Shader]) -> list[str]:
    present = {shader.stage.name for shader in shaders}
    needed = [_FIRST_STAGES[kind], *(partner for stage, partner in _PARTNERS.items() if stage in present)]
    return [stage for stage in needed if stage not in present]

"""The entry points of several modules as the stages of a pipeline."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple, TypeAlias, TypeGuard, cast

from spvbin.errors import FileError, SpvbinError, warn
from spvbin.host.declarations import assuming_valid, private_copy
from spvbin.host.interface import EntryPoint, Interface
from spvbin.host.stages import STAGE_FLAGS, STAGES, Stage
from spvbin.module import Module
from spvbin.module.model import ModuleSource

Modules: TypeAlias = Iterable[ModuleSource] | Mapping[str, ModuleSource]
"""A mapping gives each module a name. Otherwise a file has its path, and any other module its position."""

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


@contextmanager
def reading(file: str) -> Iterator[None]:
    """Say which of several modules an error is about."""
    try:
        with assuming_valid():
            yield
    except FileError:
        raise
    except SpvbinError as error:
        raise SpvbinError(f"{file}: {error}") from error


def is_single(modules: ModuleSource | Modules) -> TypeGuard[ModuleSource]:
    """Paths and buffers can be iterated too."""
    if isinstance(modules, Module | str | os.PathLike):
        return True
    try:
        memoryview(cast("bytes", modules))
    except TypeError:
        return not isinstance(modules, Iterable)
    return True


def read_modules(given: ModuleSource | Modules) -> dict[str, Interface]:
    modules = [given] if is_single(given) else cast("Modules", given)
    if not isinstance(modules, Mapping):
        modules = {
            os.fspath(one) if isinstance(one, str | os.PathLike) else f"module {at}": one
            for at, one in enumerate(modules)
        }
    if not modules:
        raise SpvbinError("expected at least one module")
    interfaces = {}
    for file, source in modules.items():
        with reading(file):
            interfaces[file] = Interface(private_copy(source))
    return interfaces


def shaders_of(interfaces: Mapping[str, Interface], entries: Collection[str] = ()) -> list[Shader]:
    """In pipeline order. A module that has any of `entries` gives only those, and another gives all that it has."""
    shaders, entries = [], [entries] if isinstance(entries, str) else entries
    for file, interface in interfaces.items():
        with reading(file):
            chosen = [one for one in interface.entry_points if one.name in entries] or interface.entry_points
            if not chosen:
                raise SpvbinError("the module has no entry point")
            if foreign := next((one for one in chosen if one.model not in STAGES), None):
                raise SpvbinError(f"no Vulkan pipeline takes the {foreign.model} entry point `{foreign.name}`")
            shaders += [Shader(file, interface, entry) for entry in chosen]
    if absent := set(entries) - {shader.entry.name for shader in shaders}:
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

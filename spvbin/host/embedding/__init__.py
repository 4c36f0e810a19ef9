"""Modules as C or Rust source, with all that an application needs in order to bind and launch them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from typing import Any

from spvbin.abi.constants import holds_constants
from spvbin.errors import SpvbinError, warn
from spvbin.host import requirements
from spvbin.host.declarations import assuming_valid, driver_words, private_copy
from spvbin.host.editing import edit
from spvbin.host.embedding import c, rust
from spvbin.host.embedding.definitions import Group, NamedConstant, SourcePlan, Words
from spvbin.host.embedding.module_plan import ModulePlanner
from spvbin.host.embedding.names import SourceNames, module_prefixes, stem
from spvbin.host.embedding.pipeline_plan import plan_pipeline
from spvbin.host.inputs import Modules, is_single, reading
from spvbin.host.interface import Interface
from spvbin.host.pipeline_layout import PipelineLayout, is_whole_pipeline, lay_out_pipeline, read_modules, shaders_of
from spvbin.module.model import Module, ModuleSource

__all__ = ["embed"]

_WRITERS = {"c": c.write, "rust": rust.write}


def embed(
    module: ModuleSource | Modules,
    *,
    language: str = "c",
    name: str = "shader",
    strip: bool = False,
    pipeline: bool | None = None,
    entries: Collection[str] = (),
    unsized_count: int | None = None,
) -> str:
    """The text of a C header or of a Rust module, for one module or several. Every name in it starts with `name`.

    `strip` takes debug information out of the words, and the source keeps the names. Several modules that are the
    stages of one pipeline get its layout as tables; `pipeline` forces those on or off. In the tables, an
    array with no length has `unsized_count` descriptors, and `entries` chooses as for `reflect_pipeline`.
    """
    if language not in _WRITERS:
        raise SpvbinError(f"the language must be {' or '.join(_WRITERS)}, not {language!r}")
    if unsized_count is not None and not 0 < unsized_count < 1 << 32:
        raise SpvbinError(f"the count of descriptors must be from 1 to {2**32 - 1}, not {unsized_count}")
    if is_single(module):
        interfaces, prefixes = {name: Interface(private_copy(module))}, {name: ""}
    else:
        interfaces = read_modules(module)
        prefixes = module_prefixes(interfaces)

    def about(file: str) -> AbstractContextManager[None]:
        return reading(file) if prefixes[file] else assuming_valid()

    layout = _layout(interfaces, pipeline, entries)

    names, words, needs = SourceNames(), {}, list(layout.needs if layout else ())
    for file, interface in interfaces.items():
        with about(file):
            shipped = Interface(_stripped(interface.module)) if strip else interface
            words[file] = Words(names.values.claim(f"{prefixes[file]}words"), driver_words(shipped.module))
            needs += requirements.needs(shipped)
    # The fixed names are claimed first, so that a resource of the same name is the one to give way.
    summary = requirements.summary(needs)
    groups = [Group([NamedConstant.claim(names, "extension_count", len(summary["extensions"]))], None)]
    with assuming_valid():
        arrays = {file: one.name for file, one in words.items()}
        tables = plan_pipeline(layout, names, arrays, unsized_count) if layout else None
    for file, interface in interfaces.items():
        with about(file):
            groups += ModulePlanner(interface, names, prefixes[file]).groups(words[file])
    plan = SourcePlan(
        stem(name, "shader").lower(), _spell(summary), summary["extensions"], groups, [*words.values()], tables
    )
    with assuming_valid():
        return _WRITERS[language](plan)


def _stripped(module: Module) -> Module:
    """A program's constants go too, since the source has them as an array."""
    stripped = edit(module, strip=True)
    stripped.remove(*(one for one in stripped.find("OpString") if holds_constants(one["string"])))
    return stripped


def _layout(
    interfaces: Mapping[str, Interface], wanted: bool | None, entries: Collection[str]
) -> PipelineLayout | None:
    if wanted or (wanted is None and entries):
        return lay_out_pipeline(shaders_of(interfaces, entries))
    if wanted is None and len(interfaces) > 1 and is_whole_pipeline(interfaces):
        try:
            return lay_out_pipeline(shaders_of(interfaces))
        except SpvbinError as error:
            warn(f"there are no pipeline tables, because {error}")
    return None


def _spell(summary: Mapping[str, Any]) -> str:
    lists = (summary[key] for key in ("instance_extensions", "extensions", "features", "properties"))
    return ", ".join([f"Vulkan {summary['vulkan_version']}", *(name for names in lists for name in names)])

"""Modules as C or Rust source, with all that an application needs in order to bind and launch them."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from spvbin.errors import SpvbinError, warn
from spvbin.host import requirements
from spvbin.host.declarations import assuming_valid, driver_words, private_copy
from spvbin.host.editing import edit
from spvbin.host.embedding import c, rust
from spvbin.host.embedding.definitions import Names, Plan, Words
from spvbin.host.embedding.module_plan import ModulePlanner
from spvbin.host.embedding.names import NameTable, module_names, stem
from spvbin.host.embedding.pipeline_plan import plan_pipeline
from spvbin.host.interface import Interface
from spvbin.host.pipeline_layout import (
    Modules,
    PipelineLayout,
    is_single,
    is_whole_pipeline,
    lay_out_pipeline,
    read_modules,
    reading,
    shaders_of,
)
from spvbin.module.model import ModuleSource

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
    stages of one pipeline get its layout as tables; `pipeline` demands those, or leaves them out. In the tables, an
    array with no length has `unsized_count` descriptors, and `entries` chooses as for `reflect_pipeline`.
    """
    if language not in _WRITERS:
        raise SpvbinError(f"the language must be {' or '.join(_WRITERS)}, not {language!r}")
    if unsized_count is not None and not 0 < unsized_count < 1 << 32:
        raise SpvbinError(
            f"the count of descriptors must be positive and fit in 32 bits, which {unsized_count} does not"
        )
    if is_single(module):
        interfaces, prefixes = {name: Interface(private_copy(module))}, [""]
    else:
        interfaces, taken = read_modules(module), NameTable()
        prefixes = [f"{taken.claim(one)}_" for one in module_names(list(interfaces))]
    layout = _layout(interfaces, pipeline, entries)

    names, groups, words, needs = Names(), [], {}, list(layout.needs if layout else ())
    for (file, interface), prefix in zip(interfaces.items(), prefixes, strict=True):
        with reading(file) if prefix else assuming_valid():
            shipped = Interface(edit(interface.module, strip=True)) if strip else interface
            words[file] = Words(names.values.claim(f"{prefix}words"), driver_words(shipped.module))
            groups += ModulePlanner(interface, names, prefix).groups(len(words[file].words))
            needs += requirements.needs(shipped)
    with assuming_valid():
        arrays = {file: one.name for file, one in words.items()}
        tables = plan_pipeline(layout, names, arrays, unsized_count) if layout else None
        return _WRITERS[language](Plan(stem(name, "shader").lower(), _spell(needs), groups, [*words.values()], tables))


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


def _spell(needs: list[requirements.Need]) -> str:
    summary = requirements.summary(needs)
    lists = (summary[key] for key in ("instance_extensions", "extensions", "features", "properties"))
    return ", ".join([f"Vulkan {summary['vulkan_version']}", *(name for names in lists for name in names)])

"""The report on a whole pipeline."""

from __future__ import annotations

from collections.abc import Collection

from spvbin.host import requirements
from spvbin.host.inputs import Modules, reading
from spvbin.host.pipeline_layout import PushRange, StageAttribute, lay_out_pipeline, read_modules, shaders_of
from spvbin.host.reflection.cross import Record
from spvbin.host.reflection.report import Reflection, binding_record, requirements_record
from spvbin.host.reflection.table import pipeline_table


class PipelineReflection(Reflection):
    """How to make a pipeline, as `spvbin reflect --pipeline` prints it."""

    def __str__(self) -> str:
        return pipeline_table(self._report)

    def __repr__(self) -> str:
        return f"<PipelineReflection of {', '.join(one['stage'] for one in self._report['stages'])}>"


def reflect_pipeline(modules: Modules, *, entries: Collection[str] = ()) -> PipelineReflection:
    """Merge the stages of some modules, in any order. Stages that do not match are an error that names both.

    Every entry point is a stage, but from a module that has any of `entries`, only those are taken.
    """
    interfaces = read_modules(modules)
    layout = lay_out_pipeline(shaders_of(interfaces, entries))
    needs = list(layout.needs)
    for file, interface in interfaces.items():
        with reading(file):
            needs += requirements.needs(interface)
    bindings = [binding_record(one.binding) | {"stages": list(one.stages)} for one in layout.bindings]
    stages = [{"stage": one.stage.name, "entry_point": one.entry.name, "file": one.file} for one in layout.shaders]
    return PipelineReflection(
        {
            "kind": layout.kind,
            "stages": stages,
            "bindings": [one for one in bindings if one["stages"]],
            "unused_bindings": [one for one in bindings if not one["stages"]],
            "push_constant_ranges": [*map(_push_range, layout.push_ranges)],
            "push_constant_updates": [*map(_push_range, layout.push_updates)],
            "vertex_attributes": [*map(_attribute, layout.vertex_attributes)],
            "fragment_outputs": [*map(_attribute, layout.fragment_outputs)],
            "requirements": requirements_record(needs, [one.module for one in interfaces.values()]),
        }
    )


def _push_range(range: PushRange) -> Record:
    return {"stages": list(range.stages), "offset": range.offset_bytes, "size": range.size_bytes}


def _attribute(attribute: StageAttribute) -> Record:
    record = {"location": attribute.location, "name": attribute.name, "format": attribute.format}
    return record | ({"semantic": attribute.semantic} if attribute.semantic else {})

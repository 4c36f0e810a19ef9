"""A pipeline's layout as the tables that Vulkan's create infos point to."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from spvbin.errors import SpvbinError, warn
from spvbin.host.blocks import Field
from spvbin.host.embedding.definitions import (
    MAX_SETS,
    Enumerants,
    Group,
    NamedConstant,
    PipelineTables,
    StageRow,
    Table,
    descriptor_type,
)
from spvbin.host.embedding.names import SourceNames
from spvbin.host.embedding.structs import alignment_bytes, lay_out
from spvbin.host.interface import spell_slot
from spvbin.host.pipeline_layout import PipelineLayout, PushRange, StageAttribute
from spvbin.host.stages import STAGE_FLAGS


def plan_pipeline(
    layout: PipelineLayout, names: SourceNames, words: Mapping[str, str], unsized_count: int | None
) -> PipelineTables:
    """`words` has the name of each file's array."""
    sets, pool = _sets(layout, unsized_count)
    vertex = _vertex(layout.vertex_attributes)
    attributes = zip(layout.vertex_attributes, vertex.members, strict=True)
    others = [
        Table("pool_sizes", "VkDescriptorPoolSize", [(type, count) for type, count in pool.items() if count]),
        _push_table("push_constant_ranges", layout.push_ranges),
        _push_table("push_constant_updates", layout.push_updates),
    ]
    if layout.kind == "graphics":
        others += [
            Table(
                "vertex_bindings", "VkVertexInputBindingDescription", [(0, vertex.element_bytes)] * bool(vertex.members)
            ),
            Table(
                "vertex_attributes",
                "VkVertexInputAttributeDescription",
                [(one.location, 0, Enumerants("VkFormat", (one.format,)), at.offset_bytes) for one, at in attributes],
            ),
        ]
    stages = [StageRow(_stage_flags([one.stage.name]), words[one.file], one.entry.name) for one in layout.shaders]
    counts = {"stage": len(stages), "set": len(sets)} | {one.name[:-1]: len(one.rows) for one in [*sets, *others]}
    group = Group(
        [NamedConstant.claim(names, f"{name}_count", count) for name, count in counts.items()],
        lay_out("vertex", vertex, vertex.element_bytes, names.items) if vertex.members else None,
    )
    return PipelineTables(group, sets, others, stages)


def _sets(layout: PipelineLayout, unsized_count: int | None) -> tuple[list[Table], Counter[Enumerants]]:
    """A binding that no stage uses is there too, so that the application may still write its descriptor."""
    count = max((binding.slot[0] + 1 for binding, _ in layout.bindings), default=0)
    if count > MAX_SETS:
        raise SpvbinError(f"descriptor set {count - 1} is beyond the limit of {MAX_SETS} sets")
    sets = [Table(f"set{set}_bindings", "VkDescriptorSetLayoutBinding", []) for set in range(count)]
    pool = Counter[Enumerants]()
    for binding, stages in layout.bindings:
        type, length = descriptor_type(binding.descriptor_type), binding.length or unsized_count or 0
        if not length and stages:
            place = f"`{binding.name}` at {spell_slot(binding.slot)}"
            warn(f"the array {place} has no length, so the tables give it no descriptors; set --unsized-count")
        sets[binding.slot[0]].rows.append((binding.slot[1], type, length, _stage_flags(stages)))
        pool[type] += length
    return sets, pool


def _push_table(name: str, ranges: Iterable[PushRange]) -> Table:
    rows = [(_stage_flags(one.stages), one.offset_bytes, one.size_bytes) for one in ranges]
    return Table(name, "VkPushConstantRange", list(rows))


def _stage_flags(stages: Iterable[str]) -> Enumerants:
    return Enumerants("VkShaderStageFlags", tuple(STAGE_FLAGS[stage] for stage in stages))


def _vertex(attributes: Sequence[StageAttribute]) -> Field:
    """The attributes one after another in one buffer, each on a whole word or on its scalar's alignment."""
    members, end = [], 0
    for one in attributes:
        scalar_bytes = int(re.sub(r"\D", "", one.dtype)) // 8
        field = Field(one.semantic or one.name, end + -end % max(scalar_bytes, 4), scalar_bytes, one.dtype)
        if one.channels > 1:
            field = field._replace(shape=(one.channels,), strides_bytes=(scalar_bytes,))
        members.append(field)
        end = field.end_bytes
    vertex = Field("", 0, end, None, tuple(members))
    return vertex._replace(element_bytes=end + -end % max(alignment_bytes(vertex), 4))

"""What an application needs in order to make a pipeline of some stages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from spvbin.errors import SpvbinError
from spvbin.host.declarations import assuming_valid
from spvbin.host.formats import format_name
from spvbin.host.interface import Binding, Slot, by_slot, spell_slot
from spvbin.host.pipeline_layout import matching
from spvbin.host.pipeline_layout.matching import BindingUse
from spvbin.host.pipeline_layout.shaders import Shader, in_pipeline_order, kind_of, warn_of_missing_stages
from spvbin.host.requirements import Need, joint_needs
from spvbin.host.varyings import semantic


class SharedBinding(NamedTuple):
    binding: Binding
    stages: tuple[str, ...]
    """Those whose code uses it. There is none for a binding that is only declared."""


class PushRange(NamedTuple):
    offset_bytes: int
    size_bytes: int
    stages: tuple[str, ...]

    @property
    def end_bytes(self) -> int:
        return self.offset_bytes + self.size_bytes


class StageAttribute(NamedTuple):
    """All that a vertex shader reads, or a fragment shader writes, at one location."""

    name: str
    location: int
    dtype: str
    channels: int
    semantic: str | None

    @property
    def format(self) -> str:
        return format_name(self.dtype, self.channels)


class PipelineLayout(NamedTuple):
    kind: str
    shaders: Sequence[Shader]
    bindings: list[SharedBinding]
    push_ranges: list[PushRange]
    vertex_attributes: list[StageAttribute]
    fragment_outputs: list[StageAttribute]
    needs: list[Need]
    """What the device needs beyond what each module does."""

    @property
    def push_updates(self) -> list[PushRange]:
        """Where ranges overlap, vkCmdPushConstants must name every stage that has the bytes, and no other."""
        edges = sorted({edge for one in self.push_ranges for edge in (one.offset_bytes, one.end_bytes)})
        pieces = (PushRange(start, end - start, _in_order(self._stages_with(start))) for start, end in pairwise(edges))
        return [piece for piece in pieces if piece.stages]

    def _stages_with(self, offset_bytes: int) -> Iterator[str]:
        for one in self.push_ranges:
            yield from one.stages if one.offset_bytes <= offset_bytes < one.end_bytes else ()


def lay_out_pipeline(shaders: Sequence[Shader]) -> PipelineLayout:
    """`shaders` are in pipeline order. If they do not fit together, the error lists every fault."""
    kind = kind_of(shaders)
    with assuming_valid():
        uses = defaultdict(list)
        for shader in shaders:
            for slot, binding in shader.entry.bindings.items():
                uses[slot].append(BindingUse(shader, binding))
        links = list(matching.links(shaders)) if kind in ("graphics", "mesh") else []
        faults = [fault for slot in sorted(uses) for fault in matching.binding_faults(uses[slot])]
        if faults := [*faults, *matching.link_faults(links), *matching.payload_faults(shaders)]:
            raise SpvbinError(faults[0] if len(faults) == 1 else "\n  ".join(["the stages do not match:", *faults]))
        warn_of_missing_stages(kind, shaders)
        if kind != "compute":  # Compute stages run one by one, and the application may bind and push between them.
            _compare_blocks(shaders, uses)
        return PipelineLayout(
            kind,
            shaders,
            _bindings(shaders, uses),
            _push_ranges(shaders),
            _attributes(shaders, "vert", "Input"),
            _attributes(shaders, "frag", "Output"),
            [*matching.link_needs(links), *joint_needs([shader.interface.module for shader in shaders])],
        )


def _compare_blocks(shaders: Sequence[Shader], uses: dict[Slot, list[BindingUse]]) -> None:
    for slot, users in uses.items():
        if users[0].binding.descriptor_type == "UNIFORM_BUFFER":
            blocks = [(shader, shader.interface.block(binding.views[0])) for shader, binding in users]
            matching.warn_of_different_blocks(f"binding {spell_slot(slot)}", blocks)
    pushed = [(shader, block) for shader in shaders if (block := shader.interface.push_block(shader.entry))]
    matching.warn_of_different_blocks("the push constants", pushed)


def _bindings(shaders: Sequence[Shader], uses: dict[Slot, list[BindingUse]]) -> list[SharedBinding]:
    found = {
        slot: SharedBinding(binding, ())
        for shader in reversed(shaders)
        for slot, binding in by_slot(shader.interface.variables.values()).items()
    }
    for slot, users in uses.items():
        binding = by_slot(view for use in users for view in use.binding.views)[slot]
        found[slot] = SharedBinding(binding, _in_order(use.shader.stage.name for use in users))
    return [found[slot] for slot in sorted(found)]


def _push_ranges(shaders: Sequence[Shader]) -> list[PushRange]:
    """Vulkan lets a stage be in one range only, so that spans what all its shaders read."""
    edges = defaultdict[str, list[int]](list)
    for shader in shaders:
        if (block := shader.interface.push_block(shader.entry)) and block.members:
            start = min(member.offset_bytes for member in block.members)
            edges[shader.stage.name] += [start - start % 4, shader.interface.push_bytes(shader.entry)]
        if kernel := shader.interface.owners.get(shader.entry.name):  # Every argument is pushed, used or not.
            edges[shader.stage.name] += [0, kernel.push_bytes]
    stages = defaultdict(list)
    for stage, offsets in edges.items():
        stages[min(offsets), max(offsets)].append(stage)
    return [PushRange(start, end - start, tuple(names)) for (start, end), names in stages.items() if end > start]


def _attributes(shaders: Sequence[Shader], stage: str, storage: str) -> list[StageAttribute]:
    """Variables that share a location, each with some of its components, share one attribute."""
    found = []
    for shader in (one for one in shaders if one.stage.name == stage):
        for location, group in groupby(matching.varyings_of(shader, storage), lambda one: one.location):
            first, *_ = parts = list(group)
            channels = max(one.component // (2 if one.dtype.endswith("64") else 1) + one.lanes for one in parts)
            name = ", ".join(one.name for one in parts)
            found.append(
                StageAttribute(
                    name, location, first.dtype, channels, semantic(shader.interface.module, first.variable.id)
                )
            )
    return found


def _in_order(stages: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(stages), key=in_pipeline_order))

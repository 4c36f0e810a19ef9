"""The compute pipelines of a module, and the descriptor sets that they share."""

from __future__ import annotations

import ctypes
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from spvbin.abi.program import MAX_GROUPS
from spvbin.host.declarations import driver_words
from spvbin.host.device.api import Handle, fetch, vk
from spvbin.host.device.commands import Commands
from spvbin.host.device.launch import Dispatch
from spvbin.host.device.logical import LogicalDevice, Owner
from spvbin.host.interface import EntryPoint, Slot
from spvbin.module import Module

COUNTED_AS = {
    "STORAGE_BUFFER": ["StorageBuffers"],
    "UNIFORM_BUFFER": ["UniformBuffers"],
    "STORAGE_IMAGE": ["StorageImages"],
    "SAMPLED_IMAGE": ["SampledImages"],
    "STORAGE_TEXEL_BUFFER": ["StorageImages"],
    "UNIFORM_TEXEL_BUFFER": ["SampledImages"],
    "SAMPLER": ["Samplers"],
    "COMBINED_IMAGE_SAMPLER": ["SampledImages", "Samplers"],
}
"""The types of descriptor that can be supplied, and the limits that count each, after `maxPerStageDescriptor`."""


class Descriptors(NamedTuple):
    """What lies at one slot."""

    type: str
    length: int


class Stage(NamedTuple):
    """How an entry point becomes a pipeline."""

    entry: EntryPoint
    subgroup_size: int | None = None


class Pipelines(Owner):
    """The pipelines of `stages`, all with one layout. Each is made when it is first dispatched."""

    def __init__(
        self,
        device: LogicalDevice,
        module: Module,
        stages: Iterable[Stage],
        descriptors: Mapping[Slot, Descriptors],
        push_bytes: int,
        in_bounds: bool,
    ) -> None:
        super().__init__(device)
        self.descriptors = descriptors
        self._check_counts()
        self.push_bytes = push_bytes
        sets = range(max((slot[0] + 1 for slot in descriptors), default=0))
        self._set_layouts = [self._set_layout(set) for set in sets]
        ranges = [vk.VkPushConstantRange(stageFlags=vk.VK_SHADER_STAGE_COMPUTE_BIT, size=push_bytes)] * bool(push_bytes)
        info = vk.VkPipelineLayoutCreateInfo(pSetLayouts=self._set_layouts, pPushConstantRanges=ranges)
        self._layout = self.create(vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout, info)
        words = driver_words(module)
        code = (ctypes.c_uint32 * len(words)).from_buffer_copy(words)
        info = vk.VkShaderModuleCreateInfo(codeSize=words.nbytes, pCode=code)
        self._shader = self.create(vk.vkCreateShaderModule, vk.vkDestroyShaderModule, info)
        self._stages = {stage.entry.name: stage for stage in stages}
        self._in_bounds = in_bounds
        capabilities = (one["capability"].name for one in module.find("OpCapability"))
        uses_subgroups = any(name.startswith(("GroupNonUniform", "Subgroup")) for name in capabilities)
        # From SPIR-V 1.6 on, subgroups are full without asking wherever the workgroup's size allows.
        self._wants_full_subgroups = uses_subgroups and module.version < (1, 6)
        self._handles: dict[str, Handle] = {}

    def descriptor_sets(self, owner: Owner, resources: Mapping[Slot, list[Any]]) -> Sequence[Handle]:
        """Sets that live as long as `owner`. A resource is a buffer's info, an image's info or a buffer view."""
        if not self.descriptors:
            return ()
        sizes = [
            vk.VkDescriptorPoolSize(type=_number(type), descriptorCount=n) for type, n in self.descriptors.values()
        ]
        info = vk.VkDescriptorPoolCreateInfo(maxSets=len(self._set_layouts), pPoolSizes=sizes)
        pool = owner.create(vk.vkCreateDescriptorPool, vk.vkDestroyDescriptorPool, info)
        info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=self._set_layouts)
        sets: Any = (ctypes.c_uint64 * len(self._set_layouts))()
        vk.vkAllocateDescriptorSets(self.device.handle, info, sets)
        for (set, binding), (type, _) in self.descriptors.items():
            member = "pTexelBufferView" if "TEXEL" in type else "pBufferInfo" if "BUFFER" in type else "pImageInfo"
            write = vk.VkWriteDescriptorSet(
                dstSet=sets[set], dstBinding=binding, descriptorType=_number(type), **{member: resources[set, binding]}
            )
            vk.vkUpdateDescriptorSets(self.device.handle, 1, write, 0, None)
        return sets  # type: ignore[no-any-return]

    def bind(self, commands: Commands, sets: Sequence[Handle]) -> None:
        if sets:
            compute = vk.VK_PIPELINE_BIND_POINT_COMPUTE
            vk.vkCmdBindDescriptorSets(commands.handle, compute, self._layout, 0, len(sets), sets, 0, None)

    def dispatch(self, commands: Commands, dispatches: Sequence[Dispatch]) -> None:
        """Record them, with the barriers between them. This is all that a long loop does for each of its steps."""
        handle, size_bytes, stage = commands.handle, self.push_bytes, vk.VK_SHADER_STAGE_COMPUTE_BIT
        last_entry = last_groups = last_push = None
        for (entry, groups, barrier), push in dispatches:
            if groups is not last_groups:
                self._check_grid(last_groups := groups)
            if barrier and last_entry is not None:
                vk.vkCmdPipelineBarrier(*commands.compute_barrier)
            if entry != last_entry:
                pipeline = self._handles.get(last_entry := entry) or self._pipeline(entry)
                vk.vkCmdBindPipeline(handle, vk.VK_PIPELINE_BIND_POINT_COMPUTE, pipeline)
            if size_bytes and push is not last_push:
                block = (last_push := push).ljust(size_bytes, b"\0")
                vk.vkCmdPushConstants(handle, self._layout, stage, 0, size_bytes, block)
            vk.vkCmdDispatch(handle, *groups)

    def _check_grid(self, groups: Sequence[int]) -> None:
        if max(groups) > MAX_GROUPS:
            for axis, count in enumerate(groups):
                what = f"the number of workgroups along {'xyz'[axis]}"
                self.device.hardware.within("maxComputeWorkGroupCount", count, what, axis)

    def _check_counts(self) -> None:
        totals: Counter[str] = Counter()
        for type, length in self.descriptors.values():
            totals.update(dict.fromkeys(COUNTED_AS[type], length))
        for kind, total in totals.items():
            self.device.hardware.within(f"maxPerStageDescriptor{kind}", total, f"the number of {kind}")

    def _set_layout(self, set: int) -> Handle:
        stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        bindings = [
            vk.VkDescriptorSetLayoutBinding(
                binding=slot[1], descriptorType=_number(type), descriptorCount=length, stageFlags=stage
            )
            for slot, (type, length) in self.descriptors.items()
            if slot[0] == set
        ]
        info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        return self.create(vk.vkCreateDescriptorSetLayout, vk.vkDestroyDescriptorSetLayout, info)

    def _pipeline(self, name: str) -> Handle:
        (entry, subgroup_size), hardware = self._stages[name], self.device.hardware
        assert entry.workgroup_size
        fits = not entry.workgroup_size[0] % hardware.properties["subgroupSize"]
        full = subgroup_size or (self._wants_full_subgroups and fits and "computeFullSubgroups" in hardware.features)
        required = None
        if subgroup_size:
            required = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=subgroup_size)
        stage = vk.VkPipelineShaderStageCreateInfo(
            pNext=required,
            flags=vk.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT if full else 0,
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=self._shader,
            pName=name.encode(errors="surrogateescape"),
        )
        robustness = None
        if self._in_bounds and "pipelineRobustness" in hardware.features:
            disabled = vk.VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED
            robustness = vk.VkPipelineRobustnessCreateInfo(storageBuffers=disabled, uniformBuffers=disabled)
        info = vk.VkComputePipelineCreateInfo(pNext=robustness, stage=stage, layout=self._layout)
        handle: Handle = fetch(vk.vkCreateComputePipelines, self.device.handle, 0, 1, info, None)
        self.at_end(partial(vk.vkDestroyPipeline, self.device.handle, handle, None))
        self._handles[name] = handle
        return handle


def _number(descriptor_type: str) -> int:
    return int(getattr(vk, f"VK_DESCRIPTOR_TYPE_{descriptor_type}"))

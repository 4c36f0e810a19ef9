"""The compute pipelines of a module, and the descriptor sets that they share."""

from __future__ import annotations

import ctypes
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from spvbin.errors import SpvbinError
from spvbin.host.declarations import driver_words
from spvbin.host.device.api import Handle, fetch, vk
from spvbin.host.device.commands import Commands
from spvbin.host.device.hardware import Hardware
from spvbin.host.device.launch import Dispatch
from spvbin.host.device.logical import LogicalDevice, Owner
from spvbin.host.interface import EntryPoint, Interface, Slot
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


def choose_entry(interface: Interface, name: str | None) -> EntryPoint:
    runnable = [entry for entry in interface.entry_points if entry.model == "GLCompute"]
    if not runnable:
        others = ", ".join(f"`{entry.name}` is {entry.model}" for entry in interface.entry_points)
        raise SpvbinError(f"the module has no compute entry point{others and f': {others}'}")
    found = [entry for entry in runnable if name in (None, entry.name)]
    listing = ", ".join(entry.name for entry in runnable)
    if not found:
        raise SpvbinError(f"there is no compute entry point `{name}`, only: {listing}")
    if name is None and len(found) > 1:
        raise SpvbinError(f"choose an entry point (`entry=` or `--entry`) from: {listing}")
    return found[0]


class Pipelines(Owner):
    """One pipeline for each of `entries`, all with one layout."""

    def __init__(
        self,
        device: LogicalDevice,
        module: Module,
        entries: Iterable[EntryPoint],
        descriptors: Mapping[Slot, Descriptors],
        push_bytes: int,
        in_bounds: bool,
    ) -> None:
        super().__init__(device)
        self.descriptors = descriptors
        self._check_counts()
        self._push_bytes = push_bytes
        self._most_groups = tuple(device.hardware.limits.maxComputeWorkGroupCount)
        sets = range(max((slot[0] + 1 for slot in descriptors), default=0))
        self._set_layouts = [self._set_layout(set) for set in sets]
        ranges = [vk.VkPushConstantRange(stageFlags=vk.VK_SHADER_STAGE_COMPUTE_BIT, size=push_bytes)] * bool(push_bytes)
        info = vk.VkPipelineLayoutCreateInfo(pSetLayouts=self._set_layouts, pPushConstantRanges=ranges)
        self._layout = self.create(vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout, info)
        words = driver_words(module)
        code = (ctypes.c_uint32 * len(words)).from_buffer_copy(words)
        info = vk.VkShaderModuleCreateInfo(codeSize=words.nbytes, pCode=code)
        shader = self.create(vk.vkCreateShaderModule, vk.vkDestroyShaderModule, info)
        self._handles = {entry.name: self._pipeline(module, shader, entry, in_bounds) for entry in entries}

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
        """Record them, with a barrier between each and the next."""
        bound = None
        for entry, groups, push in dispatches:
            for axis, most in enumerate(self._most_groups):
                if groups[axis] > most:
                    what = f"the number of workgroups along {'xyz'[axis]}"
                    self.device.hardware.within("maxComputeWorkGroupCount", groups[axis], what, axis)
            if bound is not None:
                commands.barrier()
            if entry != bound:
                vk.vkCmdBindPipeline(commands.handle, vk.VK_PIPELINE_BIND_POINT_COMPUTE, self._handles[bound := entry])
            if size_bytes := self._push_bytes:
                vk.vkCmdPushConstants(
                    commands.handle, self._layout, vk.VK_SHADER_STAGE_COMPUTE_BIT, 0, size_bytes, push
                )
            vk.vkCmdDispatch(commands.handle, *groups)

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

    def _pipeline(self, module: Module, shader: Handle, entry: EntryPoint, in_bounds: bool) -> Handle:
        full = _asks_for_full_subgroups(self.device.hardware, module, entry)
        stage = vk.VkPipelineShaderStageCreateInfo(
            flags=vk.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT if full else 0,
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=shader,
            pName=entry.name.encode(errors="surrogateescape"),
        )
        robustness = None
        if in_bounds and "pipelineRobustness" in self.device.hardware.features:
            disabled = vk.VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED
            robustness = vk.VkPipelineRobustnessCreateInfo(storageBuffers=disabled, uniformBuffers=disabled)
        info = vk.VkComputePipelineCreateInfo(pNext=robustness, stage=stage, layout=self._layout)
        handle: Handle = fetch(vk.vkCreateComputePipelines, self.device.handle, 0, 1, info, None)
        self.at_end(partial(vk.vkDestroyPipeline, self.device.handle, handle, None))
        return handle


def _asks_for_full_subgroups(hardware: Hardware, module: Module, entry: EntryPoint) -> bool:
    """From SPIR-V 1.6 on, subgroups are full without asking wherever the workgroup's size allows."""
    capabilities = (one["capability"].name for one in module.find("OpCapability"))
    if module.version >= (1, 6) or not any(name.startswith(("GroupNonUniform", "Subgroup")) for name in capabilities):
        return False
    assert entry.workgroup_size
    return (
        "computeFullSubgroups" in hardware.features
        and not entry.workgroup_size[0] % hardware.properties["subgroupSize"]
    )


def _number(descriptor_type: str) -> int:
    return int(getattr(vk, f"VK_DESCRIPTOR_TYPE_{descriptor_type}"))

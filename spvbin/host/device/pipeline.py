"""A module, checked against a device, and the compute pipelines made from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod

from spvbin.abi.kernel import Kernel
from spvbin.errors import SpvbinError
from spvbin.host.declarations import assuming_valid, driver_words
from spvbin.host.device.api import Handle, vulkan
from spvbin.host.device.call import Call
from spvbin.host.device.context import Context, Owner
from spvbin.host.interface import EntryPoint, Interface, Slot, spell_slot
from spvbin.host.requirements import needs
from spvbin.module import load

# The limits that count each type of descriptor, after `maxPerStageDescriptor`.
_COUNTED_AS = {
    "STORAGE_BUFFER": ["StorageBuffers"],
    "UNIFORM_BUFFER": ["UniformBuffers"],
    "STORAGE_IMAGE": ["StorageImages"],
    "SAMPLED_IMAGE": ["SampledImages"],
    "STORAGE_TEXEL_BUFFER": ["StorageImages"],
    "UNIFORM_TEXEL_BUFFER": ["SampledImages"],
    "SAMPLER": ["Samplers"],
    "COMBINED_IMAGE_SAMPLER": ["SampledImages", "Samplers"],
}


class Program:
    """One entry point. All that does not depend on the arguments is worked out once."""

    def __init__(self, context: Context, code: bytes, entry: str | None) -> None:
        self._context = context
        self._pipelines: dict[tuple[int, ...], Pipeline] = {}
        self._kernel: Kernel | None = None
        self.interface = Interface(load(code))
        with assuming_valid():
            self.entry = choose_entry(self.interface, entry)
            context.hardware.require(needs(self.interface))
            self._bindings = self.entry.bindings
            self._check_descriptors()
            self._check_limits()

    @property
    def kernel(self) -> Kernel | None:
        """The description is read only when it is used, so that a stale one can be bypassed with bindings."""
        self._kernel = self._kernel or self.interface.kernel(self.entry)
        return self._kernel

    def pipeline(self, call: Call) -> Pipeline:
        """The call decides how long the arrays of descriptors are whose length the module leaves open."""
        given = Counter(operand.slot for operand in call.operands)
        counts = tuple(binding.length or given[slot] or 1 for slot, binding in self._bindings.items())
        if counts not in self._pipelines:
            types = (binding.descriptor_type for binding in self._bindings.values())
            descriptors = dict(zip(self._bindings, zip(types, counts, strict=True), strict=True))
            self._pipelines[counts] = Pipeline(self._context, self.interface, self.entry, descriptors)
        return self._pipelines[counts]

    def _check_descriptors(self) -> None:
        if self.interface.module.find("OpTypePointer", storage_class="PhysicalStorageBuffer"):
            raise SpvbinError("the module follows buffer device addresses, which spvbin cannot supply")
        for variable in self.entry.variables:
            if variable.descriptor_type and not variable.slot:
                raise SpvbinError(f"`{variable.name}` has no binding, so Vulkan cannot run this module")
        for slot, binding in self._bindings.items():
            if binding.descriptor_type == "MUTABLE_EXT":
                names = " and ".join(f"`{view.name}`" for view in binding.views)
                raise SpvbinError(f"{names} share binding {spell_slot(slot)}, but need different types of descriptor")
            if binding.descriptor_type not in _COUNTED_AS:
                type = f"VK_DESCRIPTOR_TYPE_{binding.descriptor_type}"
                raise SpvbinError(
                    f"binding {spell_slot(slot)} (`{binding.name}`) is a {type}, which spvbin cannot supply"
                )

    def _check_limits(self) -> None:
        within, size = self._context.hardware.within, self.entry.workgroup_size
        if not size or 0 in size:
            raise SpvbinError(f"`{self.entry.name}` has no workgroup size")
        for axis, count in enumerate(size):
            within("maxComputeWorkGroupSize", count, f"the workgroup size along {'xyz'[axis]}", axis)
        within("maxComputeWorkGroupInvocations", prod(size), "the number of invocations in a workgroup")
        within("maxComputeSharedMemorySize", self.interface.workgroup_bytes(self.entry), "workgroup memory, in bytes,")
        within("maxPushConstantsSize", self.interface.push_bytes(self.entry), "the push-constant block, in bytes,")
        sets = max((slot[0] + 1 for slot in self._bindings), default=0)
        within("maxBoundDescriptorSets", sets, "the number of descriptor sets")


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


class Pipeline(Owner):
    def __init__(
        self, context: Context, interface: Interface, entry: EntryPoint, descriptors: Mapping[Slot, tuple[str, int]]
    ) -> None:
        super().__init__(context)
        vk = vulkan()
        self.descriptors = descriptors
        """The type and the count at each slot."""
        self._check_counts()
        self._push_bytes = interface.push_bytes(entry)
        self._stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        layouts = [self._set_layout(set) for set in range(max((slot[0] + 1 for slot in descriptors), default=0))]
        ranges = [vk.VkPushConstantRange(self._stage, 0, self._push_bytes)] if self._push_bytes else None
        self._layout = self.create("PipelineLayout", pSetLayouts=layouts or None, pPushConstantRanges=ranges)
        code = bytes(driver_words(interface.module))
        module = self.create("ShaderModule", codeSize=len(code), pCode=code)
        name = vk.ffi.new("char[]", entry.name.encode(errors="surrogateescape"))
        stage = vk.VkPipelineShaderStageCreateInfo(stage=self._stage, module=module, pName=name)
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
        self._handle = self.adopt(
            vk.vkCreateComputePipelines(context.handle, None, 1, [info], None)[0], "vkDestroyPipeline"
        )
        self._sets = self._allocate_sets(layouts) if layouts else []
        self._writes = {slot: self._write(slot) for slot in descriptors}

    def point(self, slot: Slot, resources: Sequence[object]) -> None:
        """Fill in a binding. Each element is a buffer view, or the fields of a buffer's or an image's info."""
        vk, write, type = vulkan(), self._writes[slot], self.descriptors[slot][0]
        if type.endswith("TEXEL_BUFFER"):
            field, element = "pTexelBufferView", "VkBufferView"
        elif type.endswith("BUFFER"):
            field, element = "pBufferInfo", "VkDescriptorBufferInfo"
        else:
            field, element = "pImageInfo", "VkDescriptorImageInfo"
        elements = vk.ffi.new(f"{element}[]", resources)
        setattr(write, field, elements)
        vk.lib.vkUpdateDescriptorSets(self.context.handle, 1, vk.ffi.addressof(write), 0, vk.ffi.NULL)

    def bind(self, commands: Handle, push: bytes) -> None:
        vk = vulkan()
        compute = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.lib.vkCmdBindPipeline(commands, compute, self._handle)
        if self._sets:
            vk.lib.vkCmdBindDescriptorSets(
                commands, compute, self._layout, 0, len(self._sets), self._sets, 0, vk.ffi.NULL
            )
        if self._push_bytes:
            vk.lib.vkCmdPushConstants(commands, self._layout, self._stage, 0, self._push_bytes, push)

    def _check_counts(self) -> None:
        totals: Counter[str] = Counter()
        for type, count in self.descriptors.values():
            totals.update(dict.fromkeys(_COUNTED_AS[type], count))
        for kind, total in totals.items():
            self.context.hardware.within(f"maxPerStageDescriptor{kind}", total, f"the number of {kind}")

    def _set_layout(self, set: int) -> Handle:
        bindings = [
            vulkan().VkDescriptorSetLayoutBinding(slot[1], _number(type), count, self._stage)
            for slot, (type, count) in self.descriptors.items()
            if slot[0] == set
        ]
        return self.create("DescriptorSetLayout", pBindings=bindings or None)

    def _allocate_sets(self, layouts: list[Handle]) -> list[Handle]:
        vk = vulkan()
        sizes = [vk.VkDescriptorPoolSize(_number(type), count) for type, count in self.descriptors.values()]
        pool = self.create("DescriptorPool", maxSets=len(layouts), pPoolSizes=sizes)
        wish = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        return list(vk.vkAllocateDescriptorSets(self.context.handle, wish))

    def _write(self, slot: Slot) -> Handle:
        type, count = self.descriptors[slot]
        return vulkan().VkWriteDescriptorSet(
            dstSet=self._sets[slot[0]], dstBinding=slot[1], descriptorCount=count, descriptorType=_number(type)
        )


def _number(descriptor_type: str) -> int:
    return int(getattr(vulkan(), f"VK_DESCRIPTOR_TYPE_{descriptor_type}"))

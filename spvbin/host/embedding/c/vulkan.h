//<bindings
typedef struct $buffers {
    $buffer_members
    //<flags
    /* Where each batch copies the flags: host-coherent memory, and its address. The copy is from the scratch buffer. */
    struct VkDescriptorBufferInfo $flags_member;
    const void *$mapped_member;
    //>flags
} $buffers;

static const struct {
    uint32_t set, binding;
    VkDescriptorType type;
    size_t member;
} $bindings[] = {
    $binding_rows
};

//>bindings
typedef struct $program {
    VkDevice device;
    const VkAllocationCallbacks *allocator;
    VkPipelineLayout layout;
    VkPipeline pipelines[$entry_point_count];
    //<bindings
    VkDescriptorSetLayout set_layouts[$set_count];
    VkDescriptorSet sets[$set_count];
    VkDescriptorPool pool;
    $buffers buffers;
    //>bindings
} $program;

/* Call this when the device has finished with the program's commands. A second call does nothing. */
static inline void $destroy($program *program) {
    const VkDevice device = program->device;
    if (!device) return;
    for (int i = 0; i < $entry_point_count; i++)
        SPVBIN_VK(vkDestroyPipeline)(device, program->pipelines[i], program->allocator);
    SPVBIN_VK(vkDestroyPipelineLayout)(device, program->layout, program->allocator);
    //<bindings
    SPVBIN_VK(vkDestroyDescriptorPool)(device, program->pool, program->allocator);
    for (int i = 0; i < $set_count; i++)
        SPVBIN_VK(vkDestroyDescriptorSetLayout)(device, program->set_layouts[i], program->allocator);
    //>bindings
    memset(program, 0, sizeof *program);
}

/* Makes the pipelines and the descriptor sets. `cache` and `allocator` may be null. A failure leaves nothing behind. */
static inline VkResult $create(
    $program *program, VkDevice device, VkPipelineCache cache, const VkAllocationCallbacks *allocator) {
    VkResult result = VK_SUCCESS;
    memset(program, 0, sizeof *program);
    program->device = device;
    program->allocator = allocator;
    SPVBIN_INFO_(VkPipelineLayoutCreateInfo, layout, PIPELINE_LAYOUT_CREATE_INFO);
    //<bindings
    for (uint32_t set = 0; set < $set_count && result >= 0; set++) {
        VkDescriptorSetLayoutBinding bindings[$binding_count];
        SPVBIN_INFO_(VkDescriptorSetLayoutCreateInfo, info, DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
        info.pBindings = bindings;
        for (int i = 0; i < $binding_count; i++) {
            const VkDescriptorSetLayoutBinding binding = {
                $bindings[i].binding, $bindings[i].type, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
            if ($bindings[i].set == set) bindings[info.bindingCount++] = binding;
        }
        result = SPVBIN_VK(vkCreateDescriptorSetLayout)(device, &info, allocator, &program->set_layouts[set]);
        if (result < 0) program->set_layouts[set] = VK_NULL_HANDLE;
    }
    if (result >= 0) {
        const VkDescriptorPoolSize sizes[] = {$pool_sizes};
        SPVBIN_INFO_(VkDescriptorPoolCreateInfo, info, DESCRIPTOR_POOL_CREATE_INFO);
        info.maxSets = $set_count;
        info.poolSizeCount = sizeof sizes / sizeof *sizes;
        info.pPoolSizes = sizes;
        result = SPVBIN_VK(vkCreateDescriptorPool)(device, &info, allocator, &program->pool);
        if (result < 0) program->pool = VK_NULL_HANDLE;
    }
    if (result >= 0) {
        SPVBIN_INFO_(VkDescriptorSetAllocateInfo, info, DESCRIPTOR_SET_ALLOCATE_INFO);
        info.descriptorPool = program->pool;
        info.descriptorSetCount = $set_count;
        info.pSetLayouts = program->set_layouts;
        result = SPVBIN_VK(vkAllocateDescriptorSets)(device, &info, program->sets);
    }
    layout.setLayoutCount = $set_count;
    layout.pSetLayouts = program->set_layouts;
    //>bindings
    //<push
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, $push_bytes};
    layout.pushConstantRangeCount = 1;
    layout.pPushConstantRanges = &range;
    //>push
    if (result >= 0) {
        result = SPVBIN_VK(vkCreatePipelineLayout)(device, &layout, allocator, &program->layout);
        if (result < 0) program->layout = VK_NULL_HANDLE;
    }
    VkShaderModule shader = VK_NULL_HANDLE;
    if (result >= 0) {
        SPVBIN_INFO_(VkShaderModuleCreateInfo, info, SHADER_MODULE_CREATE_INFO);
        info.codeSize = sizeof $words;
        info.pCode = $words;
        result = SPVBIN_VK(vkCreateShaderModule)(device, &info, allocator, &shader);
        if (result < 0) shader = VK_NULL_HANDLE;
    }
    for (int i = 0; i < $entry_point_count && result >= 0; i++) {
        SPVBIN_INFO_(VkComputePipelineCreateInfo, info, COMPUTE_PIPELINE_CREATE_INFO);
        info.layout = program->layout;
        info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
        info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
        info.stage.module = shader;
        info.stage.pName = $entry_points[i];
        //<subgroups
        SPVBIN_INFO_(VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT, subgroups,
            PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT);
        subgroups.requiredSubgroupSize = $subgroup_sizes[i];
        if (subgroups.requiredSubgroupSize) {
            info.stage.pNext = &subgroups;
            info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
        }
        //>subgroups
        result = SPVBIN_VK(vkCreateComputePipelines)(device, cache, 1, &info, allocator, &program->pipelines[i]);
    }
    SPVBIN_VK(vkDestroyShaderModule)(device, shader, allocator);
    if (result < 0) $destroy(program);
    return result;
}
//<bindings

/* Writes the descriptor sets. Commands that were recorded before must have finished, and cannot be used again. */
static inline void $bind($program *program, const $buffers *buffers) {
    program->buffers = *buffers;
    for (int i = 0; i < $binding_count; i++) {
        const void *member = (const char *)buffers + $bindings[i].member;
        SPVBIN_INFO_(VkWriteDescriptorSet, update, WRITE_DESCRIPTOR_SET);
        update.dstSet = program->sets[$bindings[i].set];
        update.dstBinding = $bindings[i].binding;
        update.descriptorCount = 1;
        update.descriptorType = $bindings[i].type;
        if (update.descriptorType == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER)
            update.pBufferInfo = (const VkDescriptorBufferInfo *)member;
        else
            update.pImageInfo = (const VkDescriptorImageInfo *)member;
        SPVBIN_VK(vkUpdateDescriptorSets)(program->device, 1, &update, 0, NULL);
    }
}
//>bindings

/* Between two dispatches, a barrier on shaders' accesses alone is faster. */
static inline void $order(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after) {
    SPVBIN_INFO_(VkMemoryBarrier, barrier, MEMORY_BARRIER);
    barrier.srcAccessMask = barrier.dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
    if (before == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT) {
        barrier.srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT;
        barrier.dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
    }
    SPVBIN_VK(vkCmdPipelineBarrier)(commands, before, after, 0, 1, &barrier, 0, NULL, 0, NULL);
}

/* Records the next dispatches, at most `max_dispatches` of them, or with 0 any number. They wait for all earlier
   commands, and all later ones and the host see what they write. VK_INCOMPLETE means that there is more: run these
   commands, and call again. If the numbers are refused or a buffer is too small, it records nothing and fails. */
//<flags
/* This program has a loop that ends on data, so the commands must have finished before the next call. */
//>flags
static inline VkResult $record_batch(
    const $program *program, VkCommandBuffer commands, $cursor *cursor, uint32_t max_dispatches) {
    const VkPipelineStageFlags compute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    if ($refusals) return VK_ERROR_INITIALIZATION_FAILED;
    //<flags
    $resume(cursor, (const int32_t *)program->buffers.$mapped_member);
    //>flags
    //<bindings
    SPVBIN_VK(vkCmdBindDescriptorSets)(
        commands, VK_PIPELINE_BIND_POINT_COMPUTE, program->layout, 0, $set_count, program->sets, 0, NULL);
    //>bindings
    $order(commands, all, compute);
    for (uint32_t count = 0; (!max_dispatches || count < max_dispatches) && $next(cursor) == $DISPATCH; count++) {
        if (count && cursor->barrier) $order(commands, compute, compute);
        SPVBIN_VK(vkCmdBindPipeline)(commands, VK_PIPELINE_BIND_POINT_COMPUTE, program->pipelines[cursor->entry]);
        //<push
        SPVBIN_VK(vkCmdPushConstants)(
            commands, program->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, $push_bytes, &cursor->push);
        //>push
        SPVBIN_VK(vkCmdDispatch)(commands, cursor->groups[0], cursor->groups[1], cursor->groups[2]);
    }
    //<flags
    const VkDescriptorBufferInfo from = program->buffers.$scratch_member, to = program->buffers.$flags_member;
    $order(commands, all, VK_PIPELINE_STAGE_TRANSFER_BIT);
    for (uint32_t i = 0; i < $flag_count; i++) {
        const VkBufferCopy copy = {from.offset + $flag_offsets[i], to.offset + 4 * i, 4};
        SPVBIN_VK(vkCmdCopyBuffer)(commands, from.buffer, to.buffer, 1, &copy);
    }
    //>flags
    $order(commands, all, all | VK_PIPELINE_STAGE_HOST_BIT);
    return cursor->step_ < $step_count ? VK_INCOMPLETE : VK_SUCCESS;
}
//<no_flags

/* Records the whole program as one batch. */
static inline VkResult $record(
    const $program *program, VkCommandBuffer commands$more_parameters) {
    $cursor cursor = $start($arguments);
    return $record_batch(program, commands, &cursor, 0);
}
//>no_flags

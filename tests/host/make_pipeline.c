/* Makes a device and a pipeline under the validation layer, which prints whatever is missing.
   device.h holds the reported requirements, and p.h is what `spvbin embed --pipeline` wrote. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan_core.h>

#include "device.h"
#include "p.h"

#define LENGTH(array) (sizeof array / sizeof *array)
#define NOT_OFFERED 77
#define MUST(call)                                                   \
    do {                                                             \
        VkResult result = call;                                      \
        if (result) return printf("%s gave %d\n", #call, result), 1; \
    } while (0)

static VkDevice device;
static VkPipelineLayout layout;
static VkPipelineShaderStageCreateInfo stages[P_STAGE_COUNT];
static VkShaderStageFlags present;
static VkPipeline pipeline;

static VkResult make_compute(void) {
    VkComputePipelineCreateInfo info = {VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .stage = stages[0], .layout = layout};
    return vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline);
}

static VkResult make_ray_tracing(void) {
    VkRayTracingShaderGroupCreateInfoKHR groups[P_STAGE_COUNT];
    for (uint32_t i = 0; i < P_STAGE_COUNT; i++) {
        VkShaderStageFlagBits stage = stages[i].stage;
        VkRayTracingShaderGroupCreateInfoKHR *group = &groups[i];
        *group = (VkRayTracingShaderGroupCreateInfoKHR){
            VK_STRUCTURE_TYPE_RAY_TRACING_SHADER_GROUP_CREATE_INFO_KHR, NULL,
            VK_RAY_TRACING_SHADER_GROUP_TYPE_TRIANGLES_HIT_GROUP_KHR, ~0u, ~0u, ~0u, ~0u};
        if (stage == VK_SHADER_STAGE_CLOSEST_HIT_BIT_KHR)
            group->closestHitShader = i;
        else if (stage == VK_SHADER_STAGE_ANY_HIT_BIT_KHR)
            group->anyHitShader = i;
        else if (stage == VK_SHADER_STAGE_INTERSECTION_BIT_KHR)
            group->intersectionShader = i, group->type = VK_RAY_TRACING_SHADER_GROUP_TYPE_PROCEDURAL_HIT_GROUP_KHR;
        else
            group->generalShader = i, group->type = VK_RAY_TRACING_SHADER_GROUP_TYPE_GENERAL_KHR;
    }
    VkRayTracingPipelineCreateInfoKHR info = {
        VK_STRUCTURE_TYPE_RAY_TRACING_PIPELINE_CREATE_INFO_KHR, .stageCount = P_STAGE_COUNT, .pStages = stages,
        .groupCount = P_STAGE_COUNT, .pGroups = groups, .maxPipelineRayRecursionDepth = 1, .layout = layout};
    PFN_vkVoidFunction create = vkGetDeviceProcAddr(device, "vkCreateRayTracingPipelinesKHR");
    return ((PFN_vkCreateRayTracingPipelinesKHR)create)(device, VK_NULL_HANDLE, VK_NULL_HANDLE, 1, &info, NULL, &pipeline);
}

static VkResult make_graphics(void) {
    VkAttachmentDescription attachments[LENGTH(colour_formats)];
    VkAttachmentReference references[LENGTH(colour_formats)];
    VkPipelineColorBlendAttachmentState blends[LENGTH(colour_formats)];
    for (uint32_t i = 0; i < LENGTH(colour_formats); i++) {
        attachments[i] = (VkAttachmentDescription){
            .format = colour_formats[i], .samples = 1, .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR,
            .stencilLoadOp = VK_ATTACHMENT_LOAD_OP_DONT_CARE, .finalLayout = VK_IMAGE_LAYOUT_GENERAL};
        references[i] = (VkAttachmentReference){i, VK_IMAGE_LAYOUT_GENERAL};
        blends[i] = (VkPipelineColorBlendAttachmentState){0};
    }
    VkSubpassDescription subpass = {.colorAttachmentCount = LENGTH(references), .pColorAttachments = references};
    VkRenderPassCreateInfo pass = {
        VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO, NULL, 0, LENGTH(attachments), attachments, 1, &subpass};
    VkPipelineVertexInputStateCreateInfo input = {VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO};
#ifdef P_VERTEX_ATTRIBUTE_COUNT
    input = (VkPipelineVertexInputStateCreateInfo){
        input.sType, NULL, 0, P_VERTEX_BINDING_COUNT, p_vertex_bindings, P_VERTEX_ATTRIBUTE_COUNT, p_vertex_attributes};
#endif
    int patches = present & VK_SHADER_STAGE_TESSELLATION_CONTROL_BIT;
    VkGraphicsPipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO, NULL, 0, P_STAGE_COUNT, stages, &input,
        &(VkPipelineInputAssemblyStateCreateInfo){
            VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
            .topology = patches ? VK_PRIMITIVE_TOPOLOGY_PATCH_LIST : VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST},
        &(VkPipelineTessellationStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_TESSELLATION_STATE_CREATE_INFO, NULL, 0, 3},
        &(VkPipelineViewportStateCreateInfo){
            VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO, NULL, 0,
            1, &(VkViewport){0, 0, 1, 1, 0, 1}, 1, &(VkRect2D){{0, 0}, {1, 1}}},
        &(VkPipelineRasterizationStateCreateInfo){
            VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1},
        &(VkPipelineMultisampleStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO, NULL, 0, 1},
        .pColorBlendState = &(VkPipelineColorBlendStateCreateInfo){
            VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
            .attachmentCount = LENGTH(blends), .pAttachments = blends},
        .layout = layout};
    VkResult result = vkCreateRenderPass(device, &pass, NULL, &info.renderPass);
    return result ? result : vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline);
}

int main(void) {
    const char *layer = "VK_LAYER_KHRONOS_validation";
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = API_VERSION};
    VkInstanceCreateInfo instance_info = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, NULL, 0, &application, 1, &layer,
        LENGTH(instance_extensions) - 1, instance_extensions};
    VkInstance instance;
    MUST(vkCreateInstance(&instance_info, NULL, &instance));
    VkPhysicalDevice physical;
    vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical);

    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, 0, 1, &(float){1}};
    VkDeviceCreateInfo device_info = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, FEATURE_CHAIN, 0, 1, &queue, 0, NULL,
        LENGTH(extensions) - 1, extensions, &core_features};
    VkResult made = vkCreateDevice(physical, &device_info, NULL, &device);
    if (made == VK_ERROR_EXTENSION_NOT_PRESENT || made == VK_ERROR_FEATURE_NOT_PRESENT) return NOT_OFFERED;
    MUST(made);

    VkDescriptorSetLayout sets[P_SET_COUNT + 1];
    for (uint32_t i = 0; i != P_SET_COUNT; i++) MUST(vkCreateDescriptorSetLayout(device, &p_set_layouts[i], NULL, &sets[i]));
    VkPipelineLayoutCreateInfo layout_info = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, NULL, 0, P_SET_COUNT, sets,
        P_PUSH_CONSTANT_RANGE_COUNT, p_push_constant_ranges};
    MUST(vkCreatePipelineLayout(device, &layout_info, NULL, &layout));
    for (uint32_t i = 0; i < P_STAGE_COUNT; i++) {
        stages[i] = p_stages[i];
        present |= stages[i].stage;
        MUST(vkCreateShaderModule(device, &p_modules[i], NULL, &stages[i].module));
    }
    MUST(present & VK_SHADER_STAGE_COMPUTE_BIT      ? make_compute()
         : present & VK_SHADER_STAGE_RAYGEN_BIT_KHR ? make_ray_tracing()
                                                    : make_graphics());
    fflush(stdout);
    _Exit(0);
}

/* Runs saxpy.mlir on the first Vulkan device, and checks the result. All that concerns the kernel comes from saxpy.h. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#include "saxpy.h"

#define LENGTH 100003

#define CHECK(call) check(call, #call)
static void check(VkResult result, const char *call) {
    if (result < 0) {
        fprintf(stderr, "Vulkan error %d in %s\n", result, call);
        exit(1);
    }
}

static VkInstance instance;
static VkPhysicalDevice hardware;
static VkDevice device;
static uint32_t family;

static void open_device(void) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1};
    CHECK(vkCreateInstance(&(VkInstanceCreateInfo){
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application}, NULL, &instance));
    uint32_t count = 1;
    CHECK(vkEnumeratePhysicalDevices(instance, &count, &hardware));
    check(count ? VK_SUCCESS : VK_ERROR_INCOMPATIBLE_DRIVER, "the search for a device");

    VkQueueFamilyProperties families[16];
    count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(hardware, &count, families);
    while (family + 1 < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = family, .queueCount = 1, .pQueuePriorities = &(float){1}};
    CHECK(vkCreateDevice(hardware, &(VkDeviceCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
        .enabledExtensionCount = SAXPY_EXTENSION_COUNT, .ppEnabledExtensionNames = saxpy_extensions}, NULL, &device));
}

/* A storage buffer of floats that the host can see. */
typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    float *data;
} Array;

static Array make_array(void) {
    Array array;
    CHECK(vkCreateBuffer(device, &(VkBufferCreateInfo){.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = LENGTH * sizeof(float), .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT}, NULL, &array.buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties offered;
    vkGetBufferMemoryRequirements(device, array.buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(hardware, &offered);
    /* Vulkan promises every buffer such a type of memory. */
    const VkMemoryPropertyFlags mapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (offered.memoryTypes[type].propertyFlags & mapped) != mapped) type++;
    CHECK(vkAllocateMemory(device, &(VkMemoryAllocateInfo){.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size, .memoryTypeIndex = type}, NULL, &array.memory));
    CHECK(vkBindBufferMemory(device, array.buffer, array.memory, 0));
    void *data;
    CHECK(vkMapMemory(device, array.memory, 0, VK_WHOLE_SIZE, 0, &data));
    array.data = data;
    return array;
}

static void free_array(Array array) {
    vkDestroyBuffer(device, array.buffer, NULL);
    vkFreeMemory(device, array.memory, NULL);
}

typedef struct {
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkDescriptorPool pool;
    VkDescriptorSet set;
} Kernel;

static Kernel make_kernel(void) {
    Kernel kernel;
    const VkShaderStageFlagBits stage = VK_SHADER_STAGE_COMPUTE_BIT;
    VkDescriptorSetLayoutBinding bindings[] = {
        {SAXPY_X_BINDING, SAXPY_X_DESCRIPTOR_TYPE, 1, stage, NULL},
        {SAXPY_Y_BINDING, SAXPY_Y_DESCRIPTOR_TYPE, 1, stage, NULL},
    };
    CHECK(vkCreateDescriptorSetLayout(device, &(VkDescriptorSetLayoutCreateInfo){
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 2, .pBindings = bindings},
        NULL, &kernel.set_layout));
    CHECK(vkCreatePipelineLayout(device, &(VkPipelineLayoutCreateInfo){
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &kernel.set_layout,
        .pushConstantRangeCount = 1, .pPushConstantRanges = &(VkPushConstantRange){stage, 0, SAXPY_PUSH_SIZE}},
        NULL, &kernel.layout));

    VkShaderModule module;
    CHECK(vkCreateShaderModule(device, &(VkShaderModuleCreateInfo){.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
        .codeSize = SAXPY_SIZE, .pCode = saxpy_words}, NULL, &module));
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &(VkComputePipelineCreateInfo){
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = kernel.layout,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
            .stage = stage, .module = module, .pName = SAXPY_ENTRY_POINT}}, NULL, &kernel.pipeline));
    vkDestroyShaderModule(device, module, NULL);

    CHECK(vkCreateDescriptorPool(device, &(VkDescriptorPoolCreateInfo){
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1, .poolSizeCount = 1,
        .pPoolSizes = &(VkDescriptorPoolSize){VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 2}}, NULL, &kernel.pool));
    CHECK(vkAllocateDescriptorSets(device, &(VkDescriptorSetAllocateInfo){
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = kernel.pool,
        .descriptorSetCount = 1, .pSetLayouts = &kernel.set_layout}, &kernel.set));
    return kernel;
}

static void free_kernel(Kernel kernel) {
    vkDestroyDescriptorPool(device, kernel.pool, NULL);
    vkDestroyPipeline(device, kernel.pipeline, NULL);
    vkDestroyPipelineLayout(device, kernel.layout, NULL);
    vkDestroyDescriptorSetLayout(device, kernel.set_layout, NULL);
}

static void bind_array(Kernel kernel, uint32_t binding, Array array) {
    vkUpdateDescriptorSets(device, 1, &(VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        .dstSet = kernel.set, .dstBinding = binding, .descriptorCount = 1,
        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        .pBufferInfo = &(VkDescriptorBufferInfo){array.buffer, 0, VK_WHOLE_SIZE}}, 0, NULL);
}

static void launch(Kernel kernel, const saxpy_push *push) {
    VkCommandPool pool;
    VkCommandBuffer commands;
    CHECK(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family}, NULL, &pool));
    CHECK(vkAllocateCommandBuffers(device, &(VkCommandBufferAllocateInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1},
        &commands));
    CHECK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));

    uint32_t groups[3];
    saxpy_groups(push, groups);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.layout, SAXPY_X_SET, 1, &kernel.set, 0, NULL);
    vkCmdPushConstants(commands, kernel.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, SAXPY_PUSH_SIZE, push);
    vkCmdDispatch(commands, groups[0], groups[1], groups[2]);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
        &(VkMemoryBarrier){.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
            .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT, .dstAccessMask = VK_ACCESS_HOST_READ_BIT}, 0, NULL, 0, NULL);
    CHECK(vkEndCommandBuffer(commands));

    VkQueue queue;
    vkGetDeviceQueue(device, family, 0, &queue);
    CHECK(vkQueueSubmit(queue, 1, &(VkSubmitInfo){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .commandBufferCount = 1, .pCommandBuffers = &commands}, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
    vkDestroyCommandPool(device, pool, NULL);
}

int main(void) {
    open_device();
    Kernel kernel = make_kernel();
    Array x = make_array(), y = make_array();
    for (int i = 0; i < LENGTH; i++) {
        x.data[i] = (float)i;
        y.data[i] = 1;
    }

    bind_array(kernel, SAXPY_X_BINDING, x);
    bind_array(kernel, SAXPY_Y_BINDING, y);
    launch(kernel, &(saxpy_push){.a = 2, .x_size0 = LENGTH, .y_size0 = LENGTH});

    int right = 0;
    for (int i = 0; i < LENGTH; i++) right += y.data[i] == (float)(2 * i + 1);
    printf("%d of %d elements are right\n", right, LENGTH);

    free_array(x);
    free_array(y);
    free_kernel(kernel);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
    return right != LENGTH;
}

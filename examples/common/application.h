/* What any Vulkan application has already: a device, buffers and a command buffer. Nothing here knows of a kernel. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#define CHECK(call) check(call, #call)
static inline VkResult check(VkResult result, const char *call) {
    if (result >= 0) return result;
    fprintf(stderr, "Vulkan error %d in %s\n", result, call);
    exit(1);
}

static VkInstance instance;
static VkPhysicalDevice hardware;
static VkDevice device;
static VkQueue queue;
static VkCommandPool pool;
static VkCommandBuffer command_buffer;

/* Opens the first device, with these extensions and all the core features that it has. */
static inline void open_device(uint32_t extension_count, const char *const *extensions) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    CHECK(vkCreateInstance(&(VkInstanceCreateInfo){
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application}, NULL, &instance));
    uint32_t count = 1, family = 0;
    CHECK(vkEnumeratePhysicalDevices(instance, &count, &hardware));
    check(count ? VK_SUCCESS : VK_ERROR_INCOMPATIBLE_DRIVER, "the search for a device");

    VkQueueFamilyProperties families[16];
    count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(hardware, &count, families);
    while (family + 1 < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    VkDeviceQueueCreateInfo queues = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = family, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkPhysicalDeviceFeatures features;
    vkGetPhysicalDeviceFeatures(hardware, &features);
    CHECK(vkCreateDevice(hardware, &(VkDeviceCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .queueCreateInfoCount = 1, .pQueueCreateInfos = &queues, .pEnabledFeatures = &features,
        .enabledExtensionCount = extension_count, .ppEnabledExtensionNames = extensions}, NULL, &device));

    vkGetDeviceQueue(device, family, 0, &queue);
    CHECK(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family}, NULL, &pool));
    CHECK(vkAllocateCommandBuffers(device, &(VkCommandBufferAllocateInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1},
        &command_buffer));
}

static inline void close_device(void) {
    vkDestroyCommandPool(device, pool, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}

/* A buffer that the host can see. */
typedef struct {
    VkDescriptorBufferInfo info;
    VkDeviceMemory memory;
    void *data;
} Buffer;

static inline Buffer make_buffer(VkDeviceSize size) {
    Buffer made = {.info.range = size};
    const VkBufferUsageFlags copies = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    CHECK(vkCreateBuffer(device, &(VkBufferCreateInfo){.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = size, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | copies}, NULL, &made.info.buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties offered;
    vkGetBufferMemoryRequirements(device, made.info.buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(hardware, &offered);
    /* Vulkan promises every buffer such a type of memory. */
    const VkMemoryPropertyFlags mapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (offered.memoryTypes[type].propertyFlags & mapped) != mapped) type++;
    CHECK(vkAllocateMemory(device, &(VkMemoryAllocateInfo){.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size, .memoryTypeIndex = type}, NULL, &made.memory));
    CHECK(vkBindBufferMemory(device, made.info.buffer, made.memory, 0));
    CHECK(vkMapMemory(device, made.memory, 0, VK_WHOLE_SIZE, 0, &made.data));
    return made;
}

static inline void free_buffer(Buffer buffer) {
    vkDestroyBuffer(device, buffer.info.buffer, NULL);
    vkFreeMemory(device, buffer.memory, NULL);
}

static inline VkCommandBuffer begin_commands(void) {
    CHECK(vkResetCommandPool(device, pool, 0));
    CHECK(vkBeginCommandBuffer(command_buffer, &(VkCommandBufferBeginInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    return command_buffer;
}

static inline void submit_and_wait(void) {
    CHECK(vkEndCommandBuffer(command_buffer));
    CHECK(vkQueueSubmit(queue, 1, &(VkSubmitInfo){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .commandBufferCount = 1, .pCommandBuffers = &command_buffer}, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
}

/* The Vulkan loader, found at run time, so that building Hexir needs no Vulkan SDK. */
#ifndef HX_HAL_VULKAN_LIBRARY_H
#define HX_HAL_VULKAN_LIBRARY_H

#include "base/error.h"
#include "hal/vulkan/api.h"

enum { HX_VULKAN_MAX_DEVICES = 32, HX_VULKAN_1_2 = 1 << 22 | 2 << 12 };

/* clang-format off */
#define HX_VULKAN_FUNCTIONS(X) \
  X(vkEnumeratePhysicalDevices) X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceFeatures2) \
  X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkGetPhysicalDeviceMemoryProperties2) X(vkEnumerateDeviceExtensionProperties) \
  X(vkCreateDevice) X(vkDestroyDevice) X(vkGetDeviceQueue) X(vkQueueSubmit) X(vkQueueWaitIdle) \
  X(vkAllocateMemory) X(vkFreeMemory) X(vkMapMemory) \
  X(vkCreateBuffer) X(vkDestroyBuffer) X(vkGetBufferMemoryRequirements) X(vkBindBufferMemory) \
  X(vkCreateImage) X(vkDestroyImage) X(vkGetImageMemoryRequirements) X(vkBindImageMemory) \
  X(vkCreateImageView) X(vkDestroyImageView) \
  X(vkCreateShaderModule) X(vkDestroyShaderModule) \
  X(vkCreatePipelineCache) X(vkDestroyPipelineCache) X(vkGetPipelineCacheData) \
  X(vkCreateDescriptorSetLayout) X(vkDestroyDescriptorSetLayout) \
  X(vkCreatePipelineLayout) X(vkDestroyPipelineLayout) \
  X(vkCreateComputePipelines) X(vkDestroyPipeline) \
  X(vkCreateDescriptorPool) X(vkResetDescriptorPool) X(vkDestroyDescriptorPool) \
  X(vkAllocateDescriptorSets) X(vkUpdateDescriptorSets) \
  X(vkCreateCommandPool) X(vkResetCommandPool) X(vkDestroyCommandPool) \
  X(vkAllocateCommandBuffers) X(vkBeginCommandBuffer) X(vkEndCommandBuffer) \
  X(vkCmdBindPipeline) X(vkCmdBindDescriptorSets) X(vkCmdPushConstants) X(vkCmdDispatch) \
  X(vkCmdPipelineBarrier) X(vkCmdCopyBuffer) X(vkCmdCopyImage) X(vkCmdCopyBufferToImage) \
  X(vkCmdCopyImageToBuffer) \
  X(vkCreateFence) X(vkResetFences) X(vkWaitForFences) X(vkDestroyFence) \
  X(vkCreateSemaphore) X(vkDestroySemaphore)
/* clang-format on */

#define HX_VULKAN_FIELD(name) PFN_##name name;
typedef struct {
  HX_VULKAN_FUNCTIONS(HX_VULKAN_FIELD)
  VkPhysicalDevice devices[HX_VULKAN_MAX_DEVICES]; /* Discrete GPUs first, software last. */
  uint32_t device_count;
} hx_vulkan_library;

/* Filled by the first hx_vulkan_start, and constant from then on. */
extern hx_vulkan_library hx_vulkan;

/* Loads the library and finds the devices, once. Fails in a child that was forked after that. */
hexir_status hx_vulkan_start(hexir_error *error);

/* False in such a child, where the driver's objects must be left alone. */
static inline bool hx_vulkan_is_alive(void) { return hx_vulkan_start(NULL) == HEXIR_OK; }

/* "discrete", "integrated", "virtual" or "cpu". */
const char *hx_vulkan_type_name(VkPhysicalDeviceType type);

#endif

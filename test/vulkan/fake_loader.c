/* A libvulkan.so.1 that stands before the real one. It prints the calls that it sees, and makes the
 * device worse in the ways that $FAKE names. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

static PFN_vkGetInstanceProcAddr find;
static VkInstance instance;
#define REAL(name) ((PFN_##name)find(instance, #name))

static bool fakes(const char *what) { return strstr(getenv("FAKE"), what) != NULL; }

/* The second device is the first again, under an odd handle, and claims to be a discrete GPU. */
static bool is_twin(VkPhysicalDevice device) { return (uintptr_t)device & 1; }

static VkPhysicalDevice real(VkPhysicalDevice device) {
  return (VkPhysicalDevice)((uintptr_t)device & ~(uintptr_t)1);
}

static VkResult EnumeratePhysicalDevices(VkInstance self, uint32_t *count,
                                         VkPhysicalDevice *found) {
  VkResult result = REAL(vkEnumeratePhysicalDevices)(self, count, found);
  *count = fakes("two devices") ? 2 : 1;
  found[1] = (VkPhysicalDevice)((uintptr_t)found[0] | 1);
  return result;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                         VkPhysicalDeviceProperties2 *out) {
  REAL(vkGetPhysicalDeviceProperties2)(real(device), out);
  VkPhysicalDeviceProperties *about = &out->properties;
  about->deviceType =
      is_twin(device) ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU : VK_PHYSICAL_DEVICE_TYPE_CPU;
  if (fakes("old version")) about->apiVersion = VK_API_VERSION_1_1;
  if (fakes("few threads")) about->limits.maxComputeWorkGroupInvocations = 128;
  if (fakes("few buffers")) about->limits.maxPerStageDescriptorStorageBuffers = 2;
  about->limits.maxStorageBufferRange = 1 << 27;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *out) {
  REAL(vkGetPhysicalDeviceFeatures2)(real(device), out);
  if (fakes("no types"))
    out->features.shaderFloat64 = out->features.shaderInt64 = out->features.shaderInt16 = false;
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                              VkPhysicalDeviceMemoryProperties *out) {
  REAL(vkGetPhysicalDeviceMemoryProperties)(real(device), out);
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count,
                                                   VkQueueFamilyProperties *out) {
  REAL(vkGetPhysicalDeviceQueueFamilyProperties)(real(device), count, out);
}

/* Prints the call, and fails the Nth of them if $FAIL is N. */
static bool fails(const char *call) {
  static int calls;
  fprintf(stderr, "call %s\n", call);
  return getenv("FAIL") && ++calls == atoi(getenv("FAIL"));
}

static VkResult CreateDevice(VkPhysicalDevice device, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *out) {
  if (fails(is_twin(device) ? "CreateDevice(discrete)" : "CreateDevice(cpu)"))
    return VK_ERROR_INITIALIZATION_FAILED;
  return REAL(vkCreateDevice)(real(device), info, allocator, out);
}

#define CREATOR(name, Info, Handle)                                                               \
  static VkResult name(VkDevice device, const Info *info, const VkAllocationCallbacks *allocator, \
                       Handle *out) {                                                             \
    if (fails(#name)) return VK_ERROR_OUT_OF_DEVICE_MEMORY;                                       \
    return REAL(vk##name)(device, info, allocator, out);                                          \
  }
CREATOR(AllocateMemory, VkMemoryAllocateInfo, VkDeviceMemory)
CREATOR(CreateBuffer, VkBufferCreateInfo, VkBuffer)
CREATOR(CreateImageView, VkImageViewCreateInfo, VkImageView)
CREATOR(CreatePipelineLayout, VkPipelineLayoutCreateInfo, VkPipelineLayout)
CREATOR(CreateCommandPool, VkCommandPoolCreateInfo, VkCommandPool)
CREATOR(CreateDescriptorPool, VkDescriptorPoolCreateInfo, VkDescriptorPool)

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                    const VkAllocationCallbacks *allocator, VkPipelineCache *out) {
  if (fails(info->initialDataSize ? "CreatePipelineCache(warm)" : "CreatePipelineCache(cold)"))
    return VK_ERROR_OUT_OF_HOST_MEMORY;
  return REAL(vkCreatePipelineCache)(device, info, allocator, out);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                            VkFence fence) {
  if (fails("QueueSubmit") || fakes("lost")) return VK_ERROR_DEVICE_LOST;
  return REAL(vkQueueSubmit)(queue, count, info, fence);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  fputs("call CmdDispatch\n", stderr);
  REAL(vkCmdDispatch)(commands, x, y, z);
}

static void ignore(void) {}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance self, const char *name) {
  if (!find) find = (PFN_vkGetInstanceProcAddr)dlsym(dlopen(REAL_LOADER, RTLD_NOW), __func__);
  instance = self;
#define REPLACE(function) \
  if (strcmp(name, "vk" #function) == 0) return (PFN_vkVoidFunction)function
  REPLACE(EnumeratePhysicalDevices);
  REPLACE(GetPhysicalDeviceProperties2);
  REPLACE(GetPhysicalDeviceFeatures2);
  REPLACE(GetPhysicalDeviceMemoryProperties);
  REPLACE(GetPhysicalDeviceQueueFamilyProperties);
  REPLACE(CreateDevice);
  REPLACE(AllocateMemory);
  REPLACE(CreateBuffer);
  REPLACE(CreateImageView);
  REPLACE(CreatePipelineLayout);
  REPLACE(CreateCommandPool);
  REPLACE(CreateDescriptorPool);
  REPLACE(CreatePipelineCache);
  REPLACE(QueueSubmit);
  REPLACE(CmdDispatch);
  if (fakes("no barriers") && strcmp(name, "vkCmdPipelineBarrier") == 0) return ignore;
  return find(self, name);
}

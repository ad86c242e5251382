/* A libvulkan.so.1 that stands before the real one. It makes the device worse in the ways that
 * $FAKE names, fails the calls that it is told to, and counts calls and objects. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vulkan/vulkan_core.h>

static PFN_vkGetInstanceProcAddr find;
static VkInstance instance;
#define REAL(name) ((PFN_##name)find(instance, #name))

static bool fakes(const char *what) { return strstr(getenv("FAKE"), what) != NULL; }

static void note(const char *call) {
  if (!fakes("quiet")) fprintf(stderr, "call %s\n", call);
}

/* ---- Failures ---- */

static atomic_long calls_until_failure, live_objects;
static VkResult failure = VK_ERROR_OUT_OF_HOST_MEMORY;
static const char *failed_call = "";
static atomic_bool is_lost;

/* Fails the Nth call that can give this result. $FAIL does the same for a whole process. */
void fake_fail(long number, VkResult result) {
  calls_until_failure = number;
  failure = result;
  failed_call = "";
}

const char *fake_failed_call(void) { return failed_call; }
long fake_live_objects(void) { return live_objects; }

static bool fails(const char *call) {
  note(call);
  if (calls_until_failure <= 0 || failure == VK_ERROR_DEVICE_LOST || --calls_until_failure > 0)
    return false;
  failed_call = call;
  return true;
}

static bool finds_device_lost(const char *call) {
  if (calls_until_failure > 0 && failure == VK_ERROR_DEVICE_LOST && --calls_until_failure == 0) {
    failed_call = call;
    is_lost = true;
  }
  return is_lost || fakes("lost");
}

/* What a failed call leaves in its output is undefined. */
static VkResult spoil(void *output) {
  memset(output, 0xAB, sizeof(void *));
  return failure;
}

static VkResult counted(VkResult result) {
  live_objects += result == VK_SUCCESS;
  return result;
}

/* ---- What the device claims ---- */

static VkResult CreateInstance(const VkInstanceCreateInfo *info,
                               const VkAllocationCallbacks *allocator, VkInstance *out) {
  if (getenv("FAIL")) calls_until_failure = atol(getenv("FAIL"));
  if (fakes("forks")) { /* As NVIDIA's driver may, to run a helper. */
    pid_t helper = fork();
    if (helper == 0) _exit(0);
    waitpid(helper, NULL, 0);
  }
  if (fails("CreateInstance")) return spoil(out);
  VkResult result = REAL(vkCreateInstance)(info, allocator, out);
  if (result == VK_SUCCESS) instance = *out;
  return result;
}

/* The second device is the first again, under an odd handle, and claims to be a discrete GPU. */
static bool is_twin(VkPhysicalDevice device) { return (uintptr_t)device & 1; }

static VkPhysicalDevice real(VkPhysicalDevice device) {
  return (VkPhysicalDevice)((uintptr_t)device & ~(uintptr_t)1);
}

static VkResult EnumeratePhysicalDevices(VkInstance self, uint32_t *count,
                                         VkPhysicalDevice *found) {
  if (fails("EnumeratePhysicalDevices")) return spoil(found);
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
  for (VkBaseOutStructure *more = out->pNext; more; more = more->pNext) {
    if (more->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES) {
      VkPhysicalDeviceFloatControlsProperties *floats = (void *)more;
      if (fakes("loose doubles")) floats->shaderSignedZeroInfNanPreserveFloat64 = false;
      if (fakes("no rounding")) floats->shaderRoundingModeRTEFloat32 = false;
    }
    if (more->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES) {
      VkPhysicalDeviceSubgroupProperties *subgroups = (void *)more;
      if (fakes("narrow subgroups")) subgroups->subgroupSize = 2;
      if (fakes("wide subgroups")) subgroups->subgroupSize = 1024;
      if (fakes("no shuffles")) subgroups->supportedOperations = VK_SUBGROUP_FEATURE_BASIC_BIT;
    }
    if (more->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES &&
        fakes("small allocations"))
      ((VkPhysicalDeviceMaintenance3Properties *)more)->maxMemoryAllocationSize = 1 << 20;
  }
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *out) {
  REAL(vkGetPhysicalDeviceFeatures2)(real(device), out);
  if (fakes("no types"))
    out->features.shaderFloat64 = out->features.shaderInt64 = out->features.shaderInt16 = false;
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *out) {
  VkResult result = REAL(vkEnumerateDeviceExtensionProperties)(real(device), layer, count, out);
  if (fakes("no extensions") || fakes("budget")) *count = 0;
  if (fakes("budget")) out[(*count)++] = (VkExtensionProperties){"VK_EXT_memory_budget", 1};
  return result;
}

/* All families and queues are the real device's first. */
static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count,
                                                   VkQueueFamilyProperties *out) {
  REAL(vkGetPhysicalDeviceQueueFamilyProperties)(real(device), count, out);
  if (!fakes("three families")) return;
  *count = 3;
  out[1].queueFlags = VK_QUEUE_TRANSFER_BIT;
  out[2].queueFlags = VK_QUEUE_TRANSFER_BIT | VK_QUEUE_COMPUTE_BIT;
  out[2].queueCount = 8;
}

static void GetDeviceQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue *out) {
  note(family == 2 ? "GetDeviceQueue(compute)" : "GetDeviceQueue(other)");
  if (index > 0) note("GetDeviceQueue(second)");
  REAL(vkGetDeviceQueue)(device, 0, 0, out);
}

static VkResult CreateDevice(VkPhysicalDevice device, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *out) {
  if (fails(is_twin(device) ? "CreateDevice(discrete)" : "CreateDevice(cpu)")) return spoil(out);
  VkDeviceQueueCreateInfo queue = *info->pQueueCreateInfos;
  VkDeviceCreateInfo possible = *info;
  queue.queueFamilyIndex = 0;
  queue.queueCount = 1;
  possible.pQueueCreateInfos = &queue;
  if (fakes("budget")) possible.enabledExtensionCount = 0;
  return counted(REAL(vkCreateDevice)(real(device), &possible, allocator, out));
}

static void DestroyDevice(VkDevice device, const VkAllocationCallbacks *allocator) {
  live_objects--;
  is_lost = false;
  REAL(vkDestroyDevice)(device, allocator);
}

/* ---- Memory of the kinds that a discrete GPU has, all of which are the real device's first ----
 */

enum { VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT };
static const struct {
  const char *call;
  VkMemoryType type;
} kinds[] = {
    {"AllocateMemory(far)", {0, 1}},
    {"AllocateMemory(local)", {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0}},
    {"AllocateMemory(incoherent)", {VISIBLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 1}},
    {"AllocateMemory(coherent)", {VISIBLE | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 1}},
};
enum { KINDS = sizeof kinds / sizeof *kinds };

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                              VkPhysicalDeviceMemoryProperties *out) {
  REAL(vkGetPhysicalDeviceMemoryProperties)(real(device), out);
  out->memoryHeapCount = 2;
  out->memoryHeaps[1] = (VkMemoryHeap){out->memoryHeaps[0].size, 0};
  out->memoryTypeCount = KINDS;
  for (int i = 0; i < KINDS; i++) out->memoryTypes[i] = kinds[i].type;
}

/* Other processes leave this one 3 MiB, of which it has used 2. */
static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice device,
                                               VkPhysicalDeviceMemoryProperties2 *out) {
  REAL(vkGetPhysicalDeviceMemoryProperties2)(real(device), out);
  if (!fakes("budget")) return;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = out->pNext;
  budget->heapBudget[0] = 3 << 20;
  budget->heapUsage[0] = 2 << 20;
}

#define REQUIREMENTS(name, Handle)                                              \
  static void name(VkDevice device, Handle handle, VkMemoryRequirements *out) { \
    REAL(vk##name)(device, handle, out);                                        \
    out->memoryTypeBits = (1 << KINDS) - 1;                                     \
  }
REQUIREMENTS(GetBufferMemoryRequirements, VkBuffer)
REQUIREMENTS(GetImageMemoryRequirements, VkImage)

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *allocator, VkDeviceMemory *out) {
  if (fails(kinds[info->memoryTypeIndex].call)) return spoil(out);
  VkMemoryAllocateInfo first = *info;
  first.memoryTypeIndex = 0;
  return counted(REAL(vkAllocateMemory)(device, &first, allocator, out));
}

/* ---- Other calls ---- */

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                    const VkAllocationCallbacks *allocator, VkPipelineCache *out) {
  if (fails(info->initialDataSize ? "CreatePipelineCache(warm)" : "CreatePipelineCache(cold)"))
    return spoil(out);
  return counted(REAL(vkCreatePipelineCache)(device, info, allocator, out));
}

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   const VkAllocationCallbacks *allocator, VkShaderModule *out) {
  enum { EXECUTION_MODE = 4 << 16 | 16, CAPABILITY = 2 << 16 | 17 };
  if (fails("CreateShaderModule")) return spoil(out);
  const uint32_t *end = info->pCode + info->codeSize / 4;
  for (const uint32_t *at = info->pCode + 5; at < end; at += *at >> 16)
    if ((*at == EXECUTION_MODE && at[2] == 4462) || (*at == CAPABILITY && at[1] == 4467))
      note("RoundingModeRTE");
  return counted(REAL(vkCreateShaderModule)(device, info, allocator, out));
}

static VkResult CreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *info,
                                  const VkAllocationCallbacks *allocator, VkCommandPool *out) {
  if (fails("CreateCommandPool")) return spoil(out);
  VkCommandPoolCreateInfo first = *info;
  first.queueFamilyIndex = 0;
  return counted(REAL(vkCreateCommandPool)(device, &first, allocator, out));
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *info,
                                       const VkAllocationCallbacks *allocator, VkPipeline *out) {
  *out = VK_NULL_HANDLE;
  if (fails("CreateComputePipelines")) return failure;
  if (info->stage.flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT)
    note("FullSubgroups");
  return counted(REAL(vkCreateComputePipelines)(device, cache, count, info, allocator, out));
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                            VkFence fence) {
  if (fails("QueueSubmit")) return failure;
  if (info->waitSemaphoreCount) note("WaitSemaphore");
  if (finds_device_lost("QueueSubmit")) return VK_ERROR_DEVICE_LOST;
  return REAL(vkQueueSubmit)(queue, count, info, fence);
}

/* On a lost device the work has ended when the wait does. After another failure it goes on. */
static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t timeout) {
  if (fails("WaitForFences")) return failure;
  VkResult result = REAL(vkWaitForFences)(device, count, fences, all, timeout);
  return finds_device_lost("WaitForFences") ? VK_ERROR_DEVICE_LOST : result;
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  note("CmdDispatch");
  REAL(vkCmdDispatch)(commands, x, y, z);
}

static void CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                               VkPipelineStageFlags to, VkDependencyFlags flags, uint32_t count,
                               const VkMemoryBarrier *memory, uint32_t buffer_count,
                               const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                               const VkImageMemoryBarrier *images) {
  if (fakes("no barriers")) return;
  if (to & VK_PIPELINE_STAGE_HOST_BIT) note("HostBarrier");
  PFN_vkCmdPipelineBarrier record = REAL(vkCmdPipelineBarrier);
  record(commands, from, to, flags, count, memory, buffer_count, buffers, image_count, images);
}

/* clang-format off */
#define PLAIN_OBJECTS(X) \
  X(Buffer) X(Image) X(ImageView) X(DescriptorSetLayout) X(PipelineLayout) X(DescriptorPool) \
  X(Fence) X(Semaphore)
#define OTHER_DESTROYERS(X) \
  X(DestroyShaderModule) X(DestroyCommandPool) X(DestroyPipeline) X(DestroyPipelineCache) \
  X(FreeMemory)
#define OTHER_FALLIBLE(X) \
  X(MapMemory) X(BindBufferMemory) X(BindImageMemory) X(GetPipelineCacheData) X(ResetFences) \
  X(AllocateDescriptorSets) X(ResetCommandPool) X(AllocateCommandBuffers) X(BeginCommandBuffer)
/* clang-format on */

#define DESTROYER(name)                                                                     \
  static void name(VkDevice device, void *object, const VkAllocationCallbacks *allocator) { \
    live_objects -= object != NULL;                                                         \
    REAL(vk##name)(device, object, allocator);                                              \
  }
#define OBJECT(kind)                                                                    \
  static VkResult Create##kind(VkDevice device, const Vk##kind##CreateInfo *info,       \
                               const VkAllocationCallbacks *allocator, Vk##kind *out) { \
    if (fails("Create" #kind)) return spoil(out);                                       \
    return counted(REAL(vkCreate##kind)(device, info, allocator, out));                 \
  }                                                                                     \
  DESTROYER(Destroy##kind)
/* These have at most six parameters, each of which is passed in an integer register. */
typedef VkResult any_function(void *, void *, void *, void *, void *, void *);
#define FALLIBLE(name)                                                         \
  static VkResult name(void *a, void *b, void *c, void *d, void *e, void *f) { \
    if (fails(#name)) return failure;                                          \
    return ((any_function *)find(instance, "vk" #name))(a, b, c, d, e, f);     \
  }
PLAIN_OBJECTS(OBJECT)
OTHER_DESTROYERS(DESTROYER)
OTHER_FALLIBLE(FALLIBLE)

/* Even if this fails, the buffer is no longer being recorded. */
static VkResult EndCommandBuffer(VkCommandBuffer commands) {
  VkResult result = REAL(vkEndCommandBuffer)(commands);
  return fails("EndCommandBuffer") ? failure : result;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance self, const char *name) {
  if (!find) find = (PFN_vkGetInstanceProcAddr)dlsym(dlopen(REAL_LOADER, RTLD_NOW), __func__);
#define REPLACE(function) \
  if (strcmp(name, "vk" #function) == 0) return (PFN_vkVoidFunction)function;
#define REPLACE_BOTH(kind) REPLACE(Create##kind) REPLACE(Destroy##kind)
  /* clang-format off */
  REPLACE(CreateInstance) REPLACE(EnumeratePhysicalDevices) REPLACE_BOTH(Device)
  REPLACE(GetPhysicalDeviceProperties2) REPLACE(GetPhysicalDeviceFeatures2)
  REPLACE(GetPhysicalDeviceMemoryProperties) REPLACE(GetPhysicalDeviceQueueFamilyProperties)
  REPLACE(GetBufferMemoryRequirements) REPLACE(GetImageMemoryRequirements) REPLACE(AllocateMemory)
  REPLACE(CreatePipelineCache) REPLACE(CreateComputePipelines) REPLACE(EndCommandBuffer)
  REPLACE(QueueSubmit) REPLACE(WaitForFences) REPLACE(CmdDispatch) REPLACE(CmdPipelineBarrier)
  REPLACE(EnumerateDeviceExtensionProperties) REPLACE(GetPhysicalDeviceMemoryProperties2)
  REPLACE(GetDeviceQueue) REPLACE(CreateShaderModule) REPLACE(CreateCommandPool)
  PLAIN_OBJECTS(REPLACE_BOTH) OTHER_DESTROYERS(REPLACE) OTHER_FALLIBLE(REPLACE)
  return find(self, name);
  /* clang-format on */
}

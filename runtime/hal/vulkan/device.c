#include "hal/vulkan/device.h"

#include <stdlib.h>

#include "hal/vulkan/heap.h"
#include "hal/vulkan/pipeline_cache.h"

enum { MAX_FAMILIES = 32 };

static hexir_status lost(const hx_vulkan_device *device, hexir_error *error) {
  return hx_fail(error, HEXIR_DEVICE_ERROR,
                 "%s was lost, as happens when a kernel faults or runs too long: free all that is "
                 "on it and load the module again, or load it for the CPU",
                 device->base.name);
}

hexir_status hx_vulkan_enter(hx_vulkan_device *device, hexir_error *error) {
  HX_TRY(hx_vulkan_start(error));
  return device->is_lost ? lost(device, error) : HEXIR_OK;
}

hexir_status hx_vulkan_check(hx_vulkan_device *device, const char *call, VkResult result,
                             hexir_error *error) {
  if (result >= VK_SUCCESS) return HEXIR_OK;
  if (result == VK_ERROR_DEVICE_LOST) {
    device->is_lost = true;
    return lost(device, error);
  }
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    return hx_fail(error, HEXIR_OUT_OF_MEMORY, "%s is out of memory in %s", device->base.name,
                   call);
  return hx_fail(error, HEXIR_DEVICE_ERROR, "%s failed on %s (VkResult %d)", call,
                 device->base.name, result);
}

hexir_status hx_vulkan_check_made(hx_vulkan_device *device, const char *call, VkResult result,
                                  void *handle, hexir_error *error) {
  if (result < VK_SUCCESS) memset(handle, 0, sizeof(void *));
  return hx_vulkan_check(device, call, result, error);
}

hexir_status hx_vulkan_count(int *count, hexir_error *error) {
  HX_TRY(hx_vulkan_start(error));
  *count = (int)hx_vulkan.device_count;
  return HEXIR_OK;
}

/* A queue with no graphics does not hold up the display, and often has a more patient watchdog. */
static hexir_status find_family(hx_vulkan_device *device, hexir_error *error) {
  VkQueueFamilyProperties families[MAX_FAMILIES];
  uint32_t count = MAX_FAMILIES;
  hx_vulkan.vkGetPhysicalDeviceQueueFamilyProperties(device->physical, &count, families);
  const VkQueueFlags masks[] = {VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT, VK_QUEUE_COMPUTE_BIT};
  for (const VkQueueFlags *mask = masks; mask < masks + 2; mask++)
    for (device->family = 0; device->family < count; device->family++)
      if ((families[device->family].queueFlags & *mask) == VK_QUEUE_COMPUTE_BIT) {
        /* Two queues of one family share buffers with no transfer of ownership. */
        device->queue_count = families[device->family].queueCount > 1 ? 2 : 1;
        return HEXIR_OK;
      }
  return hx_fail(error, HEXIR_UNAVAILABLE, "%s cannot run compute shaders",
                 device->properties.deviceName);
}

static hexir_status query(hx_vulkan_device *device, hexir_error *error) {
  VkPhysicalDeviceProperties2 about = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  hx_vulkan.vkGetPhysicalDeviceProperties2(device->physical, &about);
  device->properties = about.properties;
  if (about.properties.apiVersion < HX_VULKAN_1_2)
    return hx_fail(error, HEXIR_UNAVAILABLE, "the driver of %s is older than Vulkan 1.2: update it",
                   about.properties.deviceName);
  VkPhysicalDeviceMaintenance3Properties more = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  about.pNext = &more;
  hx_vulkan.vkGetPhysicalDeviceProperties2(device->physical, &about);
  device->base.largest_allocation = more.maxMemoryAllocationSize;
  hx_vulkan.vkGetPhysicalDeviceMemoryProperties(device->physical, &device->memory);
  HX_TRY(hx_vulkan_query_features(device->physical, &device->features, error));
  return find_family(device, error);
}

static hexir_status create(hx_vulkan_device *device, hexir_error *error) {
  HX_TRY(query(device, error));
  VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = device->family,
                                   .queueCount = device->queue_count,
                                   .pQueuePriorities = (float[]){1, 1}};
  VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             .pNext = &device->features.v10,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .enabledExtensionCount = device->features.extension_count,
                             .ppEnabledExtensionNames = device->features.extensions};
  VkDevice handle = NULL;
  HX_TRY(HX_VULKAN_CALL(device, error, vkCreateDevice, device->physical, &info, NULL, &handle));
  device->handle = handle;
  hx_vulkan.vkGetDeviceQueue(handle, device->family, 0, &device->queues[0]);
  hx_vulkan.vkGetDeviceQueue(handle, device->family, device->queue_count - 1, &device->queues[1]);
  return hx_vulkan_open_pipeline_cache(device, error);
}

hexir_status hx_vulkan_open(int index, hx_device **opened, hexir_error *error) {
  HX_TRY(hx_vulkan_start(error));
  hx_vulkan_device *device = calloc(1, sizeof *device);
  if (!device) return hx_out_of_memory(error);
  pthread_mutex_init(&device->mutex, NULL);
  hx_append(device->base.name, sizeof device->base.name, "vulkan:%d", index);
  device->physical = hx_vulkan.devices[index];
  hexir_status status = create(device, error);
  if (status == HEXIR_OK)
    *opened = &device->base;
  else
    hx_vulkan_close(&device->base);
  return status;
}

hexir_status hx_vulkan_describe(hx_device *base, hexir_device_info *info, hexir_error *error) {
  hx_vulkan_device *device = hx_vulkan_device_of(base);
  HX_TRY(hx_vulkan_enter(device, error));
  const VkPhysicalDeviceLimits *limits = &device->properties.limits;
  uint32_t version = device->properties.apiVersion;
  hx_append(info->model, sizeof info->model, "%s", device->properties.deviceName);
  hx_append(info->type, sizeof info->type, "%s",
            hx_vulkan_type_name(device->properties.deviceType));
  hx_append(info->chip, sizeof info->chip, "vulkan%u.%u", version >> 22, version >> 12 & 0x3ff);
  hx_vulkan_list_types(&device->features, info->features, sizeof info->features);
  hx_vulkan_measure_heap(device, &info->total_bytes, &info->free_bytes);
  info->max_buffer_bytes = hx_vulkan_buffer_range(device);
  info->max_threads = limits->maxComputeWorkGroupInvocations;
  info->max_shared_bytes = limits->maxComputeSharedMemorySize;
  for (int axis = 0; axis < 3; axis++)
    info->max_grid[axis] = limits->maxComputeWorkGroupCount[axis];
  info->max_texture_size = hx_vulkan_texture_side(device);
  return HEXIR_OK;
}

void hx_vulkan_close(hx_device *base) {
  hx_vulkan_device *device = hx_vulkan_device_of(base);
  if (device->handle && hx_vulkan_is_alive()) {
    if (device->pipelines) hx_vulkan_save_pipeline_cache(device);
    hx_vulkan.vkDestroyPipelineCache(device->handle, device->pipelines, NULL);
    hx_vulkan.vkDestroyDevice(device->handle, NULL);
    pthread_mutex_destroy(&device->mutex);
  }
  free(device);
}

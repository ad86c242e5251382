/* One Vulkan device, with every feature that kernels can use turned on. */
#ifndef HX_HAL_VULKAN_DEVICE_H
#define HX_HAL_VULKAN_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "hal/gpu/page.h"
#include "hal/vulkan/features.h"

typedef struct hx_vulkan_block hx_vulkan_block;

typedef struct {
  hx_device base;
  VkPhysicalDevice physical;
  VkDevice handle;
  hx_vulkan_features features;
  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceMemoryProperties memory;
  VkPipelineCache pipelines;
  _Atomic size_t saved_pipeline_bytes;
  uint32_t family, queue_count;
  _Atomic bool is_lost;
  pthread_mutex_t mutex; /* For all below. */
  VkQueue queues[2];     /* For every first hx_queue, and every second. They may be the same. */
  hx_vulkan_block *blocks;
} hx_vulkan_device;

static inline hx_vulkan_device *hx_vulkan_device_of(hx_device *device) {
  return (hx_vulkan_device *)device;
}

/* Fails if the device has become unusable. */
hexir_status hx_vulkan_enter(hx_vulkan_device *device, hexir_error *error);

/* Turns the result of the driver's function `call` into a status, and remembers a lost device. */
hexir_status hx_vulkan_check(hx_vulkan_device *device, const char *call, VkResult result,
                             hexir_error *error);
#define HX_VULKAN_CALL(device, error, function, ...) \
  hx_vulkan_check((device), #function, hx_vulkan.function(__VA_ARGS__), (error))

/* The same for a call that makes an object. On failure it sets `handle` to NULL. */
hexir_status hx_vulkan_check_made(hx_vulkan_device *device, const char *call, VkResult result,
                                  void *handle, hexir_error *error);
#define HX_VULKAN_CREATE(device, error, function, info, made)                                      \
  hx_vulkan_check_made((device), #function,                                                        \
                       hx_vulkan.function((device)->handle, (info), NULL, (made)), (void *)(made), \
                       (error))

hexir_status hx_vulkan_count(int *count, hexir_error *error);
hexir_status hx_vulkan_open(int index, hx_device **opened, hexir_error *error);
hexir_status hx_vulkan_describe(hx_device *base, hexir_device_info *info, hexir_error *error);
void hx_vulkan_close(hx_device *base);

/* The most bytes in one argument of a kernel. Its indices have 32 bits and a sign, and those of its
 * last block may reach past the end. */
static inline uint64_t hx_vulkan_buffer_range(const hx_vulkan_device *device) {
  const uint32_t range = device->properties.limits.maxStorageBufferRange, most = 2047U << 20;
  return range < most ? range : most;
}

static inline uint32_t hx_vulkan_texture_side(const hx_vulkan_device *device) {
  return hx_page_texture_side(device->properties.limits.maxImageDimension2D);
}

#endif

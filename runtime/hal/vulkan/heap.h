/* A suballocator, since the driver's allocations are slow and may be limited to 4096. */
#ifndef HX_HAL_VULKAN_HEAP_H
#define HX_HAL_VULKAN_HEAP_H

#include "hal/vulkan/device.h"

/* Each has blocks of its own, so a buffer never shares a page with a texture. */
typedef enum { HX_VULKAN_BUFFERS, HX_VULKAN_TEXTURES, HX_VULKAN_STAGING } hx_vulkan_pool;

/* It is part of its block's list, so it must not move. */
typedef struct hx_vulkan_slice {
  hx_vulkan_block *block; /* NULL if it holds nothing. */
  struct hx_vulkan_slice *next;
  VkDeviceMemory memory;
  VkDeviceSize offset, size;
  uint8_t *mapped; /* Only for staging. It is coherent. */
} hx_vulkan_slice;

/* Fails for more than one allocation can hold, which a driver must not even be asked for. */
hexir_status hx_vulkan_require_heap(const hx_vulkan_device *device, hx_vulkan_pool pool,
                                    uint64_t bytes, hexir_error *error);

hexir_status hx_vulkan_take_slice(hx_vulkan_device *device, hx_vulkan_pool pool,
                                  const VkMemoryRequirements *needs, hx_vulkan_slice *slice,
                                  hexir_error *error);
void hx_vulkan_return_slice(hx_vulkan_device *device, hx_vulkan_slice *slice);

/* Of the device's own memory. Without a budget, what other processes have taken counts as free. */
void hx_vulkan_measure_heap(hx_vulkan_device *device, uint64_t *total_bytes, uint64_t *free_bytes);

#endif

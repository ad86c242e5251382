/* Buffers and textures. */
#ifndef HX_HAL_VULKAN_MEMORY_H
#define HX_HAL_VULKAN_MEMORY_H

#include "hal/vulkan/heap.h"

typedef struct {
  hx_memory base;
  hx_vulkan_slice slice;
  VkBuffer buffer;
  VkImage image; /* Of unsigned integers, whatever the dtype, and always in the general layout. */
  VkImageView view;
} hx_vulkan_memory;

static inline const hx_vulkan_memory *hx_vulkan_memory_of(hx_span span) {
  return (const hx_vulkan_memory *)span.memory;
}

hexir_status hx_vulkan_allocate(hx_device *base, hx_extent extent, hx_memory **allocated,
                                hexir_error *error);

/* A buffer that the host reads and writes at `slice.mapped`. */
hexir_status hx_vulkan_allocate_staging(hx_vulkan_device *device, size_t bytes,
                                        hx_vulkan_memory **allocated, hexir_error *error);
void hx_vulkan_release(hx_memory *base);

/* Records a copy. A span of a texture is a run of whole rows. */
void hx_vulkan_record_copy(VkCommandBuffer commands, hx_span to, hx_span from);

#endif

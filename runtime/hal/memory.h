/* Memory on any device. */
#ifndef HX_HAL_MEMORY_H
#define HX_HAL_MEMORY_H

#include "hal/hal.h"

enum { HX_GPU_ALIGNMENT = 256 };

/* An empty extent gets one byte, so that there is always something to point at. */
hexir_status hx_allocate(hx_device *device, hx_extent extent, hx_memory **memory,
                         hexir_error *error);
hexir_status hx_wrap(hx_device *device, uint64_t address, size_t bytes, hx_memory **memory,
                     hexir_error *error);
void hx_release(hx_memory *memory);

/* Describes host memory that is somebody else's, and is never released. */
static inline hx_memory hx_borrow(hx_device *cpu, const void *data, size_t bytes) {
  return (hx_memory){.address = (uintptr_t)data, .device = cpu, .extent.bytes = bytes};
}

static inline bool hx_is_cpu(const hx_device *device) { return device->driver->is_cpu; }

static inline bool hx_can_allocate(const hx_device *device, uint64_t bytes) {
  return device->largest_allocation == 0 || bytes <= device->largest_allocation;
}

static inline hx_span hx_whole(hx_memory *memory) {
  return (hx_span){memory, 0, memory->extent.bytes};
}

static inline void *hx_host_pointer(hx_span span) {
  return (void *)(uintptr_t)(span.memory->address + span.offset);
}

/* Checks the sides, and gives the extent of a texture. */
hexir_status hx_texture_extent(int64_t width, int64_t height, hexir_dtype dtype, hx_extent *extent,
                               hexir_error *error);

/* For a GPU, whose textures have no 64-bit channels. */
hexir_status hx_require_texture_fits(const hx_device *device, hx_extent extent,
                                     uint32_t largest_side, hexir_error *error);

static inline bool hx_is_texture(hx_span span) { return span.memory && span.memory->extent.width; }

/* The bytes that a copy of the span can be cut at: a texture's row, or 1. */
size_t hx_granule(hx_span span);

typedef struct {
  char text[24];
} hx_bytes_text;

/* "1.5 GiB". */
hx_bytes_text hx_describe_bytes(uint64_t bytes);

#endif

/* Buffers, and textures: CUDA arrays behind surface objects. */
#ifndef HX_HAL_CUDA_MEMORY_H
#define HX_HAL_CUDA_MEMORY_H

#include "hal/cuda/device.h"

typedef struct {
  hx_memory base;
  bool owned;
  CUarray array; /* Of a texture, which has no address. */
  CUsurfObject surface;
} hx_cuda_memory;

/* What a kernel is given: an address, or a texture's surface object. */
static inline uint64_t hx_cuda_argument(hx_span span) {
  const hx_cuda_memory *memory = (const hx_cuda_memory *)span.memory;
  if (!memory) return 0;
  return memory->array ? memory->surface : memory->base.address + span.offset;
}

static inline CUdeviceptr hx_cuda_address(hx_span span) {
  return span.memory ? span.memory->address + span.offset : 0;
}

hexir_status hx_cuda_allocate(hx_device *base, hx_extent extent, hx_memory **allocated,
                              hexir_error *error);
hexir_status hx_cuda_wrap(hx_device *base, uint64_t address, size_t bytes, hx_memory **wrapped,
                          hexir_error *error);
void hx_cuda_release(hx_memory *base);
bool hx_cuda_pin(hx_device *base, const void *pages, size_t bytes);
void hx_cuda_unpin(hx_device *base, const void *pages);

/* Whether the GPU can copy all this host memory by itself. Its context must be current. */
bool hx_cuda_is_pinned(const void *host, size_t bytes);

/* Queues a copy of whole rows, to or from a texture. An end with no memory is at `host`.
 * The device's context must be current. */
hexir_status hx_cuda_copy_rows(hx_cuda_device *device, CUstream stream, hx_span to, hx_span from,
                               void *host, hexir_error *error);

#endif

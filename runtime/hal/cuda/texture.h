/* Textures: CUDA arrays behind surface objects. The device's context must be current. */
#ifndef HX_HAL_CUDA_TEXTURE_H
#define HX_HAL_CUDA_TEXTURE_H

#include "hal/cuda/memory.h"

hexir_status hx_cuda_create_texture(hx_cuda_device *device, hx_extent extent,
                                    hx_cuda_memory *memory, hexir_error *error);
void hx_cuda_destroy_texture(hx_cuda_memory *memory);

/* Queues a copy of whole rows, to or from a texture. An end with no memory is at `host`. */
hexir_status hx_cuda_copy_rows(hx_cuda_device *device, CUstream stream, hx_span to, hx_span from,
                               void *host, hexir_error *error);

#endif

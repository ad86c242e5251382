/* One GPU, through its primary context, which other CUDA libraries in the process share. */
#ifndef HX_HAL_CUDA_DEVICE_H
#define HX_HAL_CUDA_DEVICE_H

#include <stdatomic.h>

#include "hal/cuda/library.h"
#include "hal/hal.h"

typedef struct {
  hx_device base;
  CUdevice handle;
  CUcontext context;
  uint32_t major, minor, integrated;
  uint32_t max_threads, max_shared_bytes, max_grid[3], max_texture_size;
  _Atomic CUresult fatal; /* The sticky error that has made the context unusable, if one did. */
} hx_cuda_device;

static inline hx_cuda_device *hx_cuda_device_of(hx_device *device) {
  return (hx_cuda_device *)device;
}

/* Driver calls go between these two, which push and pop the thread's current context. They
 * also relax its capture mode, or else an allocation or a wait would invalidate a stream capture
 * anywhere in the process. They do not nest. `leave` passes a status through. */
hexir_status hx_cuda_enter(hx_cuda_device *device, hexir_error *error);
hexir_status hx_cuda_leave(hexir_status status);

/* Like enter, to release things: also after a sticky error. False in a forked child. */
bool hx_cuda_enter_to_release(hx_cuda_device *device);

/* Turns the result of the driver's function `call` into a status, and remembers a sticky error. */
hexir_status hx_cuda_check(hx_cuda_device *device, const char *call, CUresult result,
                           hexir_error *error);
#define HX_CUDA_CALL(device, error, function, ...) \
  hx_cuda_check((device), #function, hx_cuda.function(__VA_ARGS__), (error))

hexir_status hx_cuda_count(int *count, hexir_error *error);
hexir_status hx_cuda_open(int index, hx_device **opened, hexir_error *error);
hexir_status hx_cuda_describe(hx_device *base, hexir_device_info *info, hexir_error *error);
void hx_cuda_close(hx_device *base);

#endif

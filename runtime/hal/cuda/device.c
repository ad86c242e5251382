#include "hal/cuda/device.h"

#include <stdlib.h>

#include "hal/gpu/page.h"

static bool is_sticky(CUresult result) {
  return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
         result == CUDA_ERROR_ASSERT || result == CUDA_ERROR_ECC_UNCORRECTABLE ||
         result == CUDA_ERROR_CONTAINED || result == CUDA_ERROR_MPS_CLIENT_TERMINATED ||
         result == CUDA_ERROR_TENSOR_MEMORY_LEAK || result == CUDA_ERROR_EXTERNAL_DEVICE ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

static hexir_status sticky_error(hx_cuda_device *device, hexir_error *error) {
  CUresult fatal = device->fatal;
  return hx_fail(error, HEXIR_DEVICE_ERROR,
                 "a kernel faulted on %s (%s, %u), and CUDA cannot recover from that: restart the "
                 "process, or load the module for the CPU; compute-sanitizer can name the kernel",
                 device->base.name, hx_cuda_error_name(fatal), fatal);
}

hexir_status hx_cuda_check(hx_cuda_device *device, const char *call, CUresult result,
                           hexir_error *error) {
  if (result == CUDA_SUCCESS) return HEXIR_OK;
  if (is_sticky(result)) {
    device->fatal = result;
    return sticky_error(device, error);
  }
  const char *name = device->base.name, *advice = hx_cuda_advice(result);
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return hx_fail(error, HEXIR_OUT_OF_MEMORY,
                   "%s is out of memory in %s: see what else uses it in nvidia-smi", name, call);
  if (advice)
    return hx_fail(error, HEXIR_UNAVAILABLE, "%s (%s on %s gave %s, %u)", advice, call, name,
                   hx_cuda_error_name(result), result);
  return hx_fail(error, HEXIR_DEVICE_ERROR, "%s failed on %s (%s, %u): check nvidia-smi and dmesg",
                 call, name, hx_cuda_error_name(result), result);
}

static _Thread_local CUstreamCaptureMode callers_mode;

static CUresult push(hx_cuda_device *device) {
  CUresult result = hx_cuda.cuCtxPushCurrent(device->context);
  callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (result == CUDA_SUCCESS) hx_cuda.cuThreadExchangeStreamCaptureMode(&callers_mode);
  return result;
}

hexir_status hx_cuda_enter(hx_cuda_device *device, hexir_error *error) {
  HX_TRY(hx_cuda_start(error));
  if (device->fatal) return sticky_error(device, error);
  return hx_cuda_check(device, "cuCtxPushCurrent", push(device), error);
}

bool hx_cuda_enter_to_release(hx_cuda_device *device) {
  if (hx_cuda_start(NULL) != HEXIR_OK) return false;
  /* The failure may be transient, and skipping the release would leak. */
  for (int attempt = 0; attempt < 2; attempt++)
    if (push(device) == CUDA_SUCCESS) return true;
  return false;
}

hexir_status hx_cuda_leave(hexir_status status) {
  CUcontext left = NULL;
  hx_cuda.cuThreadExchangeStreamCaptureMode(&callers_mode);
  hx_cuda.cuCtxPopCurrent(&left);
  return status;
}

hexir_status hx_cuda_count(int *count, hexir_error *error) {
  HX_TRY(hx_cuda_start(error));
  CUresult result = hx_cuda.cuDeviceGetCount(count);
  if (result == CUDA_SUCCESS) return HEXIR_OK;
  return hx_fail(error, HEXIR_UNAVAILABLE,
                 "the NVIDIA driver cannot list its GPUs (%s, %u): check nvidia-smi",
                 hx_cuda_error_name(result), result);
}

static hexir_status acquire(hx_cuda_device *device, int index, hexir_error *error) {
  const struct {
    uint32_t *value;
    CUdevice_attribute key;
  } attributes[] = {
      {&device->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {&device->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {&device->integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED},
      {&device->max_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
      {&device->max_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
      {&device->max_texture_size, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_HEIGHT},
      {&device->max_grid[0], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X},
      {&device->max_grid[1], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y},
      {&device->max_grid[2], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z},
  };
  HX_TRY(HX_CUDA_CALL(device, error, cuDeviceGet, &device->handle, index));
  for (size_t i = 0; i < sizeof attributes / sizeof *attributes; i++)
    HX_TRY(HX_CUDA_CALL(device, error, cuDeviceGetAttribute, (int *)attributes[i].value,
                        attributes[i].key, device->handle));
  device->max_texture_size = hx_page_texture_side(device->max_texture_size);
  return HX_CUDA_CALL(device, error, cuDevicePrimaryCtxRetain, &device->context, device->handle);
}

hexir_status hx_cuda_open(int index, hx_device **opened, hexir_error *error) {
  HX_TRY(hx_cuda_start(error));
  hx_cuda_device *device = calloc(1, sizeof *device);
  if (!device) return hx_out_of_memory(error);
  hx_append(device->base.name, sizeof device->base.name, "cuda:%d", index);
  hexir_status status = acquire(device, index, error);
  if (status == HEXIR_OK)
    *opened = &device->base;
  else
    free(device);
  return status;
}

hexir_status hx_cuda_describe(hx_device *base, hexir_device_info *info, hexir_error *error) {
  hx_cuda_device *device = hx_cuda_device_of(base);
  size_t free_bytes = 0, total_bytes = 0;
  HX_TRY(hx_cuda_enter(device, error));
  HX_TRY(hx_cuda_leave(HX_CUDA_CALL(device, error, cuMemGetInfo, &free_bytes, &total_bytes)));
  HX_TRY(HX_CUDA_CALL(device, error, cuDeviceGetName, info->model, (int)sizeof info->model - 1,
                      device->handle));
  hx_append(info->type, sizeof info->type, device->integrated ? "integrated" : "discrete");
  hx_append(info->chip, sizeof info->chip, "sm_%u%u", device->major, device->minor);
  hx_append(info->features, sizeof info->features, "f16 f64 i64");
  info->total_bytes = info->max_buffer_bytes = total_bytes;
  info->free_bytes = free_bytes;
  info->max_texture_size = device->max_texture_size;
  info->max_threads = device->max_threads;
  info->max_shared_bytes = device->max_shared_bytes;
  for (int axis = 0; axis < 3; axis++) info->max_grid[axis] = device->max_grid[axis];
  return HEXIR_OK;
}

/* A primary context ends with its last user, and making one takes a large part of a second. So each
 * is kept until the process exits. */
enum { MAX_KEPT = 64 };
static struct {
  _Atomic bool is_kept;
  CUdevice handle;
} kept[MAX_KEPT];

static void release_kept_contexts(void) {
  for (int i = 0; i < MAX_KEPT; i++)
    if (atomic_exchange(&kept[i].is_kept, false) && hx_cuda_start(NULL) == HEXIR_OK)
      hx_cuda.cuDevicePrimaryCtxRelease(kept[i].handle);
}

void hx_cuda_close(hx_device *base) {
  hx_cuda_device *device = hx_cuda_device_of(base);
  if (base->index < MAX_KEPT && !kept[base->index].is_kept && atexit(release_kept_contexts) == 0) {
    kept[base->index].handle = device->handle;
    kept[base->index].is_kept = true;
  } else if (hx_cuda_start(NULL) == HEXIR_OK) {
    hx_cuda.cuDevicePrimaryCtxRelease(device->handle);
  }
  free(device);
}

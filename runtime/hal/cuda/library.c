#include "hal/cuda/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

hx_cuda_functions hx_cuda;

static pthread_once_t started = PTHREAD_ONCE_INIT;
static hexir_status start_status;
static hexir_error start_error;
static bool forked;

const char *hx_cuda_error_name(CUresult result) {
  const char *name = NULL;
  return hx_cuda.cuGetErrorName(result, &name) == CUDA_SUCCESS && name ? name : "an unknown error";
}

const char *hx_cuda_advice(CUresult result) {
  switch (result) {
    case CUDA_ERROR_NOT_INITIALIZED:
      return "CUDA does not survive a fork: start worker processes with spawn, or fork them "
             "before anything uses the GPU";
    case CUDA_ERROR_STUB_LIBRARY:
      return "libcuda.so.1 is the toolkit's stub: take its stubs folder out of LD_LIBRARY_PATH";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      return "the GPU is busy or reserved: look for another process, and at the compute mode, in "
             "nvidia-smi";
    case CUDA_ERROR_NO_DEVICE:
      return "the NVIDIA driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES, and start "
             "a container with --gpus";
    case CUDA_ERROR_SYSTEM_NOT_READY:
      return "the GPU system is not ready: check that nvidia-fabricmanager is running";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "libcuda.so.1 and the NVIDIA kernel module differ in version: reboot after a driver "
             "update";
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "this GPU does not support forward compatibility: remove the cuda-compat package, or "
             "update the NVIDIA driver";
    default:
      return NULL;
  }
}

/* Never libcuda.so, which is often the toolkit's stub. The library is never closed. */
static hexir_status open_library(void **library, hexir_error *error) {
  *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (*library) return HEXIR_OK;
  hx_explain(error,
             "no NVIDIA driver was found (%s): install one, or start a container with --gpus",
             dlerror());
  *library = dlopen("/usr/lib/wsl/lib/libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return *library ? HEXIR_OK : HEXIR_UNAVAILABLE;
}

static hexir_status bind_functions(void *library, hexir_error *error) {
#define HX_CUDA_BINDING(name, suffix, version, parameters) {#name #suffix, (void *)&hx_cuda.name},
  static const struct {
    const char *symbol;
    void *slot;
  } bindings[] = {HX_CUDA_FUNCTIONS(HX_CUDA_BINDING)};

  for (size_t i = 0; i < sizeof bindings / sizeof *bindings; i++) {
    void *function = dlsym(library, bindings[i].symbol);
    if (!function)
      return hx_fail(
          error, HEXIR_UNAVAILABLE,
          "the NVIDIA driver is too old (it lacks %s): install one for CUDA %d.%d or later",
          bindings[i].symbol, HX_CUDA_OLDEST_DRIVER / 1000, HX_CUDA_OLDEST_DRIVER % 1000 / 10);
    memcpy(bindings[i].slot, (const void *)&function, sizeof function);
  }
  return HEXIR_OK;
}

static void note_fork(void) { forked = true; }

static hexir_status initialise(hexir_error *error) {
  void *library = NULL;
  HX_TRY(open_library(&library, error));
  HX_TRY(bind_functions(library, error));
  CUresult result = hx_cuda.cuInit(0);
  if (result != CUDA_SUCCESS) {
    const char *advice = hx_cuda_advice(result);
    return hx_fail(error, HEXIR_UNAVAILABLE, "%s (cuInit gave %s, %u)",
                   advice ? advice : "the NVIDIA driver does not start: check nvidia-smi and dmesg",
                   hx_cuda_error_name(result), result);
  }
  return pthread_atfork(NULL, NULL, note_fork) == 0 ? HEXIR_OK : hx_out_of_memory(error);
}

static void start_once(void) { start_status = initialise(&start_error); }

hexir_status hx_cuda_start(hexir_error *error) {
  pthread_once(&started, start_once);
  if (start_status != HEXIR_OK) return hx_fail(error, start_status, "%s", start_error.message);
  if (forked)
    return hx_fail(error, HEXIR_UNAVAILABLE, "%s", hx_cuda_advice(CUDA_ERROR_NOT_INITIALIZED));
  return HEXIR_OK;
}

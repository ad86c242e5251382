#include "hal/cuda/library.h"

#include <dlfcn.h>

#include "hal/gpu/library.h"

hx_cuda_functions hx_cuda;

const char *hx_cuda_error_name(CUresult result) {
  const char *name = NULL;
  return hx_cuda.cuGetErrorName(result, &name) == CUDA_SUCCESS && name ? name : "an unknown error";
}

const char *hx_cuda_advice(CUresult result) {
  switch (result) {
    case CUDA_ERROR_NOT_INITIALIZED:
      return "CUDA " HX_FORK_ADVICE;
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
#define HX_CUDA_SYMBOL(name, suffix, version, parameters) {#name #suffix, (void *)&hx_cuda.name},
  static const hx_symbol symbols[] = {HX_CUDA_FUNCTIONS(HX_CUDA_SYMBOL)};
  const char *missing = hx_library_bind(dlsym, library, symbols, sizeof symbols / sizeof *symbols);
  if (!missing) return HEXIR_OK;
  return hx_fail(error, HEXIR_UNAVAILABLE,
                 "the NVIDIA driver is too old (it lacks %s): install one for CUDA %d.%d or later",
                 missing, HX_CUDA_OLDEST_DRIVER / 1000, HX_CUDA_OLDEST_DRIVER % 1000 / 10);
}

static hexir_status initialise(hexir_error *error) {
  void *library = NULL;
  HX_TRY(open_library(&library, error));
  HX_TRY(bind_functions(library, error));
  CUresult result = hx_cuda.cuInit(0);
  if (result == CUDA_SUCCESS) return HEXIR_OK;
  const char *advice = hx_cuda_advice(result);
  return hx_fail(error, HEXIR_UNAVAILABLE, "%s (cuInit gave %s, %u)",
                 advice ? advice : "the NVIDIA driver does not start: check nvidia-smi and dmesg",
                 hx_cuda_error_name(result), result);
}

hexir_status hx_cuda_start(hexir_error *error) {
  static hx_library library = {
      .name = "CUDA", .initialise = initialise, .mutex = PTHREAD_MUTEX_INITIALIZER};
  return hx_library_start(&library, error);
}

#include "hal/cuda/program.h"

#include <stdlib.h>
#include <string.h>

#include "hal/gpu/limits.h"

enum { SHARED_BYTES_WITHOUT_OPT_IN = 48 << 10, LAST_CHIP = 999 };

struct hx_program {
  hx_cuda_device *device;
  CUmodule module;
  hx_kernel *kernels;
};

/* 86 for "sm_86", and 0 for what is no chip. */
static int chip_number(const char *target) {
  if (strncmp(target, "sm_", 3) != 0) return 0;
  char *end = NULL;
  long number = strtol(target + 3, &end, 10);
  return *end == '\0' && number > 0 && number <= LAST_CHIP ? (int)number : 0;
}

/* Machine code runs only within its major version. PTX runs on any later chip, but ranks lower
 * since the driver has to compile it. */
int hx_cuda_rank(hx_device *base, const hx_image *image) {
  const hx_cuda_device *device = hx_cuda_device_of(base);
  int chip = chip_number(image->target), major = (int)device->major;
  if (chip > major * 10 + (int)device->minor) return 0;
  if (image->format == HX_IMAGE_CUBIN) return chip / 10 == major ? LAST_CHIP + chip : 0;
  return image->format == HX_IMAGE_PTX ? chip : 0;
}

/* What to do about an image that the driver refuses; NULL if the image is not the trouble. */
static const char *remedy(CUresult result) {
  switch (result) {
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return "the NVIDIA driver is too old for it, so update the driver or compile with an older "
             "ptxas and";
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
      return "the driver's PTX compiler is missing or turned off, so compile with ptxas and";
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_INVALID_PTX:
      return "compile with";
    default:
      return NULL;
  }
}

static hexir_status load_module(hx_cuda_device *device, const hx_image *image, CUmodule *module,
                                hexir_error *error) {
  char log[256] = "";
  CUjit_option keys[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(sizeof log - 1)}; /* NOLINT(performance-no-int-to-ptr) */
  CUresult result = hx_cuda.cuModuleLoadDataEx(module, image->bytes, 2, keys, values);
  if (!remedy(result)) return hx_cuda_check(device, "cuModuleLoadDataEx", result, error);
  log[strcspn(log, "\n")] = '\0';
  return hx_fail(error, HEXIR_UNAVAILABLE,
                 "%s refused the %s for %s (%s%s%s): %s -gpu-chip=sm_%u%u", device->base.name,
                 image->format == HX_IMAGE_PTX ? "PTX" : "CUBIN", image->target,
                 hx_cuda_error_name(result), *log ? "; " : "", log, remedy(result), device->major,
                 device->minor);
}

hexir_status hx_cuda_load(hx_device *base, const hx_image *image, hx_program **loaded,
                          hexir_error *error) {
  hx_cuda_device *device = hx_cuda_device_of(base);
  HX_TRY(hx_cuda_enter(device, error));
  hx_program *program = calloc(1, sizeof *program);
  hexir_status status =
      program ? load_module(device, image, &program->module, error) : hx_out_of_memory(error);
  if (status == HEXIR_OK) {
    program->device = device;
    *loaded = program;
  } else {
    free(program);
  }
  return hx_cuda_leave(status);
}

static hexir_status find_function(hx_program *program, const hx_entry *entry, CUfunction *function,
                                  hexir_error *error) {
  hx_cuda_device *device = program->device;
  int most_threads = 0, static_bytes = 0;
  HX_TRY(
      HX_CUDA_CALL(device, error, cuModuleGetFunction, function, program->module, entry->symbol));
  HX_TRY(HX_CUDA_CALL(device, error, cuFuncGetAttribute, &most_threads,
                      CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, *function));
  HX_TRY(HX_CUDA_CALL(device, error, cuFuncGetAttribute, &static_bytes,
                      CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, *function));
  uint64_t shared_bytes = entry->scratch_bytes + (uint64_t)static_bytes;
  const hx_limit limits[] = {
      {"arguments", (uint64_t)entry->buffer_count + 1 + entry->size_count, HX_CUDA_MAX_ARGUMENTS},
      {"threads in a block", hx_block_threads(entry), (uint64_t)most_threads},
      {"bytes of shared memory", shared_bytes, device->max_shared_bytes},
  };
  HX_TRY(hx_limits_at_load(&device->base, entry, limits, sizeof limits / sizeof *limits, error));
  if (shared_bytes <= SHARED_BYTES_WITHOUT_OPT_IN) return HEXIR_OK;
  /* The maximum, since another entry may share this function and need more. */
  return HX_CUDA_CALL(device, error, cuFuncSetAttribute, *function,
                      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                      (int)device->max_shared_bytes - static_bytes);
}

hexir_status hx_cuda_find(hx_program *program, const hx_entry *entry, hx_kernel **found,
                          hexir_error *error) {
  CUfunction function = NULL;
  HX_TRY(hx_cuda_enter(program->device, error));
  HX_TRY(hx_cuda_leave(find_function(program, entry, &function, error)));
  hx_kernel *kernel = malloc(sizeof *kernel);
  if (!kernel) return hx_out_of_memory(error);
  *kernel = (hx_kernel){function, *entry, program->kernels};
  *found = program->kernels = kernel;
  return HEXIR_OK;
}

void hx_cuda_unload(hx_program *program) {
  if (hx_cuda_enter_to_release(program->device)) {
    hx_cuda.cuModuleUnload(program->module);
    hx_cuda_leave(HEXIR_OK);
  }
  while (program->kernels) {
    hx_kernel *kernel = program->kernels;
    program->kernels = kernel->next;
    free(kernel);
  }
  free(program);
}

#include "hal/cuda/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "hal/cuda/memory.h"

enum {
  MAX_ARGUMENTS = 4096 / sizeof(uint64_t),
  SHARED_BYTES_WITHOUT_OPT_IN = 48 << 10,
  LAST_CHIP = 999,
};

struct hx_kernel {
  CUfunction function;
  hx_entry entry; /* Its symbol is `name`. */
  hx_kernel *next;
  char name[];
};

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
  int chip = chip_number(image->target);
  if (chip > device->major * 10 + device->minor) return 0;
  if (image->format == HX_IMAGE_CUBIN) return chip / 10 == device->major ? LAST_CHIP + chip : 0;
  return image->format == HX_IMAGE_PTX ? chip : 0;
}

/* What to do about an image that the driver refuses; NULL if the image is not the trouble. */
static const char *remedy(CUresult result) {
  switch (result) {
    case CUDA_ERROR_INVALID_IMAGE:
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
                 "%s refused the %s for %s (%s%s%s): %s -gpu-chip=sm_%d%d", device->base.name,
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
  if ((uint64_t)entry->buffer_count + 1 + entry->size_count > MAX_ARGUMENTS)
    return hx_fail(error, HEXIR_UNAVAILABLE, "the kernel %s has over %d arguments, CUDA's limit",
                   entry->symbol, MAX_ARGUMENTS);
  if (entry->scratch_bytes > (uint64_t)device->max_shared_bytes)
    return hx_fail(error, HEXIR_UNAVAILABLE,
                   "the kernel %s needs %" PRIu64
                   " bytes of shared memory, and %s has %d: compile with -gpu-chip=sm_%d%d",
                   entry->symbol, entry->scratch_bytes, device->base.name, device->max_shared_bytes,
                   device->major, device->minor);
  HX_TRY(
      HX_CUDA_CALL(device, error, cuModuleGetFunction, function, program->module, entry->symbol));
  if (entry->scratch_bytes <= SHARED_BYTES_WITHOUT_OPT_IN) return HEXIR_OK;
  return HX_CUDA_CALL(device, error, cuFuncSetAttribute, *function,
                      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)entry->scratch_bytes);
}

hexir_status hx_cuda_find(hx_program *program, const hx_entry *entry, hx_kernel **found,
                          hexir_error *error) {
  CUfunction function = NULL;
  HX_TRY(hx_cuda_enter(program->device, error));
  HX_TRY(hx_cuda_leave(find_function(program, entry, &function, error)));
  size_t name_bytes = strlen(entry->symbol) + 1;
  hx_kernel *kernel = malloc(sizeof *kernel + name_bytes);
  if (!kernel) return hx_out_of_memory(error);
  *kernel = (hx_kernel){function, *entry, program->kernels};
  kernel->entry.symbol = memcpy(kernel->name, entry->symbol, name_bytes);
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

static hexir_status start_kernel(hx_cuda_device *device, CUstream stream, CUdeviceptr fault_flag,
                                 const hx_launch *launch, hexir_error *error) {
  const hx_entry *entry = &launch->kernel->entry;
  const int64_t *grid = launch->grid;
  for (int axis = 0; axis < 3; axis++)
    if (grid[axis] > device->max_grid[axis])
      return hx_fail(error, HEXIR_RUN_ERROR,
                     "the kernel %s needs %" PRId64 " blocks, and %s allows %d: use smaller inputs",
                     entry->symbol, grid[axis], device->base.name, device->max_grid[axis]);

  uint64_t values[MAX_ARGUMENTS];
  void *arguments[MAX_ARGUMENTS];
  size_t count = 0;
  for (uint32_t i = 0; i < entry->buffer_count; i++)
    values[count++] = hx_cuda_argument(launch->buffers[i]);
  values[count++] = fault_flag;
  for (uint32_t i = 0; i < entry->size_count; i++) values[count++] = (uint64_t)launch->sizes[i];
  for (size_t i = 0; i < count; i++) arguments[i] = &values[i];

  return HX_CUDA_CALL(device, error, cuLaunchKernel, launch->kernel->function, (unsigned)grid[0],
                      (unsigned)grid[1], (unsigned)grid[2], entry->block[0], entry->block[1],
                      entry->block[2], (unsigned)entry->scratch_bytes, stream, arguments, NULL);
}

hexir_status hx_cuda_start_kernels(hx_cuda_device *device, CUstream stream, CUdeviceptr fault_flag,
                                   const hx_launch *launches, size_t count, hexir_error *error) {
  for (size_t i = 0; i < count; i++)
    HX_TRY(start_kernel(device, stream, fault_flag, &launches[i], error));
  return HEXIR_OK;
}

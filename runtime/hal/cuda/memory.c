#include "hal/cuda/memory.h"

#include <inttypes.h>
#include <stdlib.h>

#include "hal/cuda/texture.h"
#include "hal/memory.h"

static hexir_status reserve(hx_cuda_device *device, size_t bytes, CUdeviceptr *address,
                            hexir_error *error) {
  hexir_status status = HX_CUDA_CALL(device, error, cuMemAlloc, address, bytes);
  size_t free_bytes = 0, total_bytes = 0;
  if (status == HEXIR_OUT_OF_MEMORY &&
      hx_cuda.cuMemGetInfo(&free_bytes, &total_bytes) == CUDA_SUCCESS)
    hx_explain(error,
               "%s is out of memory: it needs %s more, and %s of its %s are free. Use "
               "a smaller batch, place fewer ops on it, or stop what else nvidia-smi lists",
               device->base.name, hx_describe_bytes(bytes).text, hx_describe_bytes(free_bytes).text,
               hx_describe_bytes(total_bytes).text);
  return status;
}

hexir_status hx_cuda_allocate(hx_device *base, hx_extent extent, hx_memory **allocated,
                              hexir_error *error) {
  hx_cuda_device *device = hx_cuda_device_of(base);
  HX_TRY(hx_cuda_enter(device, error));
  hx_cuda_memory *memory = calloc(1, sizeof *memory);
  if (!memory) return hx_cuda_leave(hx_out_of_memory(error));
  CUdeviceptr address = 0;
  hexir_status status = extent.width ? hx_cuda_create_texture(device, extent, memory, error)
                                     : reserve(device, extent.bytes, &address, error);
  memory->base.address = address;
  memory->owned = true;
  if (status == HEXIR_OK)
    *allocated = &memory->base;
  else
    free(memory);
  return hx_cuda_leave(status);
}

/* A kernel's read through a wrong pointer would be a sticky error for the whole process. */
static hexir_status require_resident(hx_cuda_device *device, uint64_t address, hexir_error *error) {
  int ordinal = -1;
  CUresult result =
      hx_cuda.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
  if (result == CUDA_SUCCESS && ordinal == device->base.index) return HEXIR_OK;
  return hx_fail(error, HEXIR_BAD_ARGUMENT, "the address 0x%" PRIx64 " is not in the memory of %s",
                 address, device->base.name);
}

hexir_status hx_cuda_wrap(hx_device *base, uint64_t address, size_t bytes, hx_memory **wrapped,
                          hexir_error *error) {
  (void)bytes;
  hx_cuda_device *device = hx_cuda_device_of(base);
  HX_TRY(hx_cuda_enter(device, error));
  HX_TRY(hx_cuda_leave(require_resident(device, address, error)));
  hx_cuda_memory *memory = malloc(sizeof *memory);
  if (!memory) return hx_out_of_memory(error);
  *memory = (hx_cuda_memory){.base.address = address};
  *wrapped = &memory->base;
  return HEXIR_OK;
}

void hx_cuda_release(hx_memory *base) {
  hx_cuda_memory *memory = (hx_cuda_memory *)base;
  if (memory->owned && hx_cuda_enter_to_release(hx_cuda_device_of(base->device))) {
    if (memory->array)
      hx_cuda_destroy_texture(memory);
    else
      hx_cuda.cuMemFree(base->address);
    hx_cuda_leave(HEXIR_OK);
  }
  free(memory);
}

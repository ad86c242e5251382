#include "hal/cuda/memory.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/dtype.h"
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

static unsigned format_for(hexir_dtype dtype) {
  if (hx_dtypes[dtype].size == 4) return CU_AD_FORMAT_UNSIGNED_INT32;
  return hx_dtypes[dtype].size == 2 ? CU_AD_FORMAT_UNSIGNED_INT16 : CU_AD_FORMAT_UNSIGNED_INT8;
}

static hexir_status create_texture(hx_cuda_device *device, hx_extent extent, hx_cuda_memory *memory,
                                   hexir_error *error) {
  HX_TRY(hx_require_texture_fits(&device->base, extent, device->max_texture_size, error));
  CUDA_ARRAY3D_DESCRIPTOR shape = {.Width = extent.width,
                                   .Height = extent.height,
                                   .Format = format_for(extent.dtype),
                                   .NumChannels = 4,
                                   .Flags = CUDA_ARRAY3D_SURFACE_LDST};
  HX_TRY(HX_CUDA_CALL(device, error, cuArray3DCreate, &memory->array, &shape));
  CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_ARRAY};
  resource.res.array.hArray = memory->array;
  hexir_status status =
      HX_CUDA_CALL(device, error, cuSurfObjectCreate, &memory->surface, &resource);
  if (status != HEXIR_OK) hx_cuda.cuArrayDestroy(memory->array);
  return status;
}

hexir_status hx_cuda_allocate(hx_device *base, hx_extent extent, hx_memory **allocated,
                              hexir_error *error) {
  hx_cuda_device *device = hx_cuda_device_of(base);
  HX_TRY(hx_cuda_enter(device, error));
  hx_cuda_memory *memory = calloc(1, sizeof *memory);
  if (!memory) return hx_cuda_leave(hx_out_of_memory(error));
  CUdeviceptr address = 0;
  hexir_status status = extent.width ? create_texture(device, extent, memory, error)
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
    if (memory->array) {
      hx_cuda.cuSurfObjectDestroy(memory->surface);
      hx_cuda.cuArrayDestroy(memory->array);
    } else {
      hx_cuda.cuMemFree(base->address);
    }
    hx_cuda_leave(HEXIR_OK);
  }
  free(memory);
}

/* Some systems cannot pin read-only pages. Portable ones serve a module's other GPUs too. */
bool hx_cuda_pin(hx_device *base, const void *pages, size_t bytes) {
  hexir_error ignored;
  if (hx_cuda_enter(hx_cuda_device_of(base), &ignored) != HEXIR_OK) return false;
  CUresult result = hx_cuda.cuMemHostRegister(
      (void *)pages, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_READ_ONLY);
  hx_cuda_leave(HEXIR_OK);
  return result == CUDA_SUCCESS;
}

void hx_cuda_unpin(hx_device *base, const void *pages) {
  if (!hx_cuda_enter_to_release(hx_cuda_device_of(base))) return;
  hx_cuda.cuMemHostUnregister((void *)pages);
  hx_cuda_leave(HEXIR_OK);
}

bool hx_cuda_is_pinned(const void *host, size_t bytes) {
  CUpointer_attribute keys[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  CUmemorytype type = 0;
  CUdeviceptr start = 0, address = (uintptr_t)host;
  size_t size = 0;
  void *values[] = {&type, &start, &size};
  return hx_cuda.cuPointerGetAttributes(3, keys, values, address) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_HOST && address >= start && address + bytes <= start + size;
}

static CUmemorytype type_of(hx_span span) {
  if (!span.memory) return CU_MEMORYTYPE_HOST;
  return hx_is_texture(span) ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_DEVICE;
}

static CUarray array_of(hx_span span) {
  return hx_is_texture(span) ? ((const hx_cuda_memory *)span.memory)->array : NULL;
}

/* cuMemcpy2DAsync may refuse a pitch that cuMemAllocPitch did not choose. */
hexir_status hx_cuda_copy_rows(hx_cuda_device *device, CUstream stream, hx_span to, hx_span from,
                               void *host, hexir_error *error) {
  hx_span texture = hx_is_texture(to) ? to : from;
  size_t row = hx_granule(texture);
  CUDA_MEMCPY3D copy = {.srcY = hx_is_texture(from) ? from.offset / row : 0,
                        .srcMemoryType = type_of(from),
                        .srcHost = host,
                        .srcDevice = hx_cuda_address(from),
                        .srcArray = array_of(from),
                        .srcPitch = row,
                        .dstY = hx_is_texture(to) ? to.offset / row : 0,
                        .dstMemoryType = type_of(to),
                        .dstHost = host,
                        .dstDevice = hx_cuda_address(to),
                        .dstArray = array_of(to),
                        .dstPitch = row,
                        .WidthInBytes = row,
                        .Height = texture.size / row,
                        .Depth = 1};
  return HX_CUDA_CALL(device, error, cuMemcpy3DAsync, &copy, stream);
}

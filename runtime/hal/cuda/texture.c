#include "hal/cuda/texture.h"

#include "base/dtype.h"
#include "hal/memory.h"

static unsigned format_for(hexir_dtype dtype) {
  if (hx_dtypes[dtype].size == 4) return CU_AD_FORMAT_UNSIGNED_INT32;
  return hx_dtypes[dtype].size == 2 ? CU_AD_FORMAT_UNSIGNED_INT16 : CU_AD_FORMAT_UNSIGNED_INT8;
}

hexir_status hx_cuda_create_texture(hx_cuda_device *device, hx_extent extent,
                                    hx_cuda_memory *memory, hexir_error *error) {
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

void hx_cuda_destroy_texture(hx_cuda_memory *memory) {
  hx_cuda.cuSurfObjectDestroy(memory->surface);
  hx_cuda.cuArrayDestroy(memory->array);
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

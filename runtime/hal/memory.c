#include "hal/memory.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/dtype.h"

static void label(hx_memory *memory, hx_device *device, hx_extent extent) {
  static _Atomic uint64_t last_serial;
  memory->device = device;
  memory->extent = extent;
  memory->used_width = extent.width;
  atomic_init(&memory->lent_to, 0);
  memory->serial = atomic_fetch_add(&last_serial, 1) + 1;
}

hexir_status hx_allocate(hx_device *device, hx_extent extent, hx_memory **memory,
                         hexir_error *error) {
  if (extent.bytes == 0) extent = (hx_extent){.bytes = 1};
  hx_memory *allocated = NULL;
  HX_TRY(device->driver->allocate(device, extent, &allocated, error));
  label(allocated, device, extent);
  *memory = allocated;
  return HEXIR_OK;
}

hexir_status hx_wrap(hx_device *device, uint64_t address, size_t bytes, hx_memory **memory,
                     hexir_error *error) {
  if (!device->driver->wrap)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "memory on %s cannot be wrapped", device->name);
  if (bytes == 0) return hx_allocate(device, (hx_extent){0}, memory, error);
  hx_memory *wrapped = NULL;
  HX_TRY(device->driver->wrap(device, address, bytes, &wrapped, error));
  label(wrapped, device, (hx_extent){.bytes = bytes});
  *memory = wrapped;
  return HEXIR_OK;
}

void hx_release(hx_memory *memory) {
  if (memory) memory->device->driver->release(memory);
}

hexir_status hx_texture_extent(int64_t width, int64_t height, hexir_dtype dtype, hx_extent *extent,
                               hexir_error *error) {
  enum { MAX_SIDE = 1 << 24 };
  if (width < 0 || width > MAX_SIDE || height < 0 || height > MAX_SIDE)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "no texture is %" PRId64 " by %" PRId64 " texels",
                   width, height);
  size_t bytes = (size_t)(width * height) * 4 * hx_dtypes[dtype].size;
  *extent = (hx_extent){bytes, (uint32_t)width, (uint32_t)height, dtype};
  return HEXIR_OK;
}

hexir_status hx_require_texture_fits(const hx_device *device, hx_extent extent,
                                     uint32_t largest_side, hexir_error *error) {
  if (hx_dtypes[extent.dtype].size > 4)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "no texture on %s holds %s", device->name,
                   hx_dtypes[extent.dtype].name);
  if (extent.width <= largest_side && extent.height <= largest_side) return HEXIR_OK;
  return hx_fail(error, HEXIR_BAD_ARGUMENT,
                 "a texture of %u by %u texels is too large for %s, which allows %u by %u",
                 extent.width, extent.height, device->name, largest_side, largest_side);
}

size_t hx_granule(hx_span span) {
  if (!hx_is_texture(span)) return 1;
  return (size_t)span.memory->used_width * 4 * hx_dtypes[span.memory->extent.dtype].size;
}

hx_bytes_text hx_describe_bytes(uint64_t bytes) {
  static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  int unit = 0;
  while (bytes >> (10 * unit) >= 1024) unit++;
  hx_bytes_text size = {""};
  hx_append(size.text, sizeof size.text, "%.*f %s", unit > 0,
            (double)bytes / (double)(1ULL << (10 * unit)), units[unit]);
  return size;
}

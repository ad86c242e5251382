/* Arenas only grow, so that a warm call allocates nothing. */
#include "device/devices.h"
#include "hal/memory.h"
#include "vm/context.h"

hexir_status hx_reallocate(hexir_context *context, hx_device *device, hx_extent extent,
                           hx_memory **memory, hexir_error *error) {
  if (*memory) {
    /* Any queue could be reading it, or have a download on its way into it. */
    HX_TRY(hx_queues_wait_all(&context->queues, error));
    hx_release(*memory);
    *memory = NULL;
  }
  return hx_allocate_evicting(device, extent, memory, error);
}

static uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }

static const hx_arena_record *record_of(const hexir_context *context, uint32_t arena) {
  return &context->file->arenas.at[context->plan->arenas.first + arena];
}

hx_device *hx_arena_device(const hexir_context *context, uint32_t arena) {
  return context->module->slots[record_of(context, arena)->slot]->device;
}

/* Puts memory that is larger than `old` in `*memory`. */
static hexir_status enlarge(hexir_context *context, uint32_t arena, hx_extent old, hx_extent extent,
                            hx_memory **memory, hexir_error *error) {
  const hx_arena_record *record = record_of(context, arena);
  hx_device *device = hx_arena_device(context, arena);
  if (extent.width > 0) {
    HX_TRY(hx_texture_extent(larger(extent.width, old.width), larger(extent.height, old.height),
                             extent.dtype, &extent, error));
    return hx_reallocate(context, device, extent, memory, error);
  }
  /* Sizes that have grown once tend to grow again, so leave room, but never pass the peak. */
  size_t roomy = old.bytes + old.bytes / 2;
  if (record->peak_bytes >= 0 && roomy > (size_t)record->peak_bytes)
    roomy = (size_t)record->peak_bytes;
  if (roomy > extent.bytes) {
    hexir_status status =
        hx_reallocate(context, device, (hx_extent){.bytes = roomy}, memory, error);
    if (status != HEXIR_OUT_OF_MEMORY) return status;
  }
  return hx_reallocate(context, device, extent, memory, error);
}

hexir_status hx_arena_reserve(hexir_context *context, uint32_t arena, hx_extent extent,
                              hexir_error *error) {
  hx_memory **memory = &context->arenas[arena];
  hx_extent old = *memory ? (*memory)->extent : (hx_extent){0};
  if (extent.bytes == 0 ||
      (extent.bytes <= old.bytes && extent.width <= old.width && extent.height <= old.height))
    return HEXIR_OK;
  return enlarge(context, arena, old, extent, memory, error);
}

hexir_status hx_arena_grow(hexir_context *context, uint32_t arena, size_t bytes,
                           hexir_error *error) {
  hx_memory *old = context->arenas[arena], *grown = NULL;
  hx_extent extent = {.bytes = bytes};
  if (!old || old->extent.bytes >= bytes) return hx_arena_reserve(context, arena, extent, error);
  if (old->extent.width) return hx_damaged(error, "it grows a texture");
  HX_TRY(enlarge(context, arena, old->extent, extent, &grown, error));
  hexir_status status = hx_queues_wait_all(&context->queues, error); /* For downloads into it. */
  if (status == HEXIR_OK)
    status = hx_queues_copy(&context->queues, (hx_span){grown, 0, old->extent.bytes}, hx_whole(old),
                            error);
  status = hx_queues_finish(&context->queues, status, error);
  hx_release(old);
  context->arenas[arena] = grown;
  return status;
}

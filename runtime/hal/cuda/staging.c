#include "hal/cuda/staging.h"

#include <string.h>

#include "hal/cuda/texture.h"
#include "hal/memory.h"

enum { ALIGNMENT = 256 };

/* Part of a page, set aside for one copy. */
typedef struct {
  hx_cuda_page *page;
  uint8_t *bytes;
  size_t size;
} slot;

static hexir_status prepare(hx_cuda_staging *staging, hx_cuda_device *device, hexir_error *error) {
  if (staging->pinned) return HEXIR_OK;
  for (hx_cuda_page *page = staging->pages; page < staging->pages + HX_CUDA_PAGES; page++)
    if (!page->copied)
      HX_TRY(HX_CUDA_CALL(device, error, cuEventCreate, &page->copied, CU_EVENT_DISABLE_TIMING));
  return HX_CUDA_CALL(device, error, cuMemHostAlloc, &staging->pinned,
                      (size_t)HX_CUDA_PAGES * HX_CUDA_PAGE_BYTES, 0);
}

static hexir_status drain(hx_cuda_page *page, hx_cuda_device *device, hexir_error *error) {
  if (!page->used) return HEXIR_OK;
  HX_TRY(HX_CUDA_CALL(device, error, cuEventSynchronize, page->copied));
  for (size_t i = 0; i < page->delivery_count; i++)
    memcpy(page->deliveries[i].to, page->deliveries[i].from, page->deliveries[i].size);
  page->used = page->delivery_count = 0;
  return HEXIR_OK;
}

/* Sets aside room for the span from `done` on, or for as much of it as fits. */
static hexir_status take_slot(hx_cuda_staging *staging, hx_cuda_device *device, hx_span span,
                              size_t done, slot *taken, hexir_error *error) {
  size_t wanted = span.size - done, granule = hx_granule(span);
  HX_TRY(prepare(staging, device, error));
  hx_cuda_page *page = &staging->pages[staging->current];
  if (page->used + granule > HX_CUDA_PAGE_BYTES ||
      page->delivery_count == HX_CUDA_PAGE_DELIVERIES) {
    size_t next = (staging->current + 1) % HX_CUDA_PAGES;
    page = &staging->pages[next];
    HX_TRY(drain(page, device, error));
    staging->current = next;
  }
  size_t room = (HX_CUDA_PAGE_BYTES - page->used) / granule * granule;
  uint8_t *start = (uint8_t *)staging->pinned + staging->current * HX_CUDA_PAGE_BYTES;
  *taken = (slot){page, start + page->used, wanted < room ? wanted : room};
  page->used += (taken->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  return HEXIR_OK;
}

static hexir_status copy_in(hx_cuda_stream *stream, hx_span to, void *from, hexir_error *error) {
  if (hx_is_texture(to))
    return hx_cuda_copy_rows(stream->device, stream->handle, to, (hx_span){0}, from, error);
  return HX_CUDA_CALL(stream->device, error, cuMemcpyHtoDAsync, hx_cuda_address(to), from, to.size,
                      stream->handle);
}

static hexir_status copy_out(hx_cuda_stream *stream, void *to, hx_span from, hexir_error *error) {
  if (hx_is_texture(from))
    return hx_cuda_copy_rows(stream->device, stream->handle, (hx_span){0}, from, to, error);
  return HX_CUDA_CALL(stream->device, error, cuMemcpyDtoHAsync, to, hx_cuda_address(from),
                      from.size, stream->handle);
}

hexir_status hx_cuda_staging_upload(hx_cuda_staging *staging, hx_cuda_stream *stream, hx_span to,
                                    const void *from, hexir_error *error) {
  slot part = {0};
  for (size_t done = 0; done < to.size; done += part.size) {
    HX_TRY(take_slot(staging, stream->device, to, done, &part, error));
    memcpy(part.bytes, (const uint8_t *)from + done, part.size);
    HX_TRY(copy_in(stream, (hx_span){to.memory, to.offset + done, part.size}, part.bytes, error));
    HX_TRY(hx_cuda_stream_mark(stream, part.page->copied, error));
  }
  return HEXIR_OK;
}

hexir_status hx_cuda_staging_download(hx_cuda_staging *staging, hx_cuda_stream *stream, void *to,
                                      hx_span from, hexir_error *error) {
  slot part = {0};
  for (size_t done = 0; done < from.size; done += part.size) {
    HX_TRY(take_slot(staging, stream->device, from, done, &part, error));
    HX_TRY(
        copy_out(stream, part.bytes, (hx_span){from.memory, from.offset + done, part.size}, error));
    HX_TRY(hx_cuda_stream_mark(stream, part.page->copied, error));
    part.page->deliveries[part.page->delivery_count++] =
        (hx_cuda_delivery){(uint8_t *)to + done, part.bytes, part.size};
  }
  return HEXIR_OK;
}

hexir_status hx_cuda_staging_finish(hx_cuda_staging *staging, hx_cuda_device *device, hx_wait what,
                                    hexir_error *error) {
  /* Oldest first, since two downloads may have one destination. */
  for (size_t age = 1; age <= HX_CUDA_PAGES; age++) {
    hx_cuda_page *page = &staging->pages[(staging->current + age) % HX_CUDA_PAGES];
    if (what == HX_WAIT_ALL || page->delivery_count) HX_TRY(drain(page, device, error));
  }
  return HEXIR_OK;
}

void hx_cuda_staging_abandon(hx_cuda_staging *staging) {
  for (size_t i = 0; i < HX_CUDA_PAGES; i++) staging->pages[i].delivery_count = 0;
}

void hx_cuda_staging_release(hx_cuda_staging *staging) {
  for (size_t i = 0; i < HX_CUDA_PAGES; i++)
    if (staging->pages[i].copied) hx_cuda.cuEventDestroy(staging->pages[i].copied);
  if (staging->pinned) hx_cuda.cuMemFreeHost(staging->pinned);
}

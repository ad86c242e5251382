#include "hal/cuda/staging.h"

#include "hal/cuda/memory.h"
#include "hal/memory.h"

static hexir_status prepare(hx_cuda_staging *staging, hx_cuda_device *device, hexir_error *error) {
  if (staging->pinned) return HEXIR_OK;
  for (size_t i = 0; i < HX_CUDA_PAGES; i++)
    if (!staging->copied[i]) HX_TRY(hx_cuda_create_event(device, &staging->copied[i], error));
  void *pinned = NULL;
  HX_TRY(HX_CUDA_CALL(device, error, cuMemHostAlloc, &pinned, (size_t)HX_CUDA_PAGES * HX_PAGE_BYTES,
                      0));
  staging->pinned = pinned;
  for (size_t i = 0; i < HX_CUDA_PAGES; i++)
    staging->pages[i].bytes = (uint8_t *)pinned + i * HX_PAGE_BYTES;
  return HEXIR_OK;
}

static hexir_status drain(hx_cuda_staging *staging, size_t index, hx_cuda_device *device,
                          hexir_error *error) {
  if (!staging->pages[index].used) return HEXIR_OK;
  HX_TRY(HX_CUDA_CALL(device, error, cuEventSynchronize, staging->copied[index]));
  hx_page_finish(&staging->pages[index]);
  return HEXIR_OK;
}

/* Makes a page with room for some of the span the current one. */
static hexir_status find_page(hx_cuda_staging *staging, hx_cuda_device *device, hx_span span,
                              hx_page **page, hexir_error *error) {
  HX_TRY(prepare(staging, device, error));
  if (!hx_page_has_room(&staging->pages[staging->current], span)) {
    size_t next = (staging->current + 1) % HX_CUDA_PAGES;
    HX_TRY(drain(staging, next, device, error));
    staging->current = next;
  }
  *page = &staging->pages[staging->current];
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
  hx_span part = {0};
  for (size_t done = 0; done < to.size; done += part.size) {
    hx_page *page = NULL;
    part = hx_span_after(to, done);
    HX_TRY(find_page(staging, stream->device, part, &page, error));
    uint8_t *slot = page->bytes + hx_page_take(page, &part);
    memcpy(slot, (const uint8_t *)from + done, part.size);
    HX_TRY(copy_in(stream, part, slot, error));
    HX_TRY(hx_cuda_stream_mark(stream, staging->copied[staging->current], error));
  }
  return HEXIR_OK;
}

hexir_status hx_cuda_staging_download(hx_cuda_staging *staging, hx_cuda_stream *stream, void *to,
                                      hx_span from, hexir_error *error) {
  hx_span part = {0};
  for (size_t done = 0; done < from.size; done += part.size) {
    hx_page *page = NULL;
    part = hx_span_after(from, done);
    HX_TRY(find_page(staging, stream->device, part, &page, error));
    size_t offset = hx_page_take(page, &part);
    HX_TRY(copy_out(stream, page->bytes + offset, part, error));
    HX_TRY(hx_cuda_stream_mark(stream, staging->copied[staging->current], error));
    HX_TRY(hx_page_add_download(page, offset, (uint8_t *)to + done, part.size, error));
  }
  return HEXIR_OK;
}

hexir_status hx_cuda_staging_finish(hx_cuda_staging *staging, hx_cuda_device *device, hx_wait what,
                                    hexir_error *error) {
  /* Oldest first, since two downloads may have one destination. */
  for (size_t age = 1; age <= HX_CUDA_PAGES; age++) {
    size_t index = (staging->current + age) % HX_CUDA_PAGES;
    if (what == HX_WAIT_ALL || hx_page_has_downloads(&staging->pages[index]))
      HX_TRY(drain(staging, index, device, error));
  }
  /* With all idle, start over: each run then uses the pages as the last one did. */
  if (what == HX_WAIT_ALL) staging->current = 0;
  return HEXIR_OK;
}

void hx_cuda_staging_release(hx_cuda_staging *staging) {
  for (size_t i = 0; i < HX_CUDA_PAGES; i++)
    if (staging->copied[i]) hx_cuda.cuEventDestroy(staging->copied[i]);
  if (staging->pinned) hx_cuda.cuMemFreeHost(staging->pinned);
}

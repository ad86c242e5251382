/* A page of host memory that a GPU can reach. Copies to and from the user's memory go through a
 * ring of them, so that the host fills or empties one while the GPU copies another. */
#ifndef HX_HAL_GPU_PAGE_H
#define HX_HAL_GPU_PAGE_H

#include "base/vector.h"
#include "hal/hal.h"

enum { HX_PAGE_BYTES = 1 << 20 };

/* The owner sets `bytes` and zeroes the rest. */
typedef struct {
  uint8_t *bytes;
  size_t used;
  hx_vector downloads; /* Copies to the user's memory that wait for the GPU. */
} hx_page;

/* A texture's side, cut down so that a row of the largest texels fits in a page. */
uint32_t hx_page_texture_side(uint32_t allowed_by_device);

/* Whether at least the start of the span fits, as it always does in an empty page. */
bool hx_page_has_room(const hx_page *page, hx_span span);

/* Sets aside room for the start of `part`, and cuts `part` down to what fits. Gives the offset. */
size_t hx_page_take(hx_page *page, hx_span *part);

/* Notes that the bytes at `offset` are to go to `to`, once the GPU has written them. */
hexir_status hx_page_add_download(hx_page *page, size_t offset, void *to, size_t size,
                                  hexir_error *error);

static inline bool hx_page_has_downloads(const hx_page *page) { return page->downloads.size > 0; }

/* The GPU is done with the page: copies its downloads out, and empties it. */
void hx_page_finish(hx_page *page);

/* After a failure: the user's memory is never written. */
static inline void hx_page_drop_downloads(hx_page *page) { page->downloads.size = 0; }

static inline void hx_page_free(hx_page *page) { free(page->downloads.data); }

static inline hx_span hx_span_after(hx_span span, size_t done) {
  return (hx_span){span.memory, span.offset + done, span.size - done};
}

#endif

#include "hal/gpu/page.h"

#include "base/system.h"
#include "hal/memory.h"

enum { LARGEST_TEXEL = 16 };

typedef struct {
  void *to;
  size_t offset, size;
} download;

uint32_t hx_page_texture_side(uint32_t allowed_by_device) {
  uint32_t most = HX_PAGE_BYTES / LARGEST_TEXEL;
  return allowed_by_device < most ? allowed_by_device : most;
}

bool hx_page_has_room(const hx_page *page, hx_span span) {
  return page->used + hx_granule(span) <= HX_PAGE_BYTES;
}

size_t hx_page_take(hx_page *page, hx_span *part) {
  size_t offset = page->used, granule = hx_granule(*part);
  size_t room = (HX_PAGE_BYTES - offset) / granule * granule;
  if (part->size > room) part->size = room;
  page->used += hx_round_up(part->size, HX_GPU_ALIGNMENT);
  return offset;
}

hexir_status hx_page_add_download(hx_page *page, size_t offset, void *to, size_t size,
                                  hexir_error *error) {
  return hx_vector_append(&page->downloads, &(download){to, offset, size}, sizeof(download), error);
}

void hx_page_finish(hx_page *page) {
  const download *due = page->downloads.data;
  for (size_t i = 0; i < page->downloads.size / sizeof *due; i++)
    memcpy(due[i].to, page->bytes + due[i].offset, due[i].size);
  page->used = page->downloads.size = 0;
}

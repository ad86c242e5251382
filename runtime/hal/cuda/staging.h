/* Asynchronous copies between the GPU and pageable memory, through a ring of pinned pages.
 * The host fills or empties one page while the GPU copies another. The device has been entered. */
#ifndef HX_HAL_CUDA_STAGING_H
#define HX_HAL_CUDA_STAGING_H

#include "hal/cuda/stream.h"

enum { HX_CUDA_PAGES = 4, HX_CUDA_PAGE_BYTES = 1 << 20, HX_CUDA_PAGE_DELIVERIES = 32 };

/* A download's second half, done once the first has arrived in the page. */
typedef struct {
  void *to;
  const void *from;
  size_t size;
} hx_cuda_delivery;

typedef struct {
  CUevent copied; /* Follows every copy of the used bytes. */
  size_t used;
  size_t delivery_count;
  hx_cuda_delivery deliveries[HX_CUDA_PAGE_DELIVERIES];
} hx_cuda_page;

/* Starts out zeroed, and gets its memory at the first copy. */
typedef struct {
  void *pinned;
  size_t current;
  hx_cuda_page pages[HX_CUDA_PAGES];
} hx_cuda_staging;

hexir_status hx_cuda_staging_upload(hx_cuda_staging *staging, hx_cuda_stream *stream, hx_span to,
                                    const void *from, hexir_error *error);
hexir_status hx_cuda_staging_download(hx_cuda_staging *staging, hx_cuda_stream *stream, void *to,
                                      hx_span from, hexir_error *error);

/* Waits for the downloads and delivers them. With HX_WAIT_ALL, waits for the uploads too. */
hexir_status hx_cuda_staging_finish(hx_cuda_staging *staging, hx_cuda_device *device, hx_wait what,
                                    hexir_error *error);

/* Forgets the downloads that were not delivered. Calls no driver function. */
void hx_cuda_staging_abandon(hx_cuda_staging *staging);

void hx_cuda_staging_release(hx_cuda_staging *staging);

#endif

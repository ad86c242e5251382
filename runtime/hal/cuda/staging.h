/* Asynchronous copies between the GPU and pageable memory, through a ring of pinned pages.
 * The device's context must be current. */
#ifndef HX_HAL_CUDA_STAGING_H
#define HX_HAL_CUDA_STAGING_H

#include "hal/cuda/stream.h"
#include "hal/gpu/page.h"

enum { HX_CUDA_PAGES = 4 };

/* Starts out zeroed, and gets its memory at the first copy. */
typedef struct {
  void *pinned;
  size_t current;
  hx_page pages[HX_CUDA_PAGES];
  CUevent copied[HX_CUDA_PAGES]; /* Recorded after each copy through its page. */
} hx_cuda_staging;

hexir_status hx_cuda_staging_upload(hx_cuda_staging *staging, hx_cuda_stream *stream, hx_span to,
                                    const void *from, hexir_error *error);
hexir_status hx_cuda_staging_download(hx_cuda_staging *staging, hx_cuda_stream *stream, void *to,
                                      hx_span from, hexir_error *error);

/* Waits for the downloads and delivers them. With HX_WAIT_ALL, waits for the uploads too. */
hexir_status hx_cuda_staging_finish(hx_cuda_staging *staging, hx_cuda_device *device, hx_wait what,
                                    hexir_error *error);

/* Frees the events and the pinned memory. The caller still needs hx_page_free. */
void hx_cuda_staging_release(hx_cuda_staging *staging);

#endif

/* A stream with its staging pages, its fault flag and the graphs recorded for it. */
#ifndef HX_HAL_CUDA_QUEUE_H
#define HX_HAL_CUDA_QUEUE_H

#include "hal/hal.h"

hexir_status hx_cuda_open_queue(hx_device *device, hx_queue **opened, hexir_error *error);
hexir_status hx_cuda_set_stream(hx_queue *base, hexir_stream stream, hexir_error *error);
void hx_cuda_close_queue(hx_queue *base);

hexir_status hx_cuda_upload(hx_queue *base, hx_span to, const void *from, hexir_error *error);
hexir_status hx_cuda_download(hx_queue *base, void *to, hx_span from, hexir_error *error);
hexir_status hx_cuda_copy(hx_queue *base, hx_span to, hx_span from, hexir_error *error);
hexir_status hx_cuda_launch(hx_queue *base, const hx_launch *launches, size_t count,
                            hexir_error *error);
hexir_status hx_cuda_wait(hx_queue *base, hx_wait what, hexir_error *error);
hexir_status hx_cuda_take_fault(hx_queue *base, bool *faulted, hexir_error *error);

hexir_status hx_cuda_record(hx_queue *base, const hx_launch *launches, size_t count,
                            hx_recording **recording, hexir_error *error);
hexir_status hx_cuda_replay(hx_queue *base, hx_recording *recording, hexir_error *error);
void hx_cuda_discard(hx_queue *base, hx_recording *recording);

#endif

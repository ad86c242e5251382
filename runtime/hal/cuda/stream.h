/* Work in order on a CUDA stream: the legacy, per-thread or caller's, or ours for streaming. */
#ifndef HX_HAL_CUDA_STREAM_H
#define HX_HAL_CUDA_STREAM_H

#include "hal/cuda/device.h"

/* Waits use events, since the per-thread stream's handle means another stream in each thread,
 * and the caller may destroy a stream of its own once our work on it is done. */
typedef struct {
  hx_cuda_device *device;
  CUstream handle;
  CUevent end;    /* For a submission that does not end with a mark of its own. */
  CUevent last;   /* The latest mark, which follows all that was submitted. */
  bool is_marked; /* In this submission. */
} hx_cuda_stream;

/* These need the device's context to be current. */
hexir_status hx_cuda_stream_select(hx_cuda_stream *stream, hexir_stream choice, hexir_error *error);
hexir_status hx_cuda_create_event(hx_cuda_device *device, CUevent *event, hexir_error *error);
/* Records the event, which must outlive the work. A submission that does so must end with it. */
hexir_status hx_cuda_stream_mark(hx_cuda_stream *stream, CUevent event, hexir_error *error);
/* Fails if work on the stream would be captured, and leaves the capture valid. */
hexir_status hx_cuda_stream_refuse_capture(hx_cuda_stream *stream, hexir_error *error);
/* Even if this fails, the work has ended, unless the error is sticky. */
hexir_status hx_cuda_stream_wait(hx_cuda_stream *stream, hexir_error *error);

/* A submission goes between these two, which also enter and leave the device. `end` passes the
 * submission's status through. */
hexir_status hx_cuda_stream_begin(hx_cuda_stream *stream, hexir_error *error);
hexir_status hx_cuda_stream_end(hx_cuda_stream *stream, hexir_status status, hexir_error *error);

#endif

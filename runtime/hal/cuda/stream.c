#include "hal/cuda/stream.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

#define VARIABLE "HEXIR_CUDA_PER_THREAD_DEFAULT_STREAM"

static pthread_once_t variable_read = PTHREAD_ONCE_INIT;
static hexir_stream default_stream; /* 0 if the variable is no boolean. */
static char variable_text[32];

static void read_variable(void) {
  static const char *const no[] = {"0", "false", "no", "off"};
  static const char *const yes[] = {"1", "true", "yes", "on"};
  const char *text = getenv(VARIABLE);
  if (!text || !*text) text = no[0];
  hx_append(variable_text, sizeof variable_text, "%s", text);
  for (size_t i = 0; i < sizeof no / sizeof *no; i++) {
    if (strcasecmp(text, no[i]) == 0) default_stream = HEXIR_STREAM_LEGACY;
    if (strcasecmp(text, yes[i]) == 0) default_stream = HEXIR_STREAM_PER_THREAD;
  }
}

static hexir_status find_default_stream(hexir_stream *stream, hexir_error *error) {
  pthread_once(&variable_read, read_variable);
  *stream = default_stream;
  if (default_stream) return HEXIR_OK;
  return hx_fail(error, HEXIR_BAD_ARGUMENT,
                 VARIABLE " is '%s', which is no boolean: set it to 0 or 1", variable_text);
}

hexir_status hx_cuda_stream_select(hx_cuda_stream *stream, hexir_stream choice,
                                   hexir_error *error) {
  if (choice == HEXIR_STREAM_DEFAULT) HX_TRY(find_default_stream(&choice, error));
  if (choice == 0) choice = HEXIR_STREAM_LEGACY;
  CUstream handle = (CUstream)choice; /* NOLINT(performance-no-int-to-ptr) */
  CUcontext context = NULL;
  if (choice > HEXIR_STREAM_PER_THREAD &&
      (hx_cuda.cuStreamGetCtx(handle, &context) != CUDA_SUCCESS ||
       context != stream->device->context))
    return hx_fail(error, HEXIR_BAD_ARGUMENT,
                   "%p is not a stream of %s: create it while that device is current",
                   (void *)handle, stream->device->base.name);
  stream->handle = handle;
  return HEXIR_OK;
}

hexir_status hx_cuda_create_event(hx_cuda_device *device, CUevent *event, hexir_error *error) {
  CUevent created = NULL;
  HX_TRY(HX_CUDA_CALL(device, error, cuEventCreate, &created, CU_EVENT_DISABLE_TIMING));
  *event = created;
  return HEXIR_OK;
}

hexir_status hx_cuda_stream_mark(hx_cuda_stream *stream, CUevent event, hexir_error *error) {
  hexir_status status = HX_CUDA_CALL(stream->device, error, cuEventRecord, event, stream->handle);
  /* Without the event, later waits would miss this work, so wait for it now. */
  if (status != HEXIR_OK) hx_cuda.cuStreamSynchronize(stream->handle);
  stream->last = event;
  stream->is_marked = true;
  return status;
}

hexir_status hx_cuda_stream_wait(hx_cuda_stream *stream, hexir_error *error) {
  hexir_status status = HX_CUDA_CALL(stream->device, error, cuEventSynchronize, stream->last);
  /* The work's memory is about to be reused. After a sticky error nothing runs any more. */
  if (status != HEXIR_OK && !stream->device->fatal) hx_cuda.cuStreamSynchronize(stream->handle);
  return status;
}

/* A graph would name arenas and staging pages that later runs move or overwrite. */
hexir_status hx_cuda_stream_refuse_capture(hx_cuda_stream *stream, hexir_error *error) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = hx_cuda.cuStreamIsCapturing(stream->handle, &capture);
  if (result != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT && capture == CU_STREAM_CAPTURE_STATUS_NONE)
    return hx_cuda_check(stream->device, "cuStreamIsCapturing", result, error);
  return hx_fail(error, HEXIR_BAD_ARGUMENT,
                 "a stream of %s is being captured into a CUDA graph, which cannot hold Hexir's "
                 "work: call Hexir outside the capture, where it replays graphs of its own",
                 stream->device->base.name);
}

hexir_status hx_cuda_stream_begin(hx_cuda_stream *stream, hexir_error *error) {
  HX_TRY(hx_cuda_enter(stream->device, error));
  stream->is_marked = false;
  hexir_status status = hx_cuda_stream_refuse_capture(stream, error);
  /* The last submission may have come from another thread. */
  if (status == HEXIR_OK && (hexir_stream)stream->handle == HEXIR_STREAM_PER_THREAD)
    status =
        HX_CUDA_CALL(stream->device, error, cuStreamWaitEvent, stream->handle, stream->last, 0);
  return status == HEXIR_OK ? status : hx_cuda_leave(status);
}

hexir_status hx_cuda_stream_end(hx_cuda_stream *stream, hexir_status status, hexir_error *error) {
  if (stream->is_marked) return hx_cuda_leave(status);
  hexir_status marked = hx_cuda_stream_mark(stream, stream->end, status ? NULL : error);
  return hx_cuda_leave(status ? status : marked);
}

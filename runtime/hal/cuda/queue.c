#include "hal/cuda/queue.h"

#include <stdlib.h>

#include "hal/cuda/memory.h"
#include "hal/cuda/program.h"
#include "hal/cuda/staging.h"
#include "hal/cuda/texture.h"
#include "hal/memory.h"

typedef struct {
  hx_queue base;
  hx_cuda_stream stream;
  hx_cuda_staging staging;
  void *fault_flag; /* An int32 in host memory that kernels can write: reading it takes no copy. */
  CUdeviceptr fault_flag_address;
} cuda_queue;

static cuda_queue *queue_of(hx_queue *base) { return (cuda_queue *)base; }

static hexir_status equip(cuda_queue *queue, hexir_error *error) {
  hx_cuda_device *device = queue->stream.device;
  HX_TRY(hx_cuda_stream_select(&queue->stream, HEXIR_STREAM_DEFAULT, error));
  HX_TRY(HX_CUDA_CALL(device, error, cuEventCreate, &queue->stream.last, CU_EVENT_DISABLE_TIMING));
  HX_TRY(HX_CUDA_CALL(device, error, cuMemHostAlloc, &queue->fault_flag, sizeof(int32_t),
                      CU_MEMHOSTALLOC_DEVICEMAP));
  *(int32_t *)queue->fault_flag = 0;
  return HX_CUDA_CALL(device, error, cuMemHostGetDevicePointer, &queue->fault_flag_address,
                      queue->fault_flag, 0);
}

hexir_status hx_cuda_open_queue(hx_device *device, hx_queue **opened, hexir_error *error) {
  HX_TRY(hx_cuda_enter(hx_cuda_device_of(device), error));
  cuda_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return hx_cuda_leave(hx_out_of_memory(error));
  queue->stream.device = hx_cuda_device_of(device);
  hexir_status status = hx_cuda_leave(equip(queue, error));
  if (status == HEXIR_OK)
    *opened = &queue->base;
  else
    hx_cuda_close_queue(&queue->base);
  return status;
}

hexir_status hx_cuda_set_stream(hx_queue *base, hexir_stream stream, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  HX_TRY(hx_cuda_enter(queue->stream.device, error));
  return hx_cuda_leave(hx_cuda_stream_select(&queue->stream, stream, error));
}

void hx_cuda_close_queue(hx_queue *base) {
  cuda_queue *queue = queue_of(base);
  if (hx_cuda_enter_to_release(queue->stream.device)) {
    if (queue->stream.last) {
      hx_cuda.cuEventSynchronize(queue->stream.last);
      hx_cuda.cuEventDestroy(queue->stream.last);
    }
    hx_cuda_staging_release(&queue->staging);
    if (queue->fault_flag) hx_cuda.cuMemFreeHost(queue->fault_flag);
    hx_cuda_leave(HEXIR_OK);
  }
  free(queue);
}

hexir_status hx_cuda_upload(hx_queue *base, hx_span to, const void *from, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  HX_TRY(hx_cuda_stream_begin(&queue->stream, error));
  hexir_status status = hx_cuda_staging_upload(&queue->staging, &queue->stream, to, from, error);
  return hx_cuda_stream_end(&queue->stream, status, error);
}

hexir_status hx_cuda_download(hx_queue *base, void *to, hx_span from, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  HX_TRY(hx_cuda_stream_begin(&queue->stream, error));
  hexir_status status = hx_cuda_staging_download(&queue->staging, &queue->stream, to, from, error);
  return hx_cuda_stream_end(&queue->stream, status, error);
}

hexir_status hx_cuda_copy(hx_queue *base, hx_span to, hx_span from, hexir_error *error) {
  hx_cuda_stream *stream = &queue_of(base)->stream;
  HX_TRY(hx_cuda_stream_begin(stream, error));
  hexir_status status =
      hx_is_texture(to) || hx_is_texture(from)
          ? hx_cuda_copy_rows(stream->device, stream->handle, to, from, NULL, error)
          : HX_CUDA_CALL(stream->device, error, cuMemcpyDtoDAsync, hx_cuda_address(to),
                         hx_cuda_address(from), from.size, stream->handle);
  return hx_cuda_stream_end(stream, status, error);
}

hexir_status hx_cuda_launch(hx_queue *base, const hx_launch *launches, size_t count,
                            hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  HX_TRY(hx_cuda_stream_begin(&queue->stream, error));
  hexir_status status = hx_cuda_start_kernels(queue->stream.device, queue->stream.handle,
                                              queue->fault_flag_address, launches, count, error);
  return hx_cuda_stream_end(&queue->stream, status, error);
}

static hexir_status synchronise(cuda_queue *queue, hx_wait what, hexir_error *error) {
  hx_cuda_device *device = queue->stream.device;
  HX_TRY(hx_cuda_staging_finish(&queue->staging, device, what, error));
  if (what == HX_WAIT_DOWNLOADS) return HEXIR_OK;
  return HX_CUDA_CALL(device, error, cuEventSynchronize, queue->stream.last);
}

hexir_status hx_cuda_wait(hx_queue *base, hx_wait what, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  hexir_status status = hx_cuda_enter(queue->stream.device, error);
  if (status == HEXIR_OK) status = hx_cuda_leave(synchronise(queue, what, error));
  hx_cuda_staging_abandon(&queue->staging);
  return status;
}

hexir_status hx_cuda_take_fault(hx_queue *base, bool *faulted, hexir_error *error) {
  HX_TRY(hx_cuda_start(error)); /* A forked child does not inherit pinned memory. */
  volatile int32_t *flag = queue_of(base)->fault_flag;
  *faulted = *flag != 0;
  *flag = 0;
  return HEXIR_OK;
}

static hexir_status capture(cuda_queue *queue, CUstream stream, const hx_launch *launches,
                            size_t count, CUgraphExec *executable, hexir_error *error) {
  hx_cuda_device *device = queue->stream.device;
  HX_TRY(HX_CUDA_CALL(device, error, cuStreamBeginCapture, stream,
                      CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  hexir_status status =
      hx_cuda_start_kernels(device, stream, queue->fault_flag_address, launches, count, error);
  CUgraph graph = NULL;
  CUresult ended = hx_cuda.cuStreamEndCapture(stream, &graph);
  if (status == HEXIR_OK) status = hx_cuda_check(device, "cuStreamEndCapture", ended, error);
  if (status == HEXIR_OK)
    status = HX_CUDA_CALL(device, error, cuGraphInstantiateWithFlags, executable, graph, 0);
  if (graph) hx_cuda.cuGraphDestroy(graph);
  return status;
}

/* On a stream of its own: the legacy one cannot be captured, and others may be using the caller's.
 */
hexir_status hx_cuda_record(hx_queue *base, const hx_launch *launches, size_t count,
                            hx_recording **recording, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  hx_cuda_device *device = queue->stream.device;
  CUstream stream = NULL;
  CUgraphExec executable = NULL;
  HX_TRY(hx_cuda_enter(device, error));
  hexir_status status =
      HX_CUDA_CALL(device, error, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  if (status == HEXIR_OK) {
    status = capture(queue, stream, launches, count, &executable, error);
    hx_cuda.cuStreamDestroy(stream);
  }
  *recording = (hx_recording *)executable;
  return hx_cuda_leave(status);
}

hexir_status hx_cuda_replay(hx_queue *base, hx_recording *recording, hexir_error *error) {
  hx_cuda_stream *stream = &queue_of(base)->stream;
  HX_TRY(hx_cuda_stream_begin(stream, error));
  hexir_status status =
      HX_CUDA_CALL(stream->device, error, cuGraphLaunch, (CUgraphExec)recording, stream->handle);
  return hx_cuda_stream_end(stream, status, error);
}

void hx_cuda_discard(hx_queue *base, hx_recording *recording) {
  if (!hx_cuda_enter_to_release(queue_of(base)->stream.device)) return;
  hx_cuda.cuGraphExecDestroy((CUgraphExec)recording);
  hx_cuda_leave(HEXIR_OK);
}

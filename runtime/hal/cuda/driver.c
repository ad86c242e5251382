/* CUDA's table of functions, and its queue: a stream with staging pages and a fault flag. */
#include <stdlib.h>

#include "hal/cuda/launch.h"
#include "hal/cuda/memory.h"
#include "hal/cuda/program.h"
#include "hal/cuda/staging.h"
#include "hal/memory.h"

typedef struct {
  hx_queue base;
  hx_cuda_stream stream;
  CUstream own_stream; /* Only a second queue has one. */
  hx_cuda_staging staging;
  int32_t *fault_flag; /* In host memory that kernels can write: reading it takes no copy. */
  CUdeviceptr fault_flag_address;
} cuda_queue;

static cuda_queue *queue_of(hx_queue *base) { return (cuda_queue *)base; }

static hexir_status equip(cuda_queue *queue, hexir_error *error) {
  hx_cuda_device *device = queue->stream.device;
  HX_TRY(hx_cuda_stream_select(&queue->stream, HEXIR_STREAM_DEFAULT, error));
  HX_TRY(hx_cuda_create_event(device, &queue->stream.end, error));
  queue->stream.last = queue->stream.end;
  void *flag = NULL;
  HX_TRY(HX_CUDA_CALL(device, error, cuMemHostAlloc, &flag, sizeof(int32_t),
                      CU_MEMHOSTALLOC_DEVICEMAP));
  queue->fault_flag = flag;
  *queue->fault_flag = 0;
  return HX_CUDA_CALL(device, error, cuMemHostGetDevicePointer, &queue->fault_flag_address, flag,
                      0);
}

static void close_queue(hx_queue *base) {
  cuda_queue *queue = queue_of(base);
  if (hx_cuda_enter_to_release(queue->stream.device)) {
    if (queue->stream.last) {
      hx_cuda.cuEventSynchronize(queue->stream.last);
      hx_cuda.cuEventDestroy(queue->stream.end);
    }
    if (queue->own_stream) hx_cuda.cuStreamDestroy(queue->own_stream);
    hx_cuda_staging_release(&queue->staging);
    if (queue->fault_flag) hx_cuda.cuMemFreeHost(queue->fault_flag);
    hx_cuda_leave(HEXIR_OK);
  }
  for (size_t i = 0; i < HX_CUDA_PAGES; i++) hx_page_free(&queue->staging.pages[i]);
  free(queue);
}

static hexir_status open_queue(hx_device *device, hx_queue **opened, hexir_error *error) {
  HX_TRY(hx_cuda_enter(hx_cuda_device_of(device), error));
  cuda_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return hx_cuda_leave(hx_out_of_memory(error));
  queue->stream.device = hx_cuda_device_of(device);
  hexir_status status = hx_cuda_leave(equip(queue, error));
  if (status == HEXIR_OK)
    *opened = &queue->base;
  else
    close_queue(&queue->base);
  return status;
}

static hexir_status set_stream(hx_queue *base, hexir_stream stream, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  HX_TRY(hx_cuda_enter(queue->stream.device, error));
  return hx_cuda_leave(hx_cuda_stream_select(&queue->stream, stream, error));
}

/* A blocking stream would take turns with the legacy one. */
static hexir_status detach(hx_queue *base, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  CUstream created = NULL;
  HX_TRY(hx_cuda_enter(queue->stream.device, error));
  HX_TRY(hx_cuda_leave(
      HX_CUDA_CALL(queue->stream.device, error, cuStreamCreate, &created, CU_STREAM_NON_BLOCKING)));
  queue->stream.handle = queue->own_stream = created;
  return HEXIR_OK;
}

static hexir_status follow(hx_queue *base, hx_queue *earlier, hexir_error *error) {
  hx_cuda_stream *stream = &queue_of(base)->stream;
  HX_TRY(hx_cuda_stream_begin(stream, error));
  hexir_status status = HX_CUDA_CALL(stream->device, error, cuStreamWaitEvent, stream->handle,
                                     queue_of(earlier)->stream.last, 0);
  return hx_cuda_stream_end(stream, status, error);
}

static hexir_status upload(hx_queue *base, hx_span to, const void *from, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  HX_TRY(hx_cuda_stream_begin(&queue->stream, error));
  hexir_status status = hx_cuda_staging_upload(&queue->staging, &queue->stream, to, from, error);
  return hx_cuda_stream_end(&queue->stream, status, error);
}

static hexir_status upload_lasting(hx_queue *base, hx_span to, const void *from,
                                   hexir_error *error) {
  enum { WORTH_ASKING = 4096 }; /* Fewer bytes are staged sooner than the driver answers. */
  if (to.size < WORTH_ASKING || hx_is_texture(to)) return upload(base, to, from, error);
  hx_cuda_stream *stream = &queue_of(base)->stream;
  HX_TRY(hx_cuda_stream_begin(stream, error));
  hexir_status status =
      hx_cuda_is_pinned(from, to.size)
          ? HX_CUDA_CALL(stream->device, error, cuMemcpyHtoDAsync, hx_cuda_address(to), from,
                         to.size, stream->handle)
          : hx_cuda_staging_upload(&queue_of(base)->staging, stream, to, from, error);
  return hx_cuda_stream_end(stream, status, error);
}

static hexir_status download(hx_queue *base, void *to, hx_span from, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  HX_TRY(hx_cuda_stream_begin(&queue->stream, error));
  hexir_status status = hx_cuda_staging_download(&queue->staging, &queue->stream, to, from, error);
  return hx_cuda_stream_end(&queue->stream, status, error);
}

static hexir_status copy(hx_queue *base, hx_span to, hx_span from, hexir_error *error) {
  hx_cuda_stream *stream = &queue_of(base)->stream;
  HX_TRY(hx_cuda_stream_begin(stream, error));
  hexir_status status =
      hx_is_texture(to) || hx_is_texture(from)
          ? hx_cuda_copy_rows(stream->device, stream->handle, to, from, NULL, error)
          : HX_CUDA_CALL(stream->device, error, cuMemcpyDtoDAsync, hx_cuda_address(to),
                         hx_cuda_address(from), from.size, stream->handle);
  return hx_cuda_stream_end(stream, status, error);
}

static hexir_status launch_kernels(hx_queue *base, const hx_launch *launches, size_t count,
                                   hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  HX_TRY(hx_cuda_stream_begin(&queue->stream, error));
  hexir_status status =
      hx_cuda_launch(&queue->stream, queue->fault_flag_address, launches, count, error);
  return hx_cuda_stream_end(&queue->stream, status, error);
}

static hexir_status synchronise(cuda_queue *queue, hx_wait what, hexir_error *error) {
  if (what == HX_WAIT_ALL) HX_TRY(hx_cuda_stream_wait(&queue->stream, error));
  return hx_cuda_staging_finish(&queue->staging, queue->stream.device, what, error);
}

static hexir_status wait_for_queue(hx_queue *base, hx_wait what, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  hexir_status status = hx_cuda_enter(queue->stream.device, error);
  if (status == HEXIR_OK)
    status = hx_cuda_leave(synchronise(queue, what, error));
  else if (hx_cuda_enter_to_release(queue->stream.device))
    hx_cuda_leave(hx_cuda_stream_wait(&queue->stream, NULL));
  for (size_t i = 0; i < HX_CUDA_PAGES; i++) hx_page_drop_downloads(&queue->staging.pages[i]);
  return status;
}

/* The borrower's stream may be gone by now, so this waits for all of the context's. */
static hexir_status reclaim(hx_memory *memory, hx_queue *queue, hexir_error *error) {
  hx_cuda_device *device = hx_cuda_device_of(memory->device);
  hx_cuda_stream *stream = queue ? &queue_of(queue)->stream : NULL;
  if (stream && memory->lent_to == (hexir_stream)stream->handle &&
      memory->lent_to != HEXIR_STREAM_PER_THREAD)
    return HEXIR_OK;
  HX_TRY(hx_cuda_enter(device, error));
  hexir_status status = stream ? hx_cuda_stream_refuse_capture(stream, error) : HEXIR_OK;
  if (status == HEXIR_OK)
    status = hx_cuda_check(device, "cuCtxSynchronize", hx_cuda.cuCtxSynchronize(), error);
  if (status == HEXIR_OK) memory->lent_to = 0;
  return hx_cuda_leave(status);
}

static hexir_status take_fault(hx_queue *base, bool *faulted, hexir_error *error) {
  HX_TRY(hx_cuda_start(error)); /* A forked child does not inherit pinned memory. */
  volatile int32_t *flag = queue_of(base)->fault_flag;
  *faulted = *flag != 0;
  *flag = 0;
  return HEXIR_OK;
}

static hexir_status record(hx_queue *base, const hx_launch *launches, size_t count,
                           hx_recording **recording, hexir_error *error) {
  cuda_queue *queue = queue_of(base);
  HX_TRY(hx_cuda_enter(queue->stream.device, error));
  hexir_status status = hx_cuda_graph_create(queue->stream.device, queue->fault_flag_address,
                                             launches, count, recording, error);
  /* The kernels can run without one. */
  return hx_cuda_leave(status == HEXIR_OUT_OF_MEMORY ? HEXIR_OK : status);
}

static hexir_status replay(hx_queue *base, hx_recording *recording, hexir_error *error) {
  hx_cuda_stream *stream = &queue_of(base)->stream;
  HX_TRY(hx_cuda_stream_begin(stream, error));
  return hx_cuda_stream_end(stream, hx_cuda_graph_launch(recording, stream->handle, error), error);
}

static void discard(hx_queue *base, hx_recording *recording) {
  bool has_context = hx_cuda_enter_to_release(queue_of(base)->stream.device);
  hx_cuda_graph_destroy(recording, has_context);
  if (has_context) hx_cuda_leave(HEXIR_OK);
}

static hexir_status update(hx_queue *base, hx_recording *recording, const hx_launch *launches,
                           hexir_error *error) {
  HX_TRY(hx_cuda_enter(queue_of(base)->stream.device, error));
  return hx_cuda_leave(hx_cuda_graph_update(recording, launches, error));
}

/* NOLINTNEXTLINE(misc-use-internal-linkage): device/devices.h declares it. */
const hx_driver hx_cuda_driver = {
    .name = "cuda",
    .count = hx_cuda_count,
    .open = hx_cuda_open,
    .describe = hx_cuda_describe,
    .close = hx_cuda_close,
    .allocate = hx_cuda_allocate,
    .wrap = hx_cuda_wrap,
    .release = hx_cuda_release,
    .reclaim = reclaim,
    .pin = hx_cuda_pin,
    .unpin = hx_cuda_unpin,
    .rank = hx_cuda_rank,
    .load = hx_cuda_load,
    .find = hx_cuda_find,
    .unload = hx_cuda_unload,
    .open_queue = open_queue,
    .set_stream = set_stream,
    .close_queue = close_queue,
    .detach = detach,
    .follow = follow,
    .upload = upload,
    .upload_lasting = upload_lasting,
    .download = download,
    .copy = copy,
    .launch = launch_kernels,
    .wait = wait_for_queue,
    .take_fault = take_fault,
    .record = record,
    .replay = replay,
    .discard = discard,
    .update = update,
};

#include "device/queues.h"

#include "device/devices.h"
#include "device/history.h"
#include "hal/memory.h"

static const hx_driver *driver_of(const hx_queue *queue) { return queue->device->driver; }

static void close_queue(hx_queue *queue, bool only_copied) {
  hx_history_free(queue);
  free(queue->key.data);
  free(queue->sizes.data);
  free(queue->buffers.data);
  free(queue->launches.data);
  hx_queue_close(queue, only_copied);
}

static void clear_batch(hx_queue *queue) {
  queue->launches.size = queue->buffers.size = queue->sizes.size = queue->key.size = 0;
}

static hexir_status append_launch(hx_queue *queue, const hx_launch *launch, uint32_t buffer_count,
                                  uint32_t size_count, hexir_error *error) {
  /* The vectors may yet move, so the pointers are offsets until the flush. */
  hx_launch entry = *launch;
  entry.buffers = (const hx_span *)queue->buffers.size;
  entry.sizes = (const int64_t *)queue->sizes.size;
  HX_TRY(hx_vector_append(&queue->launches, &entry, sizeof entry, error));
  HX_TRY(hx_vector_append(&queue->buffers, launch->buffers, buffer_count * sizeof(hx_span), error));
  HX_TRY(hx_vector_append(&queue->sizes, launch->sizes, size_count * sizeof(int64_t), error));

  if (driver_of(queue)->update) return HEXIR_OK;
  HX_TRY(hx_vector_append(&queue->key, &entry, sizeof entry, error));
  for (uint32_t i = 0; i < buffer_count; i++) {
    hx_span buffer = launch->buffers[i];
    uint64_t identity[] = {buffer.memory ? buffer.memory->serial : 0, buffer.offset, buffer.size};
    HX_TRY(hx_vector_append(&queue->key, identity, sizeof identity, error));
  }
  return hx_vector_append(&queue->key, launch->sizes, size_count * sizeof(int64_t), error);
}

hexir_status hx_queue_enqueue(hx_queue *queue, const hx_launch *launch, uint32_t buffer_count,
                              uint32_t size_count, hexir_error *error) {
  hexir_status status = append_launch(queue, launch, buffer_count, size_count, error);
  if (status != HEXIR_OK) clear_batch(queue);
  return status;
}

static hexir_status submit_batch(hx_queue *queue, hexir_error *error) {
  hx_launch *launches = queue->launches.data;
  size_t count = queue->launches.size / sizeof *launches;
  for (hx_launch *launch = launches; launch < launches + count; launch++) {
    launch->buffers =
        (const hx_span *)((uintptr_t)queue->buffers.data + (uintptr_t)launch->buffers);
    launch->sizes = (const int64_t *)((uintptr_t)queue->sizes.data + (uintptr_t)launch->sizes);
  }
  hx_recording *recording = NULL;
  HX_TRY(hx_history_find(queue, launches, count, &recording, error));
  queue->is_busy = queue->has_launched = true;
  if (recording) return driver_of(queue)->replay(queue, recording, error);
  return driver_of(queue)->launch(queue, launches, count, error);
}

static hexir_status flush(hx_queue *queue, hexir_error *error) {
  if (queue->launches.size == 0) return HEXIR_OK;
  hexir_status status = submit_batch(queue, error);
  clear_batch(queue);
  return status;
}

hexir_status hx_queue_wait(hx_queue *queue, hx_wait what, hexir_error *error) {
  hexir_status flushed = flush(queue, error);
  if (!(what == HX_WAIT_ALL ? queue->is_busy : queue->has_downloads)) return flushed;
  hexir_error later;
  hexir_status waited = driver_of(queue)->wait(queue, what, flushed ? &later : error);
  queue->has_downloads = false;
  if (what == HX_WAIT_ALL) {
    queue->is_busy = false;
    hx_history_discard_stale(queue);
  }
  return flushed != HEXIR_OK ? flushed : waited;
}

static hexir_status find_queue(hx_queues *queues, hx_device *device, bool is_second,
                               hx_queue **queue, hexir_error *error) {
  for (size_t i = 0; i < queues->count; i++) {
    *queue = queues->at[i];
    if ((*queue)->device == device && (*queue)->is_second == is_second) return HEXIR_OK;
  }
  if (queues->count == HX_MAX_QUEUES) return hx_fail(error, HEXIR_UNAVAILABLE, "too many devices");
  HX_TRY(hx_queue_open(device, queues->threads, queue, error));
  (*queue)->is_second = is_second;
  hexir_status status = is_second ? device->driver->detach(*queue, error) : HEXIR_OK;
  if (status == HEXIR_OK)
    queues->at[queues->count++] = *queue;
  else
    close_queue(*queue, false);
  return status;
}

hexir_status hx_queues_get(hx_queues *queues, hx_device *device, hx_queue **queue,
                           hexir_error *error) {
  return find_queue(queues, device, false, queue, error);
}

hexir_status hx_queues_wait_downloads(hx_queues *queues, hx_device *device, hexir_error *error) {
  hx_queue *queue = NULL;
  HX_TRY(hx_queues_get(queues, device, &queue, error));
  return hx_queue_wait(queue, HX_WAIT_DOWNLOADS, error);
}

hexir_status hx_queues_wait_all(hx_queues *queues, hexir_error *error) {
  for (size_t i = 0; i < queues->count; i++)
    HX_TRY(hx_queue_wait(queues->at[i], HX_WAIT_ALL, error));
  return HEXIR_OK;
}

static hexir_status copy_through_host(hx_queues *queues, hx_span to, hx_span from,
                                      hexir_error *error) {
  if (!queues->staging || queues->staging->extent.bytes < from.size) {
    hx_release(queues->staging);
    queues->staging = NULL;
    HX_TRY(hx_allocate(queues->cpu, (hx_extent){.bytes = from.size}, &queues->staging, error));
  }
  hx_span staging = {queues->staging, 0, from.size};
  HX_TRY(hx_queues_copy(queues, staging, from, error));
  HX_TRY(hx_queues_wait_downloads(queues, from.memory->device, error));
  return hx_queues_copy(queues, to, staging, error);
}

static hexir_status copy(hx_queues *queues, hx_span to, hx_span from, bool source_lasts,
                         hexir_error *error) {
  if (from.size == 0) return HEXIR_OK;
  hx_device *source = from.memory->device;
  hx_device *target = to.memory->device;
  if (source != target && !hx_is_cpu(source) && !hx_is_cpu(target))
    return copy_through_host(queues, to, from, error);

  bool is_between_textures = source == target && hx_is_texture(to) && hx_is_texture(from);
  if (is_between_textures && !hx_is_cpu(source) && hx_granule(to) != hx_granule(from))
    return copy_through_host(queues, to, from, error);

  hx_device *device = hx_is_cpu(target) ? source : target;
  hx_queue *queue = NULL;
  HX_TRY(hx_queues_get(queues, device, &queue, error));
  HX_TRY(hx_queues_flush(queues, NULL, error));
  queue->is_busy = true;
  if (source == target) return device->driver->copy(queue, to, from, error);
  if (device == target && source_lasts && device->driver->upload_lasting)
    return device->driver->upload_lasting(queue, to, hx_host_pointer(from), error);
  if (device == target) return device->driver->upload(queue, to, hx_host_pointer(from), error);
  queue->has_downloads = true;
  return device->driver->download(queue, hx_host_pointer(to), from, error);
}

hexir_status hx_queues_copy(hx_queues *queues, hx_span to, hx_span from, hexir_error *error) {
  return copy(queues, to, from, false, error);
}

hexir_status hx_queues_copy_lasting(hx_queues *queues, hx_span to, hx_span from,
                                    hexir_error *error) {
  return copy(queues, to, from, true, error);
}

hexir_status hx_queues_stream(hx_queues *queues, hx_span to, const void *from, hexir_error *error) {
  const hx_driver *driver = to.memory->device->driver;
  hx_queue *second = NULL;
  HX_TRY(find_queue(queues, to.memory->device, true, &second, error));
  HX_TRY(hx_queues_flush(queues, NULL, error)); /* Kernels run while the host stages the bytes. */
  second->is_busy = true;
  return (driver->upload_lasting ? driver->upload_lasting : driver->upload)(second, to, from,
                                                                            error);
}

hexir_status hx_queues_order(hx_queues *queues, hx_device *gpu, hx_which_queue waiting,
                             hexir_error *error) {
  hx_queue *first = NULL, *second = NULL;
  HX_TRY(find_queue(queues, gpu, false, &first, error));
  HX_TRY(find_queue(queues, gpu, true, &second, error));
  HX_TRY(flush(first, error));
  hx_queue *later = waiting == HX_FIRST_QUEUE ? first : second;
  hx_queue *earlier = waiting == HX_FIRST_QUEUE ? second : first;
  if (!earlier->is_busy) return HEXIR_OK;
  later->is_busy = true;
  return gpu->driver->follow(later, earlier, error);
}

hexir_status hx_queues_flush(hx_queues *queues, const hx_queue *except, hexir_error *error) {
  for (size_t i = 0; i < queues->count; i++)
    if (queues->at[i] != except) HX_TRY(flush(queues->at[i], error));
  return HEXIR_OK;
}

static hexir_status finish_queue(hx_queue *queue, hexir_error *error) {
  queue->result_bytes = 0;
  HX_TRY(hx_queue_wait(queue, HX_WAIT_ALL, error));
  if (!queue->has_launched) return HEXIR_OK;
  queue->has_launched = false;
  bool faulted = false;
  hx_device *device = queue->device;
  HX_TRY(device->driver->take_fault(queue, &faulted, error));
  if (!faulted) return HEXIR_OK;
  return hx_fail(error, HEXIR_RUN_ERROR,
                 "an index is out of range in a kernel on %s; a run on the CPU names the op",
                 device->name);
}

hexir_status hx_queues_finish(hx_queues *queues, hexir_status status, hexir_error *error) {
  for (size_t i = 0; i < queues->count; i++) {
    hexir_error later;
    hexir_status finished = finish_queue(queues->at[i], status == HEXIR_OK ? error : &later);
    if (status == HEXIR_OK) status = finished;
  }
  return status;
}

void hx_queues_close(hx_queues *queues, bool only_copied) {
  hx_release(queues->staging);
  for (size_t i = 0; i < queues->count; i++) close_queue(queues->at[i], only_copied);
}

#include "hal/lane.h"

#include "hal/devices.h"

enum { MAX_REMEMBERED_RUNS = 256 }; /* A loop could start any number. */

typedef struct {
  hx_vector key;
  hx_recording *recording;
  bool is_stale; /* The key has changed, but the recording may still be running. */
} past_run;

static const hx_driver *driver_of(const hx_lane *lane) { return lane->queue->device->driver; }

static size_t history_length(const hx_lane *lane) { return lane->history.size / sizeof(past_run); }

hexir_status hx_lane_open(hx_lane *lane, hx_device *device, uint32_t threads, hexir_error *error) {
  *lane = (hx_lane){0};
  return hx_queue_open(device, threads, &lane->queue, error);
}

static void discard(hx_lane *lane, past_run *run) {
  if (run->recording) driver_of(lane)->discard(lane->queue, run->recording);
  run->recording = NULL;
  run->is_stale = false;
}

void hx_lane_close(hx_lane *lane, bool only_copied) {
  past_run *history = lane->history.data;
  for (size_t i = 0; i < history_length(lane); i++) {
    discard(lane, &history[i]);
    free(history[i].key.data);
  }
  free(history);
  free(lane->key.data);
  free(lane->sizes.data);
  free(lane->buffers.data);
  free(lane->launches.data);
  hx_queue_close(lane->queue, only_copied);
}

static void forget_gathered(hx_lane *lane) {
  lane->launches.size = lane->buffers.size = lane->sizes.size = lane->key.size = 0;
}

static hexir_status append_launch(hx_lane *lane, const hx_launch *launch, uint32_t buffer_count,
                                  uint32_t size_count, hexir_error *error) {
  /* The vectors may yet move, so the pointers are offsets until the flush. */
  hx_launch entry = *launch;
  entry.buffers = (const hx_span *)lane->buffers.size;
  entry.sizes = (const int64_t *)lane->sizes.size;
  HX_TRY(hx_vector_append(&lane->launches, &entry, sizeof entry, error));
  HX_TRY(hx_vector_append(&lane->buffers, launch->buffers, buffer_count * sizeof(hx_span), error));
  HX_TRY(hx_vector_append(&lane->sizes, launch->sizes, size_count * sizeof(int64_t), error));

  HX_TRY(hx_vector_append(&lane->key, &entry, sizeof entry, error));
  for (uint32_t i = 0; i < buffer_count; i++) {
    hx_span buffer = launch->buffers[i];
    uint64_t identity[] = {buffer.memory ? buffer.memory->serial : 0, buffer.offset, buffer.size};
    HX_TRY(hx_vector_append(&lane->key, identity, sizeof identity, error));
  }
  return hx_vector_append(&lane->key, launch->sizes, size_count * sizeof(int64_t), error);
}

hexir_status hx_lane_gather(hx_lane *lane, const hx_launch *launch, uint32_t buffer_count,
                            uint32_t size_count, hexir_error *error) {
  hexir_status status = append_launch(lane, launch, buffer_count, size_count, error);
  if (status != HEXIR_OK) forget_gathered(lane);
  return status;
}

/* Gives a recording of the gathered run if the last call had the same run at this point. */
static hexir_status find_recording(hx_lane *lane, size_t count, hx_recording **recording,
                                   hexir_error *error) {
  if (!driver_of(lane)->record || lane->runs_started == MAX_REMEMBERED_RUNS) return HEXIR_OK;
  if (lane->runs_started == history_length(lane))
    HX_TRY(hx_vector_append(&lane->history, &(past_run){0}, sizeof(past_run), error));
  past_run *past = (past_run *)lane->history.data + lane->runs_started++;
  if (past->key.size != lane->key.size ||
      memcmp(past->key.data, lane->key.data, lane->key.size) != 0) {
    past->is_stale = past->recording != NULL;
    past->key.size = 0;
    return hx_vector_append(&past->key, lane->key.data, lane->key.size, error);
  }
  if (!past->recording)
    HX_TRY(driver_of(lane)->record(lane->queue, lane->launches.data, count, recording, error));
  if (*recording) past->recording = *recording;
  if (!past->is_stale) *recording = past->recording;
  return HEXIR_OK;
}

static hexir_status start_gathered(hx_lane *lane, hexir_error *error) {
  hx_launch *launches = lane->launches.data;
  size_t count = lane->launches.size / sizeof *launches;
  for (hx_launch *launch = launches; launch < launches + count; launch++) {
    launch->buffers = (const hx_span *)((uintptr_t)lane->buffers.data + (uintptr_t)launch->buffers);
    launch->sizes = (const int64_t *)((uintptr_t)lane->sizes.data + (uintptr_t)launch->sizes);
  }
  hx_recording *recording = NULL;
  HX_TRY(find_recording(lane, count, &recording, error));
  lane->is_busy = lane->has_launched = true;
  if (recording) return driver_of(lane)->replay(lane->queue, recording, error);
  return driver_of(lane)->launch(lane->queue, launches, count, error);
}

hexir_status hx_lane_flush(hx_lane *lane, hexir_error *error) {
  if (lane->launches.size == 0) return HEXIR_OK;
  hexir_status status = start_gathered(lane, error);
  forget_gathered(lane);
  return status;
}

hexir_status hx_lane_wait(hx_lane *lane, hx_wait what, hexir_error *error) {
  hexir_status flushed = hx_lane_flush(lane, error);
  if (!(what == HX_WAIT_ALL ? lane->is_busy : lane->has_downloads)) return flushed;
  hexir_error later;
  hexir_status waited = driver_of(lane)->wait(lane->queue, what, flushed ? &later : error);
  lane->has_downloads = false;
  if (what == HX_WAIT_ALL) {
    lane->is_busy = false;
    past_run *history = lane->history.data;
    for (size_t i = 0; i < history_length(lane); i++)
      if (history[i].is_stale) discard(lane, &history[i]);
  }
  return flushed != HEXIR_OK ? flushed : waited;
}

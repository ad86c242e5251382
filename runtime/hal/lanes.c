#include "hal/lanes.h"

#include "hal/memory.h"

hexir_status hx_lane_for(hx_lanes *lanes, hx_device *device, hx_lane **lane, hexir_error *error) {
  for (*lane = lanes->at; *lane < lanes->at + lanes->count; ++*lane)
    if ((*lane)->queue->device == device) return HEXIR_OK;
  if (lanes->count == HX_MAX_LANES) return hx_fail(error, HEXIR_UNAVAILABLE, "too many devices");
  HX_TRY(hx_lane_open(*lane, device, lanes->threads, error));
  lanes->count++;
  return HEXIR_OK;
}

static hexir_status copy_through_host(hx_lanes *lanes, hx_span to, hx_span from,
                                      hexir_error *error) {
  if (!lanes->relay || lanes->relay->extent.bytes < from.size) {
    hx_release(lanes->relay);
    lanes->relay = NULL;
    HX_TRY(hx_allocate(lanes->cpu, (hx_extent){.bytes = from.size}, &lanes->relay, error));
  }
  hx_span relay = {lanes->relay, 0, from.size};
  hx_lane *source = NULL;
  HX_TRY(hx_lane_for(lanes, from.memory->device, &source, error));
  HX_TRY(hx_lanes_copy(lanes, relay, from, error));
  HX_TRY(hx_lane_wait(source, HX_WAIT_DOWNLOADS, error));
  return hx_lanes_copy(lanes, to, relay, error);
}

hexir_status hx_lanes_copy(hx_lanes *lanes, hx_span to, hx_span from, hexir_error *error) {
  if (from.size == 0) return HEXIR_OK;
  hx_device *source = from.memory->device;
  hx_device *target = to.memory->device;
  if (source != target && !hx_is_cpu(source) && !hx_is_cpu(target))
    return copy_through_host(lanes, to, from, error);

  bool is_between_textures = source == target && hx_is_texture(to) && hx_is_texture(from);
  if (is_between_textures && !hx_is_cpu(source) && hx_granule(to) != hx_granule(from))
    return copy_through_host(lanes, to, from, error);

  hx_device *device = hx_is_cpu(target) ? source : target;
  hx_lane *lane = NULL;
  HX_TRY(hx_lane_for(lanes, device, &lane, error));
  HX_TRY(hx_lanes_flush(lanes, NULL, error));
  lane->is_busy = true;
  if (source == target) return device->driver->copy(lane->queue, to, from, error);
  if (device == target)
    return device->driver->upload(lane->queue, to, hx_host_pointer(from), error);
  lane->has_downloads = true;
  return device->driver->download(lane->queue, hx_host_pointer(to), from, error);
}

hexir_status hx_lanes_flush(hx_lanes *lanes, const hx_lane *busy, hexir_error *error) {
  for (hx_lane *lane = lanes->at; lane < lanes->at + lanes->count; lane++)
    if (lane != busy) HX_TRY(hx_lane_flush(lane, error));
  return HEXIR_OK;
}

static hexir_status finish_lane(hx_lane *lane, hexir_error *error) {
  HX_TRY(hx_lane_wait(lane, HX_WAIT_ALL, error));
  if (!lane->has_launched) return HEXIR_OK;
  lane->has_launched = false;
  bool faulted = false;
  hx_device *device = lane->queue->device;
  HX_TRY(device->driver->take_fault(lane->queue, &faulted, error));
  if (!faulted) return HEXIR_OK;
  return hx_fail(error, HEXIR_RUN_ERROR,
                 "an index is out of range in a kernel on %s; a run on the CPU names the op",
                 device->name);
}

hexir_status hx_lanes_finish(hx_lanes *lanes, hexir_status status, hexir_error *error) {
  for (size_t i = 0; i < lanes->count; i++) {
    hexir_error later;
    hexir_status finished = finish_lane(&lanes->at[i], status == HEXIR_OK ? error : &later);
    if (status == HEXIR_OK) status = finished;
  }
  return status;
}

void hx_lanes_close(hx_lanes *lanes, bool only_copied) {
  hx_release(lanes->relay);
  for (size_t i = 0; i < lanes->count; i++) hx_lane_close(&lanes->at[i], only_copied);
}

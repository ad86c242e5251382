#include "driver/queue.h"

#include <algorithm>

#include "driver/driver.h"

namespace sim {
namespace {

std::shared_ptr<Stream> implicit_stream(Device &device, std::shared_ptr<Stream> &slot) {
  if (!slot) {
    slot = std::make_shared<Stream>(Stream{device.ordinal, true});
    device.streams.push_back(slot);
  }
  return slot;
}

[[noreturn]] void ruin(Capture &capture, Status status, const char *reason) {
  capture.invalidated = true;
  violate(status, reason);
}

void record(CapturePoint &point, Action action) {
  Capture &capture = *point.capture;
  if (capture.invalidated) throw Refusal{kCaptureInvalidated};
  if (!action) return;
  point.follows.resize(capture.nodes.size());
  point.follows.push_back(true);
  capture.nodes.push_back(std::move(action));
}

// The legacy stream and the blocking streams wait for each other.
void add_implicit_order(const std::shared_ptr<Stream> &stream, std::vector<Marker> &after) {
  const Device &device = device_at(stream->device);
  for (const std::shared_ptr<Stream> &other : device.streams) {
    bool involves_legacy = stream == device.legacy_stream || other == device.legacy_stream;
    if (other == stream || !involves_legacy || !stream->blocking || !other->blocking) continue;
    if (other->captured.is_active()) {
      ruin(*other->captured.capture, kCaptureImplicit,
           "the legacy stream is used while a blocking stream is capturing");
    }
    if (!other->pending.empty()) after.push_back(end_of(other));
  }
}

void run(Device &device, const Action &action) {
  if (!action || device.sticky_error != kSuccess) return;
  try {
    action();
  } catch (const Violation &violation) {
    report(violation);
    device.sticky_error = violation.status;
  } catch (const Refusal &refusal) {
    device.sticky_error = refusal.status;
  }
}

}  // namespace

std::shared_ptr<Stream> stream_for(Handle handle) {
  if (handle > kPerThreadStream) return driver().streams[handle];
  Device &device = context_device();
  return implicit_stream(device, handle == kPerThreadStream
                                     ? device.per_thread_streams[std::this_thread::get_id()]
                                     : device.legacy_stream);
}

void submit(const std::shared_ptr<Stream> &stream, Action action, std::vector<Marker> after) {
  check_healthy(device_at(stream->device));
  if (stream->captured.is_active()) return record(stream->captured, std::move(action));
  add_implicit_order(stream, after);
  if (action || !after.empty()) stream->pending.push_back({std::move(after), std::move(action)});
}

Marker end_of(const std::shared_ptr<Stream> &stream) {
  return {stream, stream->finished + stream->pending.size()};
}

bool is_reached(const Marker &marker) {
  return !marker.stream || marker.stream->finished >= marker.position;
}

void finish_work(const Marker &marker) {
  while (!is_reached(marker)) {
    Stream &stream = *marker.stream;
    for (const Marker &earlier : stream.pending.front().after) finish_work(earlier);
    Action action = std::move(stream.pending.front().action);
    stream.pending.pop_front();
    ++stream.finished;
    run(device_at(stream.device), action);
  }
}

// The newest stream goes first, which is the order least likely to hide a missing wait.
void finish_all_work(Device &device) {
  std::for_each(device.streams.rbegin(), device.streams.rend(),
                [](const std::shared_ptr<Stream> &stream) { finish_work(end_of(stream)); });
}

void wait_for(const Marker &marker) {
  finish_work(marker);
  if (marker.stream) check_healthy(device_at(marker.stream->device));
}

void end_capture(const Stream &origin) {
  if (!origin.captured.is_active() || origin.captured.capture->origin != &origin) return;
  origin.captured.capture->ended = true;
  auto &captures = driver().captures;
  captures.erase(std::find(captures.begin(), captures.end(), origin.captured.capture));
}

void forbid_while_capturing(const Stream &stream) {
  if (!stream.captured.is_active()) return;
  ruin(*stream.captured.capture, kCaptureUnsupported, "not allowed on a capturing stream");
}

void forbid_during_strict_captures() {
  if (thread_capture_mode() == kCaptureRelaxed) return;
  for (const std::shared_ptr<Capture> &capture : driver().captures) {
    bool objects = capture->thread == std::this_thread::get_id()
                       ? capture->mode != kCaptureRelaxed
                       : capture->mode == kCaptureGlobal && thread_capture_mode() == kCaptureGlobal;
    if (objects) ruin(*capture, kCaptureUnsupported, "not allowed during a capture");
  }
}

CaptureMode &thread_capture_mode() {
  thread_local CaptureMode mode = kCaptureGlobal;
  return mode;
}

}  // namespace sim

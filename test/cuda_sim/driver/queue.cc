#include "driver/queue.h"

#include <algorithm>
#include <fstream>

#include "driver/capture.h"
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

// The legacy stream and the blocking streams wait for each other.
void add_implicit_order(const std::shared_ptr<Stream> &stream, std::vector<Marker> &after) {
  const Device &device = device_at(stream->device);
  for (const std::shared_ptr<Stream> &other : device.streams) {
    bool involves_legacy = stream == device.legacy_stream || other == device.legacy_stream;
    if (other == stream || !involves_legacy || !stream->blocking || !other->blocking) continue;
    if (!other->pending.empty()) after.push_back(end_of(other));
  }
}

void log(const char *event, const Stream &stream, const Work &work) {
  const std::string &path = driver().settings.log_path;
  if (path.empty() || work.name.empty()) return;
  std::ofstream(path, std::ios::app) << event << '\t' << stream.id << '\t' << work.name << '\n';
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

void submit(const std::shared_ptr<Stream> &stream, Action action, std::string name,
            std::vector<Marker> after) {
  check_healthy(device_at(stream->device));
  require_no_capture(*stream);
  add_implicit_order(stream, after);
  if (!action && after.empty()) return;
  for (const Marker &earlier : after) follow(*stream, earlier);
  stream->pending.push_back({std::move(after), std::move(action), std::move(name)});
  driver().races.submitted(*stream, stream->pending.back());
  log("queued", *stream, stream->pending.back());
}

Marker end_of(const std::shared_ptr<Stream> &stream) {
  return {stream, stream->finished + stream->pending.size(), stream->clock};
}

bool is_reached(const Marker &marker) {
  return !marker.stream || marker.stream->finished >= marker.position;
}

void finish_work(const Marker &marker) {
  while (!is_reached(marker)) {
    Stream &stream = *marker.stream;
    for (const Marker &earlier : stream.pending.front().after) finish_work(earlier);
    Work work = std::move(stream.pending.front());
    stream.pending.pop_front();
    ++stream.finished;
    if (!work.name.empty()) driver().races.begin(stream);
    run(device_at(stream.device), work.action);
    log("ran", stream, work);
    if (!work.name.empty()) driver().races.end(stream, work);
  }
}

// The newest stream goes first, which is the order least likely to hide a missing wait.
void finish_all_work(Device &device) {
  std::for_each(device.streams.rbegin(), device.streams.rend(),
                [](const std::shared_ptr<Stream> &stream) { finish_work(end_of(stream)); });
}

void wait_for(const Marker &marker) {
  require_unsafe_calls_allowed();
  finish_work(marker);
  if (marker.stream) check_healthy(device_at(marker.stream->device));
}

}  // namespace sim

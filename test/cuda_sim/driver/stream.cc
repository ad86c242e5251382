// Streams and events.
#include <algorithm>
#include <utility>

#include "driver/driver.h"
#include "driver/queue.h"

namespace sim {
namespace {

constexpr unsigned kNonBlocking = 1;
constexpr unsigned kDisableTiming = 2;

void create_stream(Handle *handle, unsigned flags) {
  require(handle && flags <= kNonBlocking, kInvalidValue, "bad arguments");
  Device &device = current_device();
  *handle = driver().streams.add({device.ordinal, flags != kNonBlocking});
  device.streams.push_back(driver().streams[*handle]);
}

void forget_idle_destroyed_streams(Device &device) {
  auto is_gone = [](const auto &stream) {
    return stream.use_count() == 1 && stream->pending.empty();
  };
  auto &streams = device.streams;
  streams.erase(std::remove_if(streams.begin(), streams.end(), is_gone), streams.end());
}

Marker end_for_host(Handle handle) {
  std::shared_ptr<Stream> stream = stream_for(handle);
  forbid_while_capturing(*stream);
  if (stream == device_at(stream->device).legacy_stream) submit(stream, {});
  return end_of(stream);
}

// The first poll of unfinished work says "not ready", and the next runs it.
void poll(const Marker &marker, bool &polled) {
  if (!is_reached(marker) && !std::exchange(polled, true)) throw Refusal{kNotReady};
  polled = false;
  wait_for(marker);
}

Event &event_for_host(Handle handle) {
  Event &event = *driver().events[handle];
  require(!event.captured.capture, kCapturedEvent, "the event was last recorded in a capture");
  return event;
}

void join_capture(Stream &stream, const CapturePoint &point) {
  require(point.is_active(), kInvalidValue, "the event belongs to a capture that has ended");
  require(&stream != device_at(stream.device).legacy_stream.get(), kCaptureImplicit,
          "the legacy stream cannot join a capture");
  if (!stream.captured.is_active()) stream.captured = {point.capture, {}};
  require(stream.captured.capture == point.capture, kCaptureMerge, "two captures would merge");
  std::vector<bool> &follows = stream.captured.follows;
  follows.resize(point.capture->nodes.size());
  for (size_t node = 0; node < point.follows.size(); ++node) {
    if (point.follows[node]) follows[node] = true;
  }
}

}  // namespace

SIM_EXPORT Status cuStreamCreate(Handle *stream, unsigned flags) {
  return api_call(__func__, [&] { create_stream(stream, flags); });
}

// There is only one priority.
SIM_EXPORT Status cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  return api_call(__func__, [&] {
    if (least) *least = 0;
    if (greatest) *greatest = 0;
  });
}

SIM_EXPORT Status cuStreamCreateWithPriority(Handle *stream, unsigned flags, int) {
  return api_call(__func__, [&] { create_stream(stream, flags); });
}

SIM_EXPORT Status cuStreamDestroy_v2(Handle stream) {
  return api_call(__func__, CallKind::kRelease, [&] {
    end_capture(*driver().streams[stream]);
    int device = driver().streams.remove(stream)->device;
    forget_idle_destroyed_streams(device_at(device));
  });
}

SIM_EXPORT Status cuStreamGetFlags(Handle stream, unsigned *flags) {
  return api_call(__func__,
                  [&] { pointee(flags) = stream_for(stream)->blocking ? 0 : kNonBlocking; });
}

SIM_EXPORT Status cuStreamGetCtx(Handle stream, Device **context) {
  return api_call(__func__, [&] { pointee(context) = &device_at(stream_for(stream)->device); });
}

SIM_EXPORT Status cuStreamSynchronize(Handle stream) {
  return api_call(__func__, [&] { wait_for(end_for_host(stream)); });
}

SIM_EXPORT Status cuStreamQuery(Handle stream) {
  return api_call(__func__, [&] { poll(end_for_host(stream), stream_for(stream)->polled); });
}

SIM_EXPORT Status cuStreamWaitEvent(Handle stream_handle, Handle event_handle, unsigned flags) {
  return api_call(__func__, [&] {
    require(flags == 0, kNotSupported, "flags are not simulated");
    std::shared_ptr<Stream> stream = stream_for(stream_handle);
    const Event &event = *driver().events[event_handle];
    if (event.captured.capture) return join_capture(*stream, event.captured);
    if (!event.marker.stream) return;
    require(!stream->captured.is_active(), kCaptureIsolation,
            "a capturing stream waits for an event from outside its capture");
    submit(stream, {}, {event.marker});
  });
}

SIM_EXPORT Status cuEventCreate(Handle *event, unsigned flags) {
  return api_call(__func__, [&] {
    Handle &result = pointee(event);
    result = driver().events.add({current_device().ordinal, !(flags & kDisableTiming)});
  });
}

SIM_EXPORT Status cuEventDestroy_v2(Handle event) {
  return api_call(__func__, CallKind::kRelease, [&] { driver().events.remove(event); });
}

SIM_EXPORT Status cuEventRecord(Handle event_handle, Handle stream_handle) {
  return api_call(__func__, [&] {
    std::shared_ptr<Stream> stream = stream_for(stream_handle);
    Event &event = *driver().events[event_handle];
    require(event.device == stream->device, kInvalidHandle, "the event is another device's");
    event.captured = stream->captured.is_active() ? stream->captured : CapturePoint{};
    if (event.captured.capture) return;
    event.time = std::make_shared<Event::Time>();
    submit(stream, [time = event.time] { *time = Event::Time::clock::now(); });
    event.marker = end_of(stream);
  });
}

SIM_EXPORT Status cuEventSynchronize(Handle event) {
  return api_call(__func__, [&] { wait_for(event_for_host(event).marker); });
}

SIM_EXPORT Status cuEventQuery(Handle handle) {
  return api_call(__func__, [&] {
    Event &event = event_for_host(handle);
    poll(event.marker, event.polled);
  });
}

// This is the time that the simulation took.
SIM_EXPORT Status cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
  return api_call(__func__, [&] {
    auto time_of = [](const Event &event) {
      require(event.timed && event.time, kInvalidHandle, "the event is untimed or unrecorded");
      if (!is_reached(event.marker)) throw Refusal{kNotReady};
      return *event.time;
    };
    auto elapsed = time_of(event_for_host(end)) - time_of(event_for_host(start));
    pointee(milliseconds) = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

}  // namespace sim

// Streams and events.
#include <algorithm>
#include <utility>

#include "driver/capture.h"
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
  require_no_capture(*stream);
  if (stream == device_at(stream->device).legacy_stream) submit(stream, {});
  return end_of(stream);
}

// The first poll of unfinished work says "not ready", and the next runs it.
void poll(const Marker &marker, bool &polled) {
  if (!is_reached(marker) && !std::exchange(polled, true)) throw Refusal{kNotReady};
  polled = false;
  wait_for(marker);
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
    if (!event.marker.stream) return;
    submit(stream, {}, {}, {event.marker});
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
    event.time = std::make_shared<Event::Time>();
    submit(stream, [time = event.time] { *time = Event::Time::clock::now(); });
    event.marker = end_of(stream);
  });
}

SIM_EXPORT Status cuEventSynchronize(Handle event) {
  return api_call(__func__, [&] { wait_for(driver().events[event]->marker); });
}

SIM_EXPORT Status cuEventQuery(Handle handle) {
  return api_call(__func__, [&] {
    Event &event = *driver().events[handle];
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
    auto elapsed = time_of(*driver().events[end]) - time_of(*driver().events[start]);
    pointee(milliseconds) = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

}  // namespace sim
